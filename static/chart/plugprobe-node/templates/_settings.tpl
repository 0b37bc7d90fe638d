{{/* What the values come to, as YAML. */}}
{{- define "plugprobe-node.settings" -}}
{{- $values := .Values }}
{{- if and $values.removeTaint (not $values.require) }}
  {{- fail "removeTaint needs require, as in --set 'require={gpu.example.com}': a new node has no plugins yet, and so none that fail" }}
{{- end }}
{{- if $values.clusterImage }}
  {{- fail "clusterImage is no longer used: name that image in image, as in --set image=IMAGE --set clusterImage=" }}
{{- end }}
{{- if hasKey ($values.podLabels | default dict) "app" }}
  {{- fail "podLabels cannot set app, by which the DaemonSet finds its pods" }}
{{- end }}
{{- $condition := $values.nodeCondition | default (ternary "PluginsReady" "" (not (not $values.fullWatch))) }}
{{- $clusterView := or $values.fullWatch $values.clusterView $values.removeTaint }}
{{- $pluginPods := or $values.fullWatch $values.pluginPods }}
{{- $usesApi := or $condition $clusterView $pluginPods }}

{{- $repository := "localhost/plugprobe" }}
{{- $image := $values.image | default (print $repository ":" .Chart.AppVersion) }}
{{- if $usesApi }}
  {{- $image = regexReplaceAll (print "^" (regexQuoteMeta $repository) ":") $image (print $repository "-cluster:") }}
{{- end -}}

image: {{ quote $image }}
usesApi: {{ not (not $usesApi) }}
kubeletSockets: {{ not (not (or $values.fullWatch $values.kubeletSockets)) }}
clusterView: {{ not (not $clusterView) }}
pluginPods: {{ not (not $pluginPods) }}
condition: {{ quote $condition }}
{{- end }}

{{/* The labels of every object, as JSON. */}}
{{- define "plugprobe-node.labels" -}}
{{ dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/version" .Chart.AppVersion | toJson }}
{{- end }}

{{/* The value "affinity", as JSON, with each of its terms kept off the nodes that run no DaemonSet. */}}
{{- define "plugprobe-node.affinity" -}}
{{- $notFargate := dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate") }}
{{- $notVirtual := dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet") }}
{{- $affinity := .Values.affinity | default dict | deepCopy }}
{{- $terms := (($affinity.nodeAffinity).requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms | default (list dict) }}
{{- range $terms }}
  {{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) (list $notFargate $notVirtual)) }}
{{- end }}
{{- $nodes := set ($affinity.nodeAffinity | default dict) "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- set $affinity "nodeAffinity" $nodes | toJson }}
{{- end }}

{{/* The command that takes a condition of this type, and its ledger, off every Node. */}}
{{- define "plugprobe-node.cleanUp" -}}
{{- $ledger := contains "/" . | ternary (replace "/" ".ledger.plugprobe/" .) (print "ledger.plugprobe/" .) -}}
kubectl get nodes -o name | xargs kubectl patch --subresource=status -p '{"metadata":{"annotations":{"{{ $ledger }}":null}},"status":{"conditions":[{"type":"{{ . }}","$patch":"delete"}]}}'
{{- end }}

{{/* The host's folders that the pod mounts, as a YAML list. It takes the root context and the settings. */}}
{{- define "plugprobe-node.folders" -}}
{{- $values := (first .).Values }}
{{- $root := clean $values.kubeletRoot }}
{{- $registry := print $root "/plugins_registry" }}
{{- $devices := "/var/lib/kubelet/device-plugins" }}
{{- $plugins := print $root "/plugins" }}
{{- $csi := print $root "/csi-plugins" -}}
- {name: registry, path: {{ quote $registry }}}
{{- /* The kubelet keeps this one here, whatever its root. */}}
- {name: device-plugins, path: {{ $devices }}}
- {name: plugins, path: {{ quote $plugins }}, mayHoldVolumes: true}
- {name: csi-plugins, path: {{ quote $csi }}, mayHoldVolumes: true, type: DirectoryOrCreate}
{{- if (last .).kubeletSockets }}
- {name: sockets, path: /proc/1/net, mountPath: /host/net}
{{- end }}
{{- if $values.podResources }}
- {name: pod-resources, path: {{ print $root "/pod-resources" | quote }}}
{{- end }}
{{- $extra := list }}
{{- range $values.extraSocketDirs }}{{ $extra = append $extra (clean .) }}{{ end }}
{{- range $index, $path := without (uniq $extra) $registry $devices $plugins $csi }}
- {name: socket-dir-{{ $index }}, path: {{ quote $path }}, mayHoldVolumes: true, type: DirectoryOrCreate}
{{- end }}
{{- end }}
