//! The taint that `--remove-taint` names, and the patch that removes it.

use std::fmt;

use serde_json::{Value, json};

use crate::objects::selector::is_key;
use crate::objects::taint::Taint;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Clone)]
pub struct StartUpTaint {
    key: String,
    /// `None` stands for any.
    effect: Option<String>,
}

impl StartUpTaint {
    /// `KEY` or `KEY:EFFECT`.
    pub fn parse(text: &str) -> Option<Self> {
        let (key, effect) =
            (text.split_once(':')).map_or((text, None), |(key, effect)| (key, Some(effect)));
        (is_key(key) && effect.is_none_or(|effect| EFFECTS.contains(&effect))).then(|| Self {
            key: key.into(),
            effect: effect.map(String::from),
        })
    }

    pub fn matches(&self, taint: &Taint) -> bool {
        self.key == taint.key
            && self
                .effect
                .as_ref()
                .is_none_or(|effect| *effect == taint.effect)
    }

    pub fn is_in(&self, taints: &[Taint]) -> bool {
        taints.iter().any(|taint| self.matches(taint))
    }

    /// A JSON patch. The server applies it whole or not at all, so it can only remove this taint
    /// from this Node, whatever others have written since it was read.
    pub fn removal(&self, uid: &str, taints: &[Taint]) -> Value {
        let mut patch = vec![json!({"op": "test", "path": "/metadata/uid", "value": uid})];
        let indexed = taints.iter().enumerate().rev();
        for (index, taint) in indexed.filter(|(_, taint)| self.matches(taint)) {
            let path = format!("/spec/taints/{index}");
            patch.extend([
                json!({"op": "test", "path": format!("{path}/key"), "value": taint.key}),
                json!({"op": "test", "path": format!("{path}/effect"), "value": taint.effect}),
                json!({"op": "remove", "path": path}),
            ]);
        }
        patch.into()
    }
}

impl fmt::Display for StartUpTaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.effect {
            Some(effect) => write!(f, "{}:{effect}", self.key),
            None => f.write_str(&self.key),
        }
    }
}
