# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# A restart of the API server loses nothing and flips no verdict.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

start_agent yes
{ service web 30030 && slice web a "$(endpoint 1)"; } | apply
deploy service-health
# With no grace, a wrong state is a wrong verdict at once.
deploy_agent_health 0
await_ready service-health
eventually "the agent is Ready" agent_is cni Ready SERVING
eventually "the port counts its endpoint" weight_is 30030 1

health Watch "node/$NODE_NAME/cni" >/var/log/verdicts 2>&1 &
eventually "the watcher has its first verdict" grep -q SERVING /var/log/verdicts
while sleep 0.2; do get --output /dev/null --write-out '%{http_code}\n' "http://$NODE_IP:30030/" || true; done \
  &>/var/log/statuses &
balancer=$!

# After a long outage, a controller manager that stayed up would itself mark every pod as not ready.
daemons stop kube-controller-manager kube-apiserver
undo=(daemons start kube-apiserver kube-controller-manager)
for address in "$agent_health" 127.0.0.1:10269; do
  eventually "readiness at $address says why it fails" prints 'refused: API server' get "http://$address/readyz"
  expect "liveness at $address passes" prints '^ok' get "http://$address/livez"
done
expect "the last state is served" agent_is cni Ready SERVING

undo=(daemons start kube-controller-manager)
daemons start kube-apiserver
eventually "the API server is back" kubectl get --raw /readyz
# These most likely fall into plugprobe's back-off, so that no open watch carries them.
{ slice web b "$(endpoint 2)" && service new 30031; } | apply
eventually "the new endpoint counts" weight_is 30030 2
eventually "the new port opens" weight_is 30031 0
for address in "$agent_health" 127.0.0.1:10269; do
  eventually "readiness at $address is back" prints '^ok' get "http://$address/readyz"
done

kill "$balancer"
expect "all $(wc -l </var/log/statuses) answers of the port were 200" test "$(sort -u /var/log/statuses)" = 200
expect "the watcher saw no other verdict" test "$(tr -d ' \n' </var/log/verdicts)" = '{"status":"SERVING"}'
agent_works no
eventually "the same watcher sees a real change" grep -q NOT_SERVING /var/log/verdicts
for name in agent-health service-health; do
  expect "$name never restarted" prints '^0$' plugprobe_field "$name" '.status.containerStatuses[0].restartCount'
  plugprobe_log "$name"
done
