//! Fills a snapshot, from files or from a cluster. Nothing else in the program reads anything.

mod file;
mod kubectl;
mod progress;
mod stream;

use std::path::PathBuf;
use std::time::SystemTime;

use self::kubectl::Kubectl;
use crate::kinds::Kind;
use crate::snapshot::{Query, Scope, Snapshot};

/// Kinds that are usually needed together, and so share a run of kubectl. DRA's kinds keep to themselves, because a kind
/// that is not served fails the whole run.
const COMPANIONS: [&[Kind]; 4] = [
    &[Kind::Event, Kind::VolumeClaim],
    &[Kind::CsiDriver, Kind::StorageClass, Kind::DaemonSet],
    &[Kind::Deployment, Kind::StatefulSet],
    &[Kind::ResourceSlice, Kind::DeviceClass],
];

pub struct Reader {
    /// `None` if the objects came from files.
    kubectl: Option<Kubectl>,
    pub snapshot: Snapshot,
}

/// What an answer needed, and could not be read.
pub struct Gap {
    pub kind: Kind,
    pub cause: String,
}

impl Reader {
    pub fn of_files(paths: &[PathBuf]) -> Result<Self, String> {
        let mut snapshot = Snapshot::default();
        file::read(paths, &mut snapshot)?;
        Ok(Self {
            kubectl: None,
            snapshot,
        })
    }

    pub fn of_cluster(flags: Vec<String>) -> Self {
        Self {
            kubectl: Some(Kubectl::new(flags)),
            snapshot: Snapshot::default(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.kubectl.is_some()
    }

    /// Reads what the command is about. Without that there is no answer, so a refusal is an error.
    pub fn read_subject(&mut self, arguments: &[String]) -> Result<(), String> {
        match &self.kubectl {
            Some(kubectl) => kubectl.get(arguments, &mut self.snapshot)?.succeeded(),
            None => Ok(()),
        }
    }

    /// Calls `judge`, reads the first thing that it lacked, and calls it again, until nothing more can be read. So only
    /// what the answer depends on is asked for.
    pub fn settle<T>(
        &mut self,
        judge: impl Fn(&Snapshot, SystemTime) -> T,
    ) -> Result<(T, Vec<Gap>), String> {
        loop {
            let date = match self.kubectl {
                Some(_) => SystemTime::now(),
                None => self
                    .snapshot
                    .newest_time
                    .0
                    .unwrap_or(SystemTime::UNIX_EPOCH),
            };
            let answer = judge(&self.snapshot, date);
            let unanswered = self.snapshot.take_unanswered();
            let queries = self.next_queries(&unanswered);
            match &self.kubectl {
                Some(kubectl) if !queries.is_empty() => {
                    kubectl.answer(queries, &mut self.snapshot)?
                }
                _ => return Ok((answer, self.gaps(&unanswered))),
            }
        }
    }

    fn next_queries(&self, unanswered: &[Query]) -> Vec<Query> {
        let is_new = |query: &Query| !self.snapshot.outcomes.contains_key(query);
        let Some(first) = unanswered.iter().find(|query| is_new(query)) else {
            return Vec::new();
        };
        let beside = |query: &Query, kind| Query {
            kind,
            scope: query.scope.clone(),
        };
        let mut queries = vec![first.clone()];
        match (&first.scope, first.kind) {
            (Scope::Name(_), _) => {
                let named = unanswered
                    .iter()
                    .filter(|query| matches!(query.scope, Scope::Name(_)));
                queries.extend(named.clone().cloned());
                queries.extend(
                    named
                        .filter(|query| query.kind == Kind::Node)
                        .map(|node| beside(node, Kind::CsiNode)),
                );
            }
            (Scope::Node(_), _) => {}
            (Scope::Namespace(_), Kind::Pod) => queries.push(beside(first, Kind::Event)),
            _ => {
                let kinds = COMPANIONS
                    .iter()
                    .filter(|kinds| kinds.contains(&first.kind))
                    .copied()
                    .flatten();
                queries.extend(kinds.map(|kind| beside(first, *kind)));
            }
        }
        queries.retain(is_new);
        queries.sort();
        queries.dedup();
        queries
    }

    fn gaps(&self, unanswered: &[Query]) -> Vec<Gap> {
        let gap = |query: &Query| {
            let is_in_part = self
                .snapshot
                .outcomes
                .keys()
                .any(|other| other.kind == query.kind);
            let cause = match self.snapshot.outcomes.get(query) {
                Some(Err(cause)) => cause,
                _ if is_in_part => "only some are in the file",
                _ => "not in the file",
            };
            Gap {
                kind: query.kind,
                cause: cause.into(),
            }
        };
        let mut gaps: Vec<Gap> = unanswered.iter().map(gap).collect();
        gaps.sort_by_key(|gap| gap.kind);
        gaps.dedup_by_key(|gap| gap.kind);
        gaps
    }
}
