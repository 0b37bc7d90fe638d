# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# Five restarts of the kubelet and a rollout and the removal of each driver leave the condition True, with the chart's
# own grace.
# shellcheck source=tests/e2e/alone/lib/node.sh
source "$root/tests/e2e/alone/lib/node.sh"

kubelet_has_plugins() {
  local socket
  for socket in "/var/lib/kubelet/plugins/$dra/" "$device_plugins/gdp-"; do
    grep -E " 03 +[0-9]+ $socket" /proc/net/unix || return
  done
}
slices() { kubectl get resourceslices --output 'jsonpath={.items[*].metadata.uid}'; }
has_new_slices() { [[ $(slices) != @(|"$old_slices") ]]; }

follow_condition
install_drivers
# It looks ten times as often as by default, and so misses less.
watch_node --set interval=1s
eventually "the three drivers pass" drivers_pass
eventually "the condition is True" prints ^True condition
eventually "an Event says so" prints 'is True' condition_events
mark

for round in {1..5}; do
  old_slices=$(slices)
  restart_kubelet
  eventually "kubelet $round has the plugins" kubelet_has_plugins
  # The middle ones follow each other before the node has recovered, which makes one long gap.
  if ((round == 1 || round == 5)); then
    eventually "the slices that it deleted are back" has_new_slices
    await_rounds 2
    eventually "the drivers pass" drivers_pass
  fi
done

for name in dra-kubeletplugin csi device; do
  roll_out "$name"
  await_rounds 2
  eventually "the drivers pass after a rollout of $name" drivers_pass
done
use_device after

uninstall_drivers
await_rounds 3

expect_condition_stayed ^True
expect "there was no Event" never_prints . new_events
expect "no new socket was called unregistered" never_prints unregistered log_of "$pod" plugprobe
expect "plugprobe was never restarted" restarts_are "$pod" plugprobe 0
