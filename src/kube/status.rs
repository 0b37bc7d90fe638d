//! The API server's errors.

use std::time::Duration;

use serde::Deserialize;

use crate::objects::json::{Keep, kept, parse};
use crate::text::excerpt;
use crate::verdict::{Code, Failure};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiStatus {
    pub code: u16,
    pub reason: String,
    pub message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[serde(deserialize_with = "kept")]
    causes: Vec<Cause>,
    retry_after_seconds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
}

impl Keep for Cause {
    fn is_kept(&self) -> bool {
        self.reason == "ResourceVersionTooLarge"
    }
}

impl ApiStatus {
    /// A proxy, or priority and fairness, may send any body.
    pub fn of_response(code: u16, body: &[u8]) -> Self {
        Self {
            code,
            ..parse(body).unwrap_or_default()
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.details.retry_after_seconds?;
        Some(Duration::from_secs(seconds.into()))
    }

    /// The server has not reached the version that was asked for, as after etcd was restored.
    pub fn is_version_too_large(&self) -> bool {
        !self.details.causes.is_empty()
    }

    /// `action` follows "when", and `right` follows "grant".
    pub fn failure(&self, action: &str, right: &str) -> Failure {
        let (code, message) = (self.code, excerpt(&self.message));
        match code {
            401 => Failure::new(
                Code::Denied,
                "the API server does not accept the token (HTTP 401); check the token file",
            ),
            403 => Failure::new(
                Code::Denied,
                format!("no permission (HTTP 403); grant {right}: {message}"),
            ),
            _ => Failure::new(
                Code::RpcError,
                format!("HTTP {code} when {action}: {message}"),
            ),
        }
    }
}
