//! Finds one node's entry in a status file, with the verdicts of Go's yaml.v2.
//!
//! Bytes become text (`input`), the parser makes events of it, and `document` folds those into
//! summaries of fixed size (`value`, `scalar`). No tree is built and no alias is expanded.

mod document;
mod input;
mod scalar;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::io::{self, BufReader};
use std::task::Poll;

use libyaml_safer::{Encoding, Mark, Parser};

use document::Document;
use input::Input;

const EVENTS_PER_SLICE: usize = 2048;
const BYTES_PER_SLICE: u64 = 64 * 1024;

/// A node's first entry in the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub scheduler: String,
    pub restarted: bool,
}

/// Why a file is no status list. Line and column count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

/// One pass over a file, made in slices.
pub struct Search {
    parser: Parser<BufReader<Input>>,
    document: Document,
    outcome: Poll<Result<Option<Entry>, Malformed>>,
}

impl Search {
    pub fn new(file: Vec<u8>, node: &str) -> Self {
        let mut parser = Parser::new();
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(BufReader::new(Input::new(file)));
        Self {
            parser,
            document: Document::new(node),
            outcome: Poll::Pending,
        }
    }

    /// Does a few milliseconds of work at most, so that the event loop can serve others between
    /// slices. Only a single scalar or run of comments cannot be split.
    pub fn advance(&mut self) -> Poll<Result<Option<Entry>, Malformed>> {
        if self.outcome.is_pending() {
            self.outcome = self.read_slice();
        }
        self.outcome.clone()
    }

    fn read_slice(&mut self) -> Poll<Result<Option<Entry>, Malformed>> {
        let mut start = None;
        for _ in 0..EVENTS_PER_SLICE {
            let event = self.parser.parse()?;
            let end = event.end_mark.index;
            let start = *start.get_or_insert(event.start_mark.index);
            if let Poll::Ready(entry) = self.document.accept(event)? {
                return Poll::Ready(Ok(entry));
            }
            if end > start + BYTES_PER_SLICE {
                break;
            }
        }
        Poll::Pending
    }
}

/// A position that counts from 0, kept small because every anchor holds a few.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Place {
    line: u32,
    column: u32,
}

impl Place {
    fn fault(self, cause: &'static str) -> Fault {
        Fault { place: self, cause }
    }
}

impl From<Mark> for Place {
    fn from(mark: Mark) -> Self {
        Self {
            line: u32::try_from(mark.line).unwrap_or(u32::MAX),
            column: u32::try_from(mark.column).unwrap_or(u32::MAX),
        }
    }
}

/// A `Malformed` that is free to make and to copy: most are about a use that never comes.
#[derive(Clone, Copy)]
struct Fault {
    place: Place,
    cause: &'static str,
}

impl From<Fault> for Malformed {
    fn from(Fault { place, cause }: Fault) -> Self {
        Self {
            line: place.line as usize + 1,
            column: place.column as usize + 1,
            cause: cause.to_owned(),
        }
    }
}

impl From<libyaml_safer::Error> for Malformed {
    fn from(error: libyaml_safer::Error) -> Self {
        let place = Place::from(error.problem_mark().unwrap_or_default());
        let mut malformed = Self::from(place.fault(match error.problem() {
            "found character that cannot start any token" => {
                "a tab, @, ` or other sign that cannot start a key or value"
            }
            problem => problem,
        }));
        let earlier = error
            .context_mark()
            .filter(|start| start.line < place.line.into());
        if let (Some(context), Some(start)) = (error.context(), earlier) {
            // An unclosed quote or bracket is noticed far from where it opens.
            let line = start.line + 1;
            malformed.cause = format!("{} ({context} from line {line})", malformed.cause);
        }
        // The faults of `Input` come back through the parser as I/O errors.
        io::Error::try_from(error)
            .ok()
            .and_then(|error| error.downcast().ok())
            .unwrap_or(malformed)
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "line {}, column {}: {}",
            self.line, self.column, self.cause
        )
    }
}

impl std::error::Error for Malformed {}
