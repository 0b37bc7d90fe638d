apiVersion: apps/v1
kind: DaemonSet
metadata: {name: gpu}
spec:
  selector: {matchLabels: {app: gpu}}
  template:
    metadata: {labels: {app: gpu}}
    spec:
      containers:
      {{- if .Values.domains }}
      - name: domains
        image: localhost/busybox:local
        command: [/programs/dra-plugin, -driver-name=domain.gpu.example.com]
        livenessProbe:
          grpc: {port: 51515, service: liveness}
        volumeMounts: [{name: programs, mountPath: /programs}, {name: kubelet, mountPath: /var/lib/kubelet}]
      {{- end }}
      {{- if .Values.gpus }}
      - name: gpus
        image: localhost/busybox:local
        command: [/programs/dra-plugin, -driver-name=card.gpu.example.com]
        livenessProbe:
          grpc: {port: 51516, service: liveness}
        volumeMounts: [{name: programs, mountPath: /programs}, {name: kubelet, mountPath: /var/lib/kubelet}]
      {{- end }}
      {{- if .Values.devices }}
      - name: devices
        image: localhost/busybox:local
        command: [/programs/device-plugin, -socket=/var/lib/kubelet/device-plugins/vendor-gpu.sock]
        volumeMounts: [{name: programs, mountPath: /programs}, {name: kubelet, mountPath: /var/lib/kubelet}]
      {{- end }}
      volumes:
        - {name: programs, hostPath: {path: /run/programs}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
