//! Random callers, hang-ups, restarts, delays and pauses, against a plain model of the truth: the
//! list of what the plugin was doing, and when. The rig asserts that one Prepare at most is
//! outstanding. `ENGINE_SCHEDULES` says how many seeds to try, from `ENGINE_SEED` on.

use std::time::{Duration, Instant};

use super::rig::{Answer, Mode, Rig, millis};
use super::{AskId, Scope};
use crate::model::reason::Code;

/// The promise, written out again so that a change to the engine's own constant is caught.
const OLDEST_EVIDENCE: Duration = millis(100);
const RECOVERY: Duration = millis(250);
const BUSY_GRACE: Duration = millis(3000);
const MODES: [Mode; 8] = [
    Mode::Healthy,
    Mode::Healthy,
    Mode::Busy,
    Mode::Busy,
    Mode::Erring,
    Mode::Frozen,
    Mode::Dead,
    Mode::Absent,
];

struct Schedule {
    rig: Rig,
    timeout: Duration,
    /// Each entry holds until the next.
    history: Vec<(Instant, Mode)>,
    pauses: Vec<(Instant, Duration)>,
    open: Vec<Question>,
    subscriptions: Vec<AskId>,
    /// When a caller was first told `busy`, since the plugin last changed.
    first_busy: Option<Instant>,
    /// How many answers the model could foretell.
    foretold: usize,
}

struct Question {
    id: AskId,
    time: Instant,
    patience: Duration,
}

#[test]
fn every_caller_is_told_the_truth_once_and_in_time() {
    let number = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let (first, count) = (number("ENGINE_SEED", 0), number("ENGINE_SCHEDULES", 500));
    let mut foretold = 0;
    for seed in first..first + count {
        let outcome = std::panic::catch_unwind(|| Schedule::new(seed).run());
        foretold += outcome.unwrap_or_else(|_| panic!("ENGINE_SEED={seed}"));
    }
    assert!(count < 100 || foretold as u64 > 3 * count, "{foretold}");
}

