//! What is known of each check, and what that means for each service name. Pure.

use std::time::{Duration, Instant};

use crate::model::duration;
use crate::model::reason::{Code, Failure, Verdict};

mod grace;

pub use grace::Streak;

/// Upper bounds of the duration histogram, in milliseconds.
pub const BUCKETS: [u64; 10] = [1, 5, 10, 50, 100, 500, 1000, 2500, 5000, 10_000];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All checks, with grace.
    Liveness,
    /// All checks, strictly.
    Readiness,
    Check(usize),
}

#[derive(Clone, Copy, Default)]
pub struct Graces {
    pub any: Duration,
    pub busy: Duration,
}

pub struct Health {
    pub records: Vec<Record>,
    graces: Graces,
    /// The checks from here on count for readiness alone.
    liveness_end: usize,
}

#[derive(Default)]
pub struct Record {
    pub name: String,
    /// Of the last run that finished, and when it did.
    verdict: Option<(Verdict, Instant)>,
    pub last_failure: Option<(Failure, Instant)>,
    /// Runs that failed or outlasted a caller, in the order of [`Code::ALL`].
    pub failures: [u64; Code::ALL.len()],
    pub durations: Histogram,
    failing: Streak,
    busy: Streak,
    /// The start of the last run that was counted in `failures`.
    counted: Option<Instant>,
}

#[derive(Default)]
pub struct Histogram {
    /// Cumulative, in the order of [`BUCKETS`].
    pub buckets: [u64; BUCKETS.len()],
    pub count: u64,
    pub sum: Duration,
}

/// One check's part in an answer.
#[derive(Clone)]
pub struct Finding {
    pub check: usize,
    pub verdict: Verdict,
    pub began: Instant,
    pub took: Duration,
}

/// Something to log.
#[derive(Debug, PartialEq)]
pub enum Change {
    Failed(String),
    Recovered(String),
}

impl Health {
    pub fn new(names: Vec<String>, readiness_only: usize, graces: Graces) -> Self {
        let liveness_end = names.len() - readiness_only;
        let record = |name| Record {
            name,
            ..Record::default()
        };
        Self {
            records: names.into_iter().map(record).collect(),
            graces,
            liveness_end,
        }
    }

    pub fn scope(&self, service: &str) -> Option<Scope> {
        match service {
            "" | "liveness" => Some(Scope::Liveness),
            "readiness" => Some(Scope::Readiness),
            _ => self
                .records
                .iter()
                .position(|record| record.name == service)
                .map(Scope::Check),
        }
    }

    pub fn checks_in(&self, scope: Scope) -> std::ops::Range<usize> {
        match scope {
            Scope::Check(check) => check..check + 1,
            Scope::Liveness => 0..self.liveness_end,
            Scope::Readiness => 0..self.records.len(),
        }
    }

    pub fn name(&self, check: usize) -> &str {
        self.records.get(check).map_or("", |record| &record.name)
    }

    /// Takes the verdict of a run that has finished.
    pub fn handle_finished(&mut self, finding: &Finding) -> Option<Change> {
        let record = self.records.get_mut(finding.check)?;
        record.verdict = Some((finding.verdict.clone(), finding.began + finding.took));
        record.durations.observe(finding.took);
        self.handle_overdue(finding)
    }

    /// Takes what a caller was told who could not wait for the run. It starts the grace clocks and
    /// is logged, but one impatient caller does not change what watchers see.
    pub fn handle_overdue(&mut self, finding: &Finding) -> Option<Change> {
        let record = self.records.get_mut(finding.check)?;
        let (name, now) = (&record.name, finding.began + finding.took);
        let outage = record.failing.length(now);
        let failure = finding.verdict.as_ref().err();
        record.failing.observe(failure.is_some(), finding.began);
        record.busy.observe(
            failure.is_some_and(|failure| failure.code == Code::Busy),
            finding.began,
        );
        let Some(failure) = failure else {
            let outage = duration::rounded(outage?);
            return Some(Change::Recovered(format!(
                "{name}: SERVING again after {outage}"
            )));
        };
        if record.counted.replace(finding.began) != Some(finding.began) {
            *record.failures.get_mut(failure.code as usize)? += 1;
        }
        let previous = record.last_failure.replace((failure.clone(), now));
        let is_repeat =
            outage.is_some() && previous.is_some_and(|(previous, _)| previous == *failure);
        (!is_repeat).then(|| Change::Failed(format!("{name}: NOT_SERVING: {failure}")))
    }

