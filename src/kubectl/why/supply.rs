//! What the search for devices has in common, whether a device plugin or a DRA driver offers them.

use std::cmp::Reverse;

use super::case::Case;
use super::finding::{Fault, Finding};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::workload::Workload;
use crate::objects::daemon_set::Placement;
use crate::objects::node::Node;
use crate::plugin::{Plugin, likeliest};
use crate::words::some_of;

/// The cluster's nodes, as this pod sees them.
pub struct Nodes<'a> {
    pub all: Vec<&'a Node>,
    /// Those that its selector, its affinity and its tolerations allow.
    pub allowed: Vec<&'a Node>,
}

impl<'a> Case<'a> {
    /// The DaemonSets that are likeliest to run the plugin.
    pub fn plugin_sets(&self, plugin: &Plugin) -> Vec<&'a Workload> {
        let sets = self.snapshot.workloads(Kind::DaemonSet).items.into_iter();
        likeliest(sets.map(|set| (set, plugin.node_clue(&set.folders, &set.program))))
            .map_or(Vec::new(), |(sets, _)| sets)
    }

    /// Of the nodes that the pod may use, one on which the plugin is meant to run.
    pub fn likely_node(&self, plugin: &Plugin, nodes: &Nodes<'a>) -> Option<&'a Node> {
        let mut allowed = nodes.allowed.iter().copied();
        let expecting = self.snapshot.expectations.get(&plugin.name);
        let has_had_it = |node: &&Node| expecting.is_some_and(|nodes| nodes.contains(&node.name));
        let sets = self.plugin_sets(plugin);
        let is_selected = |node: &&Node| {
            sets.iter()
                .any(|set| set.shared.placement(node) != Placement::NotSelected)
        };
        // A node with a taint is likelier to be one with special hardware.
        allowed.clone().find(has_had_it).or_else(|| {
            allowed
                .by_ref()
                .filter(is_selected)
                .max_by_key(|node| node.taints.len())
        })
    }
}

pub fn describe_unplaced(set: &Workload) -> String {
    let name = &set.name;
    format!("the DaemonSet {name}, probably its plugin, selects no node that the pod may use")
}

pub fn too_many(count: u64, what: &str, most: u64, node: &str) -> Finding {
    Finding::new(
        Fault::NoPlugin,
        "too-many",
        format!("it asks for more of {what} than any node has"),
    )
    .cause(format!(
        "it asks for {count}, and the most that it could get is {most}, on {node}"
    ))
    .next(Advice::new("ask for fewer, or add a larger node"))
}

pub fn out_of_reach(what: &str, nodes: &[&str]) -> Finding {
    Finding::new(
        Fault::NoPlugin,
        "out-of-reach",
        format!("it may not use the nodes that have {what}"),
    )
    .cause(format!(
        "a taint, its selector or its volume's zone keeps it from {}",
        some_of(nodes)
    ))
    .next(
        Advice::new("compare the node's taints and labels with the pod")
            .describe(Kind::Node, nodes.first().unwrap_or(&"")),
    )
}

/// `users` are how many each pod or claim holds, and its name.
pub fn in_use(
    what: &str,
    count: u64,
    total: u64,
    most_free: u64,
    mut users: Vec<(u64, &str)>,
) -> Finding {
    users.sort_by_key(|(used, name)| (Reverse(*used), *name));
    let users: Vec<String> = users
        .iter()
        .map(|(used, name)| format!("{name} ({used})"))
        .collect();
    let summary = match most_free {
        0 => format!("all devices of {what} are in use"),
        _ => format!("it needs {count} of {what}, and no node has more than {most_free} free"),
    };
    Finding::new(Fault::NoPlugin, "in-use", summary)
        .cause(format!(
            "the nodes that it may use have {total}, held by {}",
            some_of(&users)
        ))
        .next(Advice::new("wait for one of those to end, or add a node"))
}
