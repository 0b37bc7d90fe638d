//! Words and variables to a typed command. Every error is one line that names the bad word.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use crate::check::{self, NodeConfig, Parsed, Selection};
use crate::command::{Check, Command, List, Serve, Setup, Status, Wait};
use crate::engine::check::{Options, STARTUP};
use crate::engine::need::Directories;
use crate::monitor::Checks;
use crate::text::{no_effect, quoted, suggestion};
use crate::transport::Address;
use crate::version::kubernetes_minor;

#[cfg_attr(not(feature = "cluster"), path = "cluster/absent.rs")]
mod cluster;
pub mod environment;
pub mod flags;
mod go_flags;
mod grpc_health_probe;
pub mod help;
mod idle;
mod livenessprobe;

use cluster::Cluster;
use environment::Variables;
use flags::{AnyFlag, COMMANDS, Flag, Given};

const DEFAULT_PORT: u16 = 51515;
const DEFAULT_ROOT: &str = "/var/lib/kubelet";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn parse(words: Vec<OsString>, variables: Variables<'_>) -> Result<Command, String> {
    let mut words = words.into_iter();
    let program = words.next().unwrap_or_default();
    let program = Path::new(&program)
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    if program.starts_with("grpc_health_probe") || program.starts_with("grpc-health-probe") {
        return Ok(grpc_health_probe::parse(words.collect(), false));
    }
    if program.starts_with("livenessprobe") || livenessprobe::claims(words.as_slice()) {
        return livenessprobe::parse(words.as_slice(), variables);
    }
    let Some(command) = words.next().map(flags::unicode).transpose()? else {
        return Ok(Command::Refuse(1, help::OVERVIEW.into()));
    };
    match command.as_str() {
        "-h" | "--help" => return Ok(Command::Print(help::OVERVIEW.into())),
        "-V" | "--version" | "version" => return Ok(Command::Print(help::version())),
        "help" => {
            return parse(
                [program.into()]
                    .into_iter()
                    .chain(words.take(1))
                    .chain(["--help".into()])
                    .collect(),
                variables,
            );
        }
        "probe" => return Ok(grpc_health_probe::parse(words.collect(), true)),
        known if COMMANDS.contains(&known) => {}
        unknown => {
            let hint = suggestion(
                unknown,
                &mut COMMANDS.into_iter().chain(["--help", "--version"]),
            );
            return Err(format!(
                "unknown command {}{hint}",
                quoted(&check::redact(unknown))
            ));
        }
    }
    let given = Given::read(&command, words.collect(), variables)?;
    match (command.as_str(), given.operands.as_slice()) {
        _ if given.wants_help => Ok(Command::Print(help::command(&command))),
        _ if given.wants_version => Ok(Command::Print(help::version())),
        ("serve", _) => serve(&given).map(Command::Serve),
        ("wait", _) => wait(given).map(Command::Wait),
        ("check", _) => Ok(Command::Check(Check {
            setup: checking_setup(&given)?,
            json: given.switch(Flag::Json)?,
            exits_one: given.switch(Flag::ExitOne)?,
        })),
        ("list", []) => list(&given).map(Command::List),
        ("status", [] | [_]) => status(&given).map(Command::Status),
        ("install", [path]) => Ok(Command::Install(path.into())),
        ("install", []) => Err("install needs a PATH".into()),
        (_, operands) => Err(format!(
            "{command} does not take {}",
            quoted(&check::redact(
                operands
                    .get(usize::from(command != "list"))
                    .map_or("", String::as_str)
            ))
        )),
    }
}

