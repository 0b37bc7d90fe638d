{{/* An item for the "initContainers" of a pod that needs the driver. No POD_UID: any instance will do. */}}
{{- define "plugprobe.gate" -}}
{{- $settings := include "plugprobe.gateSettings" . | fromYaml -}}
- name: {{ $settings.name | quote }}
  args:
    - wait
    - {{ print $settings.check (empty $settings.deep | ternary "" ",deep=true") | quote }}
    - --timeout={{ int $settings.timeoutSeconds }}s
    {{- /* After a run this long the kubelet forgets its back-off, and so starts the gate again within seconds. */}}
    {{- if not (contains "--deadline" (join " " $settings.args)) }}
    - --deadline=10m
    {{- end }}
    {{- include "plugprobe.kubeletFlags" $settings | indent 4 }}
    {{- range $settings.args }}
    - {{ quote . }}
    {{- end }}
  env:
    - name: NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  {{- include "plugprobe.container" $settings | nindent 2 }}
{{- end }}

{{/* Items for that pod's "volumes". */}}
{{- define "plugprobe.gateVolumes" -}}
{{- include "plugprobe.hostVolumes" (include "plugprobe.gateSettings" . | fromYaml) }}
{{- end }}

{{/* A name of its own lets one pod wait for one driver and have a sidecar for another. */}}
{{- define "plugprobe.gateSettings" -}}
{{- $settings := include "plugprobe.settings" . | fromYaml }}
{{- $_ := set $settings "name" (print $settings.name "-gate") }}
{{- include "plugprobe.fitToChecks" (set $settings "args" $settings.gateArgs) }}
{{- $mayMeetDra := or (has "dra" $settings.kinds) (has "plugins" $settings.kinds) }}
{{- if and $settings.kubeletSockets $mayMeetDra (not (contains "--kubelet-version" (join " " $settings.args))) }}
  {{- fail "plugprobe: a gate with kubeletSockets must be told the kubelet's version, since a kubelet before 1.34 keeps no connection to a DRA plugin: add that of your oldest node to gateArgs, as in --kubelet-version=1.33" }}
{{- end }}
{{- toYaml $settings }}
{{- end }}
