//! `--help` and `--version`.

use std::fmt::Write;

use super::flags;
use crate::check;

const LEFT_WIDTH: usize = 28;
const WIDTH: usize = 100;

pub const OVERVIEW: &str = "\
plugprobe says whether a Kubernetes node's plugins work.

Usage:
  plugprobe serve CHECK...                  answer health requests until SIGTERM
  plugprobe check CHECK...                  run once, print, exit
  plugprobe wait  CHECK... [-- COMMAND...]  block until all pass, then exit or exec COMMAND
  plugprobe status [ADDRESS]                show what a running serve thinks
  plugprobe list                            every plugin on the node, with its health
  plugprobe probe -addr=HOST:PORT           grpc_health_probe's flags, lines and exit codes
  plugprobe --csi-address=SOCKET            the CSI livenessprobe's flags, routes and metrics
  plugprobe install PATH                    copy this binary to PATH

Examples:
  plugprobe serve dra:gpu.example.com --explain
  plugprobe check --help
";

pub fn command(name: &str) -> String {
    let (usage, examples) = match name {
        "serve" => (
            "serve CHECK...\nAnswers gRPC health, /healthz, /livez, /readyz, /startupz, /status and /metrics until SIGTERM.",
            "serve dra:gpu.example.com --explain --busy-grace 2m\n  \
             plugprobe serve disk=csi:/csi/csi.sock --listen unix:/run/health.sock",
        ),
        "check" => (
            "check CHECK...\nRuns each check once, and prints its verdict.",
            "check dra:gpu.example.com\n  plugprobe check --json grpc::9000,service=api http://localhost:8080/ready",
        ),
        "wait" => (
            "wait CHECK... [-- COMMAND...]\nBlocks until every check passes, then exits 0 or execs COMMAND.",
            "wait dra:gpu.example.com --deadline 5m\n  plugprobe wait grpc:db:9000 -- /app --port 80",
        ),
        "status" => (
            "status [ADDRESS]\nShows what a running serve thinks of each check, with the failures first.\n\
             ADDRESS is HOST:PORT or unix:PATH. Without it, the server is on this host's health port.",
            "status\n  plugprobe status unix:/run/health.sock --json",
        ),
        "list" => (
            "list\nShows every socket in the registry and among the device plugins, with its health.",
            "list\n  plugprobe list --json --kubelet-root /host/var/lib/kubelet",
        ),
        _ => (
            "install PATH\nCopies this binary to PATH, or into it if it is a directory, in one step.",
            "install /probe/plugprobe\n  plugprobe install /probe/grpc_health_probe",
        ),
    };
    let mut text = format!("Usage: plugprobe {usage}\n");
    if usage.contains("CHECK") {
        text += "\nA CHECK is [NAME=]KIND:TARGET[,OPTION=VALUE]... Each takes timeout, grace and busy-grace.\n";
        for kind in check::KINDS {
            write_row(&mut text, kind.usage, kind.help);
            if !kind.options.is_empty() {
                let options = kind.options.replace(' ', ", ");
                write_row(&mut text, "", &format!("options: {options}"));
            }
        }
    }
    let mut heading = None;
    for flag in flags::built() {
        let (own_heading, help) = flag.help.split_once('\n').unzip();
        heading = own_heading.or(heading);
        if flag.is_for(name) {
            text.extend(heading.take().map(|heading| format!("\n{heading}:\n")));
            let mut help = String::from(help.unwrap_or(flag.help));
            if !flag.variables.is_empty() {
                help = help + " [$" + &flag.variables.replace(' ', ", $") + "]";
            }
            write_row(&mut text, &format!("{} {}", flag.name, flag.value), &help);
        }
    }
    if name != "install" {
        text += "\nTIME is a duration such as 500ms or 1m30s. -v, or $RUST_LOG, gives more log.\n";
    }
    if matches!(name, "check" | "wait" | "status") {
        text += "Exit codes: 0 healthy, 1 a mistake in the command line, 2 no connection, 3 no good answer,\n\
                 4 an answer that says \"not ready\".\n";
    }
    format!("{text}\nExamples:\n  plugprobe {examples}\n")
}

/// Two columns, the second wrapped.
fn write_row(text: &mut String, left: &str, right: &str) {
    let mut line = format!("  {left:LEFT_WIDTH$} ");
    let mut is_full = left.len() > LEFT_WIDTH;
    for word in right.split(' ') {
        if std::mem::take(&mut is_full) || line.len() + word.len() >= WIDTH {
            let _ = writeln!(text, "{}", line.trim_end());
            line = " ".repeat(LEFT_WIDTH + 3);
        }
        line = line + " " + word;
    }
    let _ = writeln!(text, "{line}");
}

pub fn version() -> String {
    format!(
        "plugprobe {} (features: {})\n",
        crate::version::VERSION,
        crate::version::FEATURES
    )
}
