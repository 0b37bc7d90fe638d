//! The `http` check, in what `make interop` cannot compare with the kubelet: reasons and options.

use std::io::{self, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver};

use crate::support::http::read_head;
use crate::support::node::Node;
use crate::support::socket::{Address, Listener, closed_port, loopback};
use crate::support::{PATIENCE, assert_mentions, leave_time};

/// Answers each request with `answer`, waits for the client to leave, and reports each head.
fn web_server(address: Address, answer: &'static str) -> (Listener, Receiver<String>) {
    let (sender, heads) = mpsc::channel();
    let listener = Listener::talking(address, move |socket| {
        let _ = sender.send(read_head(&mut BufReader::new(&*socket))?);
        socket.write_all(answer.as_bytes())?;
        io::copy(socket, &mut io::sink()).map(drop)
    });
    (listener, heads)
}

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

#[test]
fn a_bad_status_quotes_the_start_of_its_body_as_text_even_if_the_rest_never_comes() {
    let answer = "HTTP/1.1 500 X\r\nContent-Length: 99\r\n\r\n disk\nfull \x1b[31m\r\n";
    let (web, _heads) = web_server(loopback(), answer);
    let outcome = Node::new().run(&format!("check http://{}/,timeout=1h", web.address));
    let text = outcome.assert_fails("not-ready");
    assert!(
        text.ends_with(r"/: HTTP status 500: disk\nfull \u{1b}[31m"),
        "{text}"
    );
}

#[test]
fn a_small_body_in_pieces_is_read_to_its_end() {
    let (sender, endings) = mpsc::channel();
    let web = Listener::talking(loopback(), move |socket| {
        read_head(&mut BufReader::new(&*socket))?;
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")?;
        leave_time();
        socket.set_nonblocking(true)?;
        let _ = sender.send(socket.read(&mut [0]).map_err(|error| error.kind()));
        socket.write_all(b"k")
    });
    let outcome = Node::new().run(&format!("check http://{}/", web.address));
    outcome.assert_serving();
    let before_the_end = endings.recv_timeout(PATIENCE).unwrap();
    assert_eq!(before_the_end, Err(io::ErrorKind::WouldBlock));
}

#[test]
fn a_query_is_sent_and_never_printed() {
    let (web, heads) = web_server(loopback(), "HTTP/1.1 503 No\r\nContent-Length: 0\r\n\r\n");
    let outcome = Node::new().run(&format!("check -v http://{}/a?token=secret", web.address));
    assert!(outcome.assert_fails("not-ready").contains("/a?...: "));
    assert!(!outcome.stderr.contains("secret"), "{}", outcome.stderr);
    assert!(heads.recv().unwrap().contains("/a?token=secret"));
}

#[test]
fn only_known_options_leave_the_url() {
    let node = Node::new();
    let (web, heads) = web_server(loopback(), OK);
    for (given, sent) in [
        ("/,timeout=20s", "/"),
        ("/a,b?c=d,e=f", "/a,b?c=d,e=f"),
        ("/a,b=c,header=X-A:1,2,grace=1s", "/a,b=c"),
        ("/?a=1%2Ctimeout=1s", "/?a=1%2Ctimeout=1s"),
    ] {
        node.run(&format!("check http://{}{given}", web.address))
            .assert_serving();
        let head = heads.recv().unwrap();
        assert!(
            head.starts_with(&format!("GET {sent} HTTP/1.1\r\n")),
            "{head}"
        );
        assert_eq!(head.contains("\r\nX-A: 1,2\r\n"), given.contains("header"));
    }
}

#[test]
fn a_misspelt_option_is_not_sent_as_the_path() {
    let node = Node::new();
    for (ending, meant) in [
        ("timout=1s", "timeout"),
        ("Body=ok", "body"),
        ("header=A:b,stauts=200", "status"),
    ] {
        node.run(&format!("check http://localhost/,socket=web.sock,{ending}"))
            .assert_refused(&[&format!("did you mean \"{meant}\"?")]);
    }
    for (ending, words) in [
        ("contains=ok", "unknown option \"contains\""),
        ("insecure", "needs a value"),
    ] {
        node.run(&format!("check http://localhost/health,{ending}"))
            .assert_refused(&[words]);
    }
}

#[test]
fn status_names_the_codes_that_pass() {
    let node = Node::new();
    let check = |answer, options| {
        let (web, _heads) = web_server(loopback(), answer);
        node.run(&format!("check http://{}/,{options}", web.address))
    };
    let locked = "HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n";
    check(locked, "status=401").assert_serving();
    check(locked, "status=401,status=200").assert_serving();
    let text = check(OK, "status=204").assert_fails("not-ready");
    assert_mentions(&text, &["HTTP status 200", "status="]);

    let circle = "HTTP/1.1 302 X\r\nLocation: /\r\nContent-Length: 0\r\n\r\n";
    check(circle, "status=302").assert_serving();
    let text = check(circle, "status=200").assert_fails("not-ready");
    assert_mentions(&text, &["10 redirects"]);
    for code in ["ok", "99", "200,204", "2xx"] {
        node.run(&format!(
            "check http://localhost/,socket=none,status={code}"
        ))
        .assert_refused(&["status should be"]);
    }
}

