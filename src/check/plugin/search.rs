//! Finds a plugin in the registry by its name.
//!
//! The sockets with the usual names are asked first, and if they fail or are slow, all the others
//! at once. A socket's name only orders them: GetInfo decides whose it is.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::examine::{Examiner, info_step};
use super::instances::{Instances, excuse_unmounted};
use super::names::{self, Owner, Pod};
use crate::check::node_config::NodeConfig;
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::Registry;
use crate::engine::policy::Policy;
use crate::engine::report::{Plugin, Report};
use crate::sys::file::FileId;
use crate::text::{excerpt, quoted};
use crate::verdict::{Code, Failure};

pub struct Search {
    kind: &'static str,
    driver: String,
    registry: PathBuf,
    /// The driver's, under the plugins directory.
    directory: PathBuf,
    /// Where the registration socket is expected when no pod's name is on it.
    plain: Rc<Path>,
    pod: Option<Pod>,
    /// The socket that passed last. It is asked first.
    last_found: Option<(Rc<Path>, Owner)>,
    /// Sorted by file. These are not asked again.
    foreign: Vec<Foreign>,
}

/// A socket that has said that it is another plugin's, or another pod's.
struct Foreign {
    file: FileId,
    is_our_driver: bool,
}

/// What one evaluation has found.
#[derive(Default)]
struct Progress {
    instances: Instances,
    /// Some socket carries our pod's UID, so one with a plain name cannot be ours.
    is_rolling: bool,
    has_seen_own: bool,
    has_seen_another_pod: bool,
    /// Why a socket that may be ours could not be asked.
    obstacle: Option<Failure>,
}

