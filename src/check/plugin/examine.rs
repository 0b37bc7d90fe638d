//! One instance of a plugin, from its reply to GetInfo to a report.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::connection::KubeletConnections;
use super::rules::{self, CSI, DRA};
use super::{devices, endpoint};
use crate::check::node_config::NodeConfig;
use crate::model::call::{Call, CallKind, Reply};
use crate::model::evidence::{Evidence, SLOW, Stop, catch, catch_report};
use crate::model::need::{Cluster, KubeletVersion, Topic};
use crate::model::policy::Policy;
use crate::model::reason::{Code, Failure};
use crate::model::report::{Plugin, Report};
use crate::model::text::excerpt;
use crate::model::{Address, RpcStatus};
use crate::proto::csi::ProbeResponse;
use crate::proto::device::DevicePluginOptions;
use crate::proto::dra::NodePrepareResourcesResponse;
use crate::proto::registration::GET_INFO;

/// What the kubelet allows GetInfo.
const INFO_LIMIT: Duration = Duration::from_secs(1);
/// A new connection is not called silent before it has waited this long.
const GREETING_PATIENCE: Duration = Duration::from_millis(400);

pub struct Examiner {
    pub node: NodeConfig,
    kubelet: KubeletConnections,
}

impl Examiner {
    pub fn new(node: &NodeConfig) -> Self {
        Self {
            node: node.clone(),
            kubelet: KubeletConnections::default(),
        }
    }

    /// If we look for the kubelet's connection, one that we kept open would be in the way.
    fn may_keep(&self) -> bool {
        self.node.socket_table.is_none()
    }

    pub fn get_info(
        &self,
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
        Ok(Rc::new(Plugin {
            socket: Rc::clone(socket),
            info: Rc::new(reply.decode(&call)?),
            latency: evidence.latency(),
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
        if plugin.latency.is_some_and(|latency| latency > INFO_LIMIT) {
            let text =
                "the answer took over the 1s that the kubelet allows; give the plugin more CPU";
            let slow = Failure::advisory(Code::Slow, text).during(&info_step(&plugin.socket));
            report.verdict = report.verdict.and(Err(slow));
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
        let service = endpoint::locate(evidence, &self.node.directories, plugin)?;
        match info.r#type.as_str() {
            DRA => self.examine_dra(evidence, plugin, &service),
            CSI => {
                probe_csi(evidence, &Address::Unix(service))?;
                self.ask_cluster(evidence, Topic::CsiNode(info.name.clone()))
            }
            _ => self.examine_device(evidence, &Address::Unix(service), Some((&info.name, 1))),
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
        let reply = match catch(prepare(evidence, &call))? {
            Err(failure) if plugin.info.endpoint.is_empty() && is_unimplemented(&failure) => {
                let cause = "the endpoint is empty, so the kubelet calls Prepare on this socket, \
                    which does not serve it";
                return Err(refused(plugin, cause));
            }
            reply => reply?,
        };
        reply.decode::<NodePrepareResourcesResponse>(&call)?;
        if !suits_every_kubelet
            && let Some(minor) = kubelet_version(evidence)?
            && !rules::release_speaks(minor, method)
        {
            let cause = format!(
                "a 1.{minor} kubelet speaks none of these versions: {}",
                offered()
            );
            return Err(refused(plugin, &cause));
        }
        let report = (self.kubelet).judge(evidence, &self.node, &call, &reply, Some(plugin))?;
        report.and_then(|| {
            self.ask_cluster(evidence, Topic::ResourceSlices(plugin.info.name.clone()))
        })
    }

    /// `wanted` is a resource's name, and how many healthy devices of it the kubelet must have.
    pub fn examine_device(
        &mut self,
        evidence: &mut dyn Evidence,
        address: &Address,
        wanted: Option<(&str, usize)>,
    ) -> Result<Report, Stop> {
        let method = "/v1beta1.DevicePlugin/GetDevicePluginOptions";
        let call = Call::empty(address.clone(), method);
        let reply = evidence.call(&call)?;
        reply.decode::<DevicePluginOptions>(&call)?;
        let report = (self.kubelet).judge(evidence, &self.node, &call, &reply, None)?;
        let (Some(socket), Some((resource, least))) = (&self.node.pod_resources, wanted) else {
            return Ok(report);
        };
        report.and_then(|| {
            let count = devices::judge(evidence, socket, resource, least)?;
            Ok(self.kubelet.excuse_while_starting(count, evidence))
        })
    }

    fn ask_cluster(&self, evidence: &mut dyn Evidence, topic: Topic) -> Result<Report, Stop> {
        if !self.node.has_cluster_view {
            return Ok(Report::SERVING);
        }
        Ok(match catch(evidence.get(Cluster(topic)))? {
            Ok(verdict) => Report::new((*verdict).clone()),
            Err(no_evidence) => Report::unknown(no_evidence.text()),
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

pub fn kubelet_version(evidence: &mut dyn Evidence) -> Result<Option<u32>, Stop> {
    Ok(catch(evidence.get(KubeletVersion()))?.map_or(None, |minor| *minor))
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
