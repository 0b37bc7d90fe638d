//! Responses that are too large to hold, and so are written piece by piece.

use std::time::{Instant, SystemTime};

use crate::engine::Engine;

/// Every connection can hold this much of a page at once, within the server's limit on memory.
pub const PIECE: usize = 12 * 1024;

/// A page, and how far it has been written.
pub trait Page {
    /// Appends about [`PIECE`] bytes, and says whether more will follow. `date` is what the wall
    /// clock says at `now`.
    fn write(&mut self, text: &mut String, engine: &Engine, now: Instant, date: SystemTime)
    -> bool;
}

/// What a job adds to the server's own answers.
pub trait PageSource {
    /// The JSON page at an HTTP path. For `/metrics`, it is the text that follows the server's own.
    fn open(&self, path: &str) -> Option<Box<dyn Page>>;

    /// The answer for a service name that is no check's.
    fn look_up(&self, _service: &str, _now: Instant) -> Lookup {
        Lookup::default()
    }
}

#[derive(Default)]
pub struct Lookup {
    /// `None` for a name that is not known.
    pub answer: Option<Result<(), String>>,
    pub may_change: bool,
}
