//! Whether our registry mount is the directory that the kubelet watches.
//!
//! The kubelet mounts `ROOT/pods/UID/etc-hosts` on each container's `/etc/hosts`, so
//! `/proc/self/mountinfo` shows its real root.

use std::path::Path;

use crate::text::excerpt;

/// A warning that names both directories, if they differ.
pub fn misplaced_registry(mountinfo: &str, registry: &Path) -> Option<String> {
    let mounts = || mountinfo.lines().filter_map(Mount::parse);
    let hosts = mounts().rfind(|mount| mount.point == "/etc/hosts")?;
    let (root, _) = hosts
        .source
        .strip_suffix("/etc-hosts")?
        .rsplit_once("/pods/")?;
    // Of the mounts that cover a path, the last one made hides the others.
    let (mount, within) = mounts()
        .filter(|mount| mount.point != "/")
        .filter_map(|mount| Some((mount, registry.strip_prefix(mount.point).ok()?)))
        .next_back()?;
    let ours = format!(
        "{}/{}",
        mount.source.trim_end_matches('/'),
        within.display()
    );
    let (ours, watched) = (
        ours.trim_end_matches('/'),
        format!("{root}/plugins_registry"),
    );
    // A directory that is a file system of its own shows nothing of where the host has it.
    let is_comparable = mount.device == hosts.device || ours.ends_with("/plugins_registry");
    (is_comparable && (!Path::new(ours).starts_with(&watched) || mount.device != hosts.device)).then(|| {
        format!(
            "the registry is mounted from {}, but the kubelet's seems to be {}; it finds no plugin \
             elsewhere (each path is within its own file system)",
            excerpt(ours),
            excerpt(&watched)
        )
    })
}

#[derive(Clone, Copy)]
struct Mount<'a> {
    device: &'a str,
    source: &'a str,
    point: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split(' ').skip(2);
        Some(Self {
            device: fields.next()?,
            source: fields.next()?,
            point: fields.next()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(root: &str, mount: &str) -> Option<String> {
        let mountinfo = format!(
            "1 0 0:50 / / rw - overlay overlay rw\n\
             2 1 8:1 {root}/pods/1-2/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw\n\
             3 1 {mount} ro - ext4 /dev/sda1 rw\n"
        );
        misplaced_registry(&mountinfo, Path::new("/var/lib/kubelet/plugins_registry"))
    }

    #[test]
    fn only_another_directory_is_warned_of() {
        let usual = "8:1 /var/lib/kubelet/plugins_registry /var/lib/kubelet/plugins_registry";
        assert_eq!(warning("/var/lib/kubelet", usual), None);
        assert_eq!(warning("/k0s", "8:1 /k0s /var/lib/kubelet"), None);
        assert_eq!(warning("", "8:1 / /var/lib/kubelet"), None);
        assert_eq!(
            warning("/k0s", "0:9 / /var/lib/kubelet/plugins_registry"),
            None
        );
        assert_eq!(warning("/k0s", "8:1 /other /other"), None);
        let inside = "8:1 /k0s/plugins_registry/vendor /var/lib/kubelet/plugins_registry";
        assert_eq!(warning("/k0s", inside), None);
        let text = warning("/var/lib/k0s/kubelet", usual).unwrap();
        assert!(
            text.contains("from /var/lib/kubelet/plugins_registry,"),
            "{text}"
        );
        assert!(
            text.contains("/var/lib/k0s/kubelet/plugins_registry;"),
            "{text}"
        );
    }
}
