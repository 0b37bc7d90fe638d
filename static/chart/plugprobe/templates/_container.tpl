{{/* What the sidecar and the gate share. Each template takes the settings. */}}

{{- define "plugprobe.container" -}}
{{- $image := .image -}}
image: {{ if $image.digest }}{{ print $image.repository "@" $image.digest | quote }}{{ else }}{{ print $image.repository ":" $image.tag | quote }}{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- toYaml .resources | nindent 2 }}
securityContext: {{- toYaml .securityContext | nindent 2 }}
volumeMounts:
  {{- range include "plugprobe.folders" . | fromYamlArray }}
  - name: {{ $.name }}-{{ .name }}
    mountPath: {{ .mountPath | default .path | quote }}
    readOnly: true
    {{- /* Without propagation, this pod would keep CSI volumes mounted that are staged in there. */}}
    {{- if .mayHoldVolumes }}
    mountPropagation: HostToContainer
    {{- end }}
  {{- end }}
{{- end }}

{{- define "plugprobe.socketVolumes" -}}
{{- range include "plugprobe.folders" . | fromYamlArray }}
- name: {{ $.name }}-{{ .name }}
  hostPath:
    path: {{ quote .path }}
    type: {{ .type | default "Directory" }}
{{- end }}
{{- end }}

{{/* Folders and not sockets, since a mounted socket is lost when it is made anew. */}}
{{- define "plugprobe.folders" -}}
- {name: registry, path: {{ print .kubeletRoot "/plugins_registry" | quote }}}
{{- /* Only the driver's own folder: its parent also holds other drivers' sockets and CSI volumes. */}}
- {name: plugin, path: {{ .socketDir | default (print .kubeletRoot "/plugins/" .driver) | clean | quote }}, type: DirectoryOrCreate}
{{- /* A CSI driver's folder often has another name, which only its registrar knows. */}}
{{- if and .asksRegistrar (not .socketDir) }}
- {name: plugins, path: {{ print .kubeletRoot "/plugins" | quote }}, mayHoldVolumes: true}
- {name: csi-plugins, path: {{ print .kubeletRoot "/csi-plugins" | quote }}, mayHoldVolumes: true, type: DirectoryOrCreate}
{{- end }}
{{- /* A socket elsewhere is under one of the mounts above, or out of reach. */}}
{{- with regexFind "^([^=:]+=)?device:(unix:(//)?)?/[^,]*/device-plugins/" .check }}
- {name: devices, path: {{ regexReplaceAll "^[^/]*/+" . "/" | clean | quote }}}
{{- end }}
{{- if .kubeletSockets }}
- {name: sockets, path: /proc/1/net, mountPath: /host/net}
{{- end }}
{{- if .podResources }}
- {name: pod-resources, path: {{ print .kubeletRoot "/pod-resources" | quote }}}
{{- end }}
{{- end }}

{{/* Items for "args". */}}
{{- define "plugprobe.kubeletView" -}}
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
