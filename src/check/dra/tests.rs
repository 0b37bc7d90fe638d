//! The search, played against a registry that is only a table.

use std::collections::VecDeque;

use prost::Message;

use super::*;
use crate::check::Request;
use crate::model::reason::Verdict;

const OURS: &str = "11111111-2222-3333-4444-555555555555";
const THEIRS: &str = "99999999-2222-3333-4444-555555555555";

#[derive(Clone)]
enum Socket {
    Registration {
        driver: &'static str,
        endpoint: String,
    },
    Service,
    Stale,
    Silent,
}

fn plugin(driver: &'static str, registration: &str, service: &str) -> Vec<(String, Socket)> {
    let endpoint = format!("/host/plugins/{driver}/{service}");
    vec![
        (
            format!("/r/{registration}"),
            Socket::Registration { driver, endpoint },
        ),
        (format!("/p/{driver}/{service}"), Socket::Service),
    ]
}

fn rolling(uid: &str, name: usize) -> Vec<(String, Socket)> {
    plugin(
        "gpu",
        &names::rolling("gpu", uid)[name],
        &names::rolling_service(uid),
    )
}

/// The verdict, and the calls that were made.
fn play(uid: Option<&str>, world: &[(String, Socket)]) -> (Verdict, Vec<String>) {
    let node = Node {
        pod_uid: uid.map(String::from),
        registry: "/r".into(),
        plugins: "/p".into(),
        name: None,
    };
    let find = |path: String| {
        world
            .iter()
            .find(|(known, _)| *known == path)
            .map(|(_, socket)| socket)
    };
    let mut dra = Dra::new("gpu", &node);
    let (mut made, mut replies, mut was_slow) = (Vec::new(), VecDeque::new(), false);
    let mut step = dra.step(Input::Start);
    loop {
        step = match step {
            Step::Done(verdict) => return (verdict, made),
            Step::Exists(path) => {
                dra.step(Input::Exists(find(path.display().to_string()).is_some()))
            }
            Step::ListSockets(_) => {
                let paths = world.iter().map(|(path, _)| PathBuf::from(path));
                dra.step(Input::Sockets(Ok(paths
                    .filter(|path| path.starts_with("/r"))
                    .collect())))
            }
            Step::Call(calls) => {
                for call in calls {
                    made.push(call.to_string());
                    replies.extend(
                        answer(&call, find(call.address.to_string())).map(|reply| (call, reply)),
                    );
                }
                match replies.pop_front() {
                    Some((call, reply)) => dra.step(Input::Reply(&call, reply)),
                    None if !std::mem::replace(&mut was_slow, true) => dra.step(Input::Slow),
                    None => {
                        let stall = |call: &Call| Some(call.failure(Code::Timeout, "silent"));
                        Step::Done(Err(dra.overdue(&stall).unwrap()))
                    }
                }
            }
            other => panic!("{other:?}"),
        }
    }
}

fn answer(call: &Call, socket: Option<&Socket>) -> Option<Reply> {
    assert!(matches!(&call.request, Request::Grpc { message, .. } if message.is_empty()));
    Some(match socket.cloned() {
        None => Err(call.failure(Code::Missing, "no such socket")),
        Some(Socket::Stale) => Err(call.failure(Code::Refused, "stale")),
        Some(Socket::Silent) => return None,
        Some(Socket::Service) => Ok(Vec::new()),
        Some(Socket::Registration { driver, endpoint }) => {
            let (r#type, name) = ("DRAPlugin".into(), driver.into());
            Ok(PluginInfo {
                r#type,
                name,
                endpoint,
                supported_versions: Vec::new(),
            }
            .encode_to_vec())
        }
    })
}

fn code(uid: Option<&str>, world: &[Vec<(String, Socket)>]) -> Option<Code> {
    play(uid, &world.concat())
        .0
        .err()
        .map(|failure| failure.code)
}

fn lone(path: &str, socket: Socket) -> Vec<(String, Socket)> {
    vec![(path.into(), socket)]
}

#[test]
fn the_usual_names_cost_two_calls_whatever_else_is_there() {
    let world = [
        plugin("nic", "nic-reg.sock", "dra.sock"),
        plugin("gpu", "gpu-reg.sock", "dra.sock"),
    ]
    .concat();
    for uid in [None, Some(OURS)] {
        let calls = [
            "GetInfo on /r/gpu-reg.sock",
            "NodePrepareResources on /p/gpu/dra.sock",
        ];
        assert_eq!(
            play(uid, &world),
            (Ok(()), calls.map(String::from).to_vec())
        );
    }
}

#[test]
fn a_custom_name_is_found_behind_stale_and_silent_sockets() {
    let custom = plugin("gpu", "custom.sock", "plugin.sock");
    for usual in [Socket::Stale, Socket::Silent] {
        let world = [
            lone("/r/gpu-reg.sock", usual),
            lone("/r/a.sock", Socket::Silent),
            custom.clone(),
        ];
        assert_eq!(code(None, &world), None);
        assert_eq!(code(Some(OURS), &world), None);
    }
}

#[test]
fn another_pods_socket_never_passes() {
    for name in 0..3 {
        assert_eq!(
            code(Some(OURS), &[rolling(THEIRS, name)]),
            Some(Code::Missing)
        );
        assert_eq!(
            code(Some(OURS), &[rolling(THEIRS, name), rolling(OURS, name)]),
            None
        );
        assert_eq!(code(None, &[rolling(THEIRS, name)]), None);
    }
}

#[test]
fn a_plain_socket_does_not_stand_in_for_our_own() {
    let plain = plugin("gpu", "gpu-reg.sock", "dra.sock");
    let stale = lone(&rolling(OURS, 1)[0].0, Socket::Stale);
    assert_eq!(
        code(Some(OURS), &[plain.clone(), stale]),
        Some(Code::Refused)
    );
    let deregistered = rolling(OURS, 0).split_off(1);
    assert_eq!(
        code(Some(OURS), &[plain, deregistered]),
        Some(Code::Missing)
    );
}

#[test]
fn the_reason_is_our_plugins_and_not_a_neighbours() {
    let silent = lone("/r/nic-reg.sock", Socket::Silent);
    assert_eq!(
        code(None, std::slice::from_ref(&silent)),
        Some(Code::Missing)
    );
    assert_eq!(
        code(None, &[silent, lone("/r/gpu-reg.sock", Socket::Stale)]),
        Some(Code::Refused)
    );
    assert_eq!(
        code(None, &[plugin("gpu-b", "gpu-b-reg.sock", "dra.sock")]),
        Some(Code::Missing)
    );
    assert_eq!(
        code(None, &[plugin("nic", "gpu-reg.sock", "dra.sock")]),
        Some(Code::Mismatch)
    );
}

#[test]
fn once_our_pods_instance_has_answered_no_neighbour_is_asked() {
    let mut world = plugin("gpu", "gpu-reg.sock", "dra.sock");
    world[1].1 = Socket::Stale;
    world.extend(lone("/r/nic-reg.sock", Socket::Silent));
    let (verdict, calls) = play(Some(OURS), &world);
    assert_eq!((verdict.unwrap_err().code, calls.len()), (Code::Refused, 2));
}
