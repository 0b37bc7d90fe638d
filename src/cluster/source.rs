//! Where objects come from: carries each store's requests, or reads the file.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::rc::Rc;

use super::api::{ApiServer, Arrival, Client};
use super::file::ObjectsFile;
use super::reflector::Reflector;
use super::store::Store;
use crate::sys::{EventLoop, Task, Token, earliest};

pub enum Origin {
    Api(Rc<ApiServer>),
    File(PathBuf),
}

pub enum Source {
    /// With a feed for each store.
    Api(Vec<Feed>),
    File(Box<ObjectsFile>),
}

/// A reflector and the client that carries its requests.
pub struct Feed {
    reflector: Reflector,
    client: Client,
    task: Task,
    is_started: bool,
}

/// Differs from node to node and from call to call.
pub fn seed() -> u64 {
    RandomState::new().hash_one(())
}

impl Source {
    pub fn new(
        origin: &Origin,
        stores: &[Store],
        node: Option<String>,
        event_loop: &mut EventLoop,
    ) -> Self {
        let server = match origin {
            Origin::File(path) => {
                let file = ObjectsFile::new(path.clone(), node, event_loop.task());
                return Self::File(Box::new(file));
            }
            Origin::Api(server) => server,
        };
        let feed = |_| Feed {
            reflector: Reflector::new(seed(), event_loop.now()),
            client: Client::new(Rc::clone(server)),
            task: event_loop.task(),
            is_started: false,
        };
        Self::Api(stores.iter().map(feed).collect())
    }

    /// Begins to fill this store. Says whether that had not begun.
    pub fn start(&mut self, store: usize) -> bool {
        let Self::Api(feeds) = self else {
            return false;
        };
        let feed = feeds.get_mut(store).filter(|feed| !feed.is_started);
        feed.is_some_and(|feed| {
            feed.is_started = true;
            feed.task.wake();
            true
        })
    }

    /// Says whether the token was the source's.
    pub fn advance(
        &mut self,
        token: Token,
        stores: &mut [Store],
        event_loop: &mut EventLoop,
    ) -> bool {
        match self {
            Self::File(file) if file.task.token() == token => {
                file.advance(stores, event_loop.now())
            }
            Self::File(_) => return false,
            Self::Api(feeds) => {
                let mut pairs = feeds.iter_mut().zip(stores);
                match pairs.find(|(feed, _)| feed.task.token() == token) {
                    Some((feed, store)) => feed.advance(store, event_loop),
                    None => return false,
                }
            }
        }
        true
    }
}

impl Feed {
    fn advance(&mut self, store: &mut Store, event_loop: &mut EventLoop) {
        let (reflector, now) = (&mut self.reflector, event_loop.now());
        if let Some(request) = reflector.poll_request(store, now) {
            self.client.start(request, now);
        }
        let mut ending = None;
        for arrival in self.client.advance(event_loop, &self.task) {
            match arrival {
                _ if ending.is_some() => {}
                Arrival::Head {
                    status,
                    retry_after,
                } => reflector.handle_head(status, retry_after, now),
                Arrival::Body(bytes) => {
                    ending = reflector.handle_body(&bytes, store, now).err().map(Err);
                }
                Arrival::End(verdict) => ending = Some(verdict),
            }
        }
        if let Some(ending) = ending.or_else(|| reflector.handle_time(store, now).err().map(Err)) {
            if ending.is_err() {
                self.client.cancel();
            }
            reflector.handle_end(ending, &|message| self.client.redact(message), store, now);
        }
        self.task
            .wake_at(earliest([reflector.deadline(), self.client.deadline()]));
    }
}
