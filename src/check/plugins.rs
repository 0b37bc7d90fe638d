//! `plugins:`: every plugin on the node, each as a check of its own.

use std::time::Duration;

use super::node::Node;
use super::plugin::{CSI, DEVICE, DRA, Instances, names};
use super::settings::Settings;
use super::survey::{Sighting, Survey};
use crate::model::check::{Check, Evidence, Plugin, Report, Stop};
use crate::model::reason::{Code, Failure};
use crate::model::text::{matches_pattern, one_line};

/// Longer than the five minutes for which the kubelet holds back a plugin that keeps crashing.
const DEFAULT_FORGET: Duration = Duration::from_secs(600);
/// A socket has the kubelet's second to say whose it is. Until then it may be the next instance of
/// any plugin, so none is called dead or gone.
const INTRODUCTION: Duration = Duration::from_secs(1);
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

struct Plugins {
    survey: Survey,
    required: Vec<String>,
    excluded: Vec<String>,
    /// How long a dead plugin's socket fails the node.
    forget: Duration,
}

/// The sockets of one name, in the order of the names.
type Groups<'a> = Vec<(String, Vec<&'a Sighting>)>;

impl Check for Plugins {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let (focus, excluded) = (evidence.focus(), &self.excluded);
        let is_sought = |name: &str| focus.as_ref().is_none_or(|own| matches_pattern(own, name));
        let is_wanted = |plugin: &Plugin| {
            (focus.is_none() && excluded.is_empty()) || {
                let name = name_of(plugin);
                !is_among(excluded, &name) && (is_sought(&name) || plugin.info.r#type.is_empty())
            }
        };
        let mut own = self.survey.look(evidence, &is_wanted)?;
        let is_cut = own.unknown.is_some();

        let (mut groups, mut leftovers) = (Groups::new(), Vec::new());
        let mut is_unsure = false;
        for sighting in (self.survey.sightings.iter()).filter(|one| is_wanted(&one.plugin)) {
            is_unsure |= sighting.report.is_none() && sighting.plugin.info.r#type.is_empty();
            let name = name_of(&sighting.plugin);
            if !is_sought(&name) {
                continue;
            }
            if self.is_leftover(evidence, sighting) {
                leftovers.push((name, sighting));
            } else if groups.len() < PLUGIN_LIMIT || is_among(&self.required, &name) {
                add(&mut groups, name, sighting);
            } else {
                let text = "there are over 1,024 plugins; the rest are not checked";
                own.unknown = Some(Failure::new(Code::Unknown, text));
            }
        }
        is_unsure &= evidence.age() < INTRODUCTION;

        let mut absent = Vec::new();
        for wanted in self.required.iter().filter(|wanted| is_sought(wanted)) {
            if !(groups.iter()).any(|(name, _)| matches_pattern(wanted, name)) {
                match leftovers
                    .iter()
                    .find(|(name, _)| matches_pattern(wanted, name))
                {
                    Some((name, leftover)) => add(&mut groups, name.clone(), leftover),
                    None => absent.push(wanted),
                }
            }
        }
        let (mut is_waiting, has_found) = (false, !groups.is_empty());
        let mut publish = |evidence: &mut dyn Evidence, name: &str, report: Option<Report>| {
            is_waiting |= report.is_none();
            evidence.publish(name, report);
        };
        for (name, sightings) in groups {
            let is_dead = sightings.iter().all(|sighting| sighting.is_stale);
            publish(
                evidence,
                &name,
                judge(&sightings).filter(|_| !(is_dead && is_unsure)),
            );
        }
        for wanted in absent {
            let text = "this plugin is required, and has no socket on this node";
            let report = match is_cut && !wanted.contains('*') {
                true => self.survey.try_usual_name(evidence, wanted),
                false => Some(Report::new(Err(Failure::new(Code::Missing, text)))),
            };
            publish(evidence, wanted, report.filter(|_| !is_unsure));
        }
        if !is_unsure {
            evidence.publish_no_others();
        }
        if is_waiting || (is_unsure && !has_found) {
            Err(Stop::Waiting)
        } else {
            Ok(own)
        }
    }
}

impl Plugins {
    /// A socket that nobody has listened on for long was left by a plugin that is not coming back.
    fn is_leftover(&self, evidence: &mut dyn Evidence, sighting: &Sighting) -> bool {
        sighting.is_stale
            && (sighting.alive).is_none_or(|time| evidence.now() >= time + self.forget)
            && !(evidence.socket(&sighting.plugin.socket)).is_ok_and(|(_, age)| age < self.forget)
    }
}

fn add<'a>(groups: &mut Groups<'a>, name: String, sighting: &'a Sighting) {
    let place = groups.partition_point(|(known, _)| *known < name);
    match groups.get_mut(place).filter(|(known, _)| *known == name) {
        Some((_, sightings)) => sightings.push(sighting),
        None => groups.insert(place, (name, vec![sighting])),
    }
}

/// One instance that passes is enough. But plugins of two types are not instances of each other, so
/// each type must pass. A socket that has never answered counts as any type's.
fn judge(sightings: &[&Sighting]) -> Option<Report> {
    let mut worst: Option<Report> = None;
    for kind in [DRA, CSI, DEVICE] {
        let is_of = |sighting: &&Sighting| sighting.plugin.info.r#type == kind;
        // With no type that the kubelet knows, the last turn judges them.
        if !sightings.iter().any(is_of) && (kind != DEVICE || worst.is_some()) {
            continue;
        }
        let mut instances = Instances::default();
        for other in sightings {
            if is_of(other) || ![DRA, CSI, DEVICE].contains(&&*other.plugin.info.r#type) {
                instances.add(other.report.clone().ok_or(Stop::Waiting));
            }
        }
        let report = Report::settle(instances.conclude()?)?;
        let is_clean = report.verdict.is_ok() && report.unknown.is_none();
        worst = worst
            .filter(|worst| worst.verdict.is_err() || (is_clean && worst.unknown.is_some()))
            .or(Some(report));
    }
    worst
}

fn name_of(plugin: &Plugin) -> String {
    one_line(&names::of_plugin(plugin), NAME_LIMIT)
}

fn is_among(patterns: &[String], name: &str) -> bool {
    (patterns.iter()).any(|pattern| matches_pattern(pattern, name))
}
