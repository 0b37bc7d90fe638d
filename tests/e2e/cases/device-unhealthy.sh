# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A device plugin has no healthy device, or fewer than were asked for.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

start "device:$device_plugins/$namespace.sock,resource=$resource,min=2" "$faulty_device_plugin" '' \
  "${with_socket_table[@]}" --set plugprobe.podResources=true
faults 0 'no-devices: .* has 0 healthy' 1 'no-devices: .* has 1 healthy'
