//! Which plugins this node has, or should have. It has no I/O and no clock.
//!
//! It fetches nothing itself. Show it every fact that the checks have fetched, with
//! [`Discovery::handle_fetched`], and take the checks to insert and remove with
//! [`Discovery::poll`]. `sockets.rs` keeps what is known of each socket file, `inventory.rs` what
//! the node should have, and `group.rs` makes checks of both.
//!
//! Two needs are about discovery itself, and [`Discovery::supply`] gives their facts.

mod group;
mod inventory;
#[cfg(test)]
mod inventory_tests;
mod sockets;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use crate::engine::check::{CheckId, CheckSpec, RESERVED};
use crate::engine::need::{Fetched, LeftOutSockets, Need, TypedNeed};
pub use group::Group;
use inventory::Inventory;
use sockets::Sockets;

pub enum Update {
    /// It replaces the check of that id, if there is one.
    Insert(CheckSpec),
    /// `is_gone` is false if the plugin is still checked, under another name.
    Remove { id: CheckId, is_gone: bool },
}

pub struct Discovery {
    sockets: Sockets,
    inventory: Inventory,
    /// One for each `plugins:` argument.
    groups: Vec<Group>,
    /// The names of all checks, and the reserved ones.
    names: Vec<Rc<str>>,
    /// Something has been learnt since the checks were last brought up to date.
    has_news: bool,
    /// Until when a new socket may still say whose it is.
    identifying_until: Option<Instant>,
    changes: VecDeque<Update>,
}

impl Discovery {
    /// `names` are those of the checks that the user has given.
    pub fn new(groups: Vec<Group>, mut names: Vec<Rc<str>>) -> Option<Self> {
        let directories = Rc::clone(&groups.first()?.examiner.node.directories);
        names.extend(RESERVED.map(Rc::from));
        Some(Self {
            sockets: Sockets::new(directories),
            inventory: Inventory::default(),
            groups,
            names,
            has_news: true,
            identifying_until: None,
            changes: VecDeque::new(),
        })
    }

    pub fn handle_fetched(&mut self, need: &Need, fetched: &Fetched, now: Instant) {
        self.has_news |= self.sockets.handle_fetched(need, fetched, now);
        let sockets = || self.sockets.device_plugin_count();
        self.has_news |= self.inventory.handle_fetched(need, fetched, &sockets, now);
    }

    /// If `check` is a `plugins:` argument, a line for the log on what it has newly found.
    pub fn announce(&mut self, check: &CheckId) -> Option<String> {
        self.groups.iter_mut().find_map(|own| own.announce(check))
    }

    pub fn poll(&mut self, now: Instant) -> Option<Update> {
        let has_waited = self.identifying_until.is_some_and(|time| time <= now);
        if std::mem::take(&mut self.has_news) || has_waited {
            self.sockets.mark_endpoints();
            self.identifying_until = self.sockets.identifying_until().filter(|time| now < *time);
            for group in &mut self.groups {
                let may_remove = self.identifying_until.is_none();
                let (sockets, inventory) = (&self.sockets, &self.inventory);
                (self.changes).extend(group.update(
                    sockets,
                    inventory,
                    may_remove,
                    &mut self.names,
                ));
            }
        }
        self.changes.pop_front()
    }

    /// The fact for one of discovery's own needs; `None` until it can say. Call it only when
    /// [`Self::poll`] has nothing more.
    pub fn supply(&self, need: &Need) -> Option<Fetched> {
        match need {
            Need::LeftOut(need) => {
                let mut all = LeftOutSockets::default();
                for left_out in self.groups.iter().map(|group| &group.left_out) {
                    all.unidentified.extend_from_slice(&left_out.unidentified);
                    all.is_over_limit |= left_out.is_over_limit;
                }
                Some(need.fetched(Ok(all)))
            }
            Need::NewSocketsIdentified(need) => self
                .identifying_until
                .is_none()
                .then(|| need.fetched(Ok(()))),
            _ => None,
        }
    }
}
