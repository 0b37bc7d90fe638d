//! `plugins:`: its options, and its own check, which surveys the node's sockets, resources and pods.
//! Discovery sees those facts, and gives each of them a check of its own (`discovered.rs`).

use std::rc::Rc;
use std::time::Duration;

use super::node_config::NodeConfig;
use super::plugin::{DeepSettings, Demands, devices, info_call};
use super::settings::{Settings, parse_count};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::{AllSockets, LeftOut, NewSocketsIdentified, PastOutage, PluginPods};
use crate::engine::policy::Policy;
use crate::engine::report::Report;
use crate::resource::is_driver_name;
use crate::text::matches_pattern;

/// Longer than the five minutes for which the kubelet holds back a plugin that keeps crashing.
const DEFAULT_FORGET: Duration = Duration::from_secs(600);

/// Which of the node's plugins get a check, and what is asked of each.
#[derive(Default)]
pub struct Selection {
    /// Patterns of names, each with its least count of devices if one was given.
    pub required: Vec<(String, Option<u64>)>,
    excluded: Vec<String>,
    without_probe: Vec<String>,
    /// The names of the DRA drivers that get the deep check.
    deep: Option<(Vec<String>, DeepSettings)>,
    /// How long the socket of a dead plugin fails the node.
    pub forget: Duration,
    /// For `list`: each socket gets a check of its own, and none is left out.
    pub is_every_socket: bool,
}

impl Selection {
    pub fn parse(settings: &Settings<'_>, node: &NodeConfig) -> Result<Self, String> {
        let mut required: Vec<(String, _)> = Vec::new();
        for (option, value) in settings.in_order() {
            match (option, required.last_mut()) {
                ("require", _) => required.push((value.into(), None)),
                ("min", Some((_, least))) => *least = Some(parse_count(value)?),
                ("min", None) => Err("min should follow the require=NAME that it is for")?,
                _ => {}
            }
        }
        if !settings.target.is_empty() || required.iter().any(|(name, _)| name.is_empty()) {
            return Err("plugins: takes only options, such as require=NAME or exclude=NAME".into());
        }
        let deep = settings.all("deep");
        let is_switch = |name: &str| matches!(name, "true" | "false" | "liveness");
        if (deep.iter()).any(|name| is_switch(name) || !is_driver_name(name)) {
            return Err("here, deep takes one driver's name, such as deep=gpu.example.com".into());
        }
        Ok(Self {
            required,
            excluded: settings.all("exclude"),
            without_probe: settings.all("skip-probe"),
            deep: Some((deep, DeepSettings::parse(settings, false, node.is_serving)?)),
            forget: settings.duration("forget", DEFAULT_FORGET)?,
            is_every_socket: false,
        })
    }

    pub fn every_socket() -> Self {
        Self {
            is_every_socket: true,
            ..Self::default()
        }
    }

    pub fn requires(&self, name: &str) -> bool {
        (self.required.iter()).any(|(pattern, _)| matches_pattern(pattern, name))
    }

    pub fn excludes(&self, name: &str) -> bool {
        (self.excluded.iter()).any(|pattern| matches_pattern(pattern, name))
    }

    pub fn demands(&self, name: &str) -> Demands {
        let required = (self.required.iter()).filter(|(pattern, _)| matches_pattern(pattern, name));
        let deep = self.deep.as_ref();
        let deep = deep.filter(|(drivers, _)| drivers.iter().any(|driver| driver == name));
        Demands {
            is_optional: !self.requires(name),
            least: required.filter_map(|(_, least)| *least).max(),
            deep: deep.map(|(_, settings)| *settings),
            skips_probe: (self.without_probe.iter()).any(|own| matches_pattern(own, name)),
        }
    }
}

pub fn build(_: &Settings<'_>, node: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    Ok(survey(node, true))
}

/// Without `is_whole_node`, it looks only for sockets.
pub fn survey(node: &Rc<NodeConfig>, is_whole_node: bool) -> Box<dyn Check> {
    Box::new(Survey {
        node: Rc::clone(node),
        is_whole_node,
    })
}

struct Survey {
    node: Rc<NodeConfig>,
    is_whole_node: bool,
}

impl Check for Survey {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let listing = evidence.get(AllSockets(Rc::clone(&self.node.directories)))?;
        let inventory = self.fetch_inventory(evidence);
        let left_out = evidence.get(LeftOut())?;
        // These were left out by their file names alone, and may be plugins that do count.
        // Discovery reads the replies.
        for socket in &left_out.unidentified {
            let _ = evidence.call(&info_call(socket, &Policy::BACKGROUND));
        }
        let _ = catch(evidence.get(NewSocketsIdentified()))?;
        // Only now is it waited for, so that a slow API server holds up none of the above.
        let inventory = inventory?;
        Ok(match listing.gap() {
            Some(gap) => Report::unknown(gap),
            None if left_out.is_over_limit => {
                Report::unknown("there are over 1,024 plugins; the rest are not checked")
            }
            None => inventory,
        })
    }
}

impl Survey {
    /// Fetches what says which plugins the node should have. What cannot be had is unknown.
    fn fetch_inventory(&self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        if !self.is_whole_node {
            return Ok(Report::SERVING);
        }
        // All are asked for before any is waited for.
        let node = &self.node;
        let outage = (node.has_past_outage()).then(|| evidence.get(PastOutage()).map(drop));
        let pods = (node.has_plugin_pods()).then(|| evidence.get(PluginPods()).map(drop));
        let mut report = devices::survey(evidence, node)?;
        for fetched in [outage, pods].into_iter().flatten() {
            if let Err(no_evidence) = catch(fetched)? {
                report = report.and(Report::unknown(no_evidence.text()));
            }
        }
        Ok(report)
    }
}
