//! Gets the evidence that the engine asks for: calls, files and directories. It decides nothing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::engine::{Engine, Fetch};
use crate::model::evidence::{Need, Policy};
use crate::sys::{EventLoop, Task, Token};

mod exchange;
mod files;
mod get;
mod pool;
mod reading;

use exchange::Exchange;
use pool::Pool;
use reading::Readings;

/// So many calls are begun at once. One that has been silent for a moment no longer counts, so
/// memory stays low on a node with many plugins and a hung one holds up no other.
const BURST: usize = 24;
const MOMENT: Duration = Duration::from_millis(10);
/// Connections to sockets that may be anyone's.
const SEARCH_CONNECTIONS: usize = 128;

pub struct Fetcher {
    /// For the queue.
    task: Task,
    /// Calls that have not begun, with those of a search last.
    queue: VecDeque<Fetch>,
    /// Directories that wait for a descriptor. Our own shortage says nothing about a plugin.
    unlisted: Vec<Fetch>,
    exchanges: Vec<Exchange>,
    pool: Pool,
    readings: Readings,
}

impl Fetcher {
    pub fn new(event_loop: &mut EventLoop) -> Self {
        Self {
            task: event_loop.task(),
            queue: VecDeque::new(),
            unlisted: Vec::new(),
            exchanges: Vec::new(),
            pool: Pool::default(),
            readings: Readings::new(event_loop.task()),
        }
    }

    pub fn start(&mut self, fetch: Fetch, engine: &mut Engine, now: Instant) {
        let outcome = match &*fetch.need {
            Need::Socket(path) => files::socket(path),
            Need::File(path) => files::version(path),
            Need::Listing(path) => match files::list_sockets(path) {
                Some(outcome) => outcome,
                None => {
                    self.task.wake_at(Some(now + MOMENT));
                    return self.unlisted.push(fetch);
                }
            },
            Need::Call(..) => {
                self.task.wake();
                let place = match is_search(&fetch) {
                    true => self.queue.len(),
                    false => self.queue.partition_point(|queued| !is_search(queued)),
                };
                return self.queue.insert(place, fetch);
            }
            _ => return self.readings.add(fetch),
        };
        engine.handle_outcome(now, &fetch, outcome);
    }

    /// `ids` is in ascending order.
    pub fn abandon(&mut self, ids: &[u64]) {
        let is_wanted = |fetch: &Fetch| ids.binary_search(&fetch.id).is_err();
        self.queue.retain(is_wanted);
        self.unlisted.retain(is_wanted);
        self.exchanges.retain(|exchange| is_wanted(&exchange.fetch));
        self.readings.retain(&is_wanted);
        self.resume_queue();
    }

    /// Says whether the token was the fetcher's.
    pub fn advance(
        &mut self,
        token: Token,
        engine: &mut Engine,
        event_loop: &mut EventLoop,
    ) -> bool {
        if token == self.task.token() {
            self.begin_calls(engine, event_loop);
            for fetch in std::mem::take(&mut self.unlisted) {
                self.start(fetch, engine, event_loop.now());
            }
        } else if let Some(place) =
            (self.exchanges.iter()).position(|exchange| exchange.token() == token)
        {
            let exchange = self.exchanges.swap_remove(place);
            (self.exchanges).extend(exchange.advance(&mut self.pool, engine, event_loop));
            self.resume_queue();
        } else {
            return self.pool.advance(token, event_loop)
                || self.readings.advance(token, engine, event_loop.now());
        }
        true
    }

    fn resume_queue(&self) {
        if !self.queue.is_empty() {
            self.task.yield_turn();
        }
    }

    fn begin_calls(&mut self, engine: &mut Engine, event_loop: &mut EventLoop) {
        let now = event_loop.now();
        let young = self
            .exchanges
            .iter()
            .filter(|exchange| now < exchange.began + MOMENT);
        let searching = self
            .exchanges
            .iter()
            .filter(|exchange| is_search(&exchange.fetch));
        let (room, mut searching) = (BURST.saturating_sub(young.count()), searching.count());
        for _ in 0..room {
            // The end of a search's call wakes the queue again.
            let has_room = |fetch: &Fetch| !is_search(fetch) || searching < SEARCH_CONNECTIONS;
            if !self.queue.front().is_some_and(has_room) {
                return;
            }
            let Some(fetch) = self.queue.pop_front() else {
                return;
            };
            let exchange = Exchange::new(fetch, &mut self.pool, event_loop);
            match exchange.advance(&mut self.pool, engine, event_loop) {
                Some(exchange) => {
                    searching += usize::from(is_search(&exchange.fetch));
                    self.exchanges.push(exchange);
                }
                None => self.resume_queue(),
            }
        }
        self.task.wake_at(self.queue.front().map(|_| now + MOMENT));
    }
}

fn is_search(fetch: &Fetch) -> bool {
    matches!(&*fetch.need, Need::Call(call, _) if call.policy == Policy::Search)
}
