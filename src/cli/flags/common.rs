//! The flags of both builds.

use super::spec::{AnyFlag, CHECKING, FlagSpec, LOOKING, flags};

flags! {
    Flag:
    DriverName("--driver-name", "DRIVER", CHECKING, "DRIVER_NAME", "What to check\nthe same as the check dra:DRIVER"),
    Config("--config", "FILE", CHECKING, "", "read checks and flags from this file, one a line"),
    PodUid("--pod-uid", "UID", CHECKING, "POD_UID", "this pod's UID, to pick its own sockets in a rolling update"),
    NodeName("--node-name", "NAME", LOOKING, "KUBE_NODE_NAME NODE_NAME", "this node's name, for status-file: and the API server"),
    Timeout("--timeout", "TIME", "serve check wait list status", "", "Time\nthe longest wait for a verdict (default 10s; 30s in status)"),
    Interval("--interval", "TIME", "serve wait", "", "run the checks this often, asked or not (default 100ms in wait; in serve 10s with plugins:, else only when asked)"),
    Grace("--grace", "TIME", "serve", "", "liveness ignores a failure shorter than this (default 0)"),
    BusyGrace("--busy-grace", "TIME", "serve", "", "liveness lets a DRA driver be busy this long (default 0)"),
    Deadline("--deadline", "TIME", "wait", "", "give up after this long, with a failure's exit code (default never)"),
    Successes("--successes", "N", "wait", "", "how many passes in a row each check needs (default 1)"),
    HealthcheckPort("--healthcheck-port", "PORT", "serve status", "HEALTHCHECK_PORT", "The server\nits TCP port; 0 for any, negative for none (default 51515, unless --listen is given)"),
    Listen("--listen", "ADDRESS", "serve", "", "listen on HOST:PORT or unix:PATH; repeatable"),
    Explain("--explain", "", "serve", "", "fail a gRPC Check with its reason, which then reaches pod events"),
    Watchdog("--watchdog", "SERVICE", "serve", "", "feed systemd's watchdog while this passes; plugprobe/self always does (default liveness)"),
    Json("--json", "", "check list status", "", "Output\nprint one JSON document"),
    ExitOne("--exit-one", "", "check", "", "exit 1 for any failure, and print the failures first"),
    KubeletRoot("--kubelet-root", "DIR", LOOKING, "KUBELET_ROOT", "The kubelet's directories\nthe kubelet's ROOT, as mounted here (default /var/lib/kubelet)"),
    RegistryDirectory("--kubelet-registrar-directory-path", "DIR", LOOKING, "KUBELET_REGISTRAR_DIRECTORY_PATH", "where plugins register (default ROOT/plugins_registry)"),
    PluginsDirectory("--kubelet-plugins-directory-path", "DIR", LOOKING, "KUBELET_PLUGINS_DIRECTORY_PATH", "where plugins serve (default ROOT/plugins)"),
    DevicePluginsDirectory("--kubelet-device-plugins-directory-path", "DIR", LOOKING, "", "where device plugins serve (default ROOT/device-plugins if it exists, else /var/lib/kubelet/device-plugins)"),
    KubeletSockets("--kubelet-sockets", "FILE", LOOKING, "", "Evidence from the kubelet\nthe host's /proc/1/net/unix, to see whether the kubelet is connected"),
    KubeletVersion("--kubelet-version", "VERSION", LOOKING, "", "such as 1.34; it is also learnt from the Node, and from the kubelet's probes"),
    PodResources("--pod-resources", "DIR", LOOKING, "", "ROOT/pod-resources, to count each resource's healthy devices"),
    RestartUnregistered("--restart-unregistered", "TIME", "serve", "", "fail liveness this long after the kubelet drops a plugin (default never)"),
}

/// The names of the cluster build's flags. The default build has them to say which build takes them.
pub const CLUSTER_FLAG_NAMES: &str = "--cluster-view --plugin-pods --plugin-pod-start --node-condition \
    --condition-grace --remove-taint --agent --agent-grace --node-selector --service-health \
    --nodeport-addresses --api-server --token-file --ca-file --objects";
