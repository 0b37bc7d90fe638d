{{- if .Values.localService -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ include "plugprobe-node.labels" . }}
spec:
  # On a node with no plugprobe pod a request fails, and never gets another node's verdict.
  internalTrafficPolicy: Local
  selector: {app: {{ quote .Release.Name }}}
  ports:
    - {name: plugprobe, port: {{ int .Values.port }}, targetPort: plugprobe}
{{- end }}
