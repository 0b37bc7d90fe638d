# A pod that stays in Init until an agent is Ready on its node. Put in the agent's selector and both images.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plugprobe-agent-gate, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plugprobe-agent-gate}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plugprobe-agent-gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugprobe-agent-gate}
subjects:
  - {kind: ServiceAccount, name: plugprobe-agent-gate, namespace: default}
---
apiVersion: v1
kind: Pod
metadata: {name: agent-client, namespace: default}
spec:
  serviceAccountName: plugprobe-agent-gate
  # The account can read every pod's spec, so only the gate gets its token.
  automountServiceAccountToken: false
  initContainers:
    - name: plugprobe-gate
      image: localhost/plugprobe-cluster:0.3.0
      args: [wait, --agent=cni=app=cni-agent, --deadline=10m]
      env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
      # When it gives up, "kubectl describe pod" shows its last lines, and the kubelet starts it again.
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        requests: {cpu: 5m, memory: 16Mi}
        limits: {memory: 32Mi}
      securityContext:
        runAsUser: 65532
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: plugprobe-gate-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  containers:
    - name: client
      image: example.com/client:1.0
  volumes:
    - name: plugprobe-gate-account
      projected:
        sources:
          - serviceAccountToken: {path: token}
          - configMap:
              name: kube-root-ca.crt
              items: [{key: ca.crt, path: ca.crt}]
