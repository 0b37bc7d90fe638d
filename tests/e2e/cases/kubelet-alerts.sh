# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The chart's rules for the kubelet's metrics, on what the real kubelet counts for a failing mount and a hung Prepare.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

scrapes=$(mktemp -d -p /run)
scrape() {
  kubectl get --raw "/api/v1/nodes/$NODE_NAME/proxy/metrics" | grep -E "^[a-z_]+_count\{driver_name=\"$driver\"" | tee "$scrapes/$1"
}

# alerts_are BEFORE AFTER ALERT...: if the counts went on rising as they did between those scrapes.
alerts_are() {
  python3 -B "$root/tests/e2e/replay.py" "$scrapes/$1" "$scrapes/$2" "${@:3}" >"$scrapes/test.json"
  promtool test rules "$scrapes/test.json"
}

# Neither driver may be restarted for its fault.
start_driver --set plugprobe.port=-1
/run/programs/csi-plugin "-driver-name=$driver" "-socket=$driver_folder/csi.sock" "-control-file=$driver_folder/csi-control" &
/run/programs/registrar "-driver-name=$driver" "-socket=$registry/$namespace-csi.sock" "-endpoint=$driver_folder/csi.sock" &

: >"$scrapes/none"
claim_device served
use_volume mounted 1
scrape healthy
expect "calls that work raise no alert" alerts_are none healthy

prepare_does hang
echo fail-publish >"$driver_folder/csi-control"
claim_device held-up &
claimant=$!
use_volume refused 2 &
mounter=$!
eventually "the kubelet has counted a failed mount" prints 'grpc_status_code="Internal"' scrape broken
eventually "and a time-out" prints 'grpc_status_code="DeadlineExceeded"' scrape broken
cat "$scrapes/broken"
expect "both alerts fire" alerts_are healthy broken PlugprobeCsiCallsFailing PlugprobePrepareTimingOut
kill "$claimant" "$mounter"
