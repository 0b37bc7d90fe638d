//! The two commands: each reads its subject, has it judged, prints the answer and gives the exit status.

use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::kinds::Kind;
use crate::kinds::meta::split;
use crate::nodes::{fleet, one_node};
use crate::output::{Page, Tone, print_json};
use crate::read::{Gap, Reader};
use crate::snapshot::{Breadth, Query, Scope};
use crate::why::finding::Fault;
use crate::why::{Diagnosis, diagnose, report};
use crate::words::{counted, near_match, some_of};

pub fn why(arguments: &Arguments) -> Result<u8, String> {
    let mut reader = open(arguments)?;
    let pods = find_pods(arguments, &mut reader)?;
    let (mut diagnoses, gaps) = reader.settle(|snapshot, date| -> Vec<Diagnosis> {
        let pods = pods.iter().filter_map(|name| snapshot.pods.get(name));
        pods.map(|pod| diagnose(snapshot, pod, date)).collect()
    })?;
    let fault = diagnoses
        .iter()
        .map(|diagnosis| diagnosis.finding.fault)
        .min()
        .unwrap_or(Fault::None);
    if arguments.name.is_none() {
        diagnoses.retain(|diagnosis| diagnosis.finding.fault != Fault::None);
    }
    let (groups, flags) = (report::group(&diagnoses), &arguments.cluster_flags);
    if arguments.wants_json {
        let numbered = groups
            .iter()
            .enumerate()
            .flat_map(|(number, group)| group.iter().map(move |diagnosis| (number, diagnosis)));
        let pods: Vec<Value> = numbered
            .map(|(number, diagnosis)| {
                with(report::to_json(diagnosis, flags), "group", number.into())
            })
            .collect();
        print_json(&with_gaps(json!({"pods": pods}), &gaps))?;
        return Ok(fault.exit_status());
    }
    let mut page = Page::new();
    match (&arguments.name, diagnoses.len()) {
        (Some(_), _) => {}
        (None, 0) => page.headline(
            Tone::Good,
            &format!("No pod is stuck, of {}.", counted(pods.len(), "pod")),
        ),
        (None, stuck) => page.paragraph(&format!(
            "Stuck: {stuck} of {}, for {}.",
            counted(pods.len(), "pod"),
            counted(groups.len(), "cause")
        )),
    }
    for group in &groups {
        report::write_group(&mut page, group, flags);
    }
    finish(page, &gaps)?;
    Ok(fault.exit_status())
}

pub fn nodes(arguments: &Arguments) -> Result<u8, String> {
    let mut reader = open(arguments)?;
    let mut page = Page::new();
    let flags = &arguments.cluster_flags;
    let (json, fails, gaps) = if let Some(name) = &arguments.name {
        reader.read_subject(&[format!("nodes/{name}"), "--ignore-not-found".into()])?;
        let (node, gaps) = reader.settle(|snapshot, date| {
            Some(one_node::survey(snapshot, snapshot.nodes.get(name)?, date))
        })?;
        let node = node.ok_or_else(|| {
            format!(
                "there is no node {name}{}",
                hint(name, reader.snapshot.nodes.keys().map(String::as_str))
            )
        })?;
        node.write(&mut page);
        (json!(node), node.fails, gaps)
    } else {
        reader.read_subject(&["nodes".into()])?;
        if reader.snapshot.nodes.is_empty() {
            return Err(if reader.is_live() {
                "the cluster has no nodes"
            } else {
                "--objects holds no Node"
            }
            .into());
        }
        let (fleet, gaps) = reader.settle(fleet::survey)?;
        fleet.write(&mut page, flags);
        (json!(fleet), fleet.fails(), gaps)
    };
    if arguments.wants_json {
        print_json(&with_gaps(json, &gaps))?;
    } else {
        finish(page, &gaps)?;
    }
    Ok(if fails {
        Fault::Plugin.exit_status()
    } else {
        0
    })
}

