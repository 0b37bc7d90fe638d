# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# NVIDIA's DRA driver, from "make nvidia". For each fault, the verdict of its own health service beside ours.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

driver=gpu.nvidia.com
driver_folder=/var/lib/kubelet/plugins/$driver
checkpoint=$driver_folder/checkpoint.json
deep_port=51515 own_port=51516 plain_port=51517

# verdict PORT SERVICE: SERVING, NOT_SERVING, no-answer, or plugprobe's reason code.
verdict() {
  local output
  output=$(/run/programs/grpc_health_probe -addr "$(pod_state "$pod" ip):$1" -service "$2" \
    -connect-timeout 5s -rpc-timeout 10s 2>&1) || true
  case $output in
  'status: SERVING') echo SERVING ;;
  *NOT_SERVING*) echo NOT_SERVING ;;
  *'failed to connect'*) echo no-answer ;;
  *) sed -E 's/.* code = [A-Za-z]+ desc = ([a-z-]+): .*/\1/' <<<"$output" ;;
  esac
}

verdicts() {
  echo "own=$(verdict $own_port liveness) plain=$(verdict $plain_port readiness)" \
    "deep=$(verdict $deep_port readiness) deep-liveness=$(verdict $deep_port liveness)"
}

# expect_verdicts STATE OWN PLAIN DEEP DEEP_LIVENESS: a row of the table in docs/deep-check.md.
expect_verdicts() {
  local row="own=$2 plain=$3 deep=$4 deep-liveness=$5"
  eventually "$1: $row" prints "^$row\$" verdicts
}

expect_healthy() { expect_verdicts "$1" SERVING SERVING SERVING SERVING; }
deep_calls() { log_of "$pod" plugin | grep -c 'Unprepare noop' || true; }
deep_calls_reach() { (($(deep_calls) >= $1)); }
checkpoint_state() { sha256sum "$checkpoint" && stat -c '%i %y' "$checkpoint"; }
signal_kubelet() { kill "-$1" "$(</run/one-node-cluster/kubelet.pid)"; }
hold_lock() { exec {lock}>>"$driver_folder/pu.lock" && flock "$lock"; }
release_lock() { flock --unlock "$lock" && exec {lock}>&-; }
deep_status() { "$root/dist/plugprobe" status "$(pod_state "$pod" ip):$deep_port" || true; }
check_once() { kube exec "$pod" -c plugprobe -- /plugprobe check "$1" 2>&1 && echo exit=0 || echo "exit=$?"; }

# start_nvidia OPTIONS: sets $pod to a new one that is ready. The kubelet probes the sidecar that has these options.
start_nvidia() {
  kube delete daemonset/driver --ignore-not-found --cascade=foreground >/dev/null
  helm template driver /run/chart/nvidia --namespace "$namespace" "${quick[@]}" \
    --set "driver=$driver,node=$NODE_NAME,ownPort=$own_port,plainPort=$plain_port" \
    --set plugprobe.timeoutSeconds=4,plugprobe.readinessProbe.periodSeconds=4,plugprobe.readinessProbe.failureThreshold=2 \
    --set-literal "check=dra:$driver,deep-interval=1s,$1" | kube apply --filename - >/dev/null
  pod=$(pod_of app=driver)
  eventually "with $1, the pod is ready" ready_is "$pod" True
}

[[ -d $root/target/nvidia ]] || fail "target/nvidia is missing: run 'make nvidia'"
import_folder localhost/nvidia-dra-driver:local "$root/target/nvidia" /usr/bin/gpu-kubelet-plugin
cp -r "$root/tests/nvidia/chart" /run/chart/nvidia
cp -r /run/chart/example/charts /run/chart/nvidia/
allow get,list,watch,create,update,delete resourceslices,resourceclaims,nodes
start_nvidia deep=true,deep-grace=2s
eventually "the driver has published its slice" prints "$driver" kubectl get resourceslices

