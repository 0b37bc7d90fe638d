//! The flags of the CSI livenessprobe. With them and no command word, plugprobe acts as it.

use std::ffi::OsString;

use super::environment::Variables;
use super::flags::COMMANDS;
use super::go_flags::{self, SignedDuration, Slot};
use crate::check::Parsed;
use crate::check::livenessprobe::NameAndProbe;
use crate::command::main_loop::Plan;
use crate::command::{Command, Serve, Setup};
use crate::engine::check::Options;
use crate::monitor::Checks;
use crate::server::livenessprobe::Livenessprobe;
use crate::transport::Address;

const USAGE: &str = "\
Usage: plugprobe [FLAG]...
Answers /healthz for a CSI driver, as livenessprobe does, and also runs under that name.

  --csi-address ADDRESS        a socket's path, unix:PATH or HOST:PORT (/run/csi/socket)
  --probe-timeout D            (3s)
  --health-port PORT           (9808)
  --metrics-address HOST:PORT  (no metrics)
  --http-endpoint HOST:PORT    for both health and metrics, in place of the last two
  --metrics-path PATH          (/metrics)
  --v N                        5 or more logs each call; other logging flags are ignored
";

const DEFAULT_PORT: &str = "9808";
/// How the names of its flags begin.
const STEMS: &str = "csi- probe- health- http- metrics- log alsolog automaxprocs vmodule v=";
/// Go's exit status for a flag that it cannot read.
const BAD_FLAG: u8 = 2;

/// Whether words that begin with no command are meant for livenessprobe.
pub fn claims(words: &[OsString]) -> bool {
    let first = words.first().and_then(|word| word.to_str());
    let is_own = |flag: &str| {
        (flag == "v" && words.len() > 1) || STEMS.split(' ').any(|stem| flag.starts_with(stem))
    };
    first.is_some_and(|word| word.starts_with('-') && is_own(word.trim_start_matches('-')))
        && !words
            .iter()
            .any(|word| COMMANDS.iter().any(|command| word == command))
}

pub fn parse(words: &[OsString], variables: Variables<'_>) -> Result<Command, String> {
    let [
        mut driver,
        mut port,
        mut endpoint,
        mut metrics,
        mut path,
        mut format,
    ] = ["/run/csi/socket", DEFAULT_PORT, "", "", "/metrics", "text"].map(String::from);
    let (mut timeout, mut level) = (SignedDuration::seconds(3), 0u32);
    let mut set_level = |text: &str| {
        level = text.parse().or(Err("parse error"))?;
        Ok(())
    };
    let read = go_flags::read(
        words,
        &mut [
            ("csi-address", Slot::Text(&mut driver)),
            ("probe-timeout", Slot::Duration(&mut timeout)),
            ("health-port", Slot::Text(&mut port)),
            ("http-endpoint", Slot::Text(&mut endpoint)),
            ("metrics-address", Slot::Text(&mut metrics)),
            ("metrics-path", Slot::Text(&mut path)),
            ("v", Slot::Each(&mut set_level)),
            ("logging-format", Slot::Text(&mut format)),
            (
                "vmodule log-flush-frequency log-text-info-buffer-size log-json-info-buffer-size",
                Slot::Each(&mut |_| Ok(())),
            ),
            (
                // The last two are from older releases.
                "automaxprocs log-text-split-stream log-json-split-stream logtostderr alsologtostderr",
                Slot::Switch(&mut false),
            ),
        ],
    );
    if let Err(mistake) = read {
        let status = if mistake.is_empty() { 0 } else { BAD_FLAG };
        return Ok(Command::Refuse(status, mistake + USAGE));
    }
    if format != "text" && format != "json" {
        return Err("--logging-format should be text or json".into());
    }
    let timeout = timeout.positive("-probe-timeout")?;

    let mut listen = Vec::new();
    let metrics_listener = if endpoint.is_empty() {
        listen.push(listener("--health-port", &[":", &port].concat())?);
        if !metrics.is_empty() {
            listen.push(listener("--metrics-address", &metrics)?);
        }
        (!metrics.is_empty()).then_some(1)
    } else if port == DEFAULT_PORT && metrics.is_empty() {
        listen.push(listener("--http-endpoint", &endpoint)?);
        Some(0)
    } else {
        return Err("--http-endpoint excludes --health-port and --metrics-address".into());
    };
    let check = Box::new(NameAndProbe::new(Address::parse_csi(&driver)?));
    let options = Options {
        timeout,
        ..Options::default()
    };
    let mut checks = Checks::default();
    checks.add(Parsed::new("csi", check, options))?;
    let setup = Setup {
        plan: Plan {
            checks,
            interval: std::time::Duration::from_secs(1),
            logs_changes: true,
            ..Plan::default()
        },
        verbose: level >= 5,
        log_filter: variables("RUST_LOG"),
        ..Setup::default()
    };
    let metrics = metrics_listener.map(|index| (index, path));
    Ok(Command::Serve(Serve {
        setup,
        listen,
        livenessprobe: Some(Livenessprobe::new(timeout, metrics)),
        ..Serve::default()
    }))
}

/// To Go, `0.0.0.0` means every address of both families.
fn listener(flag: &str, text: &str) -> Result<Address, String> {
    let address = Address::parse_tcp(text.strip_prefix("0.0.0.0").unwrap_or(text), None);
    address.map_err(|error| format!("{flag}: {error}"))
}
