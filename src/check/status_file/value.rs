//! A YAML value, reduced to what it would mean in each part of a status list.
//!
//! An alias can bring a value to any part, so every meaning is worked out as the value is read. A
//! meaning that is wrong is kept as a fault, which counts only if the value is used that way.

use std::rc::Rc;

use super::outcome::{Entry, Fault, Position};
use super::scalar::{Kind, Scalar};

#[derive(Clone)]
pub enum Value {
    Scalar(Scalar),
    Mapping(Mapping),
    Sequence(Sequence),
    /// What an alias finds while its anchor's collection, which starts here, is still open.
    Unfinished(Position),
}

/// The keys of an entry that a mapping sets.
#[derive(Clone, Default)]
struct Fields {
    names_node: Option<bool>,
    scheduler: Option<Rc<str>>,
    restarted: Option<bool>,
}

/// What a list of entries holds for our node.
#[derive(Clone)]
enum Listing {
    Absent,
    Present(Fields),
}

#[derive(Clone)]
pub struct Mapping {
    as_entry: Result<Fields, Fault>,
    /// `None` until the key `nodes` is set.
    as_file: Result<Option<Listing>, Fault>,
}

#[derive(Clone)]
pub struct Sequence {
    as_nodes: Result<Listing, Fault>,
    as_merge: Mapping,
}

impl Value {
    /// The verdict of a file that consists of this value.
    pub fn to_verdict(&self, at: Position) -> Result<Option<Entry>, Fault> {
        let listing = match self {
            Self::Mapping(mapping) => mapping.as_file.clone()?,
            _ => self.null_or(None, at, "the file must be a mapping with the key nodes")?,
        };
        Ok(match listing {
            Some(Listing::Present(fields)) => Some(Entry {
                scheduler: fields.scheduler.as_deref().unwrap_or_default().to_owned(),
                restarted: fields.restarted.unwrap_or_default(),
            }),
            Some(Listing::Absent) | None => None,
        })
    }

    fn to_listing(&self, at: Position) -> Result<Listing, Fault> {
        match self {
            Self::Sequence(sequence) => sequence.as_nodes.clone(),
            _ => self.null_or(Listing::Absent, at, "nodes must be a list"),
        }
    }

    fn to_fields(&self, at: Position) -> Result<Fields, Fault> {
        match self {
            Self::Mapping(mapping) => mapping.as_entry.clone(),
            _ => self.null_or(Fields::default(), at, "an entry of nodes must be a mapping"),
        }
    }

    fn to_restarted(&self, at: Position) -> Result<bool, Fault> {
        let cause = "restarted must be true or false, without quotes";
        match self.to_scalar(at, cause)?.kind {
            Kind::Bool(restarted) => Ok(restarted),
            _ => self.null_or(false, at, cause),
        }
    }

    fn to_merged(&self, at: Position) -> Mapping {
        match self {
            Self::Mapping(mapping) => mapping.clone(),
            _ => Mapping::faulty(self.misfit(at, "<< needs a mapping or a list of mappings")),
        }
    }

    fn to_scalar(&self, at: Position, cause: &'static str) -> Result<&Scalar, Fault> {
        match self {
            Self::Scalar(scalar) if scalar.kind != Kind::Tagged => Ok(scalar),
            _ => Err(self.misfit(at, cause)),
        }
    }

    /// Null fits everywhere, and stands for the empty value.
    fn null_or<T>(&self, empty: T, at: Position, cause: &'static str) -> Result<T, Fault> {
        match self {
            Self::Scalar(scalar) if scalar.kind == Kind::Null => Ok(empty),
            _ => Err(self.misfit(at, cause)),
        }
    }

    fn misfit(&self, at: Position, cause: &'static str) -> Fault {
        at.fault(match self {
            Self::Unfinished(_) => "an alias stands inside its own anchor",
            Self::Scalar(scalar) if scalar.kind == Kind::Tagged => {
                "a value here takes no tag but !!str"
            }
            _ => cause,
        })
    }

