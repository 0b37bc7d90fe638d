//! What the names of a plugin's sockets say about whose they are.
//!
//! In a rolling update the DRA helper names the registration socket `DRIVER-UID-reg.sock` and the
//! service socket `dra-UID.sock`, and hashes either if its path would be too long.

use std::path::Path;
use std::rc::Rc;

use hmac_sha256::Hash;

use crate::engine::report::{KnownBy, Plugin};
use crate::proto::registration::PluginInfo;
use crate::text::base64;

const SUFFIX: &str = "-reg.sock";
const BASE64URL: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// The pod that we run in, as one driver's sockets would name it.
pub struct Pod {
    driver: String,
    uid: String,
    /// The name with no hash comes first.
    pub registrations: [String; 3],
    pub services: [String; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    OurPod,
    AnotherPod,
    /// Its endpoint carries no UID.
    Unmarked,
}

impl Pod {
    pub fn new(driver: &str, uid: &str) -> Self {
        let short = base64url(&Hash::hash(uid.as_bytes()), 8);
        let shortest = base64url(&Hash::hash(format!("{driver}\0{uid}").as_bytes()), 16);
        Self {
            driver: driver.into(),
            uid: uid.into(),
            registrations: [
                format!("{driver}-{uid}{SUFFIX}"),
                format!("{driver}-{short}{SUFFIX}"),
                format!("dra-{shortest}{SUFFIX}"),
            ],
            services: [format!("dra-{uid}.sock"), format!("dra-{short}")],
        }
    }

    /// `name` is a registration socket's, and `service` the base name of its endpoint.
    pub fn owner(&self, name: &str, service: &str) -> Owner {
        let holds_ours =
            is_uid(&self.uid) && (name.contains(&self.uid) || service.contains(&self.uid));
        let is_among = |names: &[String], name| names.iter().any(|known| known == name);
        if holds_ours || is_among(&self.registrations, name) || is_among(&self.services, service) {
            return Owner::OurPod;
        }
        let mark = service.strip_prefix("dra-").unwrap_or_default();
        let is_marked = match mark.strip_suffix(".sock") {
            Some(uid) => is_uid(uid) || is_among(&Self::new(&self.driver, uid).registrations, name),
            // An ordinary word can look like a hash, so the registration's name must have one too.
            None => is_short_hash(mark) && looks_rolling(&self.driver, name),
        };
        match is_marked || holds_uuid(&service.replace(&self.driver, "")) {
            true => Owner::AnotherPod,
            false => Owner::Unmarked,
        }
    }
}

pub fn base(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}

pub fn plain(driver: &str) -> String {
    format!("{driver}{SUFFIX}")
}

/// Whether the name begins as one of this driver's would.
pub fn suggests(driver: &str, name: &str) -> bool {
    let rest = name.strip_prefix(driver);
    rest.is_some_and(|rest| rest.starts_with('-') || rest == ".sock")
}

/// Whether a registration socket is named as in a rolling update: with a pod's UID, or its hash.
pub fn looks_rolling(driver: &str, name: &str) -> bool {
    let middle = |prefix: &str| {
        name.strip_prefix(prefix)?
            .strip_prefix('-')?
            .strip_suffix(SUFFIX)
    };
    middle(driver).is_some_and(|mark| is_uid(mark) || is_short_hash(mark))
        || middle("dra").is_some_and(|mark| is_hash(mark, 22, "AQgw"))
}

/// What can be said of a socket that has not answered GetInfo. `kind` is empty in the registry.
pub fn guess(socket: &Rc<Path>, kind: &str) -> Plugin {
    let name = base(socket);
    let name = match (kind, name.strip_suffix(SUFFIX)) {
        ("", Some(_)) if looks_rolling("", name) => "",
        ("", Some(stem)) => without_mark(stem),
        ("", None) => "",
        _ => without_time(name.strip_suffix(".sock").unwrap_or(name)),
    };
    Plugin {
        socket: Rc::clone(socket),
        info: Rc::new(PluginInfo {
            r#type: kind.into(),
            name: name.into(),
            ..PluginInfo::default()
        }),
        known_by: KnownBy::FileName,
        bound: None,
    }
}

/// The plugin's own name, or else its socket's.
pub fn of_plugin(plugin: &Plugin) -> String {
    match plugin.info.name.as_str() {
        "" => (plugin.socket.file_name().unwrap_or_default())
            .to_string_lossy()
            .into_owned(),
        name => name.into(),
    }
}

/// Takes a pod's UID, or its hash, off the end of a name.
fn without_mark(stem: &str) -> &str {
    let cut = |length: usize| {
        let (driver, mark) = stem.split_at_checked(stem.len().checked_sub(length + 1)?)?;
        let mark = mark.strip_prefix('-')?;
        // Driver names seldom have capitals, and hashes nearly always do.
        let is_hash = is_short_hash(mark) && mark.bytes().any(|byte| byte.is_ascii_uppercase());
        (is_hash || is_uid(mark)).then_some(driver)
    };
    [36, 32, 11].into_iter().find_map(cut).unwrap_or(stem)
}

/// Some device plugins put the time of their start in the name.
fn without_time(stem: &str) -> &str {
    match stem.rsplit_once('-') {
        Some((name, time))
            if time.len() >= 10 && time.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            name
        }
        _ => stem,
    }
}

