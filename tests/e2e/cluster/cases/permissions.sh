# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# A missing permission is explained in one line, and granting it needs no restart.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

# deploy_edited NAME SED_SCRIPT
deploy_edited() { sed "$2" "$root/static/cluster/$1.yaml" | kubectl apply --filename - >/dev/null; }

# lacks NAME VERB RESOURCE
lacks() {
  local line="denied: .*cannot $2 resource .*$3"
  eventually "$1 says that it may not $2 $3" prints "$line" plugprobe_log "$1"
  expect "it is not ready" never_prints true plugprobe_field "$1" '.status.containerStatuses[0].ready'
  deploy "$1"
  await_ready "$1"
  expect "it said so once" test "$(plugprobe_log "$1" | grep -cE "$line")" = 1
  expect "it never restarted" prints '^0$' plugprobe_field "$1" '.status.containerStatuses[0].restartCount'
  plugprobe_log "$1"
}

deploy_edited agent-health 's/resources: \[nodes, pods\]/resources: [pods]/'
lacks agent-health list nodes

deploy_edited service-health '/\[endpointslices\]/s/list, watch/list/'
lacks service-health watch endpointslices
