{{- define "node" }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ .Name }}}
spec:
  selector: {matchLabels: {app: {{ .Name }}}}
  template:
    metadata: {labels: {app: {{ .Name }}}}
    spec:
      containers:
        - name: ebs-plugin
          image: localhost/busybox:local
          command: [/programs/csi-mock-driver, -driver-name=ebs.example.com, -socket=/csi/csi.sock]
          livenessProbe:
            httpGet: {port: 9808, path: /healthz}
          volumeMounts:
            - {name: programs, mountPath: /programs}
            - {name: socket, mountPath: /csi}
        - name: registrar
          image: localhost/busybox:local
          command:
            - /programs/csi-node-driver-registrar
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path={{ .Values.kubeletPath }}/plugins/ebs.example.com/csi.sock
          volumeMounts:
            - {name: programs, mountPath: /programs}
            - {name: socket, mountPath: /csi}
            - {name: registry, mountPath: /registration}
        - name: liveness-probe
          image: example.com/livenessprobe:1.0
          args: [--csi-address=/csi/csi.sock]
          volumeMounts: [{name: socket, mountPath: /csi}]
      imagePullSecrets: []
      volumes:
        - {name: programs, hostPath: {path: /run/programs}}
        - {name: socket, hostPath: {path: {{ .Values.kubeletPath }}/plugins/ebs.example.com/, type: DirectoryOrCreate}}
        - {name: registry, hostPath: {path: {{ .Values.kubeletPath }}/plugins_registry/}}
{{- end }}
