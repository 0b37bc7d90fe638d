//! `check`: run once, print, exit.

use super::output::{Outcome, finding_json, verdict_text};
use super::setup::Setup;
use crate::engine::Finding;
use crate::model::reason::status_word;
use crate::model::text::quoted;
use crate::sys::logging;

pub struct Check {
    pub setup: Setup,
    pub json: bool,
    /// Any failure is exit 1.
    pub exits_one: bool,
}

impl Check {
    pub fn run(self) -> Outcome {
        let findings = self.setup.run_once()?;
        // The first failure in argument order decides.
        let status = match findings.iter().find_map(Finding::failure) {
            None => 0,
            Some(_) if self.exits_one => 1,
            Some(failure) => failure.code.exit_status(),
        };
        let mut text = String::new();
        for finding in &findings {
            let (name, joint) = (&finding.name, if text.is_empty() { "" } else { "," });
            text += &match self.json {
                true => format!(
                    "{joint}{{\"name\":{},{}}}",
                    quoted(name),
                    finding_json(finding)
                ),
                false => format!("{name}: {}\n", verdict_text(&finding.report)),
            };
        }
        if self.json {
            let status = status_word(status == 0);
            text = format!("{{\"status\":\"{status}\",\"checks\":[{text}]}}\n");
        }
        logging::print(&text);
        Ok(status)
    }
}
