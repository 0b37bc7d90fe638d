# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# Ten restarts of the kubelet restart nothing, with the kubelet's view in liveness. The last keeps it down beyond the grace.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

dra=$namespace device=$namespace-device
view=("${with_socket_table[@]}" --set 'plugprobe.extraArgs={--interval=200ms}')
start "dra:$driver" "$dra_plugin" '' "${view[@]}"
kubectl create namespace "$device" >/dev/null
# The kubelet deletes a device plugin's socket, and this one takes six seconds to make another.
namespace=$device start "device:$generic_sockets,resource=$resource" "$generic_device_plugin" '' "${view[@]}" \
  --set plugprobe.podResources=true,plugprobe.grace=30s

both_are_connected() {
  grep -E " 03 +[0-9]+ $driver_folder/dra.sock" /proc/net/unix && grep -E " 03 +[0-9]+ $device_plugins/gdp-" /proc/net/unix
}

for round in {1..10}; do
  "$one_node_cluster" stop kubelet
  if ((round == 10)); then sleep 12; fi # the fault's length, not a wait for anything
  "$one_node_cluster" start kubelet
  eventually "kubelet $round has both plugins" both_are_connected
done

for namespace in "$dra" "$device"; do
  pod=$(pod_of app=driver)
  await_probes 25
  eventually "the pod in $namespace is ready" ready_is "$pod" True
  eventually "its sidecar saw the kubelet go" prints 'unknown: the kubelet is down' sidecar_log
  expect "it never called the plugin unregistered" never_prints unregistered sidecar_log
  expect_no_restart
done
