//! `list`: every plugin in the registry, with its health.

use std::fmt::Write;
use std::path::Path;

use super::{Outcome, Plan, finding_json, verdict_text};
use crate::check::{Named, Node, Registered};
use crate::health::Finding;
use crate::model::duration;
use crate::model::reason::{Code, status_word};
use crate::model::text::{excerpt, quoted, quoted_or_null};
use crate::proto::registration::PluginInfo;
use crate::runner::files;
use crate::sys::logging;

const HEADINGS: [&str; 7] = [
    "SOCKET", "TYPE", "NAME", "VERSIONS", "ENDPOINT", "LATENCY", "HEALTH",
];

pub struct List {
    /// With no checks yet.
    pub plan: Plan,
    pub node: Node,
    pub json: bool,
}

struct Row<'a> {
    socket: &'a Path,
    info: Option<&'a PluginInfo>,
    finding: &'a Finding,
}

impl List {
    /// A sick plugin is a row like any other, so only a registry that cannot be read fails.
    pub fn run(mut self) -> Outcome {
        let sockets = match files::list_sockets(&self.node.registry) {
            Ok(sockets) => sockets,
            Err(failure) => {
                logging::say(&format!("plugprobe: {failure}"));
                return Ok(failure.code.exit_status());
            }
        };
        let mut infos = Vec::new();
        for socket in &sockets {
            let (check, info) = Registered::new(socket.clone(), &self.node);
            self.plan.checks.push(Named {
                name: String::new(),
                check: Box::new(check),
            });
            infos.push(info);
        }
        let (_, findings) = self.plan.run_once()?;
        let rows = sockets.iter().zip(&infos).zip(&findings);
        let rows = rows.map(|((socket, info), finding)| Row {
            socket,
            info: info.get(),
            finding,
        });
        logging::print(&match self.json {
            true => format!(
                "{{\"plugins\":[{}]}}\n",
                rows.map(|row| row.json()).collect::<Vec<_>>().join(",")
            ),
            false => table(rows.map(|row| row.cells(&self.node.registry)).collect()),
        });
        Ok(0)
    }
}

impl Row<'_> {
    /// The file is there, but nobody is behind it.
    fn is_stale(&self) -> bool {
        self.info.is_none()
            && self
                .finding
                .verdict
                .as_ref()
                .is_err_and(|failure| failure.code == Code::Refused)
    }

    fn is_unjudged(&self) -> bool {
        self.info.is_some_and(|info| !Registered::can_judge(info))
    }

    fn cells(&self, registry: &Path) -> [String; 7] {
        let cell = |text: &str| {
            if text.is_empty() {
                "-".into()
            } else {
                excerpt(text)
            }
        };
        let unknown = PluginInfo::default();
        let info = self.info.unwrap_or(&unknown);
        [
            cell(
                &self
                    .socket
                    .strip_prefix(registry)
                    .unwrap_or(self.socket)
                    .to_string_lossy(),
            ),
            cell(&info.r#type),
            cell(&info.name),
            cell(&info.supported_versions.join(",")),
            cell(&info.endpoint),
            duration::rounded(self.finding.took),
            match verdict_text(&self.finding.verdict) {
                _ if self.is_unjudged() => {
                    "UNKNOWN: it answers, but there is no check for its type".into()
                }
                text if self.is_stale() => format!("(stale) {text}"),
                text => text,
            },
        ]
    }

    fn json(&self) -> String {
        let field = |pick: fn(&PluginInfo) -> &str| quoted_or_null(self.info.map(pick));
        let versions = self.info.map_or("null".into(), |info| {
            let versions: Vec<String> = info
                .supported_versions
                .iter()
                .map(|version| quoted(version))
                .collect();
            format!("[{}]", versions.join(","))
        });
        let status = if self.is_unjudged() {
            "UNKNOWN"
        } else {
            status_word(self.finding.verdict.is_ok())
        };
        format!(
            "{{\"socket\":{},\"type\":{},\"name\":{},\"versions\":{versions},\"endpoint\":{},\"stale\":{},{}}}",
            quoted(&self.socket.to_string_lossy()),
            field(|info| &info.r#type),
            field(|info| &info.name),
            field(|info| &info.endpoint),
            self.is_stale(),
            finding_json(status, self.finding),
        )
    }
}

fn table(mut rows: Vec<[String; 7]>) -> String {
    rows.insert(0, HEADINGS.map(String::from));
    let mut widths = [0; 6];
    for row in &rows {
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let mut text = String::new();
    for [cells @ .., health] in &rows {
        cells
            .iter()
            .zip(widths)
            .for_each(|(cell, width)| _ = write!(text, "{cell:width$}  "));
        let _ = writeln!(text, "{health}");
    }
    text
}
