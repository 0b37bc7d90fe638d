# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The kubelet drops a plugin that still answers. One restart registers it again.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

connections() { grep -c "Connection changed.*$driver.*connected=true" /var/log/kubelet.log; }
readiness_history() { pod_changes "$pod" | grep -oP ' Ready=\S+' | xargs; }

start "dra:$driver" "$dra_plugin" '' "${with_socket_table[@]}"
eventually "the kubelet is connected" prints '^1$' connections
await_probes 3

# The kubelet refuses a second name for the socket, and drops the plugin when that name goes.
ln "$registry/$driver-reg.sock" "$registry/second-$namespace.sock"
eventually "the kubelet has refused the second name" grep "already registered.*$driver" /var/log/kubelet.log
rm "$registry/second-$namespace.sock"

expect_event Readiness 'unregistered: .*dropped'
# It lasts only until the restart, so look at the past too.
eventually "the pod went unready" prints 'Ready=True .*Ready=False' readiness_history
expect_event Liveness 'unregistered: '
eventually "the plugin is restarted" restarts_are "$pod" plugin 1
eventually "the kubelet is connected again" prints '^2$' connections
eventually "the pod is ready again" ready_is "$pod" True
await_probes 25
expect "the plugin was restarted exactly once" restarts_are "$pod" plugin 1
