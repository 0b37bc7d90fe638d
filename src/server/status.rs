//! `/status`: what the server thinks, with the failures first. The JSON has an entry for each
//! check, and the text one for each plugin.

use std::fmt::Write;
use std::time::{Duration, Instant, SystemTime};

use super::page::Page;
use super::snapshot::{Row, Snapshot};
use crate::duration::{rounded, seconds};
use crate::engine::Engine;
use crate::engine::report::{About, DeviceCount};
use crate::json::{END_OF_LIST, Object};
use crate::text::excerpt;
use crate::transport::http_server::Response;
use crate::unix_time::since_epoch;
use crate::verdict::{Verdict, status_word};

/// Carries the exit code that `check` would have, so that `status` need not parse the body.
pub const EXIT_CODE_HEADER: &str = "Plugprobe-Exit-Code";
/// An estimate of the memory that a row holds.
const ROW_WEIGHT: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Text,
}

struct StatusPage {
    format: Format,
    snapshot: Snapshot,
    /// The rows that are still to get an entry.
    entries: std::vec::IntoIter<usize>,
}

/// The response with the start of its body, and the rest of that. `note` says why a taint stays.
pub fn open(format: Format, engine: &Engine, note: Option<&str>) -> (Response, Box<dyn Page>) {
    let snapshot = Snapshot::take(engine);
    let (mut failing, mut exit_code) = (0, None);
    for failure in snapshot.rows.iter().filter_map(Row::failure) {
        failing += 1;
        exit_code.get_or_insert(failure.code.exit_status());
    }
    let (status, count) = (status_word(failing == 0), snapshot.rows.len());
    let mut response = Response::health(true, "");
    if format == Format::Json {
        let mut document = Object::default();
        document.text("status", status).text_or_null("note", note);
        (response.body, response.content_type) =
            (document.begin_list("checks"), "application/json");
    } else {
        let (counted, verb) = if failing == 0 {
            (count, "pass")
        } else {
            (failing, "fail")
        };
        response.body = format!("{status}: {counted} of {count} checks {verb}\n");
        response.body.extend(note.map(|note| [note, "\n"].concat()));
    }
    response.more_headers = format!("{EXIT_CODE_HEADER}: {}\r\n", exit_code.unwrap_or(0));
    let page = StatusPage {
        format,
        entries: entries(&snapshot, format).into_iter(),
        snapshot,
    };
    (response, Box::new(page))
}

/// The failures come first, then the passes that lack evidence, then the others.
fn entries(snapshot: &Snapshot, format: Format) -> Vec<usize> {
    let mut ranks = [Vec::new(), Vec::new(), Vec::new()];
    for (index, row) in snapshot.rows.iter().enumerate() {
        let shown = match format {
            Format::Json => row,
            Format::Text if row.is_part || row.is_quiet() => continue,
            Format::Text => snapshot.worst_of(row),
        };
        let [failing, unknown, others] = &mut ranks;
        match shown.verdict() {
            Verdict::Fail(_) => failing.push(index),
            Verdict::Unknown(_) => unknown.push(index),
            _ => others.push(index),
        }
    }
    ranks.concat()
}

impl Page for StatusPage {
    fn write_next(
        &mut self,
        text: &mut String,
        _: &Engine,
        now: Instant,
        date: SystemTime,
    ) -> bool {
        let row = self
            .entries
            .next()
            .and_then(|index| self.snapshot.rows.get(index));
        match (row, self.format) {
            (Some(row), Format::Text) => write_entry(text, row, &self.snapshot, now),
            (Some(row), Format::Json) => {
                *text += &json_entry(row, date.checked_sub(row.age(now)).unwrap_or(date));
                text.extend((self.entries.len() > 0).then_some(','));
            }
            (None, Format::Text) => write_other_pods(text, &self.snapshot),
            (None, Format::Json) => *text += END_OF_LIST,
        }
        row.is_some()
    }

    fn weight(&self) -> usize {
        self.snapshot.rows.len() * ROW_WEIGHT
    }
}

fn write_entry(text: &mut String, row: &Row, snapshot: &Snapshot, now: Instant) {
    let worst = snapshot.worst_of(row);
    let status = status_word(worst.failure().is_none());
    let _ = writeln!(
        text,
        "{}: {status} for {}",
        row.name,
        rounded(worst.age(now))
    );
    let checks = || snapshot.with_parts(row);
    for verdict in checks()
        .map(Row::verdict)
        .filter(|verdict| *verdict != Verdict::Pass)
    {
        let _ = writeln!(text, "  reason   {verdict}");
    }
    let report = row.report();
    if let Some(pod) = report.pod.as_ref().filter(|_| report.about != About::Pod) {
        let _ = writeln!(text, "  pod      {pod}");
    }
    for socket in checks().filter_map(Row::socket) {
        let _ = writeln!(text, "  socket   {}", excerpt(&socket));
    }
    if let Some(DeviceCount { healthy, all }) = report.devices {
        let _ = writeln!(text, "  devices  {healthy} of {all} healthy");
    }
}

/// Kubernetes does not say which pod runs a device plugin, so these belong to no entry.
fn write_other_pods(text: &mut String, snapshot: &Snapshot) {
    let mut heading = Some("other plugin pods, all well:\n");
    for row in snapshot
        .rows
        .iter()
        .filter(|row| row.is_quiet() && !row.is_part)
    {
        if let Some(pod) = &row.report().pod {
            text.extend(heading.take());
            let _ = writeln!(text, "  pod      {pod}");
        }
    }
}

fn json_entry(row: &Row, since: SystemTime) -> String {
    let mut report = row.report().clone();
    report.verdict = row.verdict();
    let took = row.run.as_ref().map_or(Duration::ZERO, |run| run.took());
    let devices = report.devices.map_or("null".into(), |count| {
        let mut object = Object::default();
        object.value("healthy", &count.healthy.to_string());
        object.value("all", &count.all.to_string()).finish()
    });
    let mut object = Object::default();
    report.add_to_json(object.text("name", &row.name), took);
    object
        .value("since", &seconds(since_epoch(since)))
        .text_or_null("pod", report.pod.as_deref())
        .text_or_null("socket", row.socket().as_deref())
        .value("devices", &devices)
        .finish()
}
