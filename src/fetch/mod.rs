//! Gets the facts that the engine asks for, from calls, files and directories. It gives no verdict.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::engine::need::{Fetch, FetchEvent, FetchEvents, Need, TypedNeed};
use crate::sys::{EventLoop, Task, Token};

mod exchange;
mod files;
mod get;
mod pool;
mod reading;
pub mod tally;

use exchange::Exchange;
use pool::Pool;
use reading::Readings;

const MOMENT: Duration = Duration::from_millis(10);
/// The most calls in flight that are younger than a time. Each holds 32 KiB of buffers, so this
/// keeps memory low among many plugins. Older calls do not count, so hung ones hold up no others.
const YOUNG_LIMITS: [(usize, Duration); 2] = [(24, MOMENT), (96, Duration::from_millis(250))];
/// The most calls of low priority that are in flight.
const LOW_PRIORITY_LIMIT: usize = 128;

pub struct Fetcher {
    /// What has become of the fetches. Take these after each `start` and `advance`.
    pub events: FetchEvents,
    /// For the queue.
    task: Task,
    /// Calls that have not begun, with those of low priority last.
    queue: VecDeque<Fetch>,
    /// Listings that wait for a file descriptor.
    unlisted: Vec<Fetch>,
    exchanges: Vec<Exchange>,
    pool: Pool,
    readings: Readings,
}

impl Fetcher {
    pub fn new(event_loop: &mut EventLoop) -> Self {
        Self {
            events: Vec::new(),
            task: event_loop.task(),
            queue: VecDeque::new(),
            unlisted: Vec::new(),
            exchanges: Vec::new(),
            pool: Pool::default(),
            readings: Readings::new(event_loop.task()),
        }
    }

    pub fn start(&mut self, fetch: Fetch, now: Instant) {
        let fetched = match &*fetch.need {
            Need::SocketAt(need) => Some(need.fetched(files::socket(&need.0))),
            Need::FileAt(need) => Some(need.fetched(files::any_file(&need.0))),
            Need::Registry(need) => files::list(&need.0, None).map(|found| need.fetched(found)),
            Need::Matches(need) => {
                files::list(&need.0, Some(&need.1)).map(|found| need.fetched(found))
            }
            Need::AllSockets(need) => files::list_node(&need.0).map(|found| need.fetched(found)),
            Need::ReplyTo(_) => {
                self.task.wake();
                let index = match is_low_priority(&fetch) {
                    true => self.queue.len(),
                    false => self
                        .queue
                        .partition_point(|queued| !is_low_priority(queued)),
                };
                return self.queue.insert(index, fetch);
            }
            _ => return self.readings.add(fetch),
        };
        match fetched {
            Some(fetched) => self.events.push((fetch, FetchEvent::Ended(fetched))),
            None => {
                self.task.wake_at(Some(now + MOMENT));
                self.unlisted.push(fetch);
            }
        }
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
    pub fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        if token == self.task.token() {
            self.begin_calls(event_loop);
            for fetch in std::mem::take(&mut self.unlisted) {
                self.start(fetch, event_loop.now());
            }
        } else if let Some(index) =
            (self.exchanges.iter()).position(|exchange| exchange.token() == token)
        {
            let exchange = self.exchanges.swap_remove(index);
            (self.exchanges).extend(exchange.advance(&mut self.pool, &mut self.events, event_loop));
            self.resume_queue();
        } else {
            return self.pool.advance(token, event_loop)
                || self
                    .readings
                    .advance(token, &mut self.events, event_loop.now());
        }
        true
    }

    fn resume_queue(&self) {
        if !self.queue.is_empty() {
            self.task.yield_turn();
        }
    }

    fn begin_calls(&mut self, event_loop: &mut EventLoop) {
        let now = event_loop.now();
        let room_under = |(limit, age): (usize, Duration)| {
            let young = self.exchanges.iter().filter(|own| now < own.began + age);
            limit.saturating_sub(young.count())
        };
        let room = YOUNG_LIMITS.map(room_under).into_iter().min().unwrap_or(0);
        let low_priority = self
            .exchanges
            .iter()
            .filter(|exchange| is_low_priority(&exchange.fetch));
        let mut low_priority = low_priority.count();
        for _ in 0..room {
            // When a call ends, it wakes the queue again.
            let has_room =
                |fetch: &Fetch| !is_low_priority(fetch) || low_priority < LOW_PRIORITY_LIMIT;
            if !self.queue.front().is_some_and(has_room) {
                return;
            }
            let Some(fetch) = self.queue.pop_front() else {
                return;
            };
            let exchange = Exchange::new(fetch, &mut self.pool, event_loop);
            match exchange.advance(&mut self.pool, &mut self.events, event_loop) {
                Some(exchange) => {
                    low_priority += usize::from(is_low_priority(&exchange.fetch));
                    self.exchanges.push(exchange);
                }
                None => self.resume_queue(),
            }
        }
        self.task.wake_at(self.queue.front().map(|_| now + MOMENT));
    }
}

fn is_low_priority(fetch: &Fetch) -> bool {
    fetch.need.policy().is_low_priority
}
