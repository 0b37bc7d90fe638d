//! The objects of one query, and what changes in them. Pure.

use std::collections::BTreeMap;

use super::objects::{Object, Query, Raw};

pub struct Store {
    pub query: Query,
    objects: BTreeMap<Box<str>, Object>,
    /// A list that is still coming. Until it is whole, the old objects stand.
    staged: BTreeMap<Box<str>, Object>,
    changes: Vec<Change>,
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
            objects: BTreeMap::new(),
            staged: BTreeMap::new(),
            changes: Vec::new(),
        }
    }

    pub fn begin_list(&mut self) {
        self.staged.clear();
    }

    pub fn stage(&mut self, raw: &Raw) {
        if let Some(object) = raw.trim(&self.query) {
            self.staged.insert(raw.key(self.query.kind), object);
        }
    }

    pub fn commit_list(&mut self) {
        let mut previous = std::mem::replace(&mut self.objects, std::mem::take(&mut self.staged));
        for (key, new) in &self.objects {
            let old = previous.remove(key);
            if old.as_ref() != Some(new) {
                self.changes.push(Change {
                    key: key.clone(),
                    old,
                    new: Some(new.clone()),
                });
            }
        }
        self.changes
            .extend(previous.into_iter().map(|(key, old)| Change {
                key,
                old: Some(old),
                new: None,
            }));
    }

    /// Takes one watch event.
    pub fn update(&mut self, raw: &Raw, is_deleted: bool) {
        let (key, new) = (
            raw.key(self.query.kind),
            raw.trim(&self.query).filter(|_| !is_deleted),
        );
        let old = match &new {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(&key),
        };
        if old != new {
            self.changes.push(Change { key, old, new });
        }
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }
}
