# Says for every node whether its agents work. Put in your image and your agents' selectors.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plugprobe-agent-health, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-agent-health}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plugprobe-agent-health, labels: {app.kubernetes.io/name: plugprobe-agent-health}}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plugprobe-agent-health, labels: {app.kubernetes.io/name: plugprobe-agent-health}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugprobe-agent-health}
subjects:
  - {kind: ServiceAccount, name: plugprobe-agent-health, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plugprobe-agent-health, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-agent-health}}
spec:
  # Grace clocks are in memory, so two replicas could disagree.
  replicas: 1
  selector:
    matchLabels: {app: plugprobe-agent-health}
  template:
    metadata:
      labels: {app: plugprobe-agent-health, app.kubernetes.io/name: plugprobe-agent-health}
    spec:
      serviceAccountName: plugprobe-agent-health
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: plugprobe
          image: localhost/plugprobe-cluster:0.3.0
          args:
            - serve
            - --agent=cni=app=cni-agent
            - --agent=logs=app=log-agent
            - --node-selector=kubernetes.io/os=linux
            - --agent-grace=10m
          ports:
            - {name: plugprobe, containerPort: 51515}
          livenessProbe:
            httpGet: {port: plugprobe, path: /livez}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {port: plugprobe, path: /readyz}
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
---
apiVersion: v1
kind: Service
metadata: {name: plugprobe-agent-health, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-agent-health}}
spec:
  selector: {app: plugprobe-agent-health}
  ports:
    - {name: plugprobe, port: 51515, targetPort: plugprobe}
