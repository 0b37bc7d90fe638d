//! What the flags ask about our own node, and what they have written to it.

use crate::check::NodeConfig;
use crate::cli::flags::{AnyFlag, ClusterFlag, Flag, Given};
use crate::node::{ConditionRules, NodeRules, StartUpTaint};
use crate::objects::selector::is_key;

const KUBERNETES_CONDITIONS: [&str; 5] = [
    "Ready",
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];
pub const NEEDS_NODE: &str = "needs --node-name, KUBE_NODE_NAME or NODE_NAME";

/// As the kubelet and kube-proxy take a node's name.
pub fn node_name(given: &Given<'_>) -> Option<String> {
    Some(given.text(Flag::NodeName)?.to_lowercase())
}

/// The first flag that is given of those that write to the Node.
pub fn writing_flag(given: &Given<'_>) -> Option<&'static str> {
    let mut flags = [ClusterFlag::NodeCondition, ClusterFlag::RemoveTaint].into_iter();
    flags.find(|flag| given.has(*flag)).map(AnyFlag::name)
}

/// `None` if no flag asks about our node.
pub fn rules(given: &Given<'_>, config: &NodeConfig) -> Result<Option<NodeRules>, String> {
    let (condition, taint) = (condition_rules(given)?, taint(given)?);
    let (has_view, watches_pods) = (
        given.switch(ClusterFlag::ClusterView)?,
        given.switch(ClusterFlag::PluginPods)?,
    );
    let flag = writing_flag(given)
        .or(has_view.then_some(ClusterFlag::ClusterView.name()))
        .or(watches_pods.then_some(ClusterFlag::PluginPods.name()));
    let Some(flag) = flag else {
        return Ok(None);
    };
    Ok(Some(NodeRules {
        name: node_name(given).ok_or_else(|| format!("{flag} {NEEDS_NODE}"))?,
        has_view,
        watches_pods,
        own_pod: given.text(Flag::PodUid),
        time_to_start: config.time_to_start(),
        condition,
        taint,
        successes: given.successes()?,
        is_serving: config.is_serving,
    }))
}

fn condition_rules(given: &Given<'_>) -> Result<Option<ConditionRules>, String> {
    let expected = "a name of your own, such as PluginsReady or example.com/GPUReady";
    let r#type = given.parsed(ClusterFlag::NodeCondition, expected, |name| {
        (is_key(name) && !KUBERNETES_CONDITIONS.contains(&name)).then(|| name.into())
    })?;
    let grace = given
        .duration(ClusterFlag::ConditionGrace)?
        .unwrap_or_default();
    Ok(r#type.map(|r#type| ConditionRules { r#type, grace }))
}

fn taint(given: &Given<'_>) -> Result<Option<StartUpTaint>, String> {
    if given.all(ClusterFlag::RemoveTaint).count() > 1 {
        return Err("--remove-taint is given twice; it takes one taint".into());
    }
    let expected = "KEY, or KEY: and NoSchedule, PreferNoSchedule or NoExecute";
    given.parsed(ClusterFlag::RemoveTaint, expected, StartUpTaint::parse)
}
