# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A CSI driver's folder does not have the driver's name, as with nfs.csi.k8s.io in plugins/csi-nfsplugin.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

folder=/var/lib/kubelet/plugins/$namespace-plugin
port=9808
mkdir "$folder"
check=("csi:$driver" "${csi_driver//$driver_folder/$folder}" "${csi_registrar//$driver_folder/$folder}" --set "plugprobe.port=$port")

start "${check[@]}"
expect "status needs no argument" prints ': SERVING for' kube exec "$pod" --container plugprobe -- /plugprobe status
expect "no flag is warned of" never_prints 'has no effect' sidecar_log
expect_no_restart

kube delete daemonset driver --cascade=foreground >/dev/null
deploy "${check[@]}" --set "plugprobe.socketDir=$driver_folder"
expect_unready "missing: .*mount the host's $folder "
await_probes 10
expect_no_restart
