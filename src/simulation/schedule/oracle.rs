//! What every answer, and every opening of a gate, must agree with.

use std::time::{Duration, Instant};

use super::truth::{ClusterTruth, PluginTruth};
use super::{Caller, FORGET, Schedule};
use crate::engine::Scope;
use crate::engine::report::Report;
use crate::simulation::cluster::{POD, RESOURCE};
use crate::simulation::rig::Answered;
use crate::simulation::{Mode, SECOND, millis, summary};
use crate::verdict::Code;

/// The promises are written out again, so that a change to the engine's own constants is caught.
const OLDEST_EVIDENCE: Duration = millis(100);
const OLDEST_PASS: Duration = SECOND;
const RECOVERY: Duration = millis(250);
const BUSY_GRACE: Duration = millis(3000);

impl Schedule {
    /// A gate opened, or the taint went, at `time`. That was allowed up to `until`.
    pub fn judge_opening(&self, time: Instant, until: Instant) {
        self.assert_node_was_well(until - OLDEST_PASS, time);
        self.assert_cluster_was_well(until - OLDEST_PASS, time);
        let modes = self.plugins[0].modes.during(until - OLDEST_PASS, time);
        assert!(
            modes.iter().any(|(_, mode)| *mode == Mode::Healthy),
            "an old pass of a"
        );
    }

    pub fn judge(&mut self, caller: &Caller, answered: &Answered) {
        let is_within = |time: Instant| caller.time <= time && time <= answered.time;
        let pauses = || self.pauses.iter().filter(|(time, _)| is_within(*time));
        let paused: Duration = pauses().map(|(_, length)| *length).sum();
        let allowed = caller.patience + paused + RECOVERY * pauses().count() as u32;
        assert!(answered.time - caller.time <= allowed, "a late answer");

        let (start, end) = (caller.time - OLDEST_EVIDENCE, answered.time);
        let is_about_all = matches!(&caller.scope, Scope::Readiness)
            || caller.scope == Scope::Named("plugins".into());
        if is_about_all && answered.answer.iter().all(|run| run.failure().is_none()) {
            self.assert_node_was_well(start, end);
        }
        let registry = self.is_registry_readable.during(start, end);
        if registry.iter().any(|(_, is_readable)| !is_readable) {
            return;
        }
        // GetInfo under two names, the end of another's Prepare, and then the caller's own.
        let needed = millis(4 * self.rig.node.latency.1 + 1);
        let has_time = caller.patience.saturating_sub(paused) > needed;
        if is_about_all && has_time {
            self.judge_cluster(answered, start);
        }
        let usual = self.plugins.iter().filter(|truth| truth.has_usual_name);
        let named = usual.map(|truth| (&*truth.plugin.info.name, truth));
        for (name, truth) in named.chain([("a", &self.plugins[0])]) {
            match answered.report(name) {
                Some(report) => {
                    let modes = truth.modes.during(start, end);
                    self.foretold +=
                        u64::from(self.judge_report(name, report, truth, modes, has_time));
                }
                None if name != "a"
                    && (is_about_all || caller.scope == Scope::Named(name.into())) =>
                {
                    // A name is known by the last listing. If we were paused until the caller came, that
                    // is from before the pause, and from up to a second earlier still.
                    let mut pauses = self.pauses.iter();
                    let pause = pauses
                        .find(|(time, length)| !is_about_all && *time + *length == caller.time);
                    let start = pause.map_or(start, |(time, _)| *time - SECOND);
                    assert!(
                        truth.could_be_unchecked(start, end, FORGET),
                        "{name} was lost"
                    );
                }
                None => {}
            }
        }
        if let [(since, Mode::Busy)] = self.plugins[0].modes.during(start, end)
            && has_time
            && self.pauses.is_empty()
            && answered.report("a").is_some()
        {
            self.judge_grace(*since, answered);
        }
    }

