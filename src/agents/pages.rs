//! `/agents`, the agents' metrics and the services `node/...`, all straight from the table. Pure.

use std::fmt::Write;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use super::table::{Agents, Entry, State};
use super::watch::AgentWatch;
use crate::engine::Engine;
use crate::json::Object;
use crate::kube::Shared;
use crate::server::page::{Lookup, Page, PageSource};
use crate::text::{excerpt, label};
use crate::verdict::status_word;

struct AgentsPage {
    watch: Shared<AgentWatch>,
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

impl PageSource for Shared<AgentWatch> {
    fn open(&self, path: &str) -> Option<Box<dyn Page>> {
        let section = match path {
            "/agents" => AGENTS,
            "/metrics" => METRICS,
            _ => return None,
        };
        Some(Box::new(AgentsPage {
            watch: Rc::clone(self),
            section,
            after: None,
        }))
    }

    fn look_up(&self, service: &str, now: Instant) -> Lookup {
        service
            .strip_prefix("node/")
            .map_or_else(Lookup::default, |path| Lookup {
                answer: self.borrow().table.judge(path, now),
                may_change: true,
            })
    }
}

impl Page for AgentsPage {
    fn write_next(&mut self, text: &mut String, _: &Engine, now: Instant, _: SystemTime) -> bool {
        let agents = &self.watch.borrow().table;
        let section = *SECTIONS.get(self.section).unwrap_or(&Section::End);
        match section {
            Section::End => return false,
            Section::Text(fixed) => text.push_str(fixed),
            Section::Totals(state, name) => write_totals(agents, state, name, text),
            Section::Nodes(state, name) if self.after.is_none() => {
                let help = format!("1 for each node where the agent is {state:?}.");
                let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge");
            }
            Section::Nodes(..) | Section::Table => {}
        }
        if let Section::Nodes(..) | Section::Table = section {
            let mut is_first = self.after.is_none();
            let next = agents
                .nodes_after(self.after.as_deref())
                .next()
                .map(Box::from);
            self.after = next;
            for entry in self.after.iter().flat_map(|node| agents.entries(node, now)) {
                write_entry(section, &entry, std::mem::take(&mut is_first), text);
            }
        }
        self.section += usize::from(self.after.is_none());
        true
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
        Section::Table => {
            let mut object = Object::default();
            object
                .text("node", entry.node)
                .text("agent", entry.agent)
                .text("state", &format!("{:?}", entry.state))
                .value("seconds", &entry.age.as_secs().to_string())
                .text("verdict", status_word(entry.is_healthy));
            write!(
                text,
                "{}\n{}",
                if is_first { "" } else { "," },
                object.finish()
            )
        }
        Section::Nodes(state, name) if entry.state == state => writeln!(
            text,
            "{name}{{agentName={},nodeName={}}} 1",
            label(entry.agent),
            label(&excerpt(entry.node))
        ),
        _ => Ok(()),
    };
}
