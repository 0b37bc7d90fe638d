# Empty means the image of the chart's own version. fullWatch, clusterView, pluginPods, nodeCondition and removeTaint talk
# to the API server, so with any of them an image that you name must be of the cluster build, plugprobe-cluster.
image: ""
imagePullPolicy: ""
imagePullSecrets: []

# Turns on kubeletSockets, clusterView and pluginPods, and the condition PluginsReady unless nodeCondition names another.
fullWatch: false

# Plugins or resources whose absence is a failure, and plugins or pods to leave out. Both take * patterns.
# An entry of require can give a least count of devices, as in "nvidia.com/gpu,min=8".
require: []
exclude: []
# DRA drivers, by exact name, that are also asked to unprepare a claim which cannot exist. That goes through their lock
# and checkpoint. Some drivers rewrite the checkpoint each time.
deep: []
# CSI drivers that are asked Probe in place of GetPluginInfo, and the exceptions. Both take * patterns. Some drivers
# answer Probe by calling their storage array, and would do so from every node.
probe: []
skipProbe: []
# After this time a dead socket or a lost resource no longer fails the node, unless a pod here could run it. That also
# hides a plugin that stays dead. With pluginPods it is seldom needed.
forget: ""
interval: 10s
# The kubelet's --root-dir. It does not move /var/lib/kubelet/device-plugins.
kubeletRoot: /var/lib/kubelet
# Host folders with plugins' sockets, besides plugins and csi-plugins in kubeletRoot. A missing one is made.
extraSocketDirs: []
# Mounts the host's socket table, which shows whether the kubelet is connected to each plugin.
kubeletSockets: false
# Mounts the kubelet's pod-resources API, which counts the healthy devices of a resource.
podResources: false
extraArgs: []

# Also asks the node's CSINode, ResourceSlices and allocatable resources.
clusterView: false
# Each plugin's pod must be running and ready. This gives the right to read all pods and DaemonSets.
pluginPods: false
# The type of a Node condition to write, such as PluginsReady. It and its ledger outlive "helm uninstall". Remove both with:
#   kubectl get nodes -o name | xargs kubectl patch --subresource=status -p '{"metadata":{"annotations":{"ledger.plugprobe/PluginsReady":null}},"status":{"conditions":[{"type":"PluginsReady","$patch":"delete"}]}}'
nodeCondition: ""
# The condition turns False only for a failure that lasts this long. 90s rides out a kubelet restart or a rollout.
conditionGrace: 90s
# KEY[:EFFECT] of a start-up taint to lift once the plugins work, such as plugprobe/not-ready. It needs require, and
# turns on clusterView, so that the taint stays until the scheduler knows of the plugins too.
removeTaint: ""
# Keeps each pod's writes to its own node. Needs Kubernetes 1.30.
admissionPolicy: true

# Adds a Service that keeps each request on its own node. A gate can ask it for one plugin, with no hostPath and no root.
localService: false

# The first two need the Prometheus operator, and the third Grafana's dashboard sidecar.
podMonitor: {enabled: false, labels: {}}
alerts:
  # The alert for a node with no plugprobe pod also needs kube-state-metrics.
  enabled: false
  # Adds rules on the kubelet's own metrics: CSI calls that keep failing, and a DRA Prepare that times out.
  kubelet: false
  labels: {}
  runbookUrl: docs/troubleshooting.md
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

port: 51515
podAnnotations: {}
podLabels: {}
nodeSelector: {kubernetes.io/os: linux}
# Fargate and virtual-kubelet nodes run no DaemonSet, and are left out whatever this says.
affinity: {}
tolerations: [{operator: Exists}]
priorityClassName: system-node-critical
# Empty means a rolling update of 10% of the nodes at a time.
updateStrategy: {}
extraVolumes: []
extraVolumeMounts: []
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
