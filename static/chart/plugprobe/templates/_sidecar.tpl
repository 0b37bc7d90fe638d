{{/*
Every public template takes (dict "driver" NAME "values" .Values.plugprobe), and optionally "check" for something other
than dra:NAME, and "index" for a further plugin in one pod. These three give nothing when the port is negative.
*/}}

{{/* An item for the pod's "containers". */}}
{{- define "plugprobe.sidecar" -}}
{{- with $settings := include "plugprobe.sidecarSettings" . | fromYaml -}}
- name: {{ $settings.name | quote }}
  args:
    - serve
    - {{ if $settings.deep }}{{ print $settings.check ",deep=" $settings.deep | quote }}{{ else }}{{ quote $settings.check }}{{ end }}
    - --healthcheck-port={{ int $settings.port }}
    - --timeout={{ int $settings.timeoutSeconds }}s
    {{- /* plugprobe warns of a flag that no check uses. */}}
    {{- if without $settings.kinds "plugins" }}
    {{- /* A kubelet that restarts deletes device plugins' sockets, and they take some seconds to make new ones. */}}
    - --grace={{ dig "grace" (has "device" $settings.kinds | ternary "30s" "0s") $settings }}
    {{- end }}
    {{- if has "dra" $settings.kinds }}
    - --busy-grace={{ $settings.busyGrace }}
    {{- end }}
    - --explain
    {{- include "plugprobe.kubeletFlags" $settings | indent 4 }}
    {{- with $settings.restartUnregistered }}
    - --restart-unregistered={{ . }}
    {{- end }}
    {{- range $settings.args }}
    - {{ quote . }}
    {{- end }}
  env:
    - name: POD_UID
      valueFrom: {fieldRef: {fieldPath: metadata.uid}}
    - name: NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
    {{- /* For "plugprobe status". */}}
    - {name: HEALTHCHECK_PORT, value: "{{ int $settings.port }}"}
  ports:
    - name: {{ $settings.name | quote }}
      containerPort: {{ int $settings.port }}
  livenessProbe: {{- include "plugprobe.sidecarProbe" $settings | nindent 4 }}
  {{- include "plugprobe.container" $settings | nindent 2 }}
{{- end }}
{{- end }}

{{/*
A sidecar that hangs fails the plugin's probes too, so it must be replaced before they give up.
Its period is a tenth of the least time that they take, and from 1 to 3 seconds.
*/}}
{{- define "plugprobe.sidecarProbe" -}}
{{- $pause := max .livenessProbe.periodSeconds .timeoutSeconds }}
{{- $patience := add (mul (sub .livenessProbe.failureThreshold 1) $pause) .timeoutSeconds }}
{{- $period := .sidecarProbe.periodSeconds | default (div $patience 10 | min 3 | max 1) | int }}
{{- $call := dict "httpGet" (dict "path" "/ping" "port" (int .port)) "periodSeconds" $period "timeoutSeconds" $period }}
{{- merge $call .sidecarProbe | toYaml }}
{{- end }}

{{/* Fields for the PLUGIN's container: the kubelet restarts the container that holds the probe. */}}
{{- define "plugprobe.probes" -}}
{{- with $settings := include "plugprobe.sidecarSettings" . | fromYaml }}
  {{- $probes := dict }}
  {{- range $service := list "startup" "liveness" "readiness" }}
    {{- $probe := print $service "Probe" }}
    {{- $call := dict "grpc" (dict "port" (int $settings.port) "service" $service) "timeoutSeconds" (int $settings.timeoutSeconds) }}
    {{- $_ := set $probes $probe (merge $call (get $settings $probe)) }}
  {{- end }}
  {{- toYaml $probes }}
{{- end }}
{{- end }}

{{/* Items for the pod's "volumes". */}}
{{- define "plugprobe.volumes" -}}
{{- include "plugprobe.hostVolumes" (include "plugprobe.sidecarSettings" . | fromYaml) }}
{{- end }}

{{/* The settings, as YAML, or nothing if the port is negative. */}}
{{- define "plugprobe.sidecarSettings" -}}
{{- $settings := include "plugprobe.settings" . | fromYaml }}
{{- if ge (int $settings.port) 0 }}
  {{- $port := add $settings.port (int .index) }}
  {{- if or (eq (int $settings.port) 0) (gt $port 65535) }}
    {{- fail (printf "plugprobe: port %v cannot be probed: give a port from 1 to 65535, or a negative one to leave out the sidecar and its probes" $port) }}
  {{- end }}
  {{- if and $settings.hostNetwork (ge $port 32768) (le $port 60999) }}
    {{- fail (printf "plugprobe: with hostNetwork, any outgoing connection of the node may hold port %d, as Linux hands out 32768 to 60999: set port to a free one below 30000, such as 9815" $port) }}
  {{- end }}
  {{- if and (ne ((.values).name | default "plugprobe") "plugprobe") (not (or (.values).port .index)) }}
    {{- fail (printf "plugprobe: the sidecar %s has a name of its own, so it may share its pod with another: set its port too, such as 51516" $settings.name) }}
  {{- end }}
  {{- if gt (len $settings.name) 15 }}
    {{- fail (printf "plugprobe: %s is too long for a port's name, which has at most 15 characters: shorten name" $settings.name) }}
  {{- end }}
  {{- if contains "--healthcheck-port" (join " " $settings.extraArgs) }}
    {{- fail "plugprobe: set port, not --healthcheck-port in extraArgs, so that the probes follow" }}
  {{- end }}
  {{- $_ := set $settings "port" $port }}
  {{- include "plugprobe.fitToChecks" (set $settings "args" $settings.extraArgs) }}
  {{- toYaml $settings }}
{{- end }}
{{- end }}
