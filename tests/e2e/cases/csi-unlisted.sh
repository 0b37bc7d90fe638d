# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The kubelet cannot dial a CSI driver's endpoint, so the driver is not in CSINode.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

allow list,watch csinodes,resourceslices
control "endpoint=/var/lib/$namespace/plugins/$driver/csi.sock"
deploy "csi:$driver" "$csi_driver" "$faulty_registrar" "${with_cluster_view[@]}"
expect_unready 'unregistered: .*CSINode'
control ''
expect_recovery
