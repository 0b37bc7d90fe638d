//! A check's target and options, as they were written.

use std::time::Duration;

use crate::duration;
use crate::engine::check::Options;
use crate::secret::{has_header, has_user, name_only};
use crate::text::{quoted, suggestion};

/// What every kind takes.
const COMMON: &str = "timeout grace busy-grace";

pub struct Settings<'a> {
    pub target: &'a str,
    /// The last comes first.
    options: Vec<(&'a str, &'a str)>,
}

impl<'a> Settings<'a> {
    /// Takes options off the end, and trims them. In a URL, a comma that no known option follows
    /// belongs to the URL.
    pub fn split(text: &'a str, own: &str, has_no_target: bool) -> Result<Self, String> {
        let known = || own.split_terminator(' ').chain(COMMON.split(' '));
        let (mut target, mut options) = (text, Vec::new());
        let is_url = text.starts_with("//");
        while let Some((before, last)) =
            (target.rsplit_once(',')).or(has_no_target.then_some(("", target)))
        {
            let pair = last.split_once('=');
            let pair = pair.map(|(option, value)| (option.trim(), value.trim()));
            let (before, option, value) = match pair {
                Some((option, value)) if known().any(|known| known == option) => {
                    (before, option, value)
                }
                Some((option, _)) if !is_url && !has_header(text) => {
                    let hint = suggestion(option, &mut known());
                    return Err(format!(
                        "unknown option {}{hint}",
                        quoted(&name_only(option))
                    ));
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
            // A header has its own rules, and no message shows it.
            if option != "header" {
                refuse_secrets(value)?;
                if value.contains(char::is_control) {
                    return Err(format!(
                        "{option} should be one line with no control character"
                    ));
                }
            }
            options.push((option, value));
            target = before;
        }
        refuse_secrets(target)?;
        Ok(Self { target, options })
    }

    /// Each option's name and value, in the order given.
    pub fn in_order(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.options.iter().rev().copied()
    }

    /// Every use of an option, in the order given.
    pub fn all(&self, option: &str) -> Vec<String> {
        let uses = self.in_order().filter(|(name, _)| *name == option);
        uses.map(|(_, value)| value.into()).collect()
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

pub fn parse_count(text: &str) -> Result<u64, &'static str> {
    text.parse().or(Err("min should be a whole number"))
}

/// Targets and values appear in reasons and in the log, so a secret must not pass as part of one.
fn refuse_secrets(text: &str) -> Result<(), &'static str> {
    if has_header(text) {
        return Err("a header should be written ,header=NAME:VALUE, and only after an HTTP URL");
    }
    match has_user(text) {
        true => Err("a URL takes no user or password; use ,header=Authorization:VALUE"),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_trimmed_and_a_control_character_inside_it_is_refused() {
        let split = |text| Settings::split(text, "require exclude", true);
        let settings = split("require=a ,require= b\n, exclude =c\r\n").unwrap();
        assert_eq!(settings.all("require"), ["a", "b"]);
        assert_eq!(settings.get("exclude"), Some("c"));
        for text in ["require=a\nb", "exclude=a\x01"] {
            assert!(split(text).err().unwrap().contains("control"), "{text}");
        }
    }
}
