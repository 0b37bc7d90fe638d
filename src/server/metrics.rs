//! Prometheus text. It reports what is known, and runs no check.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant, SystemTime};

use super::page;
use crate::duration::seconds;
use crate::engine::check::CheckId;
use crate::engine::{BUCKETS, Engine, Record};
use crate::text::{excerpt, label};
use crate::verdict::{Code, Failure};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// If the checks run only when asked, a verdict that is older than this is left out.
const CURRENT_FOR: Duration = Duration::from_secs(60);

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
        |of| of.add("", &u8::from(of.current()?.is_ok())),
    ),
    (
        "plugprobe_check_failing",
        "gauge",
        "1, with the reason code, while the check fails.",
        |of| of.add(&code_label(of.current()?.err()?.code), &1),
    ),
    (
        "plugprobe_check_unknown",
        "gauge",
        "Whether some evidence could not be had in the last run.",
        |of| {
            let run = of.record.latest.as_ref().filter(|_| of.is_current)?;
            of.add("", &u8::from(run.report.verdict.is_unknown()))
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
            let runs = Some(&of.record.durations).filter(|_| of.record.has_called)?;
            (of.page).histogram(&of.check, &BUCKETS, &runs.buckets, runs.count, runs.sum);
            None
        },
    ),
];

impl page::Page for Scrape {
    fn write_next(
        &mut self,
        text: &mut String,
        engine: &Engine,
        now: Instant,
        date: SystemTime,
    ) -> bool {
        let mut page = Page::default();
        let family = FAMILIES.get(self.family);
        if let Some(&(name, kind, help, write)) = family {
            match self.after {
                None => page.family(name, kind, help),
                Some(_) => page.family = name,
            }
            let record = engine.record_after(self.after.as_ref());
            self.after = record.map(|record| record.id.clone());
            self.family += usize::from(record.is_none());
            if let Some(record) = record {
                write(&mut Samples {
                    page: &mut page,
                    record,
                    is_current: engine.runs_all_checks()
                        || record.has_verdict_within(CURRENT_FOR, now),
                    check: format!("check={}", label(&record.id.name)),
                    now,
                    date,
                });
            }
        } else {
            let help = "The version and features of this binary.";
            page.family("plugprobe_build_info", "gauge", help);
            let (version, features) = (crate::version::VERSION, crate::version::FEATURES);
            page.sample(
                "",
                &format!("version=\"{version}\",features=\"{features}\""),
                &1,
            );
        }
        *text += &page.text;
        family.is_some()
    }
}

/// One check's samples in a family.
struct Samples<'a> {
    page: &'a mut Page,
    record: &'a Record,
    /// Its verdict is new enough to be shown.
    is_current: bool,
    /// Its label.
    check: String,
    now: Instant,
    date: SystemTime,
}

impl<'a> Samples<'a> {
    fn current(&self) -> Option<Result<(), &'a Failure>> {
        self.record.current().filter(|_| self.is_current)
    }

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

#[cfg(test)]
mod tests {
    use super::page::Page;
    use super::*;
    use crate::engine::Scope;
    use crate::engine::check::{Check, CheckSpec, Options};
    use crate::engine::evidence::{Evidence, Stop};
    use crate::engine::report::Report;

    struct Passing;

    impl Check for Passing {
        fn evaluate(&mut self, _: &mut dyn Evidence) -> Result<Report, Stop> {
            Ok(Report::SERVING)
        }
    }

    #[test]
    fn a_verdict_that_nobody_has_asked_for_in_a_minute_is_left_out() {
        let start = Instant::now();
        let mut engine = Engine::new(Duration::from_secs(3600), start);
        let spec = CheckSpec {
            id: CheckId {
                order: 0,
                name: "web".into(),
            },
            group: None,
            options: Options {
                timeout: Duration::from_secs(1),
                ..Options::default()
            },
            check: Box::new(Passing),
        };
        engine.insert(spec, start);
        engine.request(Scope::Readiness, None, start);
        while engine.poll(start).is_some() {}
        let shows = |engine: &Engine, family: &str, seconds| {
            let (mut scrape, mut text) = (Scrape::default(), String::new());
            let now = start + Duration::from_secs(seconds);
            while scrape.write_next(&mut text, engine, now, SystemTime::now()) {}
            text.contains(&format!("\nplugprobe_check_{family}{{check=\"web\"}}"))
        };
        assert!(shows(&engine, "up", 60));
        assert!(!shows(&engine, "up", 61) && !shows(&engine, "unknown", 61));
        assert!(shows(&engine, "last_run_timestamp_seconds", 61));

        // With an interval, the user has said how old a verdict may be.
        engine.subscribe(Scope::Readiness, start);
        assert!(shows(&engine, "up", 3000));
    }
}
