//! What is known of each socket on the node. It goes with the file, not with the path: a new file
//! at an old path starts with nothing known.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::check::plugin::{DEVICE, endpoint, names};
use crate::engine::need::{Directories, NodeListing};
use crate::engine::report::{KnownBy, Plugin};
use crate::proto::registration::PluginInfo;
use crate::sys::file::{FileIdentity, FileInfo};
use crate::text::one_line;
use crate::verdict::{Code, Failure};

/// A new socket has one second to say whose it is, which is what the kubelet allows GetInfo.
const TIME_TO_IDENTIFY: Duration = Duration::from_secs(1);
const NAME_LIMIT: usize = 128;

pub struct Sockets {
    directories: Rc<Directories>,
    /// Sorted by path.
    all: Vec<Socket>,
    last_listed: Option<Instant>,
    /// The last listing may have left some out.
    pub is_partial: bool,
    /// When a device plugin's socket last died, vanished or was replaced.
    pub device_plugin_lost: Option<Instant>,
    /// When one last vanished while the kubelet stayed. A kubelet that starts deletes them all.
    pub device_plugin_unlinked: Option<Instant>,
    /// The kubelet's own socket in `device-plugins`, which it makes anew when it starts.
    kubelet: Option<FileIdentity>,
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
    pub has_answered: bool,
    /// For how long it may have been dead before we first looked: its age at our first listing.
    /// Zero once it has answered us, and for a socket that was made later.
    unseen_age: Duration,
    /// When it first refused a connection. `None` while something listens on it.
    refused: Option<Instant>,
    /// When a call first found no socket at its path. `None` if the last call found one.
    missed: Option<Instant>,
}

/// One socket file, and what it is known as.
#[derive(Clone, PartialEq)]
pub struct Instance {
    /// As it answered GetInfo, or else as its socket's name gives it.
    pub plugin: Rc<Plugin>,
    pub file: FileIdentity,
    /// If not, it is in `device-plugins`.
    pub is_in_registry: bool,
}

/// How the first call on a socket has ended. A plugin in the registry answers with its info.
pub type FirstReply<'a> = Result<Option<&'a PluginInfo>, &'a Failure>;

impl Sockets {
    pub fn new(directories: Rc<Directories>) -> Self {
        Self {
            directories,
            all: Vec::new(),
            last_listed: None,
            is_partial: false,
            device_plugin_lost: None,
            device_plugin_unlinked: None,
            kubelet: None,
        }
    }

    /// Those that are plugins.
    pub fn iter(&self) -> impl Iterator<Item = &Socket> {
        self.all.iter().filter(|socket| !socket.is_endpoint)
    }

    /// Whether some device plugin that has not died could be the one that serves this resource.
    pub fn could_serve(&self, resource: &str) -> bool {
        self.iter().any(|socket| {
            socket.refused.is_none()
                && (!socket.instance.is_in_registry || *socket.name == *resource)
        })
    }

    /// This very file, if it is still there.
    pub fn find(&self, instance: &Instance) -> Option<&Socket> {
        let socket = self.all.get(self.index(&instance.plugin.socket).ok()?)?;
        (socket.instance.file == instance.file).then_some(socket)
    }

