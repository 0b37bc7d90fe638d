//! The one thing to do next, with a kubectl command if there is one.

use crate::kinds::Kind;
use crate::kinds::meta::split;
use crate::words::shell_word;

#[derive(Clone, Default)]
pub struct Advice {
    pub text: String,
    /// kubectl's arguments.
    arguments: Vec<String>,
}

impl Advice {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            arguments: Vec::new(),
        }
    }

    pub fn run(mut self, arguments: &[&str]) -> Self {
        self.arguments
            .extend(arguments.iter().map(|word| word.to_string()));
        self
    }

    /// A command about one object. `verb` is all that comes before the name, such as `describe pod`.
    pub fn on(mut self, verb: &str, full_name: &str) -> Self {
        let (namespace, name) = split(full_name);
        if !namespace.is_empty() {
            self = self.run(&["-n", namespace]);
        }
        self.arguments.extend(verb.split(' ').map(String::from));
        self.name(name)
    }

    /// No real name begins with a dash. One in a file must not become a flag.
    pub fn name(self, name: &str) -> Self {
        self.run(&[name.trim_start_matches('-')])
    }

    pub fn describe(self, kind: Kind, full_name: &str) -> Self {
        self.on(
            &format!("describe {}", kind.name().to_lowercase()),
            full_name,
        )
    }

    /// kubectl takes a plugin's flags only after its name.
    pub fn why(self, pod: &str) -> Self {
        let (namespace, name) = split(pod);
        self.run(&["plugprobe", "why"])
            .name(name)
            .run(&["-n", namespace])
    }

    /// `flags` choose the cluster, so that a pasted command goes to the one that was read.
    pub fn command(&self, flags: &[String]) -> Option<String> {
        let words = self
            .arguments
            .iter()
            .chain(flags)
            .map(|word| shell_word(word));
        (!self.arguments.is_empty())
            .then(|| format!("kubectl {}", words.collect::<Vec<_>>().join(" ")))
    }

    pub fn line(&self, flags: &[String]) -> String {
        self.command(flags).map_or(self.text.clone(), |command| {
            format!("{}: {command}", self.text)
        })
    }
}
