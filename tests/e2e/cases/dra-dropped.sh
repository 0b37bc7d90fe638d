# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The kubelet drops a plugin that still answers. By default that makes the pod unready, and restarts nothing.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

allow get,list,watch,create,update resourceslices,resourceclaims,nodes
start "dra:$driver" "$dra_plugin -node-name=$NODE_NAME" '' --set plugprobe.kubeletSockets=true
drop_plugin "$driver"
if ! can_drop_plugin; then
  expect_plugin_kept
  return
fi
expect_unready 'unregistered: '
await_probes 15
expect_no_restart

kill "$(pid_of "$pod" plugin)"
eventually "a restart by hand makes the pod ready again" ready_is "$pod" True
