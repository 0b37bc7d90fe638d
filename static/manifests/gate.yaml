# A pod that stays in Init until the driver works on its node. Put in your driver's name and both images.
# It calls the driver's sockets, so it needs hostPath and root. restricted-gate.yaml needs neither.
apiVersion: v1
kind: Pod
metadata:
  name: client
  labels: {app: client}
spec:
  initContainers:
    - name: plugprobe-gate
      image: localhost/plugprobe:0.3.0
      args: [wait, "dra:gpu.example.com", --deadline=10m]
      # When it gives up, "kubectl describe pod" shows its last lines, and the kubelet starts it again.
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        requests: {cpu: 5m, memory: 16Mi}
        limits: {memory: 16Mi}
      securityContext:
        runAsUser: 0 # plugin sockets belong to root
        runAsNonRoot: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: plugprobe-gate-registry, mountPath: /var/lib/kubelet/plugins_registry, readOnly: true}
        - {name: plugprobe-gate-plugin, mountPath: /var/lib/kubelet/plugins/gpu.example.com, readOnly: true}
  containers:
    - name: client
      image: example.com/client:1.0
  volumes:
    - name: plugprobe-gate-registry
      hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
    - name: plugprobe-gate-plugin
      hostPath: {path: /var/lib/kubelet/plugins/gpu.example.com, type: DirectoryOrCreate}
