{{/* An item for the "initContainers" of a pod that needs the driver. No POD_UID: any instance will do. */}}
{{- define "plugprobe.gate" -}}
{{- $settings := include "plugprobe.gateSettings" . | fromYaml -}}
- name: {{ $settings.name | quote }}
  args:
    - wait
    - {{ print $settings.check (empty $settings.deep | ternary "" ",deep=true") | quote }}
    - {{ print "--kubelet-root=" $settings.kubeletRoot | quote }}
    - --timeout={{ int $settings.timeoutSeconds }}s
    {{- include "plugprobe.kubeletView" $settings | indent 4 }}
    {{- range $settings.gateArgs }}
    - {{ quote . }}
    {{- end }}
  {{- if $settings.clusterView }}
  env:
    - name: NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  {{- end }}
  {{- include "plugprobe.container" $settings | nindent 2 }}
{{- end }}

{{/* Items for that pod's "volumes". */}}
{{- define "plugprobe.gateVolumes" -}}
{{- include "plugprobe.socketVolumes" (include "plugprobe.gateSettings" . | fromYaml) }}
{{- end }}

{{/* A name of its own lets one pod wait for one driver and have a sidecar for another. */}}
{{- define "plugprobe.gateSettings" -}}
{{- $settings := include "plugprobe.settings" . | fromYaml }}
{{- set $settings "name" (print $settings.name "-gate") | toYaml }}
{{- end }}
