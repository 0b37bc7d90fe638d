//! Judges an error that Kubernetes quotes from a call to a driver.

use super::finding::{Fault, Finding};

/// Whether the message holds a gRPC status, or a call's timeout. Any other error arose before the driver was called.
pub fn is_from_call(message: &str) -> bool {
    message.contains("rpc error: code = ") || message.ends_with("context deadline exceeded")
}

/// `who` is `its driver` or the like.
pub fn judge_error(who: &str, message: &str) -> Finding {
    let status = message
        .split_once("rpc error: code = ")
        .map(|(_, status)| status);
    let (code, words) = status
        .and_then(|status| status.split_once(" desc = "))
        .unwrap_or(("", message));
    // A driver that gives up on its own backend uses the same code, but other words.
    let is_timeout = words.ends_with("context deadline exceeded")
        && (code.is_empty() || words.starts_with("context"))
        || words.starts_with("stream terminated by RST_STREAM");
    match code {
        _ if is_timeout => Finding::new(
            Fault::Plugin,
            "hung",
            format!("{who} does not answer in time"),
        )
        .cause("the call timed out: the driver hangs, or waits for its backend"),
        "InvalidArgument" | "NotFound" | "OutOfRange" => Finding::new(
            Fault::Unknown,
            "request-refused",
            format!("{who} answers, and refuses the request"),
        )
        .cause(format!(
            "{code}: {words} (the request may be wrong, and not the driver)"
        )),
        "" => Finding::new(
            Fault::Plugin,
            "driver-error",
            format!("{who} gives an error"),
        )
        .cause(words),
        _ => Finding::new(
            Fault::Plugin,
            "driver-error",
            format!("{who} gives an error"),
        )
        .cause(format!("{code}: {words}")),
    }
}
