# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A CSI driver never listens on its socket, so its registrar makes none either. The startup probe restarts the driver.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

deploy "csi:$driver" "${csi_driver/$driver_folder/}" "$csi_registrar" \
  --set plugprobe.startupProbe.failureThreshold=2,plugprobe.startupProbe.terminationGracePeriodSeconds=1
expect_event Startup "[a-z]+: .*$driver"
eventually "the driver is restarted" restarts_are "$pod" plugin '[1-9]'
expect "the pod was never ready" never_prints ' Ready=True' pod_changes "$pod"
