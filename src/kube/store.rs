//! The objects of one query, and what changes in them. Pure.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Waker;
use std::time::Instant;

use serde::Deserialize;

use super::object::{Kind, Object, Query};
use crate::objects::json::parse;
use crate::verdict::Failure;

/// A source writes to a store, and one job reads it.
pub type Shared<T> = Rc<RefCell<T>>;

/// A store as its job sees it.
pub type Store<T> = Mirror<Objects<T>>;
/// A store as its source sees it, whatever the kind of its objects.
pub type AnyStore = Mirror<dyn Intake>;

/// A copy of some of the API server's objects, and how far it can be trusted.
pub struct Mirror<C: ?Sized> {
    pub kind: Kind,
    pub sync_state: SyncState,
    pub has_listed: bool,
    /// The source fills the store only once somebody wants it.
    pub(super) wanted_since: Option<Instant>,
    pub(super) source: Option<Waker>,
    pub query: Query,
    contents: C,
}

/// Whether the objects are the cluster's present ones.
#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    Current,
    /// They are on their way, and nothing has gone wrong.
    Syncing,
    Failed(Failure),
}

/// By `NAMESPACE/NAME`, or by the name of an object that has no namespace.
pub struct Objects<T> {
    current: BTreeMap<Box<str>, T>,
    /// A list that is still coming. Until it is whole, the old objects stand.
    staged: BTreeMap<Box<str>, T>,
    /// `None` until the job first takes changes. So none pile up for a job that takes none.
    changes: Option<Vec<Change<T>>>,
}

#[derive(Debug, PartialEq)]
pub struct Change<T> {
    pub key: Box<str>,
    pub old: Option<T>,
    pub new: Option<T>,
}

#[derive(Deserialize)]
pub struct WatchEvent<T> {
    pub r#type: String,
    pub object: T,
}

/// Takes objects in as JSON.
pub trait Intake {
    fn begin_list(&mut self);
    fn stage(&mut self, json: &[u8], query: &Query) -> Result<(), String>;
    fn commit_list(&mut self);
    fn update(&mut self, event: &[u8], query: &Query) -> Result<String, String>;
    fn is_empty(&self) -> bool;
}

impl<T: Object> Store<T> {
    pub fn new(query: Query) -> Self {
        Self {
            kind: T::KIND,
            sync_state: SyncState::Syncing,
            has_listed: false,

            wanted_since: None,
            source: None,
            query,
            contents: Objects {
                current: BTreeMap::new(),
                staged: BTreeMap::new(),
                changes: None,
            },
        }
    }

    pub fn shared(query: Query) -> Shared<Self> {
        Rc::new(RefCell::new(Self::new(query)))
    }

    pub fn objects(&self) -> impl Iterator<Item = (&str, &T)> {
        (self.contents.current.iter()).map(|(key, object)| (&**key, object))
    }

    /// The first time, every object is new.
    pub fn take_changes(&mut self) -> Vec<Change<T>> {
        self.contents
            .changes
            .replace(Vec::new())
            .unwrap_or_else(|| {
                let added = |(key, new): (&str, &T)| Change {
                    key: key.into(),
                    old: None,
                    new: Some(new.clone()),
                };
                self.objects().map(added).collect()
            })
    }
}

impl<C: Intake + ?Sized> Mirror<C> {
    /// Has the source fill the store from now on. Returns when that was first asked for.
    pub fn want(&mut self, now: Instant) -> Instant {
        if let (None, Some(source)) = (self.wanted_since, &self.source) {
            source.wake_by_ref();
        }
        *self.wanted_since.get_or_insert(now)
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted_since.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.contents.is_empty()
    }

    pub fn begin_list(&mut self) {
        self.contents.begin_list();
    }

    pub fn stage(&mut self, json: &[u8]) -> Result<(), String> {
        self.contents.stage(json, &self.query)
    }

    pub fn commit_list(&mut self) {
        self.has_listed = true;
        self.contents.commit_list();
    }

    /// Takes one watch event, and returns its resource version.
    pub fn update(&mut self, event: &[u8]) -> Result<String, String> {
        self.contents.update(event, &self.query)
    }
}

impl<T: Object> Intake for Objects<T> {
    fn begin_list(&mut self) {
        self.staged.clear();
    }

    fn stage(&mut self, json: &[u8], query: &Query) -> Result<(), String> {
        if let (key, Some(object)) = trim(parse(json)?, query) {
            self.staged.insert(key, object);
        }
        Ok(())
    }

    fn commit_list(&mut self) {
        let previous = std::mem::replace(&mut self.current, std::mem::take(&mut self.staged));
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
        for (key, new) in &self.current {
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

    fn update(&mut self, event: &[u8], query: &Query) -> Result<String, String> {
        let WatchEvent { r#type, object } = parse::<WatchEvent<T::Json>>(event)?;
        let version = T::header(&object).resource_version.into();
        let (key, new) = match (r#type.as_str(), trim::<T>(object, query)) {
            ("ADDED" | "MODIFIED", trimmed) => trimmed,
            ("DELETED", (key, _)) => (key, None),
            ("BOOKMARK", _) => return Ok(version),
            _ => return Err(format!("an event has the type {type}")),
        };
        let old = match &new {
            Some(new) => self.current.insert(key.clone(), new.clone()),
            None => self.current.remove(&key),
        };
        if let Some(changes) = self.changes.as_mut().filter(|_| old != new) {
            changes.push(Change { key, old, new });
        }
        Ok(version)
    }

    fn is_empty(&self) -> bool {
        self.current.is_empty()
    }
}

/// The object's key, and what is kept of it.
fn trim<T: Object>(json: T::Json, query: &Query) -> (Box<str>, Option<T>) {
    let header = T::header(&json);
    let key = if T::KIND.is_namespaced {
        format!("{}/{}", header.namespace.unwrap_or("default"), header.name)
            .as_str()
            .into()
    } else {
        header.name.into()
    };
    let is_selected = query.selector.matches(header.labels);
    (key, is_selected.then(|| T::trim(json, query)).flatten())
}

impl SyncState {
    /// The state of some stores together. Of several failures it gives the first.
    pub fn of_all(stores: &[Shared<AnyStore>]) -> Self {
        let states = stores.iter().map(|store| store.borrow().sync_state.clone());
        let worst = states.min_by_key(|sync_state| match sync_state {
            Self::Failed(_) => 0,
            Self::Syncing => 1,
            Self::Current => 2,
        });
        worst.unwrap_or(Self::Current)
    }
}

impl<T> Change<T> {
    /// The old object with -1 and then the new one with 1, for those who keep counts.
    pub fn steps(&self) -> impl Iterator<Item = (&T, i32)> {
        let old = self.old.iter().map(|old| (old, -1));
        old.chain(self.new.iter().map(|new| (new, 1)))
    }
}
