//! The objects of one query, and what changes in them. Pure.

use std::collections::BTreeMap;

use super::objects::{Object, Query, Raw};
use crate::objects::json::ObjectText;
use crate::verdict::Failure;

pub struct Store {
    pub query: Query,
    pub sync_state: SyncState,
    pub has_listed: bool,
    objects: BTreeMap<Box<str>, Object>,
    /// A list that is still coming. Until it is whole, the old objects stand.
    staged: BTreeMap<Box<str>, Object>,
    /// `None` until changes are first taken, which never happens while another list is refused.
    changes: Option<Vec<Change>>,
}

/// Whether the objects are the cluster's present ones.
#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    Current,
    /// They are on their way, and nothing has gone wrong.
    Syncing,
    Failed(Failure),
}

#[derive(Debug, PartialEq)]
pub struct Change {
    pub key: Box<str>,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Store {
    pub fn new(query: Query) -> Self {
        Self {
            query,
            sync_state: SyncState::Syncing,
            has_listed: false,
            objects: BTreeMap::new(),
            staged: BTreeMap::new(),
            changes: None,
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = (&str, &Object)> {
        self.objects.iter().map(|(key, object)| (&**key, object))
    }

    pub fn begin_list(&mut self) {
        self.staged.clear();
    }

    pub fn stage(&mut self, raw: &Raw, text: ObjectText<'_>) {
        if let Some(object) = raw.trim(text, &self.query) {
            self.staged.insert(raw.key(self.query.kind), object);
        }
    }

    pub fn commit_list(&mut self) {
        self.has_listed = true;
        let previous = std::mem::replace(&mut self.objects, std::mem::take(&mut self.staged));
        let Some(changes) = &mut self.changes else {
            return;
        };
        // Both are in order, and a look-up for each key would hold the loop up.
        let mut previous = previous.into_iter().peekable();
        let gone = |(key, old)| Change {
            key,
            old: Some(old),
            new: None,
        };
        for (key, new) in &self.objects {
            let passed = std::iter::from_fn(|| previous.next_if(|(old, _)| old < key));
            changes.extend(passed.map(gone));
            let old = previous.next_if(|(old, _)| old == key).map(|(_, old)| old);
            if old.as_ref() != Some(new) {
                changes.push(Change {
                    key: key.clone(),
                    old,
                    new: Some(new.clone()),
                });
            }
        }
        changes.extend(previous.map(gone));
    }

    /// Takes one watch event.
    pub fn update(&mut self, raw: &Raw, text: ObjectText<'_>, is_deleted: bool) {
        let (key, new) = (
            raw.key(self.query.kind),
            raw.trim(text, &self.query).filter(|_| !is_deleted),
        );
        let old = match &new {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(&key),
        };
        if let Some(changes) = self.changes.as_mut().filter(|_| old != new) {
            changes.push(Change { key, old, new });
        }
    }

    /// The first time, every object is new.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.changes.replace(Vec::new()).unwrap_or_else(|| {
            let objects = self.objects.iter();
            objects
                .map(|(key, object)| Change {
                    key: key.clone(),
                    old: None,
                    new: Some(object.clone()),
                })
                .collect()
        })
    }
}
