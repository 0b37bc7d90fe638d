//! Looks at each socket in the registry and among the device plugins. As a check it is `list`, with
//! a child for each socket.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use super::node::Node;
use super::plugin::{DEVICE, Examiner, names};
use crate::model::Address;
use crate::model::check::{Check, Evidence, Plugin, Report, Stop};
use crate::model::evidence::Policy;
use crate::model::reason::{Code, Failure};

/// In a registry of more sockets than this, one that has never answered is given only the kubelet's
/// second, and waits its turn behind the others.
const CROWD: usize = 64;

pub fn every_socket(node: &Node) -> Box<dyn Check> {
    Box::new(Survey::new(node))
}

pub struct Survey {
    registry: PathBuf,
    device_plugins: PathBuf,
    examiner: Examiner,
    /// In the order of the listings: the registry's sockets, then the device plugins'.
    pub sightings: Vec<Sighting>,
}

pub struct Sighting {
    /// As it last answered, or else as its socket's name gives it.
    pub plugin: Rc<Plugin>,
    is_device: bool,
    /// `None` while a call is outstanding, or if it was not wanted.
    pub report: Option<Report>,
    /// Nobody listens on the socket itself. A registrar whose driver has died is not stale.
    pub is_stale: bool,
    /// When it was last seen not to be.
    pub alive: Option<Instant>,
}

impl Check for Survey {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let mut outcome = Ok(self.look(evidence, &|_| true)?);
        for Sighting { plugin, report, .. } in &self.sightings {
            evidence.publish(&plugin.socket.to_string_lossy(), report.clone());
            if report.is_none() {
                outcome = Err(Stop::Waiting);
            }
        }
        outcome
    }
}

impl Survey {
    pub fn new(node: &Node) -> Self {
        Self {
            registry: node.registry.clone(),
            device_plugins: node.device_plugins.clone(),
            examiner: Examiner::new(node),
            sightings: Vec::new(),
        }
    }

    /// Brings the wanted sightings up to date, and reports on the directories themselves.
    pub fn look(
        &mut self,
        evidence: &mut dyn Evidence,
        is_wanted: &dyn Fn(&Plugin) -> bool,
    ) -> Result<Report, Stop> {
        let devices = evidence.listing(&self.device_plugins);
        let registry = evidence.listing(&self.registry)?;
        let devices = match devices {
            Err(Stop::Failed(failure)) if failure.code == Code::Missing => Rc::default(),
            devices => devices?,
        };
        self.examiner.begin(evidence)?;

        let directory = self.device_plugins.clone();
        let is_plugin = |socket: &&Rc<Path>| {
            socket.parent() == Some(&directory) && !socket.ends_with("kubelet.sock")
        };
        let registered = registry.sockets.iter().map(|socket| (false, socket));
        let others = devices.sockets.iter().filter(is_plugin);
        let is_crowded = registry.sockets.len() > CROWD;
        let mut earlier = std::mem::take(&mut self.sightings).into_iter().peekable();
        for (is_device, socket) in registered.chain(others.map(|socket| (true, socket))) {
            let order = |old: &Sighting| {
                (old.is_device, old.plugin.socket.as_os_str()).cmp(&(is_device, socket.as_os_str()))
            };
            while earlier.next_if(|old| order(old).is_lt()).is_some() {}
            let old = earlier.next_if(|old| order(old).is_eq());
            let mut sighting = old.unwrap_or_else(|| Sighting::new(socket, is_device));
            self.examine(evidence, &mut sighting, is_crowded, is_wanted);
            self.sightings.push(sighting);
        }
        let text = "a directory holds too many files; the rest are not looked at";
        Ok(Report {
            unknown: (registry.is_cut || devices.is_cut).then(|| Failure::new(Code::Unknown, text)),
            ..Report::SERVING
        })
    }

    /// For a driver that a listing which was cut may have left out.
    pub fn try_usual_name(&mut self, evidence: &mut dyn Evidence, driver: &str) -> Option<Report> {
        let mut sighting = Sighting::new(&self.registry.join(names::plain(driver)), false);
        self.examine(evidence, &mut sighting, false, &|_| true);
        sighting.report
    }

    fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        sighting: &mut Sighting,
        is_crowded: bool,
        is_wanted: &dyn Fn(&Plugin) -> bool,
    ) {
        sighting.report = None;
        if !is_wanted(&sighting.plugin) {
            return;
        }
        let socket = &sighting.plugin.socket;
        let outcome = if sighting.is_device {
            (self.examiner).examine_device(evidence, &Address::Unix(socket.clone()), None)
        } else {
            let policy = match is_crowded && sighting.plugin.latency.is_none() {
                true => Policy::Search,
                false => Policy::Plain,
            };
            let answer = self.examiner.get_info(evidence, socket, policy, false);
            answer.and_then(|plugin| {
                sighting.plugin = Rc::clone(&plugin);
                is_wanted(&plugin).then_some(()).ok_or(Stop::Waiting)?;
                self.examiner.examine(evidence, plugin)
            })
        };
        let is_gone = |failure: &Failure| matches!(failure.code, Code::Refused | Code::Missing);
        sighting.is_stale = matches!(&outcome, Err(Stop::Failed(failure)) if is_gone(failure));
        sighting.report = Report::settle(outcome);
        if let Some(report) = &mut sighting.report {
            report.plugin = Some(Rc::clone(&sighting.plugin));
            if !sighting.is_stale {
                sighting.alive = Some(evidence.now());
            }
        }
    }
}

impl Sighting {
    fn new(socket: &Path, is_device: bool) -> Self {
        Self {
            plugin: Rc::new(names::guess(socket, if is_device { DEVICE } else { "" })),
            is_device,
            report: None,
            is_stale: false,
            alive: None,
        }
    }
}
