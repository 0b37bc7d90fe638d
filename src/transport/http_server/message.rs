//! HTTP/1.1 requests in, responses out. Pure.

use crate::transport::grpc::HEADER_LIMIT;

const BODY_LIMIT: usize = 4 * 1024;
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

#[derive(Debug, PartialEq)]
pub struct IncomingRequest {
    pub method: String,
    pub target: String,
    pub style: Style,
    pub user_agent: Vec<u8>,
    /// Of the head and the body, which is skipped.
    pub length: usize,
}

/// How a request wants its response.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    pub keep_alive: bool,
    pub is_head: bool,
    pub is_old: bool,
}

#[derive(Debug, PartialEq)]
pub struct Response {
    pub status: &'static str,
    pub content_type: &'static str,
    /// Whole lines.
    pub more_headers: String,
    pub body: String,
}

/// `None` until a whole request has come. An error is the last response on the connection.
pub fn parse(bytes: &[u8]) -> Result<Option<IncomingRequest>, Response> {
    let head = bytes.get(..HEADER_LIMIT as usize).unwrap_or(bytes);
    let mut headers =
        vec![httparse::EMPTY_HEADER; head.iter().filter(|byte| **byte == b'\n').count()];
    let mut request = httparse::Request::new(&mut headers);
    let head_length = match request.parse(head) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(_) if head.len() < HEADER_LIMIT as usize => return Ok(None),
        Ok(_) => {
            return Err(Response::text(
                "431 Request Header Fields Too Large",
                "the head is over 16 KiB\n",
            ));
        }
        Err(error) => return Err(Response::text("400 Bad Request", format!("{error}\n"))),
    };
    let is_old = request.version == Some(0);
    let (mut keep_alive, mut body_length) = (!is_old, None);
    for header in request.headers.iter() {
        let value = str::from_utf8(header.value).unwrap_or_default();
        let has = |token: &str| {
            value
                .split(',')
                .any(|given| given.trim_ascii().eq_ignore_ascii_case(token))
        };
        if header.name.eq_ignore_ascii_case("connection") {
            keep_alive = (keep_alive || has("keep-alive")) && !has("close");
        } else if header.name.eq_ignore_ascii_case("transfer-encoding") {
            return Err(Response::text(
                "411 Length Required",
                "a body must have a Content-Length\n",
            ));
        } else if header.name.eq_ignore_ascii_case("content-length") {
            let length = value
                .parse::<usize>()
                .ok()
                .filter(|length| body_length.is_none_or(|known| known == *length));
            body_length =
                Some(length.ok_or_else(|| {
                    Response::text("400 Bad Request", "invalid Content-Length\n")
                })?);
        }
    }
    let length = match body_length.unwrap_or(0) {
        body_length @ ..=BODY_LIMIT => head_length + body_length,
        _ => {
            return Err(Response::text(
                "413 Content Too Large",
                "the body is over 4 KiB\n",
            ));
        }
    };
    let (method, target) = (
        request.method.unwrap_or_default(),
        request.path.unwrap_or_default(),
    );
    let mut headers = request.headers.iter();
    let agent = headers.find(|header| header.name.eq_ignore_ascii_case("user-agent"));
    let style = Style {
        keep_alive,
        is_head: method == "HEAD",
        is_old,
    };
    Ok((bytes.len() >= length).then(|| IncomingRequest {
        method: method.into(),
        target: target.into(),
        style,
        user_agent: agent.map(|header| header.value.into()).unwrap_or_default(),
        length,
    }))
}

impl Response {
    pub fn text(status: &'static str, body: impl Into<String>) -> Self {
        Self {
            status,
            content_type: PLAIN_TEXT,
            more_headers: String::new(),
            body: body.into(),
        }
    }

    pub fn health(is_healthy: bool, body: impl Into<String>) -> Self {
        Self::text(
            if is_healthy {
                "200 OK"
            } else {
                "503 Service Unavailable"
            },
            body,
        )
    }

    /// In the order that Go's server writes, which Service health ports are held to.
    pub fn render(&self, style: Style, has_more: bool) -> Vec<u8> {
        let Self {
            status,
            content_type,
            more_headers,
            body,
        } = self;
        let connection = match (style.keep_alive, style.is_old) {
            (false, false) => "Connection: close\r\n",
            (true, true) => "Connection: keep-alive\r\n",
            _ => "",
        };
        let version = if style.is_old { "1.0" } else { "1.1" };
        let length = match (has_more, style.is_old) {
            (false, _) => format!("Content-Length: {}\r\n", body.len()),
            (true, false) => "Transfer-Encoding: chunked\r\n".into(),
            (true, true) => String::new(),
        };
        let body = match (style.is_head, has_more) {
            (true, _) => "",
            (false, true) => &chunk(body, style, true),
            (false, false) => body,
        };
        format!(
            "HTTP/{version} {status}\r\nContent-Type: {content_type}\r\nX-Content-Type-Options: nosniff\r\n\
             {more_headers}{length}{connection}\r\n{body}"
        )
        .into()
    }
}

/// One piece of a body whose length is not known ahead.
pub fn chunk(piece: &str, style: Style, has_more: bool) -> String {
    let end = if has_more { "" } else { "0\r\n\r\n" };
    match piece.len() {
        _ if style.is_old => piece.into(),
        0 => end.into(),
        length => format!("{length:x}\r\n{piece}\r\n{end}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_whole_only_with_its_body_however_it_is_cut() {
        let bytes = b"GET /livez HTTP/1.0\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nab";
        for cut in 0..bytes.len() {
            assert_eq!(parse(&bytes[..cut]), Ok(None), "{cut}");
        }
        let request = parse(&[&bytes[..], b"GET"].concat()).unwrap().unwrap();
        assert_eq!(
            (request.length, request.style.keep_alive),
            (bytes.len(), true)
        );
    }

    #[test]
    fn a_body_of_unclear_length_is_refused() {
        let status = |headers: &str| {
            parse(format!("GET / HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())
                .unwrap_err()
                .status
        };
        assert!(status("Content-Length: 1\r\nContent-Length: 2").starts_with("400"));
        assert!(status("Transfer-Encoding: chunked").starts_with("411"));
        assert!(status("Content-Length: 4097").starts_with("413"));
    }

    #[test]
    fn a_request_never_claims_more_than_was_sent() {
        let pieces = &[
            "GET / HTTP/1.1\r\n",
            "\r\n",
            "\n",
            "Content-Length: ",
            "1",
            "99999999999999999999",
            "é",
        ];
        for text in crate::text::tests::jumbles(pieces) {
            if let Ok(Some(request)) = parse(text.as_bytes()) {
                assert!((1..=text.len()).contains(&request.length), "{text:?}");
            }
        }
    }
}
