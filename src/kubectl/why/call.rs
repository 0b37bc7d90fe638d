//! Judges an error that Kubernetes quotes from a call to a driver.

use super::finding::{Fault, Finding};

const STATUS: &str = "rpc error: code = ";
const TIMEOUT: &str = "context deadline exceeded";
/// The codes that fault the request or its credentials.
const REFUSALS: [&str; 7] = [
    "AlreadyExists",
    "FailedPrecondition",
    "InvalidArgument",
    "NotFound",
    "OutOfRange",
    "PermissionDenied",
    "Unauthenticated",
];

/// Whether the message holds the gRPC status, or the timeout, of a call to a driver.
///
/// A call to the API server can end in the same words. So they count only straight after Kubernetes' name for the
/// operation, and not after a step on its way, such as "failed to fetch token".
pub fn is_from_call(message: &str) -> bool {
    let before = message.split_once(STATUS).map(|(before, _)| before);
    let Some(before) = before.or(message.strip_suffix(TIMEOUT)) else {
        return false;
    };
    let before = before.trim_end_matches([':', ' ']);
    let step = before.rsplit(": ").next().unwrap_or_default();
    let operations = ["failed for volume \"", "volume with StorageClass \""];
    let endings = [
        "At failed",
        "Device failed",
        "ForBlock failed",
        " capability",
        "Allocate failed due to",
        "rpc failed with err",
    ];
    step.is_empty()
        || operations.iter().any(|words| step.contains(words)) && step.ends_with('"')
        || endings.iter().any(|words| step.ends_with(words))
}

/// `who` is `its driver` or the like. `subject` is what the user has given it settings in, such as `volume`.
pub fn judge_error(who: &str, subject: Option<&str>, message: &str) -> Finding {
    let (code, words) = message
        .split_once(STATUS)
        .and_then(|(_, status)| status.split_once(" desc = "))
        .unwrap_or(("", message));
    // A driver that gives up on its own backend uses the same code, but other words.
    let is_timeout = words.ends_with(TIMEOUT)
        && (words.starts_with("context") || code.is_empty() && is_from_call(message))
        || words.starts_with("stream terminated by RST_STREAM");
    if is_timeout {
        let summary = format!("{who} does not answer in time");
        return Finding {
            quote: Some(message.into()),
            ..Finding::new(Fault::Plugin, "hung", summary)
                .cause("the call timed out: the driver hangs, or waits for its backend")
        };
    }
    if REFUSALS.contains(&code) {
        let summary = format!("{who} answers, and refuses the request");
        return Finding::new(Fault::Unknown, "request-refused", summary).cause(format!(
            "{code}: {words} (the request may be wrong, and not the driver)"
        ));
    }
    // Drivers also pass on a user's mistake as Internal or Unknown.
    let summary = match subject.filter(|_| code != "Unavailable") {
        Some(subject) => {
            format!("{who} gives an error, though the cause may be the {subject}'s own settings")
        }
        None => format!("{who} gives an error"),
    };
    Finding::new(Fault::Plugin, "driver-error", summary).cause(match code {
        "" => words.into(),
        _ => format!("{code}: {words}"),
    })
}

/// An error of a provisioner or an attacher. `code` takes the place of `driver-error`.
pub fn judge_controller_error(who: &str, code: &'static str, message: &str) -> Finding {
    if !is_from_call(message) {
        // Such as a Secret that is missing, or an API server that does not answer.
        let summary = format!("{who} fails, and not with an answer from the driver");
        return Finding::new(Fault::Unknown, code, summary).cause(message);
    }
    let mut finding = judge_error(who, Some("volume"), message);
    if finding.code == "driver-error" {
        finding.code = code;
    }
    finding
}
