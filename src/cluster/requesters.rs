//! The machines that make single requests of the API server, and what passes between them.

use std::rc::Rc;
use std::time::{Instant, SystemTime};

use super::api::unary::{Requester, Unary};
use super::api::{ApiServer, Client};
use super::events::{Event, Events};
use super::node::{NameCheck, NodeWriter};
use super::source::seed;
use crate::sys::{EventLoop, Token};

pub struct Requesters {
    server: Rc<ApiServer>,
    node: String,
    events: Unary<Events>,
    pub writer: Option<Unary<NodeWriter>>,
    name_check: Option<Unary<NameCheck>>,
}

impl Requesters {
    pub fn new(
        server: Rc<ApiServer>,
        node: String,
        writer: Option<NodeWriter>,
        event_loop: &mut EventLoop,
    ) -> Self {
        let now = event_loop.now();
        let writer = writer.map(|writer| carry(writer, &server, event_loop));
        writer.iter().for_each(|writer| writer.task.wake());
        Self {
            events: carry(Events::new(&node, seed(), now), &server, event_loop),
            server,
            node,
            writer,
            name_check: None,
        }
    }

    /// Says whether the token was theirs.
    pub fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        if token == self.events.task.token() {
            self.events.advance(event_loop);
        } else if let Some(check) = woken(&mut self.name_check, token) {
            check.advance(event_loop);
        } else if let Some(writer) = woken(&mut self.writer, token) {
            writer.machine.date = event_loop.wall_time();
            writer.advance(event_loop);
            for event in std::mem::take(&mut writer.machine.events) {
                self.post(event, event_loop.wall_time());
            }
        } else {
            return false;
        }
        true
    }

    pub fn post(&mut self, event: Event, time: SystemTime) {
        self.events.machine.post(event, time);
        self.events.task.wake();
    }

    /// The checks' passes may be acted on up to `until`.
    pub fn set_recent(&mut self, until: Instant, now: Instant) {
        if let Some(writer) = &mut self.writer
            && writer.machine.set_recent(until, now)
        {
            writer.task.wake();
        }
    }

    pub fn check_name(&mut self, event_loop: &mut EventLoop) {
        let check = NameCheck::new(self.node.clone(), seed(), event_loop.now());
        let check = carry(check, &self.server, event_loop);
        check.task.wake();
        self.name_check = Some(check);
    }
}

fn carry<M: Requester>(machine: M, server: &Rc<ApiServer>, event_loop: &mut EventLoop) -> Unary<M> {
    Unary::new(machine, Client::new(Rc::clone(server)), event_loop.task())
}

fn woken<M>(unary: &mut Option<Unary<M>>, token: Token) -> Option<&mut Unary<M>> {
    unary.as_mut().filter(|unary| unary.task.token() == token)
}
