//! Prometheus text. It reports what is known, and runs no check.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant};

use super::backend::Backend;
use crate::health::BUCKETS;
use crate::model::duration::seconds;
use crate::model::reason::Code;
use crate::model::text::quoted;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(backend: &Backend, now: Instant) -> String {
    let records = &backend.monitor.health().records;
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

    page.family(
        "plugprobe_check_up",
        "gauge",
        "Whether the check passed when it last ran.",
    );
    for (check, record) in labelled() {
        if let Some(verdict) = record.current(now) {
            page.sample("", &check, &u8::from(verdict.is_ok()));
        }
    }

    page.family(
        "plugprobe_check_failures_total",
        "counter",
        "Failed runs, by reason code.",
    );
    for (check, record) in labelled() {
        for (code, count) in Code::ALL.iter().zip(&record.failures) {
            page.sample("", &format!("{check},code=\"{}\"", code.name()), count);
        }
    }

    page.family(
        "plugprobe_check_duration_seconds",
        "histogram",
        "How long runs took.",
    );
    for (check, record) in labelled() {
        let histogram = &record.durations;
        for (bound, count) in BUCKETS.iter().zip(&histogram.buckets) {
            page.sample(
                "_bucket",
                &format!("{check},le=\"{}\"", seconds(Duration::from_millis(*bound))),
                count,
            );
        }
        page.sample("_bucket", &format!("{check},le=\"+Inf\""), &histogram.count);
        page.sample("_sum", &check, &seconds(histogram.sum));
        page.sample("_count", &check, &histogram.count);
    }
    page.text
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: &dyn Display) {
        let _ = writeln!(self.text, "{}{suffix}{{{labels}}} {value}", self.family);
    }
}
