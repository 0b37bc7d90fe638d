//! Poll, wake-ups, timers, signals, files and the log. Nothing else reads the clock.

mod event_loop;
pub mod file;
pub mod logging;
mod signals;
mod task;

pub use event_loop::{EventLoop, Source, earliest};
pub use signals::Signals;
pub use task::{Task, Token};