fn open(arguments: &Arguments) -> Result<Reader, String> {
    if arguments.files.is_empty() {
        return Ok(Reader::of_cluster(
            arguments
                .cluster_flags
                .iter()
                .chain(&arguments.timeout_flag)
                .cloned()
                .collect(),
        ));
    }
    Reader::of_files(&arguments.files)
}

/// The full names of the pods that were asked about. A file has no context, so without `-n` all of it counts.
fn find_pods(arguments: &Arguments, reader: &mut Reader) -> Result<Vec<String>, String> {
    let namespace = arguments
        .namespace
        .as_ref()
        .filter(|_| !arguments.all_namespaces);
    let mut query = vec!["pods".to_string()];
    query.extend(namespace.map(|namespace| format!("--namespace={namespace}")));
    match (&arguments.name, arguments.all_namespaces) {
        (Some(name), true) => query.extend([
            "--all-namespaces".into(),
            format!("--field-selector=metadata.name={name}"),
        ]),
        (Some(name), false) => query.extend([name.clone(), "--ignore-not-found".into()]),
        (None, true) => query.push("--all-namespaces".into()),
        (None, false) => {}
    }
    reader.read_subject(&query)?;
    let is_live = reader.is_live();
    let snapshot = &mut reader.snapshot;
    let in_scope = snapshot
        .pods
        .keys()
        .filter(|pod| namespace.is_none_or(|namespace| split(pod).0 == namespace));
    let Some(name) = &arguments.name else {
        let pods: Vec<String> = in_scope.cloned().collect();
        if !is_live && pods.is_empty() {
            return Err(format!(
                "--objects holds no pod{}",
                namespace.map_or(String::new(), |namespace| format!(
                    " of the namespace {namespace}"
                ))
            ));
        }
        if let Some(pod) = pods.first().filter(|_| is_live) {
            let (breadth, scope) = if arguments.all_namespaces {
                (Breadth::Cluster, Scope::All)
            } else {
                (Breadth::Namespace, Scope::Namespace(split(pod).0.into()))
            };
            snapshot.breadth = breadth;
            snapshot.outcomes.insert(
                Query {
                    kind: Kind::Pod,
                    scope,
                },
                Ok(()),
            );
        }
        return Ok(pods);
    };
    let pods: Vec<String> = in_scope
        .clone()
        .filter(|pod| split(pod).1 == name)
        .cloned()
        .collect();
    let place = match namespace {
        Some(namespace) => format!("the namespace {namespace}"),
        None if is_live && !arguments.all_namespaces => {
            "the context's namespace; give its own with -n, or use -A".into()
        }
        None => "any namespace".into(),
    };
    match pods.len() {
        0 => Err(format!(
            "there is no pod {name} in {place}{}",
            hint(name, in_scope.map(|pod| split(pod).1))
        )),
        1 => Ok(pods),
        _ => Err(format!(
            "several pods have that name ({}); choose one with -n",
            some_of(&pods)
        )),
    }
}

fn hint<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    near_match(name, known).map_or(String::new(), |near| format!("; did you mean {near}?"))
}

fn finish(mut page: Page, gaps: &[Gap]) -> Result<(), String> {
    let mut causes: Vec<&str> = gaps.iter().map(|gap| gap.cause.as_str()).collect();
    causes.sort_unstable();
    causes.dedup();
    let line = |cause: &&str| {
        let kinds: Vec<&str> = gaps
            .iter()
            .filter(|gap| gap.cause == *cause)
            .map(|gap| gap.kind.resource())
            .collect();
        format!("{} ({cause})", kinds.join(", "))
    };
    if !causes.is_empty() {
        page.paragraph(&format!(
            "Could not look at: {}.",
            causes.iter().map(line).collect::<Vec<_>>().join("; ")
        ));
    }
    page.print()
}

fn with_gaps(json: Value, gaps: &[Gap]) -> Value {
    let gaps = gaps
        .iter()
        .map(|gap| json!({"resource": gap.kind.resource(), "cause": gap.cause}));
    with(json, "notLookedAt", gaps.collect())
}

fn with(mut json: Value, key: &str, value: Value) -> Value {
    if let Some(object) = json.as_object_mut() {
        object.insert(key.into(), value);
    }
    json
}
