{{- $probe := dict "driver" .Values.driver "check" .Values.check "values" .Values.plugprobe -}}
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
      hostNetwork: {{ (.Values.plugprobe).hostNetwork | default false }}
      tolerations: [{operator: Exists}]
      containers:
        {{- range $name, $command := .Values.commands }}
        - name: {{ $name }}
          image: localhost/busybox:local
          command: {{ print "/programs/" $command | splitList " " | toJson }}
          volumeMounts:
            - {name: programs, mountPath: /programs, readOnly: true}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: HostToContainer}
            # The same folder, under a name that the host may lack.
            - {name: kubelet, mountPath: /var/lib/{{ $.Release.Namespace }}, mountPropagation: HostToContainer}
          {{- if eq $name "plugin" }}
          securityContext: {runAsUser: {{ $.Values.uid | default 0 }}}
          {{- include "plugprobe.probes" $probe | nindent 10 }}
          {{- end }}
        {{- end }}
        {{- include "plugprobe.sidecar" $probe | nindent 8 }}
      volumes:
        - {name: programs, hostPath: {path: /run/programs}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
        {{- include "plugprobe.volumes" $probe | nindent 8 }}
