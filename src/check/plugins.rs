//! `plugins:`: its options, and its own check, which lists the node's sockets. Discovery sees that
//! listing, and gives each plugin a check of its own (`discovered.rs`).

use std::rc::Rc;
use std::time::Duration;

use super::node_config::NodeConfig;
use super::plugin::info_call;
use super::settings::Settings;
use crate::model::check::Check;
use crate::model::evidence::{Evidence, Stop, catch};
use crate::model::need::{AllSockets, Directories, NewSocketsIdentified, Unchecked};
use crate::model::policy::Policy;
use crate::model::report::Report;
use crate::model::text::matches_pattern;

/// Longer than the five minutes for which the kubelet holds back a plugin that keeps crashing.
const DEFAULT_FORGET: Duration = Duration::from_secs(600);

/// Which of the node's plugins get a check.
#[derive(Default)]
pub struct Selection {
    /// Patterns of names.
    pub required: Vec<String>,
    excluded: Vec<String>,
    /// How long the socket of a dead plugin fails the node.
    pub forget: Duration,
    /// For `list`: each socket gets a check of its own, and none is left out.
    pub is_every_socket: bool,
}

impl Selection {
    pub fn parse(settings: &Settings<'_>) -> Result<Self, String> {
        let required = settings.all("require");
        if !settings.target.is_empty() || required.iter().any(String::is_empty) {
            return Err("plugins: takes only options, such as require=NAME or exclude=NAME".into());
        }
        Ok(Self {
            required,
            excluded: settings.all("exclude"),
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
        (self.required.iter()).any(|pattern| matches_pattern(pattern, name))
    }

    pub fn excludes(&self, name: &str) -> bool {
        (self.excluded.iter()).any(|pattern| matches_pattern(pattern, name))
    }
}

pub fn build(_: &Settings<'_>, node: &NodeConfig) -> Result<Box<dyn Check>, String> {
    Ok(list_sockets(node))
}

pub fn list_sockets(node: &NodeConfig) -> Box<dyn Check> {
    Box::new(ListSockets(Rc::clone(&node.directories)))
}

struct ListSockets(Rc<Directories>);

impl Check for ListSockets {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let listing = evidence.get(AllSockets(Rc::clone(&self.0)))?;
        let unchecked = evidence.get(Unchecked())?;
        // These were left out by their file names alone, and may be plugins that do count.
        // Discovery reads the replies.
        for socket in &unchecked.unidentified {
            let _ = evidence.call(&info_call(socket, &Policy::BACKGROUND));
        }
        let _ = catch(evidence.get(NewSocketsIdentified()))?;
        Ok(match listing.gap() {
            Some(gap) => Report::unknown(gap),
            None if unchecked.is_over_limit => {
                Report::unknown("there are over 1,024 plugins; the rest are not checked")
            }
            None => Report::SERVING,
        })
    }
}
