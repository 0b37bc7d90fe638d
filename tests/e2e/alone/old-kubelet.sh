# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# Kubelet 1.32 keeps no connection to a DRA plugin, which must not be taken for a fault.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

"$one_node_cluster" stop kubelet
"$one_node_cluster" start old-kubelet
eventually "the kubelet is 1.32" prints '^v1\.32\.' field "node/$NODE_NAME" .status.nodeInfo.kubeletVersion

start "dra:$driver" "$dra_plugin" '' "${with_socket_table[@]}"
await_probes 25
expect "the pod is still ready" ready_is "$pod" True
expect "the plugin was never called unregistered" never_prints unregistered sidecar_log
expect "the metrics say that it is unknown" metric_reaches "$pod" ^plugprobe_check_unknown 1
expect "the log says once that this cannot be known" test "$(sidecar_log | grep -c unknown)" = 1
sidecar_log | grep unknown

gate() { "$root/dist/plugprobe" wait "dra:$driver" "$@" 2>&1 && echo open || echo shut; }
expect "a gate opens without the kubelet's view" prints '^open$' gate --deadline 1m
expect "with it, the gate stays shut" prints '^shut$' gate --deadline 3s --kubelet-sockets /proc/1/net/unix
expect_no_restart
