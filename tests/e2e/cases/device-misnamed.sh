# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A device plugin that registers through the registry gives a resource name that the kubelet refuses.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

# The kubelet watches the registry's folders too, and in this one the check meets no other case's plugin.
own_registry=$registry/$namespace
mkdir "$own_registry" "$driver_folder/empty"
good_answer="type=DevicePlugin version=v1beta1 name=$resource"
control "$good_answer"
start plugins: "device-plugin -socket=$driver_folder/device.sock" \
  "registrar -socket=$own_registry/device.sock -endpoint=$driver_folder/device.sock -control-file=$control_file" \
  --set "plugprobe.extraArgs={--kubelet-registrar-directory-path=$own_registry,--kubelet-device-plugins-directory-path=$driver_folder/empty}"
refusals name=widget 'widget: mismatch: .*cannot use the name "widget"'
