{{- define "plugprobe.defaults" -}}
name: plugprobe
image:
  tag: 0.3.0
  pullPolicy: IfNotPresent
port: 51515
hostNetwork: false
kubeletRoot: /var/lib/kubelet
socketDir: ""
deep: false
timeoutSeconds: 10
busyGrace: 2m
kubeletSockets: false
podResources: false
clusterView: false
restartUnregistered: ""
extraArgs: []
gateArgs: []
extraVolumeMounts: []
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
{{- if and $settings.restartUnregistered (not $settings.kubeletSockets) }}
  {{- fail "plugprobe: restartUnregistered needs kubeletSockets: true, which shows whether the plugin is registered" }}
{{- end }}
{{- $check := .check | default (print "dra:" .driver) }}
{{- if and $settings.deep (not (regexMatch "^([^=:]+=)?dra:" $check)) }}
  {{- fail (printf "plugprobe: deep is for a dra: check, not for %s" $check) }}
{{- end }}
{{- $_ := set $settings "check" $check }}
{{- $_ = set $settings "driver" .driver }}
{{- $_ = set $settings "kubeletRoot" (clean $settings.kubeletRoot) }}
{{- with int .index }}
  {{- $_ = set $settings "name" (print $settings.name "-" .) }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{/* Gives the settings the folders, the user and the image that their "check" and "args" need. It prints nothing. */}}
{{- define "plugprobe.fitToChecks" -}}
{{- $_ := set . "checks" (include "plugprobe.checks" . | fromYamlArray) }}
{{- $kinds := list }}
{{- $opensFiles := false }}
{{- range .checks }}
  {{- $kinds = append $kinds .kind }}
  {{- $opensFiles = or $opensFiles .usesRegistry .paths }}
{{- end }}
{{- $_ = set . "kinds" $kinds }}
{{- $_ = set . "checksPlugin" (or (has "dra" $kinds) (has "csi" $kinds) (has "device" $kinds) (has "plugins" $kinds)) }}
{{- /* One set of values can serve a plugin's sidecar, and a gate that only asks a port. */}}
{{- if not .checksPlugin }}
  {{- range $key := list "kubeletSockets" "podResources" "clusterView" "restartUnregistered" }}{{ $_ = set $ $key false }}{{ end }}
{{- end }}
{{- $_ = set . "folders" (include "plugprobe.folders" . | fromYamlArray) }}

{{- $context := dict "runAsUser" 65532 "runAsNonRoot" true }}
{{- if or $opensFiles .folders }}
  {{- /* Plugin sockets belong to root, and owning them is all that connecting takes. */}}
  {{- $context = dict "runAsUser" 0 "runAsNonRoot" false }}
  {{- if .nonRootPlugin }}
    {{- $capabilities := .securityContext.capabilities }}
    {{- $_ = set $capabilities "add" (append ($capabilities.add | default list) "DAC_OVERRIDE" | uniq) }}
  {{- end }}
  {{- if .seLinuxType }}
    {{- include "plugprobe.overlay" (list .securityContext (dict "seLinuxOptions" (dict "type" .seLinuxType))) }}
  {{- end }}
{{- else if eq (toString .securityContext.runAsUser) "0" }}
  {{- $context = dict "runAsNonRoot" false }}
{{- end }}
{{- include "plugprobe.overlay" (list $context .securityContext) }}
{{- $_ = set . "securityContext" $context }}

{{- $apiFlags := "--(cluster-view|plugin-pods|node-condition|remove-taint|agent|service-health)" }}
{{- $cause := or (and .clusterView "clusterView") (and (has "https" $kinds) "https://") (regexFind $apiFlags (join " " .args)) }}
{{- if not .image.repository }}
  {{- $_ = set .image "repository" (print "localhost/plugprobe" (empty $cause | ternary "" "-cluster")) }}
{{- else if and $cause (eq (base .image.repository) "plugprobe") }}
  {{- fail (printf "plugprobe: %s needs the cluster build: set image.repository to its image, such as %s-cluster" $cause .image.repository) }}
{{- end }}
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
