# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# Kubernetes' mock CSI driver behind node-driver-registrar.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

volume=0
use_next_volume() { use_volume "$1" $((++volume)); }

start "csi:$driver_folder/csi.sock" "$csi_driver" "$csi_registrar" --set 'plugprobe.extraArgs={--interval=100ms}'
use_next_volume before
kill_and_hang use_next_volume
