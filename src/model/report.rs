//! What a check concludes.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::reason::{Code, Failure, Verdict};
use crate::proto::registration::PluginInfo;

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub verdict: Verdict,
    /// Says which evidence could not be had. That fails nothing, but it keeps a gate shut.
    pub unknown: Option<Failure>,
    /// The plugin that was checked, if the check is of one.
    pub plugin: Option<Rc<Plugin>>,
}

/// One instance of a plugin.
#[derive(Debug, PartialEq)]
pub struct Plugin {
    /// The registration socket, or a device plugin's only socket.
    pub socket: Rc<Path>,
    pub info: Rc<PluginInfo>,
    /// How long GetInfo took. `None` if it has not answered: `info` is then a guess from the
    /// socket's name.
    pub latency: Option<Duration>,
    /// The path that the plugin bound `socket` to, in its own mounts.
    pub bound: Option<Rc<[u8]>>,
}

impl Report {
    pub const SERVING: Self = Self::new(Ok(()));

    pub const fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            unknown: None,
            plugin: None,
        }
    }

    pub fn unknown(cause: &str) -> Self {
        Self {
            unknown: Some(Failure::new(Code::Unknown, cause)),
            ..Self::SERVING
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.verdict.as_ref().err()
    }

    /// Why this report keeps a gate shut: its failure, or else the evidence that it lacks.
    pub fn obstacle(&self) -> Option<&Failure> {
        self.failure().or(self.unknown.as_ref())
    }

    /// Joins two reports of which both must pass. The first failure is kept.
    pub fn and(self, other: Self) -> Self {
        match (&self.verdict, &other.verdict) {
            (Ok(()), Err(_)) => other.of(self.plugin),
            _ => Self {
                unknown: self.unknown.or(other.unknown),
                plugin: self.plugin.or(other.plugin),
                ..self
            },
        }
    }

    /// As [`Self::and`], but `other` is asked for only if this report passes.
    pub fn and_then<E>(self, other: impl FnOnce() -> Result<Self, E>) -> Result<Self, E> {
        match self.verdict {
            Ok(()) => Ok(self.and(other()?)),
            Err(_) => Ok(self),
        }
    }

    /// Names the plugin, unless the report already does.
    pub fn of(mut self, plugin: Option<Rc<Plugin>>) -> Self {
        self.plugin = self.plugin.or(plugin);
        self
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self::new(Err(failure))
    }
}
