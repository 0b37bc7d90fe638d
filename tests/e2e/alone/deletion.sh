# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The sidecar, as process 1, ends on SIGTERM instead of using up the grace period of 30 s.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver
kube delete daemonset/driver --cascade=orphan >/dev/null
exit_codes=/run/exit-codes
kubectl --namespace "$namespace" get "$pod" --watch >"$exit_codes" \
  --output 'jsonpath=exit={.status.containerStatuses[?(@.name=="plugprobe")].state.terminated.exitCode}{"\n"}' &
trap 'kill $!' EXIT
eventually "the pod is being watched" test -s "$exit_codes"

started=${EPOCHREALTIME/[.,]/}
kube delete "$pod" >/dev/null
milliseconds=$(((${EPOCHREALTIME/[.,]/} - started) / 1000))
expect "the pod is gone in under half the grace period: $milliseconds ms" test "$milliseconds" -lt 15000
eventually "the sidecar has exited with 0" grep -x exit=0 "$exit_codes"
