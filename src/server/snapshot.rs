//! Every check's verdict at one moment, and which checks are about one plugin.

use std::borrow::Cow;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::engine::report::{About, Report};
use crate::engine::{Engine, Record, RunReport};
use crate::text::base64;
use crate::verdict::{Code, Failure, Verdict};

pub struct Snapshot {
    /// In the order of the checks.
    pub rows: Vec<Row>,
    /// Pairs of rows: a plugin's, and that of its pod or of a socket that serves it.
    parts: Vec<(Rc<str>, usize)>,
}

pub struct Row {
    pub name: Rc<str>,
    pub run: Option<Rc<RunReport>>,
    /// A failure that `run` does not show, such as a caller's time-out since it ended.
    later_failure: Option<Failure>,
    changed: Option<Instant>,
    /// It is shown in the entry of a plugin.
    pub is_part: bool,
}

impl Snapshot {
    pub fn take(engine: &Engine) -> Self {
        let mut rows: Vec<Row> = engine.records().map(Row::new).collect();
        let mut parts = Vec::new();
        for (index, part) in rows.iter().enumerate() {
            for plugin in plugins_of(part, &rows) {
                parts.push((Rc::clone(&plugin.name), index));
            }
        }
        for (_, index) in &parts {
            if let Some(part) = rows.get_mut(*index) {
                part.is_part = true;
            }
        }
        Self { rows, parts }
    }

    pub fn with_parts<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Row> {
        let parts = self.parts.iter().filter(|(plugin, _)| *plugin == row.name);
        std::iter::once(row).chain(parts.filter_map(|(_, index)| self.rows.get(*index)))
    }

    /// The first with the most severe verdict, of a row and its parts.
    pub fn worst_of<'a>(&'a self, row: &'a Row) -> &'a Row {
        let mut worst = row;
        for part in self.with_parts(row) {
            if part.verdict().severity() > worst.verdict().severity() {
                worst = part;
            }
        }
        worst
    }
}

/// The plugins that a pod runs, or the resource that a device plugin's socket serves.
fn plugins_of<'a>(part: &Row, rows: &'a [Row]) -> Vec<&'a Row> {
    let (report, mut plugins) = (part.report(), Vec::new());
    if !matches!(report.about, About::Pod | About::DeviceSocket) {
        return plugins;
    }
    for row in rows {
        let other = row.report();
        let is_its_plugin = match (report.about, other.about) {
            (About::Pod, About::Plugin | About::Resource) => {
                report.pod.is_some() && other.pod == report.pod
            }
            (About::DeviceSocket, About::Resource) => is_named_after(&part.name, &row.name),
            _ => false,
        };
        plugins.extend(is_its_plugin.then_some(row));
    }
    if report.about == About::DeviceSocket && plugins.len() > 1 {
        plugins.clear();
    }
    plugins
}

/// Kubernetes does not say which socket serves which resource, but plugins name the one after the
/// other. This decides only where a check is shown, and never a verdict.
fn is_named_after(socket: &str, resource: &str) -> bool {
    let (domain, device) = resource.split_once('/').unwrap_or_default();
    let vendor = domain.rsplit('.').nth(1).unwrap_or(domain);
    let start = socket.strip_suffix(device).unwrap_or_default();
    (start.ends_with(['-', '_', '.']) && start.contains(vendor))
        || (socket.trim_end_matches('=')).ends_with(&base64(resource.as_bytes(), *b"+/"))
}

impl Row {
    fn new(record: &Record) -> Self {
        let reported = record.latest.as_ref().and_then(|run| run.failure());
        let later_failure = match record.current() {
            Some(current) => current
                .err()
                .filter(|failure| Some(*failure) != reported)
                .cloned(),
            None => Some(Failure::new(Code::Timeout, "its first run has not ended")),
        };
        Self {
            name: Rc::clone(&record.id.name),
            run: record.latest.clone(),
            later_failure,
            changed: record.changed,
            is_part: false,
        }
    }

    pub fn report(&self) -> &Report {
        self.run
            .as_ref()
            .map_or(const { &Report::SERVING }, |run| &run.report)
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.later_failure.as_ref().or(self.report().failure())
    }

    pub fn verdict(&self) -> Verdict {
        (self.later_failure.clone()).map_or_else(|| self.report().verdict.clone(), Verdict::Fail)
    }

    /// It is no plugin's check, and has nothing to say.
    pub fn is_quiet(&self) -> bool {
        matches!(self.report().about, About::Pod | About::Folders)
            && self.verdict() == Verdict::Pass
    }

    pub fn socket(&self) -> Option<Cow<'_, str>> {
        Some(self.report().plugin.as_ref()?.socket.to_string_lossy())
    }

    /// For how long it has passed, or failed.
    pub fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.changed.unwrap_or(now))
    }
}

#[cfg(test)]
mod tests {
    use super::is_named_after;

    #[test]
    fn the_sockets_of_well_known_device_plugins_are_matched_with_their_resources_alone() {
        let pairs = [
            ("nvidia-gpu", "nvidia.com/gpu"),
            ("nvidia-mig-1g.5gb", "nvidia.com/mig-1g.5gb"),
            ("amd.com_gpu", "amd.com/gpu"),
            ("gpu.intel.com-i915", "gpu.intel.com/i915"),
            ("kubevirt-kvm", "devices.kubevirt.io/kvm"),
            ("gdp-ZXhhbXBsZS5jb20vZnBnYQ==", "example.com/fpga"),
        ];
        for (socket, own) in pairs {
            for (_, resource) in pairs {
                assert_eq!(
                    is_named_after(socket, resource),
                    resource == own,
                    "{socket} {resource}"
                );
            }
        }
    }
}
