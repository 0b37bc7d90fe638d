# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # shares variables with lib.sh and the cases
# Pods made of the programs in target/peers and target/upstream, by way of tests/e2e/chart.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

device_plugins=/var/lib/kubelet/device-plugins
resource=example.com/$namespace
control_file=$driver_folder/control
mkdir -p "$driver_folder"

# The socket table, in liveness too.
with_socket_table=(--set 'plugprobe.kubeletSockets=true,plugprobe.restartUnregistered=10s')
with_cluster_view=(--set 'plugprobe.clusterView=true')

dra_plugin="dra-plugin -driver-name=$driver"
csi_driver="csi-mock-driver -driver-name=$driver -socket=$driver_folder/csi.sock"
csi_registrar="csi-node-driver-registrar --csi-address=$driver_folder/csi.sock"
csi_registrar+=" --kubelet-registration-path=$driver_folder/csi.sock --plugin-registration-path=$registry"
faulty_registrar="registrar -driver-name=$driver -socket=$registry/$driver-reg.sock"
faulty_registrar+=" -endpoint=$driver_folder/csi.sock -control-file=$control_file"
faulty_device_plugin="device-plugin -resource=$resource -socket=$device_plugins/$namespace.sock"
faulty_device_plugin+=" -kubelet-socket=$device_plugins/kubelet.sock -control-file=$control_file"
generic_device_plugin="generic-device-plugin --domain=example.com --listen=:0"
generic_device_plugin+=" --device={\"name\":\"$namespace\",\"groups\":[{\"count\":8,\"paths\":[{\"path\":\"/dev/null\"}]}]}"
# It ends the name with the time of its start.
generic_sockets="$device_plugins/gdp-$(printf %s "$resource" | base64)-*.sock"

# deploy CHECK PLUGIN REGISTRAR HELM_FLAG...: sets $pod. PLUGIN and REGISTRAR are command lines; REGISTRAR may be empty.
deploy() {
  helm template driver /run/chart/programs --namespace "$namespace" --set "driver=$driver" "${quick[@]}" \
    --set plugprobe.grace=0s,plugprobe.timeoutSeconds=4,plugprobe.readinessProbe.periodSeconds=2,plugprobe.readinessProbe.failureThreshold=2 \
    --set-literal "check=$1" --set-literal "commands.plugin=$2" ${3:+--set-literal "commands.registrar=$3"} "${@:4}" |
    kube apply --filename - >/dev/null
  pod=$(pod_of app=driver)
}

# start CHECK PLUGIN REGISTRAR HELM_FLAG...: the same, and waits until the pod is ready.
start() {
  deploy "$@"
  eventually "the pod is ready" ready_is "$pod" True
}

# control TEXT: what the faulty programs are to do.
control() { echo "$1" >"$control_file.new" && mv "$control_file.new" "$control_file"; }

# expect_unready REASON: the pod is not ready, and an event says why.
expect_unready() {
  expect_event Readiness "$1"
  eventually "the pod is not ready" ready_is "$pod" False
}

# expect_recovery: the pod is ready again, and the plugin was left alone.
expect_recovery() {
  eventually "the pod is ready again" ready_is "$pod" True
  expect "the plugin was never restarted" restarts_are "$pod" plugin 0
}

# The kubelet drops a pod's events after the first 25.
renew_pod() {
  kube delete "$pod" >/dev/null
  pod=$(pod_of app=driver)
  eventually "a new pod is ready" ready_is "$pod" True
}

# faults FAULT REASON...: has the faulty program show each fault in turn, and then mend it.
faults() {
  while (($#)); do
    echo "--- $1"
    control "$1"
    expect_unready "$2"
    control ''
    expect_recovery
    shift 2
    (($# == 0)) || renew_pod
  done
}

# refusals FAULT REASON...: the same for the registrar's answers, each of which the real kubelet must refuse too.
refusals() {
  while (($#)); do
    echo "--- $1"
    eventually "the kubelet takes a good answer" prints registered=true log_of "$pod" registrar
    control "${good_answer-} $1"
    eventually "the kubelet refuses this one" prints registered=false log_of "$pod" registrar
    expect_unready "$2"
    control "${good_answer-}"
    expect_recovery
    shift 2
    (($# == 0)) || renew_pod
  done
}

# kubelet_is_before MINOR
kubelet_is_before() { (($(field "node/$NODE_NAME" .status.nodeInfo.kubeletVersion | cut -d. -f2) < $1)); }

# Newer kubelets forget a name that they have refused, and so keep the plugin.
can_drop_plugin() { kubelet_is_before 36; }

# drop_plugin DRIVER: the kubelet refuses a second name for a DRA plugin's socket, and drops the plugin when that name goes.
drop_plugin() {
  eventually "the kubelet has the plugin" grep "Connection changed.*$1.*connected=true" /var/log/kubelet.log
  ln "$registry/$1-reg.sock" "$registry/second-$namespace.sock"
  eventually "the kubelet has refused a second name" grep "already registered.*$1" /var/log/kubelet.log
  rm "$registry/second-$namespace.sock"
}

# expect_plugin_kept: after drop_plugin, where it has no effect. The kubelet still uses the plugin, and we raise no alarm.
expect_plugin_kept() {
  add_device_class
  start_claimant kept
  await_probes 25
  expect "the plugin was never called unregistered" never_prints unregistered sidecar_log
  expect_no_restart
}

add_device_class() {
  kubectl apply --filename - >/dev/null <<END
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: $driver}
spec: {selectors: [{cel: {expression: "device.driver == '$driver'"}}]}
END
}

# allow VERBS RESOURCES: for the namespace's pods.
allow() {
  local name=$namespace-${1%%,*}
  kubectl create clusterrole "$name" --verb "$1" --resource "$2" >/dev/null
  kubectl create clusterrolebinding "$name" --clusterrole "$name" --serviceaccount "$namespace:default" >/dev/null
}

# start_consumer NAME SPEC: the kubelet starts this pod only after a plugin has given it what SPEC asks for.
start_consumer() {
  kube run "$1" --image=localhost/busybox:local --override-type=strategic --overrides="{\"spec\": $2}" >/dev/null
  eventually "pod $1 runs" ready_is "pod/$1" True
}

# use_device NAME
use_device() {
  start_consumer "$1" "{\"containers\": [{\"name\": \"$1\", \"resources\": {\"limits\": {\"$resource\": 1}}}]}"
}

# use_volume NAME ID: the mock driver has volumes 1, 2 and 3.
use_volume() {
  kube apply --filename - >/dev/null <<END
apiVersion: v1
kind: List
items:
  - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: $driver}, spec: {attachRequired: false}}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: $namespace-$1}
    spec:
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Mi}
      claimRef: {namespace: $namespace, name: $1}
      csi: {driver: $driver, volumeHandle: "$2"}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: $1}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}, volumeName: $namespace-$1}
END
  start_consumer "$1" "{\"volumes\": [{\"name\": \"data\", \"persistentVolumeClaim\": {\"claimName\": \"$1\"}}],
    \"containers\": [{\"name\": \"$1\", \"volumeMounts\": [{\"name\": \"data\", \"mountPath\": \"/data\"}]}]}"
}
