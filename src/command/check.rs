//! `check`: run once, print, exit.

use std::rc::Rc;

use super::output::{Outcome, verdict_text};
use super::setup::Setup;
use crate::engine::RunReport;
use crate::sys::logging;
use crate::text::quoted;
use crate::verdict::status_word;

pub struct Check {
    pub setup: Setup,
    pub json: bool,
    /// Any failure is exit 1.
    pub exits_one: bool,
}

impl Check {
    pub fn run(self) -> Outcome {
        let answer = self.setup.run_once()?;
        // The first failure in argument order decides.
        let status = match answer.iter().find_map(|run| run.failure()) {
            None => 0,
            Some(_) if self.exits_one => 1,
            Some(failure) => failure.code.exit_status(),
        };
        let mut text = String::new();
        // node-problem-detector keeps only the first 1,024 bytes, so the failures come first.
        let comes_first = |run: &&Rc<RunReport>| self.exits_one && run.failure().is_some();
        let rest = answer.iter().filter(|run| !comes_first(run));
        for run in answer.iter().filter(comes_first).chain(rest) {
            let (name, joint) = (&run.check.name, if text.is_empty() { "" } else { "," });
            text += &match self.json {
                true => format!(
                    "{joint}{{\"name\":{},{}}}",
                    quoted(name),
                    run.report.json_fields(run.took())
                ),
                false => format!("{name}: {}\n", verdict_text(&run.report)),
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
