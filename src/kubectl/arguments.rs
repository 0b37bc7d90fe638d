//! The command line, in kubectl's spellings.

use std::path::PathBuf;

use lexopt::prelude::*;

use crate::text::{is_name_byte, quoted, suggestion};

pub const HELP: &str = "\
Finds why a pod waits for a volume or a device. It only reads.

Usage:
  kubectl plugprobe why POD       which step blocks the pod, whose fault it is, and what to do
  kubectl plugprobe why [-A]      the same for every stuck pod, grouped by cause
  kubectl plugprobe nodes         the plugins that fail on any node, grouped by cause
  kubectl plugprobe nodes NODE    each plugin of one node

Flags:
  -n, --namespace NAME            by default, the context's
  -A, --all-namespaces
  -o, --output json
      --objects FILE              read saved \"kubectl get -o json\" output, and no cluster; may be repeated
      --context NAME
      --kubeconfig FILE
      --request-timeout DURATION
  -h, --help
      --version

Exit status:
  0  not stuck, or nothing fails
  1  a usage error, no such pod or node, or the cluster cannot be read
  2  a plugin, or its controller, is at fault
  3  stuck, and no plugin is at fault
  4  cannot tell
";

const FLAGS: [&str; 9] = [
    "--namespace",
    "--all-namespaces",
    "--output",
    "--objects",
    "--context",
    "--kubeconfig",
    "--request-timeout",
    "--help",
    "--version",
];

#[derive(Default, PartialEq)]
pub enum Command {
    #[default]
    Help,
    Version,
    Why,
    Nodes,
}

#[derive(Default)]
pub struct Arguments {
    pub command: Command,
    /// The pod's, or the node's.
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub wants_json: bool,
    pub files: Vec<PathBuf>,
    /// The flags that choose a cluster, as kubectl takes them.
    pub cluster_flags: Vec<String>,
    pub timeout_flag: Option<String>,
}

pub fn parse(mut parser: lexopt::Parser) -> Result<Arguments, lexopt::Error> {
    let mut arguments = Arguments::default();
    let mut words = Vec::new();
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Arguments::default()),
            Long("version") => words = vec!["version".into()],
            Short('n') | Long("namespace") => {
                arguments.namespace =
                    Some(parser.value()?.string()?).filter(|name| !name.is_empty())
            }
            Short('A') => arguments.all_namespaces = true,
            Long("all-namespaces") => {
                arguments.all_namespaces = parser
                    .optional_value()
                    .map_or(Ok(true), |value| value.parse())?
            }
            Short('o') | Long("output") => match parser.value()?.string()?.as_str() {
                "json" => arguments.wants_json = true,
                other => return Err(format!("-o takes only json, not {}", quoted(other)).into()),
            },
            Long("objects") => arguments.files.push(parser.value()?.into()),
            Long("context") => arguments
                .cluster_flags
                .push(format!("--context={}", parser.value()?.string()?)),
            Long("kubeconfig") => arguments
                .cluster_flags
                .push(format!("--kubeconfig={}", parser.value()?.string()?)),
            Long("request-timeout") => {
                arguments.timeout_flag =
                    Some(format!("--request-timeout={}", parser.value()?.string()?))
            }
            Value(word) => words.push(word.string()?),
            Long(name) => {
                let flag = format!("--{name}");
                return Err(format!(
                    "there is no flag {}{}",
                    quoted(&flag),
                    suggestion(&flag, &mut FLAGS.into_iter())
                )
                .into());
            }
            Short(_) => return Err(argument.unexpected()),
        }
    }
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    (arguments.command, arguments.name) = match words.as_slice() {
        [] | ["help", ..] => (Command::Help, None),
        ["version", ..] => (Command::Version, None),
        ["why", rest @ ..] => (Command::Why, name(rest, ["pod", "pods", "po"])?),
        ["nodes", rest @ ..] => (Command::Nodes, name(rest, ["node", "nodes", "no"])?),
        [other, ..] => {
            return Err(format!(
                "there is no command {}{}",
                quoted(other),
                suggestion(other, &mut ["why", "nodes"].into_iter())
            )
            .into());
        }
    };
    if !arguments.files.is_empty() && !arguments.cluster_flags.is_empty() {
        return Err(
            "--objects reads no cluster, so it cannot go with --context or --kubeconfig".into(),
        );
    }
    Ok(arguments)
}

/// From `NAME`, `KIND/NAME` or `KIND NAME`, where `spellings` are those of the kind.
fn name(words: &[&str], spellings: [&str; 3]) -> Result<Option<String>, String> {
    let [noun, ..] = spellings;
    let is_kind = |word: &str| spellings.contains(&word.to_lowercase().as_str());
    let name = match words {
        [] => return Ok(None),
        [word] => word
            .split_once('/')
            .filter(|(kind, _)| is_kind(kind))
            .map_or(*word, |(_, name)| name),
        [kind, name] if is_kind(kind) => name,
        _ => return Err(format!("give one {noun}, or none")),
    };
    if !name.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !name.bytes().all(is_name_byte)
    {
        let hint = if noun == "pod" {
            "; give POD or pod/POD, and its namespace with -n"
        } else {
            ""
        };
        return Err(format!("{} is not a {noun}'s name{hint}", quoted(name)));
    }
    Ok(Some(name.into()))
}
