//! The check of one plugin, resource or plugin's pod that discovery has found, or that is required.

use std::rc::Rc;
use std::time::Instant;

use super::plugin::{Examiner, Instances, names, pods};
use crate::duration::rounded;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop, catch, catch_report};
use crate::engine::inventory::CAN_ASK_CLUSTER;
use crate::engine::need::{AllSockets, NewSocketsIdentified, NodeListing, PluginPods};
use crate::engine::policy::Policy;
use crate::engine::report::{Plugin, Report};
use crate::sys::file::FileIdentity;
use crate::transport::Address;
use crate::verdict::{Code, Failure};

/// In a registry of more sockets than this, one that has never answered waits its turn behind the
/// others, and gets only a second. That bounds our connections, however many are silent.
const CROWD: usize = 64;

/// The name of a pod's check is this, and then `NAMESPACE/NAME`.
pub const POD_PREFIX: &str = "pod/";

/// What discovery knows of one name.
#[derive(Default, PartialEq)]
pub struct Subject {
    pub name: Rc<str>,
    pub kind: SubjectKind,
    pub instances: Vec<Instance>,
    /// The type of a required plugin that had this name, and whose sockets are all gone.
    pub lost_type: Option<String>,
    /// For a required plugin with no socket: its last instance, and when that was last listed.
    pub last_seen: Option<(Rc<Plugin>, Instant)>,
}

/// What a subject is judged by if it has no socket.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SubjectKind {
    #[default]
    Plugin,
    Resource,
    Pod,
}

#[derive(Clone, PartialEq)]
pub struct Instance {
    /// As it answered GetInfo, or else as its socket's name gives it.
    pub plugin: Rc<Plugin>,
    pub file: FileIdentity,
    /// If not, it is in `device-plugins`.
    pub is_in_registry: bool,
}

pub struct Discovered {
    pub subject: Rc<Subject>,
    pub examiner: Examiner,
}

impl Check for Discovered {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        if CAN_ASK_CLUSTER && self.subject.kind == SubjectKind::Pod {
            return judge_pod(evidence, &self.subject.name);
        }
        // Discovery sees this listing first. It replaces this check if the sockets have changed.
        let listing = evidence.get(AllSockets(Rc::clone(&self.examiner.node.directories)))?;
        let report = self.judge(evidence, &listing)?;
        if report.failure().is_some() {
            // A new socket may be this plugin's next instance, under a file name of any shape.
            let _ = catch(evidence.get(NewSocketsIdentified()))?;
        }
        if self.examiner.node.has_plugin_pods()
            && let Ok(pods) = catch(evidence.get(PluginPods()))?
        {
            let is_of_devices = self.subject.kind == SubjectKind::Resource
                || self.subject.instances.iter().any(|own| !own.is_in_registry);
            return Ok(pods::name_owner(&pods, report, is_of_devices));
        }
        Ok(report)
    }
}

fn judge_pod(evidence: &mut dyn Evidence, check: &str) -> Result<Report, Stop> {
    let pods = match catch(evidence.get(PluginPods()))? {
        Ok(pods) => pods,
        Err(no_evidence) => return Ok(Report::unknown(no_evidence.text())),
    };
    let name = check.strip_prefix(POD_PREFIX);
    // If the pod has gone, discovery removes this check.
    let pod = pods.iter().find(|pod| Some(&*pod.name) == name);
    Ok(pod.map_or(Report::SERVING, |pod| Report {
        pod: Some(Rc::clone(&pod.name)),
        ..pod.report.clone()
    }))
}

