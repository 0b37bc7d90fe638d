//! What is known of each socket on the node. It goes with the file, not with the path: a new file
//! at an old path starts with nothing known.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::inventory::Inventory;
use crate::check::discovered::Instance;
use crate::check::plugin::{DEVICE, endpoint, names, pods};
use crate::engine::call::{Call, Reply};
use crate::engine::need::{
    AllSockets, Directories, Fetched, Need, NodeListing, ReplyTo, TypedNeed,
};
use crate::engine::report::{KnownBy, Plugin};
use crate::proto::registration::{GET_INFO, PluginInfo};
use crate::sys::file::{FileId, FileInfo};
use crate::text::one_line;
use crate::verdict::{Code, Failure};

/// A new socket has one second to say whose it is, as the kubelet allows GetInfo.
const TIME_TO_IDENTIFY: Duration = Duration::from_secs(1);
const NAME_LIMIT: usize = 128;

pub struct Sockets {
    directories: Rc<Directories>,
    /// Sorted by path.
    all: Vec<Socket>,
    last_listing: Option<Instant>,
    /// The one before that. A socket that has just gone was last seen then.
    pub previous_listing: Option<Instant>,
    /// The last listing may have left some out.
    is_partial: bool,
}

pub struct Socket {
    pub instance: Instance,
    /// The plugin's name.
    pub name: Rc<str>,
    /// It serves the calls of a plugin that has another socket to register by. So it is no plugin.
    pub is_endpoint: bool,
    /// The paths in the registry at which this plugin's endpoint may lie.
    endpoints: Vec<Rc<Path>>,
    /// When it was first listed. `None` once a call to it has ended, in any way.
    new_since: Option<Instant>,
    /// For how long it may have been dead before we first looked: its age at our first listing.
    /// Zero once it has answered us, and for a socket that was made later.
    unseen_age: Duration,
    /// `None` while something listens on it.
    refusals: Option<Refusals>,
}

#[derive(Clone, Copy)]
struct Refusals {
    first: Instant,
    last: Instant,
}

impl Sockets {
    pub fn new(directories: Rc<Directories>) -> Self {
        Self {
            directories,
            all: Vec::new(),
            last_listing: None,
            previous_listing: None,
            is_partial: false,
        }
    }

    /// Those that are plugins.
    pub fn iter(&self) -> impl Iterator<Item = &Socket> {
        self.all.iter().filter(|socket| !socket.is_endpoint)
    }

    /// How many sockets in `device-plugins` have not refused us.
    pub fn device_plugin_count(&self) -> usize {
        let is_live = |own: &&Socket| !own.instance.is_in_registry && own.refusals.is_none();
        self.all.iter().filter(is_live).count()
    }

    /// This very file, if it is still there.
    pub fn find(&self, instance: &Instance) -> Option<&Socket> {
        let socket = self.all.get(self.index(&instance.plugin.socket).ok()?)?;
        (socket.instance.file == instance.file).then_some(socket)
    }

    fn index(&self, path: &Path) -> Result<usize, usize> {
        let order = |socket: &Socket| {
            socket
                .instance
                .plugin
                .socket
                .as_os_str()
                .cmp(path.as_os_str())
        };
        self.all.binary_search_by(order)
    }

    /// Says whether that has changed anything. A listing that has failed changes nothing.
    pub fn handle_fetched(&mut self, need: &Need, fetched: &Fetched, now: Instant) -> bool {
        let index = need.socket().and_then(|path| self.index(path).ok());
        match (need, index) {
            (Need::AllSockets(_), _) => (fetched.clone().and_then(AllSockets::read))
                .is_ok_and(|listing| self.handle_listing(&listing, now)),
            (Need::ReplyTo(ReplyTo(call, Some(file))), Some(index)) => {
                let reply = fetched.clone().and_then(ReplyTo::read);
                (self.all.get_mut(index)).is_some_and(|socket| {
                    socket.handle_reply(call, *file, reply, &self.directories, now)
                })
            }
            // A partial listing cannot show that a socket is gone, but a look at its path does.
            (Need::SocketAt(_), Some(index)) if self.is_partial && fetched.is_err() => {
                self.all.remove(index);
                true
            }
            _ => false,
        }
    }

    fn handle_listing(&mut self, listing: &NodeListing, now: Instant) -> bool {
        let mut is_listed = vec![false; self.all.len()];
        let mut new = Vec::new();
        for (is_in_registry, path, file) in listing.plugin_sockets() {
            let is_same = |index: &usize| {
                (self.all.get(*index)).is_some_and(|known| known.instance.file == file.id.identity)
            };
            match self
                .index(path)
                .ok()
                .filter(is_same)
                .and_then(|index| is_listed.get_mut(index))
            {
                Some(is_listed) => *is_listed = true,
                None => new.push(Socket::new(
                    path,
                    file,
                    is_in_registry,
                    self.last_listing.is_some(),
                    now,
                )),
            }
        }
        self.previous_listing = self.last_listing.replace(now);
        self.is_partial = listing.gap().is_some();
        let (count, mut is_listed) = (self.all.len(), is_listed.into_iter());
        self.all.retain(|socket| {
            is_listed.next() == Some(true) || (self.is_partial && socket.is_alive())
        });
        let has_changed = count != self.all.len() || !new.is_empty();
        for socket in new {
            let found = self.index(&socket.instance.plugin.socket);
            let (Ok(index) | Err(index)) = found;
            if found.is_ok() {
                self.all.remove(index);
            }
            self.all.insert(index, socket);
        }
        has_changed
    }

