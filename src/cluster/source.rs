//! Where objects come from, and whether they still do.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::rc::Rc;

use super::api::{ApiServer, Arrival, Client};
use super::events::Events;
use super::file::ObjectsFile;
use super::reflector::Reflector;
use super::store::Store;
use crate::model::reason::Verdict;
use crate::sys::{EventLoop, Task, Token, earliest};

pub enum Origin {
    Api(ApiServer),
    File(PathBuf),
}

pub enum Source {
    /// With a feed for each store.
    Api(Vec<Feed>, Box<Events>),
    File(Box<ObjectsFile>),
}

/// A reflector and the client that carries its requests.
pub struct Feed {
    reflector: Reflector,
    client: Client,
    task: Task,
}

impl Source {
    pub fn start(
        origin: Origin,
        stores: &[Store],
        event_loop: &mut EventLoop,
    ) -> Result<Self, String> {
        let server = match origin {
            Origin::File(path) => {
                return Ok(Self::File(Box::new(ObjectsFile::new(
                    path,
                    event_loop.task(),
                ))));
            }
            Origin::Api(server) => Rc::new(server),
        };
        // A CA file that cannot be used is better said now than at each attempt.
        server
            .secrets
            .as_ref()
            .map(|secrets| super::tls::load(&secrets.tls))
            .transpose()?;
        let feed = |_| {
            let (task, seed) = (event_loop.task(), RandomState::new().hash_one(()));
            task.wake();
            Feed {
                reflector: Reflector::new(seed, event_loop.now()),
                client: Client::new(Rc::clone(&server)),
                task,
            }
        };
        let feeds = stores.iter().map(feed).collect();
        Ok(Self::Api(
            feeds,
            Box::new(Events::new(Client::new(server), event_loop.task())),
        ))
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
            Self::Api(_, events) if events.task.token() == token => events.advance(event_loop),
            Self::Api(feeds, _) => match feeds
                .iter_mut()
                .zip(stores)
                .find(|(feed, _)| feed.task.token() == token)
            {
                Some((feed, store)) => feed.advance(store, event_loop),
                None => return false,
            },
        }
        true
    }

    /// How each part is doing; `None` for one that has yet to find out.
    pub fn conditions(&self) -> Vec<&Option<Verdict>> {
        match self {
            Self::File(file) => vec![&file.condition],
            Self::Api(feeds, _) => feeds.iter().map(|feed| &feed.reflector.condition).collect(),
        }
    }

    pub fn has_listed(&self) -> bool {
        match self {
            Self::File(file) => file.has_listed,
            Self::Api(feeds, _) => feeds.iter().all(|feed| feed.reflector.has_listed),
        }
    }
}

impl Feed {
    fn advance(&mut self, store: &mut Store, event_loop: &mut EventLoop) {
        let now = event_loop.now();
        if let Some(request) = self.reflector.poll_request(store, now) {
            self.client.start(request, now);
        }
        for arrival in self.client.advance(event_loop, &self.task) {
            let ending = match arrival {
                Arrival::Head {
                    status,
                    retry_after,
                } => {
                    self.reflector.handle_head(status, retry_after);
                    continue;
                }
                Arrival::Body(bytes) => match self.reflector.handle_body(&bytes, store) {
                    Ok(()) if !self.reflector.is_refused() => continue,
                    ending => {
                        self.client.cancel();
                        ending
                    }
                },
                Arrival::End(ending) => ending,
            };
            self.reflector
                .handle_end(ending, &|message| self.client.redact(message), store, now);
            break;
        }
        self.task.wake_at(earliest([
            self.reflector.deadline(),
            self.client.deadline(),
        ]));
    }
}
