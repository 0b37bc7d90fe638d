//! What a command leaves behind: its exit status, and its reports as text.

use crate::engine::report::Report;
use crate::verdict::{Verdict, status_word};

/// The exit status, or the one line of a start-up error.
pub type Outcome = Result<u8, String>;

pub fn verdict_text(report: &Report) -> String {
    match &report.verdict {
        Verdict::Pass => status_word(true).into(),
        Verdict::Fail(failure) => format!("{}: {failure}", status_word(false)),
        remark => format!("{} ({remark})", status_word(true)),
    }
}
