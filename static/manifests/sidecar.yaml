# A DRA driver with plugprobe beside it. Put in your driver's name and both images.
# With hostNetwork, change 51515 to a free port below 30000, and pass it as HEALTHCHECK_PORT.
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
      containers:
        - name: plugin
          image: example.com/dra-driver:1.0
          env:
            - {name: DRIVER_NAME, value: gpu.example.com}
          volumeMounts:
            - {name: plugprobe-registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: plugprobe-plugin, mountPath: /var/lib/kubelet/plugins/gpu.example.com}
          # The probes sit here and point at the sidecar's port, so that the plugin is what restarts.
          startupProbe:
            grpc: {port: 51515, service: startup}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          livenessProbe:
            grpc: {port: 51515, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 3
          readinessProbe:
            grpc: {port: 51515, service: readiness}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 3
        - name: plugprobe
          image: localhost/plugprobe:0.3.0
          args: [serve, "dra:gpu.example.com", --busy-grace=2m, --explain]
          env:
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - {name: plugprobe, containerPort: 51515}
          # Asks nothing of the plugin, and replaces a hung sidecar before the probes above give up.
          livenessProbe:
            httpGet: {port: 51515, path: /ping}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
            terminationGracePeriodSeconds: 1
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
            - {name: plugprobe-registry, mountPath: /var/lib/kubelet/plugins_registry, readOnly: true}
            - {name: plugprobe-plugin, mountPath: /var/lib/kubelet/plugins/gpu.example.com, readOnly: true}
      volumes:
        - name: plugprobe-registry
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: plugprobe-plugin
          hostPath: {path: /var/lib/kubelet/plugins/gpu.example.com, type: DirectoryOrCreate}
