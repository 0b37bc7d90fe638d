{{- define "plugprobe-node.metadata" -}}
metadata:
  name: {{ (first .).Release.Name }}
  namespace: {{ (first .).Release.Namespace }}
  labels: {{ merge dict ((last .).labels | default dict) (include "plugprobe-node.labels" (first .) | fromJson) | toJson }}
{{- end }}

{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "plugprobe-node.metadata" (list . .Values.podMonitor) }}
spec:
  selector:
    matchLabels: {app: {{ quote .Release.Name }}}
  podMetricsEndpoints:
    - port: plugprobe
      # The alerts and the dashboard go by these two labels.
      relabelings:
        - {action: replace, targetLabel: job, replacement: plugprobe-node}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
{{- if and .Values.alerts.kubelet (not .Values.alerts.enabled) }}
  {{- fail "alerts.kubelet needs alerts.enabled=true" }}
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $rules := .Files.Get "files/alerts.yaml" }}
{{- /* Prometheus cannot tell which nodes these values pick, so then it expects a pod only where there has been one. */}}
{{- $isPicky := or ((.Values.affinity).nodeAffinity).requiredDuringSchedulingIgnoredDuringExecution (omit (.Values.nodeSelector | default dict) "kubernetes.io/os") }}
{{- if or $isPicky (not (has (dict "operator" "Exists") (.Values.tolerations | default list))) }}
  {{- $rules = replace `kube_node_info{os_image!~"Windows.*"}` `max_over_time(up{job="plugprobe-node"}[6h])` $rules }}
{{- end }}
{{- $groups := (fromYaml $rules).groups }}
{{- if .Values.alerts.kubelet }}
  {{- $groups = concat $groups (.Files.Get "files/kubelet-alerts.yaml" | fromYaml).groups }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "plugprobe-node.metadata" (list . .Values.alerts) }}
spec: {{- dict "groups" $groups | toYaml | replace "docs/troubleshooting.md" .Values.alerts.runbookUrl | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "plugprobe-node.metadata" (list . .Values.dashboard) }}
data:
  plugprobe-node.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
