//! `grpc_health_probe`'s flags, in Go's syntax: one dash or two, and `-switch=false`.

use std::ffi::OsString;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::command::{Command, Probe};
use crate::model::Address;
use crate::model::duration;
use crate::model::text::quoted;
use crate::transport::net::TlsOptions;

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
  -tls                       in the cluster build; with -tls-ca-cert FILE, -tls-server-name NAME,
                             -tls-client-cert FILE, -tls-client-key FILE or -tls-no-verify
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
        Ok(flags) => flags
            .into_probe()
            .map_or_else(Command::Refuse, Command::Probe),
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

    fn set(&mut self, name: &'a str, value: &'a str) -> Result<(), String> {
        if TIMEOUTS.contains(&name) {
            duration::parse_go(value.strip_prefix('-').unwrap_or(value)).ok_or("parse error")?;
        } else if name == "rpc-header" {
            let (name, value) = value.split_once(':').ok_or_else(|| {
                format!(
                    "invalid RPC header, expected 'key: value', got {}",
                    quoted(value)
                )
            })?;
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

    /// An error is the whole line.
    fn into_probe(mut self) -> Result<Probe, String> {
        let error = |text: String| format!("error: {text}");
        let addr = self
            .text("addr")
            .filter(|addr| !addr.is_empty())
            .ok_or("error: -addr not specified")?;
        let connect_timeout = self.timeout("connect-timeout").map_err(error)?;
        let rpc_timeout = self.timeout("rpc-timeout").map_err(error)?;
        self.refuse_conflicts().map_err(error)?;
        let agent = HeaderValue::try_from(self.text("user-agent").unwrap_or("grpc_health_probe"));
        self.headers.insert(
            USER_AGENT,
            agent.map_err(|_| "error: -user-agent is not a header value")?,
        );
        Ok(Probe {
            addr: addr.into(),
            service: self.text("service").unwrap_or_default().into(),
            connect_timeout,
            rpc_timeout,
            verbose: self.is_on("v"),
            options: self.describe(addr, connect_timeout, rpc_timeout),
            tls: self.is_on("tls").then(|| self.tls_options(addr)),
            headers: self.headers,
        })
    }

    fn refuse_conflicts(&self) -> Result<(), String> {
        let is_on = |flag: &&str| self.is_on(flag);
        let mut tls_options = ["tls-no-verify"].into_iter().chain(TLS_TEXTS);
        if let Some(option) = tls_options.find(is_on).filter(|_| !self.is_on("tls")) {
            return Err(format!("specified -{option} without specifying -tls"));
        }
        for (one, other) in [
            ("tls-client-cert", "tls-client-key"),
            ("tls-client-key", "tls-client-cert"),
        ] {
            if self.is_on(one) && !self.is_on(other) {
                return Err(format!("specified -{one} without specifying -{other}"));
            }
        }
        for (flag, why) in [
            ("tls-ca-cert", "CA cert"),
            ("tls-server-name", "server name"),
        ] {
            if self.is_on("tls-no-verify") && self.is_on(flag) {
                return Err(format!(
                    "cannot specify -{flag} with -tls-no-verify ({why} would not be used)"
                ));
            }
        }
        if let Some(flag) = ["alts", "spiffe", "gzip"].into_iter().find(is_on) {
            return Err(format!("-{flag} is not supported by plugprobe"));
        }
        match self.is_on("tls") && crate::LOAD_TLS.is_none() {
            true => Err("-tls needs the cluster build of plugprobe (--features cluster)".into()),
            false => Ok(()),
        }
    }

    fn tls_options(&self, addr: &str) -> TlsOptions {
        let given = |name| self.text(name).filter(|text| !text.is_empty());
        let path = |name| given(name).map(std::path::PathBuf::from);
        let host = Address::parse(addr).map_or("localhost".into(), |address| address.server_name());
        TlsOptions {
            ca_file: path("tls-ca-cert"),
            skips_verification: self.is_on("tls-no-verify"),
            identity: path("tls-client-cert").zip(path("tls-client-key")),
            server_name: given("tls-server-name").map_or(host, String::from),
            is_http1: false,
        }
    }

    fn describe(
        &self,
        addr: &str,
        connect_timeout: Duration,
        rpc_timeout: Duration,
    ) -> Vec<String> {
        let (connect, rpc) = (
            duration::format(connect_timeout),
            duration::format(rpc_timeout),
        );
        let mut lines = vec![
            "parsed options:".into(),
            format!("> addr={addr} conn_timeout={connect} rpc_timeout={rpc}"),
            format!("> tls={}", self.is_on("tls")),
        ];
        if self.is_on("tls") {
            lines.push(format!("  > no-verify={} ", self.is_on("tls-no-verify")));
            let line = |flag: &str| {
                format!(
                    "  > {}={}",
                    flag.trim_start_matches("tls-"),
                    self.text(flag).unwrap_or_default()
                )
            };
            lines.extend(TLS_TEXTS.map(line));
        }
        lines.extend(["> alts=false", "> spiffe=false"].map(String::from));
        lines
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
