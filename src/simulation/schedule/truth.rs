//! The model that the schedules are held against: what each plugin was doing, and when.

use std::time::{Duration, Instant};

use crate::check::plugin::DRA;
use crate::simulation::{FakePlugin, Mode, Verdicts};
use crate::verdict::Code;

/// A value over time. Each entry holds until the next.
pub struct Timeline<T>(pub Vec<(Instant, T)>);

pub struct PluginTruth {
    pub plugin: FakePlugin,
    pub is_required: bool,
    /// Whether its socket's file name gives its name, so that it has that name even when silent.
    pub has_usual_name: bool,
    /// It is a device plugin and resources are counted, so they speak for its dead socket.
    pub is_counted: bool,
    pub modes: Timeline<Mode>,
}

/// What the API server shows of one plugin's pod and one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClusterTruth {
    Well,
    Away,
    PodCrashes,
    NoDevices,
}

impl ClusterTruth {
    pub fn verdicts(self) -> Option<Verdicts> {
        (self != Self::Away).then_some(Verdicts {
            drivers: None,
            is_pod_crashing: self == Self::PodCrashes,
            lacks_devices: self == Self::NoDevices,
        })
    }
}

impl<T> Timeline<T> {
    /// The entries that held at some time from `start` to `end`.
    pub fn during(&self, start: Instant, end: Instant) -> &[(Instant, T)] {
        let first = self.0.iter().rposition(|(time, _)| *time < start);
        &self.0[first.unwrap_or(0)..self.0.partition_point(|(time, _)| *time <= end)]
    }
}

impl PluginTruth {
    /// What a lone caller with time to spare is told; `None` for a pass.
    pub fn code(&self, mode: Mode) -> Option<Code> {
        match mode {
            Mode::Healthy => None,
            Mode::Busy if self.plugin.info.r#type == DRA => Some(Code::Busy),
            Mode::Busy | Mode::Frozen => Some(Code::Timeout),
            Mode::Erring => Some(Code::RpcError),
            Mode::Dead => Some(Code::Refused),
            Mode::Absent => Some(Code::Missing),
        }
    }

    /// Whether, at some time from `start` to `end`, the plugin was no reason to fail the node.
    pub fn was_acceptable(&self, start: Instant, end: Instant, forget: Duration) -> bool {
        let modes = self.modes.during(start, end);
        modes.iter().any(|(_, mode)| *mode == Mode::Healthy)
            || self.could_be_unchecked(start, end, forget)
    }

    /// Whether, at some time from `start` to `end`, the plugin was gone or a leftover.
    pub fn could_be_unchecked(&self, start: Instant, end: Instant, forget: Duration) -> bool {
        // Before our first look we cannot know when it died, and go by the age of its socket.
        let is_forgotten = |since: Instant| end - since >= forget || since == self.modes.0[0].0;
        !self.is_required
            && (self.modes.during(start, end).iter()).any(|(since, mode)| match mode {
                Mode::Dead => self.is_counted || is_forgotten(*since),
                other => *other == Mode::Absent,
            })
    }
}
