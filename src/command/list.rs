//! `list`: every plugin's socket on the node, with its health.

use std::fmt::Write;

use super::output::Outcome;
use super::setup::Setup;
use crate::duration;
use crate::engine::RunReport;
use crate::engine::report::Plugin;
use crate::json::Object;
use crate::sys::logging;
use crate::text::{excerpt, one_line, quoted};
use crate::verdict::{Code, status_word};

const HEADINGS: [&str; 4] = ["NAME", "TYPE", "LATENCY", "HEALTH"];
const WIDTH: usize = 100;

pub struct List {
    /// With the one check that finds the sockets.
    pub setup: Setup,
    pub json: bool,
}

struct Row<'a> {
    plugin: &'a Plugin,
    run: &'a RunReport,
}

impl List {
    /// A sick plugin is a row like any other, so only a registry that cannot be read fails.
    pub fn run(self) -> Outcome {
        let registry = self.setup.registry.clone();
        let answer = self.setup.run_once()?;
        if let Some(own) = answer.first()
            && own.report.verdict.is_obstacle()
        {
            let trouble = &own.report.verdict;
            logging::say(&format!("plugprobe: {trouble}"));
            if own.failure().is_some() {
                return Ok(trouble.exit_status());
            }
        }
        let rows = answer.iter().filter_map(|run| {
            let plugin = run.report.plugin.as_ref()?;
            Some(Row { plugin, run })
        });
        // The registry's sockets come first.
        let (devices, mut rows): (Vec<_>, Vec<_>) = rows.partition(Row::is_in_device_plugins);
        rows.extend(devices);
        logging::print(&match self.json {
            true => json(&rows),
            false if rows.is_empty() => format!(
                "No plugin has a socket in {} or in the kubelet's device-plugins.\n",
                registry.unwrap_or_default().display()
            ),
            false => table(&rows),
        });
        Ok(0)
    }
}

impl Row<'_> {
    /// Only there does a socket have a type without having answered GetInfo.
    fn is_in_device_plugins(&self) -> bool {
        !self.plugin.has_answered() && !self.plugin.info.r#type.is_empty()
    }

    /// The file is there, but nobody is behind it.
    fn is_stale(&self) -> bool {
        let code = self.run.failure().map(|failure| failure.code);
        !self.plugin.has_answered() && code == Some(Code::Refused)
    }

    fn cells(&self) -> [String; 4] {
        let cell = |text: &str, limit| one_line(if text.is_empty() { "-" } else { text }, limit);
        let stale = if self.is_stale() { " (stale)" } else { "" };
        [
            cell(&self.plugin.info.name, 52),
            cell(&self.plugin.info.r#type, 12),
            duration::rounded(self.run.took()),
            String::from(status_word(self.run.failure().is_none())) + stale,
        ]
    }

    fn write_details(&self, text: &mut String) {
        let (info, report) = (&self.plugin.info, &self.run.report);

        for (label, value) in [
            ("socket", excerpt(&self.plugin.socket.to_string_lossy())),
            ("endpoint", excerpt(&info.endpoint)),
            ("versions", excerpt(&info.supported_versions.join(", "))),
            ("reason", report.verdict.to_string()),
        ] {
            let mut line = format!("  {label:8}");
            for word in value.split_terminator(' ') {
                if line.len() > 10 && line.len() + word.len() >= WIDTH {
                    *text += &std::mem::replace(&mut line, " ".repeat(10));
                    text.push('\n');
                }
                line = line + " " + word;
            }
            if !value.is_empty() {
                *text += &(line + "\n");
            }
        }
    }
}

fn table(rows: &[Row<'_>]) -> String {
    let mut widths = HEADINGS.map(str::len);
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row.cells()) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut text = String::new();
    let write_cells = |text: &mut String, [cells @ .., health]: [String; 4]| {
        for (cell, width) in cells.iter().zip(widths) {
            let _ = write!(text, "{cell:width$}  ");
        }
        *text += &(health + "\n");
    };
    write_cells(&mut text, HEADINGS.map(String::from));
    for row in rows {
        write_cells(&mut text, row.cells());
        row.write_details(&mut text);
    }
    text
}

fn json(rows: &[Row<'_>]) -> String {
    let mut entries = Vec::new();
    for row in rows {
        let (info, has_answered) = (&row.plugin.info, row.plugin.has_answered());
        let known = |text| Some(text).filter(|text: &&str| has_answered || !text.is_empty());
        let mut object = Object::default();
        object
            .text("socket", &row.plugin.socket.to_string_lossy())
            .text_or_null("type", known(&info.r#type))
            .text_or_null("name", known(&info.name));
        if has_answered {
            let versions = info.supported_versions.iter().map(|text| quoted(text));
            object.list("versions", &Vec::from_iter(versions));
        } else {
            object.text_or_null("versions", None);
        }
        object
            .text_or_null("endpoint", known(&info.endpoint))
            .value("stale", if row.is_stale() { "true" } else { "false" });
        row.run.report.add_to_json(&mut object, row.run.took());
        entries.push(object.finish());
    }
    Object::default().list("plugins", &entries).finish() + "\n"
}
