{{- $probe := dict "driver" (include "example.driver" .) "values" .Values.plugprobe }}
{{- $kubeletRoot := (.Values.plugprobe).kubeletRoot | default "/var/lib/kubelet" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  # The old pod serves until the new one is ready. Their sockets differ by POD_UID.
  updateStrategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: plugin
          image: {{ .Values.image | default "example.com/dra-driver:1.0" }}
          env:
            - name: DRIVER_NAME
              value: {{ $probe.driver }}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          volumeMounts:
            - {name: registry, mountPath: {{ $kubeletRoot }}/plugins_registry}
            - {name: plugins, mountPath: {{ $kubeletRoot }}/plugins}
          {{- include "plugprobe.probes" $probe | nindent 10 }}
        {{- include "plugprobe.sidecar" $probe | nindent 8 }}
      volumes:
        - {name: registry, hostPath: {path: {{ $kubeletRoot }}/plugins_registry}}
        - {name: plugins, hostPath: {path: {{ $kubeletRoot }}/plugins}}
        {{- include "plugprobe.volumes" $probe | nindent 8 }}
