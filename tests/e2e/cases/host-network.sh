# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# With hostNetwork, the sidecar's own connections are in the host's table, and must not pass for the kubelet's.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

port=9815
deploy "dra:$driver" "$dra_plugin -plugins-dir=/var/lib/$namespace/plugins" '' "${with_socket_table[@]}" \
  --set "plugprobe.hostNetwork=true,plugprobe.port=$port,plugprobe.extraArgs={--interval=200ms}"
expect_unready 'unregistered: '
await_probes 50
expect "the plugin never passed" never_prints 'SERVING again' sidecar_log
ln -s kubelet "/var/lib/$namespace"
expect_recovery