#[test]
fn body_names_texts_that_the_first_ten_kib_must_hold() {
    let node = Node::new();
    let check = |body: String, options| {
        let answer = format!(
            "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (web, _heads) = web_server(loopback(), answer.leak());
        node.run(&format!("check http://{}/,{options}", web.address))
    };
    let page = || String::from(r#"{"db":"up","é":1}"#);
    check(page(), r#"body="up","é",timeout=20s"#).assert_serving();
    check(page(), "body=db,body=up").assert_serving();
    let text = check(page(), "body=db,body=secret").assert_fails("not-ready");
    assert_mentions(&text, &["body=", r#"{"db":"up""#]);
    assert!(!text.contains("secret"), "{text}");
    check("-".repeat(10 * 1024 - 2) + "up", "body=up").assert_serving();
    check("-".repeat(10 * 1024 - 1) + "up", "body=up").assert_fails("not-ready");
    check(page(), "body=").assert_refused(&["body should be"]);
}

#[test]
fn no_message_shows_a_password_or_a_header() {
    let node = Node::new();
    let (_reserved, closed) = closed_port();
    for (line, status) in [
        (format!("check http://user:secret@{closed}/"), 1),
        (format!("check http://user:secret/x@{closed}/"), 1),
        (format!("check web=htp://user:secret@{closed}/"), 1),
        (format!("check tcp://user:secret@{closed}"), 1),
        (format!("http://user:secret@{closed}/"), 1),
        (format!("check http://{closed}/,header=secret"), 1),
        (
            format!("check http://{closed}/,header=A:secret,timeout=soon"),
            1,
        ),
        (format!("check -v http://{closed}/,header=A:secret"), 2),
    ] {
        let outcome = node.run(&line);
        let output = format!("{:?}", outcome.assert_exit(status));
        assert!(!output.contains("secret"), "{output}");
    }
}

#[test]
fn no_misspelling_shows_a_secret() {
    let node = Node::new();
    let (_reserved, closed) = closed_port();
    let assert_hidden = |words: &[&str]| {
        let outcome = crate::support::process::run(node.command("").args(words));
        let output = format!("{outcome:?}");
        assert!(
            !outcome.status.success() && !output.contains("secret"),
            "{words:?}: {output}"
        );
    };
    let url = format!("http://{closed}/");
    for ending in [
        ", header=Authorization:secret",
        ",header =A:secret",
        ",Header=A:secret",
        ",HEADERS=A:secret",
        ",heder=A:secret",
        ",--header=A:secret",
        ",header:A:secret",
        ";header=A:secret",
        " header=A:secret",
        "?header=A:secret",
        ",Authorization:secret",
        ",X-Key:secret==",
        ",H=Cookie:secret",
        ",Header=A:b,secret==",
        ",header=From:a@secret,timeout=soon",
        ",timeout=1s header=A:secret",
        ",status=secret",
        ",insecure=secret",
    ] {
        assert_hidden(&["check", "-v", &format!("{url}{ending}")]);
        assert_hidden(&["check", "-v", &format!("htp://a/{ending}")]);
    }
    let (header, user) = (url.clone() + ",header=A:", format!("me:secret@{closed}"));
    for words in [
        &["check", &header, "secret"][..],
        &["list", &header, "secret"],
        &["check", &url, "header=A:secret"],
        &["check", &url, "-HAuthorization:secret"],
        &["check", &format!("grpc:{user}")],
        &["check", &format!("csi:https://{user}")],
        &["probe", "-v", "-addr", &user],
        &["probe", "-rpc-header=a b: secret"],
        &["probe", "-rpc-header=Authorization secret"],
        &["probe", "-rpc-header Authorization: secret"],
    ] {
        assert_hidden(words);
    }
}

#[test]
fn a_header_cannot_hold_a_second_line() {
    let node = Node::new();
    let mut command = node.command("check");
    command.arg("http://localhost/,socket=web.sock,header=A:b\r\nC: d");
    crate::support::process::run(&mut command).assert_refused(&["NAME:VALUE"]);
}

#[test]
fn a_socket_is_dialled_in_place_of_the_host() {
    let node = Node::new();
    let line = "check http://web.test/ready,socket=$ROOT/web.sock";
    assert_mentions(
        &node.run(line).assert_fails("missing"),
        &["GET /ready on", "web.sock"],
    );
    let (_web, heads) = web_server(node.socket("web.sock"), OK);
    node.run(line).assert_serving();
    assert_mentions(&heads.recv().unwrap(), &["GET /ready ", "Host: web.test"]);
}

#[test]
fn a_redirect_to_tls_is_followed_or_unknown() {
    let node = Node::new();
    let answer = "HTTP/1.1 301 X\r\nLocation: https://localhost/\r\nContent-Length: 0\r\n\r\n";
    let _web = Listener::talking(node.socket("web.sock"), |socket| {
        socket.write_all(answer.as_bytes())?;
        io::copy(socket, &mut io::sink()).map(drop)
    });
    let outcome = node.run("check http://localhost/,socket=web.sock");
    if node.run("--version").stdout.contains("cluster") {
        assert_mentions(&outcome.assert_fails("protocol"), &["TLS"]);
    } else {
        assert_mentions(
            &outcome.assert_exit(0).stdout,
            &["unknown", "cluster build"],
        );
        node.run("check https://localhost/,socket=web.sock")
            .assert_refused(&["cluster build"]);
    }
}

#[test]
fn tcp_needs_only_a_listener() {
    let node = Node::new();
    let (silent, (_reserved, closed)) = (Listener::silent(loopback()), closed_port());
    let outcome = node.run(&format!("check tcp://{}", silent.address));
    assert_eq!(outcome.assert_exit(0).stdout, "tcp: SERVING\n");
    node.run(&format!("check tcp://{closed}"))
        .assert_fails("refused");
    node.run("check tcp://localhost")
        .assert_refused(&["tcp://HOST:PORT"]);
}
