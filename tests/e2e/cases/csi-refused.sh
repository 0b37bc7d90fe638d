# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A CSI driver's registrar gives a version or an endpoint that the kubelet refuses.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

start "csi:$driver" "$csi_driver" "$faulty_registrar"
refusals version=0.3.0 'mismatch: .*cannot use the versions' \
  "endpoint=unix://$driver_folder/csi.sock" 'mismatch: .*cannot use the endpoint'
