//! `http://HOST:PORT/PATH`: GET gives 200 to 399.

use super::{Call, Check, Manner, Node, OneCall, Request};
use crate::model::Address;

/// It has no options, so commas belong to the URL.
pub fn build(text: &str, _: &Node) -> Result<Box<dyn Check>, String> {
    let url = text
        .strip_prefix("//")
        .ok_or("an HTTP check is http://HOST:PORT/PATH")?;
    let url = url.split('#').next().unwrap_or(url);
    let path_start = url.find(['/', '?']).unwrap_or(url.len());
    let (authority, path) = url.split_at(path_start);
    if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the URL's path must be ASCII with no spaces; write others as %XX".into());
    }
    let path = if path.starts_with('/') {
        path.into()
    } else {
        format!("/{path}")
    };
    let call = Call {
        address: Address::parse_tcp(authority, Some(80))?,
        request: Request::Get { path },
        manner: Manner::Fresh,
    };
    Ok(Box::new(OneCall {
        call,
        judge: |_, reply| reply.map(drop),
    }))
}
