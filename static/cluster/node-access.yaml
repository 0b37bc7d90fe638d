# The rights of a DaemonSet that runs with --cluster-view, --plugin-pods, --node-condition and --remove-taint. Leave out
# the rules of a flag that you do not use. RBAC cannot keep a pod to its own node, so apply node-policy.yaml with this.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plugprobe-node, namespace: kube-system, labels: {app.kubernetes.io/name: plugprobe-node}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plugprobe-node, labels: {app.kubernetes.io/name: plugprobe-node}}
rules:
  # --cluster-view
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch]}
  # Each of the four
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # --plugin-pods
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  # --node-condition and --remove-taint
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # --node-condition
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # --remove-taint
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plugprobe-node, labels: {app.kubernetes.io/name: plugprobe-node}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugprobe-node}
subjects:
  - {kind: ServiceAccount, name: plugprobe-node, namespace: kube-system}
