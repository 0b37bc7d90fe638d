# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# static/manifests/node-problem-detector.json under the real node-problem-detector, from "make problem-detector".
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

folder=/run/problem-detector
pod=pod/detector
# One line for each change of the Node. The time is that of the last transition, which a new detector sets anew.
changes=/var/log/conditions.log

condition() { tail -n1 "$changes"; }
changes_after() { tail -n "+$(($1 + 1))" "$changes"; }

# restart_detector: sets $seen to the count of changes before it, and returns once the new one has reported the hang.
restart_detector() {
  local since
  read -r _ since _ < <(condition)
  seen=$(wc -l <"$changes")
  kill -KILL "$(pid_of "$pod" detector)"
  eventually "the restarted detector has reported the hang" hang_is_reported_after "$since"
}

hang_is_reported_after() { condition | grep -vF "$1" | grep "^True .*$driver: NOT_SERVING: timeout: "; }

[[ -d $root/target/problem-detector ]] || fail "target/problem-detector is missing: run 'make problem-detector'"
mkdir "$folder"
cp "$root"/{target/problem-detector/nodeproblemdetector,dist/plugprobe,static/manifests/node-problem-detector.json} "$folder"
kubectl get node "$NODE_NAME" --watch --output go-template --template '{{range .status.conditions}}
  {{- if eq .type "PluginProblem"}}{{.status}} {{.lastTransitionTime}} {{.reason}} {{printf "%q\n" .message}}{{end}}
  {{- end}}' >"$changes" &

/run/programs/dra-plugin "-driver-name=$driver" &>/var/log/plugin.log &
plugin=$!
expect "the plugin answers" "$root/dist/plugprobe" wait "dra:$driver" --deadline 4m

allow get,patch,create nodes,nodes/status,events
kube apply --filename - >/dev/null <<END
apiVersion: v1
kind: Pod
metadata: {name: detector}
spec:
  containers:
    - name: detector
      image: localhost/busybox:local
      command: [/probe/nodeproblemdetector, --config.custom-plugin-monitor=/probe/node-problem-detector.json]
      env: [{name: NODE_NAME, value: $NODE_NAME}]
      volumeMounts:
        - {name: probe, mountPath: /probe, readOnly: true}
        - {name: kubelet, mountPath: /var/lib/kubelet, readOnly: true}
  volumes:
    - {name: probe, hostPath: {path: $folder}}
    - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
END
eventually "the condition says that all is well" prints '^False .* PluginsWork ' condition

# The detector writes once a second. Only a check that takes longer leaves it the time to write its first status.
echo "--- the plugin hangs"
kill -STOP "$plugin"
eventually "the condition names it" prints "^True .* PluginFails \"$driver: NOT_SERVING: timeout: " condition
eventually "so does an Event" prints "PluginFails .*$driver" kubectl events --namespace default --for "node/$NODE_NAME"

echo "--- the detector restarts"
restart_detector
expect "it did not first say that all is well" never_prints '^False' changes_after "$seen"

echo "--- it restarts without skip_initial_status"
sed -i 's/"skip_initial_status": true/"skip_initial_status": false/' "$folder/node-problem-detector.json"
restart_detector
expect "it first said that all is well" prints '^False' changes_after "$seen"

echo "--- the plugin goes on"
kill -CONT "$plugin"
eventually "the condition clears" prints '^False .* PluginsWork ' condition
