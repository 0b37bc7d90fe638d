//! Work that goes on beside the checks, on the same loop.

use super::machine::Monitor;
use crate::sys::{EventLoop, Token};

pub trait Job {
    /// Called with each token that is not the engine's or the fetcher's. A job acts on its own.
    fn advance(&mut self, token: Token, monitor: &mut Monitor, event_loop: &mut EventLoop);

    /// Called when the API server's objects may have changed.
    #[cfg(feature = "cluster")]
    fn handle_objects(&mut self, _: &mut Monitor, _: &mut EventLoop) {}
}
