use serde_json::json;

use super::*;
use crate::cluster::status::ApiStatus;
use crate::objects::json::ObjectText;

/// A writer, and a Node that takes its patches.
pub struct Script {
    writer: NodeWriter,
    node: Value,
    start: Instant,
    now: Instant,
    events: Vec<String>,
}

fn taint(key: &str, effect: &str) -> Value {
    json!({"key": key, "effect": effect})
}

fn failing(reason: &str) -> Health {
    Health::Failing(reason.into())
}

impl Script {
    fn new(condition_type: Option<&str>, removed: Option<&str>, taints: &[Value]) -> Self {
        let (now, removed) = (Instant::now(), removed.and_then(Taint::parse));
        let condition = condition_type.map(|name| ConditionRules {
            r#type: name.into(),
            grace: Duration::ZERO,
        });
        let mut writer = NodeWriter::new("n1".into(), condition, removed, 7, now);
        writer.set_recent(now + Duration::from_secs(86_400), now);
        Self {
            writer,
            node: json!({"metadata": {"uid": "u"}, "spec": {"taints": taints}, "status": {}}),
            start: now,
            now,
            events: Vec::new(),
        }
    }

    /// For the simulation of a whole node.
    pub fn with_taint(now: Instant) -> Self {
        let mut script = Self::new(Some("Ok"), Some("a"), &[taint("a", "NoSchedule")]);
        script.writer.recent_until = now;
        script
    }

    /// Lets the writer see the checks and make one request. Says whether that lifted the taint.
    pub fn follow(&mut self, engine: &mut Engine, now: Instant) -> bool {
        self.now = now;
        self.writer.follow_checks(engine, false, now);
        let was_tainted = self.is_tainted();
        if let Some(request) = self.writer.poll_request(now) {
            self.answer(&request);
        }
        was_tainted && !self.is_tainted()
    }

    pub fn is_tainted(&self) -> bool {
        self.node["spec"]["taints"] != json!([])
    }

    fn ask(&mut self) -> ApiRequest {
        self.try_ask().unwrap()
    }

    fn try_ask(&mut self) -> Option<ApiRequest> {
        self.now = self.now.max(self.writer.deadline(self.now).unwrap());
        self.writer.date = SystemTime::UNIX_EPOCH + (self.now - self.start);
        self.writer.poll_request(self.now)
    }

    fn refuse(&mut self, code: u16, retry_after: Option<Duration>) {
        let error = Error::Refused(ApiStatus::of_response(code, b""), retry_after);
        self.writer.handle_response(Err(error), self.now);
    }

    /// Says whether the patch, if any, applies.
    fn apply(&mut self, request: &ApiRequest) -> bool {
        let Some((_, patch)) = &request.body else {
            return true;
        };
        let (patch, mut node) = (patch.parse::<Value>().unwrap(), self.node.clone());
        if request.target.ends_with("/status") {
            node["status"] = patch["status"].clone();
        }
        for step in patch.as_array().into_iter().flatten() {
            let path = step["path"].as_str().unwrap();
            if step["op"] == "remove" {
                let index = path.strip_prefix("/spec/taints/").unwrap().parse().unwrap();
                node["spec"]["taints"].as_array_mut().unwrap().remove(index);
            } else if node.pointer(path) != Some(&step["value"]) {
                return false;
            }
        }
        self.node = node;
        true
    }

    fn answer(&mut self, request: &ApiRequest) {
        if !self.apply(request) {
            return self.refuse(422, None);
        }
        (self.writer).handle_response(Ok(self.node.to_string().into()), self.now);
        (self.events).extend(self.writer.events.drain(..).map(|event| event.note.into()));
    }

    /// Serves it for so many seconds. Returns the number of patches.
    fn run(&mut self, health: Health, seconds: u64) -> usize {
        self.writer.set_health(health, self.now);
        let (end, mut patches) = (self.now + Duration::from_secs(seconds), 0);
        self.writer.explain_taint(self.now);
        while self.writer.deadline(self.now).is_some_and(|due| due <= end) {
            if let Some(request) = self.try_ask() {
                patches += usize::from(request.body.is_some());
                self.answer(&request);
            }
        }
        (self.events).extend(self.writer.events.drain(..).map(|event| event.note.into()));
        self.now = end;
        patches
    }

