//! A patch of our Node, and trying it again.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::kube::pacing::BackOff;
use crate::kube::unary::Error;
use crate::kube::{ApiRequest, describe_unknown_name, escape};
use crate::verdict::{Code, Failure};

const REQUEST_LIMIT: Duration = Duration::from_secs(10);

/// One of the two things that are written to the Node.
pub struct Write {
    /// Follows "cannot".
    pub purpose: &'static str,
    /// Empty, or a slash and its name.
    pub subresource: &'static str,
    pub content_type: &'static str,
}

pub struct Patcher {
    write: &'static Write,
    node: String,
    /// No patch may be sent before this.
    pub retry_at: Instant,
    pub back_off: BackOff,
    /// Of the last patch.
    pub failure: Option<Failure>,
}

impl Patcher {
    pub fn new(write: &'static Write, node: &str, seed: u64, now: Instant) -> Self {
        Self {
            write,
            node: node.into(),
            retry_at: now,
            back_off: BackOff::new(seed),
            failure: None,
        }
    }

    pub fn request(&self, patch: &Value) -> ApiRequest {
        ApiRequest {
            method: http::Method::PATCH,
            target: format!(
                "/api/v1/nodes/{}{}",
                escape(&self.node),
                self.write.subresource
            ),
            accept: "application/json",
            body: Some((self.write.content_type, patch.to_string())),
            timeout: REQUEST_LIMIT,
        }
    }

    pub fn handle_success(&mut self) {
        self.back_off.reset();
        self.failure = None;
    }

    pub fn handle_error(&mut self, error: &Error, now: Instant) {
        let Write {
            purpose,
            subresource,
            ..
        } = self.write;
        self.retry_at = self.back_off.next(error.retry_after(), now);
        let right =
            format!("patch on nodes{subresource}, and see that no admission policy forbids it");
        let failure = match error.code() {
            404 => Failure::new(Code::Missing, describe_unknown_name(&self.node)),
            // A first conflict is routine: several controllers take their taints off a new node.
            409 | 422 if self.failure.is_none() => {
                self.failure = Some(Failure::new(Code::Busy, "another writer came first"));
                return;
            }
            _ => error.failure("patching the Node", &right),
        };
        if self
            .failure
            .replace(failure.clone())
            .is_none_or(|last| last.code != failure.code)
        {
            log::warn!("cannot {purpose} yet: {failure}");
        }
    }
}
