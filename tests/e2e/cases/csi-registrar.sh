# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A CSI driver's registrar is gone, silent or slow.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

start "csi:$driver" "$csi_driver" "$faulty_registrar"
faults gone=true 'unregistered: GetInfo .*: no such socket' delay=1h 'unregistered: GetInfo .*: no answer' delay=1500ms 'slow: '
