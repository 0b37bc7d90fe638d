# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# "make publish" to Debian's docker-registry. Then one helm install, and the plain manifest, each turn the condition True.
# shellcheck source=tests/e2e/node-chart.sh
source "$root/tests/e2e/node-chart.sh"

host=$NODE_IP:5000
published=$host/team/tools
release=/var/lib/release
# The cluster's certificate is its own CA.
export SSL_CERT_FILE=/run/one-node-cluster/tls.crt
install -D "$SSL_CERT_FILE" "/run/one-node-cluster/registries/$host/ca.crt"
cat >/run/registry.yaml <<END
version: 0.1
storage: {filesystem: {rootdirectory: /var/lib/registry}}
http: {addr: "$host", tls: {certificate: $SSL_CERT_FILE, key: /run/one-node-cluster/tls.key}}
END
"$ONE_NODE_DIR/../tools/bin/docker-registry" serve /run/registry.yaml &>/var/log/registry.log &
ask_registry() { curl --silent --show-error --fail --cacert "$SSL_CERT_FILE" --header "Accept: ${2-}" "https://$host/v2/$1"; }
eventually "the registry is up" ask_registry ''

run_csi disk.example.com /var/lib/kubelet/plugins/disk
CARGO_NET_OFFLINE=true make --no-print-directory -C "$root" publish "REGISTRY=$published" "RELEASE_DIR=$release" &>/var/log/publish.log ||
  fail "make publish: $(tail /var/log/publish.log)"

platforms_of() { ask_registry "team/tools/$1/manifests/$version" application/vnd.oci.image.index.v1+json | grep -o '"architecture"' | wc -l; }
for flavour in plugprobe plugprobe-cluster; do
  built=("$release/$flavour-$version"-linux-*.oci.tar)
  expect "$flavour has its ${#built[@]} platforms" prints "^${#built[@]}\$" platforms_of "$flavour"
done

sed -i "s|file://../plugprobe|oci://$published/charts|" /run/chart/example/Chart.yaml
helm dependency update --skip-refresh /run/chart/example &>/dev/null
start_driver
expect "the library chart's sidecar has the pushed image" prints "$published/plugprobe:$version" field "$pod" '.spec.containers[*].image'

namespace=kube-system
expect_watched() {
  eventually "the condition is True" prints '^True' condition
  pod=$(pod_of app=plugprobe-node)
  expect "the pod has the pushed image" prints "^$published/plugprobe-cluster:$version\$" field "$pod" '.spec.containers[0].image'
  eventually "it sees a driver" prints '^disk.example.com: SERVING' status_text
}

echo "--- one helm install"
helm install plugprobe-node "oci://$published/charts/plugprobe-node" -n kube-system --set fullWatch=true &>/dev/null
expect_watched
clean_up=$(helm get notes plugprobe-node -n kube-system | grep '^  kubectl .*delete')
helm uninstall plugprobe-node -n kube-system >/dev/null
kube wait "$pod" --for delete --timeout 4m >/dev/null
bash -c "$clean_up" >/dev/null
expect "the condition is gone" never_prints . condition

echo "--- the plain manifest"
kubectl apply -n kube-system --filename "$release/plugprobe-node-$version.yaml" >/dev/null
expect_watched
