//! Carries out one check's steps, one run at a time, under a deadline.

use std::time::{Duration, Instant};

use crate::check::{Call, Check, Input, Step};
use crate::model::duration;
use crate::model::reason::{Code, Failure, Verdict};
use crate::sys::{EventLoop, Task, Token, earliest};

pub mod files;
mod get;
mod link;

use link::Link;

/// A healthy plugin answers long before this, so a check may then look elsewhere too.
const SLOW: Duration = Duration::from_millis(50);
/// A request that joins a run has its steps taken again, so that it sees today's sockets and not
/// those of a run that is stuck. That happens at most this often, however many ask.
const RETAKE_PAUSE: Duration = Duration::from_millis(100);
/// Connections open at once, in a search through the registry.
const CONNECTION_LIMIT: usize = 64;
/// Idle connections kept between runs: one for each of the DRA check's calls.
const KEPT_CONNECTIONS: usize = 2;

pub struct Runner {
    check: Box<dyn Check>,
    timeout: Duration,
    task: Task,
    /// The most recently used come last.
    links: Vec<Link>,
    run: Option<Run>,
    /// When a run that nobody has asked for is due.
    next_unasked: Option<Instant>,
}

struct Run {
    began: Instant,
    /// When the steps were last taken from the start; `None` before the first time.
    taken: Option<Instant>,
    retake: Option<Joined>,
    /// The reason from before the steps were retaken, which stands while they catch up. Else a
    /// deadline at that moment would turn `busy` into `timeout`, and so restart the busy grace.
    earlier_stall: Option<Failure>,
    told_slow: bool,
    yielded: bool,
}

/// Who was waiting when a request joined the run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Joined {
    /// Others, so the calls that are outstanding stay.
    Others,
    /// Nobody, so calls that the peer can drop are made anew.
    Nobody,
}

pub struct Finished {
    pub verdict: Verdict,
    pub began: Instant,
    /// Those who asked after this may have been failed by what was so before they came, or by a
    /// deadline that was not theirs.
    pub looked: Instant,
}

impl Runner {
    pub fn new(check: Box<dyn Check>, timeout: Duration, task: Task) -> Self {
        Self {
            check,
            timeout,
            task,
            links: Vec::new(),
            run: None,
            next_unasked: None,
        }
    }

    pub fn token(&self) -> Token {
        self.task.token()
    }

    /// Starts a run, or joins the one in flight.
    pub fn request(&mut self, joined: Joined, now: Instant) {
        self.next_unasked = None;
        match &mut self.run {
            Some(Run { taken: None, .. }) => return,
            Some(run) => run.retake = run.retake.max(Some(joined)),
            None => {
                self.run = Some(Run {
                    began: now,
                    taken: None,
                    retake: None,
                    earlier_stall: None,
                    told_slow: false,
                    yielded: false,
                });
            }
        }
        self.task.wake();
    }

    /// Has a run that is waiting step again, as what its check reads may have changed.
    pub fn nudge(&mut self) {
        if let Some(run @ Run { taken: Some(_), .. }) = &mut self.run {
            run.yielded = true;
            self.task.wake();
        }
    }

    /// Wakes the runner's task at `time`, when [`Self::take_due`] will say so.
    pub fn schedule(&mut self, time: Instant) {
        self.next_unasked = Some(time);
        self.task.wake_at(self.deadline());
    }

    pub fn take_due(&mut self, now: Instant) -> bool {
        self.next_unasked.take_if(|time| *time <= now).is_some()
    }

    pub fn advance(&mut self, event_loop: &mut EventLoop) -> Option<Finished> {
        let finished = self.advance_run(event_loop);
        if finished.is_some() {
            self.run = None;
        }
        if self.run.is_none() {
            self.release_links();
        }
        // Whatever h2 asked for while it was being polled has been flushed since.
        self.task.take_wake();
        self.task.wake_at(self.deadline());
        finished
    }

    fn advance_run(&mut self, event_loop: &mut EventLoop) -> Option<Finished> {
        let now = event_loop.now();
        self.advance_links(event_loop);
        let began = self.run.as_ref()?.began;
        while let Some(mut step) = self.next_step(now) {
            loop {
                let input = match step {
                    Step::Done(verdict) => {
                        return Some(Finished {
                            verdict,
                            began,
                            looked: self.run.as_ref()?.taken?,
                        });
                    }
                    Step::ListSockets(directory) => Input::Sockets(files::list_sockets(&directory)),
                    Step::Exists(path) => Input::Exists(path.exists()),
                    Step::ReadFile(path) => Input::File(files::read_status_file(&path)),
                    Step::Call(calls) => break self.make_calls(calls, event_loop),
                    Step::Yield if now < began + self.timeout => {
                        self.run.as_mut()?.yielded = true;
                        self.task.yield_turn();
                        return None;
                    }
                    Step::Yield => break,
                };
                step = self.check.step(input);
            }
        }
        (now >= began + self.timeout).then(|| Finished {
            verdict: Err(self.overdue(now).0),
            began,
            looked: began,
        })
    }

