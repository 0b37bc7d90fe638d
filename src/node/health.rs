//! What the checks' latest reports mean for the node.

use std::rc::Rc;
use std::time::Instant;

use crate::engine::report::Report;
use crate::engine::{Engine, Request, RunReport};
use crate::verdict::{Code, Failure};

pub struct Health {
    /// The latest of each check that has reported.
    pub runs: Vec<Rc<RunReport>>,
    /// Why the node is not clean: all the failures, or else the first thing that is unknown.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Clean,
    /// Nothing fails, but some evidence cannot be had.
    Unknown,
    Failing,
}

impl Health {
    /// `None` while no check fails and some have not reported.
    pub fn of(engine: &Engine, readiness: &Request, now: Instant) -> Option<Self> {
        let failures = engine.judge_latest(readiness, now)?.err();
        let runs: Vec<_> = engine
            .records()
            .filter_map(|record| record.latest.clone())
            .collect();
        let unknown = runs.iter().find(|run| run.report.verdict.is_unknown());
        let unknown = unknown.and_then(|run| {
            Some(format!(
                "{}: {}",
                run.check.name,
                run.report.verdict.reason()?.1
            ))
        });
        Some(Self {
            obstacle: failures.or(unknown),
            runs,
        })
    }

    pub fn state(&self) -> State {
        match (self.failures().next(), &self.obstacle) {
            (Some(_), _) => State::Failing,
            (None, Some(_)) => State::Unknown,
            (None, None) => State::Clean,
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = (&RunReport, &Failure)> {
        self.runs
            .iter()
            .filter_map(|run| Some((&**run, run.failure()?)))
    }

    /// The names and codes of the checks that are in the way. A changed text leaves this as it is.
    pub fn signature(&self) -> String {
        let obstacles = self
            .runs
            .iter()
            .filter(|run| run.report.verdict.is_obstacle());
        let words =
            obstacles.filter_map(|run| Some([&*run.check.name, run.report.verdict.reason()?.0]));
        words.flatten().collect()
    }

    /// Whether the check of this name passes. One that has gone does, unless evidence is missing.
    pub fn passes(&self, name: &str) -> bool {
        match self.runs.iter().find(|run| *run.check.name == *name) {
            Some(run) => !run.report.verdict.is_obstacle(),
            None => self.runs.iter().all(|run| !run.report.verdict.is_unknown()),
        }
    }

    pub fn working_plugins(&self) -> usize {
        let is_away = |report: &Report| {
            report
                .excused
                .as_ref()
                .is_some_and(|failure| matches!(failure.code, Code::Missing | Code::Refused))
        };
        let reports = self.runs.iter().map(|run| &run.report);
        reports
            .filter(|report| {
                report.plugin.is_some() && report.failure().is_none() && !is_away(report)
            })
            .count()
    }
}