    /// The failure that counts against `scope`, once grace has been applied.
    pub fn counted<'a>(
        &self,
        scope: Scope,
        check: usize,
        verdict: &'a Verdict,
        now: Instant,
    ) -> Option<&'a Failure> {
        let failure = verdict.as_ref().err()?;
        let record = self.records.get(check)?;
        // A caller that waited too briefly to be recorded finds no stretch: it starts now.
        let rides_out = |mut streak: Streak, grace| {
            streak.observe(true, now);
            streak.is_within(grace, now)
        };
        let is_excused = rides_out(record.failing, self.graces.any)
            || (failure.code == Code::Busy && rides_out(record.busy, self.graces.busy));
        (scope != Scope::Liveness || !is_excused).then_some(failure)
    }

    /// The answer for `scope`: nothing, or its reasons on one line.
    pub fn judge(&self, scope: Scope, findings: &[Finding], now: Instant) -> Result<(), String> {
        let in_scope = findings
            .iter()
            .filter(|finding| self.checks_in(scope).contains(&finding.check));
        self.combine(
            scope,
            &mut in_scope.map(|finding| (finding.check, &finding.verdict)),
            now,
        )
    }

    /// As [`Self::judge`], from the last finished runs; `None` if one is from before `since`.
    pub fn judge_latest(
        &self,
        scope: Scope,
        since: Instant,
        now: Instant,
    ) -> Option<Result<(), String>> {
        let latest = |check: usize| {
            let (verdict, finished) = self.records.get(check)?.verdict.as_ref()?;
            (*finished >= since).then_some((check, verdict))
        };
        let verdicts: Option<Vec<_>> = self.checks_in(scope).map(latest).collect();
        Some(self.combine(scope, &mut verdicts?.into_iter(), now))
    }

    fn combine(
        &self,
        scope: Scope,
        verdicts: &mut dyn Iterator<Item = (usize, &Verdict)>,
        now: Instant,
    ) -> Result<(), String> {
        let reasons: Vec<String> = verdicts
            .filter_map(|(check, verdict)| {
                let failure = self.counted(scope, check, verdict, now)?;
                Some(match self.checks_in(scope).len() {
                    1 => failure.to_string(),
                    _ => format!("{}: {failure}", self.name(check)),
                })
            })
            .collect();
        if reasons.is_empty() {
            Ok(())
        } else {
            Err(reasons.join("; "))
        }
    }
}

impl Record {
    /// What the last caller was told, or would be; `None` before that.
    pub fn current(&self, now: Instant) -> Option<Result<(), &Failure>> {
        match (self.failing.length(now), &self.last_failure) {
            (Some(_), Some((failure, _))) => Some(Err(failure)),
            _ => self.verdict.as_ref().map(|_| Ok(())),
        }
    }
}

impl Histogram {
    fn observe(&mut self, took: Duration) {
        for (count, bound) in self.buckets.iter_mut().zip(BUCKETS) {
            *count += u64::from(took <= Duration::from_millis(bound));
        }
        self.count += 1;
        self.sum = self.sum.saturating_add(took);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(code: Option<Code>, began: Instant) -> Finding {
        let verdict = code.map_or(Ok(()), |code| Err(Failure::new(code, "why")));
        Finding {
            check: 0,
            verdict,
            began,
            took: Duration::ZERO,
        }
    }

    #[test]
    fn only_changes_are_logged() {
        let (mut health, start) = (
            Health::new(vec!["gpu".into()], 0, Graces::default()),
            Instant::now(),
        );
        let mut run = |code, second| {
            health.handle_finished(&finding(code, start + Duration::from_secs(second)))
        };
        assert_eq!(run(None, 0), None);
        assert_eq!(
            run(Some(Code::Refused), 1),
            Some(Change::Failed("gpu: NOT_SERVING: refused: why".into()))
        );
        assert_eq!(run(Some(Code::Refused), 2), None);
        assert!(run(Some(Code::Missing), 3).is_some());
        assert_eq!(
            run(None, 31),
            Some(Change::Recovered("gpu: SERVING again after 30s".into()))
        );
        assert!(run(Some(Code::Missing), 32).is_some());
    }

    #[test]
    fn each_grace_has_its_own_clock_and_only_liveness_has_any() {
        let graces = Graces {
            any: Duration::from_secs(10),
            busy: Duration::from_secs(60),
        };
        let (mut health, start) = (Health::new(vec!["gpu".into()], 0, graces), Instant::now());
        for (second, code, alive) in [
            (0, Code::Refused, true),
            (9, Code::Missing, true),
            (10, Code::Missing, false),
            (20, Code::Busy, true),
            (79, Code::Busy, true),
            (80, Code::Busy, false),
        ] {
            let now = start + Duration::from_secs(second);
            health.handle_finished(&finding(Some(code), now));
            assert_eq!(
                health
                    .judge_latest(Scope::Liveness, now, now)
                    .unwrap()
                    .is_ok(),
                alive,
                "{second}"
            );
            assert!(
                health
                    .judge_latest(Scope::Readiness, now, now)
                    .unwrap()
                    .is_err()
            );
        }
    }

    #[test]
    fn an_impatient_caller_changes_nothing_for_watchers_and_counts_once() {
        let (mut health, now) = (
            Health::new(vec!["gpu".into()], 0, Graces::default()),
            Instant::now(),
        );
        health.handle_finished(&finding(None, now));
        health.handle_overdue(&finding(Some(Code::Busy), now));
        assert_eq!(
            health.judge_latest(Scope::Readiness, now, now),
            Some(Ok(()))
        );
        health.handle_finished(&finding(Some(Code::Busy), now));
        assert_eq!(health.records[0].failures[Code::Busy as usize], 1);
    }
}
