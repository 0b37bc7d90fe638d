//! systemd's notifications. They are sent by hand, because `sd-notify` can block.

use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::health::{Health, Scope};
use crate::model::text;
use crate::monitor::{Monitor, Question};
use crate::sys::{Task, Token};

/// For when systemd's queue is full.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Systemd {
    socket: OwnedFd,
    address: SocketAddrUnix,
    task: Task,
    owes_ready: bool,
    status: String,
    watchdog: Option<Watchdog>,
}

struct Watchdog {
    period: Duration,
    state: Feeding,
}

enum Feeding {
    Due(Instant),
    Asking(Question),
}

impl Systemd {
    /// `path` is `NOTIFY_SOCKET`. Call this once the listeners are up.
    pub fn new(
        path: &str,
        watchdog: Option<Duration>,
        task: Task,
        now: Instant,
    ) -> Result<Self, Errno> {
        let address = match path.strip_prefix('@') {
            Some(name) => SocketAddrUnix::new_abstract_name(name.as_bytes())?,
            None => SocketAddrUnix::new(path)?,
        };
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
        let watchdog = watchdog.map(|period| Watchdog {
            period,
            state: Feeding::Due(now),
        });
        task.wake();
        Ok(Self {
            socket,
            address,
            task,
            owes_ready: true,
            status: String::new(),
            watchdog,
        })
    }

    /// Call after every task, as any verdict may change the status.
    pub fn advance(&mut self, token: Token, monitor: &mut Monitor, now: Instant) {
        if token == self.task.token() {
            self.owes_ready = self.owes_ready && self.send("READY=1") == Err(Errno::AGAIN);
            let (is_fed, deadline) = self
                .watchdog
                .as_mut()
                .map_or((false, None), |dog| dog.advance(monitor, &self.task, now));
            if is_fed {
                let _ = self.send("WATCHDOG=1");
            }
            self.task.wake_at(if self.owes_ready {
                Some(now + RETRY_PAUSE)
            } else {
                deadline
            });
        }
        if let Some(status) =
            summarise(monitor.health(), now).filter(|status| *status != self.status)
            && self.send(&format!("STATUS={status}")) != Err(Errno::AGAIN)
        {
            self.status = status;
        }
    }

    pub fn stop(self) {
        let _ = self.send("STOPPING=1");
    }

    fn send(&self, message: &str) -> Result<usize, Errno> {
        rustix::net::sendto(
            &self.socket,
            message.as_bytes(),
            SendFlags::NOSIGNAL,
            &self.address,
        )
        .inspect_err(|error| log::debug!("cannot notify systemd: {}", text::os_error(*error)))
    }
}

impl Watchdog {
    /// Whether liveness has just passed, and when to come back. A quarter of the period for the
    /// pause and half for the verdict leave a quarter to spare.
    fn advance(
        &mut self,
        monitor: &mut Monitor,
        task: &Task,
        now: Instant,
    ) -> (bool, Option<Instant>) {
        match &self.state {
            Feeding::Due(time) if now < *time => (false, Some(*time)),
            Feeding::Due(_) => {
                self.state =
                    Feeding::Asking(monitor.ask(Scope::Liveness, Some(self.period / 2), task, now));
                self.advance(monitor, task, now)
            }
            Feeding::Asking(question) => {
                let Poll::Ready(findings) = monitor.answer(question, now) else {
                    return (false, monitor.deadline(question));
                };
                let next = now + monitor.interval().min(self.period / 4);
                self.state = Feeding::Due(next);
                (
                    monitor
                        .health()
                        .judge(Scope::Liveness, &findings, now)
                        .is_ok(),
                    Some(next),
                )
            }
        }
    }
}

/// `None` before any check has run.
fn summarise(health: &Health, now: Instant) -> Option<String> {
    let known = || {
        health
            .records
            .iter()
            .filter_map(|record| Some((&record.name, record.current(now)?)))
    };
    let _ = known().next()?;
    let failing = known()
        .filter_map(|(name, verdict)| Some(format!("{name}: NOT_SERVING: {}", verdict.err()?)));
    let status = failing.collect::<Vec<_>>().join("; ");
    Some(if status.is_empty() {
        "SERVING".into()
    } else {
        text::one_line(&status, 2000)
    })
}
