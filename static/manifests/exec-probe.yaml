# Exec probes for a DRA driver, with no sidecar, port or shell. Put in your driver's name and both images.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dra-driver
spec:
  selector:
    matchLabels: {app: dra-driver}
  template:
    metadata:
      labels: {app: dra-driver}
    spec:
      initContainers:
        - name: install-plugprobe
          image: localhost/plugprobe:0.3.0
          args: [install, /probe/plugprobe]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 16Mi}
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: probe, mountPath: /probe}
      containers:
        - name: plugin
          image: example.com/distroless-dra-driver:1.0
          env:
            - name: POD_UID # the probes inherit it
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          volumeMounts:
            - {name: probe, mountPath: /probe, readOnly: true}
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: plugin, mountPath: /var/lib/kubelet/plugins/gpu.example.com}
          # plugprobe's time-out is the shorter one, so that the event has a reason.
          startupProbe:
            exec: &check
              command: [/probe/plugprobe, check, "dra:gpu.example.com", --timeout=9s]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          # One-shot checks have no busy grace. Two minutes of failures stand in for it.
          livenessProbe:
            exec: *check
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            exec: *check
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 3
      volumes:
        - name: probe
          emptyDir: {}
        - name: registry
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: plugin
          hostPath: {path: /var/lib/kubelet/plugins/gpu.example.com, type: DirectoryOrCreate}
