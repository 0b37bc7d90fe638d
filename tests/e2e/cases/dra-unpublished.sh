# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A DRA driver lacks the right to publish its ResourceSlices.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

allow list,watch csinodes,resourceslices
allow get nodes
deploy "dra:$driver" "$dra_plugin -node-name=$NODE_NAME" '' "${with_cluster_view[@]}"
expect_unready 'unpublished: '
allow create,update resourceslices
expect_recovery
