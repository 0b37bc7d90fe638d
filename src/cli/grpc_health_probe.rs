//! `grpc_health_probe`'s flags.

use std::ffi::OsString;
use std::path::PathBuf;

use http::{HeaderName, HeaderValue};

use super::go_flags::{self, SignedDuration, Slot};
use crate::command::{Command, Probe};
use crate::duration;
use crate::secret::{name_only, redact};
use crate::text::{self, quoted};
use crate::transport::Address;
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

/// grpc-go sends its own of these, whatever the caller gives.
const RESERVED_HEADERS: &str = "content-type te user-agent grpc-encoding grpc-message \
    grpc-message-type grpc-status grpc-timeout";

const HEADER_LIMIT: usize = 10_000;
/// HTTP/2 forbids these.
const HOP_HEADERS: &str = "connection keep-alive proxy-connection transfer-encoding upgrade";

/// Under our own name, `--help` is no mistake.
pub fn parse(words: Vec<OsString>, is_subcommand: bool) -> Command {
    if is_subcommand && words.first().is_some_and(|word| word == "--help") {
        return Command::Print(USAGE.into());
    }
    let mut flags = Flags::default();
    let [mut connect_timeout, mut rpc_timeout] = [SignedDuration::seconds(1); 2];
    flags.user_agent = "grpc_health_probe".into();
    let read = go_flags::read(
        &words,
        &mut [
            ("addr", Slot::Text(&mut flags.addr)),
            ("service", Slot::Text(&mut flags.service)),
            ("user-agent", Slot::Text(&mut flags.user_agent)),
            ("connect-timeout", Slot::Duration(&mut connect_timeout)),
            ("rpc-timeout", Slot::Duration(&mut rpc_timeout)),
            (
                "rpc-header",
                Slot::Each(&mut |header| add_header(&mut flags.headers, header)),
            ),
            ("tls", Slot::Switch(&mut flags.tls)),
            ("tls-no-verify", Slot::Switch(&mut flags.no_verify)),
            ("tls-ca-cert", Slot::Text(&mut flags.ca_cert)),
            ("tls-client-cert", Slot::Text(&mut flags.client_cert)),
            ("tls-client-key", Slot::Text(&mut flags.client_key)),
            ("tls-server-name", Slot::Text(&mut flags.server_name)),
            ("alts", Slot::Switch(&mut flags.alts)),
            ("spiffe", Slot::Switch(&mut flags.spiffe)),
            ("gzip", Slot::Switch(&mut flags.gzip)),
            ("v", Slot::Switch(&mut flags.verbose)),
            ("version", Slot::Switch(&mut flags.version)),
        ],
    );
    match read {
        Err(mistake) => Command::Refuse(1, mistake + USAGE),
        Ok(()) if flags.version => Command::Print(super::help::version()),
        Ok(()) => match flags.into_probe(connect_timeout, rpc_timeout) {
            Ok(probe) => Command::Probe(probe),
            Err(error) => Command::Refuse(1, format!("error: {error}")),
        },
    }
}

#[derive(Default)]
struct Flags {
    addr: String,
    service: String,
    user_agent: String,
    headers: Vec<(HeaderName, HeaderValue)>,
    tls: bool,
    no_verify: bool,
    ca_cert: String,
    client_cert: String,
    client_key: String,
    server_name: String,
    alts: bool,
    spiffe: bool,
    gzip: bool,
    verbose: bool,
    version: bool,
}

impl Flags {
    fn into_probe(
        self,
        connect_timeout: SignedDuration,
        rpc_timeout: SignedDuration,
    ) -> Result<Probe, String> {
        if self.addr.is_empty() {
            return Err("-addr not specified".into());
        }
        let connect_timeout = connect_timeout.positive("connect-timeout")?;
        let rpc_timeout = rpc_timeout.positive("rpc-timeout")?;
        self.refuse_conflicts()?;
        let agent = HeaderValue::try_from(self.user_agent.as_str());
        Ok(Probe {
            user_agent: agent.or(Err("-user-agent is not a header value"))?,
            options: self.describe(
                &duration::format(connect_timeout),
                &duration::format(rpc_timeout),
            ),
            tls: self.tls.then(|| self.tls_options()),
            authority: Some(self.server_name).filter(|name| !name.is_empty()),
            addr: self.addr,
            service: self.service,
            connect_timeout,
            rpc_timeout,
            verbose: self.verbose,
            headers: self.headers,
        })
    }

