//! `/status`: what the server thinks of each check, with the failures first.

use std::fmt::Write;
use std::time::{Duration, Instant, SystemTime};

use super::page::{PIECE, Page};
use crate::duration::{rounded, seconds};
use crate::engine::check::CheckId;
use crate::engine::report::Report;
use crate::engine::{Engine, Record};
use crate::json::{END_OF_LIST, Object};
use crate::transport::http_server::Response;
use crate::verdict::{Code, Failure, status_word};

/// Carries the exit code that `check` would have, so that `status` need not parse the body.
pub const EXIT_CODE_HEADER: &str = "Plugprobe-Exit-Code";

/// How far the page has got. Like the metrics, it is made piece by piece.
#[derive(Default)]
pub struct StatusPage {
    is_text: bool,
    /// The failures are written first, then the passes that lack evidence, then the others.
    rank: u8,
    /// The last check of that rank that was written.
    after: Option<CheckId>,
    has_written: bool,
}

impl StatusPage {
    pub fn new(is_text: bool) -> Self {
        Self {
            is_text,
            ..Self::default()
        }
    }

    /// The response, with the start of its body. `note` says why a taint stays.
    pub fn head(&self, engine: &Engine, note: Option<String>) -> Response {
        let mut failures = engine
            .records()
            .filter_map(|own| report(own).failure().cloned());
        let first = failures.next();
        let (status, count) = (status_word(first.is_none()), engine.records().count());
        let failing = failures.count() + usize::from(first.is_some());
        let (counted, verb) = match failing {
            0 => (count, "pass"),
            _ => (failing, "fail"),
        };
        let summary = format!("{status}: {counted} of {count} checks {verb}\n");
        let body = match (self.is_text, &note) {
            (true, None) => summary,
            (true, Some(note)) => format!("{summary}{note}\n"),
            (false, note) => Object::default()
                .text("status", status)
                .text_or_null("note", note.as_deref())
                .begin_list("checks"),
        };
        let mut response = Response::health(true, body);
        if !self.is_text {
            response.content_type = "application/json";
        }
        let exit_code = first.map_or(0, |failure| failure.code.exit_status());
        response.more_headers = format!("{EXIT_CODE_HEADER}: {exit_code}\r\n");
        response
    }
}

impl Page for StatusPage {
    fn write(
        &mut self,
        text: &mut String,
        engine: &Engine,
        now: Instant,
        date: SystemTime,
    ) -> bool {
        while self.rank < 3 {
            let after = self.after.take();
            for record in engine
                .records()
                .skip_while(|own| Some(&own.id) <= after.as_ref())
            {
                let report = report(record);
                let rank =
                    u8::from(report.failure().is_none()) + u8::from(!report.verdict.is_obstacle());
                if rank != self.rank {
                    continue;
                }
                let age = now.saturating_duration_since(record.changed.unwrap_or(now));
                match self.is_text {
                    true => write_lines(text, record, &report, age, engine),
                    false => {
                        text.extend(self.has_written.then_some(','));
                        write_json(text, record, &report, date.checked_sub(age).unwrap_or(date));
                    }
                }
                self.has_written = true;
                if text.len() >= PIECE {
                    self.after = Some(record.id.clone());
                    return true;
                }
            }
            self.rank += 1;
        }
        *text += if self.is_text { "" } else { END_OF_LIST };
        false
    }
}

/// The check's last report, with the verdict as it stands.
fn report(record: &Record) -> Report {
    let last = (record.latest.as_ref()).map_or(Report::SERVING, |run| run.report.clone());
    let failure = match record.current() {
        Some(Ok(())) => return last,
        Some(Err(failure)) => failure.clone(),
        None => Failure::new(Code::Timeout, "its first run has not ended"),
    };
    Report {
        verdict: failure.into(),
        ..last
    }
}

fn write_lines(
    text: &mut String,
    record: &Record,
    report: &Report,
    age: Duration,
    engine: &Engine,
) {
    let (name, status) = (&record.id.name, status_word(report.failure().is_none()));
    let mut groups = engine.records().filter_map(|other| other.group.as_ref());
    let is_survey = record.group.is_none() && groups.any(|group| group == name);
    let label = if is_survey {
        " (this check only finds the plugins)"
    } else {
        ""
    };
    let _ = writeln!(text, "{name}: {status} for {}{label}", rounded(age));
    if report.verdict.reason().is_some() {
        let _ = writeln!(text, "  reason  {}", report.verdict);
    }
    if let Some(pod) = report.pod.as_ref().filter(|pod| !name.ends_with(&***pod)) {
        let _ = writeln!(text, "  pod     {pod}");
    }
}

fn write_json(text: &mut String, record: &Record, report: &Report, since: SystemTime) {
    let took = (record.latest.as_ref()).map_or(Duration::ZERO, |run| run.took());
    let since = since.duration_since(SystemTime::UNIX_EPOCH);
    let mut object = Object::default();
    report.add_to_json(object.text("name", &record.id.name), took);
    object.value("since", &seconds(since.unwrap_or_default()));
    *text += &object.text_or_null("pod", report.pod.as_deref()).finish();
}
