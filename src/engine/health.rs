//! The checks by id and by name, and what their findings mean for each service name.

use std::rc::Rc;
use std::time::Instant;

use super::ids::CheckId;
use super::record::{Finding, Record};
use super::timing::FRESH;
use crate::model::check::Options;
use crate::model::reason::Failure;

/// Service names that no check may have.
pub const RESERVED: [&str; 3] = ["", "liveness", "readiness"];
/// The service name that passes for as long as the loop turns.
pub const SELF: &str = "plugprobe/self";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The checks that a restart can cure, with grace.
    Liveness,
    /// All checks, strictly.
    Readiness,
    /// One check strictly, with any that it has found.
    Check(CheckId),
}

#[derive(Default)]
pub struct Health {
    /// In the order of their ids.
    records: Vec<Record>,
    /// In the order of the names.
    names: Vec<(Rc<str>, CheckId)>,
    issued: u64,
}

impl Scope {
    /// Whether it is part of the answer. Of liveness's, those that a restart cannot cure are
    /// excused later.
    pub fn covers_finding(self, finding: &Finding) -> bool {
        !matches!(self, Self::Check(check) if check != finding.check && check != finding.root)
    }

    pub fn covers(self, record: &Record) -> bool {
        match self {
            Self::Liveness => !record.options.skips_liveness,
            Self::Readiness => true,
            Self::Check(check) => check == record.id || check == record.root,
        }
    }
}

impl Health {
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub fn record(&self, check: CheckId) -> Option<&Record> {
        self.records.get(self.place(check)?)
    }

    pub(super) fn record_mut(&mut self, check: CheckId) -> Option<&mut Record> {
        let place = self.place(check)?;
        self.records.get_mut(place)
    }

    fn place(&self, check: CheckId) -> Option<usize> {
        (self
            .records
            .binary_search_by_key(&check, |record| record.id))
        .ok()
    }

    fn name_place(&self, name: &str) -> Result<usize, usize> {
        self.names
            .binary_search_by(|(known, _)| (**known).cmp(name))
    }

    pub fn named(&self, name: &str) -> Option<&Record> {
        self.record(self.names.get(self.name_place(name).ok()?)?.1)
    }

    pub fn scope(&self, service: &str) -> Option<Scope> {
        match service {
            "" | "liveness" => Some(Scope::Liveness),
            "readiness" => Some(Scope::Readiness),
            _ => Some(Scope::Check(self.named(service)?.id)),
        }
    }

    pub(super) fn insert(
        &mut self,
        name: Rc<str>,
        root: Option<CheckId>,
        options: Options,
    ) -> CheckId {
        self.issued += 1;
        let id = CheckId(self.issued);
        let (Ok(place) | Err(place)) = self.name_place(&name);
        self.names.insert(place, (Rc::clone(&name), id));
        (self.records).push(Record::new(id, root.unwrap_or(id), name, options));
        id
    }

    /// The check that `root` has published as `key`, which is added if `may_add`. One whose name is
    /// taken gets `root`'s in front.
    pub(super) fn child(
        &mut self,
        root: CheckId,
        key: Rc<str>,
        may_add: bool,
    ) -> Option<&mut Record> {
        let (parent, mut name) = (self.record(root)?, Rc::clone(&key));
        let id = loop {
            match self.named(&name) {
                Some(known) if known.root == root && known.key.as_ref() == Some(&key) => {
                    break known.id;
                }
                None if !RESERVED.contains(&&*name) && &*name != SELF => {
                    may_add.then_some(())?;
                    break self.insert(name, Some(root), parent.options);
                }
                _ => name = format!("{}.{name}", parent.name).into(),
            }
        };
        let child = self.record_mut(id)?;
        child.key = Some(key);
        Some(child)
    }

    /// Gives the names of those that have gone.
    pub(super) fn remove(&mut self, is_gone: &dyn Fn(&Record) -> bool) -> Vec<Rc<str>> {
        let gone = self.records.iter().filter(|record| is_gone(record));
        let gone: Vec<_> = gone.map(|record| Rc::clone(&record.name)).collect();
        if !gone.is_empty() {
            self.records.retain(|record| !is_gone(record));
            let mut names = std::mem::take(&mut self.names);
            names.retain(|(_, id)| self.place(*id).is_some());
            self.names = names;
        }
        gone
    }

    /// The failure that counts against `scope`, once grace has been applied.
    pub fn counted<'a>(
        &self,
        scope: Scope,
        finding: &'a Finding,
        now: Instant,
    ) -> Option<&'a Failure> {
        let is_excused = |failure: &&Failure| {
            scope == Scope::Liveness
                && (self.record(finding.check))
                    .is_none_or(|record| !scope.covers(record) || record.excuses(failure, now))
        };
        finding.failure().filter(|failure| !is_excused(failure))
    }

    /// The answer for `scope`: nothing, or its reasons on one line.
    pub fn judge(
        &self,
        scope: Scope,
        findings: &mut dyn Iterator<Item = &Finding>,
        now: Instant,
    ) -> Result<(), String> {
        let (mut count, mut reasons, mut only) = (0, String::new(), None);
        for finding in findings {
            count += 1;
            if let Some(failure) = self.counted(scope, finding, now) {
                let joint = if reasons.is_empty() { "" } else { "; " };
                reasons += &format!("{joint}{}: {failure}", finding.name);
                only = Some(failure);
            }
        }
        match only {
            None if count == 0 && matches!(scope, Scope::Check(_)) => {
                Err("missing: the plugin is no longer on this node".into())
            }
            None => Ok(()),
            Some(failure) if count == 1 => Err(failure.to_string()),
            Some(_) => Err(reasons),
        }
    }

    /// As [`Self::judge`], from the last finished runs; `None` if one is too old for a
    /// caller who came at `since`.
    pub fn judge_latest(
        &self,
        scope: Scope,
        since: Instant,
        now: Instant,
    ) -> Option<Result<(), String>> {
        let records = || self.records.iter().filter(|record| scope.covers(record));
        let is_recent =
            |finding: &Finding| finding.ended() >= since && finding.began + FRESH > since;
        records()
            .all(|record| record.latest.as_ref().is_some_and(is_recent))
            .then(|| self.judge(scope, &mut records().flat_map(|record| &record.latest), now))
    }
}
