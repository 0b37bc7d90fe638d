# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The chart's defaults work, and give the sidecar no more than it needs.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver
process=/proc/$(pid_of "$pod" plugprobe)
expect "it has no capabilities" prints '^CapBnd:\s0+$' cat "$process/status"
expect "it can gain none" prints '^NoNewPrivs:\s1$' cat "$process/status"
expect "seccomp filters it" prints '^Seccomp:\s2$' cat "$process/status"
for mount in / "$registry" "$driver_folder"; do
  expect "$mount is read-only" prints "^\S+ $mount \S+ ro," cat "$process/mounts"
done
expect "its memory limit is 16Mi" prints '^16Mi$' container_status "$pod" plugprobe resources.limits.memory
expect "the image has the licence" cmp "$process/root/LICENSE" "$root/LICENSE"
expect "the image has the release binary" cmp "$process/exe" "$root/dist/plugprobe"
expect "it finds no fault with its mounts" never_prints 'mounted from' sidecar_log
grep VmHWM "$process/status"
expect_no_restart
