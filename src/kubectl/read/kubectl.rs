//! Reads a cluster by running `kubectl get`, with no shell.

use std::env;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use super::{progress, stream};
use crate::kinds::Kind;
use crate::snapshot::{Query, Scope, Snapshot};
use crate::text::{one_line, os_error};

pub struct Kubectl {
    /// Those of the user's flags that every run gets.
    flags: Vec<String>,
    started: Instant,
}

/// How one run ended.
pub struct Run {
    /// Empty if it succeeded.
    errors: Vec<String>,
}

impl Kubectl {
    pub fn new(flags: Vec<String>) -> Self {
        Self {
            flags,
            started: Instant::now(),
        }
    }

    /// Answers queries in one run. They must all have one scope, or all be of names.
    pub fn answer(&self, queries: Vec<Query>, snapshot: &mut Snapshot) -> Result<(), String> {
        let run = self.get(&arguments(&queries), snapshot)?;
        // kubectl goes on after a refusal. If each of its errors names a resource, the other queries were answered.
        let is_about =
            |error: &str, kind: Kind| error.contains(&format!("resource \"{}\"", kind.resource()));
        let general = run
            .errors
            .iter()
            .rfind(|error| !queries.iter().any(|query| is_about(error, query.kind)));
        for query in queries.iter().cloned() {
            let own = run.errors.iter().find(|error| is_about(error, query.kind));
            let outcome = match own.or(general) {
                None => Ok(()),
                Some(error) if error.contains("(Forbidden)") => Err("forbidden".into()),
                Some(error) if error.contains("doesn't have a resource type") => {
                    Err("not served".into())
                }
                Some(error) => Err(error.clone()),
            };
            snapshot.outcomes.insert(query, outcome);
        }
        Ok(())
    }

    /// An error means that kubectl could not be run, or that its output could not be read.
    pub fn get(&self, arguments: &[String], snapshot: &mut Snapshot) -> Result<Run, String> {
        let program = env::var_os("KUBECTL_PATH")
            .filter(|path| !path.is_empty())
            .unwrap_or("kubectl".into());
        let mut child = Command::new(&program)
            .arg("get")
            .args(arguments)
            .args(&self.flags)
            .arg("--output=json")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| {
                format!(
                    "cannot run {}: {}; put kubectl on the PATH, or set KUBECTL_PATH",
                    program.display(),
                    os_error(error)
                )
            })?;
        let (output, errors) = child
            .stdout
            .take()
            .zip(child.stderr.take())
            .ok_or("kubectl has no output")?;
        let activity = format!("reading {}", arguments.join(" "));
        let (read, errors) = thread::scope(|scope| {
            let errors = scope.spawn(|| progress::follow(errors, &activity, self.started));
            let read = stream::read(output, snapshot, &mut |_, _| ());
            if read.is_err() {
                _ = child.kill();
            }
            (read, errors.join().unwrap_or_default())
        });
        let status = child.wait().map_err(os_error)?;
        read.map_err(|cause| format!("cannot read kubectl's output: {cause}"))?;
        if status.success() {
            return Ok(Run { errors: Vec::new() });
        }
        let lines = errors
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("Warning:"));
        let mut errors: Vec<String> = lines.map(|line| one_line(line, 500)).collect();
        if errors.is_empty() {
            errors.push(format!("kubectl ended with {status}"));
        }
        Ok(Run { errors })
    }
}

impl Run {
    /// kubectl's last line has the cause. Those before it are its retries.
    pub fn succeeded(mut self) -> Result<(), String> {
        self.errors.pop().map_or(Ok(()), |error| {
            Err(format!("cannot read the cluster: {error}"))
        })
    }
}

/// Each value is joined to its flag or its resource, so that no name from the cluster can pass for a flag.
fn arguments(queries: &[Query]) -> Vec<String> {
    let resources = queries.iter().map(|query| match &query.scope {
        Scope::Name(name) => format!("{}/{name}", query.kind.qualified_resource()),
        _ => query.kind.qualified_resource(),
    });
    let resources: Vec<String> = resources.collect();
    let (list, everywhere) = (resources.join(","), "--all-namespaces".to_string());
    match queries.first().map(|query| &query.scope) {
        Some(Scope::Name(_)) => [resources, vec!["--ignore-not-found".into()]].concat(),
        Some(Scope::Namespace(namespace)) => vec![list, format!("--namespace={namespace}")],
        Some(Scope::Node(node)) => vec![
            list,
            everywhere,
            format!("--field-selector=spec.nodeName={node}"),
        ],
        Some(Scope::All) | None => vec![list, everywhere],
    }
}
