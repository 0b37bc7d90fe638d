//! What a call on an old connection has to show beside its reply.
//!
//! Such a connection can go on answering when the plugin takes no new one, and can be dead while
//! the plugin is well. So its reply counts only with a greeting on a new connection, and its silence
//! only while it answers a ping. In any doubt, the call is made again on a new connection.

use std::path::Path;
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::engine::FRESH;
use crate::model::check::SLOW;
use crate::sys::{EventLoop, Task};
use crate::transport::grpc::Channel;
use crate::transport::net::Knock;

/// For the answer to a ping.
const PONG_PATIENCE: Duration = Duration::from_millis(400);

pub struct Audit {
    knock: Knock,
    step: Step,
    /// When the step's time is up.
    pub deadline: Option<Instant>,
}

#[derive(PartialEq)]
enum Step {
    Calling,
    Pinging,
    /// The connection lives, so the call takes as long as it would on any.
    Waiting,
    Answered,
}

impl Audit {
    pub fn begin(path: &Path, kept: &Channel, now: Instant) -> Option<Self> {
        Some(Self {
            knock: Knock::new(path, kept.stream())?,
            step: Step::Calling,
            deadline: Some(now + SLOW),
        })
    }

    /// While the reply has not come: whether it is still worth waiting for on `channel`.
    pub fn is_alive(
        &mut self,
        channel: &mut Channel,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> bool {
        let now = event_loop.now();
        let is_due = self.deadline.is_some_and(|deadline| deadline <= now);
        if is_due || self.step != Step::Calling {
            // A knock that is left open holds up a grpc-go server that wants to stop.
            let _ = self.knock.poll(event_loop, task);
        }
        match self.step {
            Step::Calling if is_due => {
                channel.ping(event_loop, task);
                (self.step, self.deadline) = (Step::Pinging, Some(now + PONG_PATIENCE));
            }
            Step::Pinging if !channel.is_silent_since_ping() => {
                (self.step, self.deadline) = (Step::Waiting, None);
            }
            Step::Pinging => return !is_due,
            _ => {}
        }
        true
    }

    /// Once the reply has come: whether it counts. It is not held back until it is stale.
    pub fn poll_verdict(&mut self, event_loop: &mut EventLoop, task: &Task) -> Poll<bool> {
        let now = event_loop.now();
        if std::mem::replace(&mut self.step, Step::Answered) != Step::Answered {
            self.deadline = Some(now + FRESH);
        }
        match self.knock.poll(event_loop, task) {
            Poll::Pending if self.deadline.is_some_and(|deadline| deadline <= now) => {
                Poll::Ready(false)
            }
            outcome => outcome,
        }
    }
}
