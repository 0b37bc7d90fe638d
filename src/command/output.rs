//! What a command leaves behind: its exit status, and its reports as text or JSON.

use crate::engine::RunReport;
use crate::model::reason::status_word;
use crate::model::report::Report;
use crate::model::text::quoted_or_null;

/// The exit status, or the one line of a start-up error.
pub type Outcome = Result<u8, String>;

pub fn verdict_text(report: &Report) -> String {
    match (&report.verdict, &report.unknown) {
        (Ok(()), None) => status_word(true).into(),
        (Ok(()), Some(unknown)) => format!("{} ({unknown})", status_word(true)),
        (Err(failure), _) => format!("{}: {failure}", status_word(false)),
    }
}

/// The fields that `check` and `list` have in common.
pub fn run_json(run: &RunReport) -> String {
    let failure = run.failure();
    let mut fields = format!(
        "\"status\":\"{}\",\"code\":{},\"reason\":{},\"seconds\":{}",
        status_word(failure.is_none()),
        quoted_or_null(failure.map(|failure| failure.code.name())),
        quoted_or_null(failure.map(ToString::to_string).as_deref()),
        crate::model::duration::seconds(run.took())
    );
    if let Some(unknown) = &run.report.unknown {
        fields = fields + ",\"unknown\":" + &quoted_or_null(Some(unknown.text()));
    }
    fields
}
