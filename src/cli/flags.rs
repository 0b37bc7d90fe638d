//! The flags: which commands take each, its variables, and its line in the help.

use std::ffi::OsString;
use std::time::Duration;

use lexopt::{Arg, Parser};

use super::environment::Variables;
use crate::cluster;
use crate::duration;
use crate::secret::{name_only, redact};
use crate::text::{quoted, suggestion};

/// Defines an enum of flags and `FLAGS`, the table of their [`FlagSpec`]s, from one row for each.
macro_rules! flags {
    ($set:ident: $($flag:ident($name:expr, $value:expr, $commands:expr, $variables:expr, $help:expr),)*) => {
        #[derive(Clone, Copy)]
        pub enum $set {
            $($flag,)*
        }

        pub static FLAGS: &[FlagSpec] = &[$(FlagSpec {
            name: $name,
            value: $value,
            commands: $commands,
            variables: $variables,
            help: $help,
        },)*];

        impl AnyFlag for $set {
            #[allow(clippy::indexing_slicing, reason = "each variant has its row")]
            fn spec(self) -> &'static FlagSpec {
                &FLAGS[self as usize]
            }
        }
    };
}
#[cfg(feature = "cluster")]
pub(crate) use flags;

pub const COMMANDS: [&str; 7] = [
    "serve", "check", "wait", "status", "list", "probe", "install",
];
pub const CHECKING: &str = "serve check wait";
pub const LOOKING: &str = "serve check wait list";

flags! {
    Flag:
    DriverName("--driver-name", "DRIVER", CHECKING, "DRIVER_NAME", "What to check\nthe same as the check dra:DRIVER"),
    PodUid("--pod-uid", "UID", CHECKING, "POD_UID", "this pod's UID, to pick its own sockets in a rolling update"),
    NodeName("--node-name", "NAME", LOOKING, "KUBE_NODE_NAME NODE_NAME", "this node's name, for status-file: and the API server"),
    Timeout("--timeout", "TIME", "serve check wait list status", "", "Time\nthe longest wait for a verdict (default 10s; 30s in status)"),
    Interval("--interval", "TIME", "serve wait", "", "run the checks this often, asked or not (default 100ms in wait; in serve 10s with plugins:, else only when asked)"),
    Grace("--grace", "TIME", CHECKING, "", "serve's liveness ignores a failure shorter than this (default 0)"),
    BusyGrace("--busy-grace", "TIME", CHECKING, "", "serve's liveness lets a DRA driver be busy this long (default 0)"),
    Deadline("--deadline", "TIME", "wait", "", "give up after this long, with a failure's exit code (default never)"),
    Successes("--successes", "N", "wait", "", "how many passes in a row each check needs (default 1)"),
    HealthcheckPort("--healthcheck-port", "PORT", "serve status", "HEALTHCHECK_PORT", "The server\nits TCP port; 0 for any, negative for none (default 51515, unless --listen is given)"),
    Listen("--listen", "ADDRESS", "serve", "", "listen on HOST:PORT or unix:PATH; repeatable"),
    Explain("--explain", "", "serve", "", "fail a gRPC Check with its reason, which then reaches pod events"),
    Json("--json", "", "check list status", "", "Output\nprint one JSON document"),
    ExitOne("--exit-one", "", "check", "", "exit 1 for any failure, and print the failures first"),
    KubeletRoot("--kubelet-root", "DIR", LOOKING, "KUBELET_ROOT", "The kubelet's directories\nthe kubelet's ROOT, as mounted here (default /var/lib/kubelet)"),
    RegistryDirectory("--kubelet-registrar-directory-path", "DIR", LOOKING, "KUBELET_REGISTRAR_DIRECTORY_PATH", "where plugins register (default ROOT/plugins_registry)"),
    PluginsDirectory("--kubelet-plugins-directory-path", "DIR", LOOKING, "KUBELET_PLUGINS_DIRECTORY_PATH", "where plugins serve (default ROOT/plugins)"),
    DevicePluginsDirectory("--kubelet-device-plugins-directory-path", "DIR", LOOKING, "", "where device plugins serve (default ROOT/device-plugins if it exists, else /var/lib/kubelet/device-plugins)"),
    KubeletSockets("--kubelet-sockets", "FILE", LOOKING, "", "Evidence from the kubelet\nthe host's /proc/1/net/unix, to see whether the kubelet is connected"),
    KubeletVersion("--kubelet-version", "VERSION", LOOKING, "", "such as 1.34; serve also learns it from the kubelet's probes"),
    PodResources("--pod-resources", "DIR", LOOKING, "", "ROOT/pod-resources, to count each resource's healthy devices"),
    RestartUnregistered("--restart-unregistered", "TIME", "serve", "", "fail liveness this long after the kubelet drops a plugin (default never)"),
}