    /// The kubelet looks for plugins in the registry's folders too, and some drivers keep their
    /// service socket in one.
    pub fn mark_endpoints(&mut self) {
        let endpoints = self.all.iter().flat_map(|socket| &socket.endpoints);
        let indices: Vec<usize> = endpoints.filter_map(|path| self.index(path).ok()).collect();
        for index in indices {
            if let Some(socket) = self.all.get_mut(index) {
                socket.is_endpoint = !socket.is_identified();
            }
        }
    }

    /// Until when some new socket in the registry may still say whose it is.
    pub fn identifying_until(&self) -> Option<Instant> {
        let registered = self.iter().filter(|socket| socket.instance.is_in_registry);
        Some(registered.filter_map(|socket| socket.new_since).max()? + TIME_TO_IDENTIFY)
    }
}

impl Socket {
    fn new(
        path: &Rc<Path>,
        file: &FileInfo,
        is_in_registry: bool,
        has_listed_before: bool,
        now: Instant,
    ) -> Self {
        let plugin = names::guess(path, if is_in_registry { "" } else { DEVICE });
        Self {
            name: name_of(&plugin),
            instance: Instance {
                plugin: Rc::new(plugin),
                file: file.id.identity,
                is_in_registry,
            },
            is_endpoint: false,
            endpoints: Vec::new(),
            new_since: Some(now),
            unseen_age: if has_listed_before {
                Duration::ZERO
            } else {
                file.age
            },
            refusals: None,
        }
    }

    /// Says whether that has changed anything.
    fn handle_reply(
        &mut self,
        call: &Call,
        file: FileId,
        reply: Result<Rc<Reply>, Failure>,
        directories: &Directories,
        now: Instant,
    ) -> bool {
        if file.identity != self.instance.file {
            return false;
        }
        let was_new = self.new_since.take().is_some();
        match reply {
            Err(failure) if failure.code == Code::Refused => {
                let first = self.refusals.map_or(now, |refusals| refusals.first);
                self.refusals = Some(Refusals { first, last: now });
                true
            }
            Err(_) => was_new,
            Ok(reply) => {
                self.unseen_age = Duration::ZERO;
                let was_dead = self.refusals.take().is_some();
                let info = (call.method() == GET_INFO).then(|| reply.decode(call).ok());
                let has_new_info =
                    (info.flatten()).is_some_and(|info| self.identify(info, directories));
                was_new || was_dead || has_new_info
            }
        }
    }

    /// Says whether `info` is new.
    fn identify(&mut self, info: PluginInfo, directories: &Directories) -> bool {
        let known = &self.instance.plugin;
        if self.is_identified() && *known.info == info {
            return false;
        }
        self.endpoints = endpoint::local_paths(directories, &info.endpoint);
        (self.endpoints).retain(|path| path.starts_with(&directories.registry));
        let plugin = Plugin {
            socket: Rc::clone(&known.socket),
            info: Rc::new(info),
            known_by: KnownBy::Answer(Duration::ZERO),
            bound: None,
        };
        (self.name, self.instance.plugin) = (name_of(&plugin), Rc::new(plugin));
        true
    }

    pub fn is_identified(&self) -> bool {
        self.instance.plugin.has_answered()
    }

    fn is_alive(&self) -> bool {
        self.new_since.is_none() && self.refusals.is_none()
    }

    /// Whether nobody has listened on it for longer than `forget`. The time runs from the first
    /// refusal, so a plugin that dies under our eyes always fails at least once. A socket whose pod
    /// is still here is no leftover.
    pub fn is_leftover(&self, forget: Duration, inventory: &Inventory) -> bool {
        let Some(Refusals { first, last }) = self.refusals else {
            return false;
        };
        // The process before us has seen it die, so its age says nothing of when that was.
        let unseen = match inventory.was_failing(&self.name) {
            true => Duration::ZERO,
            false => self.unseen_age,
        };
        let pods = inventory.pods();
        unseen.saturating_add(last - first) > forget
            && (pods.is_empty() || pods::owner(pods, &self.instance.plugin).is_none())
    }
}

fn name_of(plugin: &Plugin) -> Rc<str> {
    one_line(&names::of_plugin(plugin), NAME_LIMIT).into()
}
