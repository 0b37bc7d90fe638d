//! The flags of the `cluster` build, and the configuration that they ask for.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use ipnet::IpNet;

use super::agents::Agent;
use super::api::{ApiServer, Secrets};
use super::config::{Config, Role};
use super::node::{ConditionRules, Taint};
use super::source::Origin;
use super::supplied::Supplied;
use super::view::PodRules;
use crate::check::{ClusterEvidence, Parsed, kind_of, uses_registry};
use crate::cli::flags::{AnyFlag, CHECKING, Flag, FlagSpec, Given, LOOKING, flags, invalid};
use crate::cli::options;
use crate::command::Setup;
use crate::duration;
use crate::engine::check::Options;
use crate::engine::need::Topic;
use crate::objects::selector::{Selector, is_key};
use crate::text::{is_name_byte, quoted, suggestion};
use crate::transport::Address;
use crate::transport::net::TlsOptions;

// A new flag also needs its name in `flag_names.rs`.
flags! {
    ClusterFlag:
    ClusterView("--cluster-view", "", LOOKING, "", "Evidence from the API server\nalso check the node's CSINode, ResourceSlices and resources"),
    PluginPods("--plugin-pods", "", CHECKING, "", "with plugins:, each plugin's pod must be running and ready"),
    PluginPodStart("--plugin-pod-start", "TIME", CHECKING, "", "how long such a pod has to become ready (default 3m)"),
    NodeCondition("--node-condition", "TYPE", "serve", "", "Writing to the Node\nkeep this Node condition True while all checks pass"),
    ConditionGrace("--condition-grace", "TIME", "serve", "", "turn it False only for a failure that lasts this long (default 0)"),
    RemoveTaint("--remove-taint", "KEY[:EFFECT]", "serve wait", "", "take this taint off the node once all checks pass"),
    Agent("--agent", "NAME=SELECTOR", CHECKING, "", "Agents and Services\na pod that each node should have Ready; repeatable"),
    AgentGrace("--agent-grace", "[NAME=]TIME", "serve", "", "how long an agent may be anything but Ready (default 10m)"),
    NodeSelector("--node-selector", "SELECTOR", "serve", "", "the nodes that should have the agents (default all)"),
    ServiceHealth("--service-health", "", "serve", "", "open each Service's healthCheckNodePort"),
    NodeportAddresses("--nodeport-addresses", "CIDR,...", "serve", "", "open those ports only on addresses in these ranges"),
    ApiServer("--api-server", "URL", LOOKING, "", "Reaching the API server\nthe API server (default the pod's own, with its service account)"),
    TokenFile("--token-file", "FILE", LOOKING, "", "the bearer token for --api-server"),
    CaFile("--ca-file", "FILE", LOOKING, "", "the certificates that --api-server is verified by"),
    Objects("--objects", "FILE", LOOKING, "", "take the objects from kubectl's JSON, not from a server"),
}

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const DEFAULT_AGENT_GRACE: Duration = Duration::from_secs(600);
/// Time to pull a large image.
const DEFAULT_POD_START: Duration = Duration::from_secs(180);
const KUBERNETES_CONDITIONS: [&str; 5] = [
    "Ready",
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];
const NEEDS_NODE: &str = "needs --node-name, KUBE_NODE_NAME or NODE_NAME";

/// Whether the flags bring checks of their own, so that `DRIVER_NAME` does not count.
pub fn adds_checks(given: &Given<'_>) -> bool {
    given.has(ClusterFlag::Agent) || given.has(ClusterFlag::ServiceHealth)
}

pub fn evidence(given: &Given<'_>) -> Result<ClusterEvidence, String> {
    Ok(ClusterEvidence {
        view: given.switch(ClusterFlag::ClusterView)?,
        plugin_pods: given.switch(ClusterFlag::PluginPods)?,
        past_outage: given.has(ClusterFlag::NodeCondition),
    })
}

