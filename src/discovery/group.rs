//! The checks that one `plugins:` argument stands for: one for each plugin's name.

use std::cell::RefCell;
use std::rc::Rc;

use super::Change;
use super::sockets::Sockets;
use crate::check::discovered::{Discovered, Subject};
use crate::check::plugin::Examiner;
use crate::check::{NodeConfig, Selection};
use crate::model::check::{CheckId, CheckSpec, Options};
use crate::model::need::UncheckedSockets;
use crate::model::text::matches_pattern;

/// Required plugins are checked beyond this too.
const PLUGIN_LIMIT: usize = 1024;

pub struct Group {
    pub selection: Selection,
    /// Of the argument's own check. The group's checks come right after it, and count for its name.
    owner: CheckId,
    options: Options,
    pub(super) examiner: Rc<RefCell<Examiner>>,
    /// The checks that are in the engine, sorted by their subjects' names.
    members: Vec<Member>,
    /// Each type that a plugin has had whose exact name is required.
    required_types: Vec<(Rc<str>, String)>,
    pub(super) unchecked: UncheckedSockets,
}

struct Member {
    id: CheckId,
    subject: Rc<Subject>,
    /// Its sockets are gone. It stays only until the new sockets have said whose they are.
    is_leaving: bool,
}

impl Group {
    pub fn new(selection: Selection, owner: &CheckSpec, node: &NodeConfig) -> Self {
        Self {
            selection,
            owner: owner.id.clone(),
            options: owner.options,
            examiner: Rc::new(RefCell::new(Examiner::new(node))),
            members: Vec::new(),
            required_types: Vec::new(),
            unchecked: UncheckedSockets::default(),
        }
    }

    /// Brings the checks into line with the sockets. `may_remove` is false while a new socket may
    /// yet turn out to be the next instance of a plugin whose old socket is gone.
    pub(super) fn update(
        &mut self,
        sockets: &Sockets,
        may_remove: bool,
        names: &mut Vec<Rc<str>>,
    ) -> Vec<Change> {
        let mut subjects = self.found_subjects(sockets);
        self.add_required(&mut subjects);
        let (mut changes, mut kept) = (Vec::new(), Vec::new());
        for mut member in std::mem::take(&mut self.members) {
            let Subject {
                name, instances, ..
            } = &*member.subject;
            let mut left = instances
                .iter()
                .filter_map(|instance| sockets.find(instance));
            let has_vanished =
                member.is_leaving || (!instances.is_empty() && left.clone().count() == 0);
            let is_wanted = find(&subjects, name).is_ok();
            member.is_leaving = !is_wanted && has_vanished && !may_remove;
            if is_wanted || member.is_leaving {
                entry(&mut subjects, name);
                kept.push(member);
            } else {
                let forget = self.selection.forget;
                let is_gone = has_vanished || left.any(|socket| socket.is_leftover(forget));
                names.retain(|taken| *taken != member.id.name);
                changes.push(Change::Remove {
                    id: member.id,
                    is_gone,
                });
            }
        }
        let mut kept = kept.into_iter().peekable();
        for subject in subjects {
            let member = match kept.next_if(|member| member.subject.name == subject.name) {
                Some(member) if *member.subject == subject => {
                    self.members.push(member);
                    continue;
                }
                Some(member) => Member {
                    subject: Rc::new(subject),
                    ..member
                },
                None => Member {
                    id: self.new_id(&subject.name, names),
                    subject: Rc::new(subject),
                    is_leaving: false,
                },
            };
            changes.push(Change::Insert(self.spec(&member)));
            self.members.push(member);
        }
        changes
    }

    /// A subject for each name that has a socket which counts, sorted by name.
    fn found_subjects(&mut self, sockets: &Sockets) -> Vec<Subject> {
        let (selection, mut subjects) = (&self.selection, Vec::new());
        self.unchecked = UncheckedSockets::default();
        for socket in sockets.iter() {
            let (instance, name) = (&socket.instance, &socket.name);
            if selection.is_every_socket {
                let path = instance.plugin.socket.to_string_lossy().into();
                entry(&mut subjects, &path).map(|subject| subject.instances.push(instance.clone()));
                continue;
            }
            let is_selected = !selection.excludes(name) && !socket.is_leftover(selection.forget);
            let has_room = subjects.len() < PLUGIN_LIMIT || find(&subjects, name).is_ok();
            let is_required = selection.requires(name);
            if is_required || (is_selected && has_room) {
                if let Some(subject) = entry(&mut subjects, name) {
                    subject.is_required = is_required;
                    subject.instances.push(instance.clone());
                }
                continue;
            }
            self.unchecked.is_over_limit |= is_selected;
            if instance.is_in_registry && !socket.is_identified() {
                (self.unchecked.unidentified).push(Rc::clone(&instance.plugin.socket));
            }
        }
        subjects
    }

    /// Adds a subject for each requirement that no socket meets.
    fn add_required(&mut self, subjects: &mut Vec<Subject>) {
        for pattern in &self.selection.required {
            let is_met = |subject: &Subject| {
                !subject.instances.is_empty() && matches_pattern(pattern, &subject.name)
            };
            if pattern.contains('*') && subjects.iter().any(is_met) {
                continue;
            }
            let Some(subject) = entry(subjects, &pattern.as_str().into()) else {
                continue;
            };
            subject.is_required = true;
            subject.lost_type = lost_type(subject, &mut self.required_types);
        }
    }

    /// If the plugin's name is taken, it gets the argument's name in front.
    fn new_id(&self, plugin: &Rc<str>, names: &mut Vec<Rc<str>>) -> CheckId {
        let mut name = Rc::clone(plugin);
        while names.contains(&name) {
            name = format!("{}.{name}", self.owner.name).into();
        }
        names.push(Rc::clone(&name));
        let order = self.owner.order + 1;
        CheckId { order, name }
    }

    fn spec(&self, member: &Member) -> CheckSpec {
        CheckSpec {
            id: member.id.clone(),
            group: Some(Rc::clone(&self.owner.name)),
            options: self.options,
            check: Box::new(Discovered {
                subject: Rc::clone(&member.subject),
                examiner: Rc::clone(&self.examiner),
            }),
        }
    }
}

/// Remembers the types that the subject's instances have, and gives one that none has any more.
fn lost_type(subject: &Subject, known: &mut Vec<(Rc<str>, String)>) -> Option<String> {
    let types = || {
        subject
            .instances
            .iter()
            .map(|instance| instance.plugin_type())
    };
    for plugin_type in types().filter(|found| crate::check::plugin::TYPES.contains(found)) {
        let pair = (Rc::clone(&subject.name), plugin_type.to_owned());
        if !known.contains(&pair) {
            known.push(pair);
        }
    }
    let is_lost = |(name, had): &&(Rc<str>, String)| {
        *name == subject.name && types().all(|found| found != had)
    };
    known.iter().find(is_lost).map(|(_, had)| had.clone())
}

fn find(subjects: &[Subject], name: &str) -> Result<usize, usize> {
    subjects.binary_search_by(|subject| (*subject.name).cmp(name))
}

/// The subject of this name. It is added if it is not there.
fn entry<'a>(subjects: &'a mut Vec<Subject>, name: &Rc<str>) -> Option<&'a mut Subject> {
    let index = find(subjects, name).unwrap_or_else(|index| {
        let subject = Subject {
            name: Rc::clone(name),
            is_required: false,
            instances: Vec::new(),
            lost_type: None,
        };
        subjects.insert(index, subject);
        index
    });
    subjects.get_mut(index)
}
