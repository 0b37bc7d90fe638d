{{- /* Three health services for one driver: its own, a plain sidecar, and the deep sidecar that the kubelet probes. */}}
{{- $deep := dict "driver" .Values.driver "check" .Values.check "values" .Values.plugprobe }}
{{- $plain := dict "driver" .Values.driver "values" (dict "name" "plain" "port" .Values.plainPort) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: driver
spec:
  selector:
    matchLabels: {app: driver}
  template:
    metadata:
      labels: {app: driver}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: plugin
          image: localhost/nvidia-dra-driver:local
          args:
            - --node-name={{ .Values.node }}
            - --healthcheck-port={{ .Values.ownPort }}
            - --image-name=unused
            - --nvidia-cdi-hook-path=/unused
            # From this level on, it logs each Unprepare of a claim that it does not have.
            - -v=2
          volumeMounts:
            - {name: kubelet, mountPath: /var/lib/kubelet}
          {{- include "plugprobe.probes" $deep | nindent 10 }}
        {{- include "plugprobe.sidecar" $deep | nindent 8 }}
        {{- include "plugprobe.sidecar" $plain | nindent 8 }}
      volumes:
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
        {{- include "plugprobe.volumes" $deep | nindent 8 }}
        {{- include "plugprobe.volumes" $plain | nindent 8 }}
