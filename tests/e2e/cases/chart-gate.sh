# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The chart's gate holds its pod while the driver fails, and a negative port leaves out the sidecar.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

mkdir -p "$driver_folder"
prepare_does fail
start_driver --set clientImage=example.com/client:1.0,plugprobe.port=-1
expect "the plugin is alone in its pod" prints '^plugin$' field "$pod" '.spec.containers[*].name'
client=$(pod_of app=driver-client)
eventually "the gate has seen Prepare fail" prints rpc-error log_of "$client" plugprobe-gate
eventually "the pod is in Init" prints ' Init:0/1 ' kube get "$client"
prepare_does ok
eventually "the gated pod runs" ready_is "$client" True
