//! The `/metrics` route.

use std::time::UNIX_EPOCH;

use crate::support::node::Node;
use crate::support::plugin::Plugin;
use crate::support::{assert_mentions, eventually};
use crate::{CSI, DRA};

const UP: &str = r#"plugprobe_check_up{check="csi"}"#;

#[test]
fn a_scrape_runs_no_check_and_claims_no_verdict() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let server = node.serve(CSI);
    let response = server.get("/metrics");
    assert_eq!(response.status, 200);
    assert_mentions(response.header("content-type").unwrap(), &["text/plain"]);
    let version = concat!("version=\"", env!("CARGO_PKG_VERSION"), "\"");
    assert_mentions(&response.body, &["plugprobe_build_info{", version]);
    assert_ne!(server.metric(UP), Some(1.0));
    assert_eq!(plugin.methods().len(), 0);
}

#[test]
fn runs_are_counted_by_check_and_code() {
    let node = Node::new();
    let server = node.serve(&format!("{CSI} {DRA}"));
    server.check("csi").assert_fails("missing");
    server.check("csi").assert_fails("missing");
    let plugin = Plugin::csi(&node.path("csi.sock"), Some(false));
    server.check("csi").assert_fails("not-ready");
    assert_eq!(server.metric(UP), Some(0.0));
    plugin.set_ready(true);
    server.check("csi").assert_serving();

    assert_eq!(server.metric(UP), Some(1.0));
    for (code, count) in [("missing", 2.0), ("not-ready", 1.0)] {
        let series = format!(r#"plugprobe_check_failures_total{{check="csi",code="{code}"}}"#);
        assert_eq!(server.metric(&series), Some(count));
    }
    let types = [
        "# TYPE plugprobe_check_up gauge\n",
        "# TYPE plugprobe_check_failures_total counter\n",
        "# TYPE plugprobe_check_duration_seconds histogram\n",
    ];
    let text = server.get("/metrics").body;
    for line in types {
        assert_eq!(text.matches(line).count(), 1, "{text}");
    }
}

#[test]
fn the_histogram_is_cumulative() {
    let node = Node::new();
    let _plugin = Plugin::csi(&node.path("csi.sock"), None);
    let server = node.serve(CSI);
    for _ in 0..3 {
        server.check("").assert_serving();
    }
    let part = |name| server.metric(&format!("plugprobe_check_duration_seconds_{name}"));
    assert_eq!(part(r#"count{check="csi"}"#), Some(3.0));
    assert_eq!(part(r#"bucket{check="csi",le="+Inf"}"#), Some(3.0));
    assert!(part(r#"sum{check="csi"}"#).unwrap() > 0.0);

    let text = server.get("/metrics").body;
    let buckets = text.lines().filter(|line| line.contains("_bucket{"));
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse().unwrap();
    let counts: Vec<u64> = buckets.map(count).collect();
    assert!(counts.len() > 2 && counts.is_sorted(), "{text}");
}

#[test]
fn with_an_interval_a_scrape_follows_the_target_with_no_caller() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let server = node.serve(&format!("{CSI} --interval 20ms"));
    eventually("up", || server.metric(UP) == Some(1.0));
    let time = |event| {
        let series = format!(r#"plugprobe_check_last_{event}_timestamp_seconds{{check="csi"}}"#);
        server.metric(&series).unwrap()
    };
    let first = time("change");
    eventually("a later run", || time("run") > first + 0.1);
    drop(plugin);
    let failing = r#"plugprobe_check_failing{check="csi",code="refused"}"#;
    eventually("down", || server.metric(failing) == Some(1.0));
    assert_eq!(server.metric(UP), Some(0.0));
    assert!(time("change") > first + 0.05);
    assert!((time("run") - UNIX_EPOCH.elapsed().unwrap().as_secs_f64()).abs() < 60.0);
}

#[test]
fn a_check_that_makes_no_call_has_no_histogram() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve("plugins: file:plugins");
    server.check("readiness").assert_serving();
    let text = server.get("/metrics").body;
    let counts = text
        .lines()
        .filter_map(|line| line.strip_prefix("plugprobe_check_duration_seconds_count"));
    let labels: Vec<_> = counts.flat_map(|line| line.split(' ').next()).collect();
    assert_eq!(labels, [r#"{check="gpu.example.com"}"#]);
}
