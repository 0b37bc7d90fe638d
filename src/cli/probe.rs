//! `grpc_health_probe`'s flags, in Go's syntax: one dash or two, and `-switch=false`.

use std::ffi::OsString;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::command::{Command, Probe};
use crate::duration;
use crate::text::quoted;

const USAGE: &str = "\
Usage: plugprobe probe -addr=ADDRESS [FLAG]...
Asks a gRPC server for its health, as grpc_health_probe does, and also runs under that name.
Exits 0 if serving, 1 on a bad flag, 2 with no connection, 3 if the call fails, 4 if unhealthy.

  -addr ADDRESS              HOST:PORT, :PORT or unix:PATH
  -service NAME              the service to ask about (the whole server)
  -connect-timeout D         (1s)
  -rpc-timeout D             (1s)
  -user-agent TEXT           (grpc_health_probe)
  -rpc-header 'NAME: VALUE'  repeatable
  -v                         say more
  -version

Examples:
  plugprobe probe -addr=:51515 -service=liveness
  plugprobe probe -addr=unix:///run/health.sock -rpc-timeout=5s
";

const SWITCHES: [&str; 7] = [
    "v",
    "version",
    "tls",
    "tls-no-verify",
    "alts",
    "spiffe",
    "gzip",
];
const TLS_TEXTS: [&str; 4] = [
    "tls-ca-cert",
    "tls-client-cert",
    "tls-client-key",
    "tls-server-name",
];
const TEXTS: [&str; 3] = ["addr", "service", "user-agent"];
const TIMEOUTS: [&str; 2] = ["connect-timeout", "rpc-timeout"];

/// Under our own name, `--help` is no mistake.
pub fn parse(words: Vec<OsString>, is_subcommand: bool) -> Command {
    let words: Vec<String> = words
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    if is_subcommand && words.first().is_some_and(|word| word == "--help") {
        return Command::Print(USAGE.into());
    }
    match GoFlags::read(&words) {
        Err(mistake) => Command::Refuse(format!("{mistake}{USAGE}")),
        Ok(flags) if flags.is_on("version") => Command::Print(super::help::version()),
        Ok(flags) => flags.into_probe().map_or_else(
            |error| Command::Refuse(format!("error: {error}")),
            Command::Probe,
        ),
    }
}

#[derive(Default)]
struct GoFlags<'a> {
    values: Vec<(&'a str, &'a str)>,
    headers: HeaderMap,
}

impl<'a> GoFlags<'a> {
    /// Stops at `--` or at the first word that is no flag. An error is empty or ends its line.
    fn read(words: &'a [String]) -> Result<Self, String> {
        let (mut flags, mut words) = (Self::default(), words.iter());
        while let Some(word) = words
            .next()
            .filter(|word| word.starts_with('-') && *word != "-" && *word != "--")
        {
            let flag = word
                .strip_prefix("--")
                .or(word.strip_prefix('-'))
                .unwrap_or(word);
            if flag.starts_with(['-', '=']) {
                return Err(format!("bad flag syntax: {word}\n"));
            }
            let (name, value) = flag
                .split_once('=')
                .map_or((flag, None), |(name, value)| (name, Some(value)));
            let takes_value = TEXTS
                .iter()
                .chain(&TLS_TEXTS)
                .chain(&TIMEOUTS)
                .chain(&["rpc-header"])
                .any(|known| *known == name);
            let value = match value {
                _ if name == "h" || name == "help" => return Err(String::new()),
                _ if SWITCHES.contains(&name) => switch(value.unwrap_or("true"), name)?,
                _ if !takes_value => {
                    return Err(format!("flag provided but not defined: -{name}\n"));
                }
                Some(value) => value,
                None => words
                    .next()
                    .ok_or_else(|| format!("flag needs an argument: -{name}\n"))?,
            };
            flags.set(name, value).map_err(|why| {
                format!("invalid value {} for flag -{name}: {why}\n", quoted(value))
            })?;
        }
        Ok(flags)
    }

    fn set(&mut self, name: &'a str, value: &'a str) -> Result<(), &'static str> {
        if TIMEOUTS.contains(&name) {
            duration::parse_go(value.strip_prefix('-').unwrap_or(value)).ok_or("parse error")?;
        } else if name == "rpc-header" {
            let (name, value) = value
                .split_once(':')
                .ok_or("invalid RPC header, expected 'key: value'")?;
            let name = HeaderName::try_from(name).map_err(|_| "not a header name")?;
            let value =
                HeaderValue::try_from(value.trim_ascii()).map_err(|_| "not a header value")?;
            self.headers
                .try_append(name, value)
                .map_err(|_| "too many headers")?;
        }
        self.values.push((name, value));
        Ok(())
    }

    /// The last use wins.
    fn text(&self, name: &str) -> Option<&'a str> {
        self.values
            .iter()
            .rev()
            .find(|(given, _)| *given == name)
            .map(|(_, value)| *value)
    }

    fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| !value.is_empty())
    }

    fn timeout(&self, name: &str) -> Result<Duration, String> {
        let text = self.text(name).unwrap_or("1s");
        let (sign, size) = text
            .strip_prefix('-')
            .map_or(("", text), |size| ("-", size));
        match duration::parse_go(size).unwrap_or_default() {
            size if sign.is_empty() && !size.is_zero() => Ok(size),
            size => Err(format!(
                "-{name} must be greater than zero (specified: {sign}{})",
                duration::format(size)
            )),
        }
    }

    fn into_probe(mut self) -> Result<Probe, String> {
        let addr = self
            .text("addr")
            .filter(|addr| !addr.is_empty())
            .ok_or("-addr not specified")?
            .into();
        let (connect_timeout, rpc_timeout) = (
            self.timeout("connect-timeout")?,
            self.timeout("rpc-timeout")?,
        );
        self.refuse_unsupported()?;
        let agent = HeaderValue::try_from(self.text("user-agent").unwrap_or("grpc_health_probe"));
        self.headers.insert(
            USER_AGENT,
            agent.map_err(|_| "-user-agent is not a header value")?,
        );
        let (service, verbose) = (
            self.text("service").unwrap_or_default().into(),
            self.is_on("v"),
        );
        Ok(Probe {
            addr,
            service,
            connect_timeout,
            rpc_timeout,
            headers: self.headers,
            verbose,
        })
    }

    fn refuse_unsupported(&self) -> Result<(), String> {
        let mut tls_options = ["tls-no-verify"].iter().chain(&TLS_TEXTS);
        if let Some(option) = tls_options.find(|option| self.is_on(option) && !self.is_on("tls")) {
            return Err(format!("specified -{option} without specifying -tls"));
        }
        if let Some(flag) = ["alts", "spiffe", "gzip"]
            .iter()
            .find(|flag| self.is_on(flag))
        {
            return Err(format!("-{flag} is not supported by plugprobe"));
        }
        match self.is_on("tls") {
            true => Err("-tls needs the cluster build of plugprobe (--features cluster)".into()),
            false => Ok(()),
        }
    }
}

/// A switch that is off is kept as empty, like a text that is not given.
fn switch(value: &str, name: &str) -> Result<&'static str, String> {
    match value {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok("true"),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(""),
        _ => Err(format!(
            "invalid boolean value {} for -{name}: parse error\n",
            quoted(value)
        )),
    }
}
