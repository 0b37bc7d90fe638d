//! Warning Events, posted one at a time and at most once.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::api::{Arrival, Client, Request, escape};
use crate::model::text;
use crate::sys::{EventLoop, Task};

const QUEUE_LIMIT: usize = 100;
const POST_LIMIT: Duration = Duration::from_secs(10);
/// The API server refuses a note of over 1,024 bytes, and an instance of over 128.
const NOTE_LIMIT: usize = 1000;
const INSTANCE_LIMIT: usize = 110;

pub struct Events {
    client: Client,
    pub task: Task,
    queue: VecDeque<Request>,
    /// The status of the post in flight; 0 until it has one.
    status: Option<u16>,
    last_complaint: String,
}

/// A Service's health port could not be opened.
pub struct BindFailure<'a> {
    pub service: &'a str,
    pub uid: &'a str,
    pub node: &'a str,
    pub note: &'a str,
}

impl Events {
    pub fn new(client: Client, task: Task) -> Self {
        Self {
            client,
            task,
            queue: VecDeque::new(),
            status: None,
            last_complaint: String::new(),
        }
    }

    /// The log has the failure too, so a full queue loses nothing for good.
    pub fn post(&mut self, failure: &BindFailure<'_>, time: SystemTime) {
        if self.queue.len() < QUEUE_LIMIT {
            self.queue.push_back(request(failure, time));
            self.task.wake();
        }
    }

    pub fn advance(&mut self, event_loop: &mut EventLoop) {
        if self.status.is_none()
            && let Some(request) = self.queue.pop_front()
        {
            self.client.start(request, event_loop.now());
            self.status = Some(0);
        }
        for arrival in self.client.advance(event_loop, &self.task) {
            match arrival {
                Arrival::Head { status, .. } => self.status = Some(status),
                Arrival::Body(_) => {}
                Arrival::End(ending) => {
                    self.task.wake();
                    let complaint = match (self.status.take().unwrap_or(0), ending) {
                        (200..=299, _) => String::new(),
                        (403, _) => "no permission (HTTP 403); grant create on events in the group events.k8s.io".into(),
                        (_, Err(failure)) => failure.to_string(),
                        (status, Ok(())) => format!("HTTP {status}"),
                    };
                    if !complaint.is_empty() && complaint != self.last_complaint {
                        log::warn!("cannot post an Event: {complaint}");
                    }
                    self.last_complaint = complaint;
                }
            }
        }
        self.task.wake_at(self.client.deadline());
    }
}

fn request(failure: &BindFailure<'_>, time: SystemTime) -> Request {
    let (namespace, name) = failure.service.split_once('/').unwrap_or_default();
    let nanos = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos();
    let event = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": format!("{name}.{nanos:x}"), "namespace": namespace},
        "eventTime": humantime::format_rfc3339_micros(time).to_string(),
        "type": "Warning",
        "reason": "FailedToStartServiceHealthcheck",
        "action": "Listen",
        "reportingController": "plugprobe",
        "reportingInstance": text::one_line(&format!("plugprobe-{}", failure.node), INSTANCE_LIMIT),
        "regarding": {"apiVersion": "v1", "kind": "Service", "namespace": namespace, "name": name, "uid": failure.uid},
        "note": text::one_line(failure.note, NOTE_LIMIT),
    });
    Request {
        method: http::Method::POST,
        target: format!(
            "/apis/events.k8s.io/v1/namespaces/{}/events",
            escape(namespace)
        ),
        accept: "application/json",
        body: Some(("application/json", event.to_string())),
        timeout: POST_LIMIT,
    }
}
