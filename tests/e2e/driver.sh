# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # shares variables with lib.sh and the cases
# Each case has a driver of its own, named after its namespace.

driver=$namespace.example.com
registry=/var/lib/kubelet/plugins_registry
driver_folder=/var/lib/kubelet/plugins/$driver

# Liveness each second, so that a case need not wait for the default ten. Start-up probes
# are rare, because the kubelet drops a pod's events after the first 25.
quick=(--set 'plugprobe.livenessProbe.periodSeconds=1,plugprobe.startupProbe.periodSeconds=5')
# A stopped process does not act on SIGTERM, and a crowded machine must not cost a sidecar its life.
quick+=(--set 'plugprobe.livenessProbe.terminationGracePeriodSeconds=1,plugprobe.sidecarProbe.periodSeconds=5')

# release HELM_FLAG...: installs or upgrades the example chart.
release() {
  helm upgrade --install driver /run/chart/example --namespace "$namespace" --set "driver=$driver" "$@" >/dev/null
}

# start_driver HELM_FLAG...: sets $pod once it is ready.
start_driver() {
  release "$@"
  pod=$(pod_of app=driver)
  eventually "the pod is ready" ready_is "$pod" True
}

# apply_manifest NAME: applies a plain manifest, with nothing changed but the driver's name.
apply_manifest() { sed "s/gpu\.example\.com/$driver/g" "$root/static/manifests/$1.yaml" | kube apply --filename - >/dev/null; }

# prepare_does ok|fail|hang
prepare_does() { echo "$1" >"$driver_folder/control"; }

sidecar_log() { log_of "$pod" plugprobe; }
sidecar_log_after() { sidecar_log | tail -n "+$(($1 + 1))"; }

# expect_event PROBE REASON: waits for that probe's event, and shows it.
expect_event() {
  local pattern="$1 probe failed: .* desc = $2"
  eventually "an event says '$2'" prints "$pattern" events "$pod"
  events "$pod" | grep -oE -m1 "$pattern.*" || true
}

metrics_of() { curl --silent --show-error --max-time 20 "http://$(pod_state "$1" ip):${port:-51515}/metrics"; }

# metric POD PATTERN: the sum of the sidecar's series that match.
metric() { metrics_of "$1" | awk -v pattern="$2" '$0 ~ pattern { sum += $NF } END { print sum + 0 }'; }

metric_reaches() { (($(metric "$1" "$2") >= $3)); }

# await_probes N: returns after N more checks.
await_probes() {
  local runs=^plugprobe_check_duration_seconds_count before
  eventually "the pod has an address" pod_state "$pod" ip >/dev/null
  before=$(metric "$pod" "$runs")
  eventually "$1 more probes have run" metric_reaches "$pod" "$runs" $((before + $1))
}

expect_no_restart() {
  expect "no liveness probe failed" never_prints 'Liveness probe|Killing' events "$pod"
  expect "the plugin was never restarted" restarts_are "$pod" plugin 0
  expect "the sidecar was never restarted" restarts_are "$pod" plugprobe 0
}

# expect_restart_for CODE: the kubelet must restart the plugin alone, and tell why.
expect_restart_for() {
  expect_event Liveness "$1: .*$driver"
  expect "kubectl describe shows it" prints "Liveness probe failed: .* desc = $1: " kube describe "$pod"
  eventually "the plugin is restarted" restarts_are "$pod" plugin '[1-9]'
  prepare_does ok
  eventually "the pod is ready again" ready_is "$pod" True
  expect "the sidecar was not restarted" restarts_are "$pod" plugprobe 0
}

# kill_and_hang COMMAND...: the plugin is killed, and then hangs. After each restart, COMMAND NAME must get a pod served.
# The sidecar needs a short --interval, as the kubelet does not probe a dead container.
kill_and_hang() {
  kill -STOP "$(pid_of "$pod" plugin)"
  expect_event Liveness 'timeout: .*\.sock'
  eventually "the hung plugin is restarted" restarts_are "$pod" plugin 1
  eventually "the pod is ready again" ready_is "$pod" True
  "$@" after-hang

  # The kill comes second, as the kubelet then waits 10 s. A first restart can be over before a starved sidecar has looked.
  local seen
  seen=$(sidecar_log | wc -l)
  kill -KILL "$(pid_of "$pod" plugin)"
  eventually "the sidecar's log says why the killed plugin fails" prints 'refused: .*\.sock' sidecar_log_after "$seen"
  eventually "the killed plugin is restarted" restarts_are "$pod" plugin 2
  eventually "the pod is ready again" ready_is "$pod" True
  "$@" after-kill
  expect "the sidecar was not restarted" restarts_are "$pod" plugprobe 0
}

# start_claimant NAME: a pod that the test plugin serves.
start_claimant() {
  claim_device "$1"
  eventually "the plugin prepared its claim" prints "prepared claim $namespace/$1" log_of "$pod" plugin
}

# claim_device NAME: the kubelet starts this pod only after a registered plugin has prepared its claim.
claim_device() {
  kube apply --filename - >/dev/null <<END
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: $1}
spec: {devices: {requests: [{name: device, exactly: {deviceClassName: $driver}}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: $1}
spec:
  resourceClaims: [{name: device, resourceClaimName: $1}]
  containers: [{name: main, image: "localhost/busybox:local", resources: {claims: [{name: device}]}}]
END
  eventually "a pod with a ResourceClaim runs" ready_is "pod/$1" True
}
