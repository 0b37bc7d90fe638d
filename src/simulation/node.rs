//! A node whose plugins and kubelet do as they are told. It answers fetches as `fetch/` would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use prost::Message;

use crate::check::plugin::{CSI, DEVICE, DRA};
use crate::engine::call::{Call, Reply};
use crate::engine::need::{
    Fetch, FetchEvent, Fetched, Listing, Need, NodeListing, Stage, TypedNeed,
};
use crate::engine::policy::Policy;
use crate::fetch::tally;
use crate::proto::ALLOCATABLE;
use crate::proto::dra::{
    ClaimEntry, NodeUnprepareResourceResponse, NodeUnprepareResourcesResponse,
};
use crate::proto::registration::{GET_INFO, PluginInfo};
use crate::sys::file::{FileId, FileIdentity, FileInfo};
use crate::sys::socket_table::SocketTable;
use crate::sys::socket_table::tests::{HEADING, connection, listener};
use crate::text::matches_pattern;
use crate::verdict::{Code, Failure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Healthy,
    /// GetInfo answers, and the service's calls wait.
    Busy,
    /// GetInfo answers, and the service's calls fail.
    Erring,
    /// Stopped: the kernel accepts, and nothing answers.
    Frozen,
    /// Its sockets are there, and nobody listens.
    Dead,
    Absent,
}

/// Where a plugin listens, and what it says of itself.
#[derive(Clone)]
pub struct FakePlugin {
    /// `None` for a plugin in `device-plugins`.
    pub registration: Option<String>,
    pub service: String,
    pub info: PluginInfo,
}

pub struct FakeSocket {
    pub id: FileId,
    pub made: Instant,
    pub mode: Mode,
    pub info: Option<PluginInfo>,
    /// The reply to any call but GetInfo and Unprepare.
    pub reply: Vec<u8>,
    /// To Unprepare; `None` while that waits for a lock.
    pub deep_reply: Option<Vec<u8>>,
    pub is_serial: bool,
    /// Takes the place of the node's.
    pub latency: Option<Duration>,
    /// The inode of the kubelet's connection to it.
    pub kubelet_connection: Option<u32>,
}

pub type NeedFilter = fn(&Need) -> bool;

pub struct FakeNode {
    pub now: Instant,
    pub random: fastrand::Rng,
    pub sockets: BTreeMap<PathBuf, FakeSocket>,
    /// Each call takes from the first to the second, in milliseconds.
    pub latency: (u64, u64),
    /// Why the registry cannot be read.
    pub registry_fault: Option<Code>,
    /// Listings leave out the sockets that match.
    pub unlisted: Option<&'static str>,
    /// This socket is unlinked in the middle of a turn, just before the first such need about it.
    pub unlinks_before: Option<(String, NeedFilter)>,
    /// The inode of the kubelet's listener; `None` while it is down.
    pub kubelet: Option<u32>,
    pub kubelet_version: Option<u32>,
    /// Further rows of the socket table: an inode and a path.
    pub connections: Vec<(u32, String)>,

    /// Every call that was made.
    pub calls: Vec<Call>,
    pending: Vec<Pending>,
    inodes: u32,
}

struct Pending {
    fetch: Fetch,
    call: Call,
    file: FileIdentity,
    stage: Stage,
    since: Instant,
    ready: Instant,
    /// The reply has been sent, and not read yet.
    reply: Option<Result<Reply, Failure>>,
}

impl FakePlugin {
    pub fn dra(name: &str) -> Self {
        Self::registered(DRA, name, &format!("{name}-reg.sock"), "dra.sock")
    }

    pub fn csi(name: &str) -> Self {
        Self::registered(CSI, name, &format!("{name}-reg.sock"), "csi.sock")
    }

    pub fn device(name: &str) -> Self {
        Self {
            registration: None,
            service: format!("/k/device-plugins/{name}.sock"),
            info: PluginInfo {
                r#type: DEVICE.into(),
                name: name.into(),
                ..PluginInfo::default()
            },
        }
    }

