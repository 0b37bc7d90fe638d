# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# Outside a pod: kubectl proxy, a file from kubectl, and a token with the right and the wrong CA.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

# follows WHAT FLAG...
follows() {
  local server agent_health=127.0.0.1:10270
  "$binary" serve --listen "$agent_health" --service-health --agent cni=app=cni-agent "${@:2}" 2>>/var/log/sources.log &
  server=$!
  eventually "$1 gives every page of slices" weight_is 30040 520
  eventually "$1 gives the agent" agent_is cni Ready SERVING
  slice web 1 "$(endpoint 1)" "$(endpoint 999)" | apply
  dump
  eventually "$1 gives a change" weight_is 30040 521
  slice web 1 "$(endpoint 1)" | apply
  dump
  kill "$server" && wait "$server"
}

dump() { kubectl get nodes,pods,services,endpointslices -A -o json >/run/objects.json; }

start_agent yes
service web 30040 | apply
# More than one page of 500.
for number in {1..520}; do slice web "$number" "$(endpoint "$number")"; done |
  kube create --validate=false --save-config --filename - >/dev/null

kubectl proxy --port 8001 &>/var/log/kubectl-proxy.log &
proxy=$!
follows "kubectl proxy" --api-server http://127.0.0.1:8001
kill "$proxy"

follows "kubectl's file" --objects /run/objects.json

(umask 077 && kubectl config view --raw --output 'jsonpath={.users[0].user.token}' >/run/token)
direct=(--api-server "https://$NODE_IP" --token-file /run/token)
follows "a token" "${direct[@]}" --ca-file "$(kubectl config view --output 'jsonpath={..certificate-authority}')"

openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=other -keyout /dev/null -out /run/other.crt 2>/dev/null
status=0
line=$("$binary" check --agent cni=app=cni-agent "${direct[@]}" --ca-file /run/other.crt) || status=$?
expect "the wrong CA is named" prints '^3 cni: NOT_SERVING: protocol: .*/run/other.crt' echo "$status $line"