    /// Another writer sets the taints, and the watch shows that.
    fn set_taints(&mut self, taints: &[Value]) {
        self.node["spec"]["taints"] = taints.into();
        let text = self.node.to_string();
        let node = OwnNode::read(ObjectText::Bare(text.as_bytes())).unwrap();
        self.writer.handle_watched(Watched::Node(&node));
    }

    fn condition(&self, field: &str) -> &str {
        self.node["status"]["conditions"][0][field]
            .as_str()
            .unwrap()
    }
}

#[test]
fn the_condition_is_written_at_each_change_and_at_a_slow_heartbeat() {
    let mut script = Script::new(Some("PluginsReady"), None, &[]);
    assert_eq!(script.run(failing("gpu0: refused"), 299), 1);
    assert_eq!(script.run(failing("gpu1: refused"), 1), 1);
    assert_eq!(
        script.condition("lastTransitionTime"),
        "1970-01-01T00:00:00Z"
    );
    let heartbeats = script.run(Health::Passing, 36_000) - 1;
    assert!((70..90).contains(&heartbeats), "{heartbeats}");
    assert_eq!(
        script.condition("lastTransitionTime"),
        "1970-01-01T00:05:00Z"
    );
    assert!(script.condition("lastHeartbeatTime") > "1970-01-01T09:55");
    assert_eq!(
        script.events,
        [
            "PluginsReady is False: gpu0: refused",
            "PluginsReady is False: gpu1: refused",
            "PluginsReady is True: no check fails"
        ]
    );
}

#[test]
fn neither_flapping_nor_a_running_count_floods_the_server() {
    let mut script = Script::new(Some("PluginsReady"), None, &[]);
    let counting = |second| script.run(failing(&format!("busy for {second}s")), 1);
    assert_eq!((0..290).map(counting).sum::<usize>(), 1);
    let flap = |_| script.run(Health::Passing, 1) + script.run(failing("down"), 1);
    assert!((0..300).map(flap).sum::<usize>() <= 66);
    script.run(Health::Passing, 10);
    assert_eq!(script.condition("status"), "True");
}

#[test]
fn missing_evidence_neither_gives_true_nor_takes_it_away_nor_lifts_the_taint() {
    let mut script = Script::new(Some("Ok"), Some("a"), &[taint("a", "NoSchedule")]);
    let unknown = || Health::Unknown("no answer".into());
    script.run(unknown(), 3600);
    assert_eq!(script.condition("status"), "Unknown");
    assert!(script.writer.obstacle().is_some());
    assert_eq!(script.node["spec"]["taints"][0]["key"], "a");
    script.run(Health::Passing, 1);
    script.run(unknown(), 3600);
    assert_eq!(script.condition("status"), "True");
}

#[test]
fn a_restart_is_no_transition() {
    let mut first = Script::new(Some("Ok"), None, &[]);
    first.run(Health::Passing, 1);
    let mut second = Script::new(Some("Ok"), None, &[]);
    (second.node, second.now) = (first.node, second.now + Duration::from_secs(60));
    assert_eq!(second.run(Health::Passing, 1), 1);
    assert_eq!(
        second.condition("lastTransitionTime"),
        "1970-01-01T00:00:00Z"
    );
    assert!(second.events.is_empty());
}

#[test]
fn a_write_whose_answer_is_lost_still_has_its_event() {
    let mut script = Script::new(Some("Ok"), None, &[]);
    script.run(Health::Passing, 1);
    script.writer.set_health(failing("down"), script.now);
    let request = script.ask();
    script.apply(&request);
    script.refuse(504, None);
    script.run(failing("down"), 60);
    assert_eq!(script.events[1..], ["Ok is False: down"]);
}