    pub fn registered(plugin_type: &str, name: &str, registration: &str, service: &str) -> Self {
        let service = format!("/k/plugins/{name}/{service}");
        let versions = ["v1beta1.DRAPlugin", "1.0.0", "v1beta1"];
        Self {
            registration: Some(format!("/k/plugins_registry/{registration}")),
            info: PluginInfo {
                r#type: plugin_type.into(),
                name: name.into(),
                endpoint: service.clone(),
                supported_versions: versions.map(String::from).into(),
            },
            service,
        }
    }

    /// The socket by which it is found.
    pub fn socket(&self) -> &str {
        self.registration.as_ref().unwrap_or(&self.service)
    }
}

impl FakeNode {
    pub fn new() -> Self {
        Self {
            now: Instant::now(),
            random: fastrand::Rng::with_seed(0),
            sockets: BTreeMap::new(),
            latency: (1, 1),
            registry_fault: None,
            unlisted: None,
            unlinks_before: None,
            kubelet: Some(1),
            kubelet_version: Some(34),
            connections: Vec::new(),

            calls: Vec::new(),
            pending: Vec::new(),
            inodes: 1000,
        }
    }

    pub fn new_inode(&mut self) -> u32 {
        self.inodes += 1;
        self.inodes
    }

    /// Makes a new socket file. Calls to the file that was there are never answered.
    pub fn listen(&mut self, path: &str) -> &mut FakeSocket {
        let mut id = FileId::default();
        id.identity.inode = self.new_inode().into();
        let socket = FakeSocket {
            id,
            made: self.now,
            mode: Mode::Healthy,
            info: None,
            reply: Vec::new(),
            deep_reply: deep_reply(""),
            is_serial: false,
            latency: None,
            kubelet_connection: None,
        };
        self.sockets.insert(path.into(), socket);
        self.at(path)
    }

    pub fn at(&mut self, path: &str) -> &mut FakeSocket {
        self.sockets.get_mut(Path::new(path)).expect(path)
    }

    /// Starts a new instance, and has the kubelet connect to it.
    pub fn start(&mut self, plugin: &FakePlugin) {
        let inode = self.new_inode();
        self.listen(&plugin.service).kubelet_connection = Some(inode);
        if let Some(path) = &plugin.registration {
            self.listen(path).info = Some(plugin.info.clone());
        }
    }

    /// A plugin that is dead or absent comes back as a new instance.
    pub fn set(&mut self, plugin: &FakePlugin, mode: Mode) {
        let old = self.sockets.get(Path::new(plugin.socket()));
        if old.is_none_or(|old| old.mode == Mode::Dead && mode != Mode::Dead) {
            self.start(plugin);
        }
        for path in plugin.registration.iter().chain([&plugin.service]) {
            self.set_socket(path, mode);
        }
    }

    pub fn set_socket(&mut self, path: &str, mode: Mode) {
        let socket = self.at(path);
        socket.mode = mode;
        if matches!(mode, Mode::Dead | Mode::Absent) {
            socket.kubelet_connection = None;
            let file = socket.id.identity;
            for call in self.pending.iter_mut().filter(|call| call.file == file) {
                (call.reply).get_or_insert(Err(Failure::new(Code::Protocol, "connection lost")));
            }
        }
        self.sockets.retain(|_, socket| socket.mode != Mode::Absent);
    }

    pub fn count(&self, method: &str) -> usize {
        let calls = self.calls.iter();
        calls.filter(|call| call.method().ends_with(method)).count()
    }

    /// Gives what is known at once. The replies to calls come from [`Self::take_events`].
    pub fn fetch(&mut self, fetch: &Fetch) -> FetchEvent {
        let socket = fetch.need.socket();
        let is_due = |(path, is_such): &mut (String, NeedFilter)| {
            is_such(&fetch.need) && socket.is_some_and(|socket| **socket == *Path::new(path))
        };
        if let Some((path, _)) = self.unlinks_before.take_if(is_due) {
            self.set_socket(&path, Mode::Absent);
        }
        FetchEvent::Ended(match &*fetch.need {
            Need::SocketAt(need) => need.fetched(self.file(&need.0)),
            Need::FileAt(need) => need.fetched(self.directory(&need.0)),
            Need::Registry(need) => need.fetched(self.registry(&need.0)),
            Need::Matches(need) => need.fetched(Ok(self.list(&need.0, Some(&need.1)))),
            Need::AllSockets(need) => {
                need.fetched(self.registry(&need.0.registry).map(|registry| NodeListing {
                    registry,
                    device_plugins: self.list(&need.0.device_plugins[0], Some("*")),
                }))
            }
            Need::Connections(need) => need.fetched(Ok(self.table())),

            Need::ReplyTo(need) => return self.call(fetch, &need.0, need.1.unwrap().identity),
            other => panic!("{other:?}"),
        })
    }

