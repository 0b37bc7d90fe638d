//! `plugins:`: every plugin on the node, each as a check of its own. `list` is the same look, with
//! a row for each socket.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::node::Node;
use super::plugin::{DEVICE, Examiner, Instances, names};
use super::settings::Settings;
use crate::model::Address;
use crate::model::check::{Check, Evidence, Plugin, Report, Stop};
use crate::model::evidence::Policy;
use crate::model::reason::{Code, Failure};
use crate::model::text::{matches_pattern, one_line};

/// Longer than the five minutes for which the kubelet holds back a plugin that keeps crashing.
const DEFAULT_FORGET: Duration = Duration::from_secs(600);
const PLUGIN_LIMIT: usize = 1024;
const NAME_LIMIT: usize = 128;

pub fn build(settings: &Settings<'_>, node: &Node) -> Result<Box<dyn Check>, String> {
    let (required, excluded) = (settings.all("require"), settings.all("exclude"));
    if !settings.target.is_empty() || required.iter().any(String::is_empty) {
        return Err("plugins: takes only options, such as require=NAME or exclude=NAME".into());
    }
    Ok(Box::new(Plugins {
        survey: Survey::new(node),
        required,
        excluded,
        forget: settings.duration("forget", DEFAULT_FORGET)?,
    }))
}

/// The check behind `list`.
pub fn every_socket(node: &Node) -> Box<dyn Check> {
    Box::new(Survey::new(node))
}

struct Plugins {
    survey: Survey,
    required: Vec<String>,
    excluded: Vec<String>,
    /// How long a dead plugin's socket fails the node.
    forget: Duration,
}

/// Looks at each socket in the registry and among the device plugins.
struct Survey {
    node: Node,
    examiner: Examiner,
    /// What each registration socket last said, in the order of the listing.
    memory: Vec<Sighting>,
}

#[derive(Clone)]
struct Sighting {
    plugin: Rc<Plugin>,
    /// When somebody last listened on it.
    alive: Option<Instant>,
    /// `None` while a call is outstanding.
    report: Option<Report>,
}

impl Check for Plugins {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let excluded = &self.excluded;
        let mut own = self
            .survey
            .look(evidence, &|name| is_among(excluded, name))?;
        let mut groups: Vec<(String, Instances)> = Vec::new();
        // A socket that has yet to say whose it is may be the next instance of any plugin.
        let mut has_unnamed = false;
        for sighting in &self.survey.memory {
            let name = one_line(&names::of_plugin(&sighting.plugin), NAME_LIMIT);
            has_unnamed |= sighting.report.is_none() && sighting.plugin.info.r#type.is_empty();
            if is_among(excluded, &name) || self.is_leftover(evidence, sighting, &name) {
                continue;
            }
            let place = match groups.binary_search_by(|(known, _)| known.cmp(&name)) {
                Err(_) if groups.len() >= PLUGIN_LIMIT && !is_among(&self.required, &name) => {
                    let text = "there are over 1,024 plugins; the rest are not checked";
                    own.unknown = Some(Failure::new(Code::Unknown, text));
                    continue;
                }
                Err(place) => {
                    groups.insert(place, (name, Instances::default()));
                    place
                }
                Ok(place) => place,
            };
            if let Some((_, instances)) = groups.get_mut(place) {
                instances.add(sighting.report.clone().ok_or(Stop::Waiting));
            }
        }

        let mut is_waiting = has_unnamed;
        let is_present =
            |wanted: &&String| (groups.iter()).any(|(name, _)| matches_pattern(wanted, name));
        for wanted in (self.required.iter()).filter(|wanted| !has_unnamed && !is_present(wanted)) {
            let text = "this plugin is required, and has no socket on this node";
            evidence.publish(wanted, Report::new(Err(Failure::new(Code::Missing, text))));
        }
        for (name, instances) in groups {
            match instances.conclude().and_then(Report::settle) {
                Some(report) if !has_unnamed || !is_dead(&report) => {
                    evidence.publish(&name, report)
                }
                _ => is_waiting = true,
            }
        }
        if is_waiting {
            Err(Stop::Waiting)
        } else {
            Ok(own)
        }
    }
}

