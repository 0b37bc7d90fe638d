//! What a search ends with: the node's entry, or a fault and its position.

use std::{fmt, io};

use libyaml_safer::Mark;

/// The node's entry if the file has one, or the file's fault.
pub type Found = Result<Option<Entry>, Malformed>;

/// A node's first entry in the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub scheduler: String,
    pub restarted: bool,
}

/// Why a file is no status list. Line and column count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

/// A position that counts from 0, kept small because every anchor holds a few.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub fn fault(self, cause: &'static str) -> Fault {
        Fault {
            position: self,
            cause,
        }
    }
}

impl From<Mark> for Position {
    fn from(mark: Mark) -> Self {
        Self {
            line: u32::try_from(mark.line).unwrap_or(u32::MAX),
            column: u32::try_from(mark.column).unwrap_or(u32::MAX),
        }
    }
}

/// A `Malformed` that is free to make and to copy: most are about a use that never comes.
#[derive(Clone, Copy)]
pub struct Fault {
    pub position: Position,
    pub cause: &'static str,
}

impl From<Fault> for Malformed {
    fn from(Fault { position, cause }: Fault) -> Self {
        Self {
            line: position.line as usize + 1,
            column: position.column as usize + 1,
            cause: cause.to_owned(),
        }
    }
}

impl From<libyaml_safer::Error> for Malformed {
    fn from(error: libyaml_safer::Error) -> Self {
        let position = Position::from(error.problem_mark().unwrap_or_default());
        let mut malformed = Self::from(position.fault(match error.problem() {
            "found character that cannot start any token" => {
                "a tab, @, ` or other sign that cannot start a key or value"
            }
            problem => problem,
        }));
        let earlier = error
            .context_mark()
            .filter(|start| start.line < position.line.into());
        if let (Some(context), Some(start)) = (error.context(), earlier) {
            // An unclosed quote or bracket is noticed far from where it opens.
            let line = start.line + 1;
            malformed.cause = format!("{} ({context} from line {line})", malformed.cause);
        }
        // The faults of `Input` come back through the parser as I/O errors.
        io::Error::try_from(error)
            .ok()
            .and_then(|error| error.downcast().ok())
            .unwrap_or(malformed)
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "line {}, column {}: {}",
            self.line, self.column, self.cause
        )
    }
}

impl std::error::Error for Malformed {}
