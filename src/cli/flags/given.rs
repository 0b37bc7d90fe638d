//! Sorts a command's words into flags and operands.

use std::ffi::OsString;
use std::time::Duration;

use lexopt::{Arg, Parser};

use super::common::{CLUSTER_FLAG_NAMES, FLAGS, Flag};
use super::file::{self, Line};
use super::spec::{AnyFlag, FlagSpec};
use crate::cli::environment::Variables;
use crate::duration;
use crate::secret::{name_only, redact};
use crate::text::{quoted, suggestion};

/// The flags of this build.
pub fn built() -> impl Iterator<Item = &'static FlagSpec> {
    let flags = FLAGS.iter();
    #[cfg(feature = "cluster")]
    let flags = flags.chain(super::cluster::FLAGS);
    flags
}

fn of(command: &str) -> impl Iterator<Item = &'static FlagSpec> {
    built().filter(move |spec| spec.is_for(command))
}

/// A command's words, sorted but not yet understood.
pub struct Given<'a> {
    pub command: &'a str,
    flags: Vec<(&'static str, String)>,
    /// Each flag that came from a file, with its value and its line's place. An operand's flag is empty.
    places: Vec<(&'static str, String, String)>,
    variables: Variables<'a>,
    pub operands: Vec<String>,
    /// What follows `--` in `wait`.
    pub trailing: Vec<OsString>,
    pub verbose: bool,
    pub wants_help: bool,
    pub wants_version: bool,
}

impl<'a> Given<'a> {
    pub fn read(
        command: &'a str,
        words: Vec<OsString>,
        variables: Variables<'a>,
    ) -> Result<Self, String> {
        let mut given = Self {
            command,
            flags: Vec::new(),
            places: Vec::new(),
            variables,
            operands: Vec::new(),
            trailing: Vec::new(),
            verbose: false,
            wants_help: false,
            wants_version: false,
        };
        let mut parser = Parser::from_args(words);
        loop {
            if let Some(mut rest) = parser.try_raw_args().filter(|_| command == "wait")
                && rest.next_if(|word| word == "--").is_some()
            {
                given.trailing = rest.collect();
                return if given.trailing.is_empty() {
                    Err("no command follows --".into())
                } else {
                    Ok(given)
                };
            }
            let whole_word = parser
                .try_raw_args()
                .and_then(|rest| Some(rest.peek()?.to_string_lossy().into_owned()));
            let name = match parser
                .next()
                .map_err(|_| "-v, --help and --version take no value")?
            {
                None => return Ok(given),
                Some(Arg::Value(operand)) => {
                    given.operands.push(unicode(operand)?);
                    continue;
                }
                Some(Arg::Long(name)) => format!("--{name}"),
                // Go's habit of one dash gets a pointer to the long flag.
                Some(Arg::Short(letter)) => whole_word
                    .filter(|word| !word.starts_with("-v"))
                    .unwrap_or(format!("-{letter}")),
            };
            match name.as_str() {
                "-v" | "--verbose" => given.verbose = true,
                "-h" | "--help" => given.wants_help = true,
                "-V" | "--version" => given.wants_version = true,
                _ => given.read_flag(name.split('=').next().unwrap_or(&name), &mut parser)?,
            }
        }
    }

    fn read_flag(&mut self, name: &str, parser: &mut Parser) -> Result<(), String> {
        let spec = find(name, self.command)?;
        let value = match parser.optional_value() {
            Some(value) => unicode(value)?,
            None if spec.value.is_empty() => "true".into(),
            // A forgotten value must not swallow the next flag.
            None => match parser.value().map(unicode) {
                Ok(Ok(value)) if !value.starts_with("--") => value,
                _ => return Err(format!("{} needs a value: {}", spec.name, spec.value)),
            },
        };
        if spec.name == Flag::Config.name() {
            return self.read_file(&value);
        }
        self.flags.push((spec.name, value));
        Ok(())
    }

    /// Takes the file's arguments as if they stood in the place of `--config`.
    fn read_file(&mut self, path: &str) -> Result<(), String> {
        for Line { place, argument } in file::read(path)? {
            match self.read_line(argument) {
                Ok((flag, value)) => self.places.push((flag, value, place)),
                Err(error) => return Err(place + &error),
            }
        }
        Ok(())
    }

    /// Gives the line's flag, if it has one, and its value.
    fn read_line(&mut self, argument: String) -> Result<(&'static str, String), String> {
        if !argument.starts_with('-') {
            self.operands.push(argument.clone());
            return Ok(("", argument));
        }
        let (name, value) = file::split_flag(&argument);
        if matches!(name, "-v" | "--verbose") {
            self.verbose = true;
            return Ok(("-v", String::new()));
        }
        if name == "--" || name == Flag::Config.name() {
            return Err(format!("{name} belongs on the command line"));
        }
        let spec = find(name, self.command)?;
        let value = value.or(spec.value.is_empty().then_some("true"));
        let value =
            value.ok_or_else(|| format!("{name} needs a value on its line: {}", spec.value))?;
        self.flags.push((spec.name, value.into()));
        Ok((spec.name, value.into()))
    }

    /// `FILE:LINE: ` if this use of a flag came from a file, and otherwise nothing. For an operand,
    /// `flag` is empty.
    pub fn place_of(&self, flag: &str, value: &str) -> &str {
        let mut places = self.places.iter();
        let found =
            places.rfind(|(own_flag, own_value, _)| *own_flag == flag && own_value == value);
        found.map_or("", |(.., place)| place)
    }

    /// The error for a bad value of a flag or a variable. `expected` finishes "it should be".
    pub fn invalid(&self, source: &str, value: &str, expected: &str) -> String {
        let place = self.place_of(source, value);
        format!(
            "{place}{source} is {}, but should be {expected}",
            quoted(value)
        )
    }

    /// In the order given.
    pub fn flag_names(&self) -> impl Iterator<Item = &'static str> {
        self.flags.iter().map(|(name, _)| *name)
    }

    /// Every use of a flag, without its variables.
    pub fn all(&self, flag: impl AnyFlag) -> impl Iterator<Item = &str> {
        self.flags
            .iter()
            .filter(move |(given, _)| *given == flag.name())
            .map(|(_, value)| value.as_str())
    }

    pub fn has(&self, flag: impl AnyFlag) -> bool {
        self.all(flag).next().is_some()
    }

    /// Trimmed, as a value from a file or a Secret often ends in a newline. `None` if it is empty.
    pub fn text(&self, flag: impl AnyFlag) -> Option<String> {
        self.lookup(flag)
            .map(|(_, value)| value.trim_ascii().into())
            .filter(|value: &String| !value.is_empty())
    }

    /// The value, and the flag or variable that it came from.
    fn lookup(&self, flag: impl AnyFlag) -> Option<(&'static str, String)> {
        if let Some(value) = self.all(flag).last() {
            return Some((flag.name(), value.into()));
        }
        let mut variables = flag.spec().variables.split_terminator(' ');
        variables.find_map(|variable| Some((variable, self.variable(variable)?)))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name)
    }

    /// `expected` finishes the sentence "it should be".
    pub fn parsed<T>(
        &self,
        flag: impl AnyFlag,
        expected: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some((source, value)) = self.lookup(flag) else {
            return Ok(None);
        };
        parse(&value)
            .map(Some)
            .ok_or_else(|| self.invalid(source, &value, expected))
    }

    pub fn switch(&self, flag: impl AnyFlag) -> Result<bool, String> {
        Ok(self
            .parsed(flag, "true or false", |value| value.parse().ok())?
            .unwrap_or(false))
    }

    pub fn duration(&self, flag: impl AnyFlag) -> Result<Option<Duration>, String> {
        self.parsed(flag, "a duration such as 500ms or 1m30s", duration::parse)
    }

    /// How many passes in a row each check needs.
    pub fn successes(&self) -> Result<u32, String> {
        let count = self.parsed(Flag::Successes, "1 or more", |count| {
            count.parse().ok().filter(|count| *count > 0)
        })?;
        Ok(count.unwrap_or(1))
    }

    pub fn positive_duration(&self, flag: impl AnyFlag) -> Result<Option<Duration>, String> {
        let expected = "a duration above zero, such as 500ms or 1m30s";
        self.parsed(flag, expected, |value| {
            duration::parse(value).filter(|parsed| !parsed.is_zero())
        })
    }
}

fn find(name: &str, command: &str) -> Result<&'static FlagSpec, String> {
    let is_named = |spec: &&FlagSpec| spec.name == name;
    of(command).find(is_named).ok_or_else(|| {
        match (
            built().find(is_named),
            CLUSTER_FLAG_NAMES.split(' ').any(|known| known == name),
        ) {
            (Some(spec), _) => format!(
                "{name} is not for {command}, only for {}",
                spec.commands.replace(' ', ", ")
            ),
            (None, true) => {
                format!("{name} needs the cluster build of plugprobe (--features cluster)")
            }
            (None, false) => {
                let hint = suggestion(
                    name,
                    &mut of(command).map(|spec| spec.name).chain(["--help"]),
                );
                format!("unknown flag {}{hint}", quoted(&name_only(name)))
            }
        }
    })
}

pub fn unicode(word: OsString) -> Result<String, String> {
    word.into_string()
        .map_err(|word| format!("{} is not UTF-8", quoted(&redact(&word.to_string_lossy()))))
}
