{{- define "example.driver" -}}
{{ .Values.driver | default "gpu.example.com" }}
{{- end }}
