# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The kubelet refuses a device plugin's version; its stream ends; an old instance's exit takes it along.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

control old-version
deploy "device:$device_plugins/$namespace.sock" "$faulty_device_plugin" '' --set plugprobe.kubeletSockets=true
eventually "the kubelet refuses the version" prints 'registered=false.*v1alpha' log_of "$pod" plugin
expect_unready 'unregistered: '
control ''
expect_recovery

renew_pod
faults no-stream 'unregistered: '

kube delete daemonset/driver --cascade=foreground >/dev/null
/run/programs/device-plugin -resource="$resource" -socket="$device_plugins/$namespace-old.sock" \
  -kubelet-socket="$device_plugins/kubelet.sock" &>"/var/log/$namespace-old.log" &
old=$!
eventually "an old instance is registered" grep 'stream opened' "/var/log/$namespace-old.log"
start "device:$device_plugins/$namespace.sock" "$faulty_device_plugin" '' --set plugprobe.kubeletSockets=true
eventually "so is the new one" prints 'stream opened' log_of "$pod" plugin
kill "$old"
if kubelet_is_before 37; then
  expect_unready 'unregistered: '
  control register-again
  expect_recovery
else
  eventually "the kubelet has let the old one go" grep "Deregistered client.*$namespace-old.sock" /var/log/kubelet.log
  await_probes 25
  eventually "it still offers the devices" prints "\"$resource\":\"4\"" field "node/$NODE_NAME" .status.allocatable
  expect "the new one was never called unregistered" never_prints unregistered sidecar_log
fi
