# shellcheck shell=bash
# Prints the objects for real-kubelet. Everything tolerates the node's taint, unless it is to be kept away.

kubelet=/var/lib/kubelet
tolerant='tolerations: [{operator: Exists}]'

# [space=NAMESPACE] [kubelet_root=FOLDER] [spec=FIELDS] plugin NAME FOLDER CONTAINER=COMMAND...
# A DaemonSet that mounts that folder of the kubelet's root, and its own under plugins.
plugin() {
  local own=$kubelet/plugins/$1.example.com container
  cat <<END
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: $1, namespace: ${space:-drivers}}
spec:
  selector: {matchLabels: {app: $1}}
  template:
    metadata: {labels: {app: $1}}
    spec: {${spec:-$tolerant, terminationGracePeriodSeconds: 2},
      volumes: [{name: programs, hostPath: {path: /run/programs}}, {name: pods, hostPath: {path: $kubelet/pods}},
        {name: folder, hostPath: {path: ${kubelet_root:-$kubelet}/$2, type: DirectoryOrCreate}},
        {name: own, hostPath: {path: $own, type: DirectoryOrCreate}}],
      containers: [
END
  for container in "${@:3}"; do
    cat <<END
        {name: ${container%%=*}, image: "localhost/busybox:local", command: [sh, -c, '${container#*=}'],
          env: [{name: PATH, value: "/bin:/programs"}],
          volumeMounts: [{name: programs, mountPath: /programs}, {name: folder, mountPath: $kubelet/$2},
            {name: own, mountPath: $own}, {name: pods, mountPath: $kubelet/pods}]},
END
  done
  echo '      ]}'
}

# [attach=true] [registrar=COMMAND] csi_driver NAME [COMMAND]: by default Kubernetes' mock driver, with volumes 1 to 3.
csi_driver() {
  local driver=$1.example.com
  local socket=$kubelet/plugins/$driver/csi.sock
  local real="exec csi-node-driver-registrar --csi-address=$socket --kubelet-registration-path=$socket"
  plugin "$1" plugins_registry "plugin=${2:-exec csi-mock-driver} -driver-name=$driver -socket=$socket" \
    "registrar=${registrar:-$real --plugin-registration-path=$kubelet/plugins_registry}"
  object storage.k8s.io/v1 CSIDriver "$driver" "spec: {attachRequired: ${attach:-false}}"
}

# dra_driver NAME [COMMAND]: with a DeviceClass of the same name.
dra_driver() {
  plugin "$1" plugins_registry "plugin=${2:-exec dra-plugin} -driver-name=$1.example.com -node-name=$NODE_NAME"
  object resource.k8s.io/v1 DeviceClass "$1" "spec: {selectors: [{cel: {expression: \"device.driver == '$1.example.com'\"}}]}"
}

# device_plugin NAME [COMMAND]: four devices of example.com/NAME. It cannot allocate them.
device_plugin() {
  local sockets=$kubelet/device-plugins
  plugin "$1" device-plugins "plugin=${2:-exec device-plugin} -resource=example.com/$1 -socket=$sockets/$1.sock \
    -kubelet-socket=$sockets/kubelet.sock -control-file=$kubelet/plugins/$1.example.com/control"
}

# controller NAME ROLE REPLICAS COMMAND: stands in for the Deployment with a driver's provisioner or attacher.
controller() {
  space=drivers object apps/v1 Deployment "$1-controller" "spec: {replicas: $3, selector: {matchLabels: {app: $1-controller}},
    template: {metadata: {labels: {app: $1-controller}}, spec: {$tolerant,
      containers: [{name: csi-$2, image: 'localhost/busybox:local', command: [sh, -c, '$4']}]}}}"
}

# [space=NAMESPACE] object API_VERSION KIND NAME FIELDS
object() { printf -- '---\n{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s}, %s}\n' "$1" "$2" "$3" "${space:-shop}" "$4"; }

# [image=IMAGE] pod NAME CONTAINER_FIELDS [SPEC_FIELDS]
pod() {
  object v1 Pod "$1" "spec: {$tolerant, terminationGracePeriodSeconds: 1, enableServiceLinks: false,
    containers: [{name: main, image: '${image:-localhost/busybox:local}', imagePullPolicy: Never, $2}], ${3:-}}"
}

# volume_pod NAME SOURCE
volume_pod() { pod "$1" 'volumeMounts: [{name: data, mountPath: /data}]' "volumes: [{name: data, $2}]"; }

claim_spec() { echo "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}, $1}"; }

# claim_pod NAME CLAIM_FIELDS
claim_pod() {
  object v1 PersistentVolumeClaim "$1" "$(claim_spec "$2")"
  volume_pod "$1" "persistentVolumeClaim: {claimName: $1}"
}

# bound_claim NAME VOLUME_FIELDS
bound_claim() {
  object v1 PersistentVolume "pv-$1" "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, claimRef: {namespace: shop, name: $1}, $2}"
  object v1 PersistentVolumeClaim "$1" "$(claim_spec "volumeName: pv-$1")"
}

# csi_pod NAME DRIVER [VOLUME_ID] [VOLUME_FIELDS]
csi_pod() {
  bound_claim "$1" "csi: {driver: $2.example.com, volumeHandle: '${3:-1}'}, ${4:-}"
  volume_pod "$1" "persistentVolumeClaim: {claimName: $1}"
}

# device_pod NAME RESOURCE COUNT [SPEC_FIELDS]
device_pod() { pod "$1" "resources: {limits: {example.com/$2: $3}}" "${4:-}"; }

