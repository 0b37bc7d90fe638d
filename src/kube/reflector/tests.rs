use std::time::{Duration, Instant};

use super::*;
use crate::agents::{Agent, AgentWatch, ListedNode};
use crate::kube::pacing::{FIRST_BACK_OFF, LONGEST_BACK_OFF};
use crate::kube::{Kind, Object, Query, Shared, Store};
use crate::objects::selector::Selector;
use crate::objects::slices::ResourceSlice;

const EXPIRED: &str = r#"{"type":"ERROR","object":{"status":"Failure","code":410}}"#;
const BROKEN: &str = r#"{"type":"ERROR","object":{"status":"Failure","code":500}}"#;
const BOOKMARK: &str = r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"}}}"#;

struct Script {
    reflector: Reflector,
    store: Shared<Store<ListedNode>>,
    now: Instant,
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn page(node: &str, next: &str) -> String {
    format!(
        r#"{{"metadata":{{"resourceVersion":"5","continue":"{next}"}},"items":[{{"metadata":{{"name":"{node}"}}}}]}}"#
    )
}

impl Script {
    fn of(kind: Kind) -> Self {
        let store = Store::shared(Query::default());
        store.borrow_mut().kind = kind;
        let now = Instant::now();
        Self {
            reflector: Reflector::new(7, now),
            store,
            now,
        }
    }

    /// The node `a` has been listed.
    fn listed() -> Self {
        let mut script = Self::of(Kind::NODE);
        script.answer(200, &page("a", ""));
        script
    }

    /// Lets time pass, and ends a request that is late.
    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            let next = self.reflector.deadline().filter(|next| *next > self.now);
            self.now = next.map_or(end, |next| next.min(end));
            let outcome = self
                .reflector
                .handle_time(&mut *self.store.borrow_mut(), self.now);
            if let Err(failure) = outcome {
                self.end(Err(failure));
            }
        }
    }

    /// Jumps to the next request. Returns the pause before it, and its target.
    fn ask(&mut self) -> (Duration, String) {
        let pause = self.reflector.due.unwrap() - self.now;
        self.wait(pause);
        let request = self
            .reflector
            .poll_request(&mut *self.store.borrow_mut(), self.now);
        (pause, request.unwrap().target)
    }

    fn open(&mut self) -> (Duration, String) {
        let asked = self.ask();
        self.reflector.handle_head(200, None, self.now);
        asked
    }

    fn send(&mut self, body: &str) -> Result<(), Failure> {
        (self.reflector).handle_body(body.as_bytes(), &mut *self.store.borrow_mut(), self.now)
    }

    fn end(&mut self, ending: Result<(), Failure>) {
        (self.reflector).handle_end(
            ending,
            &str::to_owned,
            &mut *self.store.borrow_mut(),
            self.now,
        );
    }

    fn cut(&mut self, code: Code) {
        self.end(Err(Failure::new(code, "cut")));
    }

    fn answer(&mut self, status: u16, body: &str) -> (Duration, String) {
        let asked = self.ask();
        let retry_after = (status == 429).then_some(seconds(90));
        self.reflector.handle_head(status, retry_after, self.now);
        let ending = self.send(body);
        self.end(ending);
        asked
    }

    fn is_current(&self) -> bool {
        self.store.borrow().sync_state == SyncState::Current
    }

    fn failure(&self) -> String {
        match &self.store.borrow().sync_state {
            SyncState::Failed(failure) => failure.to_string(),
            other => panic!("{other:?}"),
        }
    }

    fn changes(&mut self) -> Vec<(String, bool)> {
        let changes = self.store.borrow_mut().take_changes().into_iter();
        (changes.map(|change| (change.key.into(), change.new.is_some()))).collect()
    }
}

#[test]
fn a_relist_replaces_the_objects_and_is_current_only_once_it_is_whole() {
    let mut script = Script::listed();
    assert_eq!(script.changes(), [("a".into(), true)]);
    let (_, target) = script.answer(200, EXPIRED);
    assert!(target.contains("watch=true") && target.contains("resourceVersion=5&"));

    assert_eq!(script.answer(200, &page("b", "x/y")).0, Duration::ZERO);
    assert_eq!(script.changes(), []);
    assert_eq!(script.store.borrow().sync_state, SyncState::Syncing);
    let (_, target) = script.answer(200, &page("c", ""));
    assert_eq!(target, "/api/v1/nodes?limit=500&continue=x%2Fy");
    assert_eq!(
        script.changes(),
        [("a".into(), false), ("b".into(), true), ("c".into(), true)]
    );
    assert!(script.is_current());
}

