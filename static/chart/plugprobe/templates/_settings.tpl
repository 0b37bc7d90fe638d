{{- define "plugprobe.defaults" -}}
name: plugprobe
image:
  repository: localhost/plugprobe
  tag: 0.2.0
  pullPolicy: IfNotPresent
port: 51515
hostNetwork: false
kubeletRoot: /var/lib/kubelet
socketDir: ""
deep: false
timeoutSeconds: 10
grace: 0s
busyGrace: 2m
kubeletSockets: false
podResources: false
clusterView: false
restartUnregistered: ""
extraArgs: []
gateArgs: []
startupProbe: {periodSeconds: 2, failureThreshold: 300}
livenessProbe: {periodSeconds: 10, failureThreshold: 3}
readinessProbe: {periodSeconds: 10, failureThreshold: 3}
sidecarProbe: {failureThreshold: 3, terminationGracePeriodSeconds: 1}
nonRootPlugin: false
seLinuxType: ""
resources:
  requests: {cpu: 5m, memory: 16Mi}
  limits: {memory: 16Mi}
securityContext:
  # Plugin sockets belong to root, and owning them is all that connecting takes.
  runAsUser: 0
  runAsNonRoot: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The caller's arguments and values over the defaults, checked, as YAML. */}}
{{- define "plugprobe.settings" -}}
{{- if not .driver }}
  {{- fail `plugprobe: pass the driver's name, as in (dict "driver" "gpu.example.com" "values" .Values.plugprobe)` }}
{{- end }}
{{- $settings := include "plugprobe.defaults" . | fromYaml }}
{{- include "plugprobe.overlay" (list $settings (.values | default dict)) }}
{{- $port := int $settings.port }}
{{- if or (eq $port 0) (gt $port 65535) }}
  {{- fail (printf "plugprobe: port %v cannot be probed: give a port from 1 to 65535, or a negative one to leave out the sidecar and its probes" $settings.port) }}
{{- end }}
{{- if and $settings.hostNetwork (ge $port 32768) (le $port 60999) }}
  {{- fail (printf "plugprobe: with hostNetwork, any outgoing connection of the node may hold port %d, as Linux hands out 32768 to 60999: set port to a free one below 30000, such as 9815" $port) }}
{{- end }}
{{- if and $settings.restartUnregistered (not $settings.kubeletSockets) }}
  {{- fail "plugprobe: restartUnregistered needs kubeletSockets: true, which shows whether the plugin is registered" }}
{{- end }}
{{- if $settings.nonRootPlugin }}
  {{- $capabilities := $settings.securityContext.capabilities }}
  {{- $_ := set $capabilities "add" (append ($capabilities.add | default list) "DAC_OVERRIDE" | uniq) }}
{{- end }}
{{- with $settings.seLinuxType }}
  {{- include "plugprobe.overlay" (list $settings.securityContext (dict "seLinuxOptions" (dict "type" .))) }}
{{- end }}
{{- range $settings.extraArgs }}
  {{- if hasPrefix "--healthcheck-port" . }}
    {{- fail "plugprobe: set port, not --healthcheck-port in extraArgs, so that the probes follow" }}
  {{- end }}
{{- end }}
{{- $_ := set $settings "enabled" (gt $port 0) }}
{{- $_ = set $settings "driver" .driver }}
{{- $check := .check | default (print "dra:" .driver) }}
{{- if and $settings.deep (not (regexMatch "^([^=:]+=)?dra:" $check)) }}
  {{- fail (printf "plugprobe: deep is for a dra: check, not for %s" $check) }}
{{- end }}
{{- $_ = set $settings "check" $check }}
{{- /* csi:DRIVER, and not a socket or HOST:PORT. */}}
{{- $_ = set $settings "asksRegistrar" (and (regexMatch "^([^=:]+=)?csi:[^/:,]+(,|$)" $check) (not (regexMatch "\\.sock(,|$)" $check))) }}
{{- $_ = set $settings "kubeletRoot" (clean $settings.kubeletRoot) }}
{{- toYaml $settings }}
{{- end }}

{{/* Copies the second map into the first. Unlike Helm's merges, it keeps 0 and false and skips null. */}}
{{- define "plugprobe.overlay" -}}
{{- $base := first . }}
{{- range $key, $value := last . }}
  {{- if and (kindIs "map" $value) (kindIs "map" (get $base $key)) }}
    {{- include "plugprobe.overlay" (list (get $base $key) $value) }}
  {{- else if not (kindIs "invalid" $value) }}
    {{- $_ := set $base $key $value }}
  {{- end }}
{{- end }}
{{- end }}
