//! The flags: which commands take each, its variables, and its line in the help.

use std::ffi::OsString;
use std::time::Duration;

use lexopt::{Arg, Parser};

use super::Variables;
use crate::model::duration;
use crate::model::text::{quoted, suggestion};

pub struct Flag {
    pub name: &'static str,
    /// What the help calls its value; empty for a switch.
    pub value: &'static str,
    /// Separated by spaces, like `variables`.
    commands: &'static str,
    /// The first that is set counts.
    pub variables: &'static str,
    pub help: &'static str,
}

const fn flag(
    name: &'static str,
    value: &'static str,
    commands: &'static str,
    variables: &'static str,
    help: &'static str,
) -> Flag {
    Flag {
        name,
        value,
        commands,
        variables,
        help,
    }
}

const CHECKING: &str = "serve check wait";
const LOOKING: &str = "serve check wait list";

#[rustfmt::skip]
const FLAGS: &[Flag] = &[
    flag("--driver-name", "D", CHECKING, "DRIVER_NAME", "the same as the check dra:D"),
    flag("--kubelet-root", "DIR", LOOKING, "KUBELET_ROOT", "parent of the next two (/var/lib/kubelet)"),
    flag("--kubelet-registrar-directory-path", "DIR", LOOKING, "KUBELET_REGISTRAR_DIRECTORY_PATH", "(ROOT/plugins_registry)"),
    flag("--kubelet-plugins-directory-path", "DIR", LOOKING, "KUBELET_PLUGINS_DIRECTORY_PATH", "(ROOT/plugins)"),
    flag("--pod-uid", "UID", CHECKING, "POD_UID", "picks this pod's sockets in a rolling update"),
    flag("--node-name", "NAME", CHECKING, "KUBE_NODE_NAME NODE_NAME", "for the checks that need it"),
    flag("--timeout", "D", LOOKING, "", "longest wait for one verdict (10s)"),
    flag("--healthcheck-port", "PORT", "serve", "HEALTHCHECK_PORT", "0: any; negative: off (51515 without --listen)"),
    flag("--listen", "ADDRESS", "serve", "", "HOST:PORT or unix:PATH; repeatable"),
    flag("--explain", "", "serve", "", "fail Check as UNAVAILABLE, so the reason reaches pod events"),
    flag("--grace", "D", "serve", "", "liveness rides out any failure shorter than D (0)"),
    flag("--busy-grace", "D", "serve", "", "the same, for busy alone (0)"),
    flag("--interval", "D", "serve wait", "", "pause between runs that nobody asked for (1s; wait: 100ms)"),
    flag("--deadline", "D", "wait", "", "give up after D, with the last reason's exit code"),
    flag("--successes", "N", "wait", "", "passes in a row that are needed (1)"),
    flag("--json", "", "check list", "", "print one JSON document"),
    flag("--agent", "NAME=SELECTOR", CHECKING, "", "a pod that each node should have Ready; repeatable"),
    flag("--agent-grace", "[NAME=]D", "serve", "", "how long an agent may be anything but Ready (10m)"),
    flag("--node-selector", "SELECTOR", "serve", "", "the nodes that should have the agents (all)"),
    flag("--service-health", "", "serve", "", "open each Service's healthCheckNodePort"),
    flag("--nodeport-addresses", "CIDR,...", "serve", "", "only on this node's addresses in these ranges"),
    flag("--api-server", "URL", CHECKING, "", "(the pod's own, with its service account)"),
    flag("--token-file", "FILE", CHECKING, "", "the bearer token for --api-server"),
    flag("--ca-file", "FILE", CHECKING, "", "the certificates that --api-server is verified by"),
    flag("--objects", "FILE", CHECKING, "", "take the objects from kubectl's JSON, not from a server"),
];
/// This flag and all after it belong to the `cluster` build.
const FIRST_CLUSTER_FLAG: &str = "--agent";

pub fn of(command: &str) -> impl Iterator<Item = &'static Flag> {
    built().filter(move |flag| flag.commands.split(' ').any(|taker| taker == command))
}

fn built() -> impl Iterator<Item = &'static Flag> {
    FLAGS
        .iter()
        .take_while(|flag| cfg!(feature = "cluster") || flag.name != FIRST_CLUSTER_FLAG)
}

/// A command's words, sorted but not yet understood.
pub struct Given<'a> {
    pub command: &'a str,
    flags: Vec<(&'static str, String)>,
    variables: Variables<'a>,
    pub operands: Vec<String>,
    /// What follows `--` in `wait`.
    pub trailing: Vec<OsString>,
    pub verbose: bool,
    pub wants_help: bool,
    pub wants_version: bool,
}

