//! The one loop. It yields the token of each task that has something to do.
//!
//! A machine owns a [`Task`]. When its token comes up, its owner calls its `advance`, which does
//! what it can without blocking and then sets the task's next deadline.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::{Rc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll};

use crate::text;

use super::task::{SharedRunQueue, Task, Token};

/// Tasks that keep waking each other cannot keep sockets and timers waiting for longer than this.
const TASKS_PER_TURN: usize = 512;

pub struct EventLoop {
    poll: Poll,
    events: Events,
    queue: SharedRunQueue,
    /// Indexed by mio token. A slot is safe to reuse, as each batch of events is delivered before
    /// any task runs, and a closed descriptor raises no more.
    sources: Vec<Weak<Readiness>>,
    tasks_this_turn: usize,
    now: Instant,
}

impl EventLoop {
    pub fn new() -> Result<Self, String> {
        Ok(Self {
            poll: Poll::new().map_err(poll_error)?,
            events: Events::with_capacity(TASKS_PER_TURN),
            queue: SharedRunQueue::default(),
            sources: Vec::new(),
            tasks_this_turn: 0,
            now: Instant::now(),
        })
    }

    /// Blocks until some task is due.
    pub fn next(&mut self) -> Result<Token, String> {
        loop {
            if self.tasks_this_turn < TASKS_PER_TURN
                && let Some(token) = self.queue.pop_ready()
            {
                self.tasks_this_turn += 1;
                self.now = Instant::now();
                return Ok(token);
            }
            self.collect_events().map_err(poll_error)?;
        }
    }

    fn collect_events(&mut self) -> io::Result<()> {
        let timeout: Option<Duration> = self.queue.time_to_next(Instant::now());
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for event in &self.events {
            if let Some(source) = self.sources.get(event.token().0).and_then(Weak::upgrade) {
                let hung_up = event.is_read_closed() || event.is_error();
                source.hung_up.set(source.hung_up.get() || hung_up);
                source
                    .readable
                    .set(source.readable.get() || event.is_readable() || hung_up);
                source.waker.wake_by_ref();
            }
        }
        self.queue.start_turn(Instant::now());
        self.tasks_this_turn = 0;
        Ok(())
    }

    /// When the current task was handed out.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// For dates that others read. Intervals never use it.
    pub fn wall_time(&self) -> std::time::SystemTime {
        std::time::SystemTime::now().max(std::time::UNIX_EPOCH)
    }

    pub fn task(&mut self) -> Task {
        Task::new(&self.queue)
    }

    /// Wakes `task` whenever `fd` turns readable, until the source is dropped.
    pub fn register(&mut self, fd: OwnedFd, task: &Task) -> io::Result<Source> {
        let readiness = Rc::new(Readiness {
            readable: Cell::new(false),
            hung_up: Cell::new(false),
            waker: task.waker().clone(),
        });
        let free = self
            .sources
            .iter()
            .rposition(|slot| slot.strong_count() == 0);
        let token = mio::Token(free.unwrap_or(self.sources.len()));
        match self.sources.get_mut(token.0) {
            Some(slot) => *slot = Rc::downgrade(&readiness),
            None => self.sources.push(Rc::downgrade(&readiness)),
        }
        let registry = self.poll.registry();
        registry.register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)?;
        Ok(Source {
            fd,
            token,
            readiness,
        })
    }

    /// Also wakes the source's task when it turns writable. This is not the default, because a
    /// unix socket raises that event each time its peer reads.
    pub fn await_writable(&self, source: &Source) -> io::Result<()> {
        let both = Interest::READABLE | Interest::WRITABLE;
        let fd = source.fd.as_raw_fd();
        self.poll
            .registry()
            .reregister(&mut SourceFd(&fd), source.token, both)
    }

    /// The source wakes nobody from now on.
    pub fn ignore(&self, source: &Source) {
        // If this fails, there are only wake-ups that find nothing to do.
        let _ = (self.poll.registry()).deregister(&mut SourceFd(&source.fd.as_raw_fd()));
    }
}

fn poll_error(error: io::Error) -> String {
    format!("cannot wait for events: {}", text::os_error(error))
}

/// The soonest of some deadlines.
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}

/// A descriptor on the loop.
pub struct Source {
    pub fd: OwnedFd,
    token: mio::Token,
    readiness: Rc<Readiness>,
}

impl Source {
    /// Events are edge-triggered, so this holds until the owner has read the descriptor dry.
    pub fn is_readable(&self) -> bool {
        self.readiness.readable.get()
    }

    pub fn set_readable(&self, readable: bool) {
        self.readiness.readable.set(readable);
    }

    /// The peer will send no more, though what it sent may still be unread.
    pub fn has_hung_up(&self) -> bool {
        self.readiness.hung_up.get()
    }
}

struct Readiness {
    readable: Cell<bool>,
    hung_up: Cell<bool>,
    waker: Waker,
}
