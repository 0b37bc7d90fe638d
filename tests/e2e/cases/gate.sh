# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The plain gate holds its pod until the plain sidecar's driver is up.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

eventually "the namespace takes pods" kube get serviceaccount/default
apply_manifest gate
eventually "the gate says what it waits for" prints "$driver.*missing" log_of pod/client plugprobe-gate
eventually "the pod is in Init" prints ' Init:0/1 ' kube get pod/client

apply_manifest sidecar
pod=$(pod_of app=dra-driver)
eventually "the driver is ready" ready_is "$pod" True
eventually "the gated pod runs" ready_is pod/client True
expect "the gate passed at its first start" prints '^0$' field pod/client '.status.initContainerStatuses[0].restartCount'
expect_no_restart
