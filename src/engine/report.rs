//! A check's verdict, with what is known of the plugin that it is about.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use crate::duration::seconds;
use crate::json::Object;
use crate::proto::registration::PluginInfo;
use crate::verdict::{Failure, Verdict, status_word};

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub verdict: Verdict,
    pub about: About,
    /// The plugin that was checked, if the check is of one.
    pub plugin: Option<Rc<Plugin>>,
    /// `NAMESPACE/NAME` of the pod that runs the plugin, if that is certain.
    pub pod: Option<Rc<str>>,
    /// The plugin's devices, if they are counted.
    pub devices: Option<DeviceCount>,
    /// A failure that does not count against the node, such as that of a plugin whose pod is still
    /// starting. A caller that asks for this very check is told of it all the same.
    pub excused: Option<Failure>,
}

/// What a check looks at. `status` shows the checks of one plugin together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum About {
    /// A driver, or whatever else the user has named.
    Plugin,
    Resource,
    /// A socket in `device-plugins`, which is known only by its file's name.
    DeviceSocket,
    /// A plugin's pod, or a DaemonSet that has none here.
    Pod,
    /// The kubelet's folders, in which `plugins:` finds the rest.
    Folders,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeviceCount {
    pub healthy: u64,
    pub all: u64,
}

/// One instance of a plugin.
#[derive(Debug, PartialEq)]
pub struct Plugin {
    /// The registration socket, or a device plugin's only socket.
    pub socket: Rc<Path>,
    pub info: Rc<PluginInfo>,
    pub known_by: KnownBy,
    /// The path that the plugin bound `socket` to, in its own mounts.
    pub bound: Option<Rc<[u8]>>,
}

/// Where a plugin's `info` comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KnownBy {
    /// Its answer to GetInfo, which took this long.
    Answer(Duration),
    /// It has not answered, so `info` is a guess from its socket's name.
    FileName,
}

impl Plugin {
    pub fn has_answered(&self) -> bool {
        self.known_by != KnownBy::FileName
    }
}

impl Report {
    pub const SERVING: Self = Self::new(Verdict::Pass);

    pub const fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            about: About::Plugin,
            plugin: None,
            pod: None,
            devices: None,
            excused: None,
        }
    }

    pub fn unknown(cause: &str) -> Self {
        Self::new(Verdict::unknown(cause))
    }

    pub fn unchecked(cause: &str) -> Self {
        Self::new(Verdict::unchecked(cause))
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.verdict.failure()
    }

    /// The fields that `check`, `list` and `status` have in common, for a run that `took` so long.
    pub fn add_to_json(&self, object: &mut Object, took: Duration) {
        let failure = self.failure();
        object
            .text("status", status_word(failure.is_none()))
            .text_or_null("code", failure.map(|failure| failure.code.name()))
            .text_or_null("reason", failure.map(ToString::to_string).as_deref())
            .value("seconds", &seconds(took));
        if let Some((word, cause)) = self.verdict.remark() {
            object.text(word, cause);
        }
    }

    /// Joins two reports of which both must pass. The more severe verdict counts, or else the first.
    pub fn and(mut self, other: Self) -> Self {
        if other.verdict.severity() > self.verdict.severity() {
            return other.and(self);
        }
        self.devices = self.devices.or(other.devices);
        self.excused = self.excused.or(other.excused);
        self.of(other.plugin)
    }

    /// As [`Self::and`], but `other` is asked for only if this report does not fail.
    pub fn and_then<E>(self, other: impl FnOnce() -> Result<Self, E>) -> Result<Self, E> {
        match self.failure() {
            None => Ok(self.and(other()?)),
            Some(_) => Ok(self),
        }
    }

    /// Puts a milder verdict in the place of a failure.
    pub fn excuse(mut self, verdict: Verdict) -> Self {
        self.excused = self.failure().cloned();
        self.verdict = verdict;
        self
    }

    /// Names the plugin, unless the report already does.
    pub fn of(mut self, plugin: Option<Rc<Plugin>>) -> Self {
        self.plugin = self.plugin.or(plugin);
        self
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self::new(failure.into())
    }
}
