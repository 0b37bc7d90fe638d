//! Finds a plugin in the registry by its name.
//!
//! The sockets with the usual names are asked first, and if they fail or are slow, all the others
//! at once. A socket's name only orders them: GetInfo decides whose it is.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::examine::{Examiner, info_call};
use super::instances::Instances;
use super::names::{self, Owner, Pod};
use crate::check::node::Node;
use crate::model::check::{Evidence, Plugin, Report, Stop};
use crate::model::evidence::{FileId, Policy};
use crate::model::reason::{Code, Failure};
use crate::model::text::{excerpt, quoted};

pub struct Search {
    kind: &'static str,
    driver: String,
    registry: PathBuf,
    /// The driver's, under the plugins directory.
    directory: PathBuf,
    /// Where the registration socket is expected when no pod's name is on it.
    plain: Rc<Path>,
    pod: Option<Pod>,
    /// With whether it carried our pod's UID.
    last_found: Option<(Rc<Path>, bool)>,
    /// In order: socket files that have said that they are another plugin's, and whether that was
    /// another pod of our driver. They are not asked again.
    foreign: Vec<(FileId, bool)>,
}

/// What one evaluation has found.
#[derive(Default)]
struct Findings {
    instances: Instances,
    /// Our pod has sockets in its own name, so no plain one can be ours.
    is_rolling: bool,
    has_seen_own: bool,
    has_seen_another_pod: bool,
    /// Of a socket that may be ours and could not be asked.
    obstacle: Option<Failure>,
}

impl Search {
    pub fn new(kind: &'static str, driver: &str, pod_uid: Option<&str>, node: &Node) -> Self {
        Self {
            kind,
            driver: driver.into(),
            registry: node.registry.clone(),
            directory: node.plugins.join(driver),
            plain: node.registry.join(names::plain(driver)).into(),
            pod: pod_uid.map(|uid| Pod::new(driver, uid)),
            last_found: None,
            foreign: Vec::new(),
        }
    }

    /// The report of the instance that passes, or else of the one that comes nearest. It is an
    /// error if no socket said that it was the plugin's.
    pub fn find(
        &mut self,
        evidence: &mut dyn Evidence,
        examiner: &mut Examiner,
    ) -> Result<Report, Stop> {
        let mut findings = Findings::default();
        let mut tried = Vec::new();
        if let Some((socket, is_marked)) = self.last_found.clone()
            && (is_marked || self.pod.is_none())
        {
            self.try_usual(evidence, examiner, socket, &mut tried, &mut findings);
        }
        if is_open(evidence, &findings) {
            for socket in self.usual_names(evidence, &mut findings)? {
                self.try_usual(evidence, examiner, socket, &mut tried, &mut findings);
            }
        }
        // A pod has one instance. With no pod, another may be live while this one is not.
        if is_open(evidence, &findings) && !(self.pod.is_some() && findings.has_seen_own) {
            self.try_others(evidence, examiner, &tried, &mut findings)?;
        }
        self.conclude(findings)
    }

    /// With a pod UID, which names count depends on which exist.
    fn usual_names(
        &self,
        evidence: &mut dyn Evidence,
        findings: &mut Findings,
    ) -> Result<Vec<Rc<Path>>, Stop> {
        let (mut usual, mut is_waiting) = (Vec::new(), false);
        if let Some(pod) = &self.pod {
            let registrations = pod.registrations.iter().map(|name| (&self.registry, name));
            let services = pod.services.iter().map(|name| (&self.directory, name));
            for (directory, name) in registrations.chain(services) {
                let path = Rc::from(directory.join(name));
                match evidence.socket(&path) {
                    Err(Stop::Waiting) => is_waiting = true,
                    Err(Stop::Failed(failure)) if failure.code != Code::NotASocket => {}
                    _ if *directory == self.registry => usual.push(path),
                    _ => findings.is_rolling = true,
                }
            }
        }
        findings.is_rolling |= !usual.is_empty();
        if !findings.is_rolling {
            usual.extend(self.last_found.iter().map(|(socket, _)| socket.clone()));
            usual.push(self.plain.clone());
        }
        if is_waiting {
            Err(Stop::Waiting)
        } else {
            Ok(usual)
        }
    }

    fn try_usual(
        &mut self,
        evidence: &mut dyn Evidence,
        examiner: &mut Examiner,
        socket: Rc<Path>,
        tried: &mut Vec<Rc<Path>>,
        findings: &mut Findings,
    ) {
        if tried.contains(&socket) || !is_open(evidence, findings) {
            return;
        }
        match examiner.get_info(evidence, &socket, Policy::Plain, true) {
            Ok(plugin) if self.is_wanted(&plugin) => {
                self.examine(evidence, examiner, plugin, findings);
            }
            Ok(other) => findings.instances.add(Err(self.mismatch(&other).into())),
            // Which name is missed is said at the end.
            Err(Stop::Failed(failure)) if failure.code == Code::Missing && socket != self.plain => {
            }
            Err(stop) => findings.instances.add(Err(stop)),
        }
        if is_open(evidence, findings) {
            tried.push(socket);
        }
    }

    fn try_others(
        &mut self,
        evidence: &mut dyn Evidence,
        examiner: &mut Examiner,
        tried: &[Rc<Path>],
        findings: &mut Findings,
    ) -> Result<(), Stop> {
        let listing = match evidence.listing(&self.registry) {
            Err(Stop::Waiting) => return Err(Stop::Waiting),
            Err(Stop::Failed(failure)) => {
                findings.instances.add(Err(failure.into()));
                return Ok(());
            }
            Ok(listing) => listing,
        };
        if listing.is_cut {
            let text = "the registry holds too many files to look at all";
            findings.obstacle = Some(Failure::new(Code::Missing, text));
        }
        if self.foreign.len() > 2 * listing.sockets.len() + 16 {
            self.foreign.clear();
        }
        for is_likely in [true, false] {
            for socket in &listing.sockets {
                let is_known = tried
                    .iter()
                    .any(|path| path.as_os_str() == socket.as_os_str());
                if !is_known && self.is_likely(socket, findings) == is_likely {
                    self.try_other(evidence, examiner, socket, is_likely, findings);
                }
            }
        }
        Ok(())
    }

