# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# A port that is taken gives an Event that the API server accepts, and opens once it is free.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

"$binary" serve --listen "$NODE_IP:30020" csi:/run/absent.sock 2>/dev/null &
holder=$!
eventually "the port is taken" get "http://$NODE_IP:30020/metrics"
{ service taken 30020 && service free 30021; } | apply
deploy service-health
await_ready service-health

note="node $NODE_NAME failed to start healthcheck \"$namespace/taken\" on port 30020"
eventually "the Service shows the Event" \
  prints "Warning +FailedToStartServiceHealthcheck .*$note" kube describe service taken
expect "the other port answers" weight_is 30021 0

kill "$holder"
eventually "the port opens" weight_is 30020 0
expect "there was one Event" test "$(kube get events --field-selector type=Warning --output name | wc -l)" = 1
expect "there was one log line" test "$(plugprobe_log service-health | grep -c 'in use')" = 1
