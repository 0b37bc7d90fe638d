# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The plugin runs on, but the kubelet has dropped it.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver "${quick[@]}"
rm "$registry/$driver"-*reg.sock
expect_restart_for missing