/// Adds the cluster and its checks to `setup`, if the flags ask for them.
pub fn configure(given: &Given<'_>, setup: &mut Setup) -> Result<(), String> {
    let (service_health, agents) = (given.switch(ClusterFlag::ServiceHealth)?, agents(given)?);
    let has_tables = service_health || !agents.is_empty();
    let (condition, taint) = (condition_rules(given)?, taint(given)?);
    let writer = [ClusterFlag::NodeCondition, ClusterFlag::RemoveTaint].into_iter();
    let writer = writer
        .filter(|flag| given.has(*flag))
        .map(ClusterFlag::name)
        .next();
    let (has_view, plugin_pods) = (evidence(given)?.view, pod_rules(given)?);
    setup.warnings.extend(idle_flags(given));
    let is_wanted = has_tables || has_view || plugin_pods.is_some() || writer.is_some();
    let needs = [
        (
            "--agent",
            !agents.is_empty(),
            &[ClusterFlag::AgentGrace, ClusterFlag::NodeSelector][..],
        ),
        (
            "--service-health",
            service_health,
            &[ClusterFlag::NodeportAddresses],
        ),
        (
            "--agent or --service-health, --cluster-view, --plugin-pods, --node-condition or --remove-taint",
            is_wanted,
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
            return Err(format!("{} does nothing without {needed}", flag.name()));
        }
    }
    if !is_wanted {
        return Ok(());
    }
    // As the kubelet and kube-proxy take a node's name.
    let node = given.text(Flag::NodeName);
    let node = (node.map(|node| node.trim().to_lowercase())).filter(|node| !node.is_empty());
    match writer {
        Some(flag) if node.is_none() => return Err(format!("{flag} {NEEDS_NODE}")),
        Some(flag) if given.has(ClusterFlag::Objects) => {
            return Err(format!("--objects and {flag} exclude each other"));
        }
        // Their readiness fails with the API server, which would then mark every node.
        Some(flag) if has_tables && given.command == "serve" => {
            return Err(format!(
                "{flag} needs a serve of its own, without --agent and --service-health"
            ));
        }
        None if has_view && node.is_none() => return Err(format!("--cluster-view {NEEDS_NODE}")),
        None if plugin_pods.is_some() && node.is_none() => {
            return Err(format!("--plugin-pods {NEEDS_NODE}"));
        }
        _ => {}
    }
    let (plan, options) = (&mut setup.plan, options(given)?);
    let mut add_check = |name: &str, topic, options| {
        let parsed = Parsed::new(name, Box::new(Supplied(topic)), options);
        plan.checks.add(parsed, &Rc::default())
    };
    let role = match given.command {
        "serve" if service_health && node.is_none() => {
            return Err(format!("--service-health {NEEDS_NODE}"));
        }
        "serve" => {
            let options = Options {
                skips_liveness: true,
                is_quiet: true,
                ..options
            };
            if has_tables {
                add_check("cluster", Topic::Source, options)?;
            }
            let node_selector = selector(
                ClusterFlag::NodeSelector,
                &given.text(ClusterFlag::NodeSelector).unwrap_or_default(),
            )?;
            Role::Serve {
                service_ports: nodeport_addresses(given)?,
                node_selector,
            }
        }
        _ if node.is_none() => return Err(format!("--agent {NEEDS_NODE}")),
        _ => {
            for (index, agent) in agents.iter().enumerate() {
                add_check(&agent.name, Topic::Agent(index), options)?;
            }
            Role::Gate
        }
    };
    // On a new node no plugin has come yet, so none fails.
    let groups = plan.checks.groups.iter();
    let open_ended = groups
        .filter(|group| group.selection.required.is_empty())
        .count();
    if taint.is_some() && open_ended > 0 && open_ended == plan.checks.specs.len() {
        return Err("--remove-taint needs plugins to wait for; use plugins:require=NAME".into());
    }
    let config = Config {
        origin: origin(given, &mut setup.warnings)?,
        node,
        agents,
        role,
        has_view,
        plugin_pods,
        condition,
        taint,
    };
    plan.jobs = Some(config.launcher());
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
    idle.map(|(flag, _, needed)| format!("{} has no effect without {needed}", flag.name()))
}

fn pod_rules(given: &Given<'_>) -> Result<Option<PodRules>, String> {
    let time_to_start = given.duration(ClusterFlag::PluginPodStart)?;
    Ok(given.switch(ClusterFlag::PluginPods)?.then(|| PodRules {
        time_to_start: time_to_start.unwrap_or(DEFAULT_POD_START),
        own_uid: given.text(Flag::PodUid),
    }))
}

fn condition_rules(given: &Given<'_>) -> Result<Option<ConditionRules>, String> {
    let expected = "a name of your own, such as PluginsReady or example.com/GPUReady";
    let r#type = given.parsed(ClusterFlag::NodeCondition, expected, |name| {
        (is_key(name) && !KUBERNETES_CONDITIONS.contains(&name)).then(|| name.into())
    })?;
    let grace = given
        .duration(ClusterFlag::ConditionGrace)?
        .unwrap_or_default();
    Ok(r#type.map(|r#type| ConditionRules { r#type, grace }))
}

fn taint(given: &Given<'_>) -> Result<Option<Taint>, String> {
    if given.all(ClusterFlag::RemoveTaint).count() > 1 {
        return Err("--remove-taint is given twice; it takes one taint".into());
    }
    let expected = "KEY, or KEY: and NoSchedule, PreferNoSchedule or NoExecute";
    given.parsed(ClusterFlag::RemoveTaint, expected, Taint::parse)
}