#[test]
fn only_that_taint_goes_whatever_others_write_meanwhile() {
    let pool = [
        ("a", "NoSchedule"),
        ("a", "NoExecute"),
        ("b", "NoSchedule"),
        ("c", "NoExecute"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..500 {
        let mut draw = || {
            let mut taints = pool.map(|(key, effect)| taint(key, effect)).to_vec();
            random.shuffle(&mut taints);
            taints.split_off(random.usize(..3))
        };
        let removed = ["a", "a:NoExecute"][round % 2];
        let mut script = Script::new(None, Some(removed), &draw());
        script.writer.set_health(Health::Passing, script.now);
        let read = script.ask();
        script.answer(&read);
        if script.writer.obstacle().is_none() {
            continue;
        }
        let (patch, mut others) = (script.ask(), draw());
        script.node["spec"]["taints"] = others.clone().into();
        script.answer(&patch);
        script.run(Health::Passing, 10);
        others.retain(|taint| {
            taint["key"] != "a" || (removed != "a" && taint["effect"] != "NoExecute")
        });
        assert_eq!(script.node["spec"]["taints"], Value::from(others));
        assert_eq!(script.writer.obstacle(), None);
    }
}

#[test]
fn the_taint_stays_if_a_check_fails_between_the_read_and_the_patch() {
    let mut script = Script::new(None, Some("a"), &[taint("a", "NoSchedule")]);
    script.writer.set_health(Health::Passing, script.now);
    let read = script.ask();
    script.writer.set_health(failing("down"), script.now);
    script.answer(&read);
    assert_eq!(script.run(failing("down"), 3600), 0);
}

#[test]
fn only_a_recent_pass_lifts_the_taint() {
    let mut script = Script::new(None, Some("a"), &[taint("a", "NoSchedule")]);
    script
        .writer
        .set_recent(script.now + Duration::from_secs(1), script.now);
    script.writer.set_health(Health::Passing, script.now);
    script.ask();
    script.refuse(503, Some(Duration::from_secs(3)));
    assert_eq!(script.run(Health::Passing, 60), 0);
    assert!(
        script
            .writer
            .set_recent(script.now + Duration::from_secs(1), script.now)
    );
    assert_eq!(script.run(Health::Passing, 0), 1);
    assert_eq!(script.node["spec"]["taints"], json!([]));
}

#[test]
fn a_node_that_is_replaced_starts_afresh() {
    let mut script = Script::new(Some("Ok"), Some("a"), &[taint("a", "NoSchedule")]);
    let mut successor = script.node.clone();
    successor["metadata"]["uid"] = "v".into();
    script.run(Health::Passing, 1);
    script.node = successor;
    script.run(Health::Passing, 600);
    assert_eq!(script.node["spec"]["taints"], json!([]));
    assert_eq!(script.events, ["Ok is True: no check fails"; 2]);
}

#[test]
fn flapping_reads_the_node_once_in_ten_seconds() {
    let (mut script, mut reads) = (Script::new(None, Some("a"), &[]), 0);
    for _ in 0..300 {
        script.writer.set_health(Health::Passing, script.now);
        if let Some(read) = script.writer.poll_request(script.now) {
            script.answer(&read);
            reads += 1;
        }
        script.run(failing("down"), 1);
    }
    assert!((30..=36).contains(&reads), "{reads}");
}

#[test]
fn refusals_are_ridden_out_and_one_write_does_not_hold_up_the_other() {
    let mut script = Script::new(Some("Ok"), Some("a"), &[taint("a", "NoSchedule")]);
    script.writer.set_health(Health::Passing, script.now);
    let mut refusals = 0;
    while script.now < script.start + Duration::from_secs(600) {
        let request = script.ask();
        match request.target.ends_with("/status") {
            true => script.refuse(403, None),
            false => script.answer(&request),
        }
        refusals += usize::from(request.target.ends_with("/status"));
    }
    assert!((10..30).contains(&refusals), "{refusals}");
    assert_eq!(script.node["spec"]["taints"], json!([]));

    let mut script = Script::new(None, Some("a"), &[taint("a", "NoSchedule")]);
    script.writer.set_health(Health::Passing, script.now);
    script.ask();
    script.refuse(429, Some(Duration::from_secs(40)));
    assert!(script.writer.obstacle().unwrap().text().contains("429"));
    assert_eq!(script.run(Health::Passing, 39), 0);
    assert_eq!(script.run(Health::Passing, 1), 1);
}

#[test]
fn a_failure_in_grace_changes_neither_true_nor_false_and_lifts_no_taint() {
    let young = || Health::WithinGrace("g: refused".into());
    let mut script = Script::new(Some("Ok"), Some("a"), &[taint("a", "NoSchedule")]);
    script.run(young(), 30);
    assert!(script.condition("status") == "Unknown" && script.is_tainted());
    script.run(Health::Passing, 30);
    assert_eq!(script.run(young(), 60), 0);
    script.run(failing("h: refused"), 30);
    script.run(young(), 30);
    assert_eq!(script.condition("status"), "False");
}

#[test]
fn a_new_process_learns_the_outage_and_does_not_end_it_for_want_of_evidence() {
    let mut first = Script::new(Some("Ok"), None, &[]);
    first.run(
        failing("g: refused: GetInfo; see its log; a.io/x: no-devices: none"),
        1,
    );
    let mut second = Script::new(Some("Ok"), None, &[]);
    second.node = first.node;
    assert_eq!(second.run(Health::Unknown("not read".into()), 59), 0);
    assert_eq!(
        second.writer.past_outage.as_deref().unwrap(),
        ["g", "a.io/x"]
    );
    second.run(Health::Unknown("not read".into()), 2);
    assert_eq!(second.condition("status"), "Unknown");
}

#[test]
fn a_taint_that_comes_late_is_lifted_within_seconds_and_only_while_the_checks_pass() {
    let mut script = Script::new(None, Some("a"), &[]);
    script.run(Health::Passing, 3600);
    assert!(script.writer.deadline(script.now).is_none());
    script.set_taints(&[taint("a", "NoSchedule")]);
    assert_eq!(script.run(Health::Passing, 0), 1);
    script.run(failing("down"), 1);
    script.set_taints(&[taint("a", "NoSchedule")]);
    assert_eq!(script.run(failing("down"), 3600), 0);
}

#[test]
fn without_the_right_to_watch_it_polls_slowly() {
    let mut script = Script::new(None, Some("a"), &[]);
    script.writer.handle_watched(Watched::Denied);
    script.run(Health::Passing, 1);
    script.node["spec"]["taints"] = json!([taint("a", "NoSchedule")]);
    assert_eq!(script.run(Health::Passing, 28), 0);
    assert_eq!(script.run(Health::Passing, 32), 1);
}

#[test]
fn a_writer_that_keeps_adding_the_taint_is_met_with_back_off_and_one_event() {
    let (mut script, mut patches) = (Script::new(None, Some("a"), &[]), 0);
    for _ in 0..3600 {
        script.set_taints(&[taint("a", "NoSchedule")]);
        patches += script.run(Health::Passing, 1);
    }
    assert!((60..130).contains(&patches), "{patches}");
    assert_eq!(
        script.events,
        ["the taint a stays: another writer keeps adding it"]
    );
}

#[test]
fn a_taint_that_stays_gets_one_event_after_three_minutes() {
    let mut script = Script::new(None, Some("a"), &[]);
    script.run(failing("g: missing"), 3600);
    assert_eq!(script.writer.why_taint_stays(), None);
    script.set_taints(&[taint("a", "NoSchedule")]);
    script.run(failing("g: missing"), 179);
    assert!(script.events.is_empty());
    script.run(failing("g: refused"), 3600);
    assert_eq!(script.events, ["the taint a stays: g: refused"]);
    script.run(Health::Passing, 1);
    assert_eq!(script.writer.why_taint_stays(), None);
}
