//! Folds the parser's events into the value of the first document.

use std::collections::HashMap;
use std::task::Poll;

use libyaml_safer::{Event, EventData, MappingStyle, ScalarStyle, SequenceStyle};

use super::input::ADDED_BREAK;
use super::outcome::{Entry, Fault, Position};
use super::scalar::Scalar;
use super::value::{Mapping, Sequence, Value};

const MAX_DEPTH: usize = 64;
/// Two for each node of the largest cluster that Kubernetes supports.
const MAX_ANCHORS: usize = 10_000;
/// The parser copies a `%TAG` prefix into every tag that uses it.
const MAX_TAG_PREFIX_BYTES: usize = 1024;

/// A mapping or sequence whose end has not come yet.
struct Collection {
    value: Value,
    start: Position,
    anchor: Option<String>,
    in_brackets: bool,
    /// A mapping's key that waits for its value.
    key: Option<(Value, Position)>,
}

pub struct Document {
    node: String,
    open: Vec<Collection>,
    /// Boxed, so that the table's spare room costs little.
    anchors: HashMap<String, Box<Value>>,
    verdict: Result<Option<Entry>, Fault>,
}

impl Document {
    pub fn new(node: &str) -> Self {
        Self {
            node: node.to_owned(),
            open: Vec::new(),
            anchors: HashMap::new(),
            verdict: Ok(None),
        }
    }

    /// Ready at the end of the first document: yaml.v2 reads no further.
    pub fn accept(&mut self, event: Event) -> Result<Poll<Option<Entry>>, Fault> {
        let at = Position::from(event.start_mark);
        match event.data {
            EventData::StreamStart { .. } => {}
            EventData::DocumentStart {
                version_directive,
                tag_directives,
                ..
            } => {
                if version_directive.is_some_and(|version| version.minor != 1) {
                    return Err(at.fault("a %YAML directive must name version 1.1"));
                }
                if tag_directives
                    .iter()
                    .any(|tag| tag.prefix.len() > MAX_TAG_PREFIX_BYTES)
                {
                    return Err(at.fault("a %TAG prefix is longer than 1024 bytes"));
                }
            }
            EventData::Scalar {
                anchor,
                tag,
                value,
                plain_implicit,
                style,
                ..
            } => {
                let text = self.scalar_text(value, style, at)?;
                let scalar = Scalar::resolve(text, tag.as_deref(), plain_implicit, &self.node);
                let value = Value::Scalar(scalar);
                self.define(anchor, &value, at)?;
                self.add(value, at);
            }
            EventData::Alias { anchor } => {
                let value = self.anchors.get(&anchor);
                let value = value.ok_or(at.fault("an alias names no earlier anchor"))?;
                self.add(value.aliased(at), at);
            }
            EventData::SequenceStart { anchor, style, .. } => {
                let in_brackets = style == SequenceStyle::Flow;
                self.begin(Value::Sequence(Sequence::EMPTY), anchor, in_brackets, at)?;
            }
            EventData::MappingStart { anchor, style, .. } => {
                let in_brackets = style == MappingStyle::Flow;
                self.begin(Value::Mapping(Mapping::EMPTY), anchor, in_brackets, at)?;
            }
            EventData::SequenceEnd | EventData::MappingEnd => self.end(),
            EventData::DocumentEnd { .. } | EventData::StreamEnd => {
                return self.verdict.clone().map(Poll::Ready);
            }
        }
        Ok(Poll::Pending)
    }

    /// The text as yaml.v2 would have scanned it.
    fn scalar_text(
        &self,
        mut text: String,
        style: ScalarStyle,
        at: Position,
    ) -> Result<String, Fault> {
        let in_brackets = self.open.last().is_some_and(|parent| parent.in_brackets);
        match style {
            ScalarStyle::Plain if in_brackets && text.contains('?') => {
                return Err(at.fault("text with a ? needs quotes inside brackets or braces"));
            }
            ScalarStyle::Literal | ScalarStyle::Folded if text.ends_with(ADDED_BREAK) => {
                text.pop();
            }
            _ => {}
        }
        Ok(text)
    }

    fn begin(
        &mut self,
        value: Value,
        anchor: Option<String>,
        in_brackets: bool,
        start: Position,
    ) -> Result<(), Fault> {
        if self.open.len() == MAX_DEPTH {
            return Err(start.fault("nested more than 64 deep"));
        }
        self.define(anchor.clone(), &Value::Unfinished(start), start)?;
        self.open.push(Collection {
            value,
            start,
            anchor,
            in_brackets,
            key: None,
        });
        Ok(())
    }

    fn end(&mut self) {
        let Some(Collection {
            value,
            start,
            anchor,
            ..
        }) = self.open.pop()
        else {
            return;
        };
        let slot = anchor.and_then(|name| self.anchors.get_mut(&name));
        // Something inside may have taken the name since, and then keeps it.
        if let Some(slot) =
            slot.filter(|slot| matches!(***slot, Value::Unfinished(at) if at == start))
        {
            **slot = value.clone();
        }
        self.add(value, start);
    }

    fn define(&mut self, anchor: Option<String>, value: &Value, at: Position) -> Result<(), Fault> {
        if let Some(name) = anchor {
            self.anchors.insert(name, Box::new(value.clone()));
        }
        if self.anchors.len() > MAX_ANCHORS {
            return Err(at.fault("more than 10000 anchors"));
        }
        Ok(())
    }

    /// Hands a finished value to the collection that holds it.
    fn add(&mut self, value: Value, at: Position) {
        let Some(parent) = self.open.last_mut() else {
            self.verdict = value.to_verdict(at);
            return;
        };
        match (&mut parent.value, parent.key.take()) {
            (Value::Sequence(sequence), _) => sequence.push(&value, at),
            (Value::Mapping(mapping), Some((key, key_at))) => {
                mapping.insert(&key, key_at, &value, at);
            }
            _ => parent.key = Some((value, at)),
        }
    }
}
