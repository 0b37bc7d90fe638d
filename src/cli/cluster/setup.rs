//! Which of the cluster's jobs the flags ask for, and whether those go together.

use std::cell::RefCell;
use std::rc::Rc;

use ipnet::IpNet;

use super::agents::{agents, selector};
use super::node::{self, NEEDS_NODE};
use super::origin::origin;
use crate::agents::{Agent, AgentCheck, AgentWatch};
use crate::check::{NodeConfig, Parsed, kind_of, uses_registry};
use crate::cli::flags::{AnyFlag, ClusterFlag, Flag, Given};
use crate::command::Setup;
use crate::command::cluster::ClusterJobs;
use crate::engine::check::Options;
use crate::kube::Shared;
use crate::monitor::Checks;
use crate::node::NodeWatch;
use crate::services::ServiceHealth;
use crate::text::no_effect;

pub struct Cluster {
    node: Option<NodeWatch>,
}

/// Whether the flags bring checks of their own, so that `DRIVER_NAME` does not count.
pub fn adds_checks(given: &Given<'_>) -> bool {
    given.has(ClusterFlag::Agent) || given.has(ClusterFlag::ServiceHealth)
}

impl Cluster {
    /// Gives the checks their view of the cluster, if the flags ask for one.
    pub fn read(given: &Given<'_>, config: &mut NodeConfig) -> Result<Self, String> {
        config.time_to_start = given.duration(ClusterFlag::PluginPodStart)?;
        let node = node::rules(given, config)?.map(NodeWatch::new);
        config.cluster = node.as_ref().map(NodeWatch::view);
        Ok(Self { node })
    }

    /// Adds the jobs and their checks to `setup`. Call it once the user's own checks are there.
    pub fn configure(
        self,
        given: &Given<'_>,
        options: Options,
        setup: &mut Setup,
    ) -> Result<(), String> {
        let (ranges, agents) = (nodeport_addresses(given)?, agents(given)?);
        let has_tables = ranges.is_some() || !agents.is_empty();
        let is_wanted = has_tables || self.node.is_some();
        refuse_lone_flags(given, is_wanted)?;
        setup.warnings.extend(idle_flags(given));
        if !is_wanted {
            return Ok(());
        }
        let is_serving = given.command == "serve";
        match node::writing_flag(given) {
            Some(flag) if given.has(ClusterFlag::Objects) => {
                return Err(format!("--objects and {flag} exclude each other"));
            }
            // Their readiness fails with the API server, which would then mark every node.
            Some(flag) if has_tables && is_serving => {
                return Err(format!(
                    "{flag} needs a serve of its own, without --agent and --service-health"
                ));
            }
            _ => {}
        }
        let (checks, node_name) = (&mut setup.plan.checks, node::node_name(given));
        let services = ranges.map(|ranges| {
            let node = node_name
                .clone()
                .ok_or_else(|| format!("--service-health {NEEDS_NODE}"))?;
            ServiceHealth::new(node, ranges)
        });
        let services = services.transpose()?;
        let agents = (!agents.is_empty())
            .then(|| watch_agents(given, agents, options, checks))
            .transpose()?;
        if given.has(ClusterFlag::RemoveTaint) && checks.pass_on_an_empty_node() {
            return Err(
                "--remove-taint needs plugins to wait for; use plugins:require=NAME".into(),
            );
        }
        checks.inventory = self.node.as_ref().map(NodeWatch::inventory);
        let jobs = ClusterJobs {
            origin: origin(given, &mut setup.warnings)?,
            node_name,
            agents,
            services,
            node: self.node,
            is_serving,
        };
        if has_tables && is_serving {
            let options = Options {
                skips_liveness: true,
                is_quiet: true,
                ..options
            };
            checks.add(Parsed::new("cluster", jobs.source_check(), options))?;
        }
        setup.plan.jobs = Some(Box::new(|monitor, event_loop| {
            jobs.launch(monitor, event_loop)
        }));
        Ok(())
    }
}

