//! A check's target and options, as they were written.

use std::time::Duration;

use crate::model::check::Options;
use crate::model::duration;
use crate::model::text::{quoted, suggestion};

/// What every kind takes.
const COMMON: &str = "timeout grace busy-grace";

pub struct Settings<'a> {
    pub target: &'a str,
    /// The last comes first.
    options: Vec<(&'a str, &'a str)>,
}

impl<'a> Settings<'a> {
    /// Takes options off the end. In a URL, a comma that no known option follows is the URL's.
    pub fn split(text: &'a str, own: &str, has_no_target: bool) -> Result<Self, String> {
        let known = || own.split_terminator(' ').chain(COMMON.split(' '));
        let (mut target, mut options) = (text, Vec::new());
        let is_url = text.starts_with("//");
        while let Some((before, last)) =
            (target.rsplit_once(',')).or(has_no_target.then_some(("", target)))
        {
            let (before, option, value) = match last.split_once('=') {
                Some((option, value)) if known().any(|known| known == option) => {
                    (before, option, value)
                }
                Some((option, _)) if !is_url => {
                    let hint = suggestion(option, &mut known());
                    return Err(format!("unknown option {}{hint}", quoted(option)));
                }
                // A header's value may hold commas too.
                _ => match target
                    .rsplit_once(",header=")
                    .filter(|_| is_url && own.contains("header"))
                {
                    Some((before, value)) => (before, "header", value),
                    None => break,
                },
            };
            options.push((option, value));
            target = before;
        }
        Ok(Self { target, options })
    }

    /// Every use of an option, in the order given.
    pub fn all(&self, option: &str) -> Vec<String> {
        let uses = self
            .options
            .iter()
            .rev()
            .filter(|(name, _)| *name == option);
        uses.map(|(_, value)| String::from(*value)).collect()
    }

    /// The last use counts.
    pub fn get(&self, option: &str) -> Option<&'a str> {
        let found = self.options.iter().find(|(name, _)| *name == option);
        found.map(|(_, value)| *value)
    }

    pub fn duration(&self, option: &str, default: Duration) -> Result<Duration, String> {
        let Some(text) = self.get(option) else {
            return Ok(default);
        };
        duration::parse(text).ok_or_else(|| {
            format!(
                "{option} is {}, but should be a duration such as 500ms or 1m30s",
                quoted(text)
            )
        })
    }

    pub(super) fn options(&self, defaults: Options) -> Result<Options, String> {
        let options = Options {
            timeout: self.duration("timeout", defaults.timeout)?,
            grace: self.duration("grace", defaults.grace)?,
            busy_grace: self.duration("busy-grace", defaults.busy_grace)?,
            ..defaults
        };
        match options.timeout.is_zero() {
            true => Err("timeout should be above zero".into()),
            false => Ok(options),
        }
    }
}
