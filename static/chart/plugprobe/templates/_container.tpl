{{/* What the sidecar and the gate share. Both templates take the settings. */}}

{{- define "plugprobe.container" -}}
{{- $image := .image -}}
image: {{ if $image.digest }}{{ print $image.repository "@" $image.digest | quote }}{{ else }}{{ print $image.repository ":" $image.tag | quote }}{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- toYaml .resources | nindent 2 }}
securityContext: {{- toYaml .securityContext | nindent 2 }}
volumeMounts:
  - name: {{ .name }}-registry
    mountPath: {{ print .kubeletRoot "/plugins_registry" | quote }}
    readOnly: true
  - name: {{ .name }}-plugin
    mountPath: {{ print .kubeletRoot "/plugins/" .driver | quote }}
    readOnly: true
{{- end }}

{{/* Only the driver's own folder: its parent also holds other drivers' sockets and CSI volumes. */}}
{{- define "plugprobe.socketVolumes" -}}
- name: {{ .name }}-registry
  hostPath:
    path: {{ print .kubeletRoot "/plugins_registry" | quote }}
    type: Directory
- name: {{ .name }}-plugin
  hostPath:
    path: {{ print .kubeletRoot "/plugins/" .driver | quote }}
    type: DirectoryOrCreate
{{- end }}
