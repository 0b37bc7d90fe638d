//! `check`: run once, print, exit.

use super::{Outcome, Plan, exit_status, finding_json, verdict_text};
use crate::model::reason::status_word;
use crate::model::text::quoted;
use crate::sys::logging;

pub struct Check {
    pub plan: Plan,
    pub json: bool,
}

impl Check {
    pub fn run(self) -> Outcome {
        let (monitor, findings) = self.plan.run_once()?;
        let status = exit_status(&findings);
        let lines = findings.iter().map(|finding| {
            let name = monitor.health().name(finding.check);
            match self.json {
                true => format!(
                    "{{\"name\":{},{}}}",
                    quoted(name),
                    finding_json(status_word(finding.verdict.is_ok()), finding)
                ),
                false => format!("{name}: {}\n", verdict_text(&finding.verdict)),
            }
        });
        let lines: Vec<String> = lines.collect();
        logging::print(&match self.json {
            true => format!(
                "{{\"status\":\"{}\",\"checks\":[{}]}}\n",
                status_word(status == 0),
                lines.join(",")
            ),
            false => lines.join(""),
        });
        Ok(status)
    }
}
