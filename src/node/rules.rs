//! What the flags ask about our node.

use std::time::Duration;

use super::start_up_taint::StartUpTaint;

#[derive(Clone, Default)]
pub struct NodeRules {
    pub name: String,
    /// `--cluster-view`.
    pub has_view: bool,
    /// `--plugin-pods`.
    pub watches_pods: bool,
    /// The UID of the pod that we run in.
    pub own_pod: Option<String>,
    /// How long a plugin's pod has to become ready, and to start its plugin.
    pub time_to_start: Duration,
    pub condition: Option<ConditionRules>,
    pub taint: Option<StartUpTaint>,
    /// How many passes in a row each check needs before the taint is lifted.
    pub successes: u32,
    pub is_serving: bool,
}

#[derive(Clone)]
pub struct ConditionRules {
    pub r#type: String,
    /// How long the node may fail before the condition turns False.
    pub grace: Duration,
}