    /// Gives the check its next input, if there is one.
    fn next_step(&mut self, now: Instant) -> Option<Step> {
        let run = self.run.as_mut()?;
        if std::mem::take(&mut run.yielded) {
            return Some(self.check.step(Input::Resume));
        }
        let Some(taken) = run.taken else {
            return self.take_from_start(now);
        };
        let mut awaited = self.links.iter_mut().filter(|link| link.awaited);
        if let Some((reply, link)) = awaited.find_map(|link| Some((link.take_reply()?, link))) {
            match &reply {
                Ok(_) => log::debug!(
                    "{}: answered after {}",
                    link.call,
                    duration::rounded(now - taken)
                ),
                Err(failure) => log::debug!("{failure}"),
            }
            return Some(self.check.step(Input::Reply(&link.call, reply)));
        }
        if now >= taken + SLOW && !std::mem::replace(&mut run.told_slow, true) {
            return Some(self.check.step(Input::Slow));
        }
        let joined = run.retake.take_if(|_| now >= taken + RETAKE_PAUSE)?;
        self.run.as_mut()?.earlier_stall = Some(self.overdue(now).0);
        if joined == Joined::Nobody {
            self.release_links();
        }
        self.take_from_start(now)
    }

    fn take_from_start(&mut self, now: Instant) -> Option<Step> {
        let run = self.run.as_mut()?;
        (run.taken, run.told_slow) = (Some(now), false);
        self.links.iter_mut().for_each(|link| link.awaited = false);
        Some(self.check.step(Input::Start))
    }

    fn make_calls(&mut self, calls: Vec<Call>, event_loop: &mut EventLoop) {
        for call in calls {
            let manner = call.manner;
            let mut link = match self.links.iter().position(|link| link.call.is_same(&call)) {
                Some(known) => self.links.remove(known),
                None => Link::new(call, event_loop.now()),
            };
            link.begin(manner, event_loop.now());
            if link.may_advance(self.connected() < CONNECTION_LIMIT, event_loop.now()) {
                link.advance(event_loop, &self.task);
            }
            self.links.push(link);
        }
    }

    fn advance_links(&mut self, event_loop: &mut EventLoop) {
        let mut connected = self.connected();
        for link in &mut self.links {
            connected -= usize::from(link.is_connected());
            if link.may_advance(connected < CONNECTION_LIMIT, event_loop.now()) {
                link.advance(event_loop, &self.task);
            }
            connected += usize::from(link.is_connected());
        }
    }

    fn connected(&self) -> usize {
        self.links.iter().filter(|link| link.is_connected()).count()
    }

    fn release_links(&mut self) {
        self.links.retain_mut(Link::release);
        let idle = self.links.iter().filter(|link| !link.is_queued()).count();
        let mut surplus = 0..idle.saturating_sub(KEPT_CONNECTIONS);
        self.links
            .retain(|link| link.is_queued() || surplus.next().is_none());
    }

    /// The reason to give someone who cannot wait for the run to end, and when that run began.
    pub fn overdue(&self, now: Instant) -> (Failure, Instant) {
        let awaited = || self.links.iter().filter(|link| link.awaited);
        let stall = |call: &Call| awaited().find(|link| link.call.is_same(call))?.stall();
        let catching_up = |run: &&Run| run.taken.is_some_and(|taken| now < taken + RETAKE_PAUSE);
        let failure = (self.run.as_ref().filter(catching_up))
            .and_then(|run| run.earlier_stall.clone())
            .or_else(|| {
                self.run
                    .as_ref()?
                    .taken
                    .and_then(|_| self.check.overdue(&stall))
            })
            .or_else(|| awaited().find_map(Link::stall))
            .unwrap_or_else(|| Failure::new(Code::Timeout, "the caller left no time to begin"));
        (failure, self.run.as_ref().map_or(now, |run| run.began))
    }

    fn deadline(&self) -> Option<Instant> {
        let Some(run) = &self.run else {
            return self.next_unasked;
        };
        let after = |pause| run.taken.map(|taken| taken + pause);
        let own = [
            Some(run.began + self.timeout),
            after(SLOW).filter(|_| !run.told_slow),
            run.retake.and(after(RETAKE_PAUSE)),
        ];
        earliest(self.links.iter().map(Link::deadline).chain(own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Busy in its first attempt, and stuck at the first step in any later one.
    struct Starts(u32);

    impl Check for Starts {
        fn step(&mut self, input: Input<'_>) -> Step {
            self.0 += u32::from(matches!(input, Input::Start));
            Step::WAIT
        }

        fn overdue(&self, _: &dyn Fn(&Call) -> Option<Failure>) -> Option<Failure> {
            Some(Failure::new(
                if self.0 == 1 {
                    Code::Busy
                } else {
                    Code::Timeout
                },
                "",
            ))
        }
    }

    #[test]
    fn busy_stands_while_a_retake_catches_up() {
        for joined in [Joined::Nobody, Joined::Others] {
            let (task, start) = (EventLoop::new().unwrap().task(), Instant::now());
            let mut runner = Runner::new(Box::new(Starts(0)), Duration::from_secs(10), task);
            let retaken = start + Duration::from_secs(9);
            for now in [start, retaken] {
                runner.request(joined, now);
                while runner.next_step(now).is_some() {}
            }
            assert_eq!(runner.overdue(retaken).0.code, Code::Busy);
            assert_eq!(runner.overdue(retaken + RETAKE_PAUSE).0.code, Code::Timeout);
        }
    }
}
