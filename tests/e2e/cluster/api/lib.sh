# shellcheck shell=bash disable=SC2154,SC2034 # ../../lib.sh sets some variables, and the cases use the others
# What the cases without a kubelet share.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

work=/run/$namespace
mkdir -p "$work/www"
kube create serviceaccount default >/dev/null
ca=/run/one-node-cluster/tls.crt

# make_node NAME [TAINTS]
make_node() { kubectl apply --filename - >/dev/null <<<"{apiVersion: v1, kind: Node, metadata: {name: $1}, spec: {taints: [${2-}]}}"; }

# [account=ACCOUNT] make_pod NAME NODE, labelled app=cni-agent
make_pod() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: cni-agent}}, spec: {nodeName: $2,
    serviceAccountName: ${account:-default}, containers: [{name: main, image: none}]}}"
}

# pod_is NAME True|False
pod_is() {
  kube patch pod "$1" --subresource status \
    --patch "{\"status\": {\"conditions\": [{\"type\": \"Ready\", \"status\": \"$2\"}]}}" >/dev/null
}

admin_token() { grep ,admin, /run/one-node-cluster/tokens.csv | cut -d, -f1 >"$work/token"; }

# node_token NODE: that of a pod of the shipped account on that node.
node_token() {
  namespace=kube-system account=plugprobe-node make_pod "plugprobe-$1" "$1"
  system create token plugprobe-node --bound-object-kind Pod --bound-object-name "plugprobe-$1" >"$work/token"
}

# start LOG COMMAND ARGUMENT...: in the background, with $work/token.
start() {
  "$PLUGPROBE_BIN" "$2" --api-server "https://$NODE_IP" --ca-file "$ca" --token-file "$work/token" "${@:3}" \
    &>"$work/$1" &
}

logs() { grep -E -- "$2" "$work/$1"; }

# A check that passes while "plugin_works yes" holds.
plugin=http://127.0.0.1:8099/works
start_plugin() {
  python3 -m http.server --bind 127.0.0.1 --directory "$work/www" 8099 &>/dev/null &
  eventually "the plugin listens" get "$plugin"
}
plugin_works() { if [[ $1 == yes ]]; then touch "$work/www/works"; else rm -f "$work/www/works"; fi; }

api_server_is_back() {
  daemons start kube-apiserver
  undo=()
  eventually "the API server is back" kubectl get --raw /readyz
}

# At once, as a crash does. Otherwise it waits a minute for its watches.
api_server_goes() {
  kill -KILL "$(</run/one-node-cluster/kube-apiserver.pid)"
  daemons stop kube-apiserver
  undo=(api_server_is_back)
}

# etcd METHOD JSON [FIELD...]: asks its JSON gateway, and prints that part of the answer.
etcd() {
  get --fail --data "$2" "http://127.0.0.1:2379/v3/kv/$1" | python3 -c 'import json, sys
value = json.load(sys.stdin)
for field in sys.argv[1:]: value = value[int(field) if field.isdigit() else field]
print(value)' "${@:3}"
}

etcd_key() { echo "\"key\": \"$(printf /registry/%s "$1" | base64 -w0)\""; }
