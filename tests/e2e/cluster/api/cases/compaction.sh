# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# The API server stops, things change, etcd forgets how, and it starts again. Old state never passes for current.
# shellcheck source=tests/e2e/cluster/api/lib.sh
source "$root/tests/e2e/cluster/api/lib.sh"

agent_health=127.0.0.1:8098
for node in sick gone reborn; do make_node "$node"; done
first_life=$(etcd range "{$(etcd_key minions/reborn)}" kvs 0 value)
kubectl delete node reborn >/dev/null
make_node reborn
make_pod agent sick
pod_is agent False
unready=$(etcd range "{$(etcd_key "pods/$namespace/agent")}" kvs 0 value)
pod_is agent True

admin_token
start_plugin
start serve serve --listen "$agent_health" --agent cni=app=cni-agent --agent-grace 10s
start gate wait --node-name sick --agent cni=app=cni-agent "$plugin"
gate=$!
eventually "it is ready" prints '^ok' get "http://$agent_health/readyz"
eventually "a node with no agent runs out of grace" prints '^reborn cni NotFound NOT_SERVING' agent_rows

api_server_goes
eventually "readiness says why it fails" prints 'refused: API server' get "http://$agent_health/readyz"
eventually "the gate says so too" logs gate 'cni.*API server'
etcd put "{$(etcd_key "pods/$namespace/agent"), \"value\": \"$unready\"}" >/dev/null
etcd put "{$(etcd_key minions/reborn), \"value\": \"$first_life\"}" >/dev/null
revision=$(etcd deleterange "{$(etcd_key minions/gone)}" header revision)
etcd compaction "{\"revision\": $revision, \"physical\": true}" >/dev/null
plugin_works yes
expect "the last state is served" prints '^sick cni Ready' agent_rows

# The table at the first moment that readiness passes.
(until get --fail --output /dev/null "http://$agent_health/readyz" 2>/dev/null; do sleep 0.02; done
  agent_rows >"$work/table") &
observer=$!
api_server_is_back
eventually "it is ready again" test -s "$work/table"
wait "$observer"
expect "by then it knew all that had changed, and the new node had a new grace" \
  diff "$work/table" - <<<$'reborn cni NotFound SERVING\nsick cni NotReady SERVING'
eventually "the gate learns of the change" logs gate 'cni.*NotReady'
expect "it has not opened on the old state" kill -0 "$gate"
pod_is agent True
eventually "the gate opens" logs gate 'ready after'
expect "it exits with 0" wait "$gate"

# A frozen server keeps its connections open. Only PINGs tell it from a quiet one.
server=$(</run/one-node-cluster/kube-apiserver.pid)
kill -STOP "$server"
undo=(kill -CONT "$server")
eventually "a frozen server is noticed" logs serve 'no answer to a ping'
kill -CONT "$server"
eventually "it is ready once more" prints '^ok' get "http://$agent_health/readyz"
lines=$(wc -l <"$work/serve")
sleep 30
expect "a server that is quiet for longer than a PING may take is kept" test "$(wc -l <"$work/serve")" = "$lines"
cat "$work/serve"
kubectl delete node sick reborn >/dev/null
