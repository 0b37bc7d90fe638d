//! Poll, wake-ups, timers, signals, files and the log. Nothing else reads the clock.

mod event_loop;
pub mod file;
pub mod host;
pub mod logging;
mod ready;
mod signals;
pub mod socket_table;
mod task;

pub use event_loop::{EventLoop, Source, earliest};
pub use ready::is_ready;
pub use signals::Signals;
pub use task::{Task, Token};
