//! What the checks' reports mean for each service name.

use std::rc::Rc;
use std::time::Instant;

use super::check::STARTUP;
use super::machine::Engine;
use super::request::{Request, Scope};
use super::run::RunReport;
use crate::verdict::{Cure, Failure};

impl Engine {
    /// `None` if no check has this service name.
    pub fn scope(&self, service: &str) -> Option<Scope> {
        match service {
            "" | "liveness" => Some(Scope::Liveness),
            "readiness" => Some(Scope::Readiness),
            _ => (self.records().map(|record| &record.id.name))
                .find(|name| ***name == *service)
                .cloned()
                .map(Scope::Named)
                .or((service == STARTUP).then_some(Scope::Startup)),
        }
    }

    /// The report's failure, if it counts for `scope`.
    pub fn failure_in<'a>(
        &self,
        scope: &Scope,
        run: &'a RunReport,
        now: Instant,
    ) -> Option<&'a Failure> {
        let is_asked_for = matches!(scope, Scope::Named(name) if *name == run.check.name);
        let excused = run.report.excused.as_ref().filter(|_| is_asked_for);
        let record = || {
            self.record(&run.check)
                .filter(|record| scope.covers(record))
        };
        run.failure().or(excused).filter(|failure| match scope {
            Scope::Liveness => record().is_some_and(|record| !record.excuses(failure, now)),
            Scope::Startup => record().is_some() && failure.cure != Cure::Other,
            Scope::Readiness | Scope::Named(_) => true,
        })
    }

    /// Passes, or gives the reasons of all the failures on one line.
    pub fn judge(
        &self,
        scope: &Scope,
        runs: &mut dyn Iterator<Item = &Rc<RunReport>>,
        now: Instant,
    ) -> Result<(), String> {
        let (mut count, mut reasons, mut last_failure) = (0, String::new(), None);
        for run in runs {
            count += 1;
            if let Some(failure) = self.failure_in(scope, run, now) {
                let separator = if reasons.is_empty() { "" } else { "; " };
                reasons += &format!("{separator}{}: {failure}", run.check.name);
                last_failure = Some(failure);
            }
        }
        match last_failure {
            // The check was removed while the request was open.
            None if count == 0 && matches!(scope, Scope::Named(_)) => {
                Err("missing: the plugin is no longer on this node".into())
            }
            None => Ok(()),
            // An answer for one check does not repeat its name.
            Some(failure) if self.records().filter(|own| scope.covers(own)).count() == 1 => {
                Err(failure.to_string())
            }
            Some(_) => Err(reasons),
        }
    }

    /// As [`Self::judge`], for a subscription. One failure is enough to fail it. It passes only
    /// once every check has reported, and is `None` until then.
    pub fn judge_latest(&self, subscription: &Request, now: Instant) -> Option<Result<(), String>> {
        let scope = &subscription.scope;
        let covered = self.records().filter(|record| scope.covers(record));
        let mut reports = covered.map(|record| subscription.report(record));
        let is_complete = reports.clone().all(|report| report.is_some());
        let mut known = reports.by_ref().flatten().peekable();
        if !is_complete {
            known.peek()?;
        }
        Some(self.judge(scope, &mut known, now)).filter(|verdict| is_complete || verdict.is_err())
    }
}
