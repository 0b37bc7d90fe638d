# shellcheck shell=bash
# Helpers for scripts that run inside one-node-cluster. Pod helpers act in $namespace.

self=$(realpath "$0")
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
one_node_cluster=$root/tests/e2e/one-node-cluster
namespace=default
# shellcheck disable=SC2034 # for the cases
version=$(sed -n 's/^appVersion: //p' "$root/static/chart/plugprobe/Chart.yaml")

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# enter_cluster NAME run|api [--kube-proxy] -- SCRIPT ARGUMENT...
# Starts SCRIPT again inside a new cluster, and returns only there. Logs go to target/e2e/NAME.
enter_cluster() {
  if [[ ${KUBECONFIG:-} == /run/one-node-cluster/* && -e $KUBECONFIG ]]; then return; fi
  ONE_NODE_LOGS=$root/target/e2e/$1 ONE_NODE_TIMEOUT=${ONE_NODE_TIMEOUT:-1200} exec "$one_node_cluster" "${@:2}"
}

# in_cluster NAME ARGUMENT...: runs the script's other half, which enters that cluster.
#
# Kubernetes' daemons exit when their peers are slow, and count on being started again. So a cluster that did not get as
# far as its first case is made once more. A case never gets a second try.
in_cluster() {
  "$self" --in-cluster "$@" && return
  ! compgen -G "$root/target/e2e/$1/case-*.log" >/dev/null || return
  echo "the cluster $1 did not come up, and is made once more"
  "$self" --in-cluster "$@"
}

# eventually WHAT COMMAND...: retries COMMAND until it passes. The limit suits an overloaded machine.
eventually() {
  local deadline=$((SECONDS + ${PATIENCE:-240})) pause=0.3
  until "${@:2}" &>/dev/null; do
    if ((SECONDS > deadline)); then
      "${@:2}" || fail "gave up waiting until $1"
      break
    fi
    sleep "$pause"
    pause=1
  done
  echo "ok: $1"
}

# expect WHAT COMMAND...
expect() {
  "${@:2}" || fail "expected that $1"
  echo "ok: $1"
}

# prints PATTERN COMMAND...: passes if COMMAND does, and a line of its output matches.
prints() {
  local output
  output=$("${@:2}") || return
  grep -qE -- "$1" <<<"$output" || { echo "no '$1' in: $output" >&2 && return 1; }
}

# never_prints PATTERN COMMAND...: passes if COMMAND does, and no line of its output matches.
never_prints() {
  local output
  output=$("${@:2}") || return
  ! grep -E -- "$1" <<<"$output" >&2
}

kube() { kubectl --namespace "$namespace" "$@"; }

# field OBJECT JSONPATH
field() { kube get "$1" --output "jsonpath={$2}"; }

# pod_of SELECTOR: the newest pod that matches, as pod/NAME, once there is one.
pod_of() {
  eventually "a pod has $1" prints . kube get pods --selector "$1" --output name >&2
  kube get pods --selector "$1" --sort-by .metadata.creationTimestamp --output name | tail -n1
}

# container_status POD CONTAINER FIELD
container_status() { field "$1" ".status.containerStatuses[?(@.name=='$2')].$3"; }

# Starting kubectl for each look would take most of the machine, so two of them write down every change of a pod and
# every Event. Each line starts with the object's namespace and name.
follow_cluster() {
  kubectl get pods --all-namespaces --watch --output go-template --template '{{.metadata.namespace}} pod/
    {{- .metadata.name}}{{with .status.podIP}} ip={{.}}{{end}}
    {{- range .status.conditions}} {{.type}}={{.status}}{{end}}
    {{- range .status.containerStatuses}} {{.name}}={{.restartCount}}{{end}}{{"\n"}}' &>/var/log/pod-changes.log &
  kubectl get events --all-namespaces --watch --output go-template --template '{{.involvedObject.namespace}} pod/
    {{- .involvedObject.name}} {{.type}} {{.reason}} {{.message}}{{"\n"}}' &>/var/log/events.log &
}

# pod_changes POD
pod_changes() { grep "^$namespace $1 " /var/log/pod-changes.log; }

# pod_state POD KEY: the latest of "ip", a condition's status or a container's restart count.
pod_state() {
  local line
  line=$(pod_changes "$1") && [[ ${line##*$'\n'} =~ \ $2=([^ ]+) ]] && echo "${BASH_REMATCH[1]}"
}

# events POD: each once.
events() { grep "^$namespace $1 " /var/log/events.log | awk '!seen[$0]++'; }

# log_of POD CONTAINER: of all its runs.
log_of() { cut -d ' ' -f 4- /var/log/pods/"${namespace}_${1#pod/}"_*/"$2"/*.log; }

# restarts_are POD CONTAINER PATTERN: the status can lag, so the name of the newest log must agree.
restarts_are() {
  local logs=(/var/log/pods/"${namespace}_${1#pod/}"_*/"$2"/*.log)
  prints "^($3)\$" pod_state "$1" "$2" && prints "/($3)\.log\$" echo "${logs[-1]}"
}

# ready_is POD True|False
ready_is() { prints "^$2\$" pod_state "$1" Ready; }

# pid_of POD CONTAINER
pid_of() {
  local id
  id=$(container_status "$1" "$2" containerID)
  ctr tasks list | awk -v id="${id#*://}" '$1 == id { print $2 }' | grep .
}

import_image() { ctr images import "$1" >/dev/null; }

# import_folder IMAGE FOLDER ENTRYPOINT: makes an image whose only layer is FOLDER.
import_folder() (
  cd "$(mktemp -d -p /run)" || exit
  tar -C "$2" -cf layer.tar .
  printf '{"os": "linux", "architecture": "%s", "config": {"Entrypoint": ["%s"]},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
    "$(dpkg --print-architecture)" "$3" "$(sha256sum <layer.tar | cut -c-64)" >config.json
  printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$1" >manifest.json
  tar -c manifest.json config.json layer.tar | import_image -
  rm -r "$PWD"
)

# side_by_side LIMIT COMMAND...: at most LIMIT at once. Each is one string. Their reports come whole, in the order given.
#
# Files say how each ended. A run goes through all process ids, and the shell forgets a status when its id is used again.
side_by_side() (
  shopt -s nullglob
  limit=$1 commands=("${@:2}") reports=$(mktemp -d) status=0
  for place in "${!commands[@]}"; do
    while ended=("$reports"/*.status) && ((place - ${#ended[@]} >= limit)); do sleep 0.5; done
    {
      set +e
      (eval "${commands[place]}") &>"$reports/$place"
      echo $? >"$reports/$place.status"
    } &
  done
  wait
  for place in "${!commands[@]}"; do
    cat "$reports/$place"
    code=$(<"$reports/$place.status")
    [[ $code == 0 ]] || { echo "FAIL: status $code from ${commands[place]:0:60}" && status=1; }
  done
  rm -r "$reports"
  exit "$status"
)

# run_cases FILE...: runs the files side by side, each in a namespace of its own name. Only a few for each core run at
# once: a starved kubelet times out on answers that were sent in time.
run_cases() {
  local file commands=()
  for file; do commands+=("report_case $(basename "$file" .sh) ${file@Q}"); done
  side_by_side $((3 * $(nproc))) "${commands[@]}"
}

# report_case NAME FILE
report_case() {
  local log=/var/log/case-$1.log status=0
  if run_case "$2" "$1" &>"$log"; then
    echo "PASS $1"
  else
    echo "FAIL $1" && status=1
    describe_namespace "$1" &>>"$log"
  fi
  sed 's/^/    /' "$log"
  return "$status"
}

# A function that is called in a condition loses "set -e", and a new shell gets it back. The daemons go first.
run_case() {
  nice kubectl create namespace "$2" >/dev/null
  # shellcheck disable=SC2016 # the new shell expands them
  nice bash -euo pipefail -O inherit_errexit -c 'source "$0"; namespace=$2; source "$1"; echo "took $SECONDS s"' \
    "$root/tests/e2e/lib.sh" "$@"
}

describe_namespace() {
  local namespace=$1 pod
  kube describe pods || true
  for pod in $(kube get pods --output name); do
    kube logs "$pod" --all-containers --prefix --ignore-errors --tail 30 || true
  done
}
