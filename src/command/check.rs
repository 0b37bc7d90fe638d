//! `check`: run once, print, exit.

use super::output::{Outcome, run_json, verdict_text};
use super::setup::Setup;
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
        let answer = self.setup.run_once()?;
        // The first failure in argument order decides.
        let status = match answer.iter().find_map(|run| run.failure()) {
            None => 0,
            Some(_) if self.exits_one => 1,
            Some(failure) => failure.code.exit_status(),
        };
        let mut text = String::new();
        for run in answer.iter() {
            let (name, joint) = (&run.check.name, if text.is_empty() { "" } else { "," });
            text += &match self.json {
                true => format!("{joint}{{\"name\":{},{}}}", quoted(name), run_json(run)),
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
