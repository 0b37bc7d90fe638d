# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# The HEALTHCHECK of docs/node.md, under a real Docker that keeps to the cluster's namespaces.
folder=/run/$namespace-case
mkdir -p "$folder"/{csi,base,driver}
export DOCKER_HOST=unix://$folder/docker.sock DOCKER_CONFIG=$folder
echo "{\"deprecated-key-path\": \"$folder/key.json\"}" >"$folder/daemon.json"
dockerd --config-file "$folder/daemon.json" --host "$DOCKER_HOST" --storage-driver vfs --containerd /run/containerd/containerd.sock \
  --bridge none --iptables=false --ip-forward=false --ip-masq=false &>/var/log/dockerd.log &
trap 'kill $!' EXIT
eventually "Docker is up" docker version

# This Docker cannot load an OCI archive.
tar -C "$root/dist" -c plugprobe | docker import - "localhost/plugprobe:$version" >/dev/null
cp /run/programs/csi-plugin "$folder/driver"
{
  printf 'FROM scratch\nCOPY csi-plugin /\n'
  grep -E '^(COPY|HEALTHCHECK) ' "$root/docs/node.md"
} >"$folder/driver/Dockerfile"
docker build --quiet --tag driver "$folder/driver" >/dev/null
docker run --detach --name driver --network none --health-interval 1s --volume "$folder/csi:/csi" \
  driver /csi-plugin -socket /csi/csi.sock >/dev/null

health() { docker inspect --format '{{.State.Health.Status}}{{range .State.Health.Log}} {{.ExitCode}}:{{json .Output}}{{end}}' driver; }
eventually "the container is healthy" prints '^healthy' health
rm "$folder/csi/csi.sock"
eventually "it is unhealthy, by exit 1, with the reason" prints '^unhealthy .* 1:"csi: NOT_SERVING: missing: ' health
docker rm --force driver >/dev/null
