//! A DaemonSet, and whether it should have a pod on a node. The rules are its controller's.

use serde::Deserialize;

use super::json::nullable;
use super::metadata::Metadata;
use super::node::Node;
use super::pod_spec::PodSpec;
use super::taint::{NO_EXECUTE, NO_SCHEDULE, Taint};

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub is_being_deleted: bool,
    pub template: PodSpec,
}

#[derive(Debug, PartialEq)]
pub enum Placement {
    Wanted,
    /// It selects the node, but these `NoSchedule` taints keep a new pod away. An old pod stays.
    KeptAway(Vec<Taint>),
    /// This `NoExecute` taint takes its pod off the node.
    Evicted(Taint),
    NotSelected,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DaemonSetJson {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: PodSpec,
}

impl From<DaemonSetJson> for DaemonSet {
    fn from(DaemonSetJson { metadata, spec }: DaemonSetJson) -> Self {
        Self {
            name: metadata.full_name(),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            template: spec.template.spec,
        }
    }
}

impl DaemonSet {
    pub fn placement(&self, node: &Node) -> Placement {
        if !self.template.selects(node) {
            return Placement::NotSelected;
        }
        let untolerated = node.taints.iter().filter(|taint| !self.tolerates(taint));
        if let Some(taint) = untolerated.clone().find(|taint| taint.effect == NO_EXECUTE) {
            return Placement::Evicted(taint.clone());
        }
        let taints: Vec<Taint> = untolerated
            .filter(|taint| taint.effect == NO_SCHEDULE)
            .cloned()
            .collect();
        if taints.is_empty() {
            Placement::Wanted
        } else {
            Placement::KeptAway(taints)
        }
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        // The controller adds these tolerations to every pod that it makes.
        let is_added = match (
            taint.key.strip_prefix("node.kubernetes.io/"),
            taint.effect.as_str(),
        ) {
            (Some("not-ready" | "unreachable"), NO_EXECUTE) => true,
            (
                Some("disk-pressure" | "memory-pressure" | "pid-pressure" | "unschedulable"),
                NO_SCHEDULE,
            ) => true,
            (Some("network-unavailable"), NO_SCHEDULE) => self.template.host_network,
            _ => false,
        };
        is_added
            || self
                .template
                .tolerations
                .iter()
                .any(|toleration| toleration.tolerates(taint))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::objects::node::NodeJson;

    fn placement(spec: Value, taints: Value) -> String {
        let node =
            json!({"metadata": {"name": "n1", "labels": {"gpu": "4"}}, "spec": {"taints": taints}});
        let node = Node::from(NodeJson::deserialize(node).unwrap());
        let set = DaemonSetJson::deserialize(json!({"spec": {"template": {"spec": spec}}}));
        match DaemonSet::from(set.unwrap()).placement(&node) {
            Placement::KeptAway(taints) => format!("kept away by {}", taints[0]),
            Placement::Evicted(taint) => format!("evicted by {taint}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn the_name_the_selector_and_one_term_of_the_affinity_must_all_match() {
        let affinity = |terms: Value| {
            let required = json!({"nodeSelectorTerms": terms});
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
        };
        let term = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
        for (spec, is_wanted) in [
            (json!({}), true),
            (
                json!({"nodeName": "n1", "nodeSelector": {"gpu": "4"}}),
                true,
            ),
            (json!({"nodeName": "n2"}), false),
            (json!({"nodeSelector": {"gpu": "4", "os": "linux"}}), false),
            (
                affinity(json!([
                    term("gpu", "In", &["1"]),
                    term("gpu", "Gt", &["3"])
                ])),
                true,
            ),
            (affinity(json!([term("gpu", "In", &["1", "4"])])), true),
            (
                affinity(json!([
                    term("gpu", "Gt", &["4"]),
                    term("gpu", "Lt", &["4"])
                ])),
                false,
            ),
            (
                affinity(json!([
                    term("gpu", "NotIn", &["4"]),
                    term("os", "Exists", &[])
                ])),
                false,
            ),
            (affinity(json!([term("os", "NotIn", &["windows"])])), true),
            (
                affinity(json!([term("gpu", "DoesNotExist", &[]), {}])),
                false,
            ),
            (affinity(json!([named("n1")])), true),
            (affinity(json!([named("n2")])), false),
        ] {
            let expected = if is_wanted { "Wanted" } else { "NotSelected" };
            assert_eq!(placement(spec.clone(), json!([])), expected, "{spec}");
        }
    }

    #[test]
    fn a_taint_counts_unless_the_template_or_the_controller_tolerates_it() {
        let taint = |key: &str, effect| json!([{"key": key, "value": "v", "effect": effect}]);
        let system = |name, effect| taint(&format!("node.kubernetes.io/{name}"), effect);
        let tolerating = |toleration: Value| json!({"tolerations": [toleration]});
        for (spec, taints, expected) in [
            (json!({}), taint("a", "PreferNoSchedule"), "Wanted"),
            (
                json!({}),
                taint("a", NO_SCHEDULE),
                "kept away by a=v:NoSchedule",
            ),
            (
                json!({}),
                taint("a", NO_EXECUTE),
                "evicted by a=v:NoExecute",
            ),
            (
                tolerating(json!({"operator": "Exists"})),
                taint("a", NO_EXECUTE),
                "Wanted",
            ),
            (
                tolerating(json!({"key": "a", "value": "v"})),
                taint("a", NO_EXECUTE),
                "Wanted",
            ),
            (
                tolerating(json!({"key": "a", "value": "w"})),
                taint("a", NO_EXECUTE),
                "evicted",
            ),
            (
                tolerating(json!({"key": "b", "operator": "Exists"})),
                taint("a", NO_EXECUTE),
                "evicted",
            ),
            (
                tolerating(json!({"operator": "Exists", "effect": NO_SCHEDULE})),
                taint("a", NO_EXECUTE),
                "evicted",
            ),
            (json!({}), system("disk-pressure", NO_SCHEDULE), "Wanted"),
            (json!({}), system("not-ready", NO_EXECUTE), "Wanted"),
            (json!({}), system("not-ready", NO_SCHEDULE), "kept away"),
            (
                json!({}),
                system("network-unavailable", NO_SCHEDULE),
                "kept away",
            ),
            (
                json!({"hostNetwork": true}),
                system("network-unavailable", NO_SCHEDULE),
                "Wanted",
            ),
        ] {
            let found = placement(spec.clone(), taints.clone());
            assert!(found.starts_with(expected), "{spec} {taints}: {found}");
        }
    }
}
