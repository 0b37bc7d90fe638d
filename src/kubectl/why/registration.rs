//! The register step: why a node's kubelet does not have a CSI or DRA driver.

use std::collections::BTreeSet;

use super::case::Case;
use super::finding::{Fault, Finding, Step};
use super::node_plugin::NodePlugin;
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::storage::CsiDriver;
use crate::objects::csi_node::CsiNode;
use crate::objects::slices::ResourceSlice;
use crate::plugin::{Clue, Plugin, PluginKind};
use crate::snapshot::Lookup;
use crate::words::counted;

impl<'a> Case<'a> {
    /// Whether the node's CSINode has the driver. `None` if that cannot be read.
    pub fn is_registered(&self, driver: &Plugin, node: &str) -> Option<bool> {
        Some(
            self.snapshot
                .get::<CsiNode>(node)
                .found()?
                .drivers
                .contains(&driver.name),
        )
    }

    /// `has_worked` says that the driver has made or allocated something, so that its name is right.
    pub fn judge_unregistered(&self, driver: &Plugin, node: &str, has_worked: bool) -> Finding {
        let summary = format!("its driver is not on {node}");
        let found = self.examine(driver, node);
        let is_named = has_worked || found.clue >= Some(Clue::Mention);
        if !is_named && let Some(finding) = self.judge_name(driver) {
            return finding;
        }
        let finding = self
            .misplaced(&found, node, &summary)
            .or_else(|| self.misnamed(&found, node, &summary))
            .or_else(|| found.explain(&summary));
        let finding = finding.unwrap_or_else(|| {
            let cause = match (found.pod, found.daemon_set) {
                (Some(_), _) => {
                    "its pod is ready, but the kubelet has dropped it or never accepted it"
                }
                (None, Some(_)) => "the kubelet does not have the driver",
                (None, None) => return found.sign(self.judge_podless(driver, summary, is_named)),
            };
            found.sign(Finding::new(Fault::Plugin, "not-registered", summary).cause(cause))
        });
        finding.at(Step::Register, "")
    }

    fn misplaced(&self, found: &NodePlugin<'a>, node: &str, summary: &str) -> Option<Finding> {
        let pod = found.pod.filter(|_| found.trouble.is_none())?;
        let (own, watched) = self.misplacement(pod, node)?;
        let next =
            Advice::new("give it the kubelet's root, in its host paths and its registration path");
        let finding = Finding::new(Fault::Plugin, "other-kubelet-root", summary)
            .cause(format!(
                "the pod {} registers it in {own}, but the kubelet watches {watched}",
                pod.name
            ))
            .next(match &pod.daemon_set {
                Some(set) => next.on("edit daemonset", set),
                None => next,
            });
        Some(found.sign(finding))
    }

    /// The pod only resembles the driver, and runs one of another name.
    fn misnamed(&self, found: &NodePlugin<'a>, node: &str, summary: &str) -> Option<Finding> {
        let pod = found.pod.filter(|_| found.clue < Some(Clue::Mention))?;
        let drivers = &self.snapshot.get::<CsiNode>(node).found()?.drivers;
        let other = drivers.iter().find(|driver| pod.program.mentions(driver))?;
        let finding = Finding::new(Fault::Plugin, "other-name", summary)
            .cause(format!(
                "the pod {} looks like it, but is registered as {other}",
                pod.name
            ))
            .next(Advice::new(
                "install the driver that the volume names, or make the two names agree",
            ));
        Some(found.sign(finding))
    }

    /// Nothing was found that runs the driver.
    fn judge_podless(&self, driver: &Plugin, summary: String, is_named: bool) -> Finding {
        let list = Advice::new("find its DaemonSet, and see why it has no working pod there")
            .run(&["get", "daemonsets", "-A"]);
        match (
            self.nodes_with(driver),
            self.snapshot.workloads(Kind::DaemonSet).is_complete,
        ) {
            (Some(0), true) => not_installed(driver),
            (Some(nodes @ 1..), _) => Finding::new(Fault::Plugin, "not-registered", summary)
                .cause(format!(
                    "it is registered on {}, but no pod was found that runs it",
                    counted(nodes, "other node")
                ))
                .next(list),
            _ if is_named || self.has_csi_driver(driver) => {
                Finding::new(Fault::Plugin, "not-registered", summary)
                    .cause("the kubelet does not have the driver")
                    .next(list)
            }
            _ => Finding::new(Fault::Unknown, "not-registered", summary)
                .cause("the driver is broken, not installed, or misspelt")
                .next(list),
        }
    }

    /// How many nodes have registered a CSI driver. A DRA driver's registrations are not recorded.
    pub fn nodes_with(&self, driver: &Plugin) -> Option<usize> {
        if driver.kind == PluginKind::Dra {
            let slices = self.snapshot.all::<ResourceSlice>().complete()?;
            return slices
                .iter()
                .all(|slice| slice.driver != driver.name)
                .then_some(0);
        }
        let is_complete = self.snapshot.has_all(Kind::CsiNode);
        let count = self
            .snapshot
            .registrations
            .get(&driver.name)
            .map(BTreeSet::len);
        count.or(is_complete.then_some(0))
    }

    pub fn has_csi_driver(&self, driver: &Plugin) -> bool {
        driver.kind == PluginKind::Csi
            && matches!(
                self.snapshot.get::<CsiDriver>(&driver.name),
                Lookup::Found(_)
            )
    }
}

pub fn not_installed(driver: &Plugin) -> Finding {
    Finding::new(
        Fault::Plugin,
        "not-installed",
        "its driver is not installed",
    )
    .cause("no node has the driver, and no DaemonSet was found that runs it")
    .next(Advice::new(format!("install the driver {}", driver.name)))
    .about(driver)
}
