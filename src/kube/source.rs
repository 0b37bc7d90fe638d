//! Where objects come from: carries each store's requests, or reads the file.

use std::path::PathBuf;
use std::rc::Rc;

use super::client::{ApiServer, Arrival, Client};
use super::file::ObjectsFile;
use super::pacing::seed;
use super::reflector::Reflector;
use super::store::{AnyStore, Shared};
use crate::sys::{EventLoop, Task, Token, earliest};

pub enum Origin {
    Api(Rc<ApiServer>),
    File(PathBuf),
}

pub enum Source {
    Api(Vec<Feed>),
    File(Box<ObjectsFile>),
}

/// A store, its reflector, and the client that carries the reflector's requests.
pub struct Feed {
    store: Shared<AnyStore>,
    reflector: Reflector,
    client: Client,
    task: Task,
}

impl Source {
    /// `node` is our node's name, which a file is searched for.
    pub fn new(
        origin: &Origin,
        stores: &[Shared<AnyStore>],
        node: Option<String>,
        event_loop: &mut EventLoop,
    ) -> Self {
        let server = match origin {
            Origin::File(path) => {
                let file = ObjectsFile::new(path.clone(), stores.into(), node, event_loop.task());
                return Self::File(Box::new(file));
            }
            Origin::Api(server) => server,
        };
        let feed = |store: &Shared<AnyStore>| {
            let task = event_loop.task();
            task.wake();
            store.borrow_mut().source = Some(task.waker().clone());
            Feed {
                store: Rc::clone(store),
                reflector: Reflector::new(seed(), event_loop.now()),
                client: Client::new(Rc::clone(server)),
                task,
            }
        };
        Self::Api(stores.iter().map(feed).collect())
    }

    /// Says whether the token was the source's.
    pub fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        match self {
            Self::File(file) if file.task.token() == token => file.advance(event_loop.now()),
            Self::File(_) => return false,
            Self::Api(feeds) => match feeds.iter_mut().find(|feed| feed.task.token() == token) {
                Some(feed) => feed.advance(event_loop),
                None => return false,
            },
        }
        true
    }
}

impl Feed {
    fn advance(&mut self, event_loop: &mut EventLoop) {
        let store = &mut *self.store.borrow_mut();
        if !store.is_wanted() {
            return;
        }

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
