# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# With maxSurge, the new pod takes over from the old one.
# shellcheck source=tests/e2e/driver.sh
source "$root/tests/e2e/driver.sh"

start_driver
old=$pod
release --set image=example.com/dra-driver:2.0
expect "the rollout completes" kube rollout status daemonset/driver --timeout=240s
eventually "the old pod is gone" never_prints "$old" kube get pods --output name
pod=$(pod_of app=driver)
expect "the new pod has the new image" prints ':2\.0$' field "$pod" '.spec.containers[0].image'
start_claimant claimant
expect_no_restart
