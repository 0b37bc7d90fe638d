# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# The shipped policy lets a pod write the ledger of its own condition type, and no other annotation.
# shellcheck source=tests/e2e/cluster/api/lib.sh
source "$root/tests/e2e/cluster/api/lib.sh"

# annotate KEY JSON_VALUE: as the pod, through the Node's status.
annotate() {
  get --cacert "$ca" --oauth2-bearer "$(<"$work/token")" --request PATCH \
    --header 'Content-Type: application/strategic-merge-patch+json' \
    --data "{\"metadata\": {\"annotations\": {\"$1\": $2}}}" "https://$NODE_IP/api/v1/nodes/ledger/status"
}

refused() { prints 'denied request: .*its own ledger' annotate "$@"; }

make_node ledger
kubectl annotate node ledger theirs=kept >/dev/null
deploy node-access
deploy node-policy
node_token ledger

# A value that is new each time, since a write can pass before the policy is in force.
cannot_change() { refused theirs "\"$EPOCHREALTIME\""; }
eventually "it cannot change another's annotation" cannot_change
expect "nor remove it" refused theirs null
expect "nor write another condition's ledger" refused ledger.plugprobe/GPUReady '"1"'
expect "it can write its own" prints '"ledger.plugprobe/PluginsReady": *"1"' annotate ledger.plugprobe/PluginsReady '"1"'

sed "s|'PluginsReady'|'example.com/GPUReady'|" "$root/static/cluster/node-policy.yaml" | kubectl apply --filename - >/dev/null
eventually "a type with a domain has a key of its own" \
  prints '"example.com.ledger.plugprobe/GPUReady": *"1"' annotate example.com.ledger.plugprobe/GPUReady '"1"'
expect "and no other" refused ledger.plugprobe/PluginsReady '"2"'
kubectl delete --filename "$root/static/cluster/node-policy.yaml" >/dev/null
kubectl delete node ledger >/dev/null
