//! `plugins:`: its options, and its own check, which passes if the kubelet's folders can be read.
//! `discovery/` adds a check for each plugin, resource and pod that the node has or should have.

use std::rc::Rc;
use std::time::Duration;

use super::node_config::NodeConfig;
use super::plugin::{DeepSettings, Demands, devices};
use super::settings::{Settings, parse_count};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::need::AllSockets;
use crate::engine::report::Report;
use crate::resource::is_driver_name;
use crate::text::matches_pattern;

/// Which of the node's plugins get a check, and what is asked of each.
#[derive(Default)]
pub struct Selection {
    /// Patterns of names, each with its least count of devices if one was given.
    pub required: Vec<(String, Option<u64>)>,
    excluded: Vec<String>,
    /// Patterns of the CSI drivers that are asked Probe, and of the exceptions.
    with_probe: Vec<String>,
    without_probe: Vec<String>,
    /// The names of the DRA drivers that get the deep check.
    deep: Option<(Vec<String>, DeepSettings)>,
    /// How long a dead socket or a lost resource that no pod could own fails the node. `None` is for ever.
    pub forget: Option<Duration>,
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
            with_probe: settings.all("probe"),
            without_probe: settings.all("skip-probe"),
            deep: Some((deep, DeepSettings::parse(settings, false, node.is_serving)?)),
            forget: settings
                .get("forget")
                .and(Some(settings.duration("forget", Duration::ZERO)?)),
            is_every_socket: false,
        })
    }

    pub fn every_socket() -> Self {
        Self {
            is_every_socket: true,
            // A person has asked, once, so no driver's array is burdened.
            with_probe: vec!["*".into()],
            ..Self::default()
        }
    }

    pub fn requires(&self, name: &str) -> bool {
        (self.required.iter()).any(|(pattern, _)| matches_pattern(pattern, name))
    }

    pub fn excludes(&self, name: &str) -> bool {
        matches_any(&self.excluded, name)
    }

    pub fn deep_drivers(&self) -> &[String] {
        self.deep.as_ref().map_or(&[], |(drivers, _)| drivers)
    }

    pub fn demands(&self, name: &str) -> Demands {
        let required = (self.required.iter()).filter(|(pattern, _)| matches_pattern(pattern, name));
        let deep = self.deep.as_ref();
        let deep = deep.filter(|(drivers, _)| drivers.iter().any(|driver| driver == name));
        Demands {
            is_optional: !self.requires(name),
            least: required.filter_map(|(_, least)| *least).max(),
            deep: deep.map(|(_, settings)| *settings),
            skips_probe: !matches_any(&self.with_probe, name)
                || matches_any(&self.without_probe, name),
        }
    }
}

fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| matches_pattern(pattern, name))
}

pub fn build(_: &Settings<'_>, node: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    Ok(folders(node))
}

pub fn folders(node: &Rc<NodeConfig>) -> Box<dyn Check> {
    Box::new(Folders(Rc::clone(node)))
}

struct Folders(Rc<NodeConfig>);

impl Check for Folders {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let listing = evidence.get(AllSockets(Rc::clone(&self.0.directories)))?;
        for (flag, folder) in &self.0.given_folders {
            devices::require_folder(evidence, flag, folder)?;
        }
        Ok(listing.gap().map_or(Report::SERVING, Report::unknown))
    }
}