    fn assert_node_was_well(&self, start: Instant, end: Instant) {
        for truth in &self.plugins {
            let name = &truth.plugin.info.name;
            assert!(
                truth.was_acceptable(start, end, FORGET),
                "passed without {name}"
            );
        }
        let registry = self.is_registry_readable.during(start, end);
        assert!(
            registry.iter().any(|(_, is_readable)| *is_readable),
            "passed blind"
        );
    }

    /// The pod and the resource must each have been well, and seen to be, at some time.
    fn assert_cluster_was_well(&self, start: Instant, end: Instant) {
        let Some(timeline) = &self.cluster else {
            return;
        };
        for fault in [ClusterTruth::PodCrashes, ClusterTruth::NoDevices] {
            let mut truths = timeline.during(start, end).iter();
            let was_well = truths.any(|(_, truth)| ![fault, ClusterTruth::Away].contains(truth));
            assert!(was_well, "passed though {fault:?}, or blind to that");
        }
    }

    /// Each of the two checks says what was true at some time, and nothing else.
    fn judge_cluster(&self, answered: &Answered, start: Instant) {
        let Some(timeline) = &self.cluster else {
            return;
        };
        for (name, fault, code) in [
            (POD, ClusterTruth::PodCrashes, "not-ready"),
            (RESOURCE, ClusterTruth::NoDevices, "no-devices"),
        ] {
            let said = answered.report(name).map(summary);
            let expected = |(_, truth): &(Instant, ClusterTruth)| match *truth {
                ClusterTruth::Away => "unknown",
                truth if truth == fault => code,
                _ => "ok",
            };
            let mut truths = timeline.during(start, answered.time).iter().map(expected);
            // After a kubelet restart, missing devices are unknown for a while.
            let is_excused = |truth| truth == "no-devices" && said.as_deref() == Some("unknown");
            assert!(
                truths.any(|truth| Some(truth) == said.as_deref() || is_excused(truth)),
                "{name}: {said:?}"
            );
        }
    }

    /// Says whether the model could foretell it.
    fn judge_report(
        &self,
        name: &str,
        report: &Report,
        truth: &PluginTruth,
        modes: &[(Instant, Mode)],
        has_time: bool,
    ) -> bool {
        let code = report.failure().map(|failure| failure.code);
        match (modes, code) {
            (_, Some(Code::Slow)) if !self.pauses.is_empty() => {}
            ([(_, mode)], _) if has_time => {
                assert_eq!(code, truth.code(*mode), "{name} is {mode:?}: {report:?}");
                return true;
            }
            // Any step can outlast a caller in a hurry, and a restart can cut any connection.
            (_, Some(Code::Timeout | Code::Busy | Code::Slow)) => {}
            (_, Some(Code::Protocol | Code::Unregistered)) => {
                assert!(modes.len() > 1, "{name} did not change: {report:?}");
            }
            _ => {
                let has_been = modes.iter().any(|(_, mode)| truth.code(*mode) == code);
                assert!(has_been, "a stale report of {name}: {report:?}");
            }
        }
        false
    }

    /// `g` has been busy, and nothing else, from `since` on.
    fn judge_grace(&mut self, since: Instant, answered: &Answered) {
        let modes = &self.plugins[0].modes.0;
        // A run that began up to a timeout before a change may still start or end the grace.
        let trouble = modes.iter().find(|(_, mode)| *mode != Mode::Healthy);
        if trouble.is_some_and(|(first, _)| answered.time + self.timeout < *first + BUSY_GRACE) {
            assert!(answered.is_alive, "restarted within its grace");
        }
        let is_current = modes.last().is_some_and(|(time, _)| *time == since);
        let is_settled = answered.time > since + self.timeout;
        if is_current && is_settled && answered.answer[0].took() >= OLDEST_EVIDENCE {
            let first = *self.first_busy.get_or_insert(answered.time);
            let is_spent = answered.time > first + BUSY_GRACE;
            assert!(
                !(is_spent && answered.is_alive),
                "kept alive past its grace"
            );
        }
    }
}
