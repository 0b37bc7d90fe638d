//! The check of one plugin, resource or workload that is there, is expected, or is required.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::expected::{Standing, SubjectKind};
use super::findings::SharedFindings;
use super::plan::Subject;
use super::sockets::Instance;
use super::trouble::Trouble;
use crate::check::plugin::{CSI, Examiner, Instances, REGISTERING, TYPES, device_call, names};
use crate::duration::rounded;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop, catch, catch_report};
use crate::engine::need::NodeListing;
use crate::engine::policy::Policy;
use crate::engine::report::{About, Plugin, Report};
use crate::sys::file::FileIdentity;
use crate::text::{no_effect, suggestion};
use crate::transport::Address;
use crate::verdict::{Code, Failure, Verdict};

/// In a registry of more sockets than this, one that has never answered waits its turn behind the
/// others, and gets only a second. That bounds our connections, however many are silent.
const CROWD: usize = 64;

pub struct SubjectCheck {
    subject: Rc<RefCell<Subject>>,
    findings: SharedFindings,
    examiner: Examiner,
    /// Each type that a required plugin of this name has had. Each must stay.
    required_types: Vec<String>,
    /// Its last instance, and when that was last listed.
    last_seen: Option<(Rc<Plugin>, Instant)>,
    trouble: Trouble,
}

impl Check for SubjectCheck {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let listing = catch(self.findings.borrow_mut().list(evidence))?;
        let subject = Rc::clone(&self.subject);
        let subject = &*subject.borrow();
        let expectation = &subject.expectation;
        let mut report = match (listing, subject.kind, &expectation.standing) {
            (Err(failure), SubjectKind::Workload, _) => Report::unknown(failure.text()),
            (Ok(_), SubjectKind::Workload, Standing::Known(verdict)) => {
                Report::new(verdict.clone())
            }
            (listing, ..) => catch_report(self.judge(evidence, subject, &*listing?))?,
        };
        if report.failure().is_some() && subject.kind != SubjectKind::Workload {
            // A new socket may be this plugin's next instance, under a file name of any shape.
            self.findings.borrow().await_identities(evidence)?;
        }
        self.findings.borrow().await_plan(evidence)?;
        report.pod.clone_from(&expectation.pod);
        report.about = match (subject.kind, subject.instances.first()) {
            (SubjectKind::Workload, _) => About::Pod,
            (SubjectKind::Resource, _) => About::Resource,
            (SubjectKind::Plugin, Some(instance)) if !instance.is_in_registry => {
                About::DeviceSocket
            }
            (SubjectKind::Plugin, _) => About::Plugin,
        };
        if subject.kind == SubjectKind::Workload {
            return Ok(report);
        }
        self.excuse_or_advise(evidence, subject, report)
    }
}

impl SubjectCheck {
    pub fn new(
        subject: Rc<RefCell<Subject>>,
        findings: SharedFindings,
        examiner: Examiner,
    ) -> Self {
        Self {
            subject,
            findings,
            examiner,
            required_types: Vec::new(),
            last_seen: None,
            trouble: Trouble::default(),
        }
    }

