//! The balancers' connections to the health ports, and their answers.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::table::Services;
use crate::sys::{EventLoop, Task, Token};
use crate::text::quoted;
use crate::transport::http_server::{Connection, PATIENCE, Response};
use crate::transport::net::Stream;

/// A new connection has this long to ask, before a newer one may take its place.
const NEWCOMER_HOLD: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Pool(BTreeMap<Token, Caller>);

struct Caller {
    http: Connection,
    task: Task,
    service: Rc<str>,
    /// From when it may be closed to make room.
    expendable_from: Instant,
}

impl Pool {
    /// Closes the connection that has been idle longest, or says when there will be one.
    pub fn make_room(&mut self, capacity: usize, now: Instant) -> Result<(), Instant> {
        if self.0.len() < capacity {
            return Ok(());
        }
        let times = self.0.iter();
        match (times.map(|(token, caller)| (caller.expendable_from, *token))).min() {
            Some((time, _)) if now < time => return Err(time),
            Some((_, token)) => _ = self.0.remove(&token),
            None => {}
        }
        Ok(())
    }

    pub fn admit(&mut self, socket: OwnedFd, service: &Rc<str>, event_loop: &mut EventLoop) {
        let (task, now) = (event_loop.task(), event_loop.now());
        if let Ok(stream) = Stream::accepted(socket, event_loop, &task) {
            task.wake_at(Some(now + PATIENCE));
            let caller = Caller {
                http: Connection::new(stream, Vec::new(), now + PATIENCE),
                task,
                service: Rc::clone(service),
                expendable_from: now + NEWCOMER_HOLD,
            };
            self.0.insert(caller.task.token(), caller);
        }
    }

    pub fn close(&mut self, service: &str) {
        self.0.retain(|_, caller| *caller.service != *service);
    }

    /// Says whether the token was a connection's.
    pub fn advance(
        &mut self,
        token: Token,
        services: &Services,
        is_proxy_healthy: bool,
        event_loop: &EventLoop,
    ) -> bool {
        let Some(caller) = self.0.get_mut(&token) else {
            return false;
        };
        if (caller.advance(services, is_proxy_healthy, event_loop)).is_none() {
            self.0.remove(&token);
        }
        true
    }
}

impl Caller {
    /// Returns `None` once the connection is over.
    fn advance(
        &mut self,
        services: &Services,
        is_proxy_healthy: bool,
        event_loop: &EventLoop,
    ) -> Option<()> {
        let now = event_loop.now();
        if self.http.read(&self.task, now)?.is_some() {
            let count = services.local_endpoints(&self.service, self.http.stream.is_peer_ipv6())?;
            let response = response(&self.service, count, is_proxy_healthy, event_loop);
            self.http.respond(&response, false, now);
            self.expendable_from = now;
        }
        self.http.write(&self.task, event_loop)?;
        self.task.wake_at(self.http.deadline());
        Some(())
    }
}

/// kube-proxy's answer to any request on a Service's health port, byte for byte.
fn response(service: &str, count: usize, is_healthy: bool, event_loop: &EventLoop) -> Response {
    let (namespace, name) = service.split_once('/').unwrap_or_default();
    let (namespace, name) = (quoted(namespace), quoted(name));
    let body = format!(
        "{{\n\t\"service\": {{\n\t\t\"namespace\": {namespace},\n\t\t\"name\": {name}\n\t}},\n\
         \t\"localEndpoints\": {count},\n\t\"serviceProxyHealthy\": {is_healthy}\n}}"
    );
    let date = httpdate::fmt_http_date(event_loop.wall_time());
    Response {
        content_type: "application/json",
        more_headers: format!("X-Load-Balancing-Endpoint-Weight: {count}\r\nDate: {date}\r\n"),
        ..Response::health(count > 0 && is_healthy, body)
    }
}
