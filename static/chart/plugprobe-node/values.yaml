image: localhost/plugprobe:0.1.0
# Used in its place with nodeCondition, removeTaint or clusterView.
clusterImage: localhost/plugprobe-cluster:0.1.0
imagePullSecrets: []

# Plugins whose absence is a failure, and plugins to leave out. Both take * patterns.
require: []
exclude: []
interval: 10s
kubeletRoot: /var/lib/kubelet
# Mounts the host's socket table, which shows whether the kubelet is connected to each plugin.
kubeletSockets: false
# Mounts the kubelet's pod-resources API, which counts the healthy devices of a resource.
podResources: false
extraArgs: []

# The type of a Node condition to write, such as PluginsReady.
nodeCondition: ""
# KEY[:EFFECT] of a start-up taint to lift once the plugins work, such as plugprobe/not-ready.
removeTaint: ""
# Also asks CSINode and ResourceSlices.
clusterView: false
# Keeps each pod's writes to its own node. Needs Kubernetes 1.30.
admissionPolicy: true

# The first two need the Prometheus operator, and the third Grafana's dashboard sidecar.
podMonitor: {enabled: false, labels: {}}
alerts: {enabled: false, labels: {}, runbookUrl: docs/troubleshooting.md}
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

port: 51515
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
priorityClassName: system-node-critical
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
