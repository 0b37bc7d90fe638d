//! The file of `--config`: one argument a line, with `#` comments.

use std::path::Path;

use crate::sys::file;
use crate::text::os_error;

/// A line that is not empty.
pub struct Line {
    /// `FILE:NUMBER: `, for the start of an error.
    pub place: String,
    /// A check, or a flag with its value.
    pub argument: String,
}

pub fn read(path: &str) -> Result<Vec<Line>, String> {
    let bytes = file::read_small(Path::new(path));
    let bytes = bytes.map_err(|error| format!("--config: {path}: {}", os_error(error)))?;
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| format!("--config: {path} is not UTF-8; save it as that"))?;
    let (text, mut lines) = (text.replace("\r\n", "\n"), Vec::new());
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let argument = without_comment(line.trim_start_matches('\u{feff}')).trim();
        let place = format!("{path}:{}: ", index + 1);
        // A quote after a check's kind, as in `body="ok"`, is part of a value.
        let head = argument.split(':').next().unwrap_or_default();
        if head.contains(['"', '\'']) {
            return Err(place + "leave out the quotes; a line is one argument, spaces and all");
        }
        if !argument.is_empty() {
            let argument = argument.into();
            lines.push(Line { place, argument });
        }
    }
    Ok(lines)
}

/// A `#` inside a word, as in a token, begins no comment.
fn without_comment(line: &str) -> &str {
    let mut starts = line
        .match_indices('#')
        .filter_map(|(index, _)| line.get(..index));
    (starts.find(|start| start.chars().next_back().is_none_or(char::is_whitespace))).unwrap_or(line)
}

/// A flag's name, and its value if it has one. Spaces, an `=` or both stand between them.
pub fn split_flag(argument: &str) -> (&str, Option<&str>) {
    let Some((name, rest)) = argument.split_once(['=', ' ', '\t']) else {
        return (argument, None);
    };
    let rest = rest.trim_start();
    (
        name,
        Some(rest.strip_prefix('=').unwrap_or(rest).trim_start()),
    )
}