#[test]
fn lists_come_from_the_watch_cache_and_never_go_back_in_time() {
    let mut script = Script::of(Kind::NODE);
    let first = script.answer(200, &page("a", "")).1;
    assert_eq!(first, "/api/v1/nodes?resourceVersion=0&limit=500");
    script.answer(200, &[BOOKMARK, EXPIRED].concat());
    assert_eq!(script.answer(410, "").1, "/api/v1/nodes?resourceVersion=9");
    assert_eq!(script.ask().1, "/api/v1/nodes?limit=500");
}

#[test]
fn after_an_outage_a_200_alone_proves_nothing() {
    let mut script = Script::listed();
    script.ask();
    script.cut(Code::Refused);
    script.open();
    script.wait(PROBATION / 2);
    assert!(!script.is_current());
    let ending = script.send(EXPIRED);
    script.end(ending);

    script.open();
    script.wait(seconds(30));
    assert!(!script.is_current());
    script.send(&page("b", "")).unwrap();
    script.end(Ok(()));
    // That list is half a minute old.
    assert!(!script.is_current());
    script.open();
    script.wait(PROBATION);
    assert!(script.is_current());
}

#[test]
fn a_resumed_watch_is_live_once_its_replay_pauses_or_at_last_anyway() {
    for (events, is_current) in [(100, false), (200, true)] {
        let mut script = Script::listed();
        script.ask();
        script.cut(Code::Refused);
        script.open();
        for _ in 0..events {
            script.send(BOOKMARK).unwrap();
            script.wait(REPLAY_PAUSE / 2);
        }
        assert_eq!(script.is_current(), is_current);
        script.wait(REPLAY_PAUSE);
        assert!(script.is_current());
    }
}

#[test]
fn a_watch_that_is_renewed_in_order_is_no_gap_unless_the_next_is_late() {
    let mut script = Script::listed();
    for _ in 0..3 {
        script.open();
        script.wait(seconds(300));
        script.end(Ok(()));
        assert!(script.is_current());
    }
    script.ask();
    script.wait(HANDOVER);
    assert_eq!(script.store.borrow().sync_state, SyncState::Syncing);
}

#[test]
fn a_brief_watch_shows_only_the_time_at_which_it_was_asked_for() {
    let mut script = Script::listed();
    for _ in 0..12 {
        script.open();
        script.wait(PROBATION / 2);
        script.send(BOOKMARK).unwrap();
        script.end(Ok(()));
        assert!(script.is_current());
    }
    script.ask();
    script.wait(seconds(4));
    script.reflector.handle_head(200, None, script.now);
    script.send(BOOKMARK).unwrap();
    script.end(Ok(()));
    assert!(script.is_current());
    script.ask();
    script.wait(HANDOVER - seconds(4));
    assert_eq!(script.store.borrow().sync_state, SyncState::Syncing);
}

#[test]
fn a_list_has_a_deadline_however_it_goes_on() {
    let mut script = Script::of(Kind::NODE);
    for number in 0..5 {
        script.open();
        script.wait(seconds(59));
        script.send(&page("a", &number.to_string())).unwrap();
        script.end(Ok(()));
    }
    script.open();
    script.wait(seconds(5));
    assert_eq!(
        script.failure(),
        "timeout: the list of nodes was not whole after 5m"
    );
    assert!(!script.ask().1.contains("continue"));
}

#[test]
fn pages_that_go_round_or_never_end_are_a_failure() {
    for (cycle, most, cause) in [
        (1, 2, "again and again"),
        (3, 8, "again and again"),
        (100, 228, "again and again"),
        (u32::MAX, PAGE_LIMIT + 1, "10,000 pages"),
    ] {
        let mut script = Script::of(Kind::NODE);
        let mut pages = 0;
        while script.store.borrow().sync_state == SyncState::Syncing {
            script.answer(200, &page("a", &(pages % cycle).to_string()));
            pages += 1;
            assert!(pages <= most, "{cycle}");
        }
        assert!(script.failure().contains(cause));
    }
}

#[test]
fn where_no_watch_works_lists_keep_the_objects_near_and_nothing_is_current() {
    for (status, body) in [(200, BROKEN), (200, ""), (403, ""), (500, "")] {
        let mut script = Script::listed();
        script.answer(status, body);
        let mut lists = 0;
        for _ in 0..12 {
            match script.reflector.phase {
                Phase::Watch => script.answer(status, body),
                Phase::List(_) => {
                    lists += 1;
                    script.answer(200, &page("b", ""))
                }
            };
            script.failure();
        }
        assert!(lists >= 4, "{status} {body}");
        assert_eq!(script.changes(), [("b".into(), true)]);
    }
}

