//! The check `cluster`: whether the objects behind the agents' table and the Services' ports are
//! current.

use std::cell::Cell;
use std::rc::Rc;

use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::kube::{AnyStore, Shared, SyncState};
use crate::verdict::{Code, Failure};

/// How many different failures are remembered, so as to log each once in an outage.
const LOGGED_LIMIT: usize = 16;

pub struct SourceCheck {
    pub stores: Vec<Shared<AnyStore>>,
    /// `None` without `--service-health`.
    pub have_ports_opened: Option<Rc<Cell<bool>>>,
}

/// Logs the stores' failures as they come, whether or not anybody runs the check.
#[derive(Default)]
pub struct SourceLog {
    logged: Vec<Failure>,
}

impl Check for SourceCheck {
    fn evaluate(&mut self, _: &mut dyn Evidence) -> Result<Report, Stop> {
        let has_listed = self.stores.iter().all(|store| store.borrow().has_listed);
        let are_ports_open = self.have_ports_opened.as_deref().is_none_or(Cell::get);
        let cause = match SyncState::of_all(&self.stores) {
            SyncState::Failed(failure) => return Ok(failure.into()),
            SyncState::Syncing if has_listed => "the objects are being brought up to date",
            SyncState::Syncing => "the first full list of objects has not come yet",
            SyncState::Current if !are_ports_open => "the health ports are being opened",
            SyncState::Current => return Ok(Report::SERVING),
        };
        Ok(Failure::new(Code::NotReady, cause).into())
    }
}

impl SourceLog {
    pub fn observe(&mut self, stores: &[Shared<AnyStore>]) {
        if SyncState::of_all(stores) == SyncState::Current
            && !std::mem::take(&mut self.logged).is_empty()
        {
            log::info!("cluster: SERVING again");
        }
        for store in stores {
            if let SyncState::Failed(failure) = &store.borrow().sync_state
                && !self.logged.contains(failure)
            {
                log::warn!("cluster: NOT_SERVING: {failure}");
                self.logged.insert(0, failure.clone());
                self.logged.truncate(LOGGED_LIMIT);
            }
        }
    }
}
