//! The facts that runs have asked for, and the fetches in flight.
//!
//! A run may use a fact whose fetch began in the run's own epoch or a later one. So it sees nothing
//! from before it began, except where a need's [`Policy`] shares a fetch or reuses a fact.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::evidence::{PastFetch, Recalled, RunClock};
use super::need::{
    AllSockets, Connections, Fetch, FetchEvent, Fetched, Matches, Need, Registry, ReplyTo, Stage,
    StatusEntry,
};
use super::output::Output;
use super::policy::Policy;
use super::run::WakeFlag;
use super::timing::FRESH;
use crate::verdict::{Code, Failure};

/// The most fetches of one need at once. Past that, a run joins the newest.
const FETCH_LIMIT: usize = 8;

#[derive(Default)]
pub struct Store {
    /// The hasher has no seed, so that a simulation repeats.
    entries: HashMap<Rc<Need>, Entry, fnv::FnvBuildHasher>,
    /// The number of the current epoch.
    pub epoch: u64,
    fetch_count: u64,
    /// The runs that wait for news, and not for a fetch.
    news_waiters: Vec<Weak<Cell<bool>>>,
    /// The engine's one queue. It is here since look-ups add to it.
    pub outputs: VecDeque<Output>,
}

/// All that there is for one need.
struct Entry {
    need: Rc<Need>,
    known: Option<Known>,
    /// The oldest first.
    in_flight: Vec<InFlight>,
}

struct Known {
    fetched: Fetched,
    /// The newest epoch whose runs may use it.
    epoch: u64,
    arrived: Instant,
    /// When the peer sent it, or earlier if we were paused and cannot tell.
    heard: Instant,
    latency: Duration,
}

struct InFlight {
    id: u64,
    epoch: u64,
    /// The epoch of the newest run that has joined it.
    joined_epoch: u64,
    stage: Stage,
    /// Since when the peer has had it. It is moved on by the length of each pause.
    since: Instant,
    /// When it was sent, if we have been paused since.
    sent_before_pause: Option<Instant>,
    waiters: Vec<Weak<Cell<bool>>>,
}

/// One evaluation's view of the store.
pub struct Reader {
    epoch: u64,
    pub clock: RunClock,
    wake: Weak<Cell<bool>>,
    /// Of the last look-up. See `Evidence::latency`.
    pub latency: Option<Duration>,
    /// Of the newest reply that this evaluation has used. No other fact counts: a plugin that has
    /// frozen keeps its sockets and its connections.
    pub last_heard: Option<Instant>,
}

impl Reader {
    pub fn new(epoch: u64, clock: RunClock, wake: &WakeFlag) -> Self {
        Self {
            epoch,
            clock,
            wake: Rc::downgrade(wake),
            latency: None,
            last_heard: None,
        }
    }
}

impl Store {
    /// How often a stuck run looks at its sockets again. With thousands of sockets it is less often,
    /// or looking would leave no time for the calls.
    pub fn recheck_after(&self) -> Duration {
        FRESH.max(Duration::from_micros(200) * self.entries.len() as u32)
    }

    /// `None` while the run has to wait.
    pub fn look_up(&mut self, need: Need, reader: &mut Reader) -> Option<Fetched> {
        let (policy, now) = (need.policy(), reader.clock.now);
        let (need, recheck_after) = (Rc::new(need), self.recheck_after());
        let entry = self.entries.entry(Rc::clone(&need)).or_insert(Entry {
            need,
            known: None,
            in_flight: Vec::new(),
        });
        entry.give_up_late_fetches(now, &mut self.outputs);
        let (fetched, wants_fetch) = match entry.read(reader) {
            Some(known) => {
                let is_old = known.arrived + recheck_after <= now;
                (Some(known.fetched.clone()), policy.is_rechecked && is_old)
            }
            None => (None, true),
        };
        if !wants_fetch {
            return fetched;
        }
        let joined = entry.find_fetch(reader, self.epoch);
        if reader.clock.is_overdue {
            let stage = joined.map_or(Stage::Queued, |fetch| fetch.stage);
            return fetched.or_else(|| Some(Err(late(&entry.need, stage))));
        }
        match joined {
            Some(fetch) => fetch.join(reader),
            None => {
                self.fetch_count += 1;
                let fetch = entry.start_fetch(self.fetch_count, self.epoch, reader);
                self.outputs.push_back(Output::Fetch(fetch));
            }
        }
        fetched
    }

