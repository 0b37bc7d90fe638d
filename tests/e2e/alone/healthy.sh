# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A healthy plugin serves claims and is left alone, across a restart of the kubelet too.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

registrations() { grep -c "DRA registration handler.*$driver.*connected=true" /var/log/kubelet.log; }

start_driver "${quick[@]}"
eventually "the kubelet has registered the plugin" prints '^1$' registrations
start_claimant before
await_probes 5

"$one_node_cluster" stop kubelet
"$one_node_cluster" start kubelet
eventually "the new kubelet has registered it too" prints '^2$' registrations
start_claimant after
await_probes 5
eventually "the pod is ready" ready_is "$pod" True
expect_no_restart