/// `serve` follows the whole cluster. The other commands get a check for each agent on our node.
fn watch_agents(
    given: &Given<'_>,
    agents: Vec<Agent>,
    options: Options,
    checks: &mut Checks,
) -> Result<Shared<AgentWatch>, String> {
    if given.command == "serve" {
        let nodes = given.text(ClusterFlag::NodeSelector).unwrap_or_default();
        let nodes = selector(ClusterFlag::NodeSelector, &nodes)?;
        return Ok(Rc::new(RefCell::new(AgentWatch::of_cluster(agents, nodes))));
    }
    let node = node::node_name(given).ok_or_else(|| format!("--agent {NEEDS_NODE}"))?;
    let names: Vec<String> = agents.iter().map(|agent| agent.name.clone()).collect();
    let watch = Rc::new(RefCell::new(AgentWatch::of_node(agents, &node)));
    for (agent, name) in names.iter().enumerate() {
        let check = AgentCheck {
            watch: Rc::clone(&watch),
            agent,
            node: node.clone(),
        };
        checks.add(Parsed::new(name, Box::new(check), options))?;
    }
    Ok(watch)
}

/// Refuses a flag that only tunes a job which was not asked for.
fn refuse_lone_flags(given: &Given<'_>, has_job: bool) -> Result<(), String> {
    let needs = [
        (
            "--agent",
            given.has(ClusterFlag::Agent),
            &[ClusterFlag::AgentGrace, ClusterFlag::NodeSelector][..],
        ),
        (
            "--service-health",
            given.switch(ClusterFlag::ServiceHealth)?,
            &[ClusterFlag::NodeportAddresses],
        ),
        (
            "--agent or --service-health, --cluster-view, --plugin-pods, --node-condition or --remove-taint",
            has_job,
            &[
                ClusterFlag::ApiServer,
                ClusterFlag::TokenFile,
                ClusterFlag::CaFile,
                ClusterFlag::Objects,
            ],
        ),
    ];
    for (needed, _, flags) in needs.iter().filter(|(_, is_given, _)| !is_given) {
        if let Some(flag) = flags.iter().find(|flag| given.has(**flag)) {
            return Err(format!("{} needs {needed}", flag.name()));
        }
    }
    Ok(())
}

/// A warning for each flag that can have no effect.
fn idle_flags(given: &Given<'_>) -> impl Iterator<Item = String> {
    let checks = || given.operands.iter();
    let has_driver = checks().len() == 0
        || given.has(Flag::DriverName)
        || checks().any(|text| uses_registry(text) || text.contains(",resource="));
    let has_plugins = checks().any(|text| kind_of(text) == "plugins");
    let flags = [
        (
            ClusterFlag::ClusterView,
            has_driver,
            "dra:DRIVER, csi:DRIVER or plugins:",
        ),
        (ClusterFlag::PluginPods, has_plugins, "plugins:"),
        (
            ClusterFlag::PluginPodStart,
            given.has(ClusterFlag::PluginPods),
            "--plugin-pods",
        ),
        (
            ClusterFlag::ConditionGrace,
            given.has(ClusterFlag::NodeCondition),
            "--node-condition",
        ),
    ];
    let idle = flags
        .into_iter()
        .filter(|(flag, is_used, _)| given.has(*flag) && !is_used);
    idle.map(|(flag, _, needed)| no_effect(flag.name(), &format!("without {needed}")))
}

/// With `--service-health`, the ranges to listen in; none means everywhere.
fn nodeport_addresses(given: &Given<'_>) -> Result<Option<Vec<IpNet>>, String> {
    let texts = given
        .all(ClusterFlag::NodeportAddresses)
        .flat_map(|list| list.split(','));
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| {
            given.invalid(
                ClusterFlag::NodeportAddresses.name(),
                text,
                "a CIDR such as 10.0.0.0/8",
            )
        })
    };
    let ranges = texts.map(parse).collect::<Result<_, _>>()?;
    Ok(given.switch(ClusterFlag::ServiceHealth)?.then_some(ranges))
}
