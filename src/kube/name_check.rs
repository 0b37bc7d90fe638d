//! Asks once whether a Node has our name. With a wrong name, the node would just look empty.

use std::time::{Duration, Instant};

use super::client::{ApiRequest, escape};
use super::pacing::BackOff;
use super::unary::{Requester, Response};
use crate::text::quoted;

pub struct NameCheck {
    name: String,
    due: Option<Instant>,
    back_off: BackOff,
}

impl NameCheck {
    pub fn new(name: String, seed: u64, now: Instant) -> Self {
        Self {
            name,
            due: Some(now),
            back_off: BackOff::new(seed),
        }
    }
}

impl Requester for NameCheck {
    fn poll_request(&mut self, now: Instant) -> Option<ApiRequest> {
        self.due.take_if(|due| *due <= now)?;
        Some(ApiRequest {
            method: http::Method::GET,
            target: format!("/api/v1/nodes/{}?resourceVersion=0", escape(&self.name)),
            accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            body: None,
            timeout: Duration::from_secs(10),
        })
    }

    fn handle_response(&mut self, response: Response, now: Instant) {
        let Err(error) = response else { return };
        match error.code() {
            404 => warn_of_unknown_name(&self.name),
            0 | 429 | 500.. => self.due = Some(self.back_off.next(error.retry_after(), now)),
            // The right to get nodes is optional.
            code => log::debug!("cannot tell whether the node's name is right: HTTP {code}"),
        }
    }

    fn deadline(&self, _: Instant) -> Option<Instant> {
        self.due
    }
}

pub fn warn_of_unknown_name(name: &str) {
    log::warn!("{}", describe_unknown_name(name));
}

pub fn describe_unknown_name(name: &str) -> String {
    let name = quoted(name);
    format!("no Node is named {name}; --node-name should be as kubectl get nodes shows it")
}
