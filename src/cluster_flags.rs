//! The flags of the `cluster` build.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use ipnet::IpNet;

use crate::check::{finds_plugins, supplied, uses_registry};
use crate::cli::flags::{Flag, Given, invalid};
use crate::cli::{add_check, options};
use crate::cluster::{Agent, ApiServer, Config, Origin, Role, Secrets, Selector, Taint, is_key};
use crate::command::Setup;
use crate::model::Address;
use crate::model::check::{Options, Spec};
use crate::model::duration;
use crate::model::evidence::Topic;
use crate::model::text::{is_name_byte, quoted, suggestion};
use crate::transport::net::TlsOptions;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const DEFAULT_AGENT_GRACE: Duration = Duration::from_secs(600);
const KUBERNETES_CONDITIONS: [&str; 5] = [
    "Ready",
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];
const NEEDS_NODE: &str = "needs --node-name, KUBE_NODE_NAME or NODE_NAME";

/// Adds the cluster and its checks to `setup`, if the flags ask for them.
pub fn configure(given: &Given<'_>, setup: &mut Setup) -> Result<(), String> {
    let (service_health, agents) = (given.switch(Flag::ServiceHealth)?, agents(given)?);
    let has_tables = service_health || !agents.is_empty();
    let (condition_type, taint) = (condition_type(given)?, taint(given)?);
    let writer = [Flag::NodeCondition, Flag::RemoveTaint].into_iter();
    let writer = writer
        .filter(|flag| given.has(*flag))
        .map(Flag::name)
        .next();
    let has_view = given.switch(Flag::ClusterView)?;
    let is_wanted = has_tables || has_view || writer.is_some();
    let needs = [
        (
            "--agent",
            !agents.is_empty(),
            &[Flag::AgentGrace, Flag::NodeSelector][..],
        ),
        (
            "--service-health",
            service_health,
            &[Flag::NodeportAddresses],
        ),
        (
            "--agent or --service-health, --cluster-view, --node-condition or --remove-taint",
            is_wanted,
            &[
                Flag::ApiServer,
                Flag::TokenFile,
                Flag::CaFile,
                Flag::Objects,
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
        Some(flag) if given.has(Flag::Objects) => {
            return Err(format!("--objects and {flag} exclude each other"));
        }
        // Their readiness fails with the API server, which would then mark every node.
        Some(flag) if has_tables && given.command == "serve" => {
            return Err(format!(
                "{flag} needs a serve of its own, without --agent and --service-health"
            ));
        }
        None if has_view && node.is_none() => return Err(format!("--cluster-view {NEEDS_NODE}")),
        _ => {}
    }
    let (plan, options) = (&mut setup.plan, options(given)?);
    let spec = |name: &str, topic, options| Spec {
        name: name.into(),
        check: supplied(topic),
        options,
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
                add_check(plan, spec("cluster", Topic::Source, options))?;
            }
            let node_selector = selector(
                Flag::NodeSelector,
                &given.text(Flag::NodeSelector).unwrap_or_default(),
            )?;
            Role::Serve {
                service_ports: nodeport_addresses(given)?,
                node_selector,
            }
        }
        _ if node.is_none() => return Err(format!("--agent {NEEDS_NODE}")),
        _ => {
            for (place, agent) in agents.iter().enumerate() {
                add_check(plan, spec(&agent.name, Topic::Agent(place), options))?;
            }
            Role::Gate
        }
    };
    let checks = &given.operands;
    if has_view
        && !checks.is_empty()
        && !given.has(Flag::DriverName)
        && !checks.iter().any(|text| uses_registry(text))
    {
        let warning = "--cluster-view does nothing without dra:DRIVER, csi:DRIVER or plugins:";
        setup.warnings.push(warning.into());
    }
    // On a new node no plugin has come yet, so none fails.
    let names_none = |text: &&String| finds_plugins(text) && !text.contains("require=");
    let open_ended = checks.iter().filter(names_none).count();
    if taint.is_some() && open_ended > 0 && open_ended == plan.checks.len() {
        return Err("--remove-taint needs plugins to wait for; use plugins:require=NAME".into());
    }
    let config = Config {
        origin: origin(given, &mut setup.warnings)?,
        node,
        agents,
        role,
        has_view,
        condition_type,
        taint,
    };
    plan.extension = Some(config.launcher());
    Ok(())
}

