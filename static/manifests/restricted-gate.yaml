# A pod that stays in Init until the driver works on its node, and that a "restricted" namespace admits. It asks the chart
# plugprobe-node, which must be installed with localService=true. Put in your driver's name and both images.
apiVersion: v1
kind: Pod
metadata:
  name: client
  labels: {app: client}
spec:
  initContainers:
    - name: plugprobe-gate
      image: localhost/plugprobe:0.3.0
      args: [wait, "grpc:plugprobe-node.kube-system.svc:51515,service=gpu.example.com", --deadline=10m]
      # When it gives up, "kubectl describe pod" shows its last lines, and the kubelet starts it again.
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        requests: {cpu: 5m, memory: 16Mi}
        limits: {memory: 16Mi}
      securityContext: &restricted
        runAsUser: 65532
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
  containers:
    - name: client
      image: example.com/client:1.0
      securityContext: *restricted
