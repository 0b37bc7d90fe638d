//! What a command leaves behind: its exit status, and its reports as text.

use crate::model::reason::status_word;
use crate::model::report::Report;

/// The exit status, or the one line of a start-up error.
pub type Outcome = Result<u8, String>;

pub fn verdict_text(report: &Report) -> String {
    match (&report.verdict, &report.remark) {
        (Ok(()), None) => status_word(true).into(),
        (Ok(()), Some(remark)) => format!("{} ({remark})", status_word(true)),
        (Err(failure), _) => format!("{}: {failure}", status_word(false)),
    }
}