impl Search {
    pub fn new(kind: &'static str, driver: &str, pod_uid: Option<&str>, node: &NodeConfig) -> Self {
        Self {
            kind,
            driver: driver.into(),
            registry: node.directories.registry.clone(),
            directory: node.directories.plugins.join(driver),
            plain: node.directories.registry.join(names::plain(driver)).into(),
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
        let mut progress = Progress::default();
        let mut tried = Vec::new();
        if let Some((socket, owner)) = self.last_found.clone()
            && (owner == Owner::OurPod || self.pod.is_none())
        {
            self.try_usual(evidence, examiner, socket, &mut tried, &mut progress);
        }
        if should_look_further(evidence, &progress) {
            for socket in self.usual_names(evidence, &mut progress)? {
                self.try_usual(evidence, examiner, socket, &mut tried, &mut progress);
            }
        }
        // Our pod has only one instance. With no pod UID, any other instance may still pass.
        if should_look_further(evidence, &progress)
            && !(self.pod.is_some() && progress.has_seen_own)
        {
            self.try_others(evidence, examiner, &tried, &mut progress)?;
        }
        excuse_unmounted(evidence, &self.registry, self.conclude(progress))
    }

    /// The sockets that carry our pod's UID, if any does. Otherwise the one with the plain name.
    fn usual_names(
        &self,
        evidence: &mut dyn Evidence,
        progress: &mut Progress,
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
                    _ => progress.is_rolling = true,
                }
            }
        }
        progress.is_rolling |= !usual.is_empty();
        if !progress.is_rolling {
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
        progress: &mut Progress,
    ) {
        if tried.contains(&socket) || !should_look_further(evidence, progress) {
            return;
        }
        match examiner.get_info(evidence, &socket, &Policy::PLAIN, true) {
            Ok(plugin) if self.is_wanted(&plugin) => {
                self.examine(evidence, examiner, plugin, progress);
            }
            Ok(other) => progress.instances.add(Err(self.mismatch(&other).into())),
            // `conclude` decides which missing socket the reason names.
            Err(Stop::Failed(failure)) if failure.code == Code::Missing && socket != self.plain => {
            }
            Err(stop) => progress.instances.add(Err(stop)),
        }
        if should_look_further(evidence, progress) {
            tried.push(socket);
        }
    }

    fn try_others(
        &mut self,
        evidence: &mut dyn Evidence,
        examiner: &mut Examiner,
        tried: &[Rc<Path>],
        progress: &mut Progress,
    ) -> Result<(), Stop> {
        let listing = match catch(evidence.get(Registry(self.registry.clone())))? {
            Ok(listing) => listing,
            Err(failure) => {
                progress.instances.add(Err(failure.into()));
                return Ok(());
            }
        };
        if let Some(gap) = &listing.gap {
            progress.obstacle = Some(Failure::new(Code::Missing, gap));
        }
        if self.foreign.len() > 2 * listing.sockets.len() + 16 {
            self.foreign.clear();
        }
        for is_likely in [true, false] {
            for (socket, file) in &listing.sockets {
                let is_known = tried
                    .iter()
                    .any(|path| path.as_os_str() == socket.as_os_str());
                if !is_known && self.is_likely(socket, progress) == is_likely {
                    self.try_other(evidence, examiner, socket, file.id, is_likely, progress);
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
        file: FileId,
        is_likely: bool,
        progress: &mut Progress,
    ) {
        let index = self.foreign.partition_point(|known| known.file < file);
        if let Some(known) = self.foreign.get(index).filter(|known| known.file == file) {
            progress.has_seen_another_pod |= known.is_our_driver;
            return;
        }
        let policy = if is_likely {
            &Policy::PLAIN
        } else {
            &Policy::SEARCH
        };
        match examiner.get_info(evidence, socket, policy, false) {
            Ok(plugin) => {
                let is_our_driver = self.is_wanted(&plugin);
                if !is_our_driver || self.owner(&plugin) == Owner::AnotherPod {
                    self.foreign.insert(
                        index,
                        Foreign {
                            file,
                            is_our_driver,
                        },
                    );
                }
                if is_our_driver {
                    self.examine(evidence, examiner, plugin, progress);
                }
            }
            Err(Stop::Failed(failure)) if !is_likely => {
                let was_asked = evidence.latency().is_some();
                if failure.code == Code::Denied || !was_asked {
                    progress.obstacle = Some(failure);
                } else if failure.code == Code::Timeout && progress.obstacle.is_none() {
                    // The kubelet would have given up on it too, so the plugin is still missing.
                    progress.obstacle = Some(Failure::new(Code::Missing, failure.text()));
                }
            }
            Err(Stop::Failed(failure)) if failure.code == Code::Missing => {}
            Err(stop) => progress.instances.add(Err(stop)),
        }
    }

    fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        examiner: &mut Examiner,
        plugin: Rc<Plugin>,
        progress: &mut Progress,
    ) {
        let owner = self.owner(&plugin);
        if owner == Owner::AnotherPod || (owner == Owner::Unmarked && progress.is_rolling) {
            progress.has_seen_another_pod = true;
            return;
        }
        progress.has_seen_own = true;
        let had_passed = progress.instances.has_passed();
        let outcome = examiner.examine(evidence, Rc::clone(&plugin));
        progress.instances.add(outcome);
        if progress.instances.has_passed() && !had_passed {
            self.last_found = Some((plugin.socket.clone(), owner));
        }
    }

    fn conclude(&self, progress: Progress) -> Result<Report, Stop> {
        let expected = match &self.pod {
            Some(pod) if progress.is_rolling || progress.has_seen_another_pod => {
                self.registry.join(&pod.registrations[0]).into()
            }
            _ => self.plain.clone(),
        };
        let absent = |others| {
            Failure::new(Code::Missing, format!("no such socket{others}"))
                .during(&info_step(&expected))
        };
        let failure = match progress.instances.conclude() {
            Some(Err(Stop::Failed(failure))) if failure.code != Code::Missing => failure,
            None | Some(Err(Stop::Failed(_))) if progress.has_seen_another_pod => {
                absent("; only another pod's was found")
            }
            Some(Err(Stop::Failed(failure))) => failure,
            Some(outcome) => return outcome,
            None => absent(""),
        };
        Err(Stop::Failed(match progress.obstacle {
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

    /// Whether the socket's name looks like our plugin's. If so, its failure counts as the plugin's.
    fn is_likely(&self, socket: &Path, progress: &Progress) -> bool {
        let name = names::base(socket);
        match &self.pod {
            Some(pod) if pod.owner(name, "") == Owner::OurPod => true,
            Some(_) if progress.is_rolling || names::looks_rolling(&self.driver, name) => false,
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
        Failure::new(Code::Mismatch, text).during(&info_step(&other.socket))
    }
}

/// Nothing has passed yet, and any socket that is being asked has had its head start.
fn should_look_further(evidence: &mut dyn Evidence, progress: &Progress) -> bool {
    !progress.instances.has_passed() && (!progress.instances.is_waiting() || evidence.is_slow())
}
