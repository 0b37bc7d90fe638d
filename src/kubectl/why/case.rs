//! The pod under diagnosis, and what every step needs: its Events, its node, and the commonest findings.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use super::finding::{Fault, Finding, Step};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::event::Event;
use crate::kinds::pod::Pod;
use crate::objects::metadata::Timestamp;
use crate::objects::node::Node;
use crate::snapshot::Snapshot;

/// A step that has taken less than this may simply be under way.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// A failure that goes on is reported again at least every five minutes.
const EVENT_LIFE: Duration = Duration::from_secs(15 * 60);

/// One pod, and all that is known around it.
pub struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub pod: &'a Pod,
    pub date: SystemTime,
    pub ruled_out: RefCell<Vec<String>>,
}

impl<'a> Case<'a> {
    pub fn new(snapshot: &'a Snapshot, pod: &'a Pod, date: SystemTime) -> Self {
        Self {
            snapshot,
            pod,
            date,
            ruled_out: RefCell::default(),
        }
    }

    /// A finding if the node is known not to be ready. Nothing else on it can be judged then.
    pub fn judge_node(&self, name: &str) -> Option<Finding> {
        let node: &Node = self.snapshot.get(name).found()?;
        let ready = node.condition("Ready")?;
        if !is_down(node) {
            self.rule_out(format!("{name} is ready"));
            return None;
        }
        let finding = Finding::new(
            Fault::NoPlugin,
            "node-not-ready",
            format!("its node {name} is not ready"),
        );
        Some(
            finding
                .cause(&ready.message)
                .next(Advice::new("look at the node and its kubelet").describe(Kind::Node, name)),
        )
    }

    /// A plugin on a node that is not ready may be in order, and what the node last said of it is stale.
    pub fn judge_node_behind(&self, finding: &Finding) -> Option<Finding> {
        Some(Finding {
            step: finding.step,
            goal: finding.goal.clone(),
            ..self.judge_node(finding.node.as_ref()?)?
        })
    }

    /// The pod's current Events, the latest first.
    pub fn events(&self) -> Vec<&'a Event> {
        self.events_of(Kind::Pod, &self.pod.name, &self.pod.uid)
    }

    pub fn events_of(&self, kind: Kind, name: &str, uid: &str) -> Vec<&'a Event> {
        let mut events = self.snapshot.events(kind, name, uid).items;
        events.retain(|event| event.time.age(self.date).is_none_or(|age| age < EVENT_LIFE));
        events
    }

    /// Whether something that began at `time` has had long enough.
    pub fn is_overdue(&self, time: Timestamp) -> bool {
        time.age(self.date).is_some_and(|age| age >= PATIENCE)
    }

    /// Whether a plugin's pod has started too recently to have done its work.
    pub fn is_new(&self, pod: &Pod) -> bool {
        let age = pod.last_start().age(self.date);
        age.is_some_and(|age| age < PATIENCE)
    }

    /// Notes a fact that excludes a cause.
    pub fn rule_out(&self, fact: String) {
        let mut facts = self.ruled_out.borrow_mut();
        if !facts.contains(&fact) {
            facts.push(fact);
        }
    }

    pub fn describe_pod(&self, text: &str) -> Advice {
        Advice::new(text).describe(Kind::Pod, &self.pod.name)
    }
}

pub fn is_down(node: &Node) -> bool {
    node.condition("Ready")
        .is_some_and(|ready| ready.status != "True")
}

/// A failure from before a plugin's pod last started says nothing of the pod that runs now.
pub fn retrying(who: &str, pod: &Pod, failure: Timestamp) -> Option<Finding> {
    let summary = format!("{who} has started since the last failure");
    let finding = Finding::new(Fault::Unknown, "retrying", summary)
        .cause("the next try comes within a few minutes")
        .next(Advice::new("wait, and ask again"));
    (failure.0.is_some() && pod.last_start() > failure).then_some(finding)
}

pub fn not_stuck(code: &'static str, summary: impl Into<String>) -> Finding {
    Finding::new(Fault::None, code, summary)
}

/// Of the findings for one step, the first that is sure, or else the first.
pub fn surest(findings: impl Iterator<Item = Finding>) -> Option<Finding> {
    let mut unsure = None;
    for finding in findings {
        if finding.fault != Fault::Unknown {
            return Some(finding);
        }
        unsure.get_or_insert(finding);
    }
    unsure
}

pub fn read_kubelet_log(node: &str) -> Advice {
    Advice::new(format!(
        "read the kubelet's log on {node}, and look for this pod's name"
    ))
}

/// A name that nothing has, with the one that was probably meant.
pub fn misspelt(noun: &str, name: &str, near: &str) -> Finding {
    Finding::new(
        Fault::NoPlugin,
        "misspelt",
        format!("there is no {noun} \"{name}\""),
    )
    .cause(format!("it is probably a misspelling of \"{near}\""))
    .next(Advice::new(format!("write \"{near}\" in its place")))
}

/// An object that the pod names, and that does not exist.
pub fn missing(kind: Kind, name: &str, near: Option<&str>) -> Finding {
    let finding = match near {
        Some(near) => misspelt(kind.name(), name, near),
        None => Finding::new(
            Fault::NoPlugin,
            "missing",
            format!("there is no {} \"{name}\"", kind.name()),
        )
        .next(Advice::new("create it, or name one that exists")),
    };
    finding.at(Step::Claim, "")
}
