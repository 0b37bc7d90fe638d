# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The registry is not the one that the kubelet watches. No restart cures that, so there is none.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

wrong_root=/var/lib/kubelet/wrong-root
mkdir -p "$wrong_root/plugins_registry"
# The start-up probe would give up after 20 s, were it to ask for the kubelet's view.
deploy "dra:$driver" "$dra_plugin -kubelet-root=$wrong_root" '' "${with_socket_table[@]}" \
  --set "plugprobe.kubeletRoot=$wrong_root,plugprobe.startupProbe.failureThreshold=4"
expect_unready 'unregistered: '
await_probes 50
expect "the log names both registries, once" \
  test "$(sidecar_log | grep -c 'mounted from .*/wrong-root/plugins_registry, .*/kubelet/plugins_registry')" = 1
expect "the plugin was never restarted" restarts_are "$pod" plugin 0

ln "$wrong_root/plugins_registry/$driver-reg.sock" "$registry"
expect_recovery
