{{- define "plugprobe-node.metadata" -}}
metadata:
  name: {{ (first .).Release.Name }}
  namespace: {{ (first .).Release.Namespace }}
  labels: {{ (last .).labels | default dict | toJson }}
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
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "plugprobe-node.metadata" (list . .Values.alerts) }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "docs/troubleshooting.md" .Values.alerts.runbookUrl | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "plugprobe-node.metadata" (list . .Values.dashboard) }}
data:
  plugprobe-node.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
