//! What the names of a DRA plugin's sockets say about whose they are.
//!
//! In a rolling update the helper names the registration socket `DRIVER-UID-reg.sock`, or hashes
//! that if the path would be too long, and the service socket `dra-UID.sock`.

use hmac_sha256::Hash;

const SUFFIX: &str = "-reg.sock";
const BASE64URL: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// The pod that we run in, as one driver's sockets would name it.
pub struct Pod {
    driver: String,
    uid: String,
    registrations: [String; 3],
    pub service: String,
}

#[derive(PartialEq, Eq)]
pub enum Owner {
    OurPod,
    AnotherPod,
    /// Its names carry no UID.
    Unmarked,
}

impl Pod {
    pub fn new(driver: &str, uid: &str) -> Self {
        Self {
            driver: driver.into(),
            uid: uid.into(),
            registrations: rolling(driver, uid),
            service: rolling_service(uid),
        }
    }

    /// The name with no hash.
    pub fn registration(&self) -> &str {
        let [name, ..] = &self.registrations;
        name
    }

    pub fn has_rolling_name(&self, name: &str) -> bool {
        self.registrations.iter().any(|known| known == name)
    }

    /// `name` is a registration socket's. `service` is the base name of its endpoint, or empty
    /// while that is unknown.
    pub fn owner(&self, name: &str, service: &str) -> Owner {
        let holds_ours =
            holds_uuid(&self.uid) && (name.contains(&self.uid) || service.contains(&self.uid));
        if self.has_rolling_name(name) || service == self.service || holds_ours {
            Owner::OurPod
        } else if carries_a_uid(&self.driver, name, service) {
            Owner::AnotherPod
        } else {
            Owner::Unmarked
        }
    }
}

pub fn plain(driver: &str) -> String {
    format!("{driver}{SUFFIX}")
}

pub fn rolling(driver: &str, uid: &str) -> [String; 3] {
    let short = base64url(&Hash::hash(uid.as_bytes()), 8);
    let shortest = base64url(&Hash::hash(format!("{driver}\0{uid}").as_bytes()), 16);
    [
        format!("{driver}-{uid}{SUFFIX}"),
        format!("{driver}-{short}{SUFFIX}"),
        format!("dra-{shortest}{SUFFIX}"),
    ]
}

pub fn rolling_service(uid: &str) -> String {
    format!("dra-{uid}.sock")
}

/// Whether the name begins as one of this driver's would.
pub fn suggests(driver: &str, name: &str) -> bool {
    let rest = name.strip_prefix(driver);
    rest.is_some_and(|rest| rest.starts_with('-') || rest == ".sock")
}

/// Whether a registration socket is named after some pod, and not just by a custom name.
fn carries_a_uid(driver: &str, name: &str, service: &str) -> bool {
    let middle = |prefix: &str| {
        name.strip_prefix(prefix)?
            .strip_prefix('-')?
            .strip_suffix(SUFFIX)
    };
    let service_uid = service
        .strip_prefix("dra-")
        .and_then(|rest| rest.strip_suffix(".sock"));
    holds_uuid(&name.replace(driver, ""))
        || holds_uuid(service)
        || middle(driver).is_some_and(|hash| is_hash(hash, 11, "AEIMQUYcgkosw048"))
        || middle("dra").is_some_and(|hash| is_hash(hash, 22, "AQgw"))
        || service_uid.is_some_and(|uid| rolling(driver, uid).iter().any(|known| known == name))
}

/// The last letter of unpadded base64 ends in zero bits. Words have no capitals, and hashes
/// nearly always do; one that does not is still caught by its endpoint.
fn is_hash(text: &str, length: usize, last_letters: &str) -> bool {
    text.len() == length
        && text.chars().all(|letter| BASE64URL.contains(letter))
        && text.contains(|letter: char| letter.is_ascii_uppercase())
        && text.ends_with(|letter| last_letters.contains(letter))
}

/// A pod's UID is a UUID, or 32 hex digits for a static pod.
fn holds_uuid(name: &str) -> bool {
    let is_uuid = |window: &[u8]| {
        window.iter().enumerate().all(|(place, byte)| match place {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
    };
    name.as_bytes().windows(36).any(is_uuid)
        || name
            .as_bytes()
            .windows(32)
            .any(|window| window.iter().all(u8::is_ascii_hexdigit))
}

/// Encodes the first `count` bytes, with no padding.
fn base64url(bytes: &[u8], count: usize) -> String {
    let bit = |place: usize| match bytes.get(place / 8) {
        Some(byte) if place < count * 8 => usize::from(byte >> (7 - place % 8) & 1),
        _ => 0,
    };
    (0..(count * 8).div_ceil(6))
        .map(|letter| (0..6).fold(0, |value, offset| value << 1 | bit(letter * 6 + offset)))
        .filter_map(|value| BASE64URL.chars().nth(value))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "11111111-2222-3333-4444-555555555555";

    #[test]
    fn hashes_as_the_helper_does() {
        let [_, short, shortest] = rolling("gpu.nvidia.com", UID);
        assert_eq!(short, "gpu.nvidia.com-Zm_2zKpbPAc-reg.sock");
        assert_eq!(shortest, "dra-Y90G2uOt8D2wlmZAiO4qbQ-reg.sock");
    }

    #[test]
    fn every_rolling_name_carries_a_uid_and_custom_names_do_not() {
        for name in rolling("gpu.nvidia.com", UID) {
            assert!(carries_a_uid("gpu.nvidia.com", &name, ""), "{name}");
        }
        assert!(carries_a_uid("gpu", "gpu-pod-a-reg.sock", "dra-pod-a.sock"));
        assert!(carries_a_uid("gpu", "custom.sock", &rolling_service(UID)));
        for name in ["gpu-reg.sock", "gpu.sock", "gpu-accelerants-reg.sock"] {
            assert!(!carries_a_uid("gpu", name, "dra-plugin.sock"), "{name}");
        }
    }
}
