# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The sidecar, as process 1, ends on SIGTERM instead of using up the grace period.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver
kube delete daemonset/driver --cascade=orphan >/dev/null
exit_codes=/run/exit-codes
kubectl --namespace "$namespace" get "$pod" --watch >"$exit_codes" \
  --output 'jsonpath=exit={.status.containerStatuses[?(@.name=="plugprobe")].state.terminated.exitCode}{"\n"}' &
trap 'kill $!' EXIT
eventually "the pod is being watched" test -s "$exit_codes"

kube delete "$pod" --grace-period=3600 --wait=false >/dev/null
eventually "the pod is gone, long before its hour is up" never_prints "$pod" kube get pods --output name
eventually "the sidecar has exited with 0" grep -x exit=0 "$exit_codes"