#[test]
fn while_nothing_listens_the_watch_is_kept_for_later() {
    let mut script = Script::listed();
    for _ in 0..10 {
        assert!(script.ask().1.contains("watch=true"));
        script.cut(Code::Refused);
    }
}

#[test]
fn a_watch_that_worked_resets_the_back_off() {
    let mut script = Script::listed();
    for _ in 0..10 {
        let (pause, target) = script.open();
        assert!(pause <= FIRST_BACK_OFF * 2 && target.contains("watch=true"));
        script.wait(seconds(3));
        assert!(script.is_current());
        script.cut(Code::Protocol);
    }
}

#[test]
fn so_does_one_that_worked_and_ended_in_an_error() {
    let mut script = Script::listed();
    for _ in 0..10 {
        script.open();
        script.wait(seconds(3));
        assert!(script.is_current());
        let ending = script.send(BROKEN);
        script.end(ending);
        assert!(script.answer(200, &page("a", "")).0 <= FIRST_BACK_OFF * 2);
    }
}

#[test]
fn watches_that_end_after_one_event_are_renewed_once_a_second() {
    let mut script = Script::listed();
    let paused: Duration = (0..70).map(|_| script.answer(200, BOOKMARK).0).sum();
    assert!((seconds(58)..=seconds(60)).contains(&paused), "{paused:?}");
    assert!(script.is_current());
}

#[test]
fn a_watch_resumes_from_its_last_whole_event() {
    let mut script = Script::listed();
    script.answer(200, &[BOOKMARK, r#" {"type":"DEL"#].concat());
    assert!(script.failure().contains("ended early"));
    assert!(script.answer(429, "").1.contains("resourceVersion=9&"));
    let (pause, target) = script.ask();
    assert!(pause == seconds(90) && target.contains("watch=true"));
}

#[test]
fn no_answer_makes_it_spin() {
    let statuses = [404, 410, 500].map(|status| (status, ""));
    for (status, body) in [(200, ""), (200, "{}"), (200, "[")]
        .into_iter()
        .chain(statuses)
    {
        let mut script = Script::listed();
        let pauses: Vec<_> = (0..12).map(|_| script.answer(status, body).0).collect();
        assert!(pauses[2] >= FIRST_BACK_OFF, "{status} {body}");
        assert!(
            (LONGEST_BACK_OFF..=LONGEST_BACK_OFF * 2).contains(&pauses[11]),
            "{status} {body}"
        );
    }
}

#[test]
fn an_older_server_is_asked_for_older_versions_at_once() {
    let mut script = Script::of(ResourceSlice::KIND);
    for version in ["v1", "v1beta2", "v1beta1"] {
        let (pause, target) = script.answer(404, "");
        assert!(pause.is_zero() && target.contains(&format!("/{version}/resourceslices")));
    }
    assert!(script.failure().contains("has no resourceslices"));
}

#[test]
fn changes_that_nobody_takes_yet_do_not_pile_up() {
    let mut script = Script::listed();
    let event = |kind| format!(r#"{{"type":"{kind}","object":{{"metadata":{{"name":"b"}}}}}}"#);
    script.answer(
        200,
        &[event("ADDED"), event("DELETED")].concat().repeat(100),
    );
    assert_eq!(script.changes(), [("a".into(), true)]);
}

#[test]
fn graces_stand_still_while_a_list_hangs_or_the_server_is_away() {
    let gaps: [fn(&mut Script); 2] = [
        |script| {
            let ending = script.send(EXPIRED);
            script.end(ending);
            script.open();
        },
        |script| script.cut(Code::Timeout),
    ];
    for gap in gaps {
        let mut script = Script::listed();
        let agent = Agent {
            name: "cni".into(),
            selector: Selector::default(),
            grace: seconds(8),
        };
        let mut watch = AgentWatch::of_cluster(vec![agent], Selector::default());
        watch.nodes = Some(script.store.clone());
        watch.pods[0].borrow_mut().commit_list();
        watch.pods[0].borrow_mut().sync_state = SyncState::Current;
        let mut is_healthy_after = |script: &mut Script, time| {
            watch.update(script.now);
            script.wait(time);
            watch.table.judge("a", script.now) == Some(Ok(()))
        };
        script.open();
        assert!(is_healthy_after(&mut script, seconds(5)));
        gap(&mut script);
        assert!(is_healthy_after(&mut script, Duration::from_millis(500)));
        if script.reflector.due.is_none() {
            assert!(is_healthy_after(&mut script, seconds(50)));
            script.send(&page("a", "")).unwrap();
            script.end(Ok(()));
        }
        script.open();
        script.wait(PROBATION);
        assert!(is_healthy_after(&mut script, Duration::from_millis(2900)));
        assert!(!is_healthy_after(&mut script, Duration::from_millis(200)));
    }
}
