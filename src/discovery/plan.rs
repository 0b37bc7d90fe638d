//! Which names get a check: those that have a socket, those that are expected, and those that the
//! user requires.

use std::rc::Rc;
use std::time::Instant;

use super::expected::{Expectation, Expected, Standing, SubjectKind};
use super::sockets::{Instance, Socket, Sockets};
use crate::check::{NodeConfig, Selection};
use crate::resource::is_resource_name;
use crate::text::matches_pattern;

/// The most plugins that get a check. A required plugin gets one even past this.
const PLUGIN_LIMIT: usize = 1024;

/// All that one check is about.
#[derive(Default)]
pub struct Subject {
    pub name: Rc<str>,
    pub kind: SubjectKind,
    pub instances: Vec<Instance>,
    pub expectation: Rc<Expectation>,
    /// Some socket of its name is dead.
    pub has_dead_socket: bool,
}

/// What has been found and gets no check.
#[derive(Default)]
pub struct LeftOut {
    /// The sockets that have never answered. Each may yet turn out to be a plugin that counts.
    pub unanswered: Vec<Instance>,
    /// Some plugins have no check because there are too many.
    pub is_over_limit: bool,
    /// The drivers that `deep=` names, and that have no check.
    pub deep: Vec<String>,
}

pub struct Planner<'a> {
    pub sockets: &'a Sockets,
    pub expected: &'a Expected,
    pub selection: &'a Selection,
    pub node: &'a NodeConfig,
    pub now: Instant,
}

impl Planner<'_> {
    /// The subjects, sorted by name.
    pub fn plan(&self, left_out: &mut LeftOut) -> Vec<Subject> {
        let mut subjects = self.found(left_out);
        if self.selection.is_every_socket {
            return subjects;
        }
        self.add_expected(&mut subjects);
        self.add_required(&mut subjects);
        for subject in &mut subjects {
            let is_device = subject.kind == SubjectKind::Resource
                || subject.instances.iter().any(Instance::is_device_plugin);
            let named = self.expected.find(&subject.name);
            subject.expectation = Rc::clone(named.unwrap_or(self.expected.other(is_device)));
        }
        let deep = self.selection.deep_drivers().iter();
        left_out.deep.extend(
            deep.filter(|driver| find(&subjects, driver).is_err())
                .cloned(),
        );
        subjects
    }

    /// A subject for each name that has a socket which counts.
    fn found(&self, left_out: &mut LeftOut) -> Vec<Subject> {
        let (selection, mut subjects) = (self.selection, Vec::new());
        for socket in self.sockets.iter() {
            let (instance, name) = (&socket.instance, &socket.name);
            if selection.is_every_socket {
                let path = instance.plugin.socket.to_string_lossy().into();
                entry(&mut subjects, &path).instances.push(instance.clone());
                continue;
            }
            let is_leftover = self.is_leftover(socket);
            let is_selected = !selection.excludes(name) && !is_leftover;
            let has_room = subjects.len() < PLUGIN_LIMIT || find(&subjects, name).is_ok();
            if selection.requires(name) || (is_selected && has_room) {
                let subject = entry(&mut subjects, name);
                subject.instances.push(instance.clone());
                subject.has_dead_socket |= socket.dead_for(self.now).is_some();
                continue;
            }
            left_out.is_over_limit |= is_selected;
            // A file name in the registry may mislead, and a socket may not be listening yet.
            if !socket.has_answered && (instance.is_in_registry || is_leftover) {
                left_out.unanswered.push(instance.clone());
            }
        }
        subjects
    }

    /// Whether the socket is dead, and nothing says that its plugin should run.
    pub fn is_leftover(&self, socket: &Socket) -> bool {
        let Some(dead_for) = socket.dead_for(self.now) else {
            return false;
        };
        let (named, is_device) = (
            self.expected.find(&socket.name),
            socket.instance.is_device_plugin(),
        );
        let expectation = named.unwrap_or(self.expected.other(is_device));
        let is_accounted_for = if is_device && socket.has_answered {
            // Its resources speak for it.
            self.node.can_count_devices()
        } else {
            named.is_none()
                && (self.expected.knows_pods || (self.node.is_gate && !socket.has_answered))
        };
        is_accounted_for
            || expectation.standing == Standing::Removed
            || self.is_forgotten(expectation, dead_for)
    }

    fn is_forgotten(&self, expectation: &Expectation, gone_for: std::time::Duration) -> bool {
        !expectation.has_owner
            && self
                .selection
                .forget
                .is_some_and(|forget| gone_for > forget)
    }

    fn add_expected(&self, subjects: &mut Vec<Subject>) {
        let selection = self.selection;
        for expectation in &self.expected.named {
            let name = &expectation.name;
            let is_left_out = |name: &str| selection.excludes(name) && !selection.requires(name);
            let is_over = expectation.standing == Standing::Removed
                || self.is_forgotten(expectation, expectation.gone_for);
            let is_excluded =
                is_left_out(name) || expectation.aliases.iter().any(|alias| is_left_out(alias));
            // A driver whose socket gave it no check has been left out already.
            let has_socket =
                expectation.kind == SubjectKind::Plugin && expectation.lost_type.is_none();
            if !is_over && !is_excluded && !has_socket {
                let subject = entry(subjects, name);
                subject.kind = expectation.kind;
            }
        }
    }

    /// Adds a subject for each requirement that nothing else meets.
    fn add_required(&self, subjects: &mut Vec<Subject>) {
        for (pattern, _) in &self.selection.required {
            let is_match = |subject: &Subject| {
                // A file's name alone meets no requirement.
                let mut sockets = subject
                    .instances
                    .iter()
                    .filter_map(|own| self.sockets.find(own));
                subject.kind != SubjectKind::Workload
                    && matches_pattern(pattern, &subject.name)
                    && (subject.instances.is_empty() || sockets.any(|socket| socket.has_answered))
            };
            if pattern.contains('*') && subjects.iter().any(is_match) {
                continue;
            }
            let subject = entry(subjects, &pattern.as_str().into());
            if is_resource_name(pattern) {
                subject.kind = SubjectKind::Resource;
            }
        }
    }
}

pub fn find(subjects: &[Subject], name: &str) -> Result<usize, usize> {
    subjects.binary_search_by(|subject| (*subject.name).cmp(name))
}

/// The subject of this name. It is added if it is not there.
#[allow(clippy::indexing_slicing, reason = "it was found or put there")]
pub fn entry<'a>(subjects: &'a mut Vec<Subject>, name: &Rc<str>) -> &'a mut Subject {
    let index = find(subjects, name).unwrap_or_else(|index| {
        let subject = Subject {
            name: Rc::clone(name),
            ..Subject::default()
        };
        subjects.insert(index, subject);
        index
    });
    &mut subjects[index]
}
