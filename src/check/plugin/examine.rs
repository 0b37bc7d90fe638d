//! One instance of a plugin, from its reply to GetInfo to a report.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::connection::{JUST_STARTED, KubeletConnections};
use super::deep::{self, Deep, DeepSettings};
use super::devices::{self, RECOUNTING};
use super::endpoint::{Location, Locator, Sight};
use super::rules::{self, CSI, DRA};
use crate::check::node_config::NodeConfig;
use crate::engine::call::{Call, CallKind, Reply};
use crate::engine::evidence::{Evidence, SLOW, Stop, catch, catch_report};
use crate::engine::policy::Policy;
use crate::engine::report::{KnownBy, Plugin, Report};
use crate::proto::RpcStatus;
use crate::proto::csi::ProbeResponse;
use crate::proto::device::DevicePluginOptions;
use crate::proto::dra::NodePrepareResourcesResponse;
use crate::proto::registration::{GET_INFO, PluginInfo};
use crate::text::excerpt;
use crate::transport::Address;
use crate::verdict::{Code, Failure, Verdict};

/// What the kubelet allows GetInfo.
const INFO_LIMIT: Duration = Duration::from_secs(1);
/// A new connection is not called silent before it has waited this long.
const GREETING_PATIENCE: Duration = Duration::from_millis(400);
/// A kubelet that starts deletes the ResourceSlices, and the drivers make them again in 30 to 60 s.
const REPUBLISHING: Duration = Duration::from_secs(75);

/// What the user has asked of one plugin.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Demands {
    /// Discovery has found it, and nobody requires it.
    pub is_optional: bool,
    /// The least count of its devices, if the user has given one.
    pub least: Option<u64>,
    pub deep: Option<DeepSettings>,
    /// A CSI driver is asked GetPluginInfo, since some answer Probe by calling their storage array.
    pub skips_probe: bool,
}

pub struct Examiner {
    pub node: Rc<NodeConfig>,
    pub demands: Demands,
    /// Shared among discovery's checks, so that it outlasts any one of them.
    kubelet: Rc<RefCell<KubeletConnections>>,
    deep: Option<Deep>,
    locator: Locator,
    /// The last reply to GetInfo. Each evaluation reads it again, and it hardly ever changes.
    last_info: Option<(Rc<Reply>, Rc<PluginInfo>)>,
}

impl Examiner {
    pub fn new(node: &Rc<NodeConfig>, demands: Demands) -> Self {
        Self {
            node: Rc::clone(node),
            demands,
            kubelet: Rc::default(),
            deep: demands.deep.map(Deep::new),
            locator: Locator::default(),
            last_info: None,
        }
    }

    /// An examiner for another plugin, which shares what this one knows of the kubelet.
    pub fn sibling(&self, demands: Demands) -> Self {
        Self {
            kubelet: Rc::clone(&self.kubelet),
            ..Self::new(&self.node, demands)
        }
    }

    /// With `--kubelet-sockets` we keep no connection open, as it would show in the socket table
    /// beside the kubelet's.
    fn may_keep(&self) -> bool {
        self.node.socket_table.is_none()
    }

    pub fn get_info(
        &mut self,
        evidence: &mut dyn Evidence,
        socket: &Rc<Path>,
        policy: &'static Policy,
        may_keep: bool,
    ) -> Result<Rc<Plugin>, Stop> {
        let call = Call {
            may_keep: may_keep && self.may_keep(),
            ..info_call(socket, policy)
        };
        let reply = evidence.call(&call)?;
        self.last_info
            .take_if(|(last, _)| last.message != reply.message);
        let (_, info) = match &mut self.last_info {
            Some(last) => last,
            none => none.insert((Rc::clone(&reply), Rc::new(reply.decode(&call)?))),
        };
        Ok(Rc::new(Plugin {
            socket: Rc::clone(socket),
            info: Rc::clone(info),
            known_by: KnownBy::Answer(evidence.latency().unwrap_or_default()),
            bound: reply.bound.clone(),
        }))
    }

