{{- $name := .Release.Name }}
{{- $settings := include "plugprobe-node.settings" . | fromYaml }}
{{- $labels := include "plugprobe-node.labels" . }}
{{- $writes := or $settings.condition .Values.removeTaint }}
{{- /* With any values: an upgrade cannot take an account off a DaemonSet, which keeps it in the field serviceAccount. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
{{- if $settings.usesApi }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}, labels: {{ $labels }}}
rules:
  {{- if $settings.clusterView }}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch]}
  {{- end }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if $settings.pluginPods }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  {{- end }}
  {{- if $writes }}
  {{- /* A Role in "default" would do, but "kubectl apply --namespace" refuses an object of another namespace. */}}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- end }}
  {{- if $settings.condition }}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}
  {{- if .Values.removeTaint }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
{{- end }}
{{- if and $writes .Values.admissionPolicy }}
---
{{ .Files.Get "files/policy.yaml"
  | replace "{app.kubernetes.io/name: plugprobe-node}" "LABELS"
  | replace "plugprobe-node" $name
  | replace "LABELS" $labels
  | replace ":kube-system:" (print ":" .Release.Namespace ":")
  | replace "'PluginsReady'" (squote $settings.condition)
  | replace "'plugprobe/not-ready'" (.Values.removeTaint | default "" | splitList ":" | first | squote) }}
{{- end }}
