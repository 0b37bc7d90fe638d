//! What comes out of the engine.

use std::rc::Rc;

use super::check::CheckId;
use super::need::Fetch;
use super::record::Change;
use super::request::Answer;
use super::run::RunReport;

/// What the engine asks of the world, and tells it.
#[derive(Debug)]
pub enum Output {
    Fetch(Fetch),
    /// The fetch with this id is no longer wanted.
    Abandon(u64),
    /// For the request with this id. A request is answered once.
    Answer(u64, Answer),
    /// A run has ended, and its report is in the check's record.
    Finished(Rc<RunReport>),
    Changed(CheckId, Change),
    /// A check has been removed, which can change what a subscription says.
    Removed,
}
