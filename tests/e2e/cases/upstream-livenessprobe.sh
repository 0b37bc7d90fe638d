# shellcheck shell=bash disable=SC2154,SC2119 # lib.sh sets the variables; flags are optional
# A CSI driver's pod as most charts have it. Only the image of its livenessprobe is changed.
# shellcheck source=tests/e2e/programs.sh
source "$root/tests/e2e/programs.sh"

install -D /run/programs/livenessprobe /run/livenessprobe-image/livenessprobe
import_folder example.com/livenessprobe:1.0 /run/livenessprobe-image /livenessprobe
kube apply --filename - >/dev/null <<END
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: driver}
spec:
  selector: {matchLabels: {app: driver}}
  template:
    metadata: {labels: {app: driver}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: plugin
          image: localhost/busybox:local
          command: [/programs/${csi_driver// /, }]
          volumeMounts: &mounts
            - {name: programs, mountPath: /programs}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: HostToContainer}
          startupProbe: {httpGet: {port: 9808, path: /healthz}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {port: 9808, path: /healthz}, periodSeconds: 1, timeoutSeconds: 10}
        - {name: registrar, image: "localhost/busybox:local", command: [/programs/${csi_registrar// /, }], volumeMounts: *mounts}
        - name: liveness-probe
          image: example.com/livenessprobe:1.0
          args: [--csi-address=/csi/csi.sock, --health-port=9808, --probe-timeout=3s, --v=2]
          volumeMounts: [{name: socket, mountPath: /csi}]
        # Some charts name the program too.
        - name: by-command
          image: example.com/livenessprobe:1.0
          command: [/livenessprobe, --csi-address=/csi/csi.sock, --health-port=9809]
          volumeMounts: [{name: socket, mountPath: /csi}]
          readinessProbe: {httpGet: {port: 9809, path: /healthz}, periodSeconds: 5, timeoutSeconds: 5}
      volumes:
        - {name: programs, hostPath: {path: /run/programs}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
        - {name: socket, hostPath: {path: $driver_folder}}
END
pod=$(pod_of app=driver)
eventually "the pod is ready with livenessprobe" ready_is "$pod" True

kube set image daemonset/driver {liveness-probe,by-command}"=localhost/plugprobe:$version" >/dev/null
pod=$(pod_of app=driver,pod-template-generation=2)
eventually "the pod is ready with plugprobe" ready_is "$pod" True
use_volume before 1

kill -STOP "$(pid_of "$pod" plugin)"
eventually "the hung driver fails as it did" prints 'Liveness probe failed: .* statuscode: 500' events "$pod"
eventually "the log says why" prints 'timeout: Probe on /csi/csi.sock' log_of "$pod" liveness-probe
eventually "the driver is restarted" restarts_are "$pod" plugin 1
eventually "the pod is ready again" ready_is "$pod" True
use_volume after 2
expect "plugprobe was not restarted" restarts_are "$pod" liveness-probe 0
