# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The plugin's whole process hangs.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver "${quick[@]}" --set plugprobe.timeoutSeconds=4
kill -STOP "$(pid_of "$pod" plugin)"
expect_restart_for timeout
