//! `--agent` and `--agent-grace`.

use std::time::Duration;

use crate::agents::Agent;
use crate::cli::flags::{AnyFlag, ClusterFlag, Given};
use crate::duration;
use crate::objects::selector::Selector;
use crate::text::{is_name_byte, quoted, suggestion};

const DEFAULT_AGENT_GRACE: Duration = Duration::from_secs(600);

pub fn agents(given: &Given<'_>) -> Result<Vec<Agent>, String> {
    let mut agents: Vec<Agent> = Vec::new();
    for text in given.all(ClusterFlag::Agent) {
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_name_byte);
        let parts = text
            .split_once('=')
            .filter(|(name, labels)| is_name(name) && !labels.trim().is_empty());
        let (name, labels) = parts.ok_or_else(|| {
            given.invalid(
                ClusterFlag::Agent.name(),
                text,
                "NAME=SELECTOR, such as gpu=app=gpu-agent",
            )
        })?;
        if agents.iter().any(|agent| agent.name == name) {
            return Err(format!("--agent {} is given twice", quoted(name)));
        }
        agents.push(Agent {
            name: name.into(),
            selector: selector(ClusterFlag::Agent, labels)?,
            grace: DEFAULT_AGENT_GRACE,
        });
    }
    // An agent's own grace beats the general one, whichever comes first.
    let (own, general): (Vec<_>, Vec<_>) = given
        .all(ClusterFlag::AgentGrace)
        .partition(|text| text.contains('='));
    for text in general.into_iter().chain(own) {
        let (name, grace) = text
            .split_once('=')
            .map_or((None, text), |(name, grace)| (Some(name), grace));
        let grace = duration::parse(grace).ok_or_else(|| {
            given.invalid(ClusterFlag::AgentGrace.name(), text, "like 10m or NAME=10m")
        })?;
        let names = || agents.iter().map(|agent| agent.name.as_str());
        if let Some(name) = name.filter(|name| names().all(|known| known != *name)) {
            return Err(format!(
                "--agent-grace: there is no agent {}{}",
                quoted(name),
                suggestion(name, &mut names())
            ));
        }
        let chosen = agents
            .iter_mut()
            .filter(|agent| name.is_none_or(|name| name == agent.name));
        chosen.for_each(|agent| agent.grace = grace);
    }
    Ok(agents)
}

pub fn selector(flag: ClusterFlag, text: &str) -> Result<Selector, String> {
    let flag = flag.name();
    Selector::parse(text).map_err(|error| format!("{flag}: bad selector {}: {error}", quoted(text)))
}