impl<'a> Given<'a> {
    pub fn read(
        command: &'a str,
        words: Vec<OsString>,
        variables: Variables<'a>,
    ) -> Result<Self, String> {
        let mut given = Self {
            command,
            flags: Vec::new(),
            variables,
            operands: Vec::new(),
            trailing: Vec::new(),
            verbose: false,
            wants_help: false,
            wants_version: false,
        };
        let mut parser = Parser::from_args(words);
        loop {
            if let Some(mut rest) = parser.try_raw_args().filter(|_| command == "wait")
                && rest.next_if(|word| word == "--").is_some()
            {
                given.trailing = rest.collect();
                return if given.trailing.is_empty() {
                    Err("no command follows --".into())
                } else {
                    Ok(given)
                };
            }
            let whole_word = parser
                .try_raw_args()
                .and_then(|rest| Some(rest.peek()?.to_string_lossy().into_owned()));
            let name = match parser
                .next()
                .map_err(|_| "-v, --help and --version take no value")?
            {
                None => return Ok(given),
                Some(Arg::Value(operand)) => {
                    given.operands.push(unicode(operand)?);
                    continue;
                }
                Some(Arg::Long(name)) => format!("--{name}"),
                // Go's habit of one dash gets a pointer to the long flag.
                Some(Arg::Short(letter)) => whole_word
                    .filter(|word| !word.starts_with("-v"))
                    .unwrap_or(format!("-{letter}")),
            };
            match name.as_str() {
                "-v" | "--verbose" => given.verbose = true,
                "-h" | "--help" => given.wants_help = true,
                "-V" | "--version" => given.wants_version = true,
                _ => given.read_flag(name.split('=').next().unwrap_or(&name), &mut parser)?,
            }
        }
    }

    fn read_flag(&mut self, name: &str, parser: &mut Parser) -> Result<(), String> {
        let flag = find(name, self.command)?;
        let value = match parser.optional_value() {
            Some(value) => unicode(value)?,
            None if flag.value.is_empty() => "true".into(),
            // A forgotten value must not swallow the next flag.
            None => match parser.value().map(unicode) {
                Ok(Ok(value)) if !value.starts_with("--") => value,
                _ => return Err(format!("{} needs a value: {}", flag.name, flag.value)),
            },
        };
        self.flags.push((flag.name, value));
        Ok(())
    }

    /// Every use of a flag, without its variables.
    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.flags
            .iter()
            .filter(move |(given, _)| *given == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn has(&self, name: &'static str) -> bool {
        self.all(name).next().is_some()
    }

    pub fn text(&self, name: &'static str) -> Option<String> {
        self.lookup(name)
            .map(|(_, value)| value)
            .filter(|value| !value.is_empty())
    }

    /// The value, and the flag or variable that it came from.
    fn lookup(&self, name: &'static str) -> Option<(&'static str, String)> {
        if let Some(value) = self.all(name).last() {
            return Some((name, value.into()));
        }
        let mut variables = FLAGS
            .iter()
            .find(|flag| flag.name == name)?
            .variables
            .split_terminator(' ');
        variables.find_map(|variable| Some((variable, self.variable(variable)?)))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name)
    }

    /// `expected` finishes the sentence "it should be".
    pub fn parsed<T>(
        &self,
        name: &'static str,
        expected: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some((source, value)) = self.lookup(name) else {
            return Ok(None);
        };
        parse(&value)
            .map(Some)
            .ok_or_else(|| invalid(source, &value, expected))
    }

    pub fn switch(&self, name: &'static str) -> Result<bool, String> {
        Ok(self
            .parsed(name, "true or false", |value| value.parse().ok())?
            .unwrap_or(false))
    }

    pub fn duration(&self, name: &'static str) -> Result<Option<Duration>, String> {
        self.parsed(name, "a duration such as 500ms or 1m30s", duration::parse)
    }

    pub fn positive_duration(&self, name: &'static str) -> Result<Option<Duration>, String> {
        let expected = "a duration above zero, such as 500ms or 1m30s";
        self.parsed(name, expected, |value| {
            duration::parse(value).filter(|parsed| !parsed.is_zero())
        })
    }
}

pub fn invalid(source: &str, value: &str, expected: &str) -> String {
    format!("{source} is {}, but should be {expected}", quoted(value))
}

fn find(name: &str, command: &str) -> Result<&'static Flag, String> {
    let is_named = |flag: &&Flag| flag.name == name;
    of(command).find(is_named).ok_or_else(|| {
        match (built().find(is_named), FLAGS.iter().find(is_named)) {
            (Some(flag), _) => format!(
                "{name} is not for {command}, only for {}",
                flag.commands.replace(' ', ", ")
            ),
            (None, Some(_)) => {
                format!("{name} needs the cluster build of plugprobe (--features cluster)")
            }
            (None, None) => {
                let hint = suggestion(
                    name,
                    &mut of(command).map(|flag| flag.name).chain(["--help"]),
                );
                format!("unknown flag {}{hint}", quoted(name))
            }
        }
    })
}

pub fn unicode(word: OsString) -> Result<String, String> {
    word.into_string()
        .map_err(|word| format!("{} is not UTF-8", quoted(&word.to_string_lossy())))
}