    fn file(&self, path: &Path) -> Result<FileInfo, Failure> {
        let socket = self.sockets.get(path);
        let socket = socket.ok_or(Failure::new(Code::Missing, "no such socket"))?;
        let age = self.now.saturating_duration_since(socket.made);
        Ok(FileInfo { id: socket.id, age })
    }

    /// The kubelet's own directories are always there, and others while they hold a socket.
    fn directory(&self, path: &Path) -> Result<FileInfo, Failure> {
        let is_kubelets = ["/k/plugins", "/k/plugins_registry"]
            .map(Path::new)
            .contains(&path);
        let exists = is_kubelets || self.sockets.keys().any(|socket| socket.starts_with(path));
        let (id, age) = Default::default();
        (exists.then_some(FileInfo { id, age })).ok_or(Failure::new(Code::BadFile, "no such file"))
    }

    fn registry(&self, path: &Path) -> Result<Listing, Failure> {
        match self.registry_fault {
            Some(code) => Err(Failure::new(code, "the registry cannot be read")),
            None => Ok(self.list(path, None)),
        }
    }

    fn list(&self, directory: &Path, pattern: Option<&str>) -> Listing {
        let is_match = |path: &Path, pattern| {
            matches_pattern(pattern, path.file_name().unwrap().to_str().unwrap())
        };
        let paths = self.sockets.keys().filter(|path| {
            path.starts_with(directory)
                && pattern.is_none_or(|own| path.parent() == Some(directory) && is_match(path, own))
                && self.unlisted.is_none_or(|own| !is_match(path, own))
        });
        let sockets = paths.map(|path| (Rc::from(&**path), self.file(path).unwrap()));
        Listing {
            sockets: sockets.collect(),
            gap: self.unlisted.map(|_| "too many files".into()),
        }
    }

    fn table(&self) -> SocketTable {
        let mut text = String::from(HEADING);
        text.extend(
            self.kubelet
                .map(|inode| listener(inode, "/k/pod-resources/1")),
        );
        for (path, socket) in self.sockets.iter().filter(|_| self.kubelet.is_some()) {
            let row = |inode| connection(inode, path.to_str().unwrap());
            text.extend(socket.kubelet_connection.map(row));
        }
        text.extend((self.connections.iter()).map(|(inode, path)| connection(*inode, path)));
        let mut table = SocketTable::new(self.now);
        table.push(text.as_bytes());
        table
    }

    fn call(&mut self, fetch: &Fetch, call: &Call, file: FileIdentity) -> FetchEvent {
        let is_second = |other: &Pending| other.fetch.need == fetch.need && call.policy.is_shared;
        assert!(!self.pending.iter().any(is_second), "a second {call}");
        self.calls.push(call.clone());
        let socket = match self.sockets.get(&**fetch.need.socket().unwrap()) {
            Some(socket) if socket.mode != Mode::Dead => socket,
            Some(_) => return FetchEvent::Ended(failed(Code::Refused, call)),
            None => return FetchEvent::Ended(failed(Code::Missing, call)),
        };
        let waits_for_greeting = call.policy.queues_in_plugin || call.method().is_empty();
        let stage = match socket.mode == Mode::Frozen && waits_for_greeting {
            true => Stage::Connecting("no greeting"),
            false => Stage::Sent,
        };
        let usual = Duration::from_millis(self.random.u64(self.latency.0..=self.latency.1));
        self.pending.push(Pending {
            fetch: fetch.clone(),
            call: call.clone(),
            file,
            stage,
            since: self.now,
            ready: self.now + socket.latency.unwrap_or(usual),
            reply: None,
        });
        FetchEvent::Reached(stage)
    }

