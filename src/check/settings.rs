//! A check's target and options, as they were written. No error repeats an option's value, as it
//! may be a secret.

use std::time::Duration;

use crate::duration;
use crate::engine::check::Options;
use crate::secret::{has_user, name_only};
use crate::text::{is_name_byte, quoted, suggestion};

/// What every kind takes.
const COMMON: &str = "timeout grace busy-grace";

pub struct Settings<'a> {
    pub target: &'a str,
    /// The last comes first.
    options: Vec<(&'a str, &'a str)>,
}

impl<'a> Settings<'a> {
    /// Takes options off the end, and trims them. For a kind that takes headers, a comma that no
    /// option follows belongs to the URL or to the value before it.
    pub fn split(text: &'a str, own: &str, has_no_target: bool) -> Result<Self, String> {
        let known = || own.split_terminator(' ').chain(COMMON.split(' '));
        let keeps_commas = known().any(|option| option == "header");
        let (mut target, mut unsearched, mut options) = (text, text, Vec::new());
        while let Some((before, piece)) =
            (unsearched.rsplit_once(',')).or(has_no_target.then_some(("", unsearched)))
        {
            let pair = piece.split_once('=');
            let value_start = unsearched.len() - pair.map_or(0, |(_, start)| start.len());
            unsearched = before;
            match pair.map(|(word, _)| word.trim()) {
                Some(option) if known().any(|known| known == option) => {
                    let value = target.get(value_start..).unwrap_or_default().trim();
                    // A header has its own rules.
                    if option != "header" && value.contains(char::is_control) {
                        return Err(format!(
                            "{option} should be one line with no control character"
                        ));
                    }
                    options.push((option, value));
                    target = before;
                }
                Some(word) => {
                    let hint = suggestion(&word.to_ascii_lowercase(), &mut known());
                    let is_in_path = !before.contains(['?', '=']) && word.bytes().all(is_name_byte);
                    // In a query or a value, only a near miss is taken for an option. Any word of
                    // one or two letters is near to some option.
                    if !keeps_commas || (word.len() > 2 && (!hint.is_empty() || is_in_path)) {
                        let may_be_value = keeps_commas && before.contains('=');
                        let word = name_only(if may_be_value { "..." } else { word });
                        return Err(format!("unknown option {}{hint}", quoted(&word)));
                    }
                }
                None if keeps_commas && known().any(|known| known == piece) => {
                    return Err(format!("{piece} needs a value, as in {piece}=VALUE"));
                }
                None if keeps_commas => {}
                None => break,
            }
        }
        // Targets appear in reasons and in the log.
        if has_user(target) {
            return Err("a URL takes no user or password; use ,header=Authorization:VALUE".into());
        }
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
        duration::parse(text)
            .ok_or_else(|| format!("{option} should be a duration such as 500ms or 1m30s"))
    }

    pub fn switch(&self, option: &str, default: bool) -> Result<bool, String> {
        let value = self.get(option).map_or(Ok(default), str::parse);
        value.map_err(|_| format!("{option} should be true or false"))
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
