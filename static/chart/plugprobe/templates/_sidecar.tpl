{{/*
Every public template takes (dict "driver" NAME "values" .Values.plugprobe), and optionally
"check" for something other than dra:NAME. These three give nothing when the port is negative.
*/}}

{{/* An item for the pod's "containers". */}}
{{- define "plugprobe.sidecar" -}}
{{- $settings := include "plugprobe.settings" . | fromYaml }}
{{- $checks := prepend $settings.extraArgs $settings.check | join " " }}
{{- if $settings.enabled -}}
- name: {{ $settings.name | quote }}
  args:
    - serve
    - {{ if $settings.deep }}{{ print $settings.check ",deep=" $settings.deep | quote }}{{ else }}{{ quote $settings.check }}{{ end }}
    - {{ print "--kubelet-root=" $settings.kubeletRoot | quote }}
    - --healthcheck-port={{ int $settings.port }}
    - --timeout={{ int $settings.timeoutSeconds }}s
    {{- /* plugprobe warns of a flag that no check uses. */}}
    {{- if regexMatch "(^|[ =])(dra|csi|device|grpc|https?|tcp|status-file):|--driver-name" $checks }}
    - --grace={{ $settings.grace }}
    {{- end }}
    {{- if regexMatch "(^|[ =])dra:|--driver-name" $checks }}
    - --busy-grace={{ $settings.busyGrace }}
    {{- end }}
    - --explain
    {{- include "plugprobe.kubeletView" $settings | indent 4 }}
    {{- with $settings.restartUnregistered }}
    - --restart-unregistered={{ . }}
    {{- end }}
    {{- range $settings.extraArgs }}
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
{{- $settings := include "plugprobe.settings" . | fromYaml }}
{{- if $settings.enabled }}
  {{- $probes := dict }}
  {{- /*
  Liveness passes during a grace, so start-up asks for readiness. But not where readiness has more
  evidence: a start-up probe restarts too, and would do so for ever over a fault that no restart cures.
  */}}
  {{- $isDeep := or (not (empty $settings.deep)) (regexMatch "[:,]deep=" (prepend $settings.extraArgs $settings.check | join " ")) }}
  {{- $hasView := or $settings.kubeletSockets $settings.podResources $settings.clusterView $settings.asksRegistrar $isDeep }}
  {{- $startup := ternary "liveness" "readiness" $hasView }}
  {{- range $probe, $service := dict "startupProbe" $startup "livenessProbe" "liveness" "readinessProbe" "readiness" }}
    {{- $call := dict "grpc" (dict "port" (int $settings.port) "service" $service) "timeoutSeconds" (int $settings.timeoutSeconds) }}
    {{- $_ := set $probes $probe (merge $call (get $settings $probe)) }}
  {{- end }}
  {{- toYaml $probes }}
{{- end }}
{{- end }}

{{/* Items for the pod's "volumes". */}}
{{- define "plugprobe.volumes" -}}
{{- $settings := include "plugprobe.settings" . | fromYaml }}
{{- if $settings.enabled }}
  {{- include "plugprobe.socketVolumes" $settings }}
{{- end }}
{{- end }}
