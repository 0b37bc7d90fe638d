# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# dra-example-driver, from its own chart, changed as docs/chart.md says.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

# step N: the YAML of that step in the page, without the list's indentation.
step() { awk -v step="$1" '/^   ```$/ { on = 0 } on { print substr($0, 4) } /^   ```yaml$/ { on = ++seen == step }' "$root/docs/chart.md"; }

chart=/run/chart/dra-example-driver
cp -rL --no-preserve=mode "$root/target/upstream/dra-example-chart" "$chart"
step 1 >>"$chart/Chart.yaml"
helm dependency update --skip-refresh "$chart" >/dev/null
step 2 | sed -i -e '/^      volumes:$/{r /dev/stdin' -e 'd}' "$chart/templates/kubeletplugin.yaml"
step 3 >"$chart/steps.yaml"

install -D /run/programs/dra-example-kubeletplugin /run/dra-example-image/bin/dra-example-kubeletplugin
import_folder registry.k8s.io/dra-example-driver/dra-example-driver:v0.4.0 /run/dra-example-image /bin/dra-example-kubeletplugin
ctr images tag {localhost,registry.example.com}/plugprobe:"$version" >/dev/null
helm install driver "$chart" --namespace "$namespace" --values "$chart/steps.yaml" --set "driverName=$driver" \
  --set kubeletPlugin.containers.plugin.securityContext.privileged=false \
  "${quick[@]}" --set 'plugprobe.timeoutSeconds=4,plugprobe.extraArgs={--interval=100ms}' >/dev/null
pod=$(pod_of app.kubernetes.io/component=kubeletplugin)
eventually "the pod is ready" ready_is "$pod" True

claim_device before
kill_and_hang claim_device
