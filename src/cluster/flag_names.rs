//! The names of the cluster's flags. The default build has them too, to say which build takes them.

pub const FLAG_NAMES: &str = "--cluster-view --plugin-pods --plugin-pod-start --node-condition \
    --condition-grace --remove-taint --agent --agent-grace --node-selector --service-health \
    --nodeport-addresses --api-server --token-file --ca-file --objects";
