# Answers every Service's healthCheckNodePort on nodes that run no kube-proxy. Put in your image.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plugprobe-service-health, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-service-health}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plugprobe-service-health, labels: {app.kubernetes.io/name: plugprobe-service-health}}
rules:
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # Only to report a port that cannot be bound.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # Only to report a node name that no Node has.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plugprobe-service-health, labels: {app.kubernetes.io/name: plugprobe-service-health}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugprobe-service-health}
subjects:
  - {kind: ServiceAccount, name: plugprobe-service-health, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: plugprobe-service-health, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-service-health}}
spec:
  selector:
    matchLabels: {app: plugprobe-service-health}
  template:
    metadata:
      labels: {app: plugprobe-service-health, app.kubernetes.io/name: plugprobe-service-health}
    spec:
      serviceAccountName: plugprobe-service-health
      hostNetwork: true
      # Without this pod, load balancers take the node out of service.
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      nodeSelector: {kubernetes.io/os: linux}
      # These nodes run no DaemonSet, so a pod for one would stay Pending.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      containers:
        - name: plugprobe
          image: localhost/plugprobe-cluster:0.3.0
          # Add a check of your data plane, such as http://127.0.0.1:9879/healthz, to feed serviceProxyHealthy.
          args: [serve, --service-health, "--listen=127.0.0.1:10269"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          # Not /livez: that fails with the data plane, and a restart of this pod would not mend it.
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 10269, path: /ping}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 10269, path: /healthz/cluster}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsUser: 65532
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
