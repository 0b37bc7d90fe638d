//! Standard output. All text passes through here, so that none from the cluster can steer a terminal.

use std::env;
use std::io::{self, ErrorKind, IsTerminal, Write};

use serde_json::Value;

use crate::text::{one_line, os_error, quoted};

/// Of one line, in bytes. A driver's error can hold a whole log.
const LINE_LIMIT: usize = 1200;

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Wary,
    Bad,
}

pub struct Page {
    text: String,
    has_colour: bool,
}

impl Page {
    pub fn new() -> Self {
        let is_refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        // The old Windows console prints the codes as they are.
        let is_understood = !cfg!(windows) || env::var_os("WT_SESSION").is_some();
        Self {
            text: String::new(),
            has_colour: io::stdout().is_terminal() && is_understood && !is_refused,
        }
    }

    /// Begins a paragraph.
    pub fn headline(&mut self, tone: Tone, text: &str) {
        let colour = match tone {
            Tone::Good => 32,
            Tone::Wary => 33,
            Tone::Bad => 31,
        };
        let text = one_line(text, LINE_LIMIT);
        self.end_paragraph();
        self.text += &if self.has_colour {
            format!("\x1b[1;{colour}m{text}\x1b[0m\n")
        } else {
            format!("{text}\n")
        };
    }

    /// A paragraph of labels and values. A row with no value is left out.
    pub fn rows(&mut self, rows: &[(&str, &str)]) {
        let rows = rows.iter().filter(|(_, value)| !value.is_empty());
        self.table(
            &rows
                .map(|(label, value)| vec![label.to_string(), value.to_string()])
                .collect::<Vec<_>>(),
        );
    }

    /// An indented paragraph, in columns.
    pub fn table(&mut self, rows: &[Vec<String>]) {
        let clean = |row: &Vec<String>| {
            row.iter()
                .map(|cell| one_line(cell.trim(), LINE_LIMIT))
                .collect()
        };
        let rows: Vec<Vec<String>> = rows.iter().map(clean).collect();
        let width = |column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|cell: &String| cell.chars().count())
                .max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
        if !rows.is_empty() {
            self.end_paragraph();
        }
        for row in &rows {
            let line: String = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("  {cell:width$}"))
                .collect();
            self.text += line.trim_end();
            self.text.push('\n');
        }
    }

    pub fn paragraph(&mut self, text: &str) {
        self.end_paragraph();
        self.text += &one_line(text, LINE_LIMIT);
        self.text.push('\n');
    }

    pub fn print(&self) -> Result<(), String> {
        print(&self.text)
    }

    fn end_paragraph(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }
}

pub fn print_json(json: &Value) -> Result<(), String> {
    let mut text = String::new();
    // serde_json leaves some characters that steer a terminal as they are. Outside ASCII, all are within strings.
    for letter in format!("{json:#}\n").chars() {
        if letter < '\x7f' {
            text.push(letter);
        } else {
            text += quoted(&letter.to_string()).trim_matches('"');
        }
    }
    print(&text)
}

/// A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<(), String> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write the answer: {}", os_error(error)))
        }
        _ => Ok(()),
    }
}
