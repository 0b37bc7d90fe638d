//! Each plugin of one node: what its ledger says, and what Kubernetes itself shows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::Serialize;

use crate::node_verdict::NodeVerdict;
use crate::objects::csi_node::CsiNode;
use crate::objects::node::Node;
use crate::objects::pod_state::PodState;
use crate::objects::slices::Published;
use crate::output::{Page, Tone};
use crate::snapshot::Snapshot;
use crate::words::{age, counted};

const BARE: &str = "this is only what Kubernetes shows";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSurvey {
    node: String,
    pub fails: bool,
    conditions: Vec<Condition>,
    plugins: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    message: String,
    /// The age of the heartbeat, if it is too old for the verdict to count.
    silent_for: Option<String>,
}

/// A driver, a resource or a plugin's pod.
#[derive(Default, Serialize)]
struct Row {
    name: String,
    r#type: &'static str,
    fails: bool,
    /// The reason code, if plugprobe fails it.
    code: Option<String>,
    state: Vec<String>,
}

pub fn survey(snapshot: &Snapshot, node: &Node, date: SystemTime) -> NodeSurvey {
    let mut rows = observe(snapshot, node, date);
    let verdicts = NodeVerdict::all_of(node, date);
    let current = verdicts.iter().filter(|verdict| verdict.silence.is_none());
    for verdict in current.clone() {
        let ledger = &verdict.ledger;
        let entries = ledger
            .drivers
            .iter()
            .chain(&ledger.resources)
            .filter(|entry| entry.excused_by.is_empty());
        let names: BTreeSet<&String> = entries
            .map(|entry| &entry.name)
            .chain(ledger.failing.iter().map(|check| &check.name))
            .collect();
        for name in names {
            let kind = match (
                verdict.entry(name).map(|entry| entry.r#type.as_str()),
                name.split_once('/'),
            ) {
                (_, Some(("pod", _))) => "pod",
                (_, Some(("daemonset", _))) => "daemonset",
                (_, Some(_)) => "device",
                (Some("CSIPlugin"), _) => "csi",
                (Some("DRAPlugin"), _) => "dra",
                _ => "driver",
            };
            let row = row(&mut rows, name, kind);
            row.code = verdict
                .failure(name)
                .map(|check| check.code.clone())
                .or(row.code.take());
            row.fails |= row.code.is_some();
            match kind {
                "pod" if !row.state.is_empty() => {}
                "daemonset" => row.state.push("has no pod here".into()),
                _ => row
                    .state
                    .splice(..0, verdict.describe(name, date))
                    .for_each(drop),
            }
        }
    }
    let mut plugins: Vec<Row> = rows.into_values().collect();
    plugins.sort_by_key(|row| (!row.fails, row.r#type == "pod"));
    let condition = |verdict: &NodeVerdict<'_>| Condition {
        r#type: verdict.condition.r#type.clone(),
        status: verdict.condition.status.clone(),
        message: verdict.condition.message.clone(),
        silent_for: verdict.silence.map(age),
    };
    NodeSurvey {
        node: node.name.clone(),
        fails: plugins.iter().any(|row| row.fails)
            || current
                .clone()
                .any(|verdict| verdict.condition.status == "False"),
        conditions: verdicts.iter().map(condition).collect(),
        plugins,
    }
}

/// What needs no plugprobe. Only a pod can fail here: a node may rightly have no usable device.
fn observe(snapshot: &Snapshot, node: &Node, date: SystemTime) -> BTreeMap<String, Row> {
    let mut rows = BTreeMap::new();
    for driver in snapshot
        .get::<CsiNode>(&node.name)
        .found()
        .into_iter()
        .flat_map(|csi| &csi.drivers)
    {
        row(&mut rows, driver, "csi")
            .state
            .push("in the CSINode".into());
    }
    let slices = snapshot.slices_on(&node.name).items;
    for driver in slices
        .iter()
        .map(|slice| &slice.driver)
        .collect::<BTreeSet<_>>()
    {
        let published = Published::by(
            slices
                .iter()
                .copied()
                .filter(|slice| slice.driver == *driver),
        );
        row(&mut rows, driver, "dra").state.push(format!(
            "{} of {} usable",
            published.usable,
            counted(published.devices, "device")
        ));
    }
    for resource in &node.resources {
        row(&mut rows, &resource.name, "device").state.push(format!(
            "{} of {} healthy",
            resource.healthy,
            counted(resource.capacity, "device")
        ));
    }
    for pod in snapshot
        .pods_on(&node.name)
        .items
        .into_iter()
        .filter(|pod| pod.folders.has_plugin_folder() && !pod.is_watcher)
    {
        let (row, state) = (
            row(&mut rows, &format!("pod/{}", pod.name), "pod"),
            pod.state(date),
        );
        row.fails = matches!(
            state,
            PodState::Broken(_) | PodState::Failed(_) | PodState::StuckTerminating
        );
        row.state.push(state.to_string());
    }
    rows
}

fn row<'a>(rows: &'a mut BTreeMap<String, Row>, name: &str, kind: &'static str) -> &'a mut Row {
    rows.entry(name.into()).or_insert_with(|| Row {
        name: name.into(),
        r#type: kind,
        ..Row::default()
    })
}

impl NodeSurvey {
    pub fn write(&self, page: &mut Page) {
        let node = &self.node;
        if self.conditions.is_empty() {
            page.headline(
                Tone::Wary,
                &format!("{node} has no verdict from plugprobe, so {BARE}."),
            );
        }
        for Condition {
            r#type,
            status,
            silent_for,
            ..
        } in &self.conditions
        {
            let text = format!("{node} has {type}={status}");
            match (silent_for, status.as_str()) {
                (Some(silence), _) => page.headline(
                    Tone::Wary,
                    &format!("{text}, but no heartbeat for {silence}, so {BARE}."),
                ),
                (None, "True") => page.headline(Tone::Good, &format!("{text}.")),
                (None, "False") => page.headline(Tone::Bad, &format!("{text}.")),
                (None, _) => page.headline(Tone::Wary, &format!("{text}.")),
            }
        }
        let cells = |row: &Row| {
            [
                if row.fails { "FAILS" } else { "" },
                &row.name,
                row.r#type,
                &row.state.join("; "),
            ]
            .map(String::from)
            .to_vec()
        };
        let mut table: Vec<Vec<String>> = self.plugins.iter().map(cells).collect();
        if !self.plugins.iter().any(|row| row.fails) {
            table.iter_mut().for_each(|cells| _ = cells.remove(0));
        }
        page.table(&table);
        if table.is_empty() {
            page.paragraph("No plugin was found there.");
        }
        for condition in self
            .conditions
            .iter()
            .filter(|condition| condition.status != "True" && condition.silent_for.is_none())
        {
            self.write_message(page, &condition.message);
        }
    }

    /// A message on failing checks has `NAME: CODE: DETAILS` for each. This shows the details that the table lacks.
    fn write_message(&self, page: &mut Page, message: &str) {
        let find = |row: &Row| {
            let label = format!(" {}: {}", row.name, row.code.as_ref()?);
            let start = message.find(&label)?;
            Some((start, start + label.len()))
        };
        let rows = self.plugins.iter();
        let mut parts: Vec<_> = rows.filter_map(|row| Some((find(row)?, row))).collect();
        if parts.is_empty() {
            return page.paragraph(&format!("plugprobe says: {message}"));
        }
        parts.sort_by_key(|(label, _)| *label);
        let ends = parts.iter().skip(1).map(|((start, _), _)| *start);
        let parts = parts.iter().zip(ends.chain([message.len()]));
        let details: Vec<(&str, &str)> = parts
            .filter(|((_, row), _)| row.r#type != "pod" || row.code.as_deref() != Some("not-ready"))
            .filter_map(|(((_, start), row), end)| {
                let text = message.get(*start..end)?.trim_matches([':', ';', ' ']);
                (!text.is_empty()).then_some((row.name.as_str(), text))
            })
            .collect();
        if !details.is_empty() {
            page.paragraph("plugprobe adds:");
            page.rows(&details);
        }
    }
}
