//! Responses that are too large to hold, and so are written piece by piece.

use std::time::{Instant, SystemTime};

use crate::engine::Engine;

/// Every connection can hold this much of a page at once, within the server's limit on memory.
const PIECE: usize = 12 * 1024;
/// Bounds the work for a piece, also where few items have anything to show.
const ITEMS_PER_PIECE: usize = 2000;

/// A page, and how far it has been written.
pub trait Page {
    /// Appends its next item, such as one check's lines, and says whether more may follow. `date`
    /// is what the wall clock says at `now`.
    fn write_next(
        &mut self,
        text: &mut String,
        engine: &Engine,
        now: Instant,
        date: SystemTime,
    ) -> bool;

    /// How many bytes it holds while its reader takes its time.
    fn weight(&self) -> usize {
        0
    }
}

/// Appends the next piece of `pages`, which follow each other, and drops those that have ended.
pub fn write_piece(
    pages: &mut Vec<Box<dyn Page>>,
    text: &mut String,
    engine: &Engine,
    now: Instant,
    date: SystemTime,
) {
    for _ in 0..ITEMS_PER_PIECE {
        let Some(page) = pages.first_mut().filter(|_| text.len() < PIECE) else {
            return;
        };
        if !page.write_next(text, engine, now, date) {
            pages.remove(0);
        }
    }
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
