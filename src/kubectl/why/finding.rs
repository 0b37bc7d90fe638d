//! What `why` concludes about one pod.

use crate::advice::Advice;
use crate::kinds::event::Event;
use crate::plugin::Plugin;

/// In the order in which a list of pods shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Plugin,
    Unknown,
    NoPlugin,
    /// The pod is not stuck.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Claim,
    Provision,
    Schedule,
    Allocate,
    Attach,
    Register,
    Mount,
    Prepare,
    Start,
    Unmount,
    Unprepare,
    Delete,
}

#[derive(Clone)]
pub struct Finding {
    pub fault: Fault,
    /// A stable word for the cause. `docs/kubectl.md` lists them.
    pub code: &'static str,
    pub step: Option<Step>,
    /// Finishes the sentence "the pod has waited 12m".
    pub goal: String,
    /// The cause in a few words.
    pub summary: String,
    pub cause: String,
    pub next: Advice,
    pub plugin: Option<Plugin>,
    /// The node on which the plugin was looked at.
    pub node: Option<String>,
    pub culprit: Option<Culprit>,
    /// What Kubernetes says, in its own words.
    pub quote: Option<String>,
}

/// The pod or the workload that is at fault.
#[derive(Clone, PartialEq)]
pub struct Culprit {
    /// The kind and the full name of a workload.
    pub workload: Option<(&'static str, String)>,
    pub pod: Option<String>,
    /// No ledger ties it to the plugin.
    pub is_guess: bool,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plugin => "plugin",
            Self::Unknown => "cannot-tell",
            Self::NoPlugin => "no-plugin",
            Self::None => "not-stuck",
        }
    }

    pub fn exit_status(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Plugin => 2,
            Self::NoPlugin => 3,
            Self::Unknown => 4,
        }
    }
}

impl Step {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Finding {
    pub fn new(fault: Fault, code: &'static str, summary: impl Into<String>) -> Self {
        Self {
            fault,
            code,
            step: None,
            goal: String::new(),
            summary: summary.into(),
            cause: String::new(),
            next: Advice::default(),
            plugin: None,
            node: None,
            culprit: None,
            quote: None,
        }
    }

    pub fn cause(mut self, cause: impl Into<String>) -> Self {
        self.cause = cause.into();
        self
    }

    pub fn next(mut self, next: Advice) -> Self {
        self.next = next;
        self
    }

    /// A step that is already set stays, because it is the more exact one.
    pub fn at(mut self, step: Step, goal: impl Into<String>) -> Self {
        self.step.get_or_insert(step);
        self.goal = goal.into();
        self
    }

    pub fn about(mut self, plugin: &Plugin) -> Self {
        self.plugin = Some(plugin.clone());
        self
    }

    /// If it quotes a part of the Event, it gets the whole.
    pub fn quoting_whole(self, event: &Event) -> Self {
        let event = self.quote.as_ref().and(Some(event));
        self.quoting(event)
    }

    pub fn quoting(mut self, event: Option<&Event>) -> Self {
        self.quote = event
            .map(|event| format!("{}: {}", event.reason, event.message))
            .or(self.quote);
        self
    }
}
