# shellcheck shell=bash disable=SC2154,SC2034 # lib.sh sets some variables, and the cases use the others
# The objects that the cases make, and the questions that they ask.

binary=$root/dist/plugprobe-cluster

# A case that fails must leave the next one neither its processes nor a changed cluster.
undo=()
trap 'jobs -p | xargs -r kill 2>/dev/null || true; "${undo[@]}"' EXIT

# daemons start|stop NAME...
daemons() {
  local name
  for name in "${@:2}"; do "$one_node_cluster" "$1" "$name"; done
}

apply() { kube apply --filename - >/dev/null; }

# --- plugprobe, from the shipped manifests ---

system() { kubectl --namespace kube-system "$@"; }

# deploy service-health|agent-health|agent-gate
deploy() { kubectl apply --filename "$root/static/cluster/$1.yaml" >/dev/null; }

# plugprobe_field NAME JSONPATH, of its only pod
plugprobe_field() { system get pods --selector "app=plugprobe-$1" --output "jsonpath={.items[*]$2}"; }

plugprobe_log() { system logs --selector "app=plugprobe-$1" --tail=-1; }

await_ready() {
  eventually "$1 is ready" prints '^true$' plugprobe_field "$1" '.status.containerStatuses[0].ready'
}

# deploy_agent_health GRACE: with that grace for cni. Sets $agent_health to its address.
deploy_agent_health() {
  sed "s/^\( *- \)--agent-grace=.*/&\n\1--agent-grace=cni=$1/" "$root/static/cluster/agent-health.yaml" |
    kubectl apply --filename - >/dev/null
  await_ready agent-health
  agent_health=$(plugprobe_field agent-health .status.podIP):51515
}

# --- Services ---

# service NAME PORT: with no selector, so that its slices are ours alone.
service() {
  cat <<END
---
{apiVersion: v1, kind: Service, metadata: {name: $1}, spec: {type: LoadBalancer, externalTrafficPolicy: Local,
 allocateLoadBalancerNodePorts: false, healthCheckNodePort: $2, ports: [{name: http, port: 80}]}}
END
}

# [ports=PORTS] slice SERVICE SUFFIX ENDPOINT...
slice() {
  local IFS=, usual='{name: http, port: 8080}'
  local endpoints="${*:3}"
  cat <<END
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
 metadata: {name: $1-$2, labels: {kubernetes.io/service-name: $1}},
 ports: [${ports-$usual}], endpoints: [$endpoints]}
END
}

# endpoint NUMBER [CONDITIONS [NODE]]
endpoint() {
  echo "{addresses: [10.1.$(($1 / 250)).$(($1 % 250 + 1))], conditions: {${2-ready: true}}, nodeName: ${3:-$NODE_NAME}}"
}

get() { curl --silent --show-error --max-time 20 "$@"; }

# weight_is PORT COUNT|closed
weight_is() {
  local answer status=0
  answer=$(get --include "http://$NODE_IP:$1/" 2>&1) || status=$?
  if [[ $2 == closed ]]; then ((status == 7)); else prints "Endpoint-Weight: $2"$'\r' echo "$answer"; fi
}

# --- An agent: a DaemonSet that is Ready while a file exists ---

start_agent() {
  mkdir -p /run/agent
  agent_works "$1"
  apply <<END
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cni-agent}
spec:
  selector: {matchLabels: {app: cni-agent}}
  template:
    metadata: {labels: {app: cni-agent}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: agent
          image: localhost/busybox:local
          readinessProbe: {exec: {command: [test, -e, /agent/works]}, periodSeconds: 1, timeoutSeconds: 30}
          volumeMounts: [{name: agent, mountPath: /agent}]
      volumes: [{name: agent, hostPath: {path: /run/agent}}]
END
}

# agent_works yes|no
agent_works() { if [[ $1 == yes ]]; then touch /run/agent/works; else rm -f /run/agent/works; fi; }

agent_rows() {
  get "http://$agent_health/agents" |
    python3 -c 'import json, sys
for row in json.load(sys.stdin)["agents"]: print(row["node"], row["agent"], row["state"], row["verdict"])'
}

# agent_is AGENT STATE VERDICT: the table and gRPC both say so.
agent_is() {
  prints "^$NODE_NAME $*\$" agent_rows && prints "\"$3\"" health Check "node/$NODE_NAME/$1"
}

# health METHOD SERVICE
health() { grpcurl -plaintext -d "{\"service\": \"$2\"}" "$agent_health" "grpc.health.v1.Health/$1"; }
