//! The one loop. It carries the engine's outputs to those who act on them, and shows every
//! token to the command.

use std::time::{Duration, Instant};

use crate::duration::rounded;
use crate::engine::need::FetchEvent;
use crate::engine::{Change, Output, Record, RunReport};
use crate::fetch::Fetcher;
use crate::monitor::{Checks, Job, Monitor};
use crate::server::page::PageSource;
use crate::sys::{EventLoop, Task, Token};
use crate::verdict::status_word;

/// Starts the jobs, once there is a loop.
pub type Launcher = Box<dyn FnOnce(&mut Monitor, &mut EventLoop) -> Result<Jobs, String>>;

/// What runs beside the checks.
#[derive(Default)]
pub struct Jobs {
    pub job: Option<Box<dyn Job>>,
    /// What they add to the server's answers.
    pub pages: Option<Box<dyn PageSource>>,
    /// Given the process's limit, how many descriptors the server must leave to them.
    pub descriptors: Option<Box<dyn Fn(usize) -> usize>>,
}

/// The checks to run, and how.
#[derive(Default)]
pub struct Plan {
    pub checks: Checks,
    /// From one round to the next.
    pub interval: Duration,
    pub logs_changes: bool,

    pub jobs: Option<Launcher>,
}

/// A command while it runs.
pub trait Client {
    fn monitor(&mut self) -> &mut Monitor;

    /// Called after every task, whoever's it was. Gives the exit status, once there is one.
    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> Option<u8>;
}

pub struct App {
    pub event_loop: EventLoop,
    pub jobs: Jobs,
    fetcher: Fetcher,
    /// Woken when the engine has work.
    engine_task: Task,
    timer: Task,
    /// The timer has fired. It waits a turn, so that replies that have arrived are read first.
    is_due: bool,
    logs_changes: bool,
}

impl App {
    pub fn new(plan: Plan) -> Result<(Self, Monitor), String> {
        let mut event_loop = EventLoop::new()?;
        let engine_task = event_loop.task();
        let waker = engine_task.waker().clone();
        let mut monitor = Monitor::new(plan.checks, plan.interval, waker, event_loop.now());
        let jobs = plan
            .jobs
            .map(|launch| launch(&mut monitor, &mut event_loop));
        let app = Self {
            jobs: jobs.transpose()?.unwrap_or_default(),
            engine_task,
            fetcher: Fetcher::new(&mut event_loop),
            timer: event_loop.task(),
            event_loop,
            is_due: false,
            logs_changes: plan.logs_changes,
        };
        Ok((app, monitor))
    }

    pub fn run(&mut self, client: &mut dyn Client) -> Result<u8, String> {
        loop {
            let token = self.event_loop.next()?;
            self.advance(token, client.monitor());
            if let Some(status) = client.advance(token, &mut self.event_loop) {
                return Ok(status);
            }
        }
    }

    fn advance(&mut self, token: Token, monitor: &mut Monitor) {
        let now = self.event_loop.now();
        if token == self.engine_task.token() {
            self.run_engine(monitor, now);
        } else if token == self.timer.token() {
            self.is_due = !self.is_due;
            if self.is_due {
                self.timer.wake_at(None);
                return self.timer.yield_turn();
            }
            self.run_engine(monitor, now);
            monitor.handle_timeout(now);
            self.run_engine(monitor, now);
        } else if self.fetcher.advance(token, &mut self.event_loop) {
            if self.hand_in_fetches(monitor, now) {
                self.engine_task.wake();
            }
        } else if let Some(job) = &mut self.jobs.job {
            job.advance(token, monitor, &mut self.event_loop);
        }
    }

    /// Says whether a fetch has ended.
    fn hand_in_fetches(&mut self, monitor: &mut Monitor, now: Instant) -> bool {
        let mut has_ended = false;
        for (fetch, event) in self.fetcher.events.drain(..) {
            has_ended |= matches!(event, FetchEvent::Ended(_));
            monitor.handle_fetch(&fetch, event, now);
        }
        has_ended
    }

    fn run_engine(&mut self, monitor: &mut Monitor, now: Instant) {
        monitor.withdraw_dropped();

        self.take_outputs(monitor, now);

        if !self.is_due {
            self.timer.wake_at(monitor.poll_timeout(now));
        }
    }

    fn take_outputs(&mut self, monitor: &mut Monitor, now: Instant) {
        let mut abandoned = Vec::new();
        while let Some(output) = monitor.poll(now) {
            match output {
                Output::Fetch(fetch) => {
                    self.fetcher.start(fetch, now);
                    self.hand_in_fetches(monitor, now);
                }
                Output::Abandon(id) => {
                    abandoned.insert(abandoned.partition_point(|known| *known < id), id);
                }

                Output::Finished(run) => {
                    log_run(&run);
                    if self.logs_changes
                        && let Some(found) = monitor.announce(&run)
                    {
                        log::info!("{}: {found}", run.check.name);
                    }
                }
                // `Monitor::poll` has already acted on these.
                Output::Answer(..) | Output::Removed => {}
                Output::Changed(id, change) => {
                    let record = monitor.engine().record(&id).filter(|_| self.logs_changes);
                    record.inspect(|record| log_change(record, &change));
                }
            }
        }
        if !abandoned.is_empty() {
            self.fetcher.abandon(&abandoned);
        }
    }
}

fn log_run(run: &RunReport) {
    let (name, status) = (&run.check.name, status_word(run.failure().is_none()));
    log::debug!("{name}: {status} after {}", rounded(run.took()));
}

fn log_change(record: &Record, change: &Change) {
    let name = &record.id.name;
    match change {
        _ if record.options.is_quiet => {}
        Change::Failed(failure) => log::warn!("{name}: NOT_SERVING: {failure}"),
        Change::Recovered(outage) => log::info!("{name}: SERVING again after {}", rounded(*outage)),
        Change::Remarked(cause) => log::warn!("{name}: {cause}"),
    }
}
