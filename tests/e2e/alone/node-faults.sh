# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# With nothing required, each outage of a driver turns the condition False, and status says where to look.
# shellcheck source=tests/e2e/alone/lib/node.sh
source "$root/tests/e2e/alone/lib/node.sh"

# No upstream plugin can be told to report its devices as unhealthy. Its domain is its own, since a resource that goes
# beside a healthy one of the same domain is taken for renamed.
widget=example.org/widget
widget_plugin="device-plugin -resource=$widget -socket=$device_plugins/widget.sock"
widget_plugin+=" -kubelet-socket=$device_plugins/kubelet.sock -control-file=$switches/widget"

last_event() { condition_events | tail -n1; }

# in_one_round COMMAND: runs it while plugprobe stands still between two rounds.
in_one_round() {
  local watcher runs='^plugprobe_check_duration_seconds_count' before
  watcher=$(pid_of "$pod" plugprobe)
  before=$(metric "$pod" "$runs")
  until metric_reaches "$pod" "$runs" $((before + 1)); do sleep 0.1; done
  sleep 0.5 # for that round to end
  kill -STOP "$watcher"
  "$@"
  kill -CONT "$watcher"
}

follow_condition
install_drivers
daemon_set widget "$device_plugins" "plugin=$widget_plugin"
watch_node --set 'conditionGrace=0s,interval=3s,extraArgs={--timeout=2s,--plugin-pod-start=1s}'
eventually "the widgets are counted" all_pass "$widget"
expect_all_well
# A resource enters the ledger once it has been healthy for 15 s, and that is a write too.
for name in "$resource" "$widget"; do
  eventually "the ledger has $name" prints "\"$name\"" field "$node" '.metadata.annotations.ledger\.plugprobe/PluginsReady'
done
expect "status finds no failure" prints '^SERVING: ' status
expect "it exits with 0" prints '^exit=0$' status
show_status
expect "the log names what was found" prints "found on this node:.* $dra" log_of "$pod" plugprobe
expect "the chart's flags draw no warning" never_prints 'no effect' log_of "$pod" plugprobe

echo "--- One round with two changes, of which one is seen at once and one after the timeout"
device_pid=$(pid_of "$(pod_of app=device)" plugin)
break_two() { kill -STOP "$device_pid" && mv "$driver_folder"/csi.{sock,away}; }
mend_two() { kill -CONT "$device_pid" && mv "$driver_folder"/csi.{away,sock}; }
eventually "the last Event has come" prints 'is True' last_event
mark
in_one_round break_two
eventually "an Event names both" prints "Warning .* 2 checks fail: .*$driver: missing: .*gdp-.*: timeout: " new_events
await_rounds 1
new_writes
expect "there was one patch" test "$(new_writes | wc -l)" = 1
expect "there was one Event" test "$(new_events | wc -l)" = 1
status_says "the driver's pod is named, with advice" "^$driver: NOT_SERVING .*read its log.* pod $(pod_name csi)"
status_says "so is the device plugin's" "^gdp-.*: NOT_SERVING .*$(pod_name device)"
show_status
mend_two
expect_all_well

echo "--- No healthy device"
echo 0 >"$switches/widget"
status_says "the resource fails" "^$widget: NOT_SERVING .*no-devices: .* 0 healthy .*4 unhealthy.*$(pod_name widget)"
show_status
eventually "the condition names it" prints "^False .*$widget: no-devices: " condition
rm "$switches/widget"

echo "--- A bad rollout"
healthy=$(pod_name device)
install_device_plugin --no-such-flag
eventually "the old pod has gone" never_prints "${healthy#*/}" kube get pods
crashing=$(pod_name device)
status_says "its pod fails" "^pod/$crashing: NOT_SERVING .*container plugin: CrashLoopBackOff, [0-9]+ restarts?, last exit 2 .*describe pod ${crashing#*/}"
eventually "the condition names it" prints "^False .*$crashing.*CrashLoopBackOff" condition
mark
status_says "the resource fails too" "^$resource: NOT_SERVING .*no-devices: "
await_rounds 3
expect "status exits with a failure" never_prints '^exit=0$' status
show_status
condition
expect_condition_stayed "^False .*$crashing"
install_device_plugin
expect_all_well

echo "--- Device plugins that do not register with a new kubelet"
# One is frozen, and the other never looks.
device_pid=$(pid_of "$(pod_of app=device)" plugin)
kill -STOP "$device_pid"
restart_kubelet
status_says "the frozen one fails" "^$resource: NOT_SERVING .*no-devices: .*restart.*$(pod_name device)"
status_says "so does the other" "^$widget: NOT_SERVING .*no-devices: .*restart.*$(pod_name widget)"
show_status
eventually "the condition names both" prints "^False .*$resource: no-devices: .*$widget: no-devices: " condition

echo "--- One of them recovers, and the other is uninstalled"
kill -CONT "$device_pid"
status_says "the first has its devices again" "^$resource: SERVING"
expect "the other still fails" prints "^$widget: NOT_SERVING .*no-devices: " verdicts
kube delete daemonset/widget >/dev/null
expect_all_well
eventually "the uninstalled one has left the checks" never_prints widget verdicts
