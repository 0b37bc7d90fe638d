//! The evidence that runs have asked for, and the one rule of freshness.
//!
//! Time is divided into epochs: each new run begins one. A run may use what was fetched in its own
//! epoch or later, so it never sees anything from before it began. [`Store::look_up`] has the
//! exceptions.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::ids::CheckId;
use super::output::{Fetch, Output};
use crate::model::evidence::{Fact, Need, Policy};
use crate::model::reason::{Code, Failure};

/// The kubelet's limits for GetInfo and for Prepare.
const SEARCH_LIMIT: Duration = Duration::from_secs(1);
pub(super) const EXCLUSIVE_LIMIT: Duration = Duration::from_secs(45);
const METERED_PAUSE: Duration = Duration::from_secs(1);
/// Fetches of one need at once. Past that, a run shares the newest, whose reply is still to come.
pub(super) const ATTEMPT_LIMIT: usize = 8;

pub type Outcome = Result<Fact, Failure>;

/// How far a fetch has got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// It waits for room on our side, which says nothing about the peer.
    Queued,
    /// With what is in the way, worded for when time runs out.
    Connecting(&'static str),
    Sent,
}

/// Held by each run that waits for an attempt. With none left, the attempt is abandoned.
pub type Claim = Rc<()>;

#[derive(Default)]
pub struct Store {
    /// The hasher has no seed, so that a simulation repeats.
    entries: HashMap<Rc<Need>, Entry, BuildHasherDefault<DefaultHasher>>,
    pub epoch: u64,
    fetches: u64,
    pub outputs: VecDeque<Output>,
}

#[derive(Default)]
struct Entry {
    known: Option<Known>,
    /// The oldest first.
    attempts: Vec<Attempt>,
    /// Evaluated again when something arrives.
    readers: Vec<CheckId>,
}

struct Known {
    value: Result<Rc<Fact>, Failure>,
    epoch: u64,
    began: Instant,
}

struct Attempt {
    id: u64,
    epoch: u64,
    /// Of the newest run that joined it. A success holds for that run too, but a failure may have
    /// come of the attempt's age, so the run then makes its own.
    joined: u64,
    began: Instant,
    stage: Stage,
    /// When it reached its stage.
    since: Instant,
    claim: Claim,
}

/// One run's view of the store.
pub struct Reader {
    pub check: CheckId,
    pub epoch: u64,
    pub now: Instant,
    /// What is known of sockets is checked again at this age, so that a run that is stuck notices
    /// a replaced one.
    pub recheck_after: Duration,
    /// Nothing more is fetched for this evaluation.
    pub is_overdue: bool,
    pub claims: Vec<Claim>,
    pub unasked: usize,
    pub waited: Duration,
}

impl Store {
    /// `None` while the run has to wait.
    pub fn look_up(&mut self, need: Need, run: &mut Reader) -> Option<Result<Rc<Fact>, Failure>> {
        run.waited = Duration::ZERO;
        // Most look-ups repeat one of the run's last evaluation.
        if let Some(known) = self
            .entries
            .get(&need)
            .and_then(|entry| entry.known.as_ref())
            && known.epoch >= run.epoch
            && run.now < known.began + run.recheck_after
        {
            return Some(known.value.clone());
        }
        let need = Rc::new(need);
        let entry = self.entries.entry(Rc::clone(&need)).or_default();
        entry.expire(&need, run.now, &mut self.outputs);
        let mut known = entry.known.as_mut();
        if let Some(known) = &mut known
            && stands(&need, known, run.now)
        {
            known.epoch = known.epoch.max(run.epoch);
        }
        let known = known.filter(|known| known.epoch >= run.epoch);
        let is_doubted = matches!(*need, Need::Socket(_) | Need::Listing(_))
            && (known.as_ref()).is_some_and(|known| known.began + run.recheck_after <= run.now);
        let value = known.map(|known| known.value.clone());
        if value.is_some() && (!is_doubted || run.is_overdue) {
            return value;
        }

        let must_share = is_shared(&need) || entry.attempts.len() >= ATTEMPT_LIMIT;
        // A call that has not left yet is as good as a new one.
        if let (Need::Call(..), Some(last)) = (&*need, entry.attempts.last_mut())
            && last.stage == Stage::Queued
        {
            (last.epoch, last.joined) = (self.epoch, self.epoch);
        }
        let own = (entry.attempts.iter()).position(|attempt| attempt.joined >= run.epoch);
        let place = own.or(entry.attempts.len().checked_sub(1).filter(|_| must_share));
        let attempt = place.and_then(|place| entry.attempts.get(place));
        if let Some(attempt) = attempt.filter(|attempt| attempt.stage != Stage::Queued) {
            run.waited = run.now.saturating_duration_since(attempt.since);
        }
        if run.is_overdue {
            let stage = attempt.map_or(Stage::Queued, |attempt| attempt.stage);
            run.unasked += usize::from(stage == Stage::Queued);
            return Some(Err(stall(&need, stage)));
        }
        if place.is_none() {
            self.fetches += 1;
            let id = self.fetches;
            // There can be thousands of entries, and nearly all have one attempt.
            entry.attempts.reserve_exact(1);
            entry.attempts.push(Attempt::new(id, self.epoch, run.now));
            self.outputs.push_back(Output::Fetch(Fetch { id, need }));
        }
        let place = place.unwrap_or(entry.attempts.len() - 1);
        let attempt = entry.attempts.get_mut(place)?;
        attempt.joined = attempt.joined.max(run.epoch);
        run.claims.push(Rc::clone(&attempt.claim));
        if entry.readers.last() != Some(&run.check) && !entry.readers.contains(&run.check) {
            entry.readers.push(run.check);
        }
        value
    }

