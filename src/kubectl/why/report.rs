//! Writes diagnoses as text or JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Diagnosis;
use super::finding::{Culprit, Fault, Finding, Step};
use crate::output::{Page, Tone};
use crate::plugin::PluginKind;
use crate::words::{counted, some_of};

/// Pods with one cause, in the order of their faults, and the largest group first.
pub fn group(diagnoses: &[Diagnosis]) -> Vec<Vec<&Diagnosis>> {
    let mut groups = BTreeMap::<_, Vec<&Diagnosis>>::new();
    for diagnosis in diagnoses {
        let finding = &diagnosis.finding;
        // The words for one fault of a plugin differ from node to node. Those for one taint do not.
        let workload = finding
            .culprit
            .as_ref()
            .and_then(|own| own.workload.as_ref());
        let words = match (finding.code, finding.fault, &finding.plugin) {
            ("taint", ..) => ("", &*finding.cause),
            (_, Fault::Plugin | Fault::Unknown, Some(_)) => ("", ""),
            // A plugin's own pods.
            (_, Fault::Plugin, None) => (workload.map_or(&*diagnosis.pod, |(_, name)| name), ""),
            _ => (&*finding.summary, &*finding.cause),
        };
        groups
            .entry((finding.fault, finding.code, &finding.plugin, words))
            .or_default()
            .push(diagnosis);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|((fault, _, plugin, _), pods)| {
        (*fault, Reverse(pods.len()), plugin.is_none())
    });
    groups.into_iter().map(|(_, pods)| pods).collect()
}

/// The first pod's answer in full, and the names of the others.
pub fn write_group(page: &mut Page, group: &[&Diagnosis], flags: &[String]) {
    let Some((first, others)) = group.split_first() else {
        return;
    };
    let finding = &first.finding;
    let tone = match finding.fault {
        Fault::Plugin => Tone::Bad,
        Fault::None => Tone::Good,
        Fault::NoPlugin | Fault::Unknown => Tone::Wary,
    };
    page.headline(tone, &first.headline);
    if finding.fault == Fault::None {
        return;
    }
    let plugin = finding.plugin.as_ref();
    let others: Vec<&str> = others.iter().map(|other| other.pod.as_str()).collect();
    let same = if others.is_empty() {
        String::new()
    } else {
        format!(
            "{}: {}",
            counted(others.len(), "more pod"),
            some_of(&others)
        )
    };
    page.rows(&[
        (
            if plugin.is_some_and(|plugin| plugin.kind == PluginKind::Device) {
                "resource"
            } else {
                "driver"
            },
            plugin.map_or("", |plugin| &plugin.name),
        ),
        ("at fault", &fault(finding)),
        ("cause", &finding.cause),
        ("event", finding.quote.as_deref().unwrap_or_default()),
        (
            "plugprobe",
            first.node_verdict.as_deref().unwrap_or_default(),
        ),
        ("ruled out", &first.ruled_out.join("; ")),
        ("next", &finding.next.line(flags)),
        ("same for", &same),
    ]);
}

fn fault(finding: &Finding) -> String {
    match (finding.fault, &finding.culprit, &finding.plugin) {
        (Fault::Plugin, Some(culprit), _) => name(culprit),
        (Fault::Plugin, None, _) => "the plugin".into(),
        (Fault::Unknown, ..) => "cannot tell".into(),
        _ => "no plugin".into(),
    }
}

fn name(
    Culprit {
        workload,
        pod,
        is_guess,
    }: &Culprit,
) -> String {
    let workload = workload.iter().map(|(kind, name)| format!("{kind} {name}"));
    let names: Vec<String> = workload
        .chain(pod.iter().map(|pod| format!("pod {pod}")))
        .collect();
    format!(
        "{}{}",
        if *is_guess { "probably " } else { "" },
        names.join(", ")
    )
}

pub fn to_json(diagnosis: &Diagnosis, flags: &[String]) -> Value {
    let finding = &diagnosis.finding;
    let text = |text: &str| (!text.is_empty()).then(|| text.to_string());
    let plugin = finding
        .plugin
        .as_ref()
        .map(|plugin| json!({"name": plugin.name, "type": plugin.kind.name()}));
    let runner = finding.culprit.as_ref().map(
        |Culprit {
             workload,
             pod,
             is_guess,
         }| {
            let (kind, name) = workload.clone().unzip();
            json!({"kind": kind, "name": name, "pod": pod, "isGuess": is_guess})
        },
    );
    json!({
        "pod": diagnosis.pod,
        "verdict": finding.fault.name(),
        "code": finding.code,
        "step": finding.step.map(Step::name),
        "waitedSeconds": diagnosis.waited.filter(|_| finding.fault != Fault::None).map(|waited| waited.as_secs()),
        "summary": diagnosis.headline,
        "cause": text(&finding.cause),
        "plugin": plugin,
        "node": finding.node,
        "runBy": runner,
        "event": finding.quote,
        "nodeVerdict": diagnosis.node_verdict,
        "ruledOut": diagnosis.ruled_out,
        "next": text(&finding.next.text),
        "command": finding.next.command(flags),
    })
}
