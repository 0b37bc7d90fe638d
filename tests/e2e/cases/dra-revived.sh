# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# With the kubelet's view in liveness, a dropped plugin is restarted once, and registers again.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

connections() { grep -c "Connection changed.*$driver.*connected=true" /var/log/kubelet.log; }

allow get,list,watch,create,update resourceslices,resourceclaims,nodes
start "dra:$driver" "$dra_plugin -node-name=$NODE_NAME" '' "${with_socket_table[@]}"
eventually "the kubelet is connected" prints '^1$' connections
await_probes 6
drop_plugin "$driver"
if ! can_drop_plugin; then
  expect_plugin_kept
  return
fi

expect_event Liveness 'unregistered: .*dropped'
eventually "the plugin is restarted" restarts_are "$pod" plugin 1
eventually "the kubelet is connected again" prints '^2$' connections
eventually "the pod is ready again" ready_is "$pod" True
await_probes 25
expect "the plugin was restarted exactly once" restarts_are "$pod" plugin 1
