{{/* Reads the checks of one container, to find what it must mount. Each template takes the settings. */}}

{{/* The check and those among the arguments, as a YAML list. "paths" are the sockets and files that a check opens. */}}
{{- define "plugprobe.checks" -}}
{{- $words := prepend .args .check | join "\n" }}
{{- $words = regexReplaceAll "--driver-name[=\n]" $words "dra:" }}
{{- /* Its value looks like a check. */}}
{{- $words = regexReplaceAll "--listen\n.*" $words "" }}
{{- range splitList "\n" $words }}
  {{- $check := regexReplaceAll "^[^-=:][^=:]*=" . "" }}
  {{- with $kind := regexFind "^[a-z][a-z-]*:" $check | trimSuffix ":" }}
    {{- $target := regexReplaceAll "^[^:]*:(unix:)?(//)?|,.*" $check "" }}
    {{- $isSocket := and (has $kind (list "csi" "grpc")) (regexMatch "^/|^[^:]*\\.sock" $target) }}
    {{- $paths := or $isSocket (has $kind (list "device" "unix" "file" "status-file")) | ternary (list $target) list }}
    {{- range regexFindAll ",(socket|ca)=[^,]+" $check -1 }}
      {{- $paths = append $paths (regexReplaceAll "^[^=]*=" . "") }}
    {{- end }}
    {{- $usesRegistry := or (has $kind (list "dra" "plugins")) (and (eq $kind "csi") (not $isSocket) (not (contains ":" $target))) }}
- {{ dict "kind" $kind "target" $target "paths" $paths "usesRegistry" $usesRegistry | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
The host's folders that the checks need, as a YAML list that can name one twice. They are folders and not sockets, since
a mounted socket is lost when it is made anew.
*/}}
{{- define "plugprobe.neededFolders" -}}
{{- $root := .kubeletRoot }}
{{- range $place, $check := .checks }}
  {{- $isMain := eq $place 0 }}
  {{- $socketDir := and $isMain $.socketDir (clean $.socketDir) }}
  {{- if .usesRegistry }}
- {name: registry, path: {{ print $root "/plugins_registry" | quote }}}
    {{- if or $socketDir (eq .kind "dra") }}
      {{- /* Only the driver's own folder: its parent also holds other drivers' sockets and CSI volumes. */}}
- {name: plugin, path: {{ $socketDir | default (print $root "/plugins/" (ternary $.driver .target $isMain)) | quote }}, create: true}
    {{- end }}
    {{- /* A CSI driver's folder often has another name, which only its registrar knows. */}}
    {{- if or (eq .kind "plugins") (and (eq .kind "csi") (not $socketDir)) }}
- {name: plugins, path: {{ print $root "/plugins" | quote }}}
- {name: csi-plugins, path: {{ print $root "/csi-plugins" | quote }}, create: true}
    {{- end }}
  {{- end }}
  {{- if eq .kind "plugins" }}
- {name: devices, path: /var/lib/kubelet/device-plugins}
  {{- end }}
  {{- range $path := .paths }}
    {{- $isMounted := false }}
    {{- range $.extraVolumeMounts }}
      {{- $isMounted = or $isMounted (hasPrefix (print (clean .mountPath) "/") (print $path "/")) }}
    {{- end }}
    {{- if $isMounted }}
    {{- else if not (regexMatch "^/.*[^/]/" $path) }}
      {{- fail (printf "plugprobe: nothing can be mounted for %s: give a path that begins with a folder, as in /csi/csi.sock" $path) }}
    {{- else if and $.socketDir (hasPrefix (print (clean $.socketDir) "/") $path) }}
- {name: plugin, path: {{ clean $.socketDir | quote }}, create: true}
    {{- else if $socketDir }}
- {name: plugin, path: {{ quote $socketDir }}, mountPath: {{ dir $path | quote }}, create: true}
    {{- else if hasSuffix "/device-plugins" (dir $path) }}
- {name: devices, path: {{ dir $path | quote }}}
    {{- else if hasPrefix (print $root "/") $path }}
- {name: plugin, path: {{ dir $path | quote }}, create: true}
    {{- else }}
      {{- fail (printf "plugprobe: %s is not under kubeletRoot (%s), so it is not known what to mount: set socketDir to the host's folder that holds it, or mount one of the pod's volumes there with extraVolumeMounts" $path $root) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if .kubeletSockets }}
- {name: sockets, path: /proc/1/net, mountPath: /host/net}
{{- end }}
{{- if .podResources }}
- {name: pod-resources, path: {{ print $root "/pod-resources" | quote }}}
{{- end }}
{{- end }}

{{/* Each of those folders once, with its volume's name and its mount's path. */}}
{{- define "plugprobe.folders" -}}
{{- $folders := list }}
{{- $taken := dict }}
{{- range $place, $folder := include "plugprobe.neededFolders" . | fromYamlArray }}
  {{- $mountPath := .mountPath | default .path }}
  {{- if not (hasKey $taken $mountPath) }}
    {{- $name := print $.name "-" .name }}
    {{- if has $name (values $taken) }}{{ $name = print $name "-" $place }}{{ end }}
    {{- $_ := set $taken $mountPath $name }}
    {{- $folders = append $folders (merge (dict "name" $name "mountPath" $mountPath) .) }}
  {{- end }}
{{- end }}
{{- toYaml $folders }}
{{- end }}
