//! `status-file:PATH[,enabled=false]`: this node's first entry has `restarted: true`.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::node_config::NodeConfig;
use super::settings::Settings;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::need::{FileAt, Need, StatusEntry, TypedNeed};
use crate::engine::report::Report;
use crate::text::excerpt;
use crate::verdict::{Code, Failure};

mod document;
mod input;
mod outcome;
mod scalar;
mod search;
#[cfg(test)]
mod tests;
mod value;

use outcome::Found;
pub use search::Search;

impl TypedNeed for StatusEntry {
    type Fact = Found;

    fn into_need(self) -> Need {
        Need::StatusEntry(self)
    }
}

pub fn build(settings: &Settings<'_>, node: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let node = if settings.switch("enabled", true)? {
        let name = node.name.clone();
        Some(name.ok_or("it needs --node-name, KUBE_NODE_NAME or NODE_NAME")?)
    } else {
        None
    };
    Ok(Box::new(StatusFile {
        path: settings.target.into(),
        node,
    }))
}

struct StatusFile {
    path: PathBuf,
    /// `None` when the check is switched off.
    node: Option<String>,
}

impl Check for StatusFile {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let Some(node) = &self.node else {
            return Ok(Report::SERVING);
        };
        let version = evidence.get(FileAt(self.path.clone()))?.id;
        let found = evidence.get(StatusEntry(self.path.clone(), version, node.clone()))?;
        Ok(Report::new(
            judge(&self.path, node, (*found).clone()).into(),
        ))
    }
}

/// The two `not-ready` texts are csi-baremetal's, which its users may match on.
fn judge(path: &Path, node: &str, found: Found) -> Result<(), Failure> {
    let (code, text) = match found {
        Ok(Some(entry)) if entry.restarted => return Ok(()),
        Ok(Some(entry)) => {
            let scheduler = excerpt(&entry.scheduler);
            (
                Code::NotReady,
                format!("kube-scheduler {scheduler} is not restarted after patching"),
            )
        }
        Ok(None) => (
            Code::NotReady,
            format!("node {node} is not found in extenders status list"),
        ),
        Err(mut malformed) => {
            malformed.cause = excerpt(&malformed.cause);
            (Code::BadFile, format!("{}: {malformed}", path.display()))
        }
    };
    Err(Failure::new(code, text))
}
