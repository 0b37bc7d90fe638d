//! Ages, lists, near matches, and words for a shell.

use std::time::Duration;

use crate::text::one_line;

const NAMES_SHOWN: usize = 3;

/// As kubectl writes an age: `45s`, `12m`, `3h`, `2d`.
pub fn age(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// `1 node`, `2 nodes`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// `a, b, c and 7 more`.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<&str> = names.iter().take(NAMES_SHOWN).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The known name of which `name` is probably a misspelling.
///
/// Real names can be close too: `ebs` and `efs`, `gp2` and `gp3`, `gpu` and `npu`. So other digits, or another letter
/// in a word of three, make another name and not a slip.
pub fn near_match<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let words = |text: &str| -> Vec<Vec<u8>> {
        text.split(['.', '/', '-'])
            .map(|word| word.to_ascii_lowercase().into_bytes())
            .collect()
    };
    let digits = |text: &str| -> String { text.chars().filter(char::is_ascii_digit).collect() };
    let is_other_word = |(ours, theirs): (&Vec<u8>, &Vec<u8>)| {
        ours.len() <= 3
            && ours.len() == theirs.len()
            && ours.iter().any(|letter| !theirs.contains(letter))
    };
    let is_other_name = |other: &str| {
        digits(name) != digits(other) || words(name).iter().zip(&words(other)).any(is_other_word)
    };
    let limit = if name.len() < 8 { 1 } else { 2 };
    let candidates =
        known.filter(|other| *other != name && other.len().abs_diff(name.len()) <= limit);
    let distances =
        candidates.map(|other| (slips(&name.to_lowercase(), &other.to_lowercase()), other));
    let (_, nearest) = distances
        .filter(|(slips, other)| *slips <= limit && !is_other_name(other))
        .min()?;
    Some(nearest)
}

/// How many letters were added, dropped, changed or swapped with the next one. Any count above 2 is given as 3.
fn slips(from: &str, to: &str) -> usize {
    fn is_within(from: &[u8], to: &[u8], slips: usize) -> bool {
        let common = from
            .iter()
            .zip(to)
            .take_while(|(ours, theirs)| ours == theirs)
            .count();
        let (from, to) = (from.split_at(common).1, to.split_at(common).1);
        let Some(slips) = slips.checked_sub(1).filter(|_| from != to) else {
            return from == to;
        };
        let is_swap = matches!((from, to), ([a, b, ..], [c, d, ..]) if a == d && b == c);
        let skips = [(1, 0), (0, 1), (1, 1)]
            .into_iter()
            .chain(is_swap.then_some((2, 2)));
        let mut rests = skips.filter_map(|(ours, theirs)| from.get(ours..).zip(to.get(theirs..)));
        rests.any(|(from, to)| is_within(from, to, slips))
    }
    (0..3)
        .find(|slips| is_within(from.as_bytes(), to.as_bytes(), *slips))
        .unwrap_or(3)
}

/// One word of a command that the user may paste.
pub fn shell_word(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._/=:,@".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", one_line(word, usize::MAX).replace('\'', r"'\''"))
}
