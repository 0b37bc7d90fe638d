//! `serve`: answer health requests until SIGTERM.

use std::time::Duration;

use super::{Outcome, Plan};
use crate::model::Address;
use crate::model::text;
use crate::server::{Backend, Server, Systemd};
use crate::sys::{EventLoop, Signals, Task};

/// After a signal, requests in flight get their answer within this.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
/// After the last answer, clients have this long to take it and hang up.
const FAREWELL: Duration = Duration::from_millis(300);

pub struct Serve {
    pub plan: Plan,
    pub listen: Vec<Address>,
    pub explain: bool,
    pub notify_socket: Option<String>,
    pub watchdog: Option<Duration>,
}

impl Serve {
    pub fn run(self) -> Outcome {
        let (mut event_loop, monitor) = self.plan.start()?;
        let task = event_loop.task();
        let signals = Signals::catch(&mut event_loop, &task)?;
        let mut server = Server::new(Backend::new(monitor, self.explain));
        let mut names = Vec::new();
        for address in &self.listen {
            names.push(server.listen(address, &mut event_loop)?);
        }
        names
            .iter()
            .for_each(|name| log::info!("listening on {name}"));
        if names.is_empty() {
            log::info!(
                "the health port is off (a negative port) and there is no --listen: nothing listens for health requests"
            );
        }
        let mut systemd = (self.notify_socket.as_deref())
            .map(|path| Systemd::new(path, self.watchdog, event_loop.task(), event_loop.now()))
            .transpose()
            .map_err(|error| format!("cannot use NOTIFY_SOCKET: {}", text::os_error(error)))?;

        while signals.received().is_none() {
            let token = event_loop.next()?;
            server.advance(token, &mut event_loop);
            if let Some(systemd) = &mut systemd {
                systemd.advance(token, &mut server.backend.monitor, event_loop.now());
            }
        }
        log::info!("shutting down");
        systemd.into_iter().for_each(Systemd::stop);
        wind_down(server, &mut event_loop, &task)
    }
}

fn wind_down(mut server: Server, event_loop: &mut EventLoop, task: &Task) -> Outcome {
    let cut_off = event_loop.now() + ANSWER_WITHIN;
    server.stop(cut_off);
    let mut leave = event_loop.now() + FAREWELL;
    while server.has_connections() && event_loop.now() < leave {
        let was_asked = server.backend.monitor.has_questions();
        task.wake_at(Some(if was_asked { cut_off + FAREWELL } else { leave }));
        server.advance(event_loop.next()?, event_loop);
        if was_asked || server.backend.monitor.has_questions() {
            leave = event_loop.now().min(cut_off) + FAREWELL;
        }
    }
    Ok(0)
}