    fn try_other(
        &mut self,
        evidence: &mut dyn Evidence,
        examiner: &mut Examiner,
        socket: &Rc<Path>,
        is_likely: bool,
        findings: &mut Findings,
    ) {
        let unasked = evidence.unasked();
        let outcome = evidence.socket(socket).and_then(|(file, _)| {
            let place = match self
                .foreign
                .binary_search_by_key(&file.0, |(known, _)| known.0)
            {
                Ok(place) => {
                    let known = self.foreign.get(place);
                    findings.has_seen_another_pod |= known.is_some_and(|(_, is_pod)| *is_pod);
                    return Ok(());
                }
                Err(place) => place,
            };
            let policy = if is_likely {
                Policy::Plain
            } else {
                Policy::Search
            };
            let plugin = examiner.get_info(evidence, socket, policy, false)?;
            let is_wanted = self.is_wanted(&plugin);
            if !is_wanted || self.owner(&plugin) == Owner::AnotherPod {
                self.foreign.insert(place, (file, is_wanted));
            }
            if is_wanted {
                self.examine(evidence, examiner, plugin, findings);
            }
            Ok(())
        });
        match outcome {
            Err(Stop::Failed(failure)) if !is_likely => {
                if failure.code == Code::Denied || evidence.unasked() > unasked {
                    findings.obstacle = Some(failure);
                } else if failure.code == Code::Timeout && findings.obstacle.is_none() {
                    // The kubelet would have given up on it too, so the plugin is still missing.
                    findings.obstacle = Some(Failure::new(Code::Missing, failure.text()));
                }
            }
            Err(Stop::Failed(failure)) if failure.code == Code::Missing => {}
            Err(stop) => findings.instances.add(Err(stop)),
            Ok(()) => {}
        }
    }

    fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        examiner: &mut Examiner,
        plugin: Rc<Plugin>,
        findings: &mut Findings,
    ) {
        let owner = self.owner(&plugin);
        if owner == Owner::AnotherPod || (owner == Owner::Unmarked && findings.is_rolling) {
            findings.has_seen_another_pod = true;
            return;
        }
        findings.has_seen_own = true;
        let had_passed = findings.instances.has_passed();
        let outcome = examiner.examine(evidence, Rc::clone(&plugin));
        findings.instances.add(outcome);
        if findings.instances.has_passed() && !had_passed {
            self.last_found = Some((plugin.socket.clone(), owner == Owner::OurPod));
        }
    }

    fn conclude(&self, findings: Findings) -> Result<Report, Stop> {
        let expected = match &self.pod {
            Some(pod) if findings.is_rolling || findings.has_seen_another_pod => {
                self.registry.join(&pod.registrations[0]).into()
            }
            _ => self.plain.clone(),
        };
        let absent = |others| {
            Failure::new(Code::Missing, format!("no such socket{others}"))
                .during(&info_call(&expected))
        };
        let failure = match findings.instances.conclude() {
            Some(Err(Stop::Failed(failure))) if failure.code != Code::Missing => failure,
            None | Some(Err(Stop::Failed(_))) if findings.has_seen_another_pod => {
                absent("; only another pod's was found")
            }
            Some(Err(Stop::Failed(failure))) => failure,
            Some(outcome) => return outcome,
            None => absent(""),
        };
        Err(Stop::Failed(match findings.obstacle {
            Some(obstacle) if failure.code == Code::Missing => {
                let code = match obstacle.code {
                    Code::Timeout => Code::Timeout,
                    _ => Code::Missing,
                };
                let (failure, obstacle) = (failure.text(), obstacle.text());
                Failure::new(
                    code,
                    format!("{failure}, and not every other has answered: {obstacle}"),
                )
            }
            _ => failure,
        }))
    }

    /// Whether its name makes its failure the plugin's.
    fn is_likely(&self, socket: &Path, findings: &Findings) -> bool {
        let name = names::base(socket);
        match &self.pod {
            Some(pod) if pod.owner(name, "") == Owner::OurPod => true,
            Some(_) if findings.is_rolling || names::looks_rolling(&self.driver, name) => false,
            _ => names::suggests(&self.driver, name),
        }
    }

    fn is_wanted(&self, plugin: &Plugin) -> bool {
        plugin.info.r#type == self.kind && plugin.info.name == self.driver
    }

    fn owner(&self, plugin: &Plugin) -> Owner {
        let Some(pod) = &self.pod else {
            return Owner::Unmarked;
        };
        let name = names::base(&plugin.socket);
        match names::base(Path::new(&plugin.info.endpoint)) {
            "" => pod.owner(name, name),
            service => pod.owner(name, service),
        }
    }

    fn mismatch(&self, other: &Plugin) -> Failure {
        let (kind, name) = (
            excerpt(&other.info.r#type),
            quoted(&excerpt(&other.info.name)),
        );
        let text = format!(
            "this is {kind} {name}, not {} {}",
            self.kind,
            quoted(&self.driver)
        );
        Failure::new(Code::Mismatch, text).during(&info_call(&other.socket))
    }
}

/// Whether to look further: nothing has passed, and what is being asked has had its head start.
fn is_open(evidence: &dyn Evidence, findings: &Findings) -> bool {
    !findings.instances.has_passed() && (!findings.instances.is_waiting() || evidence.is_slow())
}