    /// Its only error is [`Stop::Waiting`]. A failure is in the report, which names the plugin.
    pub fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        plugin: Rc<Plugin>,
    ) -> Result<Report, Stop> {
        let mut report = catch_report(self.examine_by_type(evidence, &plugin))?;
        if matches!(plugin.known_by, KnownBy::Answer(took) if took > INFO_LIMIT) {
            let text =
                "the answer took over the 1s that the kubelet allows; give the plugin more CPU";
            let slow = Failure::advisory(Code::Slow, text).during(&info_step(&plugin.socket));
            report = report.and(slow.into());
        }
        Ok(report.of(Some(plugin)))
    }

    fn examine_by_type(
        &mut self,
        evidence: &mut dyn Evidence,
        plugin: &Plugin,
    ) -> Result<Report, Stop> {
        let info = &plugin.info;
        if let Some(cause) = rules::refusal(info) {
            return Err(refused(plugin, &cause));
        }
        let Location { socket, sight } =
            (self.locator).locate(evidence, &self.node.directories, plugin)?;
        if sight == Sight::Blind || (sight == Sight::NoFolder && info.r#type == CSI) {
            return Ok(self.judge_unseen(plugin, &socket, sight));
        }
        match info.r#type.as_str() {
            DRA => self.examine_dra(evidence, plugin, &socket),
            CSI => {
                let address = Address::Unix(socket);
                if self.demands.skips_probe {
                    greet_csi(evidence, address)?;
                } else {
                    probe_csi(evidence, &address)?;
                }
                let Some(view) = self.node.cluster_view() else {
                    return Ok(Report::SERVING);
                };
                view.judge_csi_driver(&info.name, evidence.clock().now)
                    .or_else(|gap| gap.report(evidence))
            }
            _ => self.examine_device(evidence, &Address::Unix(socket), Some(&info.name)),
        }
    }

    /// The endpoint's folder is not here. A restart of the plugin would not mount it.
    fn judge_unseen(&self, plugin: &Plugin, socket: &Path, sight: Sight) -> Report {
        let folder = Path::new(&plugin.info.endpoint).parent().unwrap_or(socket);
        let doubt = if sight == Sight::Blind {
            ""
        } else {
            "if the driver has made it, "
        };
        let text = format!(
            "no such socket: {}; {doubt}mount the host's {} in this pod",
            socket.display(),
            folder.display()
        );
        match self.demands.is_optional && sight == Sight::Blind {
            true => Report::unchecked(&text),
            false => Failure::advisory(Code::Missing, text).into(),
        }
    }

    fn examine_dra(
        &mut self,
        evidence: &mut dyn Evidence,
        plugin: &Plugin,
        service: &Rc<Path>,
    ) -> Result<Report, Stop> {
        let versions = &plugin.info.supported_versions;
        let offered = || excerpt(&versions.join(", "));
        let Some((method, suits_every_kubelet)) = rules::prepare_method(versions) else {
            let text = format!("no known API version among those offered: {}", offered());
            Err(Failure::new(Code::Mismatch, text).during(&info_step(&plugin.socket)))?
        };
        let call = Call {
            may_keep: self.may_keep(),
            ..Call::on_socket(service, method, &Policy::EXCLUSIVE)
        };
        let deep_call = || deep::call(service, rules::unprepare_method(method));
        let reply = prepare(evidence, &call);
        let is_held_up = match &reply {
            Err(Stop::Waiting) => evidence.is_slow(),
            other => matches!(other, Err(Stop::Failed(failure)) if failure.code == Code::Busy),
        };
        if let Some(deep) = self.deep.as_mut().filter(|_| is_held_up)
            && deep::may_hold_up_prepare(evidence, &deep_call())?
        {
            let report = deep.judge(evidence, &deep_call())?;
            return Ok(report.and(Report::unknown("Prepare waits behind the deep call")));
        }
        let reply = match catch(reply)? {
            Err(failure) if plugin.info.endpoint.is_empty() && is_unimplemented(&failure) => {
                let cause = "the endpoint is empty, so the kubelet calls Prepare on this socket, \
                    which does not serve it";
                return Err(refused(plugin, cause));
            }
            reply => reply?,
        };
        reply.decode::<NodePrepareResourcesResponse>(&call)?;
        if !suits_every_kubelet
            && let Some(minor) = self.node.kubelet_version(evidence)?
            && !rules::release_speaks(minor, method)
        {
            let cause = format!(
                "a 1.{minor} kubelet speaks none of these versions: {}",
                offered()
            );
            return Err(refused(plugin, &cause));
        }
        let mut report = self.judge_connection(evidence, &call, &reply, Some(plugin))?;
        if let Some(deep) = &mut self.deep {
            report = report.and_then(|| deep.judge(evidence, &deep_call()))?;
        }
        // Some drivers publish only devices that no single node owns.
        let Some(view) = self
            .node
            .cluster_view()
            .filter(|_| self.demands.least != Some(0))
        else {
            return Ok(report);
        };
        report.and_then(|| {
            let slices =
                view.judge_dra_driver(&plugin.info.name, self.least(), evidence.clock().now);
            let slices = slices.or_else(|gap| gap.report(evidence))?;
            self.excuse_new_kubelet(evidence, slices, REPUBLISHING)
        })
    }

    /// `resource` is the plugin's, if its devices are to be counted.
    pub fn examine_device(
        &mut self,
        evidence: &mut dyn Evidence,
        address: &Address,
        resource: Option<&str>,
    ) -> Result<Report, Stop> {
        let call = device_call(address.clone());
        let reply = evidence.call(&call)?;
        reply.decode::<DevicePluginOptions>(&call)?;
        let report = self.judge_connection(evidence, &call, &reply, None)?;
        match resource {
            Some(name) => report.and_then(|| self.count_devices(evidence, name)),
            None => Ok(report),
        }
    }

    pub fn count_devices(&self, evidence: &mut dyn Evidence, name: &str) -> Result<Report, Stop> {
        let count = devices::judge(evidence, &self.node, name, self.least())?;
        self.excuse_new_kubelet(evidence, count, RECOUNTING)
    }

    /// How many devices are required. `None` for a plugin that nobody requires.
    fn least(&self) -> Option<u64> {
        self.demands
            .least
            .or((!self.demands.is_optional).then_some(1))
    }

    fn judge_connection(
        &self,
        evidence: &mut dyn Evidence,
        call: &Call,
        reply: &Reply,
        dra: Option<&Plugin>,
    ) -> Result<Report, Stop> {
        // Discovery has its own rule for the new socket of a plugin that nobody requires.
        let excuses_new_socket = !self.demands.is_optional;
        (self.kubelet.borrow_mut()).judge(
            evidence,
            &self.node,
            call,
            reply,
            dra,
            excuses_new_socket,
        )
    }

    /// Makes a failure unknown if the kubelet started less than `time` ago. The socket table shows
    /// that, and so does the age of the socket that the kubelet makes in `device-plugins`.
    fn excuse_new_kubelet(
        &self,
        evidence: &mut dyn Evidence,
        report: Report,
        time: Duration,
    ) -> Result<Report, Stop> {
        if report.failure().is_none() {
            return Ok(report);
        }
        let mut is_new = (self.kubelet.borrow()).has_restarted_within(time, evidence.clock().now);
        for directory in &self.node.directories.device_plugins {
            let socket = catch(evidence.socket(&directory.join("kubelet.sock").into()))?;
            is_new |= socket.is_ok_and(|socket| socket.age < time);
        }
        Ok(match (is_new, self.demands.is_optional) {
            (false, _) => report,
            (true, false) => Report::unknown(JUST_STARTED),
            (true, true) => report.excuse(Verdict::unknown(JUST_STARTED)),
        })
    }
}

