{{- if .Values.clientImage }}
{{- $probe := dict "driver" (include "example.driver" .) "values" .Values.plugprobe -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-client
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}-client}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-client}
    spec:
      initContainers:
        {{- include "plugprobe.gate" $probe | nindent 8 }}
      containers:
        - name: client
          image: {{ .Values.clientImage }}
      volumes:
        {{- include "plugprobe.gateVolumes" $probe | nindent 8 }}
{{- end }}
