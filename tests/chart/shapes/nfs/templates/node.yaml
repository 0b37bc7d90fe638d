apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nfs}
spec:
  selector: {matchLabels: {app: nfs}}
  template:
    metadata: {labels: {app: nfs}}
    spec:
      hostNetwork: true
      containers:
        - name: liveness-probe
          image: example.com/livenessprobe:1.0
          args: [--csi-address=/csi/csi.sock, --health-port=29653]
          volumeMounts: [{name: socket, mountPath: /csi}]
        - name: registrar
          image: localhost/busybox:local
          command:
            - /programs/csi-node-driver-registrar
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/csi-nfsplugin/csi.sock
          volumeMounts:
            - {name: programs, mountPath: /programs}
            - {name: socket, mountPath: /csi}
            - {name: registry, mountPath: /registration}
        - name: nfs
          image: localhost/busybox:local
          command: [/programs/csi-mock-driver, -driver-name=nfs.example.com, -socket=/csi/csi.sock]
          livenessProbe:
            httpGet: {port: 29653, path: /healthz}
          volumeMounts:
            - {name: programs, mountPath: /programs}
            - {name: socket, mountPath: /csi}
      volumes:
        - {name: programs, hostPath: {path: /run/programs}}
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/csi-nfsplugin, type: DirectoryOrCreate}}
        - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