    /// The last fact for a need and its fetch in flight, whatever their epochs.
    pub fn recall(&mut self, need: &Need, now: Instant) -> Recalled {
        let Some(entry) = self.entries.get_mut(need) else {
            // A need holds its socket file's identity. So any other at this path is about a file
            // that has been replaced, and nobody will recall it.
            for old in self.entries.values_mut() {
                let is_like = old.need.policy() == need.policy();
                (old.known).take_if(|_| is_like && old.need.socket() == need.socket());
            }
            return Recalled::default();
        };
        entry.give_up_late_fetches(now, &mut self.outputs);
        let since = |time| now.saturating_duration_since(time);
        Recalled {
            last: entry.known.as_ref().map(|known| PastFetch {
                fetched: known.fetched.clone(),
                age: since(known.arrived),
                latency: known.latency,
            }),
            outstanding: entry.in_flight.first().map(|fetch| since(fetch.since)),
        }
    }

    pub fn await_news(&mut self, reader: &Reader) {
        self.news_waiters.push(reader.wake.clone());
    }

    pub fn handle_news(&mut self) {
        let waiters = self
            .news_waiters
            .drain(..)
            .filter_map(|flag| flag.upgrade());
        waiters.for_each(|flag| flag.set(true));
    }

    /// An event of a fetch that has been abandoned is ignored.
    pub fn handle_fetch(&mut self, fetch: &Fetch, event: FetchEvent, now: Instant) {
        let Some(entry) = self.entries.get_mut(&fetch.need) else {
            return;
        };
        let mut in_flight = entry.in_flight.iter_mut().enumerate();
        match (in_flight.find(|(_, own)| own.id == fetch.id), event) {
            (Some((index, _)), FetchEvent::Ended(fetched)) => entry.end_fetch(index, fetched, now),
            (Some((_, fetch)), FetchEvent::Reached(stage)) => {
                if fetch.stage == Stage::Queued || stage == Stage::Sent {
                    (fetch.since, fetch.sent_before_pause) = (now, None);
                }
                fetch.stage = stage;
            }
            (None, _) => {}
        }
    }

    pub fn handle_pause(&mut self, pause: Duration) {
        for fetch in (self.entries.values_mut()).flat_map(|entry| &mut entry.in_flight) {
            fetch.sent_before_pause.get_or_insert(fetch.since);
            fetch.since += pause;
        }
    }

    /// Abandons the fetches that nobody waits for, and drops the facts that no run can use.
    pub fn sweep(&mut self, oldest_epoch: u64, now: Instant) {
        self.news_waiters.retain(|flag| flag.strong_count() > 0);
        let outputs = &mut self.outputs;
        self.entries.retain(|need, entry| {
            let policy = need.policy();
            entry.in_flight.retain_mut(|fetch| {
                fetch.waiters.retain(|flag| flag.strong_count() > 0);
                let is_kept = !fetch.waiters.is_empty() || fetch.goes_on_alone(policy, now);
                outputs.extend((!is_kept).then_some(Output::Abandon(fetch.id)));
                is_kept
            });
            let kept_for = policy.reuse_for.max(policy.recall_for);
            (entry.known)
                .take_if(|known| known.epoch < oldest_epoch && known.arrived + kept_for <= now);
            entry.known.is_some() || !entry.in_flight.is_empty()
        });
        // A sweep takes time by the table's capacity, not by what it holds.
        if self.entries.is_empty() && self.entries.capacity() > 64 {
            self.entries = HashMap::default();
        }
    }
}

impl Entry {
    /// The fact, if this run may use it.
    fn read(&mut self, reader: &mut Reader) -> Option<&Known> {
        reader.latency = None;
        let known = self.known.as_mut()?;
        if known.is_reused(self.need.policy(), reader.clock.now) {
            // The run keeps it, even if the time for reuse is over before the run is.
            known.epoch = known.epoch.max(reader.epoch);
        }
        if known.epoch < reader.epoch {
            return None;
        }
        reader.latency = Some(known.latency);
        if matches!(*self.need, Need::ReplyTo(_)) && known.fetched.is_ok() {
            reader.last_heard = reader.last_heard.max(Some(known.heard));
        }
        Some(known)
    }

