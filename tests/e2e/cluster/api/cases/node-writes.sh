# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# With the shipped rights and policy, a pod writes its condition and lifts its taint, and can do nothing else.
# shellcheck source=tests/e2e/cluster/api/lib.sh
source "$root/tests/e2e/cluster/api/lib.sh"

ours='{key: plugprobe/not-ready, effect: NoSchedule}'
for node in own other; do make_node "$node" "{key: theirs, value: v, effect: NoExecute}, $ours"; done
kubectl patch node own --subresource status --patch '{"status": {"capacity": {"cpu": "2"},
  "conditions": [{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "False"}]}}' >/dev/null
deploy node-access
deploy node-policy
node_token own

# refused WHY METHOD PATH CONTENT_TYPE BODY: as the pod, and as a dry run.
refused() {
  prints "denied request: .*$1" get --cacert "$ca" --oauth2-bearer "$(<"$work/token")" --request "$2" \
    --header "Content-Type: application/$4" --data "$5" "https://$NODE_IP$3?dryRun=All"
}

json_patch() { refused "$1" PATCH "/api/v1/nodes/$2" json-patch+json "[$3]"; }
merge_patch() { refused "$1" PATCH "/api/v1/nodes/$2" strategic-merge-patch+json "$3"; }
status_patch() { merge_patch "$1" "$2/status" "$3"; }
taints() { field "node/$1" '.spec.taints[*].key'; }
condition() { field node/own ".status.conditions[?(@.type=='PluginsReady')].$1"; }
ours_is() { prints "^$1\$" condition status; }
events() { kubectl describe node own | sed -n '/^Events/,$p'; }

true_condition='{"status": {"conditions": [{"type": "PluginsReady", "status": "True"}]}}'
eventually "the policy keeps it from another node's condition" status_patch 'its pod runs on' other "$true_condition"
expect "and from another node's taint" json_patch 'its pod runs on' other '{"op": "remove", "path": "/spec/taints/1"}'
expect "it cannot remove another's taint" json_patch 'its own taint' own '{"op": "remove", "path": "/spec/taints/0"}'
expect "it cannot add a taint" json_patch 'its own taint' own \
  '{"op": "add", "path": "/spec/taints/-", "value": {"key": "plugprobe/not-ready", "effect": "NoExecute"}}'
expect "it cannot cordon" merge_patch 'nothing of a Node' own '{"spec": {"unschedulable": true}}'
expect "it cannot label" merge_patch 'nothing of a Node' own '{"metadata": {"labels": {"a": "b"}}}'
expect "nor through the status" status_patch 'nothing of a Node' own '{"metadata": {"labels": {"a": "b"}}}'
expect "it cannot drop an annotation" merge_patch 'nothing of a Node' own '{"metadata": {"annotations": null}}'
expect "it cannot change the capacity" status_patch 'nothing of a Node' own '{"status": {"capacity": {"cpu": "9"}}}'
expect "it cannot write another's condition" \
  status_patch 'its own condition' own '{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}'
expect "it cannot post an Event about another node" \
  refused 'its pod runs on' POST /apis/events.k8s.io/v1/namespaces/default/events json '{
  "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"name": "e", "namespace": "default"}, "type": "Normal",
  "eventTime": "2026-01-02T03:04:05.000000Z", "reason": "R", "action": "A", "reportingController": "c",
  "reportingInstance": "i", "regarding": {"kind": "Node", "name": "other"}}'
system create token plugprobe-node >"$work/token"
expect "a token of no pod can write nothing" status_patch 'its pod runs on' own "$true_condition"
node_token own

start_plugin
start serve serve --listen 127.0.0.1:8098 --node-name own "$plugin" \
  --node-condition PluginsReady --remove-taint plugprobe/not-ready
serve=$!
eventually "the condition is False" ours_is False
eventually "its message is the reason" prints '404' condition message
eventually "an Event says the same" prints 'Warning +CheckFailed.*PluginsReady is False.*404' events
expect "the taint stays" prints plugprobe/not-ready taints own

plugin_works yes
eventually "the condition is True" ours_is True
eventually "the taint goes" never_prints plugprobe/not-ready taints own
eventually "an Event says so" prints 'Normal +ChecksPassed' events
expect "the other taint stays" prints theirs taints own
expect "the other conditions stay" prints 'Ready.*DiskPressure|DiskPressure.*Ready' field node/own '.status.conditions[*].type'
expect "the other node is untouched" prints plugprobe/not-ready taints other
expect "nothing was refused" never_prints cannot cat "$work/serve"

api_server_goes
plugin_works no
eventually "the log says why it cannot write" logs serve 'cannot write (to the Node|the Node condition) yet: .*refused'
api_server_is_back
eventually "the change is written after the outage" ours_is False
expect "no taint was added" never_prints plugprobe/not-ready taints own
kill "$serve"
cat "$work/serve"
