//! The flags of the `cluster` build.

use super::spec::{AnyFlag, CHECKING, FlagSpec, LOOKING, flags};

// A new flag also needs its name in `common.rs`.
flags! {
    ClusterFlag:
    ClusterView("--cluster-view", "", LOOKING, "", "Evidence from the API server\nalso check the node's CSINode, ResourceSlices and resources"),
    PluginPods("--plugin-pods", "", CHECKING, "", "with plugins:, each plugin's pod must be running and ready"),
    PluginPodStart("--plugin-pod-start", "TIME", CHECKING, "", "how long such a pod has to become ready and start its plugin (default 3m)"),
    NodeCondition("--node-condition", "TYPE", "serve", "", "Writing to the Node\nkeep this Node condition True while all checks pass"),
    ConditionGrace("--condition-grace", "TIME", "serve", "", "turn it False only after failing this long, and True again after passing as long (default 0)"),
    RemoveTaint("--remove-taint", "KEY[:EFFECT]", "serve wait", "", "take this taint off the node once all checks pass"),
    Agent("--agent", "NAME=SELECTOR", CHECKING, "", "Agents and Services\na pod that each node should have Ready; repeatable"),
    AgentGrace("--agent-grace", "[NAME=]TIME", "serve", "", "how long an agent may be anything but Ready (default 10m)"),
    NodeSelector("--node-selector", "SELECTOR", "serve", "", "the nodes that should have the agents (default all)"),
    ServiceHealth("--service-health", "", "serve", "", "open each Service's healthCheckNodePort"),
    NodeportAddresses("--nodeport-addresses", "CIDR,...", "serve", "", "open those ports only on addresses in these ranges"),
    ApiServer("--api-server", "URL", LOOKING, "", "Reaching the API server\nthe API server (default the pod's own, with its service account)"),
    TokenFile("--token-file", "FILE", LOOKING, "", "the bearer token for --api-server"),
    CaFile("--ca-file", "FILE", LOOKING, "", "the certificates that --api-server is verified by"),
    Objects("--objects", "FILE", LOOKING, "", "take the objects from kubectl's JSON, not from a server"),
}

#[cfg(test)]
mod tests {
    use super::FLAGS;
    use crate::cli::flags::common::CLUSTER_FLAG_NAMES;

    #[test]
    fn the_default_build_knows_the_name_of_every_flag() {
        let names: Vec<_> = FLAGS.iter().map(|spec| spec.name).collect();
        assert_eq!(CLUSTER_FLAG_NAMES, names.join(" "));
    }
}
