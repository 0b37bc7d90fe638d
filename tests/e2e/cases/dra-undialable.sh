# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The plugin names an endpoint that exists only in its own container. The kubelet tells it that it is registered.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

deploy "dra:$driver" "$dra_plugin -plugins-dir=/var/lib/$namespace/plugins" '' "${with_socket_table[@]}"
expect_unready 'unregistered: '
ln -s kubelet "/var/lib/$namespace"
expect_recovery
