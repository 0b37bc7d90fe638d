//! `--config FILE`.

use std::fs;
use std::io::{BufReader, Write};

use crate::support::assert_mentions;
use crate::support::http::read_head;
use crate::support::node::Node;
use crate::support::plugin::Plugin;
use crate::support::socket::{Listener, loopback};

const CLEAN: &str =
    "# The disk.\ndisk=csi:csi.sock\n\nfile:my flag#1  # a comment\n--timeout 20s\n--exit-one\n";

#[test]
fn a_file_as_editors_save_it_gives_the_same_verdicts() {
    let node = Node::new();
    let _plugin = Plugin::csi(&node.path("csi.sock"), Some(false));
    node.write("my flag#1", "");
    let run = |text: &str| {
        node.write("checks.conf", text);
        let outcome = node.run("check --config checks.conf");
        assert_eq!(outcome.assert_exit(1).stderr, "", "{text:?}");
        outcome.stdout
    };
    let expected = run(CLEAN);
    assert_mentions(
        &expected,
        &["disk: NOT_SERVING: not-ready", "file: SERVING"],
    );
    for text in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\u{a0}\n  "),
        CLEAN.replace("--timeout ", "--timeout="),
        CLEAN.replace("--timeout ", "--timeout = "),
        CLEAN.replace("disk=", "disk = "),
        CLEAN.trim_end().into(),
    ] {
        assert_eq!(run(&text), expected, "{text:?}");
    }
}

#[test]
fn its_arguments_stand_in_the_place_of_the_flag() {
    let node = Node::new();
    node.write("a.conf", "second=file:.\n--json\n");
    let text = node
        .run("check first=file:. --config a.conf third=file:. --json=false")
        .stdout;
    assert_eq!(text, "first: SERVING\nsecond: SERVING\nthird: SERVING\n");
}

#[test]
fn an_error_names_its_line_and_no_secret() {
    let node = Node::new();
    for (line, words) in [
        ("--timout 1s", "did you mean \"--timeout\""),
        ("--timeout", "needs a value"),
        ("--timeout soon", "should be a duration"),
        ("--listen nowhere", "--listen"),
        ("--config a.conf", "belongs on the command line"),
        (
            "htpp://web/,header=Authorization:s3cret",
            "did you mean \"http\"",
        ),
        (
            "http://web/,header=Authorization:s3cret,timeout=0",
            "above zero",
        ),
        ("\"http://web/,header=Authorization:s3cret\"", "quotes"),
        ("web='http://web/'", "quotes"),
        ("--timeout \"5s\"", "quotes"),
        ("first=file:b", "taken"),
    ] {
        node.write(
            "a.conf",
            format!("# A comment\r\nfirst=file:a\r\n{line}\r\n"),
        );
        let outcome = node.run("serve --listen 127.0.0.1:0 --config a.conf");
        outcome.assert_refused(&["a.conf:3: ", words]);
        assert!(!outcome.stderr.contains("s3cret"), "{outcome:?}");
    }
    node.write(
        "a.conf",
        "http://web/,header=Authorization:Bearer\ns3cret\n",
    );
    let outcome = node.run("check --config a.conf");
    outcome.assert_refused(&["a.conf:2: ", "one line"]);
    assert!(!outcome.stderr.contains("s3cret"), "{outcome:?}");
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    let node = Node::new();
    node.write("wide.conf", b"\xff\xfef\0i\0l\0e\0:\0a\0");
    node.write("large.conf", "#".repeat(5 << 20));
    node.write("empty.conf", "# Nothing yet.\n");
    for (name, cause) in [
        ("absent.conf", "no such file"),
        ("plugins", "not a regular file"),
        ("wide.conf", "UTF-8"),
        ("large.conf", "4 MiB"),
    ] {
        node.run(&format!("check --config {name}"))
            .assert_refused(&[name, cause]);
    }
    node.run("check --config empty.conf")
        .assert_refused(&["no check"]);
}

#[test]
fn a_token_with_a_space_reaches_the_server_and_not_the_list_of_processes() {
    let node = Node::new();
    let web = Listener::talking(loopback(), |socket| {
        let head = format!("{:?}", read_head(&mut BufReader::new(&*socket))?);
        let status = if head.contains("Bearer s3cret") {
            200
        } else {
            401
        };
        write!(socket, "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n")
    });
    let check = format!(
        "http://{}/,header=Authorization: Bearer s3cret",
        web.address
    );
    node.write("a.conf", check);
    let server = node.serve("--config a.conf");
    server.check("http").assert_serving();
    let arguments = fs::read_to_string(format!("/proc/{}/cmdline", server.process.pid()));
    assert!(!arguments.unwrap().contains("s3cret"));
}
