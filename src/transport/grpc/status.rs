//! `grpc-status`, `grpc-message` and `grpc-timeout`.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::proto::RpcStatus;
use crate::text;

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
pub const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
pub const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
pub const ACCEPT_ENCODING: HeaderName = HeaderName::from_static("grpc-accept-encoding");
/// plugprobe's own trailer and HTTP header: why it answers with a failure, or lacks evidence.
pub const REASON: &str = "plugprobe-reason";

/// Even if every byte is escaped, the trailers stay under the 8 KiB that all clients take.
const HEADER_TEXT_LIMIT: usize = 2000;

impl RpcStatus {
    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let code = headers
            .get(STATUS)?
            .to_str()
            .ok()
            .and_then(|code| code.parse().ok());
        let message = headers
            .get(MESSAGE)
            .map(|text| text::percent_decode(text.as_bytes()));
        Some(Self::new(
            code.unwrap_or(Self::UNKNOWN),
            message.unwrap_or_default(),
        ))
    }

    /// What an HTTP answer that is not gRPC amounts to.
    pub fn from_http(status: StatusCode) -> Self {
        let code = match status.as_u16() {
            400 => Self::INTERNAL,
            401 => Self::UNAUTHENTICATED,
            403 => Self::PERMISSION_DENIED,
            404 => Self::UNIMPLEMENTED,
            429 | 502..=504 => Self::UNAVAILABLE,
            _ => Self::UNKNOWN,
        };
        Self::new(
            code,
            format!("the answer is HTTP status {}, not gRPC", status.as_u16()),
        )
    }

    pub fn write_to(&self, headers: &mut HeaderMap) {
        let code = match self.code {
            Self::OK => HeaderValue::from_static("0"),
            code => code.into(),
        };
        headers.insert(STATUS, code);
        if !self.message.is_empty() {
            headers.insert(MESSAGE, header_text(&self.message));
        }
    }
}

/// Any text as a header value, escaped as `grpc-message` is.
pub fn header_text(text: &str) -> HeaderValue {
    let line = text::one_line(text.trim(), HEADER_TEXT_LIMIT);
    let encoded = text::percent_encode(&line, |byte| matches!(byte, b' '..=b'~'));
    HeaderValue::try_from(encoded).unwrap_or(HeaderValue::from_static(""))
}

pub fn parse_timeout(value: &[u8]) -> Option<Duration> {
    let (unit, digits) = value.split_last()?;
    if !(1..=8).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let count = digits
        .iter()
        .fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    match unit {
        b'H' => Some(Duration::from_secs(count * 3600)),
        b'M' => Some(Duration::from_secs(count * 60)),
        b'S' => Some(Duration::from_secs(count)),
        b'm' => Some(Duration::from_millis(count)),
        b'u' => Some(Duration::from_micros(count)),
        b'n' => Some(Duration::from_nanos(count)),
        _ => None,
    }
}

pub fn format_timeout(timeout: Duration) -> String {
    const EIGHT_DIGITS: u64 = 99_999_999;
    match timeout.as_secs() {
        0..100 => format!("{}u", timeout.as_micros() as u64),
        100..100_000 => format!("{}m", timeout.as_millis() as u64),
        seconds => format!("{}S", seconds.min(EIGHT_DIGITS)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::tests::jumbles;

    #[test]
    fn a_status_survives_its_headers() {
        let status = RpcStatus::new(RpcStatus::UNAVAILABLE, "100% café");
        let mut headers = HeaderMap::new();
        status.write_to(&mut headers);
        assert_eq!(headers["grpc-message"], "100%25 caf%C3%A9");
        assert_eq!(status.code_name(), "Unavailable");
        assert_eq!(RpcStatus::from_headers(&headers), Some(status));
    }

    #[test]
    fn timeouts_have_one_to_eight_digits_and_a_unit() {
        assert_eq!(parse_timeout(b"2M"), Some(Duration::from_secs(120)));
        assert_eq!(
            parse_timeout(b"999948u"),
            Some(Duration::from_micros(999_948))
        );
        for bad in ["", "S", "5", "5s", "+5S", "123456789n"] {
            assert_eq!(parse_timeout(bad.as_bytes()), None, "{bad}");
        }
        for text in jumbles(&["9", "9999", "0", "H", "S", "u", "é"]) {
            if let Some(timeout) = parse_timeout(text.as_bytes()) {
                let again = parse_timeout(format_timeout(timeout).as_bytes());
                assert!(again.is_some_and(|again| again <= timeout), "{text}");
            }
        }
    }
}
