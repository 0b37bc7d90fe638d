# Watches every plugin on every node. Put in your image. The chart plugprobe-node gives the same with no values.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plugprobe-node, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-node}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: plugprobe-node, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-node}}
spec:
  selector:
    matchLabels: {app: plugprobe-node}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      # plugprobe knows its own pods by plugprobe/watcher.
      labels: {app: plugprobe-node, plugprobe/watcher: "true", app.kubernetes.io/name: plugprobe-node}
    spec:
      serviceAccountName: plugprobe-node
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      # These nodes run no DaemonSet, so a pod for one would stay Pending.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      tolerations: [{operator: Exists}]
      priorityClassName: system-node-critical
      containers:
        - name: plugprobe
          image: localhost/plugprobe:0.3.0
          args: [serve, "plugins:", --kubelet-root=/var/lib/kubelet, --interval=10s, --healthcheck-port=51515]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - {name: HEALTHCHECK_PORT, value: "51515"} # for "plugprobe status"
          ports:
            - {name: plugprobe, containerPort: 51515}
          # Other people's plugins must neither restart this pod nor hold up its rollout.
          livenessProbe: &ping
            httpGet: {port: plugprobe, path: /ping}
            timeoutSeconds: 5
          readinessProbe: *ping
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # Other people's sockets can belong to any user, and have any SELinux label.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
            seLinuxOptions: {type: spc_t}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry, readOnly: true}
            # The kubelet keeps this one here, whatever its root.
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins, readOnly: true}
            # CSI volumes are staged in these. Without propagation, this pod would keep them mounted.
            - {name: plugins, mountPath: /var/lib/kubelet/plugins, readOnly: true, mountPropagation: HostToContainer}
            - {name: csi-plugins, mountPath: /var/lib/kubelet/csi-plugins, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins, type: Directory}}
        - {name: csi-plugins, hostPath: {path: /var/lib/kubelet/csi-plugins, type: DirectoryOrCreate}}
