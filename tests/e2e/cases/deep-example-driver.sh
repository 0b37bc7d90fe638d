# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# dra-example-driver rewrites its checkpoint at each deep check. The claims that it has prepared must not suffer.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

checkpoint=$driver_folder/checkpoint.json
cdi=$driver_folder/cdi

unprepare_calls() { log_of "$pod" plugin | grep -c 'UnprepareResourceClaims is called' || true; }
unprepare_calls_reach() { (($(unprepare_calls) >= $1)); }
await_deep_checks() { eventually "$1 more deep checks have reached the driver" unprepare_calls_reach $(($(unprepare_calls) + $1)); }
prepared_state() { sha256sum "$checkpoint" "$cdi"/*; }

allow get,list,watch,create,update,delete resourceslices,resourceclaims,nodes
add_device_class
start "dra:$driver,deep=true,deep-interval=1s" \
  "dra-example-kubeletplugin --driver-name=$driver --node-name=$NODE_NAME --cdi-root=$cdi" ''

for claim in first second third; do
  await_deep_checks 1
  claim_device "$claim"
done
before=$(prepared_state)
written=$(stat -c %y "$checkpoint")
await_deep_checks 5
expect "the driver has rewritten its checkpoint" test "$(stat -c %y "$checkpoint")" != "$written"
expect "the checkpoint and the CDI files have the same bytes" test "$(prepared_state)" = "$before"
for claim in first second third; do
  uid=$(field "resourceclaim/$claim" .metadata.uid)
  expect "claim $claim is in the checkpoint" grep -q "$uid" "$checkpoint"
  expect "it has its CDI file" prints "$uid" ls "$cdi"
  expect "its pod still runs" ready_is "pod/$claim" True
done
expect_no_restart

# The danger that docs/deep-check.md warns of. A real Unprepare does the same.
corrupt_until_panic() { log_of "$pod" plugin | grep -q '^panic: ' || { echo garbage >"$checkpoint" && false; }; }
eventually "with a corrupt checkpoint, a deep check makes the driver panic" corrupt_until_panic
