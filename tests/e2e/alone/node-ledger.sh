# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# With nothing required, what has worked on the node must go on working until it is uninstalled. That holds across a
# rollout of plugprobe, and on a Node that registers again.
# shellcheck source=tests/e2e/alone/lib/node.sh
source "$root/tests/e2e/alone/lib/node.sh"

grace=3
values=(--set "conditionGrace=${grace}s,interval=1s,extraArgs={--plugin-pod-start=1s}")
ledger() { field "$node" '.metadata.annotations.ledger\.plugprobe/PluginsReady'; }

# blocked COMMAND...: in the namespace in which no new pod will be allowed.
blocked() { namespace=blocked-$namespace "$@"; }

follow_condition
# It alone is not critical, and so can be evicted.
priority='' install_device_plugin
install_csi csi "$driver"
install_dra_driver
install_csi crashing crashing.example.com
kubectl create namespace "blocked-$namespace" >/dev/null
blocked install_csi blocked blocked.example.com
watch_node "${values[@]}"
eventually "five plugins work" prints '^True .* 5 plugins work' condition
expect_all_well

echo "--- A crash loop, with lives that are longer than the grace"
crashing=$(pod_of app=crashing)
# end_life: kills the registrar, and waits for the kubelet to start it again.
end_life() {
  local restarts
  restarts=$(pod_state "$crashing" registrar)
  await_rounds $((2 * grace))
  kill -KILL "$(pid_of "$crashing" registrar)"
  eventually "the registrar is restarted" restarts_are "$crashing" registrar $((restarts + 1))
}
end_life
end_life
expect "the condition is False" prints "^False .*crashing.example.com" condition
mark
status_says "the driver works for now" '^crashing.example.com: SERVING'
status_says "its pod fails all the same" "^pod/$(pod_name crashing): NOT_SERVING .*container registrar: CrashLoopBackOff, 2 restarts, last exit 137"
await_rounds $((grace + 1))
touch "$switches/crashing-registrar-down"
kill -KILL "$(pid_of "$crashing" registrar)"
status_says "the dead driver's reason has its pod" "^crashing.example.com: NOT_SERVING .*refused: .*its pod $(pod_name crashing) is not ready"
expect_condition_stayed '^False .*crashing'

echo "--- Two sockets are unlinked, a pod is stuck in Terminating, and a quota blocks a rollout"
rm "$registry/$driver-reg.sock" "$registry/$dra"*-reg.sock
stuck=$(pod_of app=device)
# The plugin ends, but the runtime's shim never says so.
plugin=$(pid_of "$stuck" plugin)
shim=$(awk '$1 == "PPid:" { print $2 }' "/proc/$plugin/status")
kill -STOP "$shim"
kill "$plugin"
kube delete "$stuck" --wait=false >/dev/null
blocked kube create quota no-pods --hard pods=0 >/dev/null
blocked kube rollout restart daemonset/blocked >/dev/null

expect_five_outages() {
  status_says "the CSI driver fails, and names its pod" "^$driver: NOT_SERVING . missing: .* pod $(pod_name csi)"
  status_says "so does the DRA driver" "^$dra: NOT_SERVING . missing: .* pod $namespace/dra-kubeletplugin-"
  status_says "the stuck pod fails" "^pod/$namespace/${stuck#pod/}: NOT_SERVING .*stuck in Terminating"
  status_says "so does its resource" "^$resource: NOT_SERVING . no-devices: .* 0 healthy .*${stuck#pod/} is stuck"
  status_says "the DaemonSet with no pod fails" "^daemonset/blocked-$namespace/blocked: NOT_SERVING . missing: "
  status_says "so does its driver" "^blocked.example.com: NOT_SERVING .*DaemonSet blocked-$namespace/blocked has no pod"
  status_says "the crashing driver still fails" '^crashing.example.com: NOT_SERVING'
  for name in "$driver" "$dra" "$resource" {blocked,crashing}.example.com "daemonset/blocked-$namespace/blocked"; do
    eventually "the condition names $name" prints "^False [^ ]+ 8 checks fail: [^:]*${name}[,.] " condition
  done
}
expect_five_outages
expect "the unlinked driver's pod is still Ready" ready_is "$(pod_of app=csi)" True
show_status
condition

echo "--- plugprobe is rolled out during these outages"
await_rounds 2
mark
watch_node "${values[@]}" --set podAnnotations.rollout=during-outage
expect_five_outages
expect_condition_stayed '^False [^ ]+ 8 checks fail: '
expect "there was no new Event" never_prints . new_events

echo "--- The device plugin's pod is let go, the drivers are uninstalled, and plugprobe is rolled out"
kill -CONT "$shim"
kube delete daemonset/{csi,crashing} >/dev/null
blocked kube delete daemonset/blocked >/dev/null
helm uninstall dra --namespace "$namespace" >/dev/null
eventually "the condition is True" prints ^True condition
expect "the killed registrar has left its socket" test -S "$registry/crashing.example.com-reg.sock"
mark
watch_node "${values[@]}" --set podAnnotations.rollout=after-uninstall
await_rounds $((2 * grace))
expect "the device plugin is checked" all_pass "$resource"
expect "no driver is" never_prints '^[a-z-]+\.example\.com: ' verdicts
expect_condition_stayed ^True

echo "--- The Node is deleted, and registers again"
"$one_node_cluster" stop kubelet
kubectl delete "$node" >/dev/null
"$one_node_cluster" start kubelet
eventually "there is a new Node" kubectl get "$node"
await_rounds 2
expect "it has the condition" prints '^(True|False)$' field "$node" '.status.conditions[?(@.type=="PluginsReady")].status'
expect "it has the ledger" prints "\"$resource\"" ledger
eventually "the device plugin works" all_pass "$resource"

echo "--- Disk pressure evicts the device plugin's pod"
restart_kubelet '--eviction-hard=nodefs.available<99.9%' --eviction-pressure-transition-period=1s
status_says "an evicted pod fails" "^pod/$namespace/device-.*: NOT_SERVING .*Evicted"
eventually "the condition names it" prints "^False .*pod/$namespace/device-" condition
mark
status_says "its resource fails" "^$resource: NOT_SERVING . no-devices: .* 0 healthy"
eventually "the condition names that" prints "^False .*$resource: no-devices: " condition
show_status
expect_condition_stayed ^False