    pub fn abandon(&mut self, id: u64) {
        for call in self.pending.extract_if(.., |call| call.fetch.id == id) {
            let Policy {
                time_limit,
                queues_in_plugin,
                ..
            } = call.call.policy;
            let is_queued = *queues_in_plugin && call.stage == Stage::Sent;
            assert!(
                !is_queued || Some(self.now - call.since) >= *time_limit,
                "{} was dropped while the plugin had it queued",
                call.call
            );
        }
    }

    /// The process that made the calls has ended.
    #[cfg(feature = "cluster")]
    pub fn hang_up(&mut self) {
        self.pending.clear();
    }

    /// The calls that are in flight.
    pub fn outstanding(&self) -> impl Iterator<Item = &Call> {
        self.pending.iter().map(|pending| &pending.call)
    }

    /// The socket that has the call, if it is running.
    fn callee(&self, call: &Pending) -> Option<&FakeSocket> {
        let socket = self.sockets.get(&**call.fetch.need.socket()?)?;
        (socket.id.identity == call.file && socket.mode != Mode::Frozen).then_some(socket)
    }

    fn reply(&self, pending: &Pending) -> Option<Result<Reply, Failure>> {
        let (socket, call) = (self.callee(pending)?, &pending.call);
        let is_ahead = |other: &Pending| other.file == pending.file && is_deep(other.call.method());
        let message = match (call.method(), &socket.info, socket.mode) {
            (GET_INFO, Some(info), _) => info.encode_to_vec(),
            ("", ..) => Vec::new(),
            (GET_INFO, None, _) | (.., Mode::Erring) => {
                return Some(Err(Failure::new(Code::RpcError, "staged").during(call)));
            }
            (.., Mode::Busy) => return None,
            (method, ..) if is_deep(method) => socket.deep_reply.clone()?,
            // It takes one call at a time.
            _ if socket.is_serial && self.pending.iter().any(is_ahead) => return None,
            _ => socket.reply.clone(),
        };
        let path = pending.fetch.need.socket()?.as_os_str();
        let counted = (call.method() == ALLOCATABLE).then(|| tally::tests::count(&message, 64));
        Some(Ok(Reply {
            resources: counted.map_or(Vec::new(), Result::unwrap),
            message,
            bound: Some(path.as_encoded_bytes().into()),
            ..Reply::default()
        }))
    }

    pub fn next_reply(&self) -> Option<Instant> {
        let due = self
            .pending
            .iter()
            .filter(|call| self.reply(call).is_some());
        due.map(|call| call.ready).min()
    }

    /// The plugins send the replies that are due.
    pub fn work(&mut self) {
        for index in 0..self.pending.len() {
            let call = &self.pending[index];
            if call.reply.is_none() && call.ready <= self.now {
                self.pending[index].reply = self.reply(call);
            }
        }
    }

    pub fn take_events(&mut self) -> Vec<(Fetch, FetchEvent)> {
        self.work();
        let mut events = Vec::new();
        for mut call in std::mem::take(&mut self.pending) {
            if let (Some(reply), Need::ReplyTo(need)) = (call.reply.take(), &*call.fetch.need) {
                events.push((call.fetch.clone(), FetchEvent::Ended(need.fetched(reply))));
                continue;
            }
            if call.stage != Stage::Sent && self.callee(&call).is_some() {
                (call.stage, call.since) = (Stage::Sent, self.now);
                events.push((call.fetch.clone(), FetchEvent::Reached(call.stage)));
            }
            self.pending.push(call);
        }
        events
    }
}

fn is_deep(method: &str) -> bool {
    method.ends_with("/NodeUnprepareResources")
}

fn failed(code: Code, call: &Call) -> Fetched {
    Err(Failure::new(code, "staged").during(call))
}

/// A driver's reply to the deep call. An empty `error` is a success.
pub fn deep_reply(error: &str) -> Option<Vec<u8>> {
    let claims = vec![ClaimEntry {
        key: "00000000-0000-0000-0000-000000000000".into(),
        value: Some(NodeUnprepareResourceResponse {
            error: error.into(),
        }),
    }];
    Some(NodeUnprepareResourcesResponse { claims }.encode_to_vec())
}