pub struct FlagSpec {
    pub name: &'static str,
    /// What the help calls its value; empty for a switch.
    pub value: &'static str,
    /// Separated by spaces, like `variables`.
    pub commands: &'static str,
    /// The first that is set counts.
    pub variables: &'static str,
    /// The first flag of a group has the group's heading on a line before this.
    pub help: &'static str,
}

/// A flag of this table, or of the cluster's.
pub trait AnyFlag: Copy {
    fn spec(self) -> &'static FlagSpec;

    fn name(self) -> &'static str {
        self.spec().name
    }
}

pub fn of(command: &str) -> impl Iterator<Item = &'static FlagSpec> {
    built().filter(move |spec| spec.is_for(command))
}

impl FlagSpec {
    pub fn is_for(&self, command: &str) -> bool {
        self.commands.split(' ').any(|taker| taker == command)
    }
}

pub fn built() -> impl Iterator<Item = &'static FlagSpec> {
    FLAGS.iter().chain(cluster::FLAGS)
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
        let spec = find(name, self.command)?;
        let value = match parser.optional_value() {
            Some(value) => unicode(value)?,
            None if spec.value.is_empty() => "true".into(),
            // A forgotten value must not swallow the next flag.
            None => match parser.value().map(unicode) {
                Ok(Ok(value)) if !value.starts_with("--") => value,
                _ => return Err(format!("{} needs a value: {}", spec.name, spec.value)),
            },
        };
        self.flags.push((spec.name, value));
        Ok(())
    }

    /// Every use of a flag, without its variables.
    pub fn all(&self, flag: impl AnyFlag) -> impl Iterator<Item = &str> {
        self.flags
            .iter()
            .filter(move |(given, _)| *given == flag.name())
            .map(|(_, value)| value.as_str())
    }

    pub fn has(&self, flag: impl AnyFlag) -> bool {
        self.all(flag).next().is_some()
    }

    pub fn text(&self, flag: impl AnyFlag) -> Option<String> {
        self.lookup(flag)
            .map(|(_, value)| value)
            .filter(|value| !value.is_empty())
    }

    /// The value, and the flag or variable that it came from.
    fn lookup(&self, flag: impl AnyFlag) -> Option<(&'static str, String)> {
        if let Some(value) = self.all(flag).last() {
            return Some((flag.name(), value.into()));
        }
        let mut variables = flag.spec().variables.split_terminator(' ');
        variables.find_map(|variable| Some((variable, self.variable(variable)?)))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name)
    }

    /// `expected` finishes the sentence "it should be".
    pub fn parsed<T>(
        &self,
        flag: impl AnyFlag,
        expected: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some((source, value)) = self.lookup(flag) else {
            return Ok(None);
        };
        parse(&value)
            .map(Some)
            .ok_or_else(|| invalid(source, &value, expected))
    }

    pub fn switch(&self, flag: impl AnyFlag) -> Result<bool, String> {
        Ok(self
            .parsed(flag, "true or false", |value| value.parse().ok())?
            .unwrap_or(false))
    }

    pub fn duration(&self, flag: impl AnyFlag) -> Result<Option<Duration>, String> {
        self.parsed(flag, "a duration such as 500ms or 1m30s", duration::parse)
    }

    pub fn positive_duration(&self, flag: impl AnyFlag) -> Result<Option<Duration>, String> {
        let expected = "a duration above zero, such as 500ms or 1m30s";
        self.parsed(flag, expected, |value| {
            duration::parse(value).filter(|parsed| !parsed.is_zero())
        })
    }
}

pub fn invalid(source: &str, value: &str, expected: &str) -> String {
    format!("{source} is {}, but should be {expected}", quoted(value))
}

fn find(name: &str, command: &str) -> Result<&'static FlagSpec, String> {
    let is_named = |spec: &&FlagSpec| spec.name == name;
    of(command).find(is_named).ok_or_else(|| {
        match (
            built().find(is_named),
            cluster::FLAG_NAMES.split(' ').any(|known| known == name),
        ) {
            (Some(spec), _) => format!(
                "{name} is not for {command}, only for {}",
                spec.commands.replace(' ', ", ")
            ),
            (None, true) => {
                format!("{name} needs the cluster build of plugprobe (--features cluster)")
            }
            (None, false) => {
                let hint = suggestion(
                    name,
                    &mut of(command).map(|spec| spec.name).chain(["--help"]),
                );
                format!("unknown flag {}{hint}", quoted(&name_only(name)))
            }
        }
    })
}

pub fn unicode(word: OsString) -> Result<String, String> {
    word.into_string()
        .map_err(|word| format!("{} is not UTF-8", quoted(&redact(&word.to_string_lossy()))))
}
