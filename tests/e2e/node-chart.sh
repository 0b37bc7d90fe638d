# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # shares variables with lib.sh and the cases
# For cases that install the node chart, as the release "watcher", beside plugins that are plain processes.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

node=node/$NODE_NAME
taint=plugprobe/not-ready
image=registry.example.com/plugprobe-cluster:$version
ctr images tag "localhost/plugprobe-cluster:$version" "$image" >/dev/null

# [chart=FOLDER] watcher HELM_FLAG...: installs or upgrades it, and sets $pod once the rollout is over.
watcher() {
  helm upgrade --install watcher "${chart:-/run/chart/plugprobe-node}" --namespace "$namespace" "$@" >/dev/null
  kube rollout status daemonset/watcher --timeout 4m >/dev/null
  pod=$(pod_of app=watcher)
}

# noted PATTERN: the command in the release's notes that matches.
noted() { helm get notes watcher --namespace "$namespace" | grep -E "^  kubectl .*$1"; }

watcher_log() { log_of "$pod" plugprobe; }

# status_text: a line for each check, with its reason.
status_text() { curl --silent --show-error --fail "http://$(pod_state "$pod" ip):${port:-51515}/status?text" | sed -z 's/\n  / /g'; }

condition() { field "$node" ".status.conditions[?(@.type=='PluginsReady')]['status', 'message']"; }
add_taint() { kubectl taint node "$NODE_NAME" "$taint:NoSchedule" --overwrite >/dev/null; }
is_tainted() { prints "$taint" field "$node" .spec.taints; }
is_open() { never_prints "$taint" field "$node" .spec.taints; }

# run_program COMMAND: runs it beside the kubelet.
run_program() {
  local words
  read -ra words <<<"/run/programs/$1"
  "${words[@]}" &>>/var/log/plugins.log &
}

# run_csi DRIVER FOLDER [KUBELET_ROOT]: a driver with its socket and its control file in FOLDER, behind node-driver-registrar.
run_csi() {
  local socket=$2/csi.sock
  run_program "csi-plugin -driver-name=$1 -socket=$socket -control-file=$2/control"
  eventually "$1 listens" test -S "$socket"
  run_program "csi-node-driver-registrar --csi-address=$socket --kubelet-registration-path=$socket \
    --plugin-registration-path=${3:-/var/lib/kubelet}/plugins_registry"
}
