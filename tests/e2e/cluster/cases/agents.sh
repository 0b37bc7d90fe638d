# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# An agent goes Ready, NotReady, NotFound and back, and a gated pod waits for it.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

start_agent yes
deploy_agent_health 5s
eventually "the agent is Ready" agent_is cni Ready SERVING
expect "an absent agent is within its longer grace" agent_is logs NotFound SERVING
expect "the node is healthy" get --fail --output /dev/null "http://$agent_health/healthz/node/$NODE_NAME"
eventually "the Service leads to the pod" \
  prints "${agent_health%:*}" system get endpointslices --selector kubernetes.io/service-name=plugprobe-agent-health

agent_works no
eventually "the agent is NotReady beyond its grace" agent_is cni NotReady NOT_SERVING
expect "the node's answer says why" prints 'not-ready: .*NotReady' get "http://$agent_health/healthz/node/$NODE_NAME"

deploy agent-gate
eventually "the gate says what it waits for" \
  prints 'cni.*not-ready: .*NotReady' kubectl logs agent-client --container plugprobe-gate

kube delete daemonset cni-agent >/dev/null
eventually "the agent is NotFound" prints 'cni NotFound' agent_rows
expect "that gave it no new grace" agent_is cni NotFound NOT_SERVING
expect "the metrics name it" \
  prints "^agent_not_found\{agentName=\"cni\",nodeName=\"$NODE_NAME\"\} 1" get "http://$agent_health/metrics"
eventually "the gate is still shut" prints Init:0/1 kubectl get pod agent-client

start_agent yes
eventually "the agent is Ready again" agent_is cni Ready SERVING
eventually "the gated pod runs" prints '1/1 +Running +0 ' kubectl get pod agent-client
expect "the gated container has no token" kubectl exec agent-client --container client -- test ! -e /var/run/secrets
kubectl delete pod agent-client --now >/dev/null
