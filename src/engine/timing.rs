//! The engine's spans of time.

use std::time::Duration;

/// An ask joins a run that is younger than this, and otherwise gets its own. So it bounds the age
/// of an answer's evidence. A run that is stuck also looks at its sockets again this often.
pub const FRESH: Duration = Duration::from_millis(100);
/// A run that has taken this long counts as stuck.
pub const STUCK: Duration = Duration::from_secs(1);
/// Being this late for a timer means that the process was stopped or throttled.
pub const PAUSE: Duration = Duration::from_millis(200);