echo "--- healthy"
expect_healthy healthy
expect "a single deep check passes" prints '^exit=0$' check_once "dra:$driver,deep=true"
before=$(checkpoint_state)
eventually "60 deep checks, an hour's worth at the default pace, have reached the driver" \
  deep_calls_reach $(($(deep_calls) + 60))
expect "the checkpoint is the same file, with the same bytes" test "$(checkpoint_state)" = "$before"

echo "--- its lock is held"
hold_lock
expect_unready 'claim-error: .*timeout acquiring lock'
expect_verdicts 'lock held' SERVING SERVING claim-error SERVING
release_lock
expect_recovery
expect_healthy 'lock released'
expect_no_restart
renew_pod

echo "--- its checkpoint is corrupt"
cp "$checkpoint" /run/good-checkpoint
echo garbage >"$checkpoint"
expect_unready 'claim-error: .*unable to get checkpoint'
expect_verdicts 'checkpoint corrupt' SERVING SERVING claim-error SERVING
expect "a single deep check exits 4" prints '^exit=4$' check_once "dra:$driver,deep=true"
expect "plugins: sees it for a driver that is named" prints "^$driver: NOT_SERVING: claim-error: " check_once "plugins:deep=$driver"
expect "and not otherwise" prints '^exit=0$' check_once plugins:
expect "the corrupt file is left as it is" prints '^garbage$' cat "$checkpoint"
cp /run/good-checkpoint "$checkpoint"
expect_recovery
expect_healthy 'checkpoint restored'
expect_no_restart

# From here on the kubelet is paused while the verdicts are read, or it would cure the fault first.
echo "--- its socket is removed"
signal_kubelet STOP
rm "$driver_folder/dra.sock"
expect_verdicts 'socket removed' SERVING missing missing missing
signal_kubelet CONT
eventually "the driver is restarted" restarts_are "$pod" plugin 1
expect_healthy restarted
eventually "the pod is ready again" ready_is "$pod" True

echo "--- it is killed"
pid=$(pid_of "$pod" plugin)
signal_kubelet STOP
kill -KILL "$pid"
expect_verdicts killed no-answer refused refused refused
signal_kubelet CONT
eventually "the driver is restarted" restarts_are "$pod" plugin 2
expect_healthy restarted
eventually "the pod is ready again" ready_is "$pod" True
expect "the sidecar was never restarted" restarts_are "$pod" plugprobe 0

echo "--- its lock is held within deep-grace, as by a long Prepare"
start_nvidia deep=true,deep-grace=1h
hold_lock
eventually "the driver's error is excused" prints 'within deep-grace: .*timeout acquiring lock' deep_status
expect_healthy 'lock held within the grace'
release_lock
eventually "the remark goes with the lock" never_prints deep-grace deep_status
expect "no readiness probe failed for it" never_prints 'Readiness probe failed: .*(busy|claim-error)' events "$pod"

echo "--- deep=liveness restarts it once for a lock that stays held"
start_nvidia deep=liveness,deep-grace=2s
eventually "a deep check has passed" deep_calls_reach 2
hold_lock
eventually "the driver is restarted" restarts_are "$pod" plugin 1
expect_verdicts 'lock still held' SERVING SERVING claim-error SERVING
await_probes 15
expect "it is not restarted again" restarts_are "$pod" plugin 1
release_lock
expect_healthy 'lock released'
eventually "the pod is ready again" ready_is "$pod" True

echo "--- its RBAC is gone"
kubectl delete clusterrolebinding "$namespace-get" >/dev/null
eventually "two more deep checks have passed" deep_calls_reach $(($(deep_calls) + 2))
expect_healthy 'RBAC gone'

echo "--- deep=liveness restarts it for a corrupt checkpoint, which that does not cure"
echo garbage >"$checkpoint"
eventually "the driver refuses to start" prints 'error creating driver: unable to get checkpoint' log_of "$pod" plugin