impl Discovered {
    /// One instance that passes is enough. But plugins of two types can share a name without being
    /// instances of each other, so each type must have one.
    fn judge(
        &mut self,
        evidence: &mut dyn Evidence,
        listing: &NodeListing,
    ) -> Result<Report, Stop> {
        let subject = Rc::clone(&self.subject);
        let instances = &subject.instances;
        if instances.is_empty() {
            return self.judge_absence(evidence, listing);
        }
        let is_crowded = listing.registry.sockets.len() > CROWD;
        let examine = |instance| self.examine(evidence, instance, is_crowded).ok();
        let reports: Vec<Option<Report>> = instances.iter().map(examine).collect();
        let mut total = Report::SERVING;
        for typical in instances {
            let mut peers = Instances::default();
            for (other, report) in instances.iter().zip(&reports) {
                if typical.may_share_type(other) {
                    peers.add(report.clone().ok_or(Stop::Waiting));
                }
            }
            total = total.and(peers.conclude().unwrap_or(Err(Stop::Waiting))?);
        }
        let answering = reports.iter().flatten().flat_map(|report| &report.plugin);
        let is_lost = |lost: &&String| answering.clone().all(|own| own.info.r#type != **lost);
        if let Some(lost) = self.subject.lost_type.as_ref().filter(is_lost) {
            let text = format!("the {lost} of this name is required, and has no socket any more");
            total = total.and(Failure::new(Code::Missing, text).into());
        }
        Ok(total)
    }

    fn judge_absence(
        &mut self,
        evidence: &mut dyn Evidence,
        listing: &NodeListing,
    ) -> Result<Report, Stop> {
        let (subject, clock) = (Rc::clone(&self.subject), evidence.clock());
        let (name, node) = (&subject.name, &self.examiner.node);
        if subject.kind == SubjectKind::Resource && node.can_count_devices() {
            return self.examiner.count_devices(evidence, name);
        }
        if self.examiner.demands.is_optional {
            // Discovery is about to remove this check, or to give it a new socket.
            let gone = Failure::new(Code::Missing, "the plugin is no longer on this node");
            return clock.is_overdue.then(|| gone.into()).ok_or(Stop::Waiting);
        }
        // The listing may have left it out, so try the socket's usual name.
        if listing.registry.gap.is_some() && !name.contains('*') {
            let socket = node.directories.registry.join(names::plain(name));
            let instance = Instance {
                plugin: Rc::new(names::guess(&socket.into(), "")),
                file: FileIdentity::default(),
                is_in_registry: true,
            };
            return self.examine(evidence, &instance, false);
        }
        let history = match &subject.last_seen {
            Some((_, time)) => {
                let ago = rounded(clock.now.saturating_duration_since(*time));
                format!("it was last seen {ago} ago")
            }
            None if name.contains('/') && !node.can_count_devices() => {
                "to require a resource by its name, give --cluster-view or --pod-resources".into()
            }
            None => "it has not been seen since plugprobe started".into(),
        };
        let text = format!("this plugin is required, and has no socket on this node; {history}");
        let plugin = (subject.last_seen.as_ref()).map(|(plugin, _)| Rc::clone(plugin));
        Ok(Report::from(Failure::new(Code::Missing, text)).of(plugin))
    }

    /// Its only error is [`Stop::Waiting`].
    fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        instance: &Instance,
        is_crowded: bool,
    ) -> Result<Report, Stop> {
        let (examiner, known) = (&mut self.examiner, &instance.plugin);
        let result = if instance.is_in_registry {
            let policy = match is_crowded && !known.has_answered() {
                true => &Policy::SEARCH,
                false => &Policy::PLAIN,
            };
            let plugin = examiner.get_info(evidence, &known.socket, policy, false);
            plugin.and_then(|plugin| examiner.examine(evidence, plugin))
        } else {
            examiner.examine_device(evidence, &Address::Unix(Rc::clone(&known.socket)), None)
        };
        Ok(catch_report(result)?.of(Some(Rc::clone(known))))
    }
}

impl Instance {
    /// Empty for a socket in the registry that has never answered.
    pub fn plugin_type(&self) -> &str {
        &self.plugin.info.r#type
    }

    /// A socket that has never answered may be an instance of any plugin in the registry.
    fn may_share_type(&self, other: &Self) -> bool {
        self.plugin_type() == other.plugin_type()
            || (self.is_in_registry
                && other.is_in_registry
                && (self.plugin_type().is_empty() || other.plugin_type().is_empty()))
    }
}
