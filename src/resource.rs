//! Extended resources, and the names that the kubelet accepts for them and for drivers.

use std::rc::Rc;

/// An extended resource, such as `example.com/gpu`.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub name: Rc<str>,
    /// Devices, healthy or not.
    pub capacity: u64,
    pub healthy: u64,
}

pub fn is_driver_name(name: &str) -> bool {
    name.len() <= 63 && name.split('.').all(|label| is_word(label, b"-"))
}

pub fn is_resource_name(name: &str) -> bool {
    name.split_once('/').is_some_and(|(domain, resource)| {
        domain.len() <= 244
            && !domain.bytes().any(|byte| byte.is_ascii_uppercase())
            && domain.split('.').all(|label| is_word(label, b"-"))
            && !domain.ends_with("kubernetes.io")
            && !domain.starts_with("requests.")
            && resource.len() <= 63
            && is_word(resource, b"-_.")
    })
}

/// Letters and digits, with `inner` allowed between them.
fn is_word(text: &str, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()]
        .iter()
        .all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && (bytes.iter()).all(|byte| byte.is_ascii_alphanumeric() || inner.contains(byte))
}
