//! Whether the name of a driver or a resource is a misspelling of one that the cluster knows.

use super::case::{Case, misspelt};
use super::finding::{Fault, Finding, Step};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::storage::CsiDriver;
use crate::objects::node::Node;
use crate::objects::slices::ResourceSlice;
use crate::plugin::{Plugin, PluginKind};
use crate::words::near_match;

impl<'a> Case<'a> {
    /// A driver of which the cluster has no trace, though it has one of nearly that name.
    pub fn judge_name(&self, driver: &Plugin) -> Option<Finding> {
        if self.has_csi_driver(driver) || self.nodes_with(driver) != Some(0) {
            return None;
        }
        Some(self.judge_near_name(driver)?.at(Step::Claim, ""))
    }

    /// Whether what has been read so far gives a reason to ask [`Self::judge_name`], which reads more.
    pub fn has_near_name(&self, driver: &Plugin) -> bool {
        self.judge_near_name(driver).is_some()
    }

    fn judge_near_name(&self, driver: &Plugin) -> Option<Finding> {
        let name = &driver.name;
        if self.is_mentioned(name) {
            return None;
        }
        let known: Vec<&str> = if driver.kind == PluginKind::Dra {
            let slices = self.snapshot.all::<ResourceSlice>().items;
            slices.into_iter().map(|slice| &*slice.driver).collect()
        } else {
            let registered = self.snapshot.registrations.keys().map(String::as_str);
            let declared = self.snapshot.names::<CsiDriver>();
            declared.chain(registered).collect()
        };
        match near_match(name, known.into_iter()).or_else(|| self.near_mention(name)) {
            Some(near) => Some(misspelt("driver", name, near)),
            None => self.judge_other_class(driver),
        }
    }

    /// Another StorageClass has nearly this name. Either can be the wrong one, so the workloads' names decide.
    fn judge_other_class(&self, driver: &Plugin) -> Option<Finding> {
        let name = &driver.name;
        let near = near_match(name, self.snapshot.provisioners())
            .filter(|_| driver.kind == PluginKind::Csi)?;
        let clue = |plugin: &Plugin| {
            let programs = self.snapshot.plugin_programs();
            programs.filter_map(|program| plugin.clue(program)).max()
        };
        match (clue(driver), clue(&Plugin::new(PluginKind::Csi, near))) {
            (own, other) if own < other => Some(misspelt("driver", name, near)),
            (Some(own), Some(other)) if own == other => {
                let summary = format!("the driver's name \"{name}\" may be misspelt");
                let next = Advice::new("compare both with the name in the driver's manual");
                let finding = Finding::new(Fault::Unknown, "misspelt", summary)
                    .cause(format!(
                        "another StorageClass has \"{near}\", and nothing shows which is right"
                    ))
                    .next(next.run(&["get", "storageclasses"]));
                Some(finding)
            }
            _ => None,
        }
    }

    /// A resource that none of the nodes offers, though they or a plugin's DaemonSet have one of nearly that name.
    pub fn judge_resource_name(&self, name: &str, nodes: &[&Node]) -> Option<Finding> {
        let listed = nodes.iter().flat_map(|node| &node.resources);
        if self.snapshot.expectations.contains_key(name)
            || listed.clone().any(|resource| &*resource.name == name)
        {
            return None;
        }
        let near = near_match(name, listed.map(|resource| &*resource.name)).or_else(|| {
            self.snapshot.has_all(Kind::DaemonSet);
            self.near_mention(name).filter(|_| !self.is_mentioned(name))
        })?;
        Some(misspelt("resource", name, near))
    }

    fn is_mentioned(&self, name: &str) -> bool {
        let mut programs = self.snapshot.plugin_programs();
        programs.any(|program| program.mentions(name))
    }

    /// A plugin that is down has registered nothing, so only its workload has the right name.
    fn near_mention(&self, name: &str) -> Option<&'a str> {
        let programs = self.snapshot.plugin_programs();
        near_match(name, programs.flat_map(|program| program.names_like(name)))
    }
}
