//! All that the loop, the server and the commands know of what the `cluster` build adds.

use std::time::Instant;

use crate::engine::Engine;
use crate::model::need::{Fetched, Need};
use crate::model::reason::Verdict;
use crate::sys::{EventLoop, Token};

/// Starts an extension, once there is a loop.
pub type Launcher = Box<dyn FnOnce(&mut EventLoop) -> Result<Box<dyn Extension>, String>>;

pub trait Extension {
    /// Says whether the token was the extension's.
    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool;

    /// The fact for one of the cluster's needs; `None` until it can say. It is asked again each time
    /// that it has advanced.
    fn supply(&mut self, need: &Need, now: Instant) -> Option<Fetched>;

    /// Lets it read the checks' reports, and have the checks run. Called whenever either may be due.
    fn follow_checks(&mut self, engine: &mut Engine, now: Instant);

    /// The checks of `wait` have passed, and that may be acted on up to `until`. Fails if the facts
    /// that the extension gave them no longer hold, and for as long as it has a taint to remove.
    fn open_gate(&mut self, until: Instant, now: Instant) -> Verdict;

    /// What `status` should say beside the checks: why a taint stays.
    fn note(&self) -> Option<String>;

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
    #[cfg(feature = "cluster")]
    pub section: usize,
    /// The last key of the section that was written.
    #[cfg(feature = "cluster")]
    pub after: Option<Box<str>>,
}