impl Plugins {
    /// A socket that nobody has listened on for long was left by a plugin that is not coming back.
    fn is_leftover(&self, evidence: &mut dyn Evidence, sighting: &Sighting, name: &str) -> bool {
        let now = evidence.now();
        sighting.report.as_ref().is_some_and(is_dead)
            && !is_among(&self.required, name)
            && sighting.alive.is_none_or(|time| now >= time + self.forget)
            && !(evidence.socket(&sighting.plugin.socket)).is_ok_and(|(_, age)| age < self.forget)
    }
}

impl Check for Survey {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let own = self.look(evidence, &|_| false)?;
        let mut outcome = Ok(own);
        for Sighting { plugin, report, .. } in &self.memory {
            match report {
                Some(report) => evidence.publish(&plugin.socket.to_string_lossy(), report.clone()),
                None => outcome = Err(Stop::Waiting),
            }
        }
        outcome
    }
}

impl Survey {
    fn new(node: &Node) -> Self {
        Self {
            node: node.clone(),
            examiner: Examiner::new(node),
            memory: Vec::new(),
        }
    }

    /// Brings `memory` up to date, and reports on the directories themselves.
    fn look(
        &mut self,
        evidence: &mut dyn Evidence,
        is_excluded: &dyn Fn(&str) -> bool,
    ) -> Result<Report, Stop> {
        let devices = evidence.listing(&self.node.device_plugins);
        let registry = evidence.listing(&self.node.registry)?;
        let devices = match devices {
            Err(Stop::Failed(failure)) if failure.code == Code::Missing => Rc::default(),
            devices => devices?,
        };
        self.examiner.begin(evidence)?;

        let mut earlier = std::mem::take(&mut self.memory).into_iter().peekable();
        let registered = registry.sockets.iter().map(|socket| (socket, false));
        let others = (devices.sockets.iter()).filter(|socket| !socket.ends_with("kubelet.sock"));
        let mut has_reached_devices = false;
        for (socket, is_device) in registered.chain(others.map(|socket| (socket, true))) {
            // Both lists are in the same order: the registry's sockets, then the devices'.
            has_reached_devices |= is_device;
            let is_before = |old: &Sighting| {
                let was_device = old.plugin.socket.starts_with(&self.node.device_plugins);
                (was_device, old.plugin.socket.as_os_str())
                    < (has_reached_devices, socket.as_os_str())
            };
            while earlier.next_if(is_before).is_some() {}
            let old = earlier.next_if(|old| old.plugin.socket.as_os_str() == socket.as_os_str());
            let mut sighting = old.unwrap_or_else(|| Sighting {
                plugin: Rc::new(names::guess(socket, if is_device { DEVICE } else { "" })),
                alive: None,
                report: None,
            });
            let outcome = self.examine(evidence, socket, is_device, &mut sighting, is_excluded);
            sighting.report = Report::settle(outcome);
            if let Some(report) = &mut sighting.report {
                report.plugin = Some(Rc::clone(&sighting.plugin));
                if !is_dead(report) {
                    sighting.alive = Some(evidence.now());
                }
            }
            self.memory.push(sighting);
        }
        let text = "a directory holds too many files; the rest are not looked at";
        Ok(Report {
            unknown: (registry.is_cut || devices.is_cut).then(|| Failure::new(Code::Unknown, text)),
            ..Report::SERVING
        })
    }

    fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        socket: &Path,
        is_device: bool,
        sighting: &mut Sighting,
        is_excluded: &dyn Fn(&str) -> bool,
    ) -> Result<Report, Stop> {
        if is_excluded(&names::of_plugin(&sighting.plugin)) {
            return Ok(Report::SERVING);
        }
        if is_device {
            let address = Address::Unix(socket.into());
            return self.examiner.examine_device(evidence, &address, None);
        }
        sighting.plugin = self
            .examiner
            .get_info(evidence, socket, Policy::Search, false)?;
        if is_excluded(&sighting.plugin.info.name) {
            return Ok(Report::SERVING);
        }
        self.examiner.examine(evidence, Rc::clone(&sighting.plugin))
    }
}

fn is_among(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| matches_pattern(pattern, name))
}

/// Nobody listens on the plugin's socket.
fn is_dead(report: &Report) -> bool {
    let is_gone = |failure: &Failure| matches!(failure.code, Code::Refused | Code::Missing);
    report.verdict.as_ref().is_err_and(is_gone)
}
