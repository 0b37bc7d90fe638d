use super::*;
use crate::cluster::selector::Selector;

struct Script {
    reflector: Reflector,
    store: Store,
    now: Instant,
}

impl Script {
    fn new() -> Self {
        let query = Query {
            kind: Kind::Node,
            selector: Selector::default(),
            node: None,
        };
        let now = Instant::now();
        Self {
            reflector: Reflector::new(7, now),
            store: Store::new(query),
            now,
        }
    }

    /// Jumps to the next request and answers it. Returns the pause before it, and its target.
    fn answer(&mut self, status: u16, body: &str) -> (Duration, String) {
        let pause = self.reflector.deadline().unwrap() - self.now;
        self.now += pause;
        let request = self
            .reflector
            .poll_request(&mut self.store, self.now)
            .unwrap();
        self.reflector
            .handle_head(status, (status == 429).then_some(Duration::from_secs(90)));
        let ending = self.reflector.handle_body(body.as_bytes(), &mut self.store);
        self.reflector
            .handle_end(ending, &str::to_owned, &mut self.store, self.now);
        (pause, request.target)
    }

    fn changes(&mut self) -> Vec<(String, bool)> {
        self.store
            .take_changes()
            .into_iter()
            .map(|change| (change.key.into(), change.new.is_some()))
            .collect()
    }
}

fn page(node: &str, next: &str) -> String {
    format!(
        r#"{{"metadata":{{"resourceVersion":"5","continue":"{next}"}},"items":[{{"metadata":{{"name":"{node}"}}}}]}}"#
    )
}

#[test]
fn a_relist_replaces_the_objects_only_once_it_is_whole() {
    let mut script = Script::new();
    script.answer(200, &page("a", ""));
    assert_eq!(script.changes(), [("a".into(), true)]);
    let (_, target) = script.answer(
        200,
        r#"{"type":"ERROR","object":{"status":"Failure","code":410}}"#,
    );
    assert!(target.contains("watch=true") && target.contains("resourceVersion=5&"));

    assert_eq!(
        script.answer(200, &page("b", "x/y")),
        (Duration::ZERO, "/api/v1/nodes?limit=500".into())
    );
    assert_eq!(
        (script.changes(), &script.reflector.condition),
        (vec![], &Some(Ok(())))
    );
    assert!(
        script
            .answer(200, &page("c", ""))
            .1
            .ends_with("continue=x%2Fy")
    );
    assert_eq!(
        script.changes(),
        [("b".into(), true), ("c".into(), true), ("a".into(), false)]
    );
}

#[test]
fn a_watch_resumes_from_its_last_whole_event() {
    let mut script = Script::new();
    script.answer(200, &page("a", ""));
    script.answer(
        200,
        r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"}}} {"type":"DEL"#,
    );
    assert!(matches!(script.reflector.condition, Some(Err(_))));
    assert!(script.answer(429, "").1.contains("resourceVersion=9&"));
    assert_eq!(script.answer(503, "").0, Duration::from_secs(90));
}

#[test]
fn no_answer_makes_it_spin() {
    for (status, body) in [(200, ""), (200, "{}"), (200, "["), (410, ""), (500, "")] {
        let mut script = Script::new();
        script.answer(200, &page("a", ""));
        let pauses: Vec<_> = (0..12).map(|_| script.answer(status, body).0).collect();
        assert!(pauses[2] >= FIRST_BACK_OFF, "{status} {body}");
        assert!(
            (LONGEST_BACK_OFF..=LONGEST_BACK_OFF * 2).contains(&pauses[11]),
            "{status} {body}"
        );
    }
}

#[test]
fn changes_that_nobody_takes_yet_do_not_pile_up() {
    let mut script = Script::new();
    script.answer(200, &page("a", ""));
    let event = |kind| format!(r#"{{"type":"{kind}","object":{{"metadata":{{"name":"b"}}}}}}"#);
    script.answer(
        200,
        &[event("ADDED"), event("DELETED")].concat().repeat(100),
    );
    assert_eq!(script.changes(), [("a".into(), true)]);
}
