//! Reads a request's body.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;

/// A reset reads as the end; the reply notices it.
pub fn next_chunk(body: &mut RecvStream, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
    let chunk = ready!(body.poll_data(context)).and_then(Result::ok);
    Poll::Ready(chunk.filter(|chunk| body.flow_control().release_capacity(chunk.len()).is_ok()))
}
