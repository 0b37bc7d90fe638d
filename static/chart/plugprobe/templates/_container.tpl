{{/* What the sidecar and the gate share. Each template takes the settings. */}}

{{- define "plugprobe.container" -}}
{{- $image := .image }}
{{- $root := .kubeletRoot -}}
image: {{ if $image.digest }}{{ print $image.repository "@" $image.digest | quote }}{{ else }}{{ print $image.repository ":" $image.tag | quote }}{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- toYaml .resources | nindent 2 }}
securityContext: {{- toYaml .securityContext | nindent 2 }}
{{- if or .folders .extraVolumeMounts }}
volumeMounts:
  {{- range .folders }}
  - name: {{ .name }}
    mountPath: {{ quote .mountPath }}
    readOnly: true
    {{- /* Without propagation, this pod would keep CSI volumes mounted that are staged in there. */}}
    {{- if has .path (list $root (print $root "/plugins") (print $root "/csi-plugins")) }}
    mountPropagation: HostToContainer
    {{- end }}
  {{- end }}
  {{- range .extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "plugprobe.hostVolumes" -}}
{{- range .folders }}
- name: {{ .name }}
  hostPath:
    path: {{ quote .path }}
    type: {{ empty .create | ternary "Directory" "DirectoryOrCreate" }}
{{- end }}
{{- end }}

{{/* Items for "args". */}}
{{- define "plugprobe.kubeletFlags" -}}
{{- if .checksPlugin }}
- {{ print "--kubelet-root=" .kubeletRoot | quote }}
{{- end }}
{{- if .kubeletSockets }}
- --kubelet-sockets=/host/net/unix
{{- end }}
{{- if .podResources }}
- {{ print "--pod-resources=" .kubeletRoot "/pod-resources" | quote }}
{{- end }}
{{- if .clusterView }}
- --cluster-view
{{- end }}
{{- end }}
