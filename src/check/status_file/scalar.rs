//! What a scalar means to yaml.v2, which follows YAML 1.1.

use std::rc::Rc;

/// Twice the longest Kubernetes name. Anchors keep their text, so it must be short.
const MAX_KEPT_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool(bool),
    /// Numbers and dates too: a string field takes them as they are written.
    Text,
    /// It has a tag other than `!!str`, which may change what its text means.
    Tagged,
}

#[derive(Clone)]
pub struct Scalar {
    pub kind: Kind,
    /// The value as a string field gets it, cut to `MAX_KEPT_BYTES`.
    pub text: Rc<str>,
    /// Whether the whole text is the name of the node that is searched for.
    pub names_node: bool,
    pub is_merge_key: bool,
}

impl Scalar {
    /// `plain` says that the scalar has no quotes and no tag but `!`.
    pub fn resolve(mut text: String, tag: Option<&str>, plain: bool, node: &str) -> Self {
        let is_merge_key = plain && text == "<<";
        let kind = match tag {
            None if plain => plain_kind(&text),
            None | Some("!" | "tag:yaml.org,2002:str") => Kind::Text,
            Some(_) => Kind::Tagged,
        };
        if kind == Kind::Null {
            text.clear();
        }
        let kept = (0..=text.len().min(MAX_KEPT_BYTES))
            .rev()
            .find_map(|end| text.get(..end));
        Self {
            kind,
            text: kept.unwrap_or_default().into(),
            names_node: text == node,
            is_merge_key,
        }
    }
}

fn plain_kind(text: &str) -> Kind {
    let is_among = |words: &str| words.split(' ').any(|word| word == text);
    if text.is_empty() || is_among("~ null Null NULL") {
        Kind::Null
    } else if is_among("y Y yes Yes YES true True TRUE on On ON") {
        Kind::Bool(true)
    } else if is_among("n N no No NO false False FALSE off Off OFF") {
        Kind::Bool(false)
    } else {
        Kind::Text
    }
}
