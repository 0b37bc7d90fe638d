//! The routes, bodies and metrics of the CSI livenessprobe, when plugprobe stands in for it.

use std::time::{Duration, Instant, SystemTime};

use super::metrics::{self, Page};
use crate::duration::seconds;
use crate::engine::RunReport;
use crate::engine::report::KnownBy;
use crate::text::label;
use crate::transport::http_server::Response;
use crate::unix_time::since_epoch;
use crate::verdict::{Code, Failure};

/// In milliseconds.
const BUCKETS: [u64; 13] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 15_000, 25_000, 50_000, 120_000, 300_000, 600_000,
];
/// gRPC has 17 codes, but a driver can send any number.
const SERIES_LIMIT: usize = 32;
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub struct Livenessprobe {
    /// For one request, with all its tries.
    pub timeout: Duration,
    /// The index of the listener that serves metrics, and their path there.
    metrics: Option<(usize, String)>,
    pub started: SystemTime,
    series: Vec<Series>,
}

struct Series {
    labels: String,
    buckets: [u64; BUCKETS.len()],
    count: u64,
    sum: Duration,
}

impl Livenessprobe {
    pub fn new(timeout: Duration, metrics: Option<(usize, String)>) -> Self {
        Self {
            timeout,
            metrics,
            started: SystemTime::UNIX_EPOCH,
            series: Vec::new(),
        }
    }

    /// `None` for `/healthz`, which needs a verdict. Any method will do.
    pub fn route(&self, listener: usize, path: &str) -> Option<Response> {
        let is_metrics = |(index, own): &(usize, String)| {
            *index == listener && (path == own || (own.ends_with('/') && path.starts_with(own)))
        };
        match path {
            "/healthz" if listener == 0 => None,
            _ if self.metrics.as_ref().is_some_and(is_metrics) => Some(Response {
                content_type: metrics::CONTENT_TYPE,
                ..Response::health(true, self.render())
            }),
            _ => Some(Response::text("404 Not Found", "404 page not found\n")),
        }
    }

    /// A driver that is not there is dialled until the time is up, so a quick restart fails nothing.
    /// One that is just going can still take a connection, and then drops it.
    pub fn next_try(run: &RunReport, deadline: Instant, now: Instant) -> Option<Instant> {
        let is_absent = (run.failure())
            .is_some_and(|failure| is_unreachable(failure) || failure.code == Code::Protocol);
        Some(now + REDIAL_PAUSE).filter(|time| is_absent && *time + REDIAL_PAUSE < deadline)
    }

    pub fn respond(&mut self, run: &RunReport) -> Response {
        let (code, error) = match run.failure() {
            None => ("OK".into(), None),
            Some(failure) if is_unreachable(failure) => {
                (String::new(), Some("context deadline exceeded".into()))
            }
            Some(failure) if failure.code == Code::NotReady => (
                "OK".into(),
                Some("driver responded but is not ready".into()),
            ),
            Some(failure) => {
                let (code, text) = grpc_status(failure);
                let error = format!("rpc error: code = {code} desc = {text}");
                (code, Some(error))
            }
        };
        if let Some(plugin) = run.report.plugin.as_ref().filter(|_| !code.is_empty()) {
            if let (true, KnownBy::Answer(took)) = (self.series.is_empty(), plugin.known_by) {
                self.observe("unknown-driver", "OK", "GetPluginInfo", took);
            }
            self.observe(&plugin.info.name, &code, "Probe", run.took());
        }
        match error {
            None => Response::health(true, "ok"),
            Some::<String>(error) => Response::text("500 Internal Server Error", error),
        }
    }

    fn observe(&mut self, driver: &str, code: &str, method: &str, took: Duration) {
        let (driver, code) = (label(driver), label(code));
        let labels = format!(
            "driver_name={driver},grpc_status_code={code},method_name=\"/csi.v1.Identity/{method}\""
        );
        let index = self
            .series
            .iter()
            .position(|series| series.labels == labels);
        let index = index.unwrap_or(self.series.len());
        if index == self.series.len() && index < SERIES_LIMIT {
            self.series.push(Series {
                labels,
                buckets: [0; BUCKETS.len()],
                count: 0,
                sum: Duration::ZERO,
            });
        }
        if let Some(series) = self.series.get_mut(index) {
            for (count, bound) in series.buckets.iter_mut().zip(&BUCKETS) {
                *count += u64::from(took <= Duration::from_millis(*bound));
            }
            series.count += 1;
            series.sum = series.sum.saturating_add(took);
        }
    }

    fn render(&self) -> String {
        let mut page = Page::default();
        page.family(
            "csi_sidecar_operations_seconds",
            "histogram",
            "How long calls to the CSI driver took.",
        );
        for series in &self.series {
            page.histogram(
                &series.labels,
                &BUCKETS,
                &series.buckets,
                series.count,
                series.sum,
            );
        }
        page.family(
            "process_start_time_seconds",
            "gauge",
            "When this process started, in Unix time.",
        );
        page.text + "process_start_time_seconds " + &seconds(since_epoch(self.started)) + "\n"
    }
}

fn is_unreachable(failure: &Failure) -> bool {
    matches!(
        failure.code,
        Code::Missing | Code::NotASocket | Code::Refused | Code::Denied
    )
}

/// The name of the code and the message that grpc-go would have given.
fn grpc_status(failure: &Failure) -> (String, &str) {
    match (&failure.rpc_status, failure.code) {
        (Some(status), _) => (status.code_name(), &status.message),
        (None, Code::Timeout) => ("DeadlineExceeded".into(), "context deadline exceeded"),
        (None, _) => ("Unavailable".into(), failure.text()),
    }
}