    /// An alias differs from its anchor in two ways: it is no merge key, and no list to merge.
    pub fn aliased(&self, at: Position) -> Self {
        let mut copy = self.clone();
        match &mut copy {
            Self::Scalar(scalar) => scalar.is_merge_key = false,
            Self::Sequence(sequence) => sequence.as_merge = self.to_merged(at),
            Self::Mapping(_) | Self::Unfinished(_) => {}
        }
        copy
    }
}

impl Fields {
    fn or(self, weaker: Self) -> Self {
        Self {
            names_node: self.names_node.or(weaker.names_node),
            scheduler: self.scheduler.or(weaker.scheduler),
            restarted: self.restarted.or(weaker.restarted),
        }
    }

    fn set(&mut self, key: &str, value: &Value, at: Position) -> Result<(), Fault> {
        match key {
            "node_name" => {
                let name = value.to_scalar(at, "node_name must be a string")?;
                self.names_node = Some(name.names_node);
            }
            "kube_scheduler" => {
                let name = value.to_scalar(at, "kube_scheduler must be a string")?;
                self.scheduler = Some(name.text.clone());
            }
            "restarted" => self.restarted = Some(value.to_restarted(at)?),
            _ => {}
        }
        Ok(())
    }
}

impl Mapping {
    pub const EMPTY: Self = Self {
        as_entry: Ok(Fields {
            names_node: None,
            scheduler: None,
            restarted: None,
        }),
        as_file: Ok(None),
    };

    fn faulty(fault: Fault) -> Self {
        Self {
            as_entry: Err(fault),
            as_file: Err(fault),
        }
    }

    /// Pairs apply in the order written. So the last of two equal keys wins, and a merge overrides
    /// the keys above it, against the YAML specification but as in yaml.v2.
    pub fn insert(&mut self, key: &Value, key_at: Position, value: &Value, at: Position) {
        match (key.to_scalar(key_at, "a key must be a string"), value) {
            (Err(fault), _) => self.merge(Self::faulty(fault), true),
            (Ok(key), Value::Sequence(list)) if key.is_merge_key => {
                self.merge(list.as_merge.clone(), true);
            }
            (Ok(key), _) if key.is_merge_key => self.merge(value.to_merged(at), true),
            (Ok(key), _) if &*key.text == "nodes" => {
                update(&mut self.as_file, |_| value.to_listing(at).map(Some));
            }
            (Ok(key), _) => update(&mut self.as_entry, |mut fields| {
                fields.set(&key.text, value, at).map(|()| fields)
            }),
        }
    }

    fn merge(&mut self, other: Self, overrides: bool) {
        update(&mut self.as_entry, |own| {
            Ok(combine(own, other.as_entry?, overrides, Fields::or))
        });
        update(&mut self.as_file, |own| {
            Ok(combine(own, other.as_file?, overrides, Option::or))
        });
    }
}

impl Sequence {
    pub const EMPTY: Self = Self {
        as_nodes: Ok(Listing::Absent),
        as_merge: Mapping::EMPTY,
    };

    /// The first item wins, both as a node's entry and among merged mappings.
    pub fn push(&mut self, item: &Value, at: Position) {
        update(&mut self.as_nodes, |listing| {
            let fields = item.to_fields(at)?;
            Ok(match listing {
                Listing::Absent if fields.names_node == Some(true) => Listing::Present(fields),
                _ => listing,
            })
        });
        if self.as_merge.as_entry.is_ok() || self.as_merge.as_file.is_ok() {
            self.as_merge.merge(item.to_merged(at), false);
        }
    }
}

fn combine<T>(own: T, other: T, overrides: bool, prefer_first: fn(T, T) -> T) -> T {
    if overrides {
        prefer_first(other, own)
    } else {
        prefer_first(own, other)
    }
}

/// Changes a meaning unless it is wrong already: the first fault is the one to report.
fn update<T: Clone>(meaning: &mut Result<T, Fault>, change: impl FnOnce(T) -> Result<T, Fault>) {
    if let Ok(current) = meaning {
        *meaning = change(current.clone());
    }
}
