//! Finds one node's entry in a status file, with the verdicts of Go's yaml.v2.
//!
//! Bytes become text (`input`), the parser makes events of it, and `document` folds those into
//! summaries of fixed size (`value`, `scalar`). No tree is built and no alias is expanded.

use std::io::BufReader;
use std::task::Poll;

use libyaml_safer::{Encoding, Parser};

use super::document::Document;
use super::input::Input;
use super::outcome::Found;

const EVENTS_PER_SLICE: usize = 2048;
const BYTES_PER_SLICE: u64 = 64 * 1024;

/// One pass over a file, made in slices.
pub struct Search {
    parser: Parser<BufReader<Input>>,
    document: Document,
    outcome: Poll<Found>,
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
    pub fn advance(&mut self) -> Poll<Found> {
        if self.outcome.is_pending() {
            self.outcome = self.read_slice();
        }
        self.outcome.clone()
    }

    fn read_slice(&mut self) -> Poll<Found> {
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
