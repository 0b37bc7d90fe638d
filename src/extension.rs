//! All that the loop, the server and the commands know of what the `cluster` build adds.

#![allow(dead_code, reason = "the default build has no extension")]

use std::time::Instant;

use crate::engine::Record;
use crate::model::evidence::Topic;
use crate::model::reason::{Failure, Verdict};
use crate::sys::{EventLoop, Token};

/// Starts an extension, once there is a loop.
pub type Launcher = Box<dyn FnOnce(&mut EventLoop) -> Result<Box<dyn Extension>, String>>;

pub trait Extension {
    /// Says whether the token was the extension's.
    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool;

    /// `None` until it can say, and an error if the evidence cannot be had. It is asked again each
    /// time that it has advanced.
    fn supply(&mut self, topic: &Topic, now: Instant) -> Option<Result<Verdict, Failure>>;

    /// Whether this probe's checks must keep running, for [`Self::handle_health`].
    fn follows(&self, probe: Probe) -> bool;

    /// The present answer to a probe that it follows. The same answer may come many times.
    /// `records` has the findings behind it.
    fn handle_health(
        &mut self,
        probe: Probe,
        answer: &Result<(), String>,
        records: &[Record],
        now: Instant,
    );

    /// A gate's checks all hold. Fails if what the extension supplied to them no longer does, and
    /// for as long as it has something left to do.
    fn open_gate(&mut self, now: Instant) -> Verdict;

    /// The answer for a service name that is no check's.
    fn look_up(&self, service: &str, now: Instant) -> Lookup;

    /// Opens the page at an HTTP path. For `/metrics`, it is what follows the server's own text.
    fn open_page(&self, path: &str) -> Option<Page>;

    /// Appends about [`PIECE`] bytes of a page to `text`, and says whether more will follow.
    fn write_page(&self, page: &mut Page, text: &mut String, now: Instant) -> bool;

    /// How many descriptors the server must leave to it, when the process may have `limit`.
    fn descriptors(&self, limit: usize) -> usize;

    /// The process is shutting down.
    fn stop(&mut self);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    Liveness,
    Readiness,
}

#[derive(Default)]
pub struct Lookup {
    /// `None` for a name that is not known.
    pub answer: Option<Result<(), String>>,
    pub may_change: bool,
}

/// Every connection can hold this much of a page at once, within the server's limit on memory.
pub const PIECE: usize = 12 * 1024;

/// A page, and how far it has been written. The server reads only its type.
pub struct Page {
    pub content_type: &'static str,
    pub section: usize,
    /// The last key of the section that was written.
    pub after: Option<Box<str>>,
}
