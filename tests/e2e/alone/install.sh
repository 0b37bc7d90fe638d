# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The node chart's life: an upgrade, an uninstall, and the README's install on an older cluster.
# shellcheck source=tests/e2e/node-chart.sh
source "$root/tests/e2e/node-chart.sh"
# shellcheck source=tests/e2e/alone/lib/verdicts.sh
source "$root/tests/e2e/alone/lib/verdicts.sh"

disk=disk.example.com

may() { kubectl auth can-i "$@" --all-namespaces --as "system:serviceaccount:$namespace:watcher" || true; }

# patch_status NODE PATCH: with a token of the pod, and as a dry run.
patch_status() {
  curl --silent --show-error --cacert /run/one-node-cluster/tls.crt --request PATCH \
    --oauth2-bearer "$(kube create token watcher --bound-object-kind Pod --bound-object-name "${pod#pod/}")" \
    --header 'Content-Type: application/strategic-merge-patch+json' --data "$2" \
    "https://$NODE_IP/api/v1/nodes/$1/status?dryRun=All"
}

# refused WHY NODE PATCH
refused() { prints "denied request: .*$1" patch_status "$2" "$3"; }

# all_is_known CHECK...: these are there, and no check fails or lacks evidence.
all_is_known() {
  local text check
  text=$(verdicts)
  for check; do prints "^$check: SERVING" echo "$text" || return; done
  never_prints 'NOT_SERVING|unknown' echo "$text"
}

run_csi $disk /var/lib/kubelet/plugins/disk
start_driver

echo "--- a condition and a taint"
add_taint
watcher --set "image=$image,nodeCondition=PluginsReady,removeTaint=$taint,require={$disk},port=9815"
eventually "the taint is lifted" is_open
eventually "an Event says that the condition is True" grep 'PluginsReady is True' /var/log/events.log
expect "it may not list pods" prints '^no' may list pods
add_taint
eventually "a late taint is lifted" is_open
eventually "status needs no argument, though the port is another" prints "^$disk: SERVING" bash -c "$(noted status$ | tail -n1)"

echo "--- an upgrade to the full watch"
watcher --reset-values --set fullWatch=true --set "image=$image"
eventually "all is known of the plugins and their pod" all_is_known $disk "$driver" "pod/$namespace/driver-.*"
expect "the condition was True throughout" never_prints 'PluginsReady is (False|Unknown)' \
  awk '/PluginsReady is True/ { on = 1 } on' /var/log/events.log
expect "the notes' list of unhealthy nodes is empty" never_prints . bash -c "$(noted custom-columns)"
expect "no flag is warned of" never_prints 'has no effect' watcher_log

echo "--- nodes that run no DaemonSet"
# add_node NAME [LABEL]
add_node() {
  kubectl apply --filename - >/dev/null <<<"{apiVersion: v1, kind: Node, metadata: {name: $1, labels: {kubernetes.io/os: linux, ${2-}}}}"
}
add_node fargate 'eks.amazonaws.com/compute-type: fargate'
add_node virtual 'type: virtual-kubelet'
add_node usual
eventually "a usual node gets a pod" prints usual kube get pods --selector app=watcher --output yaml
eventually "Fargate and virtual nodes get none" prints '^2$' field daemonset/watcher .status.desiredNumberScheduled
kubectl delete node fargate virtual usual >/dev/null

echo "--- the admission policy"
kubectl apply --filename - >/dev/null <<<'{apiVersion: v1, kind: Node, metadata: {name: other}}'
write() { printf '{"status": {"conditions": [{"type": "%s", "status": "False", "message": "broken"}]}}' "$1"; }
eventually "the pod cannot write to another Node" refused 'its pod runs on' other "$(write PluginsReady)"
expect "nor another's condition" refused 'its own condition' "$NODE_NAME" "$(write Ready)"
expect "nor a label" refused 'nothing of a Node' "$NODE_NAME" '{"metadata": {"labels": {"a": "b"}}}'
annotate() { printf '{"metadata": {"annotations": {"%s": "{}"}}}' "$1"; }
expect "nor another condition's ledger" refused 'its own ledger' "$NODE_NAME" "$(annotate ledger.plugprobe/GpuReady)"
expect "it can write its own ledger" prints '"kind": *"Node"' patch_status "$NODE_NAME" "$(annotate ledger.plugprobe/PluginsReady)"
expect "and with no taint to lift it may not patch Nodes" prints '^no' may patch nodes
kubectl patch node other --subresource status --patch "$(write PluginsReady)" >/dev/null
expect "the notes' list has an unhealthy node" prints '^other +False +broken$' bash -c "$(noted custom-columns)"

echo "--- an uninstall"
clean_up=$(noted delete)
helm uninstall watcher --namespace "$namespace" >/dev/null
kube wait "$pod" --for delete --timeout 4m
expect "the notes' command runs" bash -c "$clean_up"
expect "nothing of ours is left on any Node" never_prints 'PluginsReady|plugprobe/' kubectl get nodes --output yaml
expect "the kubelet's conditions are" prints Ready field "$node" '.status.conditions[*].type'
expect "no right or policy is left" never_prints watcher kubectl get --all-namespaces --output name \
  clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings
kubectl delete node other >/dev/null

echo "--- the README's install, on kubelet 1.32"
"$one_node_cluster" stop kubelet
"$one_node_cluster" start old-kubelet
eventually "the kubelet is 1.32" prints '^v1\.32\.' field "$node" .status.nodeInfo.kubeletVersion
run_program "$faulty_device_plugin"
watcher --set fullWatch=true --set "image=$image"
eventually "all is known of three kinds of plugin" all_is_known $disk "$driver" "$namespace" "$resource"
eventually "the condition is True" prints '^True' condition

echo "--- and with no DRA API, as is usual on 1.32"
helm uninstall driver --namespace "$namespace" >/dev/null
eventually "the DRA driver has gone" never_prints driver- kube get pods
kill -KILL "$(</run/one-node-cluster/kube-apiserver.pid)" # otherwise it waits a minute for its watches
"$one_node_cluster" stop kube-apiserver
"$one_node_cluster" start kube-apiserver --runtime-config=resource.k8s.io/v1=false
eventually "the API server is back without it" never_prints resource.k8s.io kubectl api-versions
follow_cluster
watcher --reuse-values --set interval=1s
eventually "a new pod knows all of the others" all_is_known $disk "$namespace" "$resource"
eventually "the condition is True" prints '^True' condition
await_probes 20
expect "it warns of nothing" never_prints WARN watcher_log
