//! Flags in Go's syntax, for the tools that plugprobe stands in for: one dash or two, and
//! `-switch=false`.

use std::ffi::OsString;
use std::time::Duration;

use crate::duration;
use crate::secret::name_only;
use crate::text::quoted;

/// Where a flag's value goes. The last use wins.
pub enum Slot<'a> {
    Switch(&'a mut bool),
    Text(&'a mut String),
    Duration(&'a mut SignedDuration),
    /// Called for each use. An error says what is wrong with the value.
    Each(&'a mut dyn FnMut(&str) -> Result<(), String>),
}

#[derive(Clone, Copy)]
pub struct SignedDuration {
    is_negative: bool,
    size: Duration,
}

impl SignedDuration {
    pub const fn seconds(count: u64) -> Self {
        Self {
            is_negative: false,
            size: Duration::from_secs(count),
        }
    }

    pub fn positive(self, flag: &str) -> Result<Duration, String> {
        if !self.is_negative && !self.size.is_zero() {
            return Ok(self.size);
        }
        let sign = if self.size.is_zero() { "" } else { "-" };
        let size = duration::format(self.size);
        Err(format!(
            "-{flag} must be greater than zero (specified: {sign}{size})"
        ))
    }
}

/// Names that share a slot are separated by spaces.
///
/// Stops at `--` or at the first word that is no flag. An error is a line in Go's words, to go
/// before the usage; for `-help` it is empty.
pub fn read(words: &[OsString], flags: &mut [(&str, Slot<'_>)]) -> Result<(), String> {
    let mut words = words.iter().map(|word| word.to_string_lossy());
    while let Some(word) = words.next() {
        let flag = match word.strip_prefix("--").or(word.strip_prefix('-')) {
            None | Some("") => break,
            Some(flag) if flag.starts_with(['-', '=']) => {
                return Err(format!("bad flag syntax: {}\n", shown(&word, &word)));
            }
            Some(flag) => flag,
        };
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(value.into())),
            None => (flag, None),
        };
        let Some((_, slot)) = flags
            .iter_mut()
            .find(|(names, _)| names.split(' ').any(|known| known == name))
        else {
            return Err(match name {
                "h" | "help" => String::new(),
                _ => format!("flag provided but not defined: -{}\n", name_only(name)),
            });
        };
        let (kind, noun, value) = match slot {
            Slot::Switch(_) => ("boolean ", "", value.or(Some("true".into()))),
            _ => ("", "flag ", value.or_else(|| words.next())),
        };
        let value = value.ok_or_else(|| format!("flag needs an argument: -{name}\n"))?;
        slot.set(&value).map_err(|why| {
            let value = quoted(&shown(name, &value));
            format!("invalid {kind}value {value} for {noun}-{name}: {why}\n")
        })?;
    }
    Ok(())
}

/// What an error may show of a flag's value.
fn shown(flag: &str, value: &str) -> String {
    match flag.contains("header") {
        true => name_only(value),
        false => value.into(),
    }
}

impl Slot<'_> {
    fn set(&mut self, value: &str) -> Result<(), String> {
        const MALFORMED: &str = "parse error";
        match self {
            Self::Switch(switch) => match value {
                "1" | "t" | "T" | "true" | "TRUE" | "True" => **switch = true,
                "0" | "f" | "F" | "false" | "FALSE" | "False" => **switch = false,
                _ => return Err(MALFORMED.into()),
            },
            Self::Text(text) => **text = value.into(),
            Self::Duration(slot) => {
                let size = value.strip_prefix('-');
                slot.is_negative = size.is_some();
                slot.size = duration::parse_go(size.unwrap_or(value)).ok_or(MALFORMED)?;
            }
            Self::Each(take) => take(value)?,
        }
        Ok(())
    }
}
