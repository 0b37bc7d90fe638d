//! One HTTP/1.1 GET, read as far as the kubelet reads one.

use std::task::Poll;
use std::time::{Duration, Instant};

use crate::engine::call::{Get, Reply};
use crate::sys::{EventLoop, Task};
use crate::text::percent_decode;
use crate::transport::grpc::{USER_AGENT, status};
use crate::transport::http_client::{Exchange, OutgoingRequest, Part};
use crate::transport::net::{LOAD_TLS, Stream, Tls};
use crate::verdict::{Code, Failure};

const BODY_LIMIT: usize = 10 * 1024;
/// The body of a bad status only adds to the reason, so it is not waited for long.
const EXPLANATION_WAIT: Duration = Duration::from_millis(250);

pub struct Getting {
    exchange: Exchange,
    reply: Reply,
    /// From this status on, the body only explains a failure.
    bad_from: u16,
    pub deadline: Option<Instant>,
}

/// Reads the CA file for each call, so that a new one counts at once.
pub fn tls(get: &Get) -> Result<Option<Tls>, Failure> {
    let Some((load, options)) = LOAD_TLS.zip(get.tls.as_ref()) else {
        return Ok(None);
    };
    let tls = load(options).map_err(|cause| distrust(Code::BadFile, &cause))?;
    Ok(Some(tls))
}

/// Whom we trust is our own set-up, which no restart of the server changes.
fn distrust(code: Code, cause: &str) -> Failure {
    Failure::advisory(code, cause).with("; give its CA with ca=FILE, or use insecure=true")
}

impl Getting {
    pub fn new(stream: Stream, get: &Get) -> Self {
        let mut headers = vec![("Host", get.host.as_str())];
        let mut defaults = vec![("User-Agent", USER_AGENT), ("Accept", "*/*")];
        for (name, value) in &get.headers {
            let count = defaults.len();
            defaults.retain(|(default, _)| !default.eq_ignore_ascii_case(name));
            // An empty value takes a default away.
            if count == defaults.len() || !value.is_empty() {
                headers.push((name, value));
            }
        }
        headers.append(&mut defaults);
        let request = OutgoingRequest {
            method: "GET",
            target: &get.path,
            headers: &headers,
            body: &[],
        };
        Self {
            exchange: Exchange::new(stream, &request),
            reply: Reply::default(),
            bad_from: if get.wants_any_body { u16::MAX } else { 400 },
            deadline: None,
        }
    }

    pub fn advance(&mut self, event_loop: &EventLoop, task: &Task) -> Poll<Result<Reply, Failure>> {
        let (mut parts, now) = (Vec::new(), event_loop.now());
        let outcome = self.exchange.advance(&mut parts, event_loop, task);
        let Reply {
            message,
            http,
            reason,
            ..
        } = &mut self.reply;
        for part in parts {
            match part {
                Part::Head(head) => {
                    http.status = head.status;
                    http.location = head.header("location").unwrap_or_default().into();
                    let sent = head.header(status::REASON).unwrap_or_default();
                    *reason = percent_decode(sent.as_bytes());
                    self.deadline =
                        (head.status >= self.bad_from).then_some(now + EXPLANATION_WAIT);
                }
                Part::Body(bytes) => message.extend_from_slice(&bytes),
            }
        }
        match outcome {
            _ if message.len() >= BODY_LIMIT => message.truncate(BODY_LIMIT),
            Poll::Pending if self.deadline.is_none_or(|time| now < time) => return Poll::Pending,
            Poll::Ready(Err(cause))
                if LOAD_TLS.is_some() && self.exchange.stream.has_refused_certificate() =>
            {
                Err(distrust(Code::Protocol, &cause))?
            }
            Poll::Ready(Err(cause)) if http.status == 0 => {
                Err(Failure::new(Code::Protocol, cause))?
            }
            Poll::Ready(Err(cause)) => http.fault = Some(cause + " before the body's end"),
            _ => {}
        }
        Poll::Ready(Ok(std::mem::take(&mut self.reply)))
    }
}