    fn refuse_conflicts(&self) -> Result<(), String> {
        let tls = ("tls", self.tls);
        let ca_cert = ("tls-ca-cert", !self.ca_cert.is_empty());
        let client_cert = ("tls-client-cert", !self.client_cert.is_empty());
        let client_key = ("tls-client-key", !self.client_key.is_empty());
        let server_name = ("tls-server-name", !self.server_name.is_empty());
        for ((flag, is_given), (needed, is_met)) in &[
            (("tls-no-verify", self.no_verify), tls),
            (ca_cert, tls),
            (client_cert, tls),
            (server_name, tls),
            (client_cert, client_key),
            (client_key, client_cert),
        ] {
            if *is_given && !is_met {
                return Err(format!("specified -{flag} without specifying -{needed}"));
            }
        }
        for ((flag, is_given), what) in &[(ca_cert, "CA cert"), (server_name, "server name")] {
            if *is_given && self.no_verify {
                return Err(format!(
                    "cannot specify -{flag} with -tls-no-verify ({what} would not be used)"
                ));
            }
        }
        for (flag, is_given) in &[
            ("alts", self.alts),
            ("spiffe", self.spiffe),
            ("gzip", self.gzip),
        ] {
            if *is_given {
                return Err(format!("-{flag} is not supported by plugprobe"));
            }
        }
        match self.tls && crate::transport::net::LOAD_TLS.is_none() {
            true => Err("-tls needs the cluster build of plugprobe (--features cluster)".into()),
            false => Ok(()),
        }
    }

    fn tls_options(&self) -> TlsOptions {
        let path = |path: &String| (!path.is_empty()).then(|| PathBuf::from(path));
        // As in grpc-go, the name is an authority, and may have a port.
        let named = match self.server_name.as_str() {
            "" => Address::parse(&self.addr),
            name => Address::parse_tcp(name, Some(0)),
        };
        TlsOptions {
            ca_file: path(&self.ca_cert),
            skips_verification: self.no_verify,
            identity: path(&self.client_cert).zip(path(&self.client_key)),
            server_name: match named {
                Ok(address) => address.server_name(),
                Err(_) if self.server_name.is_empty() => "localhost".into(),
                Err(_) => self.server_name.clone(),
            },
            is_http1: false,
        }
    }

    /// The headers are left out, as they may hold a token.
    fn describe(&self, connect_timeout: &str, rpc_timeout: &str) -> String {
        let Self {
            addr,
            tls,
            no_verify,
            ca_cert,
            client_cert,
            client_key,
            server_name,
            ..
        } = self;
        let addr = redact(addr);
        let mut lines = format!(
            "parsed options:\n> addr={addr} conn_timeout={connect_timeout} \
             rpc_timeout={rpc_timeout}\n> tls={tls}\n"
        );
        if *tls && crate::transport::net::LOAD_TLS.is_some() {
            lines += &format!(
                "  > no-verify={no_verify} \n  > ca-cert={ca_cert}\n  > client-cert={client_cert}\n  \
                 > client-key={client_key}\n  > server-name={server_name}\n"
            );
        }
        lines + "> alts=false\n> spiffe=false"
    }
}

fn add_header(headers: &mut Vec<(HeaderName, HeaderValue)>, header: &str) -> Result<(), String> {
    let Some((name, value)) = header.split_once(':') else {
        let header = quoted(&name_only(header));
        return Err(format!(
            "invalid RPC header, expected 'key: value', got {header}"
        ));
    };
    let name = HeaderName::try_from(name).or(Err("not a header name"))?;
    let is_among = |names: &str| names.split(' ').any(|known| known == name.as_str());
    if is_among(HOP_HEADERS) {
        return Err("HTTP/2 forbids this header".into());
    }
    let value = match name.as_str().ends_with("-bin") {
        true => text::base64(value.trim_ascii_start().as_bytes(), *b"+/"),
        false => value.trim_ascii().into(),
    };
    let value = HeaderValue::try_from(value).or(Err("not a header value"))?;
    if headers.len() == HEADER_LIMIT {
        return Err("too many headers".into());
    }
    if !is_among(RESERVED_HEADERS) {
        headers.push((name, value));
    }
    Ok(())
}
