//! Warnings for flags that can have no effect on the checks that were given.

use super::flags::{AnyFlag, Flag, Given};
use crate::check::KINDS;
use crate::check::kind_of;
use crate::monitor::Checks;
use crate::text::no_effect;

/// `texts` are the checks as they were written.
pub fn warnings(given: &Given<'_>, texts: &[String], checks: &Checks) -> Vec<String> {
    let mut warnings = Vec::new();
    if given.has(Flag::Grace)
        && checks
            .specs
            .iter()
            .all(|(spec, _)| spec.options.skips_liveness)
    {
        let cause = "here, as none of the checks counts for liveness";
        warnings.push(no_effect(Flag::Grace.name(), cause));
    }
    for flag in given.flag_names() {
        let users = KINDS
            .iter()
            .filter(|kind| kind.flags.split(' ').any(|own| own == flag));
        let users: Vec<&str> = users.map(|kind| kind.name()).collect();
        if !users.is_empty() && !texts.iter().any(|text| users.contains(&kind_of(text))) {
            warnings.push(no_effect(
                flag,
                &format!("without a {}: check", users.join(": or ")),
            ));
        }
    }
    warnings.dedup();
    warnings
}