    pub fn handle_stage(&mut self, now: Instant, fetch: &Fetch, stage: Stage) {
        let entry = self.entries.get_mut(&fetch.need);
        let mut attempts = entry.into_iter().flat_map(|entry| &mut entry.attempts);
        if let Some(attempt) = attempts.find(|attempt| attempt.id == fetch.id) {
            if attempt.stage == Stage::Queued || stage == Stage::Sent {
                attempt.since = now;
            }
            attempt.stage = stage;
        }
    }

    /// Gives the checks that were waiting for it.
    pub fn handle_outcome(
        &mut self,
        now: Instant,
        fetch: &Fetch,
        mut outcome: Outcome,
    ) -> Option<Vec<CheckId>> {
        let entry = self.entries.get_mut(&fetch.need)?;
        let place = (entry.attempts.iter()).position(|attempt| attempt.id == fetch.id)?;
        let attempt = entry.attempts.remove(place);
        entry.attempts.shrink_to_fit();
        if let Ok(Fact::Reply(reply)) = &mut outcome {
            reply.took = now.saturating_duration_since(attempt.since);
        }
        entry.learn(&attempt, outcome.map(Rc::new));
        Some(std::mem::take(&mut entry.readers))
    }

    /// Time in which we did not run is not the peer's.
    pub fn handle_pause(&mut self, pause: Duration) {
        for entry in self.entries.values_mut() {
            for attempt in &mut entry.attempts {
                attempt.since += pause;
            }
        }
    }

    /// Drops what no run from the epoch `oldest` on can use.
    pub fn sweep(&mut self, oldest: u64, now: Instant) {
        let outputs = &mut self.outputs;
        self.entries.retain(|need, entry| {
            entry.attempts.retain(|attempt| {
                let is_kept = Rc::strong_count(&attempt.claim) > 1
                    || (outlives_runs(need, attempt.stage) && !attempt.has_expired(need, now));
                outputs.extend((!is_kept).then_some(Output::Abandon(attempt.id)));
                is_kept
            });
            (entry.known).take_if(|known| known.epoch < oldest && !stands(need, known, now));
            entry.known.is_some() || !entry.attempts.is_empty()
        });
        // A sweep takes time by the table's capacity.
        if self.entries.is_empty() && self.entries.capacity() > 64 {
            self.entries = HashMap::default();
        }
    }
}

impl Entry {
    fn expire(&mut self, need: &Need, now: Instant, outputs: &mut VecDeque<Output>) {
        while (self.attempts.first()).is_some_and(|oldest| oldest.has_expired(need, now)) {
            let attempt = self.attempts.remove(0);
            outputs.push_back(Output::Abandon(attempt.id));
            self.learn(&attempt, Err(stall(need, attempt.stage)));
        }
    }

    fn learn(&mut self, attempt: &Attempt, value: Result<Rc<Fact>, Failure>) {
        let epoch = match value {
            Ok(_) => attempt.joined,
            Err(_) => attempt.epoch,
        };
        if self.known.as_ref().is_none_or(|known| known.epoch <= epoch) {
            self.known = Some(Known {
                value,
                epoch,
                began: attempt.began,
            });
        }
    }
}

impl Attempt {
    fn new(id: u64, epoch: u64, now: Instant) -> Self {
        Self {
            id,
            epoch,
            joined: epoch,
            began: now,
            stage: Stage::Queued,
            since: now,
            claim: Claim::default(),
        }
    }

    fn has_expired(&self, need: &Need, now: Instant) -> bool {
        let limit = match policy(need) {
            Policy::Plain => return false,
            Policy::Search | Policy::Metered => SEARCH_LIMIT,
            Policy::Exclusive => EXCLUSIVE_LIMIT,
        };
        self.stage != Stage::Queued && self.since + limit <= now
    }
}

fn policy(need: &Need) -> Policy {
    match need {
        Need::Call(call, _) => call.policy,
        _ => Policy::Plain,
    }
}

/// Whether a run joins an attempt that began before it did. A status file's need names its
/// version, so any reading of it is as good as a new one.
fn is_shared(need: &Need) -> bool {
    matches!(need, Need::StatusFile(..))
        || matches!(policy(need), Policy::Exclusive | Policy::Metered)
}

fn outlives_runs(need: &Need, stage: Stage) -> bool {
    matches!(
        (policy(need), stage),
        (Policy::Exclusive, Stage::Sent) | (Policy::Metered, _)
    )
}

/// Whether a reply is reused to spare the peer.
fn stands(need: &Need, known: &Known, now: Instant) -> bool {
    policy(need) == Policy::Metered && now < known.began + METERED_PAUSE
}

/// How a fetch is stuck.
fn stall(need: &Need, stage: Stage) -> Failure {
    let timeout = |cause| Failure::new(Code::Timeout, cause);
    match (need, stage) {
        (Need::Call(call, _), Stage::Sent) if call.policy == Policy::Exclusive => {
            Failure::new(Code::Busy, "still waiting, though GetInfo answers").during(call)
        }
        (Need::Call(call, _), Stage::Sent) => timeout("no answer in time").during(call),
        (Need::Call(call, _), Stage::Connecting(obstacle)) => timeout(obstacle).during(call),
        (Need::Call(call, _), Stage::Queued) => {
            timeout("not made in time: no connection or file descriptor was free").during(call)
        }
        (Need::StatusFile(path, ..) | Need::SocketTable(path), _) => {
            timeout("not read in time").during(&path.display())
        }
        (Need::Cluster(_), _) => timeout("the API server's list has not come in time"),
        (Need::Listing(path), _) => {
            timeout("not read in time; is no file descriptor free?").during(&path.display())
        }
        _ => timeout("the caller left no time to begin"),
    }
}