fn serve(given: &Given<'_>) -> Result<Serve, String> {
    let mut setup = checking_setup(given)?;
    let finds_plugins = setup.plan.checks.discover();
    let usual = Duration::from_secs(if finds_plugins { 10 } else { 1 });
    setup.plan.interval = given.positive_duration(Flag::Interval)?.unwrap_or(usual);
    setup.plan.logs_changes = true;
    let mut listen = Vec::new();
    for address in given.all(Flag::Listen) {
        listen.push(Address::parse(address).map_err(|error| {
            format!(
                "{}--listen: {error}",
                given.place_of(Flag::Listen.name(), address)
            )
        })?);
    }
    let port = health_port(given)?;
    let port = port.map_or(listen.is_empty().then_some(DEFAULT_PORT), |port| {
        u16::try_from(port).ok()
    });
    listen.extend(port.map(|port| Address::Tcp {
        host: String::new(),
        port,
    }));

    let is_for_us = given
        .variable("WATCHDOG_PID")
        .is_none_or(|pid| pid == std::process::id().to_string());
    let watchdog = given
        .variable("WATCHDOG_USEC")
        .and_then(|micros| micros.parse().ok());
    let watchdog = watchdog.filter(|micros| *micros > 0 && is_for_us);
    let notify_socket = given.variable("NOTIFY_SOCKET");
    if watchdog.is_some() && notify_socket.is_none() {
        let warning = "WATCHDOG_USEC is set but NOTIFY_SOCKET is not, so systemd's watchdog \
            gets no pings; set NotifyAccess=main in the unit";
        setup.warnings.push(warning.into());
    }
    let watchdog_service = given.text(Flag::Watchdog).unwrap_or_default();
    if watchdog_service != STARTUP && !setup.plan.checks.is_taken(&watchdog_service) {
        let expected = "liveness, readiness, startup, plugprobe/self or a check's name";
        return Err(given.invalid(Flag::Watchdog.name(), &watchdog_service, expected));
    }
    if watchdog.is_none() && given.has(Flag::Watchdog) {
        let cause = "without WatchdogSec in a systemd unit";
        setup.warnings.push(no_effect(Flag::Watchdog.name(), cause));
    }
    Ok(Serve {
        setup,
        runs_unasked: finds_plugins || given.has(Flag::Interval),
        listen,
        livenessprobe: None,
        explain: given.switch(Flag::Explain)?,
        notify_socket,
        watchdog_period: watchdog.map(Duration::from_micros),
        watchdog_service,
    })
}

fn health_port(given: &Given<'_>) -> Result<Option<i64>, String> {
    let expected = "a port up to 65535, 0 for any, or negative for none";
    given.parsed(Flag::HealthcheckPort, expected, |port| {
        port.parse().ok().filter(|port| *port <= 65535)
    })
}

fn status(given: &Given<'_>) -> Result<Status, String> {
    let address = match given.operands.first() {
        Some(address) => Address::parse(address)?,
        None => {
            let port = u16::try_from(health_port(given)?.unwrap_or(DEFAULT_PORT.into())).ok();
            let unknown = "the health port is off or chosen at random; give the server's ADDRESS";
            Address::Tcp {
                host: "127.0.0.1".into(),
                port: port.filter(|port| *port > 0).ok_or(unknown)?,
            }
        }
    };
    // The server may first have to wait out the timeouts of its own checks.
    let timeout = (given.positive_duration(Flag::Timeout)?).unwrap_or(3 * DEFAULT_TIMEOUT);
    Ok(Status {
        address,
        json: given.switch(Flag::Json)?,
        timeout,
    })
}

fn wait(given: Given<'_>) -> Result<Wait, String> {
    let mut setup = checking_setup(&given)?;
    setup.plan.interval = given
        .positive_duration(Flag::Interval)?
        .unwrap_or(Duration::from_millis(100));
    if setup.plan.checks.pass_on_an_empty_node() {
        return Err("wait needs plugins to wait for; use plugins:require=NAME".into());
    }
    let deadline = given.positive_duration(Flag::Deadline)?;
    if deadline.is_none() && given.has(Flag::Timeout) {
        let warning =
            "--timeout limits each try, and wait tries for ever; to give up, use --deadline";
        setup.warnings.push(warning.into());
    }
    Ok(Wait {
        setup,
        deadline,
        successes: given.successes()?,
        command: given.trailing,
    })
}

