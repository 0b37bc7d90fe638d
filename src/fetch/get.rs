//! One HTTP/1.1 GET, read as far as the kubelet reads one.

use std::task::Poll;
use std::time::{Duration, Instant};

use crate::engine::call::{Get, Reply};
use crate::sys::{EventLoop, Task};
use crate::transport::grpc::USER_AGENT;
use crate::transport::http_client::{Exchange, OutgoingRequest, Part};
use crate::transport::net::{Stream, Tls, TlsOptions};
use crate::verdict::{Code, Failure};

const BODY_LIMIT: usize = 10 * 1024;
/// The body of a bad status only adds to the reason, so it is not waited for long.
const EXPLANATION_WAIT: Duration = Duration::from_millis(250);

pub struct Getting {
    exchange: Exchange,
    reply: Reply,
    pub deadline: Option<Instant>,
}

/// Like the kubelet, it takes any certificate.
pub fn tls(get: &Get) -> Result<Option<Tls>, Failure> {
    let Some((load, name)) = crate::transport::net::LOAD_TLS.zip(get.tls_name.as_ref()) else {
        return Ok(None);
    };
    let tls = load(&TlsOptions {
        skips_verification: true,
        server_name: name.clone(),
        is_http1: true,
        ..TlsOptions::default()
    });
    tls.map(Some)
        .map_err(|cause| Failure::new(Code::Protocol, cause))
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
            deadline: None,
        }
    }

    pub fn advance(&mut self, event_loop: &EventLoop, task: &Task) -> Poll<Result<Reply, Failure>> {
        let (mut parts, now) = (Vec::new(), event_loop.now());
        let outcome = self.exchange.advance(&mut parts, event_loop, task);
        let Reply { message, http, .. } = &mut self.reply;
        for part in parts {
            match part {
                Part::Head(head) => {
                    http.status = head.status;
                    http.location = head.header("location").unwrap_or_default().into();
                    self.deadline = (head.status >= 400).then_some(now + EXPLANATION_WAIT);
                }
                Part::Body(bytes) => message.extend_from_slice(&bytes),
            }
        }
        match outcome {
            _ if message.len() >= BODY_LIMIT => {}
            Poll::Pending if self.deadline.is_none_or(|time| now < time) => return Poll::Pending,
            Poll::Ready(Err(cause)) if http.status == 0 => {
                Err(Failure::new(Code::Protocol, cause))?
            }
            Poll::Ready(Err(cause)) => http.fault = Some(cause + " before the body's end"),
            _ => {}
        }
        Poll::Ready(Ok(std::mem::take(&mut self.reply)))
    }
}
