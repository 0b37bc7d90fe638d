# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # shares variables with lib.sh and the cases
# A node as an operator has it: three upstream drivers with no sidecar, and the node chart with fullWatch.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"
# shellcheck source=tests/e2e/alone/lib/verdicts.sh
source "$root/tests/e2e/alone/lib/verdicts.sh"

node=node/$NODE_NAME
dra=gpu.example.com
switches=/run/programs/switches
mkdir -p "$switches"

# --- The drivers ---

# [priority=CLASS] daemon_set NAME FOLDERS CONTAINER=COMMAND...: its pod mounts just those folders of the host, as a real
# driver's does. A container cannot start while $switches/NAME-CONTAINER-down exists.
daemon_set() {
  python3 - "$switches" "${priority-system-node-critical}" "$@" <<'END' | kube apply --filename - >/dev/null
import json, shlex, sys
switches, priority, name, folders, *commands = sys.argv[1:]
paths = {f"host-{place}": path for place, path in enumerate(["/run/programs", *folders.split()])}
def container(own, command):
    script = f"test ! -e {switches}/{name}-{own}-down && exec /run/programs/{shlex.join(command.split())}"
    return {"name": own, "image": "localhost/busybox:local", "command": ["sh", "-c", script],
            "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in paths.items()]}
spec = {"terminationGracePeriodSeconds": 5, "tolerations": [{"operator": "Exists"}], "priorityClassName": priority,
        "containers": [container(*command.split("=", 1)) for command in commands],
        "volumes": [{"name": volume, "hostPath": {"path": path}} for volume, path in paths.items()]}
json.dump({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": {
    "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": spec}}}, sys.stdout)
END
}

# install_device_plugin [FLAG]
install_device_plugin() { daemon_set device "$device_plugins" "plugin=$generic_device_plugin ${1-}"; }

# install_csi NAME DRIVER: the DaemonSet NAME runs the mock driver and its registrar.
install_csi() {
  mkdir -p "/var/lib/kubelet/plugins/$2"
  daemon_set "$1" "$registry /var/lib/kubelet/plugins/$2" "plugin=${csi_driver//"$driver"/$2}" \
    "registrar=${csi_registrar//"$driver"/$2}"
}

install_dra_driver() {
  install -D /run/programs/dra-example-kubeletplugin /run/dra-example-image/bin/dra-example-kubeletplugin
  import_folder localhost/dra-example:1 /run/dra-example-image /bin/dra-example-kubeletplugin
  mkdir -p /run/cdi
  helm install dra "$root/target/upstream/dra-example-chart/" --namespace "$namespace" \
    --set fullnameOverride=dra,image.repository=localhost/dra-example --set-string image.tag=1 \
    --set kubeletPlugin.containers.plugin.securityContext.privileged=false >/dev/null
}

install_drivers() {
  install_device_plugin
  install_csi csi "$driver"
  install_dra_driver
}

uninstall_drivers() {
  kube delete daemonset/{csi,device} >/dev/null
  helm uninstall dra --namespace "$namespace" >/dev/null
  eventually "they leave the checks" never_prints 'example\.com|gdp-|^(pod|daemonset)/' verdicts
}

# pod_name APP: as NAMESPACE/NAME.
pod_name() { pod_of "app=$1" 2>/dev/null | sed "s|^pod|$namespace|"; }

# roll_out DAEMON_SET
roll_out() {
  kube rollout restart "daemonset/$1" >/dev/null
  kube rollout status "daemonset/$1" --timeout 4m >/dev/null
}

# --- plugprobe ---

# watch_node HELM_FLAG...: installs or changes the node chart, and sets $pod to its new pod.
watch_node() {
  helm template watcher /run/chart/plugprobe-node --namespace "$namespace" --set fullWatch=true "$@" |
    kubectl apply --filename - >/dev/null
  kube rollout status daemonset/watcher --timeout 4m >/dev/null
  pod=$(pod_of app=watcher)
  eventually "plugprobe's pod is ready" ready_is "$pod" True
}

# What an operator sees, and then the exit code.
status() { kube exec "$pod" -- /plugprobe status 2>/dev/null && echo exit=0 || echo "exit=$?"; }

# status_says WHAT PATTERN
status_says() { eventually "$1" prints "$2" verdicts; }

show_status() { status | sed 's/^/  > /'; }

# all_pass NAME...: those checks are there, and none fails or lacks evidence.
all_pass() {
  local name all
  all=$(verdicts) || return
  for name; do prints "^$name: SERVING" echo "$all" || return; done
  never_prints 'NOT_SERVING|unknown' echo "$all"
}

drivers_pass() { all_pass "$dra" "$driver" "$resource" "pod/$namespace/"{csi,device,dra}'-[a-z0-9-]+'; }

expect_all_well() {
  eventually "the drivers pass" drivers_pass
  eventually "the condition is True" prints ^True condition
}

# last_round: when it ended, in whole seconds. No case has rounds that are closer than that.
last_round() { metrics_of "$pod" | grep -oP '^plugprobe_check_last_run_timestamp_seconds.check="plugins". \K\d+'; }
has_round_after() { local last && last=$(last_round) && ((last > ${1:-0})); }

# await_rounds N: or a few more.
await_rounds() {
  local round
  for ((round = 0; round < $1; round++)); do eventually "a round has run" has_round_after "$(last_round)" >/dev/null; done
  echo "ok: $1 more rounds have run"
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

# restart_kubelet [FLAG...]
restart_kubelet() {
  "$one_node_cluster" stop kubelet
  "$one_node_cluster" start kubelet "$@"
}
