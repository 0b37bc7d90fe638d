//! What the engine asks of the world, and tells it.

use std::rc::Rc;

use super::ids::{AskId, CheckId};
use super::record::{Change, Finding};
use crate::model::evidence::Need;

#[derive(Debug)]
pub enum Output {
    Fetch(Fetch),
    /// The fetch with this id is no longer wanted.
    Abandon(u64),
    /// A finding for each check in the ask's scope. An ask is answered once.
    Answer(AskId, Vec<Finding>),
    /// The check has a new finding.
    Finished(CheckId),
    Changed(CheckId, Change),
    /// A check that another had found is no longer there.
    Removed(Rc<str>),
}

/// One attempt to get a piece of evidence.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub id: u64,
    pub need: Rc<Need>,
}
