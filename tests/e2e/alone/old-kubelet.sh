# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# Kubelet 1.32 keeps no connection to a DRA plugin, which must not be taken for a fault.
# shellcheck source=tests/e2e/alone/lib/node.sh
source "$root/tests/e2e/alone/lib/node.sh"

"$one_node_cluster" stop kubelet
"$one_node_cluster" start old-kubelet
eventually "the kubelet is 1.32" prints '^v1\.32\.' field "node/$NODE_NAME" .status.nodeInfo.kubeletVersion

start "dra:$driver" "$dra_plugin" '' "${with_socket_table[@]}"
await_probes 25
expect "the pod is still ready" ready_is "$pod" True
expect "the plugin was never called unregistered" never_prints unregistered sidecar_log
expect "the log says once that this cannot be known" test "$(sidecar_log | grep -c 'unchecked: before 1.34')" = 1
expect "the metrics have nothing unknown" test "$(metric "$pod" ^plugprobe_check_unknown)" = 0

gate() { "$root/dist/plugprobe" wait "dra:$driver" "$@" 2>&1 && echo open || echo shut; }
view=(--kubelet-sockets /proc/1/net/unix)
expect "a gate opens without the kubelet's view" prints '^open$' gate --deadline 1m
expect "with it, the gate stays shut" prints '^shut$' gate --deadline 3s "${view[@]}"
expect "unless it is told the version" prints '^open$' gate --deadline 1m "${view[@]}" --kubelet-version 1.32
expect_no_restart

echo "--- The node chart has nothing unknown for good"
kube delete daemonset/driver --cascade=foreground >/dev/null
kubectl taint node "$NODE_NAME" plugprobe/not-ready:PreferNoSchedule >/dev/null
follow_condition
install_drivers
watch_node --set "interval=1s,removeTaint=plugprobe/not-ready,require={$dra,$driver,$resource}"
eventually "the three drivers pass" drivers_pass
status_says "it tells what it cannot check" "^$dra: SERVING .*unchecked: before 1.34"
show_status
eventually "the condition is True" prints ^True condition
eventually "the taint is lifted" never_prints plugprobe field "$node" .spec.taints
