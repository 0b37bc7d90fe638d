//! The check that a `plugins:` argument has under its own name. It looks at what no other check
//! does, and is unknown while the plan may be incomplete.

use std::rc::Rc;

use super::findings::{Findings, SharedFindings};
use super::sockets::Instance;
use crate::check::plugin::{device_call, devices, info_call};
use crate::engine::call::Call;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop, catch_report};
use crate::engine::need::{ReplyTo, TypedNeed};
use crate::engine::policy::Policy;
use crate::engine::report::{About, Report};
use crate::proto::registration::PluginInfo;
use crate::text::no_effect;
use crate::transport::Address;

pub struct Survey {
    /// Passes if the kubelet's folders can be read.
    pub folders: Box<dyn Check>,
    pub findings: SharedFindings,
    pub counts_resources: bool,
}

impl Check for Survey {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let findings = &mut *self.findings.borrow_mut();
        findings.list(evidence)?;
        let left_out = Rc::clone(&findings.left_out);
        for instance in &left_out.unanswered {
            call_in_background(evidence, instance, findings);
        }
        let mut report = catch_report(self.folders.evaluate(evidence))?;
        let node = Rc::clone(&findings.node);
        // With a view of the cluster, the inventory reads the counts from the Node.
        if let (Some(socket), None, true) = (
            &node.pod_resources,
            node.cluster_view(),
            self.counts_resources && report.failure().is_none(),
        ) {
            let counts = devices::ask_kubelet(evidence, socket)?;
            findings.handle_counts(counts.clone().ok());
            report = report.and(counts.err().unwrap_or(Report::SERVING));
        }
        findings.await_identities(evidence)?;
        report = report.and(findings.await_plan(evidence)?);
        if left_out.is_over_limit {
            report = report.and(Report::unknown(
                "there are over 1,024 plugins; the rest are not checked",
            ));
        }
        if let Some(driver) = left_out.deep.first() {
            let cause = "here, as no driver of that name is checked on this node";
            report = report.and(Report::unchecked(&no_effect(
                &format!("deep={driver}"),
                cause,
            )));
        }
        report.about = About::Folders;
        Ok(report)
    }
}

/// No run waits for the reply. If it comes later, the next run finds it.
fn call_in_background(evidence: &mut dyn Evidence, instance: &Instance, findings: &mut Findings) {
    let (socket, policy) = (&instance.plugin.socket, &Policy::BACKGROUND);
    let call = if instance.is_in_registry {
        info_call(socket, policy)
    } else {
        Call {
            policy,
            ..device_call(Address::Unix(Rc::clone(socket)))
        }
    };
    let _ = evidence.call(&call);
    let Ok(file) = evidence.socket(socket) else {
        return;
    };
    let Some(last) = evidence
        .recall(&ReplyTo(call.clone(), Some(file.id)).into_need())
        .last
    else {
        return;
    };
    let reply = last.fetched.and_then(ReplyTo::read);
    let info = reply.and_then(|reply| {
        instance
            .is_in_registry
            .then(|| reply.decode::<PluginInfo>(&call))
            .transpose()
    });
    findings.handle_reply(evidence, socket, info.as_ref().map(Option::as_ref));
}
