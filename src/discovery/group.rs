//! The checks that one `plugins:` argument stands for: one for the name of each plugin, resource
//! and plugin's pod.

use std::mem::replace;
use std::rc::Rc;

use super::Update;
use super::inventory::Inventory;
use super::sockets::{Socket, Sockets};
use crate::check::discovered::{Discovered, POD_PREFIX, Subject, SubjectKind};
use crate::check::plugin::{Demands, Examiner, pods};
use crate::check::{NodeConfig, Selection};
use crate::engine::check::{CheckId, CheckSpec, Options};
use crate::engine::inventory::PluginPod;
use crate::engine::need::LeftOutSockets;
use crate::resource::is_resource_name;
use crate::text::{matches_pattern, one_line};

/// The most plugins that get a check. A required plugin gets one even past this.
const PLUGIN_LIMIT: usize = 1024;

pub struct Group {
    pub selection: Selection,
    /// Of the argument's own check. The group's checks come right after it, and count for its name.
    survey: CheckId,
    options: Options,
    /// Each check's examiner is made from this one, and shares what it knows of the kubelet.
    pub(super) examiner: Examiner,
    /// The checks that are in the engine, sorted by their subjects' names.
    members: Vec<Member>,
    /// Each type that a plugin has had whose exact name is required.
    required_types: Vec<(Rc<str>, String)>,
    pub(super) left_out: LeftOutSockets,
    has_announced: bool,
}

struct Member {
    id: CheckId,
    subject: Rc<Subject>,
    /// Its sockets are gone. It stays only until the new sockets have said whose they are.
    is_leaving: bool,
    is_announced: bool,
}

impl Group {
    pub fn new(selection: Selection, survey: &CheckSpec, node: &Rc<NodeConfig>) -> Self {
        Self {
            selection,
            survey: survey.id.clone(),
            options: survey.options,
            examiner: Examiner::new(node, Demands::default()),
            members: Vec::new(),
            required_types: Vec::new(),
            left_out: LeftOutSockets::default(),
            has_announced: false,
        }
    }

