# shellcheck shell=bash disable=SC2154 # lib.sh and the cases set the variables

# verdicts: what plugprobe's $pod says, with a line for each check.
verdicts() {
  curl --silent --show-error --max-time 20 "http://$(pod_state "$pod" ip):51515/status" |
    python3 -IS "$root/tests/e2e/alone/lib/verdicts.py"
}
