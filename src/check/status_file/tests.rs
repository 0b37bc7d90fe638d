use std::task::Poll;

use super::outcome::{Entry, Malformed};
use super::search::Search;

const CORPUS: &str = include_str!(concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/status-files/cases.txt"
));
const READY: &str = "nodes: [{node_name: cp-1, restarted: true}]\n";

struct Case {
    title: &'static str,
    node: &'static str,
    verdict: &'static str,
    file: Vec<u8>,
}

/// The head of the corpus describes its format.
fn corpus() -> Vec<Case> {
    let parse = |case: &'static str| {
        let (header, body) = case.split_once('\n').unwrap_or((case, ""));
        let fields: Vec<_> = header.split(" | ").collect();
        Case {
            title: fields[0],
            node: fields[1],
            verdict: fields[2],
            file: unescape(body),
        }
    };
    CORPUS.split("\n=== ").skip(1).map(parse).collect()
}

fn unescape(body: &str) -> Vec<u8> {
    let mut pieces = body.split('$');
    let mut file = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        file.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        file.extend(piece[2..].bytes());
    }
    let unit = match file.as_slice() {
        [0xff, 0xfe, ..] => u16::to_le_bytes,
        [0xfe, 0xff, ..] => u16::to_be_bytes,
        _ => return file,
    };
    let text = String::from_utf8(file.split_off(2)).unwrap();
    file.extend(text.encode_utf16().flat_map(unit));
    file
}

/// The outcome, and the number of slices that it took.
fn search(file: impl Into<Vec<u8>>, node: &str) -> (Result<Option<Entry>, Malformed>, usize) {
    let mut search = Search::new(file.into(), node);
    let mut slices = 1;
    loop {
        if let Poll::Ready(outcome) = search.advance() {
            assert_eq!(search.advance(), Poll::Ready(outcome.clone()));
            return (outcome, slices);
        }
        slices += 1;
    }
}

fn verdict(file: impl Into<Vec<u8>>, node: &str) -> String {
    match search(file, node).0 {
        Ok(Some(entry)) if entry.restarted => "restarted".to_owned(),
        Ok(Some(entry)) => format!("waiting for '{}'", entry.scheduler),
        Ok(None) => "absent".to_owned(),
        Err(Malformed { line, column, .. }) => format!("malformed at {line}:{column}"),
    }
}

fn cause(file: impl Into<Vec<u8>>) -> String {
    search(file, "cp-1").0.unwrap_err().cause
}

fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn the_corpus_gets_its_verdicts() {
    let cases = corpus();
    assert!(cases.len() > 100);
    let mut wrong = Vec::new();
    for case in cases {
        let seen = verdict(case.file, case.node);
        if seen != case.verdict {
            wrong.push(format!("{}: {seen}, not {}", case.title, case.verdict));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn causes_say_what_to_mend() {
    assert_eq!(
        cause("nodes: [{restarted: 'true'}]"),
        "restarted must be true or false, without quotes"
    );
    assert_eq!(
        cause("a: 1\nb: 'open\n\n"),
        "found unexpected end of stream (while scanning a quoted scalar from line 2)"
    );
    assert_eq!(
        cause("nodes:\n\t- a"),
        "a tab, @, ` or other sign that cannot start a key or value"
    );
    assert_eq!(cause(*b"a: \xe9"), "invalid UTF-8");
    assert_eq!(cause(*b"\xff\xfea\0b"), "invalid UTF-16");
    assert_eq!(cause(*b"\xff\xfe\0\xd8a\0"), "invalid UTF-16");
}

#[test]
fn nesting_ends_at_64() {
    let nested = |depth| format!("{READY}x: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(verdict(nested(63), "cp-1"), "restarted");
    assert_eq!(verdict(nested(64), "cp-1"), "malformed at 2:67");
    for opener in ["[", "{a: ", "- ", "? "] {
        assert_eq!(cause(opener.repeat(1 << 20)), "nested more than 64 deep");
    }
}

#[test]
fn anchors_end_at_ten_thousand_names() {
    let anchors = |count| numbered(count, |n| format!("k: &a{n} v\n")) + READY;
    assert_eq!(verdict(anchors(10_000), "cp-1"), "restarted");
    assert_eq!(verdict(anchors(10_001), "cp-1"), "malformed at 10001:4");
    assert_eq!(
        verdict("k: &same v\n".repeat(10_001) + READY, "cp-1"),
        "restarted"
    );
}

#[test]
fn directives_are_bounded() {
    let directives = |count| numbered(count, |n| format!("%TAG !t{n}! x\n")) + "---\n" + READY;
    assert_eq!(verdict(directives(64), "cp-1"), "restarted");
    assert_eq!(verdict(directives(65), "cp-1"), "malformed at 65:1");
    let prefix = |bytes| format!("%TAG ! {}\n---\n{READY}", "x".repeat(bytes));
    assert_eq!(verdict(prefix(1024), "cp-1"), "restarted");
    assert_eq!(verdict(prefix(1025), "cp-1"), "malformed at 1:1");
}

#[test]
fn a_merge_bomb_is_read_without_expanding_it() {
    let levels = numbered(200, |n| format!("k: &a{} {{<<: [*a{n}, *a{n}]}}\n", n + 1));
    let file = format!("k: &a0 {{node_name: cp-1, restarted: on}}\n{levels}nodes: [*a200]");
    assert_eq!(verdict(file, "cp-1"), "restarted");
}

#[test]
fn long_files_take_many_slices() {
    let many_events = format!("x: [[{}]]\n{READY}", "a,".repeat(25_000));
    let many_bytes = format!("x: {}\n", "é".repeat(20_000)).repeat(25) + READY;
    for file in [many_events, many_bytes] {
        let (outcome, slices) = search(file, "cp-1");
        assert!(outcome.unwrap().unwrap().restarted);
        assert!(slices > 10, "{slices} slices");
    }
    assert_eq!(search(READY, "cp-1").1, 1);
}

#[test]
fn long_names_are_compared_whole_and_kept_short() {
    let name = "€".repeat(300);
    let file = format!("nodes: [{{node_name: {name}, kube_scheduler: {name}}}]");
    assert_eq!(verdict(file.as_str(), &name[..510]), "absent");
    assert_eq!(
        verdict(file, &name),
        format!("waiting for '{}'", &name[..510])
    );
}

#[test]
fn mutated_files_get_a_verdict_or_a_place_inside_them() {
    let splinters: Vec<_> =
        "! !! !< > , [ ] { } ? : - | \" ' \\ # % & * &a *a << --- ... \n \r \t é \u{feff}"
            .split(' ')
            .chain([" ", ": ", "- "])
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut below = |bound: usize| random.usize(..bound);
    for case in corpus() {
        for _ in 0..200 {
            let mut file = case.file.clone();
            for _ in 0..=below(4) {
                let at = below(file.len() + 1);
                match below(8) {
                    0 => file.truncate(at),
                    1 => file.insert(at, u8::try_from(below(256)).unwrap()),
                    2 => drop(file.drain(at..file.len().min(at + below(8)))),
                    _ => drop(file.splice(at..at, splinters[below(splinters.len())].bytes())),
                }
            }
            if let Err(fault) = search(file.clone(), case.node).0 {
                let breaks = file
                    .iter()
                    .filter(|byte| b"\n\r\x85".contains(byte))
                    .count();
                assert!(
                    fault.line <= breaks + 2,
                    "{fault} in {}",
                    file.escape_ascii()
                );
                assert!(
                    !fault.cause.contains("I/O"),
                    "{fault} in {}",
                    file.escape_ascii()
                );
            }
        }
    }
}
