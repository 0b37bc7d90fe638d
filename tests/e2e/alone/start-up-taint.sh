# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# The node chart lifts its taint at the right moment. The kubelet's root is k0s's, and each driver has its own layout.
# shellcheck source=tests/e2e/node-chart.sh
source "$root/tests/e2e/node-chart.sh"
# shellcheck source=tests/e2e/alone/lib/verdicts.sh
source "$root/tests/e2e/alone/lib/verdicts.sh"

k0s=/var/lib/k0s/kubelet
slow=$k0s/plugins/slow
elsewhere=/var/lib/elsewhere

"$one_node_cluster" stop kubelet
"$one_node_cluster" start kubelet --root-dir=$k0s
eventually "the kubelet has its new root" test -d $k0s/plugins_registry
expect "that has no device-plugins and no csi-plugins" never_prints '(device|csi)-plugins' ls $k0s

add_taint
watcher --set "image=$image,kubeletRoot=$k0s,removeTaint=$taint,require={slow.example.com}" \
  --set nodeCondition=PluginsReady,conditionGrace=0,interval=1s
expect "the pod runs the image that was set" prints "^$image\$" field "$pod" '.spec.containers[0].image'

echo "--- sockets in csi-plugins, and out of sight"
run_csi juice.example.com $k0s/csi-plugins/juice.example.com $k0s
run_csi stranger.example.com $elsewhere $k0s
eventually "the first is checked" prints '^juice.example.com: SERVING$' verdicts
eventually "the second is unchecked, with the folder to mount" \
  prints "^stranger.example.com: SERVING .*unchecked.*mount the host's $elsewhere " verdicts

echo "--- a slow NodeGetInfo"
mkdir $slow
echo hold-node-info >$slow/control
run_csi slow.example.com $slow $k0s
eventually "status says why the taint stays" prints "taint $taint stays: .*slow.example.com is not in the CSINode" verdicts
eventually "so does the log" prints "taint $taint stays: .*not in the CSINode" watcher_log
await_probes 20
expect "the taint is still there" is_tainted
rm $slow/control
eventually "the taint is lifted, though one driver is unchecked" is_open
expect "the CSINode has the driver" prints slow.example.com field "csinode/$NODE_NAME" '.spec.drivers[*].name'
eventually "the condition is True" prints '^True' condition

echo "--- a taint that comes late, and then again and again"
add_taint
eventually "it is lifted" is_open
expect "the pod has the right to watch for it" never_prints 'denied|403' watcher_log
contest() { add_taint && prints "another writer keeps adding the taint $taint" watcher_log; }
eventually "the log tells of the other writer" contest
eventually "it is lifted once that gives up" is_open

echo "--- a device plugin that answers before the Node has its resource"
control no-stream
run_program "$faulty_device_plugin"
watcher --reuse-values --set "require={$resource\,min=4},extraSocketDirs={$elsewhere}"
add_taint
eventually "the plugin is found outside the kubelet's root" prints "found on this node:.* $namespace( |\$)" watcher_log
eventually "the taint stays for the resource" prints "taint $taint stays: .*0 healthy devices of $resource" verdicts
expect "the taint is still there" is_tainted
control ''
eventually "the taint is lifted" is_open
expect "the Node has the devices" prints "\"$resource\":\"4\"" field "$node" .status.allocatable
expect "extraSocketDirs has brought the other driver in sight" prints '^stranger.example.com: SERVING$' verdicts

echo "--- a required driver out of sight"
watcher --reuse-values --set 'require={stranger.example.com}' --set-json 'extraSocketDirs=[]'
add_taint
eventually "it keeps the taint" prints "taint $taint stays: .*missing: .*mount the host's $elsewhere " verdicts
eventually "and fails the condition" prints '^False .*stranger.example.com: missing' condition
expect "the taint is still there" is_tainted
