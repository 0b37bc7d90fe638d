//! The names of the cluster's flags. The default build has them too, to say which build takes them.

pub const FLAG_NAMES: &str = "--agent --agent-grace --node-selector --service-health \
    --nodeport-addresses --cluster-view --node-condition --remove-taint \
    --api-server --token-file --ca-file --objects";
