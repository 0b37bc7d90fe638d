//! One instance of a plugin, from its answer to GetInfo to a report.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::rules::{self, CSI, DRA};
use super::view::View;
use crate::check::node::Node;
use crate::model::Address;
use crate::model::RpcStatus;
use crate::model::check::{Evidence, Plugin, Report, SLOW, Stop};
use crate::model::evidence::{Call, Policy, Request, Topic};
use crate::model::reason::{Code, Failure};
use crate::model::text::excerpt;
use crate::proto::csi::ProbeResponse;
use crate::proto::device::DevicePluginOptions;
use crate::proto::dra::NodePrepareResourcesResponse;
use crate::proto::registration::{GET_INFO, PluginInfo};

/// What the kubelet allows GetInfo.
const INFO_LIMIT: Duration = Duration::from_secs(1);

/// A new connection that has waited less than this has not had its chance.
const GREETING_PATIENCE: Duration = Duration::from_millis(400);

pub struct Examiner {
    node: Node,
    view: View,
    /// The last answer to GetInfo, as sent and as read. A plugin says the same at every check.
    last_info: (Vec<u8>, Rc<PluginInfo>),
    /// Where an answer's endpoint may be here, once it has been found sound.
    last_places: Option<(Rc<PluginInfo>, Vec<Rc<Path>>)>,
}

impl Examiner {
    pub fn new(node: &Node) -> Self {
        Self {
            node: node.clone(),
            view: View::new(node),
            last_info: Default::default(),
            last_places: None,
        }
    }

    /// Call before any call to a plugin.
    pub fn begin(&self, evidence: &mut dyn Evidence) -> Result<(), Stop> {
        self.view.begin(evidence)
    }

    /// A connection that we keep would be one more to tell from the kubelet's.
    fn may_keep(&self) -> bool {
        self.node.socket_table.is_none()
    }

    pub fn get_info(
        &mut self,
        evidence: &mut dyn Evidence,
        socket: &Rc<Path>,
        policy: Policy,
        may_keep: bool,
    ) -> Result<Rc<Plugin>, Stop> {
        let call = Call {
            may_keep: may_keep && self.may_keep(),
            ..Call::on_socket(socket, GET_INFO, policy)
        };
        let answer = evidence.call(&call)?;
        let reply = answer.reply();
        if reply.message != self.last_info.0 {
            self.last_info = (reply.message.clone(), Rc::new(answer.decode(&call)?));
        }
        Ok(Rc::new(Plugin {
            socket: Rc::clone(socket),
            info: Rc::clone(&self.last_info.1),
            latency: Some(reply.took),
            bound: reply.bound.clone(),
        }))
    }

    /// Fails only by waiting: any other failure is in the report, beside the plugin.
    pub fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        plugin: Rc<Plugin>,
    ) -> Result<Report, Stop> {
        let mut report = Report::settle(self.judge(evidence, &plugin)).ok_or(Stop::Waiting)?;
        if plugin.latency.is_some_and(|latency| latency > INFO_LIMIT) {
            let text =
                "the answer took over the 1s that the kubelet allows; give the plugin more CPU";
            let slow = Failure::advisory(Code::Slow, text).during(&info_call(&plugin.socket));
            report.verdict = report.verdict.and(Err(slow));
        }
        report.plugin = Some(plugin);
        Ok(report)
    }

    fn judge(&mut self, evidence: &mut dyn Evidence, plugin: &Plugin) -> Result<Report, Stop> {
        let info = &plugin.info;
        let places = match &mut self.last_places {
            Some((known, places)) if Rc::ptr_eq(known, info) => places,
            last => {
                if let Some(cause) = rules::refusal(info) {
                    return Err(refused(plugin, &cause));
                }
                let places = places(&self.node, &info.endpoint);
                &last.insert((Rc::clone(info), places)).1
            }
        };
        let service = locate(evidence, places)?.unwrap_or(&plugin.socket).clone();
        match info.r#type.as_str() {
            DRA => self.examine_dra(evidence, plugin, &service),
            CSI => {
                probe_csi(evidence, &Address::Unix(service))?;
                (self.view).add_cluster(evidence, Report::SERVING, Topic::CsiNode, &info.name)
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
        let offered = || excerpt(&plugin.info.supported_versions.join(", "));
        let Some((method, suits_all)) = rules::prepare_method(&plugin.info.supported_versions)
        else {
            let text = format!("no known API version among those offered: {}", offered());
            return Err(
                (Failure::new(Code::Mismatch, text).during(&info_call(&plugin.socket))).into(),
            );
        };
        let call = Call {
            may_keep: self.may_keep(),
            ..Call::on_socket(service, method, Policy::Exclusive)
        };
        let answer = match prepare(evidence, &call) {
            Err(Stop::Failed(failure))
                if plugin.info.endpoint.is_empty()
                    && (failure.rpc_status.as_ref())
                        .is_some_and(|status| status.code == RpcStatus::UNIMPLEMENTED) =>
            {
                let cause = "the endpoint is empty, so the kubelet calls Prepare on this socket, \
                    which does not serve it";
                return Err(refused(plugin, cause));
            }
            answer => answer?,
        };
        answer.decode::<NodePrepareResourcesResponse>(&call)?;
        if !suits_all
            && let Some(minor) = evidence.kubelet_version()?
            && !rules::release_speaks(minor, method)
        {
            let cause = format!(
                "a 1.{minor} kubelet speaks none of these versions: {}",
                offered()
            );
            return Err(refused(plugin, &cause));
        }
        let report = (self.view).connection(evidence, &call, &answer, Some(plugin))?;
        (self.view).add_cluster(evidence, report, Topic::ResourceSlices, &plugin.info.name)
    }

    /// `wanted` is a resource's name, and how many healthy devices of it the kubelet must have.
    pub fn examine_device(
        &mut self,
        evidence: &mut dyn Evidence,
        address: &Address,
        wanted: Option<(&str, usize)>,
    ) -> Result<Report, Stop> {
        let call = Call::empty(
            address.clone(),
            "/v1beta1.DevicePlugin/GetDevicePluginOptions",
        );
        let answer = evidence.call(&call)?;
        answer.decode::<DevicePluginOptions>(&call)?;
        let report = self.view.connection(evidence, &call, &answer, None)?;
        self.view.add_devices(evidence, report, wanted)
    }
}