impl Schedule {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let timeout = random.choice([1000, 2000, 5000]).unwrap();
        let options = format!("timeout={timeout}ms,busy-grace=3s");
        let checks = [
            format!("a=dra:g,{options}"),
            format!("b=dra:g,{options}"),
            format!("plugins:{options}"),
        ];
        let checks = checks.each_ref().map(String::as_str);
        let mut rig = Rig::new(
            &checks[..random.usize(1..=3)],
            millis(random.u64(100..3000)),
        );
        rig.latency = (0, random.choice([1, 30, 120, 300]).unwrap());
        rig.random = random;
        Self {
            history: vec![(rig.now, rig.mode)],
            rig,
            timeout: millis(timeout),
            pauses: Vec::new(),
            open: Vec::new(),
            subscriptions: Vec::new(),
            first_busy: None,
            foretold: 0,
        }
    }

    fn run(mut self) -> usize {
        for _ in 0..40 {
            self.act();
            let longest = self.rig.random.choice([0, 20, 200, 1500]).unwrap();
            let time = millis(self.rig.random.u64(..=longest));
            self.rig.pass(time);
            self.judge_answers();
        }
        for id in self.subscriptions.drain(..) {
            self.rig.engine.withdraw(id);
        }
        self.rig.pass(self.timeout * 2);
        self.judge_answers();
        assert!(self.open.is_empty(), "a caller was never answered");
        assert!(self.rig.is_at_rest(), "work goes on with no caller");
        self.foretold
    }

    fn act(&mut self) {
        let rig = &mut self.rig;
        match rig.random.u8(..24) {
            0..3 => {
                let mode = rig.random.choice(MODES).unwrap();
                rig.set(mode);
                self.note_change();
            }
            3 => {
                rig.replace();
                self.note_change();
            }
            4 => {
                let pause = millis(rig.random.u64(..3000));
                self.pauses.push((rig.now, pause));
                rig.pause(pause);
                // A caller may be read before the replies are, or after.
                if rig.random.bool() {
                    self.ask();
                }
            }
            5..8 if !self.open.is_empty() => {
                let place = rig.random.usize(..self.open.len());
                rig.engine.withdraw(self.open.remove(place).id);
            }
            8 => (self.subscriptions).push(rig.engine.subscribe(rig.now, Scope::Readiness)),
            9 if !self.subscriptions.is_empty() => {
                rig.engine.withdraw(self.subscriptions.remove(0))
            }
            _ => self.ask(),
        }
    }

    fn note_change(&mut self) {
        self.history.push((self.rig.now, self.rig.mode));
        self.first_busy = None;
    }

    fn ask(&mut self) {
        let rig = &mut self.rig;
        let own = rig.random.bool().then(|| millis(rig.random.u64(1..2500)));
        let scope = rig
            .random
            .choice(["liveness", "readiness", "a", "g"])
            .unwrap();
        // `g` is the plugin as `plugins:` has found it, if it has.
        let scope = rig.engine.health().scope(scope).unwrap_or(Scope::Liveness);
        self.open.push(Question {
            time: rig.now,
            patience: own.map_or(self.timeout, |own| own.min(self.timeout)),
            id: rig.ask(scope, own),
        });
    }

    fn judge_answers(&mut self) {
        for answer in std::mem::take(&mut self.rig.answers) {
            let place = self.open.iter().position(|open| open.id == answer.ask);
            let question = self
                .open
                .remove(place.expect("an answer that nobody waits for"));
            self.judge(&question, &answer);
        }
    }

    fn judge(&mut self, question: &Question, answer: &Answer) {
        let is_within = |time: Instant| question.time <= time && time <= answer.time;
        let pauses = || self.pauses.iter().filter(|(time, _)| is_within(*time));
        let paused: Duration = pauses().map(|(_, length)| *length).sum();
        let allowed = question.patience + paused + RECOVERY * pauses().count() as u32;
        assert!(answer.time - question.time <= allowed, "a late answer");

        // What the plugin has done since the oldest evidence that may count.
        let start =
            (self.history.iter()).rposition(|(time, _)| *time + OLDEST_EVIDENCE < question.time);
        let stretch = &self.history[start.unwrap_or(0)..];
        let stretch = &stretch[..stretch.partition_point(|(time, _)| *time <= answer.time)];
        let has_been = |code| stretch.iter().any(|(_, mode)| mode.code() == code);
        // GetInfo, the end of another's Prepare, and then the caller's own.
        let needed = millis(3 * self.rig.latency.1 + 1);
        let has_time = question.patience.saturating_sub(paused) > needed;

        let is_of_plugin = |name: &str| name != "plugins";
        for finding in (answer.findings.iter()).filter(|finding| is_of_plugin(&finding.name)) {
            let code = finding.failure().map(|failure| failure.code);
            let is_slow_only = code == Some(Code::Slow) && !self.pauses.is_empty();
            match (stretch, code) {
                _ if is_slow_only => {}
                ([(_, mode)], _) if has_time => {
                    assert_eq!(
                        code,
                        mode.code(),
                        "{} with the plugin {mode:?}",
                        finding.name
                    );
                    self.foretold += 1;
                }
                // Any step can outlast a caller in a hurry, and a restart can cut any call.
                (_, Some(Code::Timeout | Code::Busy | Code::Slow)) => {}
                (_, Some(Code::Protocol)) => assert!(stretch.len() > 1, "a stale lost call"),
                _ => assert!(has_been(code), "a stale {code:?} from {}", finding.name),
            }
        }
        let Some(first) = answer.findings.first() else {
            // The plugin has gone, or the caller was in too great a hurry to find it.
            return assert!(
                !has_time || has_been(Some(Code::Missing)),
                "a plugin was lost"
            );
        };
        let has_grace = &*first.name == "a" && self.pauses.is_empty();
        if let ([(since, Mode::Busy)], true) = (stretch, has_time && has_grace) {
            self.judge_grace(*since, answer);
        }
    }

    /// The plugin has been busy, and nothing else, from `since` on.
    fn judge_grace(&mut self, since: Instant, answer: &Answer) {
        // A run that began up to a timeout before a change may still start or end the grace.
        let trouble = self.history.iter().find(|(_, mode)| *mode != Mode::Healthy);
        if trouble.is_some_and(|(first, _)| answer.time + self.timeout < *first + BUSY_GRACE) {
            assert!(answer.is_alive, "restarted within its grace");
        }
        let is_current = self.history.last().is_some_and(|(time, _)| *time == since);
        let is_settled = answer.time > since + self.timeout;
        if is_current && is_settled && answer.findings[0].took >= OLDEST_EVIDENCE {
            let first = *self.first_busy.get_or_insert(answer.time);
            let is_spent = answer.time > first + BUSY_GRACE;
            assert!(!(is_spent && answer.is_alive), "kept alive past its grace");
        }
    }
}
