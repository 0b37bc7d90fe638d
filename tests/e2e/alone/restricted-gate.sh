# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# In a namespace where Pod Security enforces "restricted", a gate waits for one plugin through the node chart's Service.
# shellcheck source=tests/e2e/node-chart.sh
source "$root/tests/e2e/node-chart.sh"

"$one_node_cluster" start kube-proxy
helm install plugprobe-node /run/chart/plugprobe-node --namespace kube-system --set localService=true,interval=1s >/dev/null
kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
eventually "the namespace takes pods" kube get serviceaccount/default
refuses_host_paths() { prints 'violates PodSecurity' echo "$(kube apply --dry-run=server -f "$root/static/manifests/gate.yaml" 2>&1)"; }
eventually "it refuses the gate that mounts the host's folders" refuses_host_paths

# gated NAME DEADLINE: this cluster has no DNS, so the Service's name goes into the pod's hosts file.
address=$(namespace=kube-system field service/plugprobe-node .spec.clusterIP)
gated() {
  sed -e "s/gpu\.example\.com/$driver/; s/^  name: client/  name: $1/; s/=10m/=$2/" \
    -e "/^spec:/a\  hostAliases: [{ip: $address, hostnames: [plugprobe-node.kube-system.svc]}]" \
    "$root/static/manifests/restricted-gate.yaml" | kube apply --filename - >/dev/null
}

run_csi other.example.com /var/lib/kubelet/plugins/other
eventually "the node's plugprobe has another plugin" \
  prints 'other.example.com' kubectl exec --namespace kube-system daemonset/plugprobe-node -- /plugprobe status
gated patient 10m
gated hasty 2s
eventually "kubectl describe shows why a gate gave up" prints "gave up .*$driver" kube describe pod/hasty
kube describe pod/hasty | grep -m1 'gave up'
eventually "the other gate says what it waits for" prints "waiting .*no plugin named .*$driver" log_of pod/patient plugprobe-gate
expect "and its pod is in Init" prints ' Init:0/1 ' kube get pod/patient

run_csi "$driver" "$driver_folder"
eventually "it opens when its plugin comes" ready_is pod/patient True
eventually "so does the one that gave up" ready_is pod/hasty True
