# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# Prepare hangs for less than the busy grace.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

# Without the grace, liveness would give up before readiness does. Every probe here is answered only when the check's
# time is up, so the kubelet gets far longer than that: otherwise each would be a race with its deadline.
start_driver "${quick[@]}" --set 'plugprobe.timeoutSeconds=60,plugprobe.extraArgs={--timeout=4s},plugprobe.busyGrace=10m' \
  --set plugprobe.readinessProbe.periodSeconds=1 \
  --set plugprobe.livenessProbe.failureThreshold=2,plugprobe.readinessProbe.failureThreshold=4
prepare_does hang
eventually "the pod is not ready" ready_is "$pod" False
eventually "the events say that it is busy" prints "Readiness probe failed: .* desc = busy: " events "$pod"
prepare_does ok
eventually "the pod is ready again" ready_is "$pod" True
expect_no_restart