    /// The fetch in flight that this run may wait for.
    fn find_fetch(&mut self, reader: &mut Reader, current_epoch: u64) -> Option<&mut InFlight> {
        let must_share = self.need.policy().is_shared || self.in_flight.len() >= FETCH_LIMIT;
        // A call that has not left our queue is as fresh as a new one.
        if let (Need::ReplyTo(_), Some(newest)) = (&*self.need, self.in_flight.last_mut())
            && newest.stage == Stage::Queued
        {
            (newest.epoch, newest.joined_epoch) = (current_epoch, current_epoch);
        }
        let own = (self.in_flight.iter()).position(|fetch| fetch.joined_epoch >= reader.epoch);
        let fetch = match own {
            Some(index) => self.in_flight.get_mut(index),
            None => self.in_flight.last_mut().filter(|_| must_share),
        }?;
        if fetch.stage != Stage::Queued {
            reader.latency = Some(reader.clock.now.saturating_duration_since(fetch.since));
        }
        Some(fetch)
    }

    fn start_fetch(&mut self, id: u64, epoch: u64, reader: &Reader) -> Fetch {
        // There can be thousands of entries, and nearly all have one fetch.
        self.in_flight.reserve_exact(1);
        self.in_flight.push(InFlight {
            id,
            epoch,
            joined_epoch: epoch,
            stage: Stage::Queued,
            since: reader.clock.now,
            sent_before_pause: None,
            waiters: vec![reader.wake.clone()],
        });
        let need = Rc::clone(&self.need);
        Fetch { id, need }
    }

    fn give_up_late_fetches(&mut self, now: Instant, outputs: &mut VecDeque<Output>) {
        let policy = self.need.policy();
        while let Some(oldest) = (self.in_flight.first()).filter(|own| own.is_late(policy, now)) {
            outputs.push_back(Output::Abandon(oldest.id));
            self.end_fetch(0, Err(late(&self.need, oldest.stage)), now);
        }
    }

    fn end_fetch(&mut self, index: usize, fetched: Fetched, now: Instant) {
        // A newer fetch also serves those who wait for an older one, so all are woken.
        let waiters = self.in_flight.iter().flat_map(|fetch| &fetch.waiters);
        (waiters.filter_map(Weak::upgrade)).for_each(|flag| flag.set(true));
        let fetch = self.in_flight.remove(index);
        self.in_flight.shrink_to_fit();
        // A run that joined late takes a success. It does not take a failure, which may be due to
        // something that happened before the run began: it makes a fetch of its own.
        let epoch = match fetched {
            Ok(_) => fetch.joined_epoch,
            Err(_) => fetch.epoch,
        };
        if self.known.as_ref().is_none_or(|known| known.epoch <= epoch) {
            self.known = Some(Known {
                fetched,
                epoch,
                arrived: now,
                heard: fetch.sent_before_pause.unwrap_or(now),
                latency: now.saturating_duration_since(fetch.since),
            });
        }
    }
}

impl Known {
    fn is_reused(&self, policy: &Policy, now: Instant) -> bool {
        now < self.arrived + policy.reuse_for
    }
}

impl InFlight {
    fn join(&mut self, reader: &Reader) {
        self.joined_epoch = self.joined_epoch.max(reader.epoch);
        self.waiters.push(reader.wake.clone());
    }

    fn is_late(&self, policy: &Policy, now: Instant) -> bool {
        let limit = policy.time_limit.filter(|_| self.stage != Stage::Queued);
        limit.is_some_and(|limit| self.since + limit <= now)
    }

    /// Whether it is kept though no run waits for it.
    fn goes_on_alone(&self, policy: &Policy, now: Instant) -> bool {
        let is_connecting = matches!(self.stage, Stage::Connecting(_));
        policy.outlives_runs && !is_connecting && !self.is_late(policy, now)
    }
}

/// The failure of a fetch that is still at `stage` when time is up.
fn late(need: &Need, stage: Stage) -> Failure {
    let timeout = |cause| Failure::new(Code::Timeout, cause);
    let unlisted = || timeout("not read in time: no file descriptor was free");
    match need {
        Need::ReplyTo(ReplyTo(call, _)) => match stage {
            Stage::Queued => timeout("not made in time: no connection or file descriptor was free"),
            Stage::Connecting(obstacle) => timeout(obstacle),
            Stage::Sent if call.policy.queues_in_plugin => {
                Failure::new(Code::Busy, "still waiting, though GetInfo answers")
            }
            Stage::Sent => timeout("no answer in time"),
        }
        .during(call),
        Need::StatusEntry(StatusEntry(path, ..)) | Need::Connections(Connections(path, _)) => {
            timeout("not read in time").during(&path.display())
        }
        Need::Registry(Registry(path)) => unlisted().during(&path.display()),
        Need::Matches(Matches(path, _)) => unlisted().during(&path.display()),
        Need::AllSockets(AllSockets(all)) => unlisted().during(&all.registry.display()),

        _ => timeout("the caller's deadline passed before the check could begin"),
    }
}
