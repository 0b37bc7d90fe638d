//! A node for the checks' unit tests, in which all evidence is there at once.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use prost::Message;

use super::Node;
use crate::model::Address;
use crate::model::check::{Check, Evidence, Options, Report, Stop};
use crate::model::evidence::{Fact, FileId, Listing, Need, Reply, Request, Topic};
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::socket_table::SocketTable;
use crate::proto::registration::{GET_INFO, PluginInfo};

pub struct World {
    pub now: Instant,
    pub sockets: BTreeMap<PathBuf, Socket>,
    /// `None` if it cannot be read.
    pub table: Option<String>,
    pub kubelet_version: Option<u32>,
    pub cluster: HashMap<Topic, Verdict>,
    pub asked: Vec<Need>,
    pub children: BTreeMap<String, Report>,
    /// The table as this run has read it.
    read: Option<Rc<Fact>>,
    made: u64,
}

#[derive(Clone)]
pub struct Socket {
    id: u64,
    made: Instant,
    pub info: PluginInfo,
    /// The reply to any other call.
    pub reply: Vec<u8>,
    pub latency: Duration,
    /// How every call ends, if not well.
    pub fault: Option<Code>,
    pub is_silent: bool,
}

impl Default for World {
    fn default() -> Self {
        Self {
            now: Instant::now(),
            sockets: BTreeMap::new(),
            table: None,
            kubelet_version: None,
            cluster: HashMap::new(),
            asked: Vec::new(),
            children: BTreeMap::new(),
            read: None,
            made: 0,
        }
    }
}

pub fn node() -> Node {
    Node {
        registry: "/k/plugins_registry".into(),
        plugins: "/k/plugins".into(),
        device_plugins: "/k/device-plugins".into(),
        ..Node::default()
    }
}

pub fn check(text: &str, node: &Node) -> Box<dyn Check> {
    let options = Options {
        timeout: Duration::from_secs(10),
        ..Options::default()
    };
    super::parse(text, node, options).unwrap().check
}

impl World {
    pub fn listen(&mut self, path: &str) -> &mut Socket {
        self.made += 1;
        let socket = Socket {
            id: self.made,
            made: self.now,
            info: PluginInfo::default(),
            reply: Vec::new(),
            latency: Duration::ZERO,
            fault: None,
            is_silent: false,
        };
        self.sockets.insert(path.into(), socket);
        self.at(path)
    }

    /// Gives the registration socket.
    pub fn register(&mut self, kind: &str, name: &str, file: &str, service: &str) -> &mut Socket {
        let endpoint = format!("/k/plugins/{name}/{service}");
        self.listen(&endpoint);
        let socket = self.listen(&format!("/k/plugins_registry/{file}"));
        socket.info = PluginInfo {
            r#type: kind.into(),
            name: name.into(),
            endpoint,
            supported_versions: vec!["v1beta1.DRAPlugin".into(), "1.0.0".into()],
        };
        socket
    }

    pub fn at(&mut self, path: &str) -> &mut Socket {
        self.sockets.get_mut(Path::new(path)).expect(path)
    }

    pub fn remove(&mut self, path: &str) {
        self.sockets.remove(Path::new(path)).expect(path);
    }

    /// One run, `seconds` after the last. `None` if it waits for a silent socket.
    pub fn run_after(&mut self, seconds: u64, check: &mut dyn Check) -> Option<Report> {
        self.now += Duration::from_secs(seconds);
        (self.asked, self.children, self.read) = Default::default();
        Report::settle(check.evaluate(self))
    }

    /// A run at the kubelet's pace, in a word or two.
    pub fn says(&mut self, check: &mut dyn Check) -> String {
        (self.run_after(10, check).as_ref()).map_or("waiting".into(), summary)
    }
}

/// The code, with a `!` if it counts for liveness.
pub fn summary(report: &Report) -> String {
    match (&report.verdict, &report.unknown) {
        (Ok(()), None) => "ok".into(),
        (Ok(()), Some(_)) => "unknown".into(),
        (Err(failure), _) if failure.spares_liveness => failure.code.name().into(),
        (Err(failure), _) => format!("{}!", failure.code.name()),
    }
}

impl Evidence for World {
    fn get(&mut self, need: Need) -> Result<Rc<Fact>, Stop> {
        self.asked.push(need.clone());
        let absent = || Failure::new(Code::Missing, "no such socket");
        Ok(Rc::new(match need {
            Need::File(_) => Fact::File(FileId::default(), Duration::ZERO),
            Need::Socket(path) => {
                let socket = self.sockets.get(&*path).ok_or_else(absent)?;
                Fact::File(FileId([socket.id; 6]), self.now - socket.made)
            }
            Need::Listing(directory) => {
                let within = self
                    .sockets
                    .keys()
                    .filter(|path| path.starts_with(&directory));
                let (sockets, is_cut) = (within.map(|path| path.as_path().into()).collect(), false);
                Fact::Listing(Rc::new(Listing { sockets, is_cut }))
            }
            Need::Call(call, _) => {
                let Address::Unix(path) = &call.address else {
                    return Err(Stop::Waiting);
                };
                let socket = &self.sockets[&**path];
                match socket.fault {
                    Some(code) => Err(Failure::new(code, "staged").during(&call))?,
                    None if socket.is_silent => return Err(Stop::Waiting),
                    None => {}
                }
                Fact::Reply(Reply {
                    message: match call.request {
                        Request::Grpc {
                            method: GET_INFO, ..
                        } => socket.info.encode_to_vec(),
                        _ => socket.reply.clone(),
                    },
                    bound: Some(path.as_os_str().as_encoded_bytes().into()),
                    took: socket.latency,
                    ..Reply::default()
                })
            }
            Need::SocketTable(_) => {
                let mut table = SocketTable::new();
                table.push(self.table.as_ref().ok_or_else(absent)?.as_bytes());
                return Ok(Rc::clone(
                    self.read.get_or_insert(Fact::SocketTable(table).into()),
                ));
            }
            Need::KubeletVersion => Fact::KubeletVersion(self.kubelet_version),
            Need::Cluster(topic) => {
                Fact::Verdict(self.cluster.get(&topic).ok_or_else(absent)?.clone())
            }
            Need::StatusFile(..) => return Err(Stop::Waiting),
        }))
    }

    fn publish(&mut self, name: &str, report: Option<Report>) {
        (self.children).extend(report.map(|report| (name.into(), report)));
    }

    fn publish_no_others(&mut self) {}

    fn focus(&self) -> Option<Rc<str>> {
        None
    }

    fn now(&self) -> Instant {
        self.now
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn age(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn waited(&self) -> Duration {
        Duration::ZERO
    }

    fn unasked(&self) -> usize {
        0
    }
}
