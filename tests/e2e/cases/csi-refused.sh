# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A CSI driver's registrar says something that the kubelet refuses.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

start "csi:$driver" "$csi_driver" "$faulty_registrar" "${patient[@]}"
for fault in type=CSI version=0.3.0 name=disk_1 "endpoint=unix://$driver_folder/csi.sock"; do
  [[ $fault == type=* ]] || renew_pod
  eventually "the kubelet takes a good answer" prints registered=true kube logs "$pod" --container registrar
  control "$fault"
  eventually "the kubelet refuses $fault" prints registered=false kube logs "$pod" --container registrar
  expect_unready 'mismatch: '
  control ''
  expect_recovery
done