# dra_pod NAME CLASS [REQUEST_FIELDS]
dra_pod() {
  object resource.k8s.io/v1 ResourceClaimTemplate "$1" \
    "spec: {spec: {devices: {requests: [{name: device, exactly: {deviceClassName: $2, ${3:-}}}]}}}"
  template_pod "$1" "$1"
}

# template_pod NAME TEMPLATE
template_pod() { pod "$1" 'resources: {claims: [{name: device}]}' "resourceClaims: [{name: device, resourceClaimTemplateName: $2}]"; }

plugins() {
  local name folder=$kubelet/plugins/dropped.example.com
  for name in disk removed frozen; do csi_driver "$name"; done
  csi_driver faulty "exec csi-plugin -control-file=$kubelet/plugins/faulty.example.com/control"
  csi_driver crashing 'exit 1;'
  spec='hostPID: false' csi_driver intolerant
  spec="$tolerant, nodeSelector: {storage: fast}" csi_driver selective
  space=limited csi_driver rationed
  space=baseline csi_driver forbidden
  kubelet_root=/var/lib/k0s/kubelet csi_driver astray
  registrar="exec registrar -driver-name=dropped.example.com -socket=$kubelet/plugins_registry/dropped.sock \
    -endpoint=$folder/csi.sock -control-file=$folder/control" csi_driver dropped
  spec="$tolerant, terminationGracePeriodSeconds: 900" csi_driver leaving 'exec sleep inf;'
  for name in block array; do attach=true csi_driver "$name"; done
  controller block attacher 0 'sleep inf'
  controller array attacher 1 'sleep inf'
  controller filer provisioner 1 'exit 1'
  controller pool provisioner 1 'sleep inf'
  for name in filer pool tape; do object storage.k8s.io/v1 StorageClass "$name" "provisioner: $name.example.com"; done

  plugin widget device-plugins "plugin=exec generic-device-plugin --domain=example.com --listen=:0 \
    \"--device={name: widget, groups: [{count: 2, paths: [{path: /dev/null}]}]}\""
  for name in unhealthy refusing; do device_plugin "$name"; done
  device_plugin fpga 'exit 1;'

  dra_driver gpu 'exec dra-plugin -devices=2'
  for name in npu lost gone; do dra_driver "$name"; done
  dra_driver burning 'exec dra-plugin -prepare=fail'
  dra_driver wedged 'exec dra-plugin -prepare=hang'
  dra_driver unborn 'exit 1;'
}

# These must run before the others come.
first_pods() {
  csi_pod running disk
  csi_pod driver-removed removed
  dra_pod dra-driver-removed gone
  device_pod widget-holder widget 2
  dra_pod gpu-holder gpu 'count: 2'
  pod finalizer '' | sed 's/namespace: shop/&, finalizers: [example.com\/backup]/'
}

stuck_pods() {
  volume_pod claim-missing 'persistentVolumeClaim: {claimName: nothing}'
  volume_pod claim-misspelt 'persistentVolumeClaim: {claimName: runnign}'
  claim_pod class-misspelt 'storageClassName: fileer'
  claim_pod no-volume 'storageClassName: ""'
  volume_pod mode-unsupported 'csi: {driver: disk.example.com}'
  volume_pod driver-misspelt 'csi: {driver: dsik.example.com}'
  claim_pod provisioner-absent 'storageClassName: tape'
  claim_pod provisioner-crashing 'storageClassName: filer'
  volume_pod ephemeral "ephemeral: {volumeClaimTemplate: {$(claim_spec 'storageClassName: filer')}}"
  claim_pod provisioner-error 'storageClassName: pool'
  csi_pod other-zone disk 2 'nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
    {key: topology.kubernetes.io/zone, operator: In, values: [west]}]}]}}'
  csi_pod no-attacher block
  csi_pod attacher-error array
  csi_pod not-installed elsewhere
  bound_claim migrated 'awsElasticBlockStore: {volumeID: vol-0123456789abcdef0}'
  volume_pod migrated 'persistentVolumeClaim: {claimName: migrated}'
  csi_pod db-0 intolerant
  csi_pod not-selected selective
  csi_pod quota rationed
  csi_pod pod-security forbidden
  csi_pod driver-crashing crashing
  csi_pod driver-terminating leaving
  csi_pod other-root astray
  csi_pod driver-dropped dropped
  csi_pod mount-error faulty
  csi_pod unknown-volume disk 99

  device_pod widgets-in-use widget 1
  device_pod too-many-widgets widget 3
  device_pod resource-misspelt wigdet 1
  device_pod not-offered tape-robot 1
  device_pod devices-unhealthy unhealthy 1
  device_pod device-plugin-crashing fpga 1
  device_pod allocate-error refusing 1
  device_pod rejected-unhealthy unhealthy 1 "nodeName: $NODE_NAME"
  device_pod rejected-in-use widget 1 "nodeName: $NODE_NAME"

  template_pod template-missing nothing
  dra_pod device-class-misspelt burnign
  dra_pod gpus-in-use gpu
  dra_pod too-many-gpus gpu 'count: 3'
  dra_pod no-device-matches npu "selectors: [{cel: {expression: 'false'}}]"
  dra_pod dra-driver-crashing unborn
  dra_pod dra-driver-dropped lost
  dra_pod prepare-error burning
  dra_pod prepare-hangs wedged

  # No plugin is at fault, though each uses one.
  bound_claim config-map "csi: {driver: disk.example.com, volumeHandle: '3'}"
  pod config-map 'volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]' \
    'volumes: [{name: data, persistentVolumeClaim: {claimName: config-map}}, {name: config, configMap: {name: nothing}}]'
  image=localhost/nothing:1 dra_pod image npu
  pod cpu 'resources: {limits: {cpu: 500, example.com/refusing: 1}}'
  pod app-crashing 'command: ["false"]'
}
