//! Events, posted one at a time and at a steady rate. Pure.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use super::client::{ApiRequest, escape};
use super::pacing::{BackOff, RateLimit};
use super::unary::{Requester, Response};
use crate::text;
use crate::unix_time::since_epoch;
use crate::verdict::Failure;

const QUEUE_LIMIT: usize = 10_000;
const POST_PAUSE: Duration = Duration::from_millis(50);
const POST_LIMIT: Duration = Duration::from_secs(10);
const ATTEMPTS: u8 = 10;
/// The API server refuses a note of over 1,024 bytes, and an instance of over 128.
const NOTE_LIMIT: usize = 1000;
const INSTANCE_LIMIT: usize = 110;

pub struct Event {
    /// A Service's `NAMESPACE/NAME`, or a Node's name.
    pub object: Box<str>,
    pub uid: Box<str>,
    pub is_warning: bool,
    pub reason: &'static str,
    pub action: &'static str,
    pub note: Box<str>,
}

pub struct Events {
    instance: String,
    queue: VecDeque<(Event, SystemTime)>,
    /// Of the first in the queue.
    attempts: u8,
    retry_at: Instant,
    rate: RateLimit,
    back_off: BackOff,
    last_complaint: Option<Failure>,
}

impl Events {
    pub fn new(node: &str, seed: u64, now: Instant) -> Self {
        Self {
            instance: text::one_line(&format!("plugprobe-{node}"), INSTANCE_LIMIT),
            queue: VecDeque::new(),
            attempts: 0,
            retry_at: now,
            rate: RateLimit::new(POST_PAUSE, 10, now),
            back_off: BackOff::new(seed),
            last_complaint: None,
        }
    }

    /// The log says the same, so a full queue loses nothing for good.
    pub fn post(&mut self, event: Event, time: SystemTime) {
        // The time is in its name, which must differ from the last one's.
        let last = self.queue.back().map(|(_, last)| *last);
        let time = last.map_or(time, |last| time.max(last + Duration::from_nanos(1)));
        if self.queue.len() < QUEUE_LIMIT {
            self.queue.push_back((event, time));
        }
    }

    fn request(&self, event: &Event, time: SystemTime) -> ApiRequest {
        let (kind, namespace, name) = match event.object.split_once('/') {
            Some((namespace, name)) => ("Service", Some(namespace), name),
            None => ("Node", None, &*event.object),
        };
        let home = namespace.unwrap_or("default");
        // A name has at most 253 bytes, and each of its parts ends in a letter or a digit.
        let stem = name.get(..230).unwrap_or(name).trim_end_matches(['.', '-']);
        let body = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{stem}.{:x}", since_epoch(time).as_nanos()), "namespace": home},
            "eventTime": humantime::format_rfc3339_micros(time).to_string(),
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "action": event.action,
            "reportingController": "plugprobe",
            "reportingInstance": self.instance,
            "regarding": {"apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": event.uid},
            "note": text::one_line(&event.note, NOTE_LIMIT),
        });
        ApiRequest {
            method: http::Method::POST,
            target: format!("/apis/events.k8s.io/v1/namespaces/{}/events", escape(home)),
            accept: "application/json",
            body: Some(("application/json", body.to_string())),
            timeout: POST_LIMIT,
        }
    }
}

impl Requester for Events {
    fn poll_request(&mut self, now: Instant) -> Option<ApiRequest> {
        self.deadline(now).filter(|time| *time <= now)?;
        self.rate.take(now);
        self.attempts += 1;
        let (event, time) = self.queue.front()?;
        Some(self.request(event, *time))
    }

    fn handle_response(&mut self, response: Response, now: Instant) {
        // A conflict means that an earlier attempt did arrive.
        let error = response.err().filter(|error| error.code() != 409);
        let right = "create on events in the group events.k8s.io";
        let complaint = error.as_ref().map(|error| error.failure("posting", right));
        if let Some(failure) = &complaint
            && (self.last_complaint.as_ref()).is_none_or(|last| last.code != failure.code)
        {
            log::warn!("cannot post an Event: {failure}");
        }
        self.last_complaint = complaint;
        let passing = error.filter(|error| matches!(error.code(), 0 | 401 | 429 | 500..));
        match &passing {
            Some(error) => self.retry_at = self.back_off.next(error.retry_after(), now),
            None => self.back_off.reset(),
        }
        if passing.is_none() || self.attempts >= ATTEMPTS {
            self.queue.pop_front();
            self.attempts = 0;
        }
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        (!self.queue.is_empty()).then(|| self.rate.next(now).max(self.retry_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::status::ApiStatus;
    use crate::kube::unary::Error;

    /// Answers each post with the next status, and then with 201. Gives each one's time and name.
    fn drain(count: usize, statuses: &[u16]) -> Vec<(Duration, String)> {
        let start = Instant::now();
        let (mut events, mut now, mut posts) = (Events::new("n1", 7, start), start, Vec::new());
        for _ in 0..count {
            let event = Event {
                object: "shop/web".into(),
                uid: "uid".into(),
                is_warning: true,
                reason: "Reason",
                action: "Listen",
                note: "note".into(),
            };
            events.post(event, SystemTime::UNIX_EPOCH);
        }
        while let Some(time) = events.deadline(now) {
            now = time;
            let (_, body) = events.poll_request(now).unwrap().body.unwrap();
            let event: serde_json::Value = serde_json::from_str(&body).unwrap();
            let refuse = |code: &u16| Err(Error::Refused(ApiStatus::of_response(*code, b""), None));
            events.handle_response(statuses.get(posts.len()).map_or(Ok(vec![]), refuse), now);
            posts.push((now - start, event["metadata"]["name"].to_string()));
        }
        posts
    }

    #[test]
    fn each_of_many_is_posted_once_at_twenty_a_second() {
        let posts = drain(250, &[]);
        let names: std::collections::BTreeSet<_> = posts.iter().map(|(_, name)| name).collect();
        assert_eq!((posts.len(), names.len()), (250, 250));
        assert_eq!(posts[249].0, POST_PAUSE * 240);
    }

    #[test]
    fn only_trouble_that_may_pass_is_tried_again_and_under_the_same_name() {
        let posts = drain(1, &[429, 503, 409]);
        assert_eq!(posts.len(), 3);
        assert!(posts.iter().all(|(_, name)| *name == posts[0].1));
        assert!(posts[2].0 >= Duration::from_millis(2400));
        assert_eq!(drain(2, &[403]).len(), 2);
        assert_eq!(drain(1, &[500; 20]).len(), 10);
    }
}
