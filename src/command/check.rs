//! `check`: run once, print, exit.

use super::output::{Outcome, verdict_text};
use super::setup::Setup;
use crate::engine::RunReport;
use crate::json::Object;
use crate::sys::logging;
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
        let entry = if self.json { json_entry } else { line };
        let mut entries = Vec::new();
        // node-problem-detector keeps only the first 1,024 bytes, so the failures come first.
        for is_first in [true, false] {
            for run in answer.iter() {
                if is_first == (self.exits_one && run.failure().is_some()) {
                    entries.push(entry(run));
                }
            }
        }
        let text = if self.json {
            let mut document = Object::default();
            document.text("status", status_word(status == 0));
            document.list("checks", &entries).finish()
        } else {
            entries.join("\n")
        };
        logging::print(&(text + "\n"));
        Ok(status)
    }
}

fn line(run: &RunReport) -> String {
    format!("{}: {}", run.check.name, verdict_text(&run.report))
}

fn json_entry(run: &RunReport) -> String {
    let mut object = Object::default();
    (run.report).add_to_json(object.text("name", &run.check.name), run.took());
    object.finish()
}
