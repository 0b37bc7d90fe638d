//! Stand-in plugins, and the methods and messages of their protocols.

use std::path::{Path, PathBuf};
use std::{io, thread};

use tonic_health::pb::HealthCheckResponse;
use tonic_health::pb::health_check_response::ServingStatus;

use super::peer::Script;
use super::socket::{Address, Listener, loopback};

pub const DRIVER: &str = "gpu.example.com";
/// Where [`DRIVER`]'s sockets usually are, under the kubelet's root.
pub const REGISTRATION: &str = "plugins_registry/gpu.example.com-reg.sock";
pub const SERVICE: &str = "plugins/gpu.example.com/dra.sock";

pub const GET_INFO: &str = "/pluginregistration.Registration/GetInfo";
pub const PREPARE: &str = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources";
pub const PREPARE_BETA: &str =
    "/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodePrepareResources";
pub const PREPARE_ALPHA: &str = "/v1alpha3.Node/NodePrepareResources";
pub const CSI_INFO: &str = "/csi.v1.Identity/GetPluginInfo";
pub const CSI_PROBE: &str = "/csi.v1.Identity/Probe";
pub const DEVICE_OPTIONS: &str = "/v1beta1.DevicePlugin/GetDevicePluginOptions";
pub const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

const HARMLESS: [&str; 7] = [
    GET_INFO,
    PREPARE,
    PREPARE_BETA,
    PREPARE_ALPHA,
    CSI_INFO,
    CSI_PROBE,
    DEVICE_OPTIONS,
];

#[derive(Clone, prost::Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub endpoint: String,
    #[prost(string, repeated, tag = "4")]
    pub versions: Vec<String>,
}

#[derive(Clone, prost::Message)]
pub struct ProbeResponse {
    #[prost(message, optional, tag = "1")]
    pub ready: Option<bool>,
}

/// Where a registered plugin listens, and what it says of itself.
#[derive(Clone)]
pub struct Layout {
    pub registration: PathBuf,
    pub service: PathBuf,
    pub info: PluginInfo,
}

impl Layout {
    /// A DRA driver with the plain socket names.
    pub fn plain(root: &Path, driver: &str) -> Self {
        Self::named(root, driver, &format!("{driver}-reg.sock"), "dra.sock")
    }

    pub fn named(root: &Path, driver: &str, registration: &str, service: &str) -> Self {
        let service = root.join("plugins").join(driver).join(service);
        Self {
            registration: root.join("plugins_registry").join(registration),
            info: PluginInfo {
                kind: "DRAPlugin".into(),
                name: driver.into(),
                endpoint: service.display().to_string(),
                versions: vec!["v1.DRAPlugin".into(), "v1beta1.DRAPlugin".into()],
            },
            service,
        }
    }

    /// A CSI driver behind its registrar.
    pub fn csi(root: &Path, driver: &str) -> Self {
        let mut layout = Self::named(root, driver, &format!("{driver}-reg.sock"), "csi.sock");
        layout.info.kind = "CSIPlugin".into();
        layout.versions(&["1.0.0"])
    }

    pub fn versions(mut self, versions: &[&str]) -> Self {
        self.info.versions = versions.iter().map(|&version| version.into()).collect();
        self
    }

    pub fn start(&self) -> Plugin {
        let script = Script::answering(GET_INFO, self.info.clone());
        for method in [PREPARE, PREPARE_BETA, PREPARE_ALPHA, CSI_INFO, CSI_PROBE] {
            script.answer(method, ());
        }
        let mut paths = vec![self.service.as_path(), &self.registration];
        paths.dedup();
        Plugin::at(script, &paths)
    }

    /// The body of a plugin's own process: serves until it is killed or its input is closed.
    pub fn run_as_process(&self) {
        let _plugin = self.start();
        println!("plugin is up");
        io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
    }
}

/// Dropping it kills it, and fails the test if any call on it could have had a side effect.
pub struct Plugin {
    script: Script,
    listeners: Vec<Listener>,
}

impl Plugin {
    pub fn at(script: Script, paths: &[&Path]) -> Self {
        let listen = |path: &&Path| script.listen(Address::Unix(path.into()));
        let listeners = paths.iter().map(listen).collect();
        Self { script, listeners }
    }

    pub fn csi(path: &Path, ready: Option<bool>) -> Self {
        let script = Script::answering(CSI_PROBE, ProbeResponse { ready });
        Self::at(script, &[path])
    }

    pub fn device(path: &Path) -> Self {
        Self::at(Script::answering(DEVICE_OPTIONS, ()), &[path])
    }

    /// Its open connections go on answering.
    pub fn stop_listening(&self) {
        self.listeners.iter().for_each(Listener::stop_listening);
    }

    pub fn set_ready(&self, ready: bool) {
        self.answer(CSI_PROBE, ProbeResponse { ready: Some(ready) });
    }

    pub fn close_connections(&self) {
        self.listeners.iter().for_each(Listener::close_connections);
    }
}

impl std::ops::Deref for Plugin {
    type Target = Script;

    fn deref(&self) -> &Script {
        &self.script
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        if thread::panicking() {
            return;
        }
        for call in self.received() {
            let harmless = HARMLESS.contains(&call.method.as_str()) && call.message.is_empty();
            assert!(harmless, "a call with a side effect: {call:?}");
        }
    }
}

/// A gRPC health server on a loopback port.
pub fn health_server(status: ServingStatus) -> (Script, Listener) {
    let script = Script::answering(HEALTH_CHECK, health_response(status));
    let listener = script.listen(loopback());
    (script, listener)
}

pub fn health_response(status: ServingStatus) -> HealthCheckResponse {
    let status = status.into();
    HealthCheckResponse { status }
}
