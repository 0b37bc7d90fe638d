//! Prometheus text. It reports what is known, and runs no check.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant, SystemTime};

use crate::engine::{BUCKETS, Health, Record};
use crate::model::duration::seconds;
use crate::model::reason::Code;
use crate::model::text::{excerpt, quoted};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// `date` is what the wall clock says at `now`.
pub fn render(health: &Health, now: Instant, date: SystemTime) -> String {
    let records = health.records();
    let labelled = || {
        records
            .iter()
            .map(|record| (format!("check={}", quoted(&record.name)), record))
    };
    let mut page = Page::default();

    page.family(
        "plugprobe_build_info",
        "gauge",
        "The version and features of this binary.",
    );
    page.sample(
        "",
        &format!(
            "version=\"{}\",features=\"{}\"",
            crate::VERSION,
            crate::FEATURES
        ),
        &1,
    );

    let timestamp = |time: Instant| {
        let date = date.checked_sub(now.saturating_duration_since(time))?;
        Some((
            String::new(),
            seconds(date.duration_since(SystemTime::UNIX_EPOCH).ok()?),
        ))
    };
    let flag = |labels: String, is_set: bool| Some((labels, u8::from(is_set).to_string()));
    // Each gives the labels that follow the check's, and the value.
    type Gauge<'a> = &'a dyn Fn(&Record) -> Option<(String, String)>;
    let gauges: [(_, _, Gauge<'_>); 6] = [
        (
            "plugprobe_check_up",
            "Whether the check passed when it last ran.",
            &|record| flag(String::new(), record.current()?.is_ok()),
        ),
        (
            "plugprobe_check_failing",
            "1, with the reason code, while the check fails.",
            &|record| {
                flag(
                    format!(",code=\"{}\"", record.current()?.err()?.code.name()),
                    true,
                )
            },
        ),
        (
            "plugprobe_check_unknown",
            "Whether some evidence could not be had in the last run.",
            &|record| {
                flag(
                    String::new(),
                    record.latest.as_ref()?.report.unknown.is_some(),
                )
            },
        ),
        (
            "plugprobe_check_info",
            "1, with the type of the plugin that was checked.",
            &|record| {
                let plugin = record.latest.as_ref()?.report.plugin.as_ref()?;
                flag(
                    format!(",type={}", quoted(&excerpt(&plugin.info.r#type))),
                    true,
                )
            },
        ),
        (
            "plugprobe_check_last_run_timestamp_seconds",
            "When the last run ended.",
            &|record| timestamp(record.latest.as_ref()?.ended()),
        ),
        (
            "plugprobe_check_last_change_timestamp_seconds",
            "When the check last turned from passing to failing or back, or first ran.",
            &|record| timestamp(record.changed?),
        ),
    ];
    for (name, help, gauge) in gauges {
        page.family(name, "gauge", help);
        for (check, record) in labelled() {
            if let Some((labels, value)) = gauge(record) {
                page.sample("", &(check + &labels), &value);
            }
        }
    }

    page.family(
        "plugprobe_check_failures_total",
        "counter",
        "Failed runs, by reason code.",
    );
    for (check, record) in labelled() {
        for (code, count) in Code::ALL.iter().zip(&record.failures) {
            // With a zero for each code, a node's plugins would be thousands of idle series.
            if *count > 0 || record.id == record.root {
                page.sample("", &format!("{check},code=\"{}\"", code.name()), count);
            }
        }
    }

    page.family(
        "plugprobe_check_duration_seconds",
        "histogram",
        "How long runs took.",
    );
    for (check, record) in labelled() {
        let histogram = &record.durations;
        page.histogram(
            &check,
            &BUCKETS,
            &histogram.buckets,
            histogram.count,
            histogram.sum,
        );
    }
    page.text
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
