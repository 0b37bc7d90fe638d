# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The node chart holds a workload back until three plugins work, and then says which one is broken.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

node=node/$NODE_NAME
taint=plugprobe/not-ready
dra=gpu.example.com
device=$(basename "$generic_sockets" '-*.sock')
dra_plugin="dra-plugin -driver-name=$dra"

condition() { field "$node" ".status.conditions[?(@.type=='PluginsReady')]['status', 'message']"; }
node_events() { kubectl events --namespace default --for "$node"; }
ask_node() { ! kube exec "$pod" -- /plugprobe check plugins: 2>/dev/null; }
panel() { python3 -B "$root/tests/e2e/monitoring.py" panel "$1"; }

# run_plugin COMMAND: runs it beside the kubelet, where nothing restarts it, and prints its process id.
run_plugin() {
  local words
  read -ra words <<<"/run/programs/$1"
  "${words[@]}" &>>/var/log/plugins.log &
  echo $!
}

# Prints the exit code and output of the command that node-problem-detector would run.
problem_detector() {
  local command
  mapfile -t command < <(python3 -c 'import json, sys; (rule,) = json.load(sys.stdin)["rules"]; print(*rule["args"], sep="\n")' \
    <"$root/static/manifests/node-problem-detector.json")
  "$root/dist/plugprobe" "${command[@]}" && echo exit=0 || echo "exit=$?"
}

kubectl taint node "$NODE_NAME" "$taint:NoSchedule" >/dev/null
kube run workload --image=localhost/busybox:local >/dev/null
kubectl apply --filename "$root/static/manifests/node.yaml" >/dev/null
# The DRA plugin runs in no pod, so it cannot publish a ResourceSlice: hence min=0.
values=(--set "removeTaint=$taint,nodeCondition=PluginsReady,kubeletSockets=true,podResources=true,interval=1s,conditionGrace=0"
  --set "require={$dra\\,min=0,$driver,$device}")
helm install watcher /run/chart/plugprobe-node --namespace "$namespace" "${values[@]}" >/dev/null
pod=$(pod_of app=watcher)
eventually "the pod is ready, though no plugin is" ready_is "$pod" True

helm template watcher /run/chart/plugprobe-node --set podMonitor.enabled=true --show-only templates/monitoring.yaml |
  kubectl label --local --filename - case=whole-node --output json |
  python3 -B "$root/tests/e2e/monitoring.py" config "$(field "$pod" .status.podIP):51515" "$NODE_NAME" >/run/prometheus.json
prometheus --config.file /run/prometheus.json --storage.tsdb.path /var/lib/prometheus \
  --web.listen-address 127.0.0.1:9090 &>/var/log/prometheus.log &

eventually "the condition names what is missing" prints "^False .*$dra.*missing" condition
eventually "the dashboard lists it, with no type" prints "^check=$dra node=$NODE_NAME 0\$" panel 'Plugins by node'
dra_pid=$(run_plugin "$dra_plugin")
run_plugin "$csi_driver" >/dev/null
run_plugin "$csi_registrar" >/dev/null
eventually "only the device plugin is still missing" prints '^False 1 check fails: gdp-.*: missing: ' condition
expect "the taint is still there" prints "$taint" field "$node" .spec.taints
expect "the workload is pending" prints '^Pending$' field pod/workload .status.phase

run_plugin "$generic_device_plugin" >/dev/null
eventually "the taint is gone" never_prints "$taint" field "$node" .spec.taints
eventually "the workload runs" ready_is pod/workload True
eventually "the condition is True" prints '^True' condition
eventually "the dashboard counts three plugins" prints '^3$' panel Plugins
for plugin in "$dra node=$NODE_NAME type=DRAPlugin" "$driver node=$NODE_NAME type=CSIPlugin" "$device node=$NODE_NAME type=DevicePlugin"; do
  eventually "the dashboard lists $plugin" prints "^check=$plugin 1\$" panel 'Plugins by node'
done
eventually "it has the time to answer" prints "^check=$dra [0-9.e-]+\$" panel 'Time to answer, 99th percentile'
eventually "node-problem-detector's command passes" prints '^exit=0$' problem_detector

kill -KILL "$dra_pid"
eventually "the condition names the killed plugin" prints "^False .*$dra: refused: " condition
eventually "so does an Event" prints "Warning .*$dra: refused: " node_events
eventually "so does the metric" prints "^check=$dra code=refused node=$NODE_NAME 1\$" panel 'Failing now'
eventually "the dashboard counts it" prints '^1$' panel Failing
eventually "and by its code" prints '^code=refused 1$' panel 'Failures by code'
grep -ohE 'plugprobe_[a-z_]+' "$root"/static/chart/plugprobe-node/files/* | sort -u | while read -r name; do
  expect "$name, which an alert or a panel reads, is served" prints "^$name\{" metrics_of "$pod"
done
expect "the page's command for one node names it" prints "^$dra: NOT_SERVING: refused: " ask_node
expect "node-problem-detector's command names it" prints "^$dra: NOT_SERVING: refused: " problem_detector
expect "and exits 1" prints '^exit=1$' problem_detector
expect "the taint does not come back" never_prints "$taint" field "$node" .spec.taints

run_plugin "$dra_plugin" >/dev/null
last_event() { node_events | grep -i plugin | tail -n1; }
eventually "the condition clears" prints '^True' condition
eventually "an Event says so" prints ' Normal ' last_event
eventually "the metric clears" never_prints . panel 'Failing now'
expect "the pod was never restarted" restarts_are "$pod" plugprobe 0

if can_drop_plugin; then
  drop_plugin "$dra"
  eventually "the condition has the kubelet's view too" prints "^False .*$dra: unregistered: .*dropped" condition
fi

namespace=kube-system
pod=$(pod_of app=plugprobe-node)
eventually "the plain manifest's pod sees the three answer" metric_reaches "$pod" '^plugprobe_check_up.check="(gpu|whole-node|gdp-)' 3
