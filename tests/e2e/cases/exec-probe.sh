# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The plain exec probe works in an image that has nothing but the plugin.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

driver=gpu.example.com # with no shell to pass it a name, the plugin keeps its own
sed 's/failureThreshold: 12/failureThreshold: 2/' "$root/static/manifests/exec-probe.yaml" | kube apply --filename - >/dev/null
pod=$(pod_of app=dra-driver)
eventually "the pod is ready" ready_is "$pod" True
expect "the plugin was not restarted" restarts_are "$pod" plugin 0

rm "$registry/$driver-reg.sock"
eventually "an event has the reason" prints "Liveness probe failed: $driver: NOT_SERVING: missing: " events "$pod"
eventually "the plugin is restarted" restarts_are "$pod" plugin 1
eventually "the pod is ready again" ready_is "$pod" True
