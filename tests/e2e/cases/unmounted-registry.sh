# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# The plain sidecar lacks its mount of the registry. The pod is unready with advice, and the healthy driver is left alone.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

sed "s/gpu\.example\.com/$driver/g; /plugprobe-registry.*readOnly/d; s/periodSeconds: 10/periodSeconds: 2/" \
  "$root/static/manifests/sidecar.yaml" | kube apply --filename - >/dev/null
pod=$(pod_of app=dra-driver)
expect_unready "missing: .*mount"
eventually "ten checks have failed" metric_reaches "$pod" ^plugprobe_check_failures_total 10
expect_no_restart
