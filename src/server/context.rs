//! What the server lends a connection while it advances.

use std::time::Instant;

use super::backend::Backend;
use super::limits::{Capacity, Load};
use crate::sys::{EventLoop, Task};

pub struct ServerContext<'a> {
    pub backend: &'a mut Backend,
    pub event_loop: &'a EventLoop,
    pub task: &'a Task,
    pub load: &'a mut Load,
    pub capacity: Capacity,
    /// The index of the listener that took the connection.
    pub listener: usize,
    pub now: Instant,
}