/// A Prepare can wait for long on a connection that is already open. That says nothing of whether
/// the plugin still takes new connections, so a slow Prepare has a new one tried beside it.
fn prepare(evidence: &mut dyn Evidence, call: &Call) -> Result<Rc<Reply>, Stop> {
    let reply = evidence.call(call);
    let has_ended = match &reply {
        Err(Stop::Failed(failure)) => !matches!(failure.code, Code::Busy | Code::Timeout),
        other => other.is_ok(),
    };
    if has_ended || evidence.latency() < Some(SLOW) {
        return reply;
    }
    match evidence.call(&Call::new(call.address.clone(), CallKind::Greeting)) {
        Err(Stop::Failed(failure))
            if failure.code != Code::Timeout || evidence.latency() >= Some(GREETING_PATIENCE) =>
        {
            Err(failure.into())
        }
        _ => reply,
    }
}

pub fn probe_csi(evidence: &mut dyn Evidence, address: &Address) -> Result<(), Stop> {
    let call = Call {
        timeout: Some(evidence.clock().timeout),
        ..Call::empty(address.clone(), "/csi.v1.Identity/Probe")
    };
    let ProbeResponse { ready } = evidence.call(&call)?.decode(&call)?;
    if ready.is_some_and(|ready| !ready.value) {
        Err(Failure::new(Code::NotReady, "the driver is not ready").during(&call))?;
    }
    Ok(())
}

/// Shows that the driver answers, by a call that it can answer from memory.
fn greet_csi(evidence: &mut dyn Evidence, address: Address) -> Result<(), Stop> {
    let call = Call::empty(address, "/csi.v1.Identity/GetPluginInfo");
    evidence.call(&call).map(drop)
}

pub fn device_call(address: Address) -> Call {
    Call::empty(address, "/v1beta1.DevicePlugin/GetDevicePluginOptions")
}

fn is_unimplemented(failure: &Failure) -> bool {
    (failure.rpc_status.as_ref()).is_some_and(|status| status.code == RpcStatus::UNIMPLEMENTED)
}

/// The kubelet refuses this plugin. A restart would not change that, so liveness is spared.
fn refused(plugin: &Plugin, cause: &str) -> Stop {
    (Failure::advisory(Code::Mismatch, cause).during(&info_step(&plugin.socket))).into()
}

pub fn info_call(socket: &Rc<Path>, policy: &'static Policy) -> Call {
    Call::on_socket(socket, GET_INFO, policy)
}

/// GetInfo, for a reason to name.
pub fn info_step(socket: &Rc<Path>) -> Call {
    info_call(socket, &Policy::PLAIN)
}
