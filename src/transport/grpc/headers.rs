//! The headers that both ends of a call have in common.

pub const CONTENT_TYPE: &str = "application/grpc";
pub const USER_AGENT: &str = concat!("plugprobe/", env!("CARGO_PKG_VERSION"));

/// The most header bytes taken from any peer. h2 derives its CONTINUATION limit from this.
pub const HEADER_LIMIT: u32 = 16 * 1024;

pub fn is_grpc(headers: &http::HeaderMap) -> bool {
    let content_type = headers.get(http::header::CONTENT_TYPE);
    let suffix =
        content_type.and_then(|value| value.as_bytes().strip_prefix(CONTENT_TYPE.as_bytes()));
    matches!(suffix, Some([] | [b'+' | b';', ..]))
}
