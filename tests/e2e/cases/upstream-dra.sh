# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# dra-example-driver, from its own chart, changed as docs/chart.md says.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

chart=/run/chart/dra-example-driver
python3 -B "$root/tests/chart/steps.py" dra-example "$chart" "$root/target/upstream/dra-example-chart"

install -D /run/programs/dra-example-kubeletplugin /run/dra-example-image/bin/dra-example-kubeletplugin
import_folder registry.k8s.io/dra-example-driver/dra-example-driver:v0.4.0 /run/dra-example-image /bin/dra-example-kubeletplugin
helm install driver "$chart" --namespace "$namespace" --values "$chart/steps.yaml" --set "driverName=$driver" \
  --set kubeletPlugin.containers.plugin.securityContext.privileged=false,kubeletPlugin.containers.plugin.healthcheckPort=-1 \
  "${quick[@]}" --set 'plugprobe.timeoutSeconds=4,plugprobe.extraArgs={--interval=100ms}' >/dev/null
pod=$(pod_of app.kubernetes.io/component=kubeletplugin)
eventually "the pod is ready" ready_is "$pod" True

claim_device before
kill_and_hang claim_device
