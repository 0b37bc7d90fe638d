# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# The steps of docs/chart.md give working pods, on charts that are shaped like those of the NFS, EBS and NVIDIA drivers.
shapes=(nfs ebs gpu)

for shape in "${shapes[@]}"; do
  python3 -B "$root/tests/chart/steps.py" "$shape" "/run/chart/$shape"
  helm install "$shape" "/run/chart/$shape" --namespace "$namespace" --values "/run/chart/$shape/steps.yaml" >/dev/null
done
for shape in "${shapes[@]}"; do
  pod=$(pod_of "app=$shape")
  eventually "the $shape pod is ready" ready_is "$pod" True
  expect "plugprobe warns of nothing" never_prints 'has no effect|mounted from' kube logs "$pod" --all-containers
  expect "no probe has restarted anything" never_prints Killing events "$pod"
done
