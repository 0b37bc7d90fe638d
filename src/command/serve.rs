//! `serve`: answer health requests until SIGTERM.

use std::time::{Duration, Instant};

use super::main_loop::Client;
use super::output::Outcome;
use super::setup::Setup;
use crate::engine::Scope;
use crate::engine::check::SELF;
use crate::monitor::{Monitor, Subscription};
use crate::server::livenessprobe::Livenessprobe;
use crate::server::{Backend, Server, Systemd, Watchdog};
use crate::sys::{EventLoop, Signals, Task, Token};
use crate::text;
use crate::transport::Address;

/// After a signal, requests in flight get their answer within this.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
/// After the last answer, clients have this long to take it and hang up.
const FAREWELL: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Serve {
    pub setup: Setup,
    /// Whether the checks run each interval, whether anyone asks or not.
    pub runs_unasked: bool,
    pub listen: Vec<Address>,
    pub explain: bool,
    pub livenessprobe: Option<Livenessprobe>,
    pub notify_socket: Option<String>,
    /// `WatchdogSec`, if systemd has set it for this process.
    pub watchdog_period: Option<Duration>,
    /// The service name that must pass for the watchdog to be fed.
    pub watchdog_service: String,
}

impl Serve {
    pub fn run(self) -> Outcome {
        let (mut app, mut monitor) = self.setup.start()?;
        let event_loop = &mut app.event_loop;
        let task = event_loop.task();
        let signals = Signals::catch(event_loop, &task)?;
        let watched = monitor.engine().scope(&self.watchdog_service);
        let watchdog = self.watchdog_period.map(|period| {
            let mut records = monitor.engine().records();
            if (watched.as_ref()).is_some_and(|scope| !records.any(|record| scope.covers(record))) {
                log::warn!(
                    "no check here can fail liveness, so the watchdog follows plugprobe alone; \
                     give --watchdog readiness to follow the checks, or --watchdog {SELF}"
                );
            }
            Watchdog::new(period, watched, event_loop.now())
        });
        let subscription = (self.runs_unasked)
            .then(|| monitor.subscribe(Scope::Readiness, task.waker(), event_loop.now()));
        let mut server = Server::new(Backend::new(monitor, self.explain));
        server.backend.livenessprobe = self.livenessprobe;
        server.backend.pages = app.jobs.pages.take();
        if let Some(reserved) = app.jobs.descriptors.take() {
            server.reserved_for_jobs = reserved;
        }
        if let Some(own) = &mut server.backend.livenessprobe {
            log::info!("acting as the CSI livenessprobe");
            own.started = event_loop.wall_time();
        }
        let mut names = Vec::new();
        for address in &self.listen {
            names.push(server.listen(address, event_loop)?);
        }
        names
            .iter()
            .for_each(|name| log::info!("listening on {name}"));
        if names.is_empty() {
            log::info!(
                "the health port is off (a negative port) and there is no --listen: nothing listens for health requests"
            );
        }
        let systemd = (self.notify_socket.as_deref())
            .map(|path| Systemd::new(path, watchdog, event_loop.task()))
            .transpose()
            .map_err(|error| format!("cannot use NOTIFY_SOCKET: {}", text::os_error(error)))?;

        app.run(&mut Serving {
            server,
            systemd,
            signals,
            task,
            subscription,
            stopping: None,
        })
    }
}

struct Serving {
    server: Server,
    systemd: Option<Systemd>,
    signals: Signals,
    task: Task,
    subscription: Option<Subscription>,
    stopping: Option<Stopping>,
}

struct Stopping {
    /// When the last answer is due.
    cut_off: Instant,
    /// When the last request had its answer; `None` while one is open.
    answered: Option<Instant>,
}

impl Client for Serving {
    fn monitor(&mut self) -> &mut Monitor {
        &mut self.server.backend.monitor
    }

    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> Option<u8> {
        let now = event_loop.now();
        self.server.advance(token, event_loop);
        if let Some(systemd) = &mut self.systemd {
            systemd.advance(token, &mut self.server.backend.monitor, now);
        }
        self.signals.received()?;
        let stopping = self.stopping.get_or_insert_with(|| {
            log::info!("shutting down");
            self.systemd.take().into_iter().for_each(Systemd::stop);
            self.subscription = None;
            self.server.stop(now + ANSWER_WITHIN);
            Stopping {
                cut_off: now + ANSWER_WITHIN,
                answered: None,
            }
        });
        let monitor = &mut self.server.backend.monitor;
        monitor.withdraw_dropped();
        stopping.answered =
            (!monitor.engine().has_requests()).then(|| stopping.answered.unwrap_or(now));
        let leave = stopping
            .answered
            .map_or(stopping.cut_off, |time| time.min(stopping.cut_off))
            + FAREWELL;
        self.task.wake_at(Some(leave));
        (!self.server.has_connections() || now >= leave).then_some(0)
    }
}
