//! The check of one plugin that discovery has found, or that is required.

use std::cell::RefCell;
use std::rc::Rc;

use super::plugin::{Examiner, Instances, names};
use crate::model::Address;
use crate::model::check::Check;
use crate::model::evidence::{Evidence, Stop, catch, catch_report};
use crate::model::need::{AllSockets, FileIdentity, NewSocketsIdentified, NodeListing};
use crate::model::policy::Policy;
use crate::model::reason::{Code, Failure};
use crate::model::report::{Plugin, Report};

/// In a registry of more sockets than this, one that has never answered waits its turn behind the
/// others, and gets only a second. That bounds our connections, however many are silent.
const CROWD: usize = 64;

/// What discovery knows of the plugins of one name.
#[derive(PartialEq)]
pub struct Subject {
    pub name: Rc<str>,
    pub is_required: bool,
    pub instances: Vec<Instance>,
    /// The type of a required plugin that had this name, and whose sockets are all gone.
    pub lost_type: Option<String>,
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
    /// Shared, so that what it knows of the kubelet outlasts any one check.
    pub examiner: Rc<RefCell<Examiner>>,
}

impl Check for Discovered {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        // Discovery sees this listing first. It replaces this check if the sockets have changed.
        let directories = Rc::clone(&self.examiner.borrow().node.directories);
        let listing = evidence.get(AllSockets(directories))?;
        let report = self.judge(evidence, &listing)?;
        if report.failure().is_some() {
            // A new socket may be this plugin's next instance, under a file name of any shape.
            let _ = catch(evidence.get(NewSocketsIdentified()))?;
        }
        Ok(report)
    }
}

impl Discovered {
    /// One instance that passes is enough. But plugins of two types can share a name without being
    /// instances of each other, so each type must have one.
    fn judge(&self, evidence: &mut dyn Evidence, listing: &NodeListing) -> Result<Report, Stop> {
        let instances = &self.subject.instances;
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
        &self,
        evidence: &mut dyn Evidence,
        listing: &NodeListing,
    ) -> Result<Report, Stop> {
        let Subject {
            name, is_required, ..
        } = &*self.subject;
        let text = match is_required {
            // Discovery is about to remove this check, or to give it a new socket.
            false if !evidence.clock().is_overdue => return Err(Stop::Waiting),
            false => "the plugin is no longer on this node",
            // The listing may have left it out, so try the socket's usual name.
            true if listing.registry.gap.is_some() && !name.contains('*') => {
                let directories = Rc::clone(&self.examiner.borrow().node.directories);
                let socket = directories.registry.join(names::plain(name));
                let instance = Instance {
                    plugin: Rc::new(names::guess(&socket.into(), "")),
                    file: FileIdentity::default(),
                    is_in_registry: true,
                };
                return self.examine(evidence, &instance, false);
            }
            true => "this plugin is required, and has no socket on this node",
        };
        Ok(Failure::new(Code::Missing, text).into())
    }

    /// Its only error is [`Stop::Waiting`].
    fn examine(
        &self,
        evidence: &mut dyn Evidence,
        instance: &Instance,
        is_crowded: bool,
    ) -> Result<Report, Stop> {
        let (examiner, known) = (&mut *self.examiner.borrow_mut(), &instance.plugin);
        let result = if instance.is_in_registry {
            let policy = match is_crowded && known.latency.is_none() {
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