/// A pod's UID is a UUID, or 32 hex digits for a static pod.
fn is_uid(text: &str) -> bool {
    (text.len() == 36 && holds_uuid(text))
        || (text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn is_short_hash(text: &str) -> bool {
    is_hash(text, 11, "AEIMQUYcgkosw048")
}

/// The last letter of unpadded base64 ends in zero bits.
fn is_hash(text: &str, length: usize, last_letters: &str) -> bool {
    text.len() == length
        && text.chars().all(|letter| BASE64URL.contains(letter))
        && text.ends_with(|letter| last_letters.contains(letter))
}

fn holds_uuid(name: &str) -> bool {
    let is_uuid = |window: &[u8]| {
        window.iter().enumerate().all(|(index, byte)| match index {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
    };
    name.as_bytes().windows(36).any(is_uuid)
}

/// Encodes the first `count` bytes, with no padding.
fn base64url(bytes: &[u8], count: usize) -> String {
    base64(bytes.get(..count).unwrap_or(bytes), *b"-_")
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "11111111-2222-3333-4444-555555555555";
    const DRIVER: &str = "gpu.nvidia.com";

    #[test]
    fn hashes_as_the_helper_does() {
        let pod = Pod::new(DRIVER, UID);
        assert_eq!(pod.registrations[1], "gpu.nvidia.com-Zm_2zKpbPAc-reg.sock");
        assert_eq!(pod.registrations[2], "dra-Y90G2uOt8D2wlmZAiO4qbQ-reg.sock");
        assert_eq!(pod.services[1], "dra-Zm_2zKpbPAc");
    }

    #[test]
    fn the_endpoint_decides_whose_a_socket_is() {
        let (ours, hex) = (Pod::new(DRIVER, UID), "0123456789abcdef0123456789abcdef");
        for uid in ["00000000-6666-7777-8888-999999999999", hex] {
            let other = Pod::new(DRIVER, uid);
            for (name, service) in
                (0..6).map(|n| (&other.registrations[n % 3], &other.services[n / 3]))
            {
                assert_eq!(
                    ours.owner(name, service),
                    Owner::AnotherPod,
                    "{name} {service}"
                );
                assert_eq!(other.owner(name, service), Owner::OurPod);
            }
        }
        assert_eq!(
            ours.owner("gpu.nvidia.com-a-reg.sock", "dra-a.sock"),
            Owner::AnotherPod
        );
        for (name, service) in [
            ("gpu.nvidia.com-Production4-reg.sock", "dra.sock"),
            (
                &format!("gpu.nvidia.com-{hex}.sock"),
                &format!("{hex}.sock"),
            ),
            ("gpu.nvidia.com-reg.sock", "dra-accelerants"),
        ] {
            assert_eq!(ours.owner(name, service), Owner::Unmarked, "{name}");
        }
    }

    #[test]
    fn a_silent_socket_keeps_the_name_that_its_file_gives() {
        let pod = Pod::new(DRIVER, UID);
        let name = |file: &str, kind| guess(&Path::new(file).into(), kind).info.name.clone();
        assert_eq!(name("gpu.nvidia.com-reg.sock", ""), DRIVER);
        assert_eq!(
            pod.registrations.map(|file| name(&file, "")),
            [DRIVER, DRIVER, ""]
        );
        assert_eq!(name("custom.sock", ""), "");
        assert_eq!(name("gdp-YS9i-1767225600.sock", "DevicePlugin"), "gdp-YS9i");
        assert_eq!(name("vgpu-2.sock", "DevicePlugin"), "vgpu-2");
    }
}
