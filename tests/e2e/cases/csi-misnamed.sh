# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A CSI driver's registrar gives a type or a name that the kubelet refuses.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

start "csi:$driver" "$csi_driver" "$faulty_registrar"
refusals type=CSI 'unregistered: .*this is CSI ' name=disk_1 'unregistered: .*disk_1'
