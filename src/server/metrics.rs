//! Prometheus text. It reports what is known, and runs no check.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant, SystemTime};

use super::page::{self, PIECE};
use crate::duration::seconds;
use crate::engine::check::CheckId;
use crate::engine::{BUCKETS, Engine, Record};
use crate::text::{excerpt, label};
use crate::verdict::Code;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// How far a scrape has got. With a node's plugins the text can be over a megabyte, so it is made
/// piece by piece.
#[derive(Default)]
pub struct Scrape {
    family: usize,
    /// The last check of that family that was written.
    after: Option<CheckId>,
}

/// A family's name, type and help, and what it says of one check.
type Family = (
    &'static str,
    &'static str,
    &'static str,
    fn(&mut Samples<'_>) -> Option<()>,
);

const FAMILIES: [Family; 8] = [
    (
        "plugprobe_check_up",
        "gauge",
        "Whether the check passed when it last ran.",
        |of| of.add("", &u8::from(of.record.current()?.is_ok())),
    ),
    (
        "plugprobe_check_failing",
        "gauge",
        "1, with the reason code, while the check fails.",
        |of| of.add(&code_label(of.record.current()?.err()?.code), &1),
    ),
    (
        "plugprobe_check_unknown",
        "gauge",
        "Whether some evidence could not be had in the last run.",
        |of| {
            of.add(
                "",
                &u8::from(of.record.latest.as_ref()?.report.verdict.is_unknown()),
            )
        },
    ),
    (
        "plugprobe_check_info",
        "gauge",
        "1, with the type of the plugin that was checked.",
        |of| {
            let plugin = of.record.latest.as_ref()?.report.plugin.as_ref()?;
            of.add(
                &format!(",type={}", label(&excerpt(&plugin.info.r#type))),
                &1,
            )
        },
    ),
    (
        "plugprobe_check_last_run_timestamp_seconds",
        "gauge",
        "When the last run ended.",
        |of| of.add_time(of.record.latest.as_ref()?.ended),
    ),
    (
        "plugprobe_check_last_change_timestamp_seconds",
        "gauge",
        "When the check last turned from passing to failing or back, or first ran.",
        |of| of.add_time(of.record.changed?),
    ),
    (
        "plugprobe_check_failures_total",
        "counter",
        "Failed runs, by reason code.",
        |of| {
            let record = of.record;
            for (code, count) in Code::ALL.iter().zip(&record.failures) {
                // With a zero for each code, a node's plugins would be thousands of idle series.
                if *count > 0 || record.group.is_none() {
                    of.add(&code_label(*code), count);
                }
            }
            None
        },
    ),
    (
        "plugprobe_check_duration_seconds",
        "histogram",
        "How long runs took.",
        |of| {
            let runs = &of.record.durations;
            (of.page).histogram(&of.check, &BUCKETS, &runs.buckets, runs.count, runs.sum);
            None
        },
    ),
];

impl page::Page for Scrape {
    fn write(
        &mut self,
        text: &mut String,
        engine: &Engine,
        now: Instant,
        date: SystemTime,
    ) -> bool {
        let mut page = Page::default();
        if self.after.is_none() {
            page.family(
                "plugprobe_build_info",
                "gauge",
                "The version and features of this binary.",
            );
            let (version, features) = (crate::version::VERSION, crate::version::FEATURES);
            page.sample(
                "",
                &format!("version=\"{version}\",features=\"{features}\""),
                &1,
            );
        }
        while let Some(&(name, kind, help, write)) = FAMILIES.get(self.family) {
            match self.after {
                None => page.family(name, kind, help),
                Some(_) => page.family = name,
            }
            let after = self.after.take();
            for record in engine
                .records()
                .skip_while(|record| Some(&record.id) <= after.as_ref())
            {
                let check = format!("check={}", label(&record.id.name));
                write(&mut Samples {
                    page: &mut page,
                    record,
                    check,
                    now,
                    date,
                });
                if page.text.len() >= PIECE {
                    self.after = Some(record.id.clone());
                    *text += &page.text;
                    return true;
                }
            }
            self.family += 1;
        }
        *text += &page.text;
        false
    }
}

/// One check's samples in a family.
struct Samples<'a> {
    page: &'a mut Page,
    record: &'a Record,
    /// Its label.
    check: String,
    now: Instant,
    date: SystemTime,
}

impl Samples<'_> {
    fn add(&mut self, more_labels: &str, value: &dyn Display) -> Option<()> {
        self.page
            .sample("", &[&self.check, more_labels].concat(), value);
        Some(())
    }

    fn add_time(&mut self, time: Instant) -> Option<()> {
        let date = self
            .date
            .checked_sub(self.now.saturating_duration_since(time))?;
        self.add(
            "",
            &seconds(date.duration_since(SystemTime::UNIX_EPOCH).ok()?),
        )
    }
}

fn code_label(code: Code) -> String {
    format!(",code=\"{}\"", code.name())
}

#[derive(Default)]
pub struct Page {
    pub text: String,
    family: &'static str,
}

impl Page {
    pub fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    /// `bounds` are in milliseconds, and `buckets` are cumulative.
    pub fn histogram(
        &mut self,
        labels: &str,
        bounds: &[u64],
        buckets: &[u64],
        count: u64,
        sum: Duration,
    ) {
        for (bound, count) in bounds.iter().zip(buckets) {
            let bound = seconds(Duration::from_millis(*bound));
            self.sample("_bucket", &format!("{labels},le=\"{bound}\""), count);
        }
        self.sample("_bucket", &format!("{labels},le=\"+Inf\""), &count);
        self.sample("_sum", labels, &seconds(sum));
        self.sample("_count", labels, &count);
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: &dyn Display) {
        let _ = writeln!(self.text, "{}{suffix}{{{labels}}} {value}", self.family);
    }
}
