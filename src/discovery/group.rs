//! The checks that one `plugins:` argument stands for: one in the engine for each subject.

use std::cell::RefCell;
use std::mem::replace;
use std::rc::Rc;

use super::expected::SubjectKind;
use super::findings::SharedFindings;
use super::plan::{Planner, Subject, entry, find};
use super::subject_check::SubjectCheck;
use crate::check::plugin::{Demands, Examiner};
use crate::check::{NodeConfig, Selection};
use crate::engine::check::{CheckId, CheckSpec, Options};
use crate::text::one_line;

pub enum Update {
    Insert(CheckSpec),
    /// The check's sockets have changed.
    Refresh(CheckId),
    /// `is_gone` is false if the plugin is still checked, under another name.
    Remove {
        id: CheckId,
        is_gone: bool,
    },
}

pub struct Group {
    /// Of the argument's own check. The group's checks come right after it, and count for its name.
    survey: CheckId,
    options: Options,
    /// Each check's examiner is made from this one, and shares what it knows of the kubelet.
    examiner: Examiner,
    findings: SharedFindings,
    /// The checks that are in the engine, sorted by their subjects' names.
    members: Vec<Member>,
    has_announced: bool,
}

struct Member {
    id: CheckId,
    /// Shared with the check, which so keeps its memory from one plan to the next.
    subject: Rc<RefCell<Subject>>,
    /// Its sockets are gone. It stays only until the new sockets have said whose they are.
    is_leaving: bool,
    is_announced: bool,
}

impl Group {
    pub fn new(survey: &CheckSpec, node: &Rc<NodeConfig>, findings: SharedFindings) -> Self {
        Self {
            survey: survey.id.clone(),
            options: survey.options,
            examiner: Examiner::new(node, Demands::default()),
            findings,
            members: Vec::new(),
            has_announced: false,
        }
    }

    /// Brings the checks into line with `subjects`. `may_remove` is false while a new socket may
    /// yet turn out to be the next instance of a plugin whose old socket is gone. `names` are those
    /// that are taken.
    pub fn update(
        &mut self,
        mut subjects: Vec<Subject>,
        planner: &Planner<'_>,
        may_remove: bool,
        names: &mut Vec<Rc<str>>,
        updates: &mut Vec<Update>,
    ) {
        let mut kept = Vec::new();
        for mut member in std::mem::take(&mut self.members) {
            let old = Rc::clone(&member.subject);
            let old = old.borrow();
            let mut remaining = old
                .instances
                .iter()
                .filter_map(|instance| planner.sockets.find(instance));
            let has_vanished =
                member.is_leaving || (!old.instances.is_empty() && remaining.clone().count() == 0);
            let is_wanted = find(&subjects, &old.name).is_ok();
            member.is_leaving = !is_wanted && has_vanished && !may_remove;
            if is_wanted || member.is_leaving {
                // A leaving check gets a subject with no socket, which makes its runs wait.
                entry(&mut subjects, &old.name);
                kept.push(member);
            } else {
                let is_gone = has_vanished
                    || old.instances.is_empty()
                    || old.kind != SubjectKind::Plugin
                    || remaining.any(|socket| planner.is_leftover(socket));
                names.retain(|taken| *taken != member.id.name);
                updates.push(Update::Remove {
                    id: member.id,
                    is_gone,
                });
            }
        }
        let mut kept = kept.into_iter().peekable();
        for subject in subjects {
            let member = match kept.next_if(|member| member.subject.borrow().name == subject.name) {
                Some(member) => {
                    if member.subject.borrow().instances != subject.instances {
                        updates.push(Update::Refresh(member.id.clone()));
                    }
                    member.subject.replace(subject);
                    member
                }
                None => self.admit(subject, planner.selection, names, updates),
            };
            self.members.push(member);
        }
    }

    fn admit(
        &self,
        subject: Subject,
        selection: &Selection,
        names: &mut Vec<Rc<str>>,
        updates: &mut Vec<Update>,
    ) -> Member {
        // If the plugin's name is taken, it gets the argument's name in front.
        let mut name = Rc::clone(&subject.name);
        while names.contains(&name) {
            name = format!("{}.{name}", self.survey.name).into();
        }
        names.push(Rc::clone(&name));
        let id = CheckId {
            order: self.survey.order + 1,
            name,
        };
        let examiner = self.examiner.sibling(selection.demands(&subject.name));
        let subject = Rc::new(RefCell::new(subject));
        updates.push(Update::Insert(CheckSpec {
            id: id.clone(),
            group: Some(Rc::clone(&self.survey.name)),
            options: self.options,
            check: Box::new(SubjectCheck::new(
                Rc::clone(&subject),
                Rc::clone(&self.findings),
                examiner,
            )),
        }));
        Member {
            id,
            subject,
            is_leaving: false,
            is_announced: false,
        }
    }

    pub fn announce(&mut self, check: &CheckId) -> Option<String> {
        let mut names = String::new();
        for member in self.members.iter_mut().filter(|_| *check == self.survey) {
            if !member.subject.borrow().instances.is_empty()
                && !replace(&mut member.is_announced, true)
            {
                names = names + " " + &member.id.name;
            }
        }
        let is_first = *check == self.survey && !replace(&mut self.has_announced, true);
        match names.as_str() {
            "" => is_first.then(|| "found no plugin on this node yet".into()),
            _ => Some(one_line(&format!("found on this node:{names}"), 2000)),
        }
    }
}