    /// One instance that passes is enough. But plugins of two types can share a name without being
    /// instances of each other, so each type must have one.
    fn judge(
        &mut self,
        evidence: &mut dyn Evidence,
        subject: &Subject,
        listing: &NodeListing,
    ) -> Result<Report, Stop> {
        let (instances, demands) = (&subject.instances, self.examiner.demands);
        let Some(last) = instances.last() else {
            return self.judge_absence(evidence, subject, listing);
        };
        // The search is for the few required plugins only. For all, it would be quadratic.
        let mut listed = listing.plugin_sockets();
        if demands.is_optional || listed.any(|(_, _, file)| file.id.identity == last.file) {
            self.last_seen = Some((Rc::clone(&last.plugin), evidence.clock().now));
        }
        let is_crowded = listing.registry.sockets.len() > CROWD;
        let examine = |instance| self.examine(evidence, instance, is_crowded).ok();
        let reports: Vec<Option<Report>> = instances.iter().map(examine).collect();
        let mut total = Report::SERVING;
        for typical in instances {
            let mut peers = Instances::default();
            for (other, report) in instances.iter().zip(&reports) {
                if typical.may_share_type(other) {
                    peers.add(report.clone().ok_or(Stop::Waiting));
                }
            }
            total = total.and(peers.conclude().unwrap_or(Err(Stop::Waiting))?);
            let plugin_type = typical.plugin_type().to_owned();
            if !demands.is_optional
                && TYPES.contains(&&*plugin_type)
                && !self.required_types.contains(&plugin_type)
            {
                self.required_types.push(plugin_type);
            }
        }
        // A socket that goes may be an uninstall, and only the next listing's plan can tell. A run
        // that waits lists again by itself.
        let has_just_gone = |instance| self.findings.borrow().sockets.has_just_gone(instance);
        if total.failure().is_some() && instances.iter().any(has_just_gone) {
            evidence.await_news()?;
        }
        let mut due_types = self
            .required_types
            .iter()
            .chain(&subject.expectation.lost_type);
        // The reports know the type of a socket that has only just answered, and the plan may not.
        let plugins = reports.iter().flatten().flat_map(|report| &report.plugin);
        let is_lost = |due: &&String| plugins.clone().all(|plugin| plugin.info.r#type != **due);
        if let (Some(lost), None) = (due_types.find(is_lost), total.failure()) {
            let text = format!("the {lost} of this name has no socket any more");
            total = total.and(Failure::new(Code::Missing, text).into());
        }
        let has_no_count = !last.is_in_registry || last.plugin_type() == CSI;
        if demands.least.is_some() && has_no_count {
            let cause = "here, as only a resource or a DRA driver has a count of devices";
            total = total.and(Report::unchecked(&no_effect("min", cause)));
        }
        Ok(total)
    }

    fn judge_absence(
        &mut self,
        evidence: &mut dyn Evidence,
        subject: &Subject,
        listing: &NodeListing,
    ) -> Result<Report, Stop> {
        let (name, node) = (&subject.name, &self.examiner.node);
        if subject.kind == SubjectKind::Resource && node.can_count_devices() {
            return self.examiner.count_devices(evidence, name);
        }
        // The listing may have left it out, so try the socket's usual name.
        if listing.registry.gap.is_some() && !name.contains('*') {
            let socket = node.directories.registry.join(names::plain(name));
            let instance = Instance {
                plugin: Rc::new(names::guess(&socket.into(), "")),
                file: FileIdentity::default(),
                is_in_registry: true,
            };
            return self.examine(evidence, &instance, false);
        }
        let history = match &self.last_seen {
            Some((_, time)) => format!(
                "it was last seen {} ago",
                rounded(evidence.clock().now - *time)
            ),
            None if subject.expectation.lost_type.is_some() => {
                "it had one before plugprobe started".into()
            }
            None if name.contains('/') && !node.can_count_devices() => {
                "to require a resource by its name, give --cluster-view or --pod-resources".into()
            }
            None => {
                let findings = self.findings.borrow();
                let hint = suggestion(
                    name,
                    &mut findings.sockets.iter().map(|socket| &*socket.name),
                );
                format!("it has not been seen since plugprobe started{hint}")
            }
        };
        let why = if self.examiner.demands.is_optional {
            "has worked here"
        } else {
            "is required"
        };
        let text = format!("this plugin {why}, and has no socket on this node; {history}");
        let plugin = self.last_seen.as_ref().map(|(plugin, _)| Rc::clone(plugin));
        Ok(Report::from(Failure::new(Code::Missing, text)).of(plugin))
    }

    /// Its only error is [`Stop::Waiting`].
    fn examine(
        &mut self,
        evidence: &mut dyn Evidence,
        instance: &Instance,
        is_crowded: bool,
    ) -> Result<Report, Stop> {
        let (examiner, known) = (&mut self.examiner, &instance.plugin);
        let (socket, findings) = (&known.socket, &mut *self.findings.borrow_mut());
        let result = if instance.is_in_registry {
            let policy = if is_crowded && !known.has_answered() {
                &Policy::SEARCH
            } else {
                &Policy::PLAIN
            };
            let plugin = catch(examiner.get_info(evidence, socket, policy, false))?;
            findings.handle_reply(
                evidence,
                socket,
                plugin.as_ref().map(|plugin| Some(&*plugin.info)),
            );
            plugin
                .map_err(Stop::from)
                .and_then(|plugin| examiner.examine(evidence, plugin))
        } else {
            let address = Address::Unix(Rc::clone(socket));
            let reply = catch(evidence.call(&device_call(address.clone())))?;
            findings.handle_reply(evidence, socket, reply.as_ref().map(|_| None));
            examiner.examine_device(evidence, &address, None)
        };
        Ok(catch_report(result)?.of(Some(Rc::clone(known))))
    }

    /// Decides whether a failure counts against the node, and adds what is known of the plugin's pod.
    fn excuse_or_advise(
        &mut self,
        evidence: &mut dyn Evidence,
        subject: &Subject,
        mut report: Report,
    ) -> Result<Report, Stop> {
        let (expectation, clock) = (&subject.expectation, evidence.clock());
        let time_to_settle = self.examiner.node.time_to_start().max(REGISTERING);
        let Some(mut failure) = report.failure().cloned() else {
            if !report.verdict.is_unknown() {
                self.trouble.note_health(time_to_settle, clock.now);
            }
            return Ok(report);
        };
        let (code, cause) = (failure.code, failure.text().to_owned());
        let is_optional = self.examiner.demands.is_optional;
        // The healthy pods of other resources would only mislead.
        let is_unheard_of =
            subject.kind == SubjectKind::Resource && expectation.name != subject.name;
        failure = failure.with(if is_unheard_of && expectation.has_owner && !expectation.has_broken_owner {
            "; no device plugin's pod is broken, so see whether this one is installed on the node"
        } else {
            &expectation.advice
        });
        if is_optional && code == Code::Refused && subject.has_dead_socket && !expectation.has_owner
        {
            failure = failure
                .with("; if its plugin was uninstalled, delete this socket or exclude its name");
        }
        report.verdict = failure.into();

        // What is there and broken always counts, and so does what the user requires.
        let lacks_devices = matches!(code, Code::NoDevices | Code::Unpublished);
        let is_unlisted = lacks_devices || code == Code::Unregistered;
        if !is_optional || !(is_unlisted || matches!(code, Code::Missing | Code::Refused)) {
            return Ok(report);
        }
        let mut has_new_socket = false;
        for instance in subject.instances.iter().filter(|_| is_unlisted) {
            has_new_socket |= catch(evidence.socket(&instance.plugin.socket))?
                .is_ok_and(|file| file.age < REGISTERING);
        }
        if lacks_devices && !expectation.has_had_devices {
            let (facts, _advice) = cause.split_once(';').unwrap_or((&cause, ""));
            return Ok(report.excuse(Verdict::unchecked(&format!(
                "it has never had a usable device here: {facts}"
            ))));
        }
        let is_settling = self.trouble.note(time_to_settle, clock.now);
        let verdict = match &expectation.standing {
            Standing::Removed => Verdict::unchecked("its pod is being uninstalled"),
            Standing::Known(verdict) => verdict.clone(),
            _ if is_settling && has_new_socket => {
                Verdict::unknown(&format!("the socket is new: {cause}"))
            }
            Standing::Starting if is_settling => {
                Verdict::unknown(&format!("a pod that could run it is starting: {cause}"))
            }
            _ => return Ok(report),
        };
        Ok(report.excuse(verdict))
    }
}
