//! Settings of the host that explain a failure.

use std::path::Path;

use super::file;

/// For the end of a "permission denied", as SELinux refuses what a file's mode allows.
pub fn selinux_note() -> String {
    // A container does not see /sys/fs/selinux. AppArmor keeps a profile's name in the same file.
    let label = read("/proc/self/attr/current");
    match label.split(':').count() >= 3 && !label.contains(' ') {
        true => format!("; SELinux is on, and this process has the label {label}"),
        false => String::new(),
    }
}

/// For the end of an "address in use", if the kernel hands `port` to outgoing connections.
pub fn ephemeral_port_note(port: u16) -> Option<String> {
    let range = read("/proc/sys/net/ipv4/ip_local_port_range");
    let (first, last) = range.split_once('\t')?;
    (first.parse().ok()?..=last.parse().ok()?)
        .contains(&port)
        .then(|| {
            format!(
                "; the port is in the ephemeral range {first}-{last}, so an outgoing connection \
                 may hold it: choose one outside"
            )
        })
}

fn read(path: &str) -> String {
    let bytes = file::read_small(Path::new(path)).unwrap_or_default();
    let text = str::from_utf8(&bytes).unwrap_or_default();
    text.trim_end_matches('\0').trim_ascii().into()
}