fn list(given: &Given<'_>) -> Result<List, String> {
    let ((mut setup, cluster), options) = (setup(given)?, options(given)?);
    let node = Rc::clone(&setup.plan.checks.node);
    let parsed = Parsed {
        selection: Some(Selection::every_socket()),
        ..Parsed::new("list", check::folders(&node), options)
    };
    setup.plan.checks.add(parsed)?;
    setup.registry = Some(node.directories.registry.clone());
    cluster.configure(given, options, &mut setup)?;
    Ok(List {
        setup,
        json: given.switch(Flag::Json)?,
    })
}

fn checking_setup(given: &Given<'_>) -> Result<Setup, String> {
    let mut specs = given.operands.clone();
    specs.extend(
        given
            .all(Flag::DriverName)
            .filter(|driver| !driver.is_empty())
            .map(|driver| format!("dra:{driver}")),
    );
    if specs.is_empty() && !cluster::adds_checks(given) {
        specs.extend(
            given
                .text(Flag::DriverName)
                .map(|driver| format!("dra:{driver}")),
        );
    }
    let ((mut setup, cluster), options) = (setup(given)?, options(given)?);
    let node = Rc::clone(&setup.plan.checks.node);
    let (mut follows_header, mut all) = (false, Vec::new());
    let blame = |text: &str, error| {
        let place = given.place_of("", text);
        format!("{place}check {}: {error}", quoted(&check::redact(text)))
    };
    for text in &specs {
        // A header's value has been split at a space, so this word may be the secret.
        if follows_header && !check::is_check(text) {
            let advice = match given.place_of("", text) {
                "" => "put a check that has spaces in quotes",
                _ => "keep each check on one line",
            };
            let place = given.place_of("", text);
            return Err(format!(
                "{place}the word after a header is no check; {advice}"
            ));
        }
        follows_header = text.contains("header=");
        all.push(check::parse(text, &node, options).map_err(|error| blame(text, error))?);
    }
    let names: Vec<String> = all.iter().map(|parsed| parsed.name.clone()).collect();
    for (text, mut parsed) in specs.iter().zip(all) {
        let is_name_shared = names.iter().filter(|name| **name == parsed.name).count() > 1;
        if let Some(name) = parsed.spare_name.take().filter(|_| is_name_shared) {
            parsed.name = name;
        }
        setup.warnings.append(&mut parsed.warnings);
        (setup.plan.checks.add(parsed)).map_err(|error| blame(text, error))?;
    }
    let idle_flags = idle::warnings(given, &specs, &setup.plan.checks);
    setup.warnings.extend(idle_flags);
    cluster.configure(given, options, &mut setup)?;
    if setup.plan.checks.specs.is_empty() {
        return Err(format!(
            "no check was given; use plugprobe {} CHECK..., such as dra:gpu.example.com, or set DRIVER_NAME; a {}",
            given.command,
            check::form()
        ));
    }
    setup.registry = specs
        .iter()
        .any(|text| check::uses_registry(text))
        .then(|| node.directories.registry.clone());
    Ok(setup)
}

fn setup(given: &Given<'_>) -> Result<(Setup, Cluster), String> {
    let mut node = node(given)?;
    let cluster = Cluster::read(given, &mut node)?;
    let mut setup = Setup {
        verbose: given.verbose,
        log_filter: given.variable("RUST_LOG"),
        ..Setup::default()
    };
    setup.plan.checks = Checks::on(Rc::new(node));
    Ok((setup, cluster))
}

/// For a check that has none of its own.
fn options(given: &Given<'_>) -> Result<Options, String> {
    Ok(Options {
        timeout: (given.positive_duration(Flag::Timeout)?).unwrap_or(DEFAULT_TIMEOUT),
        grace: given.duration(Flag::Grace)?.unwrap_or_default(),
        busy_grace: given.duration(Flag::BusyGrace)?.unwrap_or_default(),
        ..Options::default()
    })
}

