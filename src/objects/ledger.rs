//! The ledger: what has worked on a node, and what fails there now. It is stored as JSON in an
//! annotation of the Node. `docs/ledger.md` describes the format, which later releases must read.

use serde::{Deserialize, Serialize};

use super::json::parse;
use crate::resource::{is_driver_name, is_resource_name};
use crate::text::{is_name_byte, one_line};

const VERSION: u32 = 1;
const KEY_DOMAIN: &str = "ledger.plugprobe/";
/// All of a Node's annotations share 256 KiB.
const SIZE_LIMIT: usize = 32 * 1024;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Ledger {
    pub workloads: Vec<Workload>,
    pub drivers: Vec<Entry>,
    pub resources: Vec<Entry>,
    pub failing: Vec<FailingCheck>,
}

/// The DaemonSet of a plugin's pod, or the pod itself if it has none.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workload {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub is_daemon_set: bool,
    /// It mounts the registry. With neither this nor the next, it mounts the kubelet's whole root.
    pub runs_drivers: bool,
    /// It mounts `device-plugins`.
    pub runs_device_plugins: bool,
    /// When it was found to be uninstalled from this node, in Unix time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed: Option<u64>,
}

/// A driver that has answered, or a resource that has had a healthy device.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    /// As it answered GetInfo. Empty for a resource whose plugin is not in the registry.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub r#type: String,
    /// The workload that runs it, if that is certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// For a DRA driver: it has published a usable device for this node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_published: bool,
    /// For a resource: its plugin may have given it up on purpose, which the kubelet will show.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_be_withdrawn: bool,
    /// The removed workloads that could have owned it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excused_by: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct FailingCheck {
    pub name: String,
    pub code: String,
    /// `NAMESPACE/NAME` of the pod that runs the plugin, if that is certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// When it began to fail, in Unix time.
    pub since: u64,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize)]
struct Stored<'a> {
    version: u32,
    #[serde(flatten)]
    ledger: &'a Ledger,
}

/// The key of the annotation that goes with a condition. A key has room for one slash only, so the
/// domain of a type such as `example.com/Ready` goes in front of ours.
pub fn annotation_key(condition_type: &str) -> String {
    match condition_type.split_once('/') {
        Some((domain, name)) => format!("{domain}.{KEY_DOMAIN}{name}"),
        None => format!("{KEY_DOMAIN}{condition_type}"),
    }
}

/// The reverse of [`annotation_key`]; `None` for any other annotation.
pub fn condition_type(key: &str) -> Option<String> {
    match key.split_once(KEY_DOMAIN)? {
        ("", name) => Some(name.into()),
        (domain, name) => Some(format!("{}/{name}", domain.strip_suffix('.')?)),
    }
}

impl Ledger {
    /// Anyone who may write to the Node can have written `text`. Fields that are not known are skipped.
    pub fn read(text: &str) -> Result<Self, String> {
        if text.len() > SIZE_LIMIT {
            return Err("it is over the limit of 32 KiB".into());
        }
        let Header { version } = parse(text.as_bytes())?;
        if version != VERSION {
            return Err(format!(
                "it has version {version}, and this release reads version {VERSION}"
            ));
        }
        let ledger: Self = parse(text.as_bytes())?;
        if !ledger.has_valid_names() {
            return Err("it holds a name that Kubernetes does not allow".into());
        }
        Ok(ledger)
    }

    /// If it is too large, the end of its longest list is left out until it fits.
    pub fn write(&self) -> String {
        let mut ledger = self.clone();
        loop {
            let stored = Stored {
                version: VERSION,
                ledger: &ledger,
            };
            let text = serde_json::to_string(&stored).unwrap_or_default();
            if text.len() <= SIZE_LIMIT {
                return text;
            }
            let Self {
                workloads,
                drivers,
                resources,
                failing,
            } = &mut ledger;
            let longest = workloads
                .len()
                .max(drivers.len())
                .max(resources.len())
                .max(failing.len());
            let limit = longest * 3 / 4;
            workloads.truncate(limit);
            drivers.truncate(limit);
            resources.truncate(limit);
            failing.truncate(limit);
        }
    }

