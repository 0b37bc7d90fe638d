//! Makes a new plan whenever the checks have found something new.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::expected::{Expected, Inventory};
use super::findings::{Findings, SharedFindings};
use super::group::{Group, Update};
use super::plan::{LeftOut, Planner};
use super::resources::Resources;
use super::survey::Survey;
use crate::check::{NodeConfig, Selection};
use crate::engine::check::{CheckId, CheckSpec, RESERVED, STARTUP};

pub struct Discovery {
    findings: SharedFindings,
    inventory: Box<dyn Inventory>,
    /// One for each `plugins:` argument.
    groups: Vec<(Selection, Group)>,
    /// The names of all checks, and the reserved ones.
    names: Vec<Rc<str>>,
}

impl Discovery {
    /// `names` are those of the checks that the user has given.
    pub fn new(
        node: &Rc<NodeConfig>,
        inventory: Option<Box<dyn Inventory>>,
        mut names: Vec<Rc<str>>,
    ) -> Self {
        names.extend(RESERVED.into_iter().chain([STARTUP]).map(Rc::from));
        Self {
            findings: Rc::new(RefCell::new(Findings::new(node))),
            inventory: inventory.unwrap_or_else(|| Box::new(Resources::default())),
            groups: Vec::new(),
            names,
        }
    }

    /// Takes the check of a `plugins:` argument, and returns one that also surveys the node.
    pub fn add_group(&mut self, selection: Selection, spec: CheckSpec) -> CheckSpec {
        let group = Group::new(
            &spec,
            &self.findings.borrow().node,
            Rc::clone(&self.findings),
        );
        let survey = Survey {
            folders: spec.check,
            findings: Rc::clone(&self.findings),
            counts_resources: !selection.is_every_socket,
        };
        self.groups.push((selection, group));
        CheckSpec {
            check: Box::new(survey),
            ..spec
        }
    }

    /// If `check` is a `plugins:` argument, a line for the log on what it has newly found.
    pub fn announce(&mut self, check: &CheckId) -> Option<String> {
        self.groups
            .iter_mut()
            .find_map(|(_, group)| group.announce(check))
    }

    /// The API server's objects may have changed. That waits for the next round, unless the checks
    /// are waiting for those objects.
    #[cfg(feature = "cluster")]
    pub fn handle_objects(&mut self) {
        let findings = &mut *self.findings.borrow_mut();
        findings.has_news |= findings.gap.as_ref().is_some_and(|gap| gap.is_coming);
    }

    pub fn has_news(&self, now: Instant) -> bool {
        let findings = self.findings.borrow();
        findings.has_news || findings.identifying_until.is_some_and(|time| time <= now)
    }

    /// Returns what to change in the engine.
    pub fn plan(&mut self, now: Instant) -> Vec<Update> {
        let findings = &mut *self.findings.borrow_mut();
        findings.has_news = false;
        findings.sockets.mark_endpoints();
        findings.identifying_until = findings
            .sockets
            .identifying_until()
            .filter(|time| now < *time);
        let is_whole_node = self
            .groups
            .iter()
            .all(|(selection, _)| !selection.is_every_socket);
        let expected = if is_whole_node && findings.has_listed() {
            let counts = findings
                .counts
                .as_ref()
                .map(|reply| reply.resources.as_slice());
            self.inventory.expect(&findings.sockets, counts, now)
        } else {
            Expected::default()
        };
        let (mut left_out, mut updates) = (LeftOut::default(), Vec::new());
        for (selection, group) in &mut self.groups {
            let planner = Planner {
                sockets: &findings.sockets,
                expected: &expected,
                selection,
                node: &findings.node,
                now,
            };
            let (subjects, may_remove) = (
                planner.plan(&mut left_out),
                findings.identifying_until.is_none(),
            );
            group.update(
                subjects,
                &planner,
                may_remove,
                &mut self.names,
                &mut updates,
            );
        }
        (findings.left_out, findings.gap) = (Rc::new(left_out), expected.gap);
        updates
    }
}
