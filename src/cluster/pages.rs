//! `/agents` and the cluster build's metrics, written in pieces straight from the table. Pure.

use std::fmt::Write;
use std::time::{Instant, SystemTime};

use super::agents::{Agents, Entry, State};
use crate::duration::seconds;
use crate::server::page::PIECE;
use crate::text::{excerpt, label, quoted};
use crate::verdict::status_word;

/// Bounds the work for a piece, also where few nodes have anything to show.
const NODES_PER_PIECE: usize = 2000;

pub struct Page {
    section: usize,
    after: Option<Box<str>>,
}

#[derive(Clone, Copy)]
enum Section {
    Text(&'static str),
    Table,
    Totals(State, &'static str),
    Nodes(State, &'static str),
    End,
}

const AGENTS: usize = 0;
const METRICS: usize = 4;
/// The metrics have Katalyst's names. Its totals go down as well as up, so they are no counters;
/// a gauge may not end in `_total`, so they have no type.
const SECTIONS: [Section; 9] = [
    Section::Text("{\"agents\":["),
    Section::Table,
    Section::Text("\n]}\n"),
    Section::End,
    Section::Totals(State::Ready, "agent_ready_total"),
    Section::Totals(State::NotReady, "agent_not_ready_total"),
    Section::Nodes(State::NotReady, "agent_not_ready"),
    Section::Totals(State::NotFound, "agent_not_found_total"),
    Section::Nodes(State::NotFound, "agent_not_found"),
];

pub fn open(path: &str) -> Option<Page> {
    let section = match path {
        "/agents" => AGENTS,
        "/metrics" => METRICS,
        _ => return None,
    };
    Some(Page {
        section,
        after: None,
    })
}

/// Says whether more will follow.
pub fn write(agents: &Agents, page: &mut Page, text: &mut String, now: Instant) -> bool {
    loop {
        let section = *SECTIONS.get(page.section).unwrap_or(&Section::End);
        match section {
            Section::End => return false,
            Section::Text(fixed) => text.push_str(fixed),
            Section::Totals(state, name) => write_totals(agents, state, name, text),
            Section::Nodes(state, name) if page.after.is_none() => {
                let help = format!("1 for each node where the agent is {state:?}.");
                let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge");
            }
            Section::Nodes(..) | Section::Table => {}
        }
        if let Section::Nodes(..) | Section::Table = section {
            let after = page.after.take();
            let mut is_first = after.is_none();
            for (index, node) in agents.nodes_after(after.as_deref()).enumerate() {
                for entry in agents.entries(node, now) {
                    write_entry(section, &entry, std::mem::take(&mut is_first), text);
                }
                if text.len() >= PIECE || index >= NODES_PER_PIECE {
                    page.after = Some(node.into());
                    return true;
                }
            }
        }
        page.section += 1;
    }
}

fn write_totals(agents: &Agents, state: State, name: &str, text: &mut String) {
    let help = format!("Nodes where the agent is {state:?}.");
    let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} untyped");
    for (agent, count) in agents.totals(state) {
        let _ = writeln!(text, "{name}{{agentName={}}} {count}", label(agent));
    }
}

fn write_entry(section: Section, entry: &Entry<'_>, is_first: bool, text: &mut String) {
    let _ = match section {
        Section::Table => write!(
            text,
            "{}\n{{\"node\":{},\"agent\":{},\"state\":\"{:?}\",\"seconds\":{},\"verdict\":\"{}\"}}",
            if is_first { "" } else { "," },
            quoted(entry.node),
            quoted(entry.agent),
            entry.state,
            entry.age.as_secs(),
            status_word(entry.is_healthy),
        ),
        Section::Nodes(state, name) if entry.state == state => writeln!(
            text,
            "{name}{{agentName={},nodeName={}}} 1",
            label(entry.agent),
            label(&excerpt(entry.node))
        ),
        _ => Ok(()),
    };
}

pub fn write_heartbeat(condition_type: &str, date: SystemTime, text: &mut String) {
    let name = "plugprobe_condition_heartbeat_timestamp_seconds";
    let help = "When the Node condition was last written, or else when this process started.";
    let time = seconds(
        date.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default(),
    );
    let r#type = label(condition_type);
    *text += &format!("# HELP {name} {help}\n# TYPE {name} gauge\n{name}{{type={type}}} {time}\n");
}