fn agents(given: &Given<'_>) -> Result<Vec<Agent>, String> {
    let mut agents: Vec<Agent> = Vec::new();
    for text in given.all(ClusterFlag::Agent) {
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_name_byte);
        let parts = text
            .split_once('=')
            .filter(|(name, labels)| is_name(name) && !labels.trim().is_empty());
        let (name, labels) = parts.ok_or_else(|| {
            invalid(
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
        let grace = duration::parse(grace)
            .ok_or_else(|| invalid(ClusterFlag::AgentGrace.name(), text, "like 10m or NAME=10m"))?;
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

fn selector(flag: ClusterFlag, text: &str) -> Result<Selector, String> {
    let flag = flag.name();
    Selector::parse(text).map_err(|error| format!("{flag}: bad selector {}: {error}", quoted(text)))
}

fn origin(given: &Given<'_>, warnings: &mut Vec<String>) -> Result<Origin, String> {
    if let Some(path) = given.text(ClusterFlag::Objects) {
        return match [
            ClusterFlag::ApiServer,
            ClusterFlag::TokenFile,
            ClusterFlag::CaFile,
        ]
        .iter()
        .find(|flag| given.has(**flag))
        {
            Some(flag) => Err(format!("--objects and {} exclude each other", flag.name())),
            None => Ok(Origin::File(path.into())),
        };
    }
    let path = |flag| given.text(flag).map(PathBuf::from);
    let (mut token_file, mut ca_file) = (path(ClusterFlag::TokenFile), path(ClusterFlag::CaFile));
    let url = match given.text(ClusterFlag::ApiServer) {
        Some(url) => url,
        // The service account's token goes only to the pod's own API server.
        None => {
            token_file.get_or_insert_with(|| Path::new(SERVICE_ACCOUNT).join("token"));
            ca_file.get_or_insert_with(|| Path::new(SERVICE_ACCOUNT).join("ca.crt"));
            let host = given.variable("KUBERNETES_SERVICE_HOST");
            let host = host.ok_or("this is no pod (KUBERNETES_SERVICE_HOST is not set); give --api-server or --objects")?;
            let host = if host.contains(':') {
                format!("[{host}]")
            } else {
                host
            };
            format!(
                "https://{host}:{}",
                given
                    .variable("KUBERNETES_SERVICE_PORT")
                    .as_deref()
                    .unwrap_or("443")
            )
        }
    };
    // The URL is not repeated, as it may hold a password.
    let malformed = || "--api-server should be https://HOST:PORT or http://HOST:PORT".to_owned();
    let uri: http::Uri = url.parse().map_err(|_| malformed())?;
    let is_secure = match uri.scheme_str() {
        Some(scheme @ ("https" | "http")) if uri.query().is_none() => scheme == "https",
        _ => return Err(malformed()),
    };
    let authority = uri.authority().ok_or_else(malformed)?.as_str();
    let address = Address::parse_tcp(authority, Some(if is_secure { 443 } else { 80 }))
        .map_err(|_| malformed())?;
    if !is_secure && token_file.is_some() {
        warnings.push("--token-file is not used: no token is sent to an http:// server".into());
    }
    let tls = TlsOptions {
        ca_file,
        server_name: address.server_name(),
        ..TlsOptions::default()
    };
    let (prefix, secrets) = (
        uri.path().trim_end_matches('/').into(),
        is_secure.then_some(Secrets { tls, token_file }),
    );
    Ok(Origin::Api(Rc::new(ApiServer {
        address,
        prefix,
        secrets,
    })))
}

/// With `--service-health`, the ranges to listen in; none means everywhere.
fn nodeport_addresses(given: &Given<'_>) -> Result<Option<Vec<IpNet>>, String> {
    let texts = given
        .all(ClusterFlag::NodeportAddresses)
        .flat_map(|list| list.split(','));
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| {
            invalid(
                ClusterFlag::NodeportAddresses.name(),
                text,
                "a CIDR such as 10.0.0.0/8",
            )
        })
    };
    let ranges = texts.map(parse).collect::<Result<_, _>>()?;
    Ok(given.switch(ClusterFlag::ServiceHealth)?.then_some(ranges))
}

#[cfg(test)]
mod tests {
    use super::FLAGS;
    use crate::cluster::FLAG_NAMES;

    #[test]
    fn the_default_build_knows_the_name_of_every_flag() {
        let names: Vec<_> = FLAGS.iter().map(|spec| spec.name).collect();
        assert_eq!(FLAG_NAMES, names.join(" "));
    }
}
