//! The kubelet's two calls on one instance of a plugin.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::check::{Call, Manner, Reply};
use crate::model::Address;
use crate::model::reason::{Code, Failure};
use crate::model::text::{excerpt, quoted};
use crate::proto::dra::NodePrepareResourcesResponse;
use crate::proto::registration::PluginInfo;

/// The kubelet gives up on a Prepare after this.
const PREPARE_LIMIT: Duration = Duration::from_secs(45);

const V1: &str = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources";
const V1BETA1: &str = "/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodePrepareResources";
const V1ALPHA: &str = "/v1alpha3.Node/NodePrepareResources";

pub fn get_info(socket: &Path, manner: Manner) -> Call {
    Call::empty(
        Address::Unix(socket.into()),
        "/pluginregistration.Registration/GetInfo",
        manner,
    )
}

/// One registration socket, and how far it has got.
pub struct Attempt {
    pub socket: PathBuf,
    pub standing: Standing,
    pub state: State,
}

/// How surely a socket is the wanted plugin's, and so how much its failure explains.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Stranger,
    /// Its name begins with the driver's.
    Likely,
    /// It has the name that was expected, or was the plugin's last time.
    Usual,
    /// GetInfo said so.
    Identified,
}

pub enum State {
    Identifying(Call),
    /// If that service socket is missing, the same call goes to `fallback`.
    Preparing {
        call: Call,
        fallback: Option<Call>,
        missed: Option<Failure>,
    },
    Passed,
    Failed(Failure),
}

impl Attempt {
    pub fn pending(&self) -> Option<&Call> {
        match &self.state {
            State::Identifying(call) | State::Preparing { call, .. } => Some(call),
            State::Passed | State::Failed(_) => None,
        }
    }

    /// Takes GetInfo's answer. `directory` is the driver's, under the plugins directory.
    pub fn handle_info(&mut self, call: &Call, info: &PluginInfo, driver: &str, directory: &Path) {
        let mismatch = |cause: String| State::Failed(call.failure(Code::Mismatch, cause));
        if info.r#type != "DRAPlugin" || info.name != driver {
            let (kind, name) = (excerpt(&info.r#type), quoted(&excerpt(&info.name)));
            self.state = mismatch(format!(
                "this is {kind} {name}, not DRAPlugin {}",
                quoted(driver)
            ));
            return;
        }
        self.standing = Standing::Identified;
        let Some(method) = prepare_method(&info.supported_versions) else {
            let offered = excerpt(&info.supported_versions.join(", "));
            self.state = mismatch(format!(
                "no known API version among those offered: {offered}"
            ));
            return;
        };
        // The endpoint is a host path, and the plugins directory may be mounted elsewhere.
        let endpoint = Path::new(
            info.endpoint
                .strip_prefix("unix://")
                .unwrap_or(&info.endpoint),
        );
        let (first, second) = match endpoint.file_name() {
            Some(name) => (directory.join(name), endpoint),
            None => (directory.join("dra.sock"), self.socket.as_path()),
        };
        let prepare =
            |path: PathBuf| Call::empty(Address::Unix(path), method, Manner::Queued(PREPARE_LIMIT));
        let fallback = (first.as_os_str() != second.as_os_str()).then(|| prepare(second.into()));
        self.state = State::Preparing {
            call: prepare(first),
            fallback,
            missed: None,
        };
    }

    pub fn handle_prepared(&mut self, reply: Reply) {
        let State::Preparing {
            call,
            fallback,
            missed,
        } = &mut self.state
        else {
            return;
        };
        self.state = match (
            call.decode::<NodePrepareResourcesResponse>(reply),
            fallback.take(),
        ) {
            (Ok(_), _) => State::Passed,
            (Err(failure), Some(call)) if failure.code == Code::Missing => State::Preparing {
                call,
                fallback: None,
                missed: Some(failure),
            },
            // The first place is the one that the operator can mend.
            (Err(failure), _) if failure.code == Code::Missing => {
                State::Failed(missed.take().unwrap_or(failure))
            }
            (Err(failure), _) => State::Failed(failure),
        };
    }
}

fn prepare_method(offered: &[String]) -> Option<&'static str> {
    if offered.is_empty() {
        return Some(V1BETA1);
    }
    offered.iter().find_map(|version| match version.as_str() {
        "v1.DRAPlugin" => Some(V1),
        "v1beta1.DRAPlugin" => Some(V1BETA1),
        "v1alpha3.NodeService" | "1.0.0" => Some(V1ALPHA),
        _ => None,
    })
}
