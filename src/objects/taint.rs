//! A node's taints, and the tolerations that let a pod past them.

use std::fmt;

use serde::Deserialize;

use super::json::Keep;

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// An empty key or effect stands for any.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Keep for Taint {}
impl Keep for Toleration {}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || {
            taint
                .value
                .parse::<i64>()
                .ok()
                .zip(self.value.parse::<i64>().ok())
        };
        let is_value_right = match self.operator.as_str() {
            "Exists" => true,
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => self.value == taint.value,
        };
        is_value_right
            && (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
    }
}

/// As kubectl writes it: `KEY[=VALUE]:EFFECT`.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{sign}{}:{}", self.key, self.value, self.effect)
    }
}
