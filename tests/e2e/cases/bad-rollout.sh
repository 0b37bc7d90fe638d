# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The new pod's plugin never comes up, and the old pod's sockets must not pass for it.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver
release --set image=localhost/busybox:local
new=$(pod_of app=driver,pod-template-generation=2)
eventually "five start-up probes of the new pod have failed" metric_reaches "$new" ^plugprobe_check_failures_total 5
eventually "its events say why" prints "Startup probe failed: .* desc = missing: " events "$new"
expect "the new pod is not ready" ready_is "$new" False
expect "the rollout is not complete" prints '^Waiting for' kube rollout status daemonset/driver --watch=false
expect "the old pod is still ready" ready_is "$pod" True
expect "the old pod is not being deleted" never_prints . field "$pod" .metadata.deletionTimestamp
