//! Warnings for flags that can have no effect on the checks that were given.

use super::flags::{AnyFlag, Flag, Given};
use crate::check::kind_of;

/// Each flag, and the kinds of check that it does something for.
const USES: [(Flag, &str); 6] = [
    (
        Flag::Grace,
        "dra csi device grpc http https tcp status-file",
    ),
    (Flag::BusyGrace, "dra"),
    (Flag::RestartUnregistered, "dra device"),
    (Flag::KubeletSockets, "dra device plugins"),
    (Flag::KubeletVersion, "dra plugins"),
    (Flag::PodResources, "device plugins"),
];

pub fn warnings(given: &Given<'_>, checks: &[String]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (flag, kinds) in USES.into_iter().filter(|(flag, _)| given.has(*flag)) {
        let is_used = |text: &String| kinds.split(' ').any(|kind| kind == kind_of(text));
        let cause = match flag {
            _ if checks.iter().any(is_used) => continue,
            Flag::Grace => "here, as none of the checks counts for liveness".into(),
            _ => format!("without a {}: check", kinds.replace(' ', ": or ")),
        };
        warnings.push(format!("{} has no effect {cause}", flag.name()));
    }
    warnings
}
