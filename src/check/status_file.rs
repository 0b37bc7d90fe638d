//! `status-file:PATH[,enabled=false]`: this node's first entry has `restarted: true`.

use std::path::PathBuf;
use std::task::Poll;

use super::status_list::{Entry, Malformed, Search};
use super::{Call, Check, Input, Node, Step, split_option};
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text::{excerpt, quoted};

pub fn build(text: &str, node: &Node) -> Result<Box<dyn Check>, String> {
    let (path, enabled) = split_option(text, Some("enabled"))?;
    let node = match enabled {
        None | Some("true") => Some(
            node.name
                .clone()
                .ok_or("it needs --node-name, KUBE_NODE_NAME or NODE_NAME")?,
        ),
        Some("false") => None,
        Some(other) => return Err(format!("enabled is true or false, not {}", quoted(other))),
    };
    Ok(Box::new(StatusFile {
        path: path.into(),
        node,
        search: None,
    }))
}

struct StatusFile {
    path: PathBuf,
    /// `None` when the check is switched off.
    node: Option<String>,
    search: Option<Search>,
}

impl Check for StatusFile {
    fn step(&mut self, input: Input<'_>) -> Step {
        let Some(node) = &self.node else {
            return Step::Done(Ok(()));
        };
        match input {
            Input::Start => {
                self.search = None;
                return Step::ReadFile(self.path.clone());
            }
            Input::File(Err(failure)) => return Step::Done(Err(failure)),
            Input::File(Ok(file)) => self.search = Some(Search::new(file, node)),
            _ => {}
        }
        let Some(Poll::Ready(found)) = self.search.as_mut().map(Search::advance) else {
            return Step::Yield;
        };
        self.search = None;
        Step::Done(self.judge(node, found))
    }

    fn overdue(&self, _: &dyn Fn(&Call) -> Option<Failure>) -> Option<Failure> {
        Some(Failure::new(
            Code::Timeout,
            format!("{}: not read in time", self.path.display()),
        ))
    }
}

impl StatusFile {
    /// The two `not-ready` texts are csi-baremetal's, which its users may match on.
    fn judge(&self, node: &str, found: Result<Option<Entry>, Malformed>) -> Verdict {
        let (code, text) = match found {
            Ok(Some(Entry {
                restarted: true, ..
            })) => return Ok(()),
            Ok(Some(Entry { scheduler, .. })) => {
                let scheduler = excerpt(&scheduler);
                (
                    Code::NotReady,
                    format!("kube-scheduler {scheduler} is not restarted after patching"),
                )
            }
            Ok(None) => (
                Code::NotReady,
                format!("node {node} is not found in extenders status list"),
            ),
            Err(Malformed {
                line,
                column,
                cause,
            }) => {
                let (path, cause) = (self.path.display(), excerpt(&cause));
                (
                    Code::BadFile,
                    format!("{path}: line {line}, column {column}: {cause}"),
                )
            }
        };
        Err(Failure::new(code, text))
    }
}
