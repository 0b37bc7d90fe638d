//! The workloads that have been seen on this node, and which of them could own a plugin.

use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use super::daemon_sets::DaemonSets;
use super::owner::owner;
use super::view::View;
use super::workload::{Phase, Snapshot, Workload};
use crate::check::Gap;
use crate::discovery::resources::KnownResource;
use crate::discovery::{Expectation, Sockets, Standing};
use crate::objects::ledger;
use crate::objects::plugin_pod::PluginPod;
use crate::text::excerpt;
use crate::verdict::Verdict;

const WORKLOAD_LIMIT: usize = 1024;
/// How many possible owners a reason names.
const NAMED_LIMIT: usize = 4;

#[derive(Default)]
pub struct Workloads {
    pub all: Vec<Workload>,
    /// The pods that could run a plugin, as of the last update.
    pub pods: Vec<Rc<PluginPod>>,
}

/// Which workloads could own a plugin. Kubernetes cannot say which one does.
#[derive(Clone, Copy)]
pub enum Candidates<'a> {
    Certain(&'a str),
    OfDrivers,
    OfDevices,
}

/// What an update has brought.
#[derive(Default)]
pub struct Outcome {
    /// The workloads that have just been found to be removed.
    pub removed: Vec<String>,
    pub gap: Option<Gap>,
}

impl Candidates<'_> {
    pub fn of_resource(known: &KnownResource) -> Self {
        if known.is_in_registry {
            Self::OfDrivers
        } else {
            Self::OfDevices
        }
    }

    pub fn include(self, workload: &Workload) -> bool {
        match self {
            Self::Certain(name) => workload.stored.name == name,
            Self::OfDrivers => workload.stored.runs_drivers || !workload.is_judged(),
            Self::OfDevices => workload.stored.runs_device_plugins || !workload.is_judged(),
        }
    }
}

impl Workloads {
    pub fn find(&self, name: &str) -> Option<&Workload> {
        self.all
            .iter()
            .find(|workload| workload.stored.name == name)
    }

    pub fn update(
        &mut self,
        pods: Vec<Rc<PluginPod>>,
        sockets: &Sockets,
        view: &View,
        daemon_sets: &mut DaemonSets,
        now: Instant,
    ) -> Outcome {
        let date = view.date(now);
        let is_ours =
            |pod: &Rc<PluginPod>| pod.is_watcher || Some(&pod.uid) == view.rules.own_pod.as_ref();
        let watchers: Vec<_>;
        (watchers, self.pods) = pods.into_iter().partition(is_ours);
        for pod in &self.pods {
            // A pod that has no DaemonSet is uninstalled by the time that it ends.
            let counts = pod.daemon_set.is_some() || !pod.state(date).is_leaving();
            if counts && self.find(pod.workload()).is_none() && self.all.len() < WORKLOAD_LIMIT {
                self.all.push(Workload::new(ledger::Workload {
                    name: pod.workload().into(),
                    is_daemon_set: pod.daemon_set.is_some(),
                    runs_drivers: pod.folders.has_registry(),
                    runs_device_plugins: pod.folders.has_device_plugins(),
                    removed: None,
                }));
            }
        }
        let registries: Vec<&str> = watchers
            .iter()
            .flat_map(|pod| pod.folders.registries())
            .collect();
        let misplacement = |pod: &PluginPod| misplacement(pod, &registries, &self.pods, sockets);
        let snapshot = Snapshot {
            view,
            misplacement: &misplacement,
            date,
            now,
        };
        let mut outcome = Outcome::default();
        for workload in &mut self.all {
            let own_pods = self
                .pods
                .iter()
                .filter(|pod| pod.workload() == workload.stored.name);
            let own_pods: Vec<&PluginPod> = own_pods.map(Rc::as_ref).collect();
            let was_removed = workload.phase == Phase::Removed;
            outcome.gap = outcome
                .gap
                .or(workload.update(&own_pods, &snapshot, daemon_sets));
            if workload.phase == Phase::Removed && !was_removed {
                outcome.removed.push(workload.stored.name.clone());
            }
        }
        outcome
    }