    /// Whether a call has found this socket gone, and there has been no listing since.
    pub fn has_just_gone(&self, instance: &Instance) -> bool {
        self.find(instance)
            .is_some_and(|socket| socket.missed >= self.last_listed)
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

    /// `file` is the one that was called, or `None` if there was none at that path. Says whether
    /// the reply has changed anything.
    pub fn handle_reply(
        &mut self,
        path: &Path,
        file: Option<FileIdentity>,
        reply: FirstReply<'_>,
        now: Instant,
    ) -> bool {
        let Ok(index) = self.index(path) else {
            return false;
        };
        // A partial listing cannot show that a socket is gone, but a look at its path does.
        if file.is_none() && self.is_partial {
            self.all.remove(index);
            return true;
        }
        let Some(socket) = self.all.get_mut(index) else {
            return false;
        };
        let is_missing = reply.is_err_and(|failure| failure.code == Code::Missing);
        socket.missed = is_missing.then_some(socket.missed.unwrap_or(now));
        if Some(socket.instance.file) != file {
            return false;
        }
        let was_alive = socket.is_alive();
        let has_changed = socket.handle_reply(reply, &self.directories, now);
        if was_alive && !socket.is_alive() && socket.instance.is_device_plugin() {
            self.device_plugin_lost = Some(now);
        }
        has_changed
    }

    pub fn handle_listing(&mut self, listing: &NodeListing, now: Instant) {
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
                    self.last_listed.is_some(),
                    now,
                )),
            }
        }
        self.last_listed = Some(now);
        self.is_partial = listing.gap().is_some();
        let mut device_plugins = listing.device_plugins.sockets.iter();
        let kubelet = device_plugins
            .find(|(path, _)| path.ends_with("kubelet.sock"))
            .map(|(_, file)| file.id.identity);
        let has_same_kubelet = std::mem::replace(&mut self.kubelet, kubelet) == kubelet;
        let mut is_listed = is_listed.into_iter();
        self.all.retain(|socket| {
            let is_kept = is_listed.next() == Some(true) || (self.is_partial && socket.is_alive());
            if !is_kept && socket.has_answered && socket.instance.is_device_plugin() {
                self.device_plugin_lost = Some(now);
                let is_replaced = new.iter().any(|new| new.name == socket.name);
                if has_same_kubelet && !is_replaced {
                    self.device_plugin_unlinked = Some(now);
                }
            }
            is_kept
        });
        for socket in new {
            let found = self.index(&socket.instance.plugin.socket);
            let (Ok(index) | Err(index)) = found;
            if found.is_ok() {
                self.all.remove(index);
            }
            self.all.insert(index, socket);
        }
    }

    /// The kubelet looks for plugins in the registry's folders too, and some drivers keep their
    /// service socket in one.
    pub fn mark_endpoints(&mut self) {
        let endpoints = self.all.iter().flat_map(|socket| &socket.endpoints);
        let indices: Vec<usize> = endpoints.filter_map(|path| self.index(path).ok()).collect();
        for index in indices {
            if let Some(socket) = self.all.get_mut(index) {
                socket.is_endpoint = !socket.has_answered;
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
            has_answered: false,
            refused: None,
            missed: None,
        }
    }

    /// Says whether that has changed anything.
    fn handle_reply(
        &mut self,
        reply: FirstReply<'_>,
        directories: &Directories,
        now: Instant,
    ) -> bool {
        let was_new = self.new_since.take().is_some();
        match reply {
            Err(failure) if failure.code == Code::Refused && self.refused.is_none() => {
                self.refused = Some(now);
                true
            }
            Err(_) => was_new,
            Ok(info) => {
                (self.has_answered, self.unseen_age) = (true, Duration::ZERO);
                let was_dead = self.refused.take().is_some();
                info.is_some_and(|info| self.identify(info, directories)) || was_new || was_dead
            }
        }
    }

    /// Says whether `info` is new.
    fn identify(&mut self, info: &PluginInfo, directories: &Directories) -> bool {
        let known = &self.instance.plugin;
        if known.has_answered() && *known.info == *info {
            return false;
        }
        self.endpoints = endpoint::local_paths(directories, &info.endpoint);
        (self.endpoints).retain(|path| path.starts_with(&directories.registry));
        let plugin = Plugin {
            socket: Rc::clone(&known.socket),
            info: Rc::new(info.clone()),
            known_by: KnownBy::Answer(Duration::ZERO),
            bound: None,
        };
        (self.name, self.instance.plugin) = (name_of(&plugin), Rc::new(plugin));
        true
    }

    /// It has answered, and has not refused a connection since.
    pub fn is_alive(&self) -> bool {
        self.has_answered && self.refused.is_none()
    }

    /// For how long nobody may have listened on it; `None` while somebody does.
    pub fn dead_for(&self, now: Instant) -> Option<Duration> {
        Some(self.unseen_age.saturating_add(now - self.refused?))
    }
}

impl Instance {
    /// Empty for a socket in the registry that has never answered.
    pub fn plugin_type(&self) -> &str {
        &self.plugin.info.r#type
    }

    pub fn is_device_plugin(&self) -> bool {
        self.plugin_type() == DEVICE
    }

    /// A socket that has never answered may be an instance of any plugin in the registry.
    pub fn may_share_type(&self, other: &Self) -> bool {
        self.plugin_type() == other.plugin_type()
            || (self.is_in_registry
                && other.is_in_registry
                && (self.plugin_type().is_empty() || other.plugin_type().is_empty()))
    }
}

fn name_of(plugin: &Plugin) -> Rc<str> {
    one_line(&names::of_plugin(plugin), NAME_LIMIT).into()
}