    /// Brings the checks into line with the sockets. `may_remove` is false while a new socket may
    /// yet turn out to be the next instance of a plugin whose old socket is gone.
    pub(super) fn update(
        &mut self,
        sockets: &Sockets,
        inventory: &Inventory,
        may_remove: bool,
        names: &mut Vec<Rc<str>>,
    ) -> Vec<Update> {
        let mut subjects = self.found_subjects(sockets, inventory);
        self.add_expected(&mut subjects, sockets, inventory);
        self.add_required(&mut subjects, sockets);
        let (mut changes, mut kept) = (Vec::new(), Vec::new());
        // First, remove the checks that are no longer wanted.
        for mut member in std::mem::take(&mut self.members) {
            let Subject {
                name, instances, ..
            } = &*member.subject;
            let mut remaining = instances
                .iter()
                .filter_map(|instance| sockets.find(instance));
            let has_vanished =
                member.is_leaving || (!instances.is_empty() && remaining.clone().count() == 0);
            let is_wanted = find(&subjects, name).is_ok();
            member.is_leaving = !is_wanted && has_vanished && !may_remove;
            if is_wanted || member.is_leaving {
                // A leaving check gets a subject with no socket, which makes its runs wait.
                entry(&mut subjects, name);
                kept.push(member);
            } else {
                let forget = self.selection.forget;
                let is_gone = has_vanished
                    || member.subject.kind != SubjectKind::Plugin
                    || remaining.any(|socket| socket.is_leftover(forget, inventory));
                names.retain(|taken| *taken != member.id.name);
                changes.push(Update::Remove {
                    id: member.id,
                    is_gone,
                });
            }
        }
        // Then insert a check for each subject that is new, or has changed.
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
                    is_announced: false,
                },
            };
            changes.push(Update::Insert(self.spec(&member)));
            self.members.push(member);
        }
        changes
    }

    /// A subject for each name that has a socket which counts, sorted by name.
    fn found_subjects(&mut self, sockets: &Sockets, inventory: &Inventory) -> Vec<Subject> {
        let (selection, mut subjects) = (&self.selection, Vec::new());
        self.left_out = LeftOutSockets::default();
        for socket in sockets.iter() {
            let (instance, name) = (&socket.instance, &socket.name);
            if selection.is_every_socket {
                let path = instance.plugin.socket.to_string_lossy().into();
                entry(&mut subjects, &path).instances.push(instance.clone());
                continue;
            }
            let is_selected =
                !selection.excludes(name) && !socket.is_leftover(selection.forget, inventory);
            let has_room = subjects.len() < PLUGIN_LIMIT || find(&subjects, name).is_ok();
            if selection.requires(name) || (is_selected && has_room) {
                entry(&mut subjects, name).instances.push(instance.clone());
                continue;
            }
            self.left_out.is_over_limit |= is_selected;
            if instance.is_in_registry && !socket.is_identified() {
                (self.left_out.unidentified).push(Rc::clone(&instance.plugin.socket));
            }
        }
        subjects
    }

    /// Adds a subject for each resource that should have devices, and for each plugin's pod.
    fn add_expected(&self, subjects: &mut Vec<Subject>, sockets: &Sockets, inventory: &Inventory) {
        let selection = &self.selection;
        if selection.is_every_socket {
            return;
        }
        for name in inventory.expected_resources(selection.forget, sockets.device_plugin_count()) {
            if selection.requires(name) || !selection.excludes(name) {
                entry(subjects, name).kind = SubjectKind::Resource;
            }
        }
        let owners = self.owners_of_excluded(sockets, inventory);
        for pod in inventory.pods() {
            let name: Rc<str> = format!("{POD_PREFIX}{}", pod.name).into();
            if !selection.excludes(&name) && !self.excludes_pod(pod) && !owners.contains(&pod) {
                entry(subjects, &name).kind = SubjectKind::Pod;
            }
        }
    }

    /// To exclude a plugin is to exclude its pod.
    fn owners_of_excluded<'a>(&self, sockets: &Sockets, all: &'a Inventory) -> Vec<&'a PluginPod> {
        let excluded = sockets
            .iter()
            .filter(|socket| !all.pods().is_empty() && self.is_left_out(&socket.name));
        let owner = |socket: &Socket| pods::owner(all.pods(), &socket.instance.plugin);
        excluded.filter_map(owner).collect()
    }

    /// By the pod's name, with or without its namespace, or by its folder under `plugins`. That
    /// folder often has the plugin's name, and is known even while the plugin is down.
    fn excludes_pod(&self, pod: &PluginPod) -> bool {
        let folders = pod
            .folders
            .iter()
            .filter_map(|own| own.rsplit_once("/plugins/"));
        let names = pod.name.split_once('/').into_iter().chain(folders);
        self.selection.excludes(&pod.name)
            || names
                .map(|(_, name)| name)
                .any(|name| self.is_left_out(name))
    }

    fn is_left_out(&self, name: &str) -> bool {
        self.selection.excludes(name) && !self.selection.requires(name)
    }

    /// Adds a subject for each requirement that nothing found meets.
    fn add_required(&mut self, subjects: &mut Vec<Subject>, sockets: &Sockets) {
        for (pattern, _) in &self.selection.required {
            let is_match = |subject: &Subject| {
                (subject.kind == SubjectKind::Resource || !subject.instances.is_empty())
                    && matches_pattern(pattern, &subject.name)
            };
            if pattern.contains('*') && subjects.iter().any(is_match) {
                continue;
            }
            let subject = entry(subjects, &pattern.as_str().into());
            if is_resource_name(pattern) {
                subject.kind = SubjectKind::Resource;
            }
            subject.lost_type = lost_type(subject, &mut self.required_types);
            let before = self.members.iter().map(|member| &member.subject);
            let mut before = before.filter(|old| matches_pattern(pattern, &old.name));
            if subject.instances.is_empty() {
                subject.last_seen = before.find_map(|old| match old.instances.last() {
                    Some(instance) => {
                        Some((Rc::clone(&instance.plugin), sockets.previous_listing?))
                    }
                    None => old.last_seen.clone(),
                });
            }
        }
    }

    pub(super) fn announce(&mut self, check: &CheckId) -> Option<String> {
        let mut names = String::new();
        for member in self.members.iter_mut().filter(|_| *check == self.survey) {
            if !member.subject.instances.is_empty() && !replace(&mut member.is_announced, true) {
                names = names + " " + &member.id.name;
            }
        }
        let is_first = *check == self.survey && !replace(&mut self.has_announced, true);
        match names.as_str() {
            "" => is_first.then(|| "found no plugin on this node yet".into()),
            _ => Some(one_line(&format!("found on this node:{names}"), 2000)),
        }
    }

    /// If the plugin's name is taken, it gets the argument's name in front.
    fn new_id(&self, plugin: &Rc<str>, names: &mut Vec<Rc<str>>) -> CheckId {
        let mut name = Rc::clone(plugin);
        while names.contains(&name) {
            name = format!("{}.{name}", self.survey.name).into();
        }
        names.push(Rc::clone(&name));
        let order = self.survey.order + 1;
        CheckId { order, name }
    }

    fn spec(&self, member: &Member) -> CheckSpec {
        CheckSpec {
            id: member.id.clone(),
            group: Some(Rc::clone(&self.survey.name)),
            options: self.options,
            check: Box::new(Discovered {
                subject: Rc::clone(&member.subject),
                examiner: (self.examiner).sibling(self.selection.demands(&member.subject.name)),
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
#[allow(clippy::indexing_slicing, reason = "it was found or put there")]
fn entry<'a>(subjects: &'a mut Vec<Subject>, name: &Rc<str>) -> &'a mut Subject {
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