/// An endpoint is a path on the host, whose kubelet root may be mounted elsewhere here. An empty
/// one has no place: it stands for the registration socket.
fn places(node: &Node, endpoint: &str) -> Vec<Rc<Path>> {
    let (mut places, path) = (Vec::new(), Path::new(endpoint));
    let mounts = [
        (&node.plugins, "plugins"),
        (&node.registry, "plugins_registry"),
        (&node.device_plugins, "device-plugins"),
    ];
    for directory in path.ancestors().skip(1) {
        let name = directory.file_name();
        for (mount, usual) in mounts {
            if name == Some(usual.as_ref()) || (name.is_some() && name == mount.file_name()) {
                places.extend(
                    path.strip_prefix(directory)
                        .map(|rest| mount.join(rest).into()),
                );
            }
        }
    }
    places.extend((!endpoint.is_empty()).then(|| path.into()));
    places.dedup();
    places
}

fn locate<'a>(
    evidence: &mut dyn Evidence,
    places: &'a [Rc<Path>],
) -> Result<Option<&'a Rc<Path>>, Stop> {
    for place in places.iter().filter(|_| places.len() > 1) {
        match evidence.socket(place) {
            Err(Stop::Waiting) => return Err(Stop::Waiting),
            Err(Stop::Failed(failure)) if failure.code == Code::Missing => {}
            _ => return Ok(Some(place)),
        }
    }
    // The first is the one that the operator can mend.
    Ok(places.first())
}

/// A Prepare can wait for long on an old connection, which says nothing of whether the plugin still
/// takes new ones. So that is asked beside it.
fn prepare(evidence: &mut dyn Evidence, call: &Call) -> Result<crate::check::ask::Answer, Stop> {
    let answer = evidence.call(call);
    if evidence.waited() >= SLOW {
        let greeting = Call {
            request: Request::Greeting,
            ..Call::empty(call.address.clone(), "")
        };
        match evidence.call(&greeting) {
            Err(Stop::Failed(failure)) if failure.code != Code::Timeout => {
                return Err(failure.into());
            }
            Err(Stop::Failed(failure)) if evidence.waited() >= GREETING_PATIENCE => {
                return Err(failure.into());
            }
            _ => {}
        }
    }
    answer
}

pub fn probe_csi(evidence: &mut dyn Evidence, address: &Address) -> Result<(), Stop> {
    let call = Call {
        timeout: Some(evidence.timeout()),
        ..Call::empty(address.clone(), "/csi.v1.Identity/Probe")
    };
    match evidence.call(&call)?.decode::<ProbeResponse>(&call)?.ready {
        Some(ready) if !ready.value => {
            Err((Failure::new(Code::NotReady, "the driver is not ready").during(&call)).into())
        }
        _ => Ok(()),
    }
}

/// A restart would give the same answer, so this stays out of liveness.
fn refused(plugin: &Plugin, cause: &str) -> Stop {
    (Failure::advisory(Code::Mismatch, cause).during(&info_call(&plugin.socket))).into()
}

pub fn info_call(socket: &Rc<Path>) -> Call {
    Call::on_socket(socket, GET_INFO, Policy::Plain)
}