fn node(given: &Given<'_>) -> Result<NodeConfig, String> {
    let path = |flag| given.text(flag).map(PathBuf::from);
    let root = path(Flag::KubeletRoot).unwrap_or_else(|| DEFAULT_ROOT.into());
    let directory = |flag, default| path(flag).unwrap_or_else(|| root.join(default));
    if given.has(Flag::RestartUnregistered) && path(Flag::KubeletSockets).is_none() {
        return Err("--restart-unregistered needs --kubelet-sockets".into());
    }
    let mut device_plugins = vec![directory(Flag::DevicePluginsDirectory, "device-plugins")];
    if path(Flag::DevicePluginsDirectory).is_none() {
        device_plugins.push(Path::new(DEFAULT_ROOT).join("device-plugins"));
        device_plugins.dedup();
    }
    let mut given_folders = Vec::new();
    for flag in [Flag::PodResources, Flag::DevicePluginsDirectory] {
        if let Some(folder) = path(flag) {
            given_folders.push((flag.name(), folder));
        }
    }
    Ok(NodeConfig {
        name: given.text(Flag::NodeName),
        // A gate's POD_UID names the pod that waits, whose sockets would never come.
        pod_uid: (given.text(Flag::PodUid))
            .filter(|_| given.command != "wait" || given.has(Flag::PodUid)),
        directories: Rc::new(Directories {
            registry: directory(Flag::RegistryDirectory, "plugins_registry"),
            plugins: directory(Flag::PluginsDirectory, "plugins"),
            device_plugins,
        }),
        socket_table: path(Flag::KubeletSockets),
        pod_resources: path(Flag::PodResources).map(|directory| directory.join("kubelet.sock")),
        restart_unregistered: given.duration(Flag::RestartUnregistered)?,
        given_folders,
        kubelet_version: given.parsed(
            Flag::KubeletVersion,
            "a version such as 1.34",
            kubernetes_minor,
        )?,
        is_serving: given.command == "serve",
        is_gate: given.command == "wait",
        ..NodeConfig::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> Result<Command, String> {
        parse(
            ["plugprobe"]
                .into_iter()
                .chain(line.split_whitespace())
                .map(OsString::from)
                .collect(),
            &|_| None,
        )
    }

    #[test]
    fn the_default_port_gives_way_to_listen_and_a_negative_one_is_off() {
        let listeners = |flags: &str| match parse_line(&format!("serve dra:a {flags}")) {
            Ok(Command::Serve(serve)) => serve
                .listen
                .iter()
                .map(Address::to_string)
                .collect::<Vec<_>>(),
            _ => panic!("{flags}"),
        };
        assert_eq!(listeners(""), [":51515"]);
        assert_eq!(listeners("--listen unix:a"), ["a"]);
        assert_eq!(
            listeners("--listen=unix:a --healthcheck-port 0"),
            ["a", ":0"]
        );
        assert!(listeners("--healthcheck-port -1").is_empty());
    }

    #[test]
    fn the_timeout_is_ten_seconds_by_default() {
        let Ok(Command::Check(check)) = parse_line("check dra:a") else {
            panic!();
        };
        assert_eq!(
            check.setup.plan.checks.specs[0].0.options.timeout.as_secs(),
            10
        );
    }

    #[test]
    fn a_mistake_names_the_word() {
        for (line, expected) in [
            (
                "check dra:a -timeout=1s",
                "unknown flag \"-timeout\"; did you mean \"--timeout\"?",
            ),
            (
                "check dra:a --explain",
                "--explain is not for check, only for serve",
            ),
            (
                "check dra:a --pod-uid --json",
                "--pod-uid needs a value: UID",
            ),
            ("wait dra:a --", "no command follows --"),
        ] {
            assert_eq!(parse_line(line).err().unwrap(), expected);
        }
    }

    #[test]
    fn no_words_panic_and_every_error_says_something() {
        let pieces = &[
            "serve ", "wait ", "probe ", "help ", "-", "--", "v", "=", " ", "dra:a ", "timeout",
            "addr", "1", "é",
        ];
        for line in crate::text::tests::jumbles(pieces) {
            assert!(
                parse_line(&line)
                    .err()
                    .is_none_or(|error| !error.is_empty()),
                "{line}"
            );
        }
    }
}