    /// Those of the candidates that are still meant to run here.
    pub fn owners(&self, candidates: Candidates<'_>) -> Vec<&Workload> {
        let is_owner =
            |workload: &&Workload| workload.phase != Phase::Removed && candidates.include(workload);
        self.all.iter().filter(is_owner).collect()
    }

    /// What the absence of one of the candidates' plugins means, and whose pod to look at.
    /// `is_taken` says whether a workload is known to run another plugin.
    pub fn expectation(
        &self,
        candidates: Candidates<'_>,
        is_taken: &dyn Fn(&Workload) -> bool,
        is_booting: bool,
    ) -> Expectation {
        let mut owners = self.owners(candidates);
        let in_phase = |phase| owners.iter().find(|workload| workload.phase == phase);
        let standing = if let Some(held) = in_phase(Phase::Held) {
            Standing::Known(Verdict::unchecked(&format!(
                "it may be waiting for plugprobe: the {}",
                held.description
            )))
        } else if let Some(undecided) = in_phase(Phase::Undecided) {
            Standing::Known(Verdict::unknown(&format!(
                "it may have been uninstalled: the {}",
                undecided.description
            )))
        } else if is_booting || in_phase(Phase::Starting).is_some() {
            Standing::Starting
        } else {
            Standing::Due
        };
        let has_owner = !owners.is_empty();
        let has_broken_owner = owners.iter().any(|workload| !workload.is_well);
        let is_certain = matches!(candidates, Candidates::Certain(_));
        owners.retain(|workload| is_certain || !is_taken(workload));
        owners.sort_by_key(|workload| (workload.is_well, !workload.is_judged()));
        let pod = owners
            .first()
            .filter(|_| is_certain)
            .and_then(|workload| workload.pod.clone());
        Expectation {
            standing,
            has_owner,
            has_broken_owner,
            pod,
            advice: advice(&owners, is_certain),
            ..Expectation::default()
        }
    }
}

fn advice(owners: &[&Workload], is_certain: bool) -> String {
    let named = owners
        .iter()
        .take(NAMED_LIMIT)
        .map(|workload| match &workload.pod {
            Some(pod) if workload.is_well => format!("the pod {pod} is ready"),
            _ => format!("the {}", workload.description),
        });
    let more = if owners.len() > NAMED_LIMIT {
        ", and there are others"
    } else {
        ""
    };
    match owners {
        [] => "; no pod on this node is known to run it".into(),
        [owner] if is_certain && owner.is_well => {
            format!("; its {}, so read its log or restart it", owner.description)
        }
        [owner] if is_certain => format!("; its {}", owner.description),
        _ => format!(
            "; of those that could run it, {}{more}",
            named.collect::<Vec<_>>().join(", ")
        ),
    }
}

/// If the pod's registry is none of the `registries` that plugprobe's own pod mounts, and no plugin
/// that works can be the pod's, this finishes the sentence "the pod is".
fn misplacement(
    pod: &PluginPod,
    registries: &[&str],
    pods: &[Rc<PluginPod>],
    sockets: &Sockets,
) -> Option<String> {
    let (ours, theirs) = (registries.first()?, pod.folders.registries().next()?);
    if pod
        .folders
        .registries()
        .any(|registry| registries.contains(&registry))
    {
        return None;
    }
    // The two paths may lead to one folder, through a symbolic link.
    let mut alive = sockets.iter().filter(|socket| socket.is_alive());
    let could_be_its_own = alive.any(|socket| {
        let plugin = &socket.instance.plugin;
        match owner(pods, plugin) {
            Some(owner) => owner.workload() == pod.workload(),
            None if !socket.instance.is_in_registry => pod.folders.has_device_plugins(),
            None => pod
                .folders
                .0
                .iter()
                .any(|folder| Path::new(&plugin.info.endpoint).starts_with(folder)),
        }
    });
    (!could_be_its_own).then(|| {
        format!(
            "ready, but it mounts the registry {}, and the kubelet's is {}",
            excerpt(theirs),
            excerpt(ours)
        )
    })
}
