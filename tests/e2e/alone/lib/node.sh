# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # shares variables with lib.sh and the cases
# A node as an operator has it: three upstream drivers with no sidecar, and the node chart with fullWatch.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

node=node/$NODE_NAME
dra=gpu.example.com
switches=/run/programs/switches
mkdir -p "$switches"

# --- The drivers ---

# daemon_set NAME FOLDERS CONTAINER=COMMAND...: its pod mounts just those folders of the host, as a real driver's does.
# A container cannot start while $switches/NAME-CONTAINER-down exists.
daemon_set() {
  python3 - "$switches" "$@" <<'END' | kube apply --filename - >/dev/null
import json, shlex, sys
switches, name, folders, *commands = sys.argv[1:]
paths = {f"host-{place}": path for place, path in enumerate(["/run/programs", *folders.split()])}
def container(own, command):
    script = f"test ! -e {switches}/{name}-{own}-down && exec /run/programs/{shlex.join(command.split())}"
    return {"name": own, "image": "localhost/busybox:local", "command": ["sh", "-c", script],
            "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in paths.items()]}
spec = {"terminationGracePeriodSeconds": 5, "tolerations": [{"operator": "Exists"}],
        "containers": [container(*command.split("=", 1)) for command in commands],
        "volumes": [{"name": volume, "hostPath": {"path": path}} for volume, path in paths.items()]}
json.dump({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": {
    "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": spec}}}, sys.stdout)
END
}

# install_device_plugin [FLAG]
install_device_plugin() { daemon_set device "$device_plugins" "plugin=$generic_device_plugin ${1-}"; }

install_drivers() {
  install_device_plugin
  daemon_set csi "$registry $driver_folder" "plugin=$csi_driver" "registrar=$csi_registrar"
  install -D /run/programs/dra-example-kubeletplugin /run/dra-example-image/bin/dra-example-kubeletplugin
  import_folder localhost/dra-example:1 /run/dra-example-image /bin/dra-example-kubeletplugin
  mkdir -p /run/cdi
  helm install dra "$root/target/upstream/dra-example-chart/" --namespace "$namespace" \
    --set fullnameOverride=dra,image.repository=localhost/dra-example --set-string image.tag=1 \
    --set kubeletPlugin.containers.plugin.securityContext.privileged=false >/dev/null
}

uninstall_drivers() {
  kube delete daemonset/{csi,device} >/dev/null
  helm uninstall dra --namespace "$namespace" >/dev/null
  eventually "they leave the checks" never_prints 'example\.com|gdp-|^pod/' verdicts
}

# roll_out DAEMON_SET
roll_out() {
  kube rollout restart "daemonset/$1" >/dev/null
  kube rollout status "daemonset/$1" --timeout 4m >/dev/null
}

# --- plugprobe ---

# [forget=TIME] watch_node HELM_FLAG...: installs or changes the node chart, and sets $pod to its new pod.
watch_node() {
  helm template watcher /run/chart/plugprobe-node --namespace "$namespace" --set fullWatch=true "$@" |
    sed "${forget:+s/\"plugins:\"/\"plugins:forget=$forget\"/}" | kubectl apply --filename - >/dev/null
  kube rollout status daemonset/watcher --timeout 4m >/dev/null
  pod=$(pod_of app=watcher)
  eventually "plugprobe's pod is ready" ready_is "$pod" True
}

# What an operator sees, with each check on one line, and then the exit code.
status() {
  { kube exec "$pod" -- /plugprobe status 2>/dev/null && echo exit=0 || echo "exit=$?"; } |
    tee /run/last-status | sed -z 's/\n  */ | /g'
}

# The same with no kubectl to start, for waiting on.
verdicts() { curl --silent --show-error --max-time 20 "http://$(pod_state "$pod" ip):51515/status?text" | sed -z 's/\n  */ | /g'; }

# status_says WHAT PATTERN
status_says() {
  eventually "$1" prints "$2" verdicts
  eventually "plugprobe status says so" prints "$2" status
}

show_status() { sed 's/^/  > /' /run/last-status; }

# all_pass NAME...: those checks are there, and none fails or lacks evidence.
all_pass() {
  local name all
  all=$(verdicts) || return
  for name; do prints "^$name: SERVING" echo "$all" || return; done
  never_prints 'NOT_SERVING|unknown' echo "$all"
}

drivers_pass() { all_pass "$dra" "$driver" "$resource" "pod/$namespace/"{csi,device,dra}'-[a-z0-9-]+'; }

# await_rounds N
await_rounds() {
  local runs="^plugprobe_check_duration_seconds_count.check=\"plugins\""
  eventually "$1 more rounds have run" metric_reaches "$pod" "$runs" $(($(metric "$pod" "$runs") + $1))
}

# --- The Node ---

# Writes down each version of the Node's condition, so that none can fall between two looks.
follow_condition() {
  kubectl get "$node" --watch --output go-template --template '{{range .status.conditions}}
    {{- if eq .type "PluginsReady"}}{{.status}} {{.lastHeartbeatTime}} {{.message}}{{"\n"}}{{end}}{{end}}' \
    &>/var/log/condition.log &
  condition_watch=$!
}

# A line for each write.
writes() { uniq /var/log/condition.log; }
condition() { writes | tail -n1; }
condition_events() { grep " pod/$NODE_NAME .*PluginsReady" /var/log/events.log; }

# Starts a stretch of time, for the functions below.
mark() { marked_writes=$(writes | wc -l) marked_events=$(condition_events | wc -l); }
new_writes() { writes | tail -n "+$((marked_writes + 1))"; }
conditions_since_mark() { writes | tail -n "+$marked_writes"; }
new_events() { condition_events | tail -n "+$((marked_events + 1))"; }

# all_match PATTERN COMMAND...: COMMAND prints something, and every line matches.
all_match() { prints . "${@:2}" && ! "${@:2}" | grep -vE -- "$1" >&2; }

# expect_condition_stayed PATTERN: since the mark.
expect_condition_stayed() {
  expect "the Node was watched all along" kill -0 "$condition_watch"
  expect "the condition matched '$1' throughout" all_match "$1" conditions_since_mark
}

restart_kubelet() {
  "$one_node_cluster" stop kubelet
  "$one_node_cluster" start kubelet
}
