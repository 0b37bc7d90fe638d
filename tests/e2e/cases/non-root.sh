# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A plugin that runs as uid 1000 is out of reach until the chart's value says so. That mistake of ours restarts nothing.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

chown 1000 "$driver_folder"
deploy "csi:$driver_folder/csi.sock" "$csi_driver" '' --set uid=1000
expect_unready 'denied: .*1000'
await_probes 10
expect_no_restart
kube delete daemonset/driver --cascade=foreground >/dev/null
start "csi:$driver_folder/csi.sock" "$csi_driver" '' --set uid=1000,plugprobe.nonRootPlugin=true,plugprobe.seLinuxType=spc_t
expect_no_restart
