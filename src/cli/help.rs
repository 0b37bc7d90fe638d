//! `--help` and `--version`.

use std::fmt::Write;

use super::flags;
use crate::check;

pub const OVERVIEW: &str = "\
plugprobe says whether a Kubernetes node's plugins work.

Usage:
  plugprobe serve CHECK...                  answer health requests until SIGTERM
  plugprobe check CHECK...                  run once, print, exit
  plugprobe wait  CHECK... [-- COMMAND...]  block until all pass, then exit or exec COMMAND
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
            "serve CHECK...\nAnswers gRPC health, /healthz, /livez, /readyz and /metrics until SIGTERM.",
            "serve dra:gpu.example.com --explain --busy-grace 2m\n  \
             plugprobe serve disk=csi:/csi/csi.sock --listen unix:/run/health.sock",
        ),
        "check" => (
            "check CHECK...\nRuns once. Exits 0 if healthy, 2 if unreachable, 3 with no good answer, 4 if not ready.",
            "check dra:gpu.example.com\n  plugprobe check --json grpc::9000,service=api http://localhost:8080/ready",
        ),
        "wait" => (
            "wait CHECK... [-- COMMAND...]\nBlocks until every check passes, then exits 0 or execs COMMAND.",
            "wait dra:gpu.example.com --deadline 5m\n  plugprobe wait grpc:db:9000 -- /app --port 80",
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
            let _ = write!(text, "  {:26}  {}", kind.usage, kind.help);
            if !kind.options.is_empty() {
                text = text + "; options: " + &kind.options.replace(' ', ", ");
            }
            text.push('\n');
        }
    }
    if name != "install" {
        text +=
            "\nOptions, with [variables] and (defaults). D is a duration such as 500ms or 1m30s.\n";
        for flag in flags::of(name) {
            let mut left = format!("{} {}", flag.name, flag.value);
            if !flag.variables.is_empty() {
                left += &format!(" [{}]\n{:28}", flag.variables, "");
            }
            let _ = writeln!(text, "  {left:26}  {}", flag.help);
        }
        let _ = writeln!(text, "  {:26}  more log", "-v [RUST_LOG]");
    }
    format!("{text}\nExamples:\n  plugprobe {examples}\n")
}

pub fn version() -> String {
    format!(
        "plugprobe {} (features: {})\n",
        crate::VERSION,
        crate::FEATURES
    )
}
