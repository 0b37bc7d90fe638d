//! Runs the node's machines on the loop, and carries their requests.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::watch::{Follower, NodeWatch, REQUESTERS};
use crate::kube::ApiServer;
use crate::kube::pacing::seed;
use crate::kube::unary::Unary;
use crate::monitor::{Job, Monitor};
use crate::server::page::PageSource;
use crate::sys::{EventLoop, Task, Token, file};

struct Running {
    follower: Follower,
    /// One for each of the [`REQUESTERS`], or none if the objects come from a file.
    carriers: Vec<Unary>,
    task: Task,
}

impl NodeWatch {
    /// Returns the job, and what it adds to `/metrics`.
    pub fn start(
        self,
        server: Option<&Rc<ApiServer>>,
        monitor: &mut Monitor,
        event_loop: &mut EventLoop,
    ) -> (Box<dyn Job>, Option<Box<dyn PageSource>>) {
        let task = event_loop.task();
        self.view.booted.set(boot_time(event_loop.now()));
        let follower = self.follow_checks(
            monitor,
            server.and(Some(task.waker())),
            seed(),
            event_loop.now(),
        );
        let pages = follower
            .condition
            .clone()
            .map(|writer| Box::new(writer) as Box<dyn PageSource>);
        let carriers = server.map(|server| REQUESTERS.map(|_| Unary::new(server, event_loop)));
        let mut running = Running {
            follower,
            carriers: carriers.into_iter().flatten().collect(),
            task,
        };
        running.take_turn(monitor, event_loop);
        (Box::new(running), pages)
    }
}

impl Job for Running {
    fn advance(&mut self, token: Token, monitor: &mut Monitor, event_loop: &mut EventLoop) {
        if token == self.task.token()
            || self.carriers.iter().any(|carrier| carrier.token() == token)
        {
            self.take_turn(monitor, event_loop);
        } else {
            // Any other token may start checks, which read the date from the view.
            self.follower
                .view
                .set_date(event_loop.wall_time(), event_loop.now());
        }
    }

    fn handle_objects(&mut self, monitor: &mut Monitor, event_loop: &mut EventLoop) {
        self.take_turn(monitor, event_loop);
    }
}

impl Running {
    fn take_turn(&mut self, monitor: &mut Monitor, event_loop: &mut EventLoop) {
        // Checks that are cut short at a shutdown say nothing about the node.
        if monitor.is_stopping() {
            return self.carriers.clear();
        }
        self.follower
            .view
            .set_date(event_loop.wall_time(), event_loop.now());
        self.follower.follow(monitor, event_loop.now());
        for (kind, carrier) in REQUESTERS.into_iter().zip(&mut self.carriers) {
            self.follower
                .carry_requests(kind, &mut |machine| carrier.advance(machine, event_loop));
        }
        self.follower.publish(monitor);
    }
}

/// A container sees the host's uptime.
fn boot_time(now: Instant) -> Option<Instant> {
    let uptime = file::read_small("/proc/uptime".as_ref()).ok()?;
    let (seconds, _) = str::from_utf8(&uptime).ok()?.split_once('.')?;
    now.checked_sub(Duration::from_secs(seconds.parse().ok()?))
}
