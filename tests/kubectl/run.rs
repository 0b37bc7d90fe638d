//! Runs the program.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub status: i32,
    pub output: String,
    pub errors: String,
}

/// It has no kubectl, unless the test gives it one.
pub fn program() -> Command {
    let path = std::env::var_os("KUBECTL_PLUGPROBE_BIN");
    let mut command = Command::new(path.unwrap_or(env!("CARGO_BIN_EXE_kubectl-plugprobe").into()));
    command.env("KUBECTL_PATH", "/nonexistent/kubectl");
    command
}

pub fn run(command: &mut Command) -> Answer {
    let output = command.output().unwrap();
    Answer {
        status: output.status.code().unwrap(),
        output: String::from_utf8(output.stdout).unwrap(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

/// `words` are the arguments, and `bytes` the file for `--objects`.
pub fn on_bytes(words: &str, bytes: &[u8]) -> Answer {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    run(program()
        .args(words.split(' '))
        .arg("--objects")
        .arg(file.path()))
}

pub fn list(objects: &[Value]) -> String {
    format!(
        "{:#}\n",
        json!({"apiVersion": "v1", "kind": "List", "items": objects})
    )
}

pub fn on(words: &str, objects: &[Value]) -> Answer {
    on_bytes(words, list(objects).as_bytes())
}

impl Answer {
    #[track_caller]
    pub fn is(&self, status: i32, parts: &[&str]) -> &Self {
        let text = format!("{}{}", self.output, self.errors);
        assert_eq!(self.status, status, "{text}");
        for part in parts {
            assert!(text.contains(part), "no {part:?} in:\n{text}");
        }
        self
    }

    #[track_caller]
    pub fn lacks(&self, part: &str) -> &Self {
        assert!(
            !self.output.contains(part),
            "{part:?} is in:\n{}",
            self.output
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.output).unwrap()
    }
}