fn condition_type(given: &Given<'_>) -> Result<Option<String>, String> {
    let expected = "a name of your own, such as PluginsReady or example.com/GPUReady";
    given.parsed(Flag::NodeCondition, expected, |name| {
        (is_key(name) && !KUBERNETES_CONDITIONS.contains(&name)).then(|| name.into())
    })
}

fn taint(given: &Given<'_>) -> Result<Option<Taint>, String> {
    if given.all(Flag::RemoveTaint).count() > 1 {
        return Err("--remove-taint is given twice; it takes one taint".into());
    }
    let expected = "KEY, or KEY: and NoSchedule, PreferNoSchedule or NoExecute";
    given.parsed(Flag::RemoveTaint, expected, Taint::parse)
}

fn agents(given: &Given<'_>) -> Result<Vec<Agent>, String> {
    let mut agents: Vec<Agent> = Vec::new();
    for text in given.all(Flag::Agent) {
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_name_byte);
        let parts = text
            .split_once('=')
            .filter(|(name, labels)| is_name(name) && !labels.trim().is_empty());
        let (name, labels) = parts.ok_or_else(|| {
            invalid(
                Flag::Agent.name(),
                text,
                "NAME=SELECTOR, such as gpu=app=gpu-agent",
            )
        })?;
        if agents.iter().any(|agent| agent.name == name) {
            return Err(format!("--agent {} is given twice", quoted(name)));
        }
        agents.push(Agent {
            name: name.into(),
            selector: selector(Flag::Agent, labels)?,
            grace: DEFAULT_AGENT_GRACE,
        });
    }
    // An agent's own grace beats the general one, whichever comes first.
    let (own, general): (Vec<_>, Vec<_>) = given
        .all(Flag::AgentGrace)
        .partition(|text| text.contains('='));
    for text in general.into_iter().chain(own) {
        let (name, grace) = text
            .split_once('=')
            .map_or((None, text), |(name, grace)| (Some(name), grace));
        let grace = duration::parse(grace)
            .ok_or_else(|| invalid(Flag::AgentGrace.name(), text, "like 10m or NAME=10m"))?;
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

fn selector(flag: Flag, text: &str) -> Result<Selector, String> {
    let flag = flag.name();
    Selector::parse(text).map_err(|error| format!("{flag}: bad selector {}: {error}", quoted(text)))
}

fn origin(given: &Given<'_>, warnings: &mut Vec<String>) -> Result<Origin, String> {
    if let Some(path) = given.text(Flag::Objects) {
        return match [Flag::ApiServer, Flag::TokenFile, Flag::CaFile]
            .iter()
            .find(|flag| given.has(**flag))
        {
            Some(flag) => Err(format!("--objects and {} exclude each other", flag.name())),
            None => Ok(Origin::File(path.into())),
        };
    }
    let path = |flag| given.text(flag).map(PathBuf::from);
    let (mut token_file, mut ca_file) = (path(Flag::TokenFile), path(Flag::CaFile));
    let url = match given.text(Flag::ApiServer) {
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
        .all(Flag::NodeportAddresses)
        .flat_map(|list| list.split(','));
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| {
            invalid(
                Flag::NodeportAddresses.name(),
                text,
                "a CIDR such as 10.0.0.0/8",
            )
        })
    };
    let ranges = texts.map(parse).collect::<Result<_, _>>()?;
    Ok(given.switch(Flag::ServiceHealth)?.then_some(ranges))
}
