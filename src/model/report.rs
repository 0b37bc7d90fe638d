//! What a check concludes.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::duration::seconds;
use super::reason::{Code, Failure, Verdict, status_word};
use super::text::{quoted, quoted_or_null};
use crate::proto::registration::PluginInfo;

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub verdict: Verdict,
    /// Says what could not be seen. Its code is [`Code::Unknown`] or [`Code::Unchecked`].
    pub remark: Option<Failure>,
    /// The plugin that was checked, if the check is of one.
    pub plugin: Option<Rc<Plugin>>,
    /// `NAMESPACE/NAME` of the pod that runs the plugin, if that is certain.
    pub pod: Option<Rc<str>>,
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
            remark: None,
            plugin: None,
            pod: None,
        }
    }

    pub fn unknown(cause: &str) -> Self {
        Self {
            remark: Some(Failure::new(Code::Unknown, cause)),
            ..Self::SERVING
        }
    }

    pub fn unchecked(cause: &str) -> Self {
        Self {
            remark: Some(Failure::new(Code::Unchecked, cause)),
            ..Self::SERVING
        }
    }

    /// Says which evidence could not be had.
    pub fn missing_evidence(&self) -> Option<&Failure> {
        (self.remark.as_ref()).filter(|remark| remark.code == Code::Unknown)
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.verdict.as_ref().err()
    }

    /// Why this report keeps a gate shut: its failure, or else the evidence that it lacks.
    pub fn obstacle(&self) -> Option<&Failure> {
        self.failure().or(self.missing_evidence())
    }

    /// The fields that `check`, `list` and `status` have in common, for a run that `took` so long.
    pub fn json_fields(&self, took: Duration) -> String {
        let failure = self.failure();
        let mut fields = format!(
            "\"status\":\"{}\",\"code\":{},\"reason\":{},\"seconds\":{}",
            status_word(failure.is_none()),
            quoted_or_null(failure.map(|failure| failure.code.name())),
            quoted_or_null(failure.map(ToString::to_string).as_deref()),
            seconds(took)
        );
        if let Some(remark) = &self.remark {
            fields += &format!(",\"{}\":{}", remark.code.name(), quoted(remark.text()));
        }
        fields
    }

    /// Joins two reports of which both must pass. It keeps the first of those that says the most.
    pub fn and(self, other: Self) -> Self {
        let weight = |report: &Self| {
            let obstacle = report.obstacle().is_some();
            (report.verdict.is_err(), obstacle, report.remark.is_some())
        };
        match self.verdict.is_ok() && weight(&other) > weight(&self) {
            true => other.of(self.plugin),
            false => self.of(other.plugin),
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
