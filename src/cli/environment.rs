//! This process's variables.

use crate::sys::logging::say;
use crate::text::quoted;

/// An empty one counts as unset. So does a Service link: for a Service named `healthcheck`,
/// Kubernetes gives every pod of its namespace `HEALTHCHECK_PORT=tcp://IP:PORT`.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty())?;
    let is_link = |scheme: &&str| name.ends_with("_PORT") && value.starts_with(scheme);
    if !["tcp://", "udp://", "sctp://"].iter().any(is_link) {
        return Some(value);
    }
    // The log has not started yet.
    say(&format!(
        "WARN {name} is ignored: {} is what Kubernetes sets for a Service of that name",
        quoted(&value)
    ));
    None
}

/// Looks up a variable. An empty one counts as unset.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;
