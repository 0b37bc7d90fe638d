# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# Prepare hangs for longer than the busy grace.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver "${quick[@]}" --set plugprobe.timeoutSeconds=4,plugprobe.busyGrace=5s
prepare_does hang
expect_restart_for busy
