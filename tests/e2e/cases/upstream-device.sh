# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# generic-device-plugin, which takes a new socket name at each start and leaves the old one if it is killed.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

start "device:$generic_sockets,resource=$resource" "$generic_device_plugin" '' "${with_socket_table[@]}" \
  --set 'plugprobe.podResources=true,plugprobe.extraArgs={--interval=100ms}'
use_device before
kill_and_hang use_device
