# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# An upgrade from the last release's chart and image never flips the condition, on a healthy node or a broken one. After
# it, each switch can be turned on and off.
# shellcheck source=tests/e2e/alone/lib/node.sh
source "$root/tests/e2e/alone/lib/node.sh"

previous=$root/target/previous
previous_version=$(sed -n 's/^appVersion: //p' "$previous/static/chart/plugprobe/Chart.yaml")
[[ -e $previous/dist/plugprobe-cluster.oci.tar ]] || fail "the last release is not built: run 'make previous-release'"
ctr images tag "localhost/plugprobe-cluster:$version" example.com/plugprobe-cluster:new >/dev/null
import_image "$previous/dist/plugprobe-cluster.oci.tar"
ctr images tag "localhost/plugprobe-cluster:$previous_version" example.com/plugprobe-cluster:previous >/dev/null

# helm_upgrade CHART FLAG...: sets $pod once the rollout is over.
helm_upgrade() {
  helm upgrade --install watcher "$@" --namespace "$namespace" >/dev/null
  kube rollout status daemonset/watcher --timeout 4m >/dev/null
  pod=$(pod_of app=watcher)
}

install_previous() {
  helm_upgrade "$previous/static/chart/plugprobe-node" --set fullWatch=true,interval=1s,conditionGrace=5s \
    --set image=example.com/plugprobe-cluster:previous
}

# The API server takes a second to load the new policy. Until then the old one refuses the ledger, and plugprobe tries again.
log_without_policy() { log_of "$pod" plugprobe | sed '/ValidatingAdmissionPolicy/d'; }

# upgrade_keeps True|False
upgrade_keeps() {
  eventually "the last release says $1" prints "^$1 " condition
  mark
  helm_upgrade /run/chart/plugprobe-node --reuse-values --set image=example.com/plugprobe-cluster:new
  eventually "the new release has written its ledger" prints ledger.plugprobe/PluginsReady field "$node" .metadata.annotations
  sleep 10 # twice the grace, in which nothing may happen
  expect_condition_stayed "^$1 "
  expect "it lacks no right" never_prints '403|[Ff]orbidden' log_without_policy
}

follow_condition
install_device_plugin
daemon_set csi "$registry $driver_folder" "plugin=$csi_driver" "registrar=$csi_registrar"
for name in device csi; do kube rollout status "daemonset/$name" --timeout 4m >/dev/null; done

echo "--- a healthy node"
install_previous
eventually "the last release sees both drivers" all_pass "$driver" "$resource"
upgrade_keeps True

echo "--- a driver that crash-loops"
helm uninstall watcher --namespace "$namespace" >/dev/null
kube wait "$pod" --for delete --timeout 4m >/dev/null
kubectl annotate "$node" ledger.plugprobe/PluginsReady- >/dev/null
install_previous
eventually "the last release sees both drivers" all_pass "$driver" "$resource"
touch "$switches/csi-plugin-down"
csi_pod=$(pod_of app=csi)
kill -KILL "$(pid_of "$csi_pod" plugin)"
eventually "the driver crash-loops" restarts_are "$csi_pod" plugin '[2-9]'
upgrade_keeps False

echo "--- each switch, on and off"
rm "$switches/csi-plugin-down"
for values in fullWatch=true clusterView=true pluginPods=true nodeCondition=PluginsReady \
  "removeTaint=plugprobe/not-ready,require={$resource}" fullWatch=true,admissionPolicy=false \
  kubeletSockets=true,podResources=true,localService=true,dashboard.enabled=true; do
  for now in "$values" fullWatch=false; do
    helm_upgrade /run/chart/plugprobe-node --reset-values --set "image=example.com/plugprobe-cluster:new,interval=1s,$now"
    eventually "with $now, the node has a pod that answers" prints "^$driver: " verdicts
    expect "it lacks no right" never_prints '403|[Ff]orbidden' log_of "$pod" plugprobe
  done
done