    /// The names become parts of URLs, of the log and of checks' names.
    fn has_valid_names(&self) -> bool {
        let is_line = |text: &String| one_line(text, usize::MAX) == *text;
        let mut entries = self.drivers.iter().chain(&self.resources);
        self.workloads
            .iter()
            .all(|workload| is_full_name(&workload.name))
            && self
                .drivers
                .iter()
                .all(|driver| is_driver_name(&driver.name))
            && self
                .resources
                .iter()
                .all(|resource| is_resource_name(&resource.name))
            && entries.all(|entry| {
                is_line(&entry.r#type)
                    && entry
                        .workload
                        .iter()
                        .chain(&entry.excused_by)
                        .all(|name| is_full_name(name))
            })
            && self.failing.iter().all(|check| {
                is_line(&check.name)
                    && is_line(&check.code)
                    && check.pod.as_deref().is_none_or(is_full_name)
            })
    }
}

/// Whether it is `NAMESPACE/NAME`.
fn is_full_name(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(is_name_byte)
    };
    text.split_once('/')
        .is_some_and(|(namespace, name)| is_name(namespace) && is_name(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the first release with a ledger wrote. Never change it: every later release must read it.
    const VERSION_1: &str = include_str!("../../tests/ledgers/version-1.json");

    #[test]
    fn version_1_is_read_whole() {
        let ledger = Ledger::read(VERSION_1).unwrap();
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(json(&ledger.write()), json(VERSION_1));
        assert_eq!(
            ledger.drivers[0].workload.as_deref(),
            Some("storage/disk-node")
        );
        assert_eq!(ledger.resources[1].excused_by, ["net/sriov"]);
        assert_eq!(ledger.failing[0].since, 1_798_600_000);
    }

    #[test]
    fn a_bad_one_is_refused_with_its_cause() {
        let large = format!(r#"{{"version":1,"x":"{}"}}"#, "a".repeat(SIZE_LIMIT));
        for (text, cause) in [
            ("", "EOF"),
            ("{}", "version"),
            (r#"{"version":2,"drivers":7}"#, "version 2"),
            (r#"{"version":1,"drivers":7}"#, "invalid type"),
            (r#"{"version":1,"workloads":[{"name":"a/../b"}]}"#, "a name"),
            (r#"{"version":1,"workloads":[{"name":"../b"}]}"#, "a name"),
            (r#"{"version":1,"drivers":[{"name":"a b"}]}"#, "a name"),
            (
                r#"{"version":1,"drivers":[{"name":"a","excusedBy":["b"]}]}"#,
                "a name",
            ),
            (r#"{"version":1,"resources":[{"name":"cpu"}]}"#, "a name"),
            (r#"{"version":1,"failing":[{"name":"a\nb"}]}"#, "a name"),
            (&large, "32 KiB"),
        ] {
            let error = Ledger::read(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
        assert_eq!(
            Ledger::read(r#"{"version":1,"later":[1]}"#),
            Ok(Ledger::default())
        );
    }

    #[test]
    fn one_that_is_too_large_loses_the_end_of_its_longest_list_and_can_still_be_read() {
        let mut ledger = Ledger::read(VERSION_1).unwrap();
        let driver = |number| Entry {
            name: format!("driver-{number}.example.com"),
            ..Entry::default()
        };
        ledger.drivers.extend((0..5000).map(driver));
        let read = Ledger::read(&ledger.write()).unwrap();
        assert!(read.drivers.len() > 700 && ledger.drivers.starts_with(&read.drivers));
        assert_eq!(
            (read.workloads, read.failing),
            (ledger.workloads, ledger.failing)
        );
    }

    #[test]
    fn each_condition_type_has_a_key_of_its_own() {
        for (r#type, key) in [
            ("Ok", "ledger.plugprobe/Ok"),
            ("a.io/Ok", "a.io.ledger.plugprobe/Ok"),
        ] {
            assert_eq!(annotation_key(r#type), key);
            assert_eq!(condition_type(key).as_deref(), Some(r#type));
        }
        assert_eq!(condition_type("myledger.plugprobe/Ok"), None);
    }
}
