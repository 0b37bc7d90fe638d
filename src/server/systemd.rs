//! systemd's notifications. They are sent by hand, because `sd-notify` can block.

use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::engine::{Engine, Scope};
use crate::monitor::{Monitor, PendingAnswer};
use crate::sys::{Task, Token, earliest};
use crate::text;

/// For when systemd's queue is full, or its socket is not there.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub struct Systemd {
    socket: OwnedFd,
    address: SocketAddrUnix,
    task: Task,
    owes_ready: bool,
    owes_feeding: bool,
    /// The last that was sent.
    status: String,
    /// A notification could not be sent, and that has been logged.
    is_failing: bool,
    watchdog: Option<Watchdog>,
}

pub struct Watchdog {
    period: Duration,
    /// What must pass for it to be fed. With `None`, it is fed for as long as the loop turns.
    scope: Option<Scope>,
    state: Feeding,
}

enum Feeding {
    Due(Instant),
    Asking(PendingAnswer),
}

impl Systemd {
    /// `path` is `NOTIFY_SOCKET`. Call this once the listeners are up.
    pub fn new(path: &str, watchdog: Option<Watchdog>, task: Task) -> Result<Self, Errno> {
        let address = match path.strip_prefix('@') {
            Some(name) => SocketAddrUnix::new_abstract_name(name.as_bytes())?,
            None => SocketAddrUnix::new(path)?,
        };
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
        task.wake();
        Ok(Self {
            socket,
            address,
            task,
            owes_ready: true,
            owes_feeding: false,
            status: String::new(),
            is_failing: false,
            watchdog,
        })
    }

    /// Call after every task, as any verdict may change the status.
    pub fn advance(&mut self, token: Token, monitor: &mut Monitor, now: Instant) {
        let is_own = token == self.task.token();
        if let Some(watchdog) = self.watchdog.as_mut().filter(|_| is_own)
            && let Some(is_alive) = watchdog.advance(monitor, &self.task, now)
        {
            self.owes_feeding = is_alive;
        }
        if self.is_failing && !is_own {
            return;
        }
        let status = summarise(monitor.engine()).filter(|status| *status != self.status);
        let outcome = self.send_owed(status);
        if let (Err(error), false) = (outcome, self.is_failing) {
            log::warn!(
                "cannot notify systemd, and will try again: {}",
                text::os_error(error)
            );
        }
        self.is_failing = outcome.is_err();
        let feed_at = self
            .watchdog
            .as_ref()
            .and_then(|watchdog| match watchdog.state {
                Feeding::Due(time) => Some(time),
                Feeding::Asking(_) => None,
            });
        let retry_at = self.is_failing.then(|| now + RETRY_PAUSE);
        self.task.wake_at(earliest([feed_at, retry_at]));
    }

    fn send_owed(&mut self, status: Option<String>) -> Result<(), Errno> {
        if self.owes_ready {
            self.send("READY=1")?;
            self.owes_ready = false;
        }
        if self.owes_feeding {
            self.send("WATCHDOG=1")?;
            self.owes_feeding = false;
        }
        if let Some(status) = status {
            self.send(&format!("STATUS={status}"))?;
            self.status = status;
        }
        Ok(())
    }

    pub fn stop(self) {
        let _ = self.send("STOPPING=1");
    }

    fn send(&self, message: &str) -> Result<usize, Errno> {
        let flags = SendFlags::NOSIGNAL;
        rustix::net::sendto(&self.socket, message.as_bytes(), flags, &self.address)
    }
}

impl Watchdog {
    pub fn new(period: Duration, scope: Option<Scope>, now: Instant) -> Self {
        let state = Feeding::Due(now);
        Self {
            period,
            scope,
            state,
        }
    }

    /// Whether it is to be fed, if there has just been an answer. A quarter of the period for the
    /// pause and half for the verdict leave a quarter to spare.
    fn advance(&mut self, monitor: &mut Monitor, task: &Task, now: Instant) -> Option<bool> {
        match &self.state {
            Feeding::Due(time) if now < *time => None,
            Feeding::Due(_) => {
                let Some(scope) = self.scope.clone() else {
                    self.state = Feeding::Due(now + self.period / 4);
                    return Some(true);
                };
                let pending = monitor.request(scope, Some(self.period / 2), task.waker(), now);
                self.state = Feeding::Asking(pending);
                None
            }
            Feeding::Asking(pending) => {
                let Poll::Ready(answer) = pending.poll() else {
                    return None;
                };
                let verdict = (monitor.engine()).judge(&pending.scope, &mut answer.iter(), now);
                self.state = Feeding::Due(now + monitor.engine().interval().min(self.period / 4));
                Some(verdict.is_ok())
            }
        }
    }
}

/// It says SERVING only once every check has passed. `None` before any has run.
fn summarise(engine: &Engine) -> Option<String> {
    let (mut parts, mut has_run) = (Vec::new(), false);
    for record in engine.records() {
        has_run |= record.current().is_some();
        match record.current() {
            Some(Ok(())) => {}
            Some(Err(failure)) => parts.push(format!("{}: NOT_SERVING: {failure}", record.id.name)),
            None => parts.push(format!("{}: not checked yet", record.id.name)),
        }
    }
    has_run.then(|| match parts.is_empty() {
        true => "SERVING".into(),
        false => text::one_line(&parts.join("; "), 2000),
    })
}
