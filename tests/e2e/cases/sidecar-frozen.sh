# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The sidecar alone hangs, under the plain manifest's probes, which are the chart's defaults.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

apply_manifest sidecar
pod=$(pod_of app=dra-driver)
eventually "the pod is ready" ready_is "$pod" True
kill -STOP "$(pid_of "$pod" plugprobe)"
eventually "the sidecar is restarted" restarts_are "$pod" plugprobe 1
# A liveness and a readiness probe every ten seconds: four span more than one period.
eventually "the new sidecar has answered both probes twice" metric_reaches "$pod" ^plugprobe_check_duration_seconds_count 4
eventually "the pod is ready again" ready_is "$pod" True
expect "the kubelet did not decide to restart the plugin" never_prints 'Container plugin failed' events "$pod"
expect "the plugin was never restarted" restarts_are "$pod" plugin 0
expect "the sidecar was restarted once" restarts_are "$pod" plugprobe 1
