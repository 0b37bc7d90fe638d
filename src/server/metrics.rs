//! Prometheus text. It reports what is known, and runs no check.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant};

use super::Backend;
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
    #[cfg(feature = "cluster")]
    if let Some(agents) = backend.agents() {
        render_agents(&mut page, agents, now);
    }
    page.text
}

/// Under Katalyst's names. Its totals go down as well as up, so they are no counters; a gauge may
/// not end in `_total`, so they have no type.
#[cfg(feature = "cluster")]
fn render_agents(page: &mut Page, agents: &crate::cluster::Agents, now: Instant) {
    use crate::cluster::State;

    for (state, total, by_node) in [
        (State::Ready, "agent_ready_total", None),
        (
            State::NotReady,
            "agent_not_ready_total",
            Some("agent_not_ready"),
        ),
        (
            State::NotFound,
            "agent_not_found_total",
            Some("agent_not_found"),
        ),
    ] {
        let entries = || agents.entries(now).filter(|entry| entry.state == state);
        page.family(
            total,
            "untyped",
            &format!("Nodes where the agent is {state:?}."),
        );
        for agent in &agents.agents {
            let count = entries().filter(|entry| entry.agent == agent.name).count();
            page.sample("", &format!("agentName={}", quoted(&agent.name)), &count);
        }
        let Some(by_node) = by_node else { continue };
        page.family(
            by_node,
            "gauge",
            &format!("1 for each node where the agent is {state:?}."),
        );
        for entry in entries() {
            let node = quoted(&crate::model::text::excerpt(entry.node));
            page.sample(
                "",
                &format!("agentName={},nodeName={node}", quoted(entry.agent)),
                &1,
            );
        }
    }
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
