//! Reflectors, stores and the agents' table against a model API server, on a fake clock.
//!
//! The model keeps its whole history, so it can say what was true at any time. It drops, expires,
//! delays and refuses at random, and then behaves. `CLUSTER_SCHEDULES` sets the number of seeds, and
//! `CLUSTER_SEED` the first.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{HANDOVER, Reflector};
use crate::agents::{Agent, AgentWatch, ListedNode, State};
use crate::kube::{AnyStore, Object, Query, SyncState};
use crate::objects::selector::Selector;
use crate::simulation::each_seed;
use crate::verdict::{Code, Failure};

const NODES: usize = 3;
const GRACE: Duration = Duration::from_secs(20);
/// The most that the model takes to pass on a change, or to say that it cannot.
const LATENCY: Duration = Duration::from_millis(50);
const STORM: Duration = Duration::from_secs(400);
/// A list that hangs, the longest back-off twice over, and some to spare.
const CALM: Duration = Duration::from_secs(450);

/// By node: its UID, or whether its pod is Ready.
type Snapshot = [Option<u32>; NODES];

#[derive(Clone, Copy)]
enum Kind {
    Pod,
    Node,
}

/// One resource: the truth, and the reflector that follows it.
struct Resource {
    kind: Kind,
    /// Version `n` is entry `n - 1`, with the time from which it held.
    history: Vec<(Instant, Snapshot)>,
    /// Watches from before this version have expired.
    compacted: usize,
    reflector: Reflector,
    /// What is on its way to the reflector, in order.
    wire: VecDeque<(Instant, Delivery)>,
    is_watched: bool,
    requests: usize,
}

enum Delivery {
    Head(u16),
    Body(String),
    End(Result<(), Failure>),
}

struct World {
    random: Rng,
    now: Instant,
    calm_from: Instant,
    /// Until then, nothing listens.
    outage_until: Instant,
    uids: u32,
}

impl World {
    fn is_unlucky(&mut self, one_in: u32) -> bool {
        self.now < self.calm_from && self.random.u32(..one_in) == 0
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_micros(self.random.u64(1..=most.as_micros() as u64))
    }
}

fn cut(code: Code) -> Delivery {
    Delivery::End(Err(Failure::new(code, "cut")))
}

fn error_event(code: u16) -> Delivery {
    Delivery::Body(format!(r#"{{"type":"ERROR","object":{{"code":{code}}}}}"#))
}

impl Resource {
    fn object(&self, node: usize, value: u32, version: usize) -> String {
        let name = format!(r#""name":"n{node}","resourceVersion":"{version}""#);
        let ready = ["False", "True"][value as usize % 2];
        match self.kind {
            Kind::Node => format!(r#"{{"metadata":{{{name},"uid":"{value}"}}}}"#),
            _ => format!(
                r#"{{"metadata":{{{name}}},"spec":{{"nodeName":"n{node}"}},"status":{{"conditions":[{{"type":"Ready","status":"{ready}"}}]}}}}"#
            ),
        }
    }

    /// The event that made this version.
    fn event(&self, version: usize) -> Delivery {
        let (old, new) = (self.history[version - 2].1, self.history[version - 1].1);
        let node = (0..NODES).find(|node| old[*node] != new[*node]).unwrap();
        let (kind, value) = match (old[node], new[node]) {
            (None, value) => ("ADDED", value),
            (value, None) => ("DELETED", value),
            (_, value) => ("MODIFIED", value),
        };
        let object = self.object(node, value.unwrap(), version);
        Delivery::Body(format!(r#"{{"type":"{kind}","object":{object}}}"#))
    }

    fn truth(&self) -> Snapshot {
        self.history.last().unwrap().1
    }

    fn send(&mut self, time: Instant, delivery: Delivery) {
        let last = self.wire.back().map_or(time, |(last, _)| *last);
        self.wire.push_back((time.max(last), delivery));
    }

    fn change(&mut self, world: &mut World) {
        let (mut snapshot, node) = (self.truth(), world.random.usize(..NODES));
        world.uids += 1;
        snapshot[node] = match (self.kind, snapshot[node]) {
            (Kind::Node, None) => Some(world.uids),
            (Kind::Node, Some(_)) => None,
            (_, Some(ready)) => Some(1 - ready).filter(|_| world.random.bool()),
            (_, None) => Some(world.random.u32(..2)),
        };
        self.history.push((world.now, snapshot));
        if self.is_watched {
            let time = world.now + world.up_to(LATENCY);
            self.send(time, self.event(self.history.len()));
        }
    }

    fn end_watch(&mut self, world: &mut World) {
        if std::mem::take(&mut self.is_watched) {
            let time = world.now + world.up_to(LATENCY);
            match world.random.u8(..6) {
                0 => self.send(time, error_event(410)),
                1 => self.send(time, error_event(500)),
                2 => self.send(time, Delivery::Body(r#"{"type":"ADDED","obj"#.into())),
                3 => return self.send(time, cut(Code::Protocol)),
                _ => {}
            }
            self.send(time, Delivery::End(Ok(())));
        }
    }

    fn serve(&mut self, target: &str, world: &mut World) {
        self.requests += 1;
        let parameter = |name: &str| {
            let mut pairs = target.split(['?', '&']);
            pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let delay = match world.is_unlucky(6) {
            true => Duration::from_secs(50),
            false => LATENCY,
        };
        let time = world.now + world.up_to(delay);
        if world.now < world.outage_until {
            return self.send(time, cut(Code::Refused));
        }
        if world.is_unlucky(8) {
            let status = world.random.choice([401, 403, 410, 429, 500, 503]).unwrap();
            self.send(time, Delivery::Head(status));
            return self.send(time, Delivery::End(Ok(())));
        }
        self.send(time, Delivery::Head(200));
        let time = time + world.up_to(LATENCY);
        if parameter("watch").is_none() {
            return self.serve_page(parameter("continue"), time, world);
        }
        let version: usize = parameter("resourceVersion").unwrap().parse().unwrap();
        if version < self.compacted {
            self.send(time, error_event(410));
            return self.send(time, Delivery::End(Ok(())));
        }
        for version in version + 1..=self.history.len() {
            self.send(time, self.event(version));
        }
        self.is_watched = true;
    }

    /// A token is the list's version, the next node, and a count that some bad lists run up.
    fn serve_page(&mut self, token: Option<&str>, time: Instant, world: &mut World) {
        let numbers = token.into_iter().flat_map(|token| token.split('.'));
        let numbers: Vec<usize> = numbers.map(|number| number.parse().unwrap()).collect();
        let (version, first, stall) = match numbers[..] {
            [version, first, stall] => (version, first, stall),
            _ if world.is_unlucky(8) => (self.history.len(), 0, world.random.usize(1..=3)),
            _ => (self.history.len(), 0, 0),
        };
        let (end, stall, pause) = match stall {
            0 => (world.random.usize(first + 1..=NODES), 0, Duration::ZERO),
            // Round and round, or on and on.
            1 | 2 => (first, 3 - stall, Duration::ZERO),
            _ => (first, stall + 1, Duration::from_secs(20)),
        };
        let snapshot = self.history[version - 1].1;
        let items = (first..end).filter_map(|node| Some(self.object(node, snapshot[node]?, 1)));
        let items = items.collect::<Vec<_>>().join(",");
        let next = match end {
            NODES => String::new(),
            _ => format!("{version}.{end}.{stall}"),
        };
        let mut page = format!(
            r#"{{"metadata":{{"resourceVersion":"{version}","continue":"{next}"}},"items":[{items}]}}"#
        );
        let tail = page.split_off(world.random.usize(..page.len()));
        self.send(time, Delivery::Body(page));
        if world.is_unlucky(10) {
            let ending = world.random.bool().then(|| cut(Code::Protocol));
            return self.send(time, ending.unwrap_or(Delivery::End(Ok(()))));
        }
        self.send(time + pause, Delivery::Body(tail));
        self.send(time, Delivery::End(Ok(())));
    }

    /// As the feed that carries a reflector's requests does.
    fn advance(&mut self, store: &mut AnyStore, world: &mut World) {
        let now = world.now;
        if let Some(request) = self.reflector.poll_request(store, now) {
            assert!(
                self.wire.is_empty() && !self.is_watched,
                "two requests at once"
            );
            self.serve(&request.target, world);
        }
        let mut ending = None;
        if self.wire.front().is_some_and(|(time, _)| *time <= now) {
            match self.wire.pop_front().unwrap().1 {
                Delivery::Head(status) => self.reflector.handle_head(status, None, now),
                Delivery::Body(text) => {
                    let outcome = self.reflector.handle_body(text.as_bytes(), store, now);
                    ending = outcome.err().map(Err);
                }
                Delivery::End(verdict) => ending = Some(verdict),
            }
        }
        let ending = ending.or_else(|| self.reflector.handle_time(store, now).err().map(Err));
        if let Some(ending) = ending {
            self.wire.clear();
            self.is_watched = false;
            (self.reflector).handle_end(ending, &str::to_owned, store, now);
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let next = self.wire.front().map(|(time, _)| *time);
        crate::sys::earliest([next, self.reflector.deadline()])
    }

    /// The version that the store holds: the newest that it can be.
    fn held(&self, watch: &AgentWatch) -> Option<usize> {
        let node_of = |key: &str| usize::from(key.as_bytes()[key.len() - 1] - b'0');
        let (mut is_ready, mut listed) = ([None; NODES], [const { None }; NODES]);
        for (key, pod) in watch.pods[0].borrow().objects() {
            is_ready[node_of(key)] = Some(u32::from(pod.is_ready));
        }
        for (key, node) in watch.nodes.as_ref().unwrap().borrow().objects() {
            listed[node_of(key)] = Some(node.clone());
        }
        let trim = |uid| {
            let json = serde_json::from_str(&self.object(0, uid, 1)).unwrap();
            ListedNode::trim(json, &Query::default()).unwrap()
        };
        let index = self
            .history
            .iter()
            .rposition(|(_, snapshot)| match self.kind {
                Kind::Pod => *snapshot == is_ready,
                Kind::Node => snapshot.map(|uid| uid.map(trim)) == listed,
            });
        index.map(|index| index + 1)
    }
}

/// What the table should say of one node, by a stopwatch that runs only while all is current.
#[derive(Clone, Copy, Default)]
struct Expected {
    uid: Option<u32>,
    state: State,
    unready_for: Duration,
}

fn run(seed: u64) -> (Duration, Duration) {
    let start = Instant::now();
    let mut world = World {
        random: Rng::with_seed(seed),
        now: start,
        calm_from: start + STORM,
        outage_until: start,
        uids: 0,
    };
    let kinds = [Kind::Pod, Kind::Node];
    let mut resources = kinds.map(|kind| Resource {
        kind,
        history: vec![(start, Snapshot::default())],
        compacted: 0,
        reflector: Reflector::new(world.random.u64(..), start),
        wire: VecDeque::new(),
        is_watched: false,
        requests: 0,
    });
    let agent = Agent {
        name: "cni".into(),
        selector: Selector::default(),
        grace: GRACE,
    };
    let mut watch = AgentWatch::of_cluster(vec![agent], Selector::default());
    let stores = watch.stores();
    let mut expected = [Expected::default(); NODES];
    let (mut next_incident, end) = (start, start + STORM + CALM);
    let (mut versions, mut time_current) = ([1; 2], Duration::ZERO);

    let mut steps = 0..20_000;

    while world.now < end {
        assert!(steps.next().is_some(), "time stands still");
        let deadlines = resources.iter().filter_map(Resource::deadline);
        let next = deadlines.fold(next_incident.min(end), Instant::min);
        assert!(next >= world.now, "a deadline was missed");
        let elapsed = next - std::mem::replace(&mut world.now, next);
        let now = world.now;

        // What held from the last step until now.
        for ((resource, store), version) in resources.iter().zip(&stores).zip(versions) {
            let outdated = resource.history.get(version).map(|(time, _)| now - *time);
            assert!(
                store.borrow().sync_state != SyncState::Current
                    || outdated <= Some(HANDOVER + LATENCY * 3),
                "current at {:?}, but out of date for {outdated:?}",
                now - start
            );
        }
        if stores
            .iter()
            .all(|store| store.borrow().sync_state == SyncState::Current)
        {
            time_current += elapsed;
            expected
                .iter_mut()
                .for_each(|node| node.unready_for += elapsed);
        }

        if now >= next_incident && now < end {
            next_incident = match now < world.calm_from {
                true => now + world.up_to(Duration::from_secs(6)),
                false => end,
            };
            let resource = &mut resources[world.random.usize(..2)];
            match world.random.u8(..20) {
                0 => {
                    world.outage_until = now + world.up_to(Duration::from_secs(30));
                    resources
                        .iter_mut()
                        .for_each(|each| each.end_watch(&mut world));
                }
                1 | 2 => resource.compacted = resource.history.len(),
                3..=5 => resource.end_watch(&mut world),
                _ => resource.change(&mut world),
            }
        }
        for (index, resource) in resources.iter_mut().enumerate() {
            resource.advance(&mut *stores[index].borrow_mut(), &mut world);
            let version = resource.held(&watch);
            versions[index] = version.unwrap_or_else(|| panic!("a state that never was"));
        }
        watch.update(now);
        if !stores.iter().all(|store| store.borrow().has_listed) {
            continue;
        }
        let [pods, nodes] = [0, 1].map(|index| resources[index].history[versions[index] - 1].1);
        for (node, expected) in expected.iter_mut().enumerate() {
            let state = pods[node].map_or(State::NotFound, |ready| {
                [State::NotReady, State::Ready][ready as usize]
            });
            if expected.uid != nodes[node] || expected.state == State::Ready {
                expected.unready_for = Duration::ZERO;
            }
            (expected.uid, expected.state) = (nodes[node], state);
            let is_healthy = state == State::Ready || expected.unready_for < GRACE;
            let name = ["n0", "n1", "n2"][node];
            let entry = watch.table.entries(name, now).next();
            assert_eq!(
                entry.map(|entry| (entry.state, entry.is_healthy)),
                nodes[node].map(|_| (state, is_healthy)),
                "{name} at {:?}",
                now - start
            );
        }
    }
    for ((resource, store), version) in resources.iter().zip(&stores).zip(versions) {
        assert_eq!(store.borrow().sync_state, SyncState::Current, "no recovery");
        assert_eq!(version, resource.history.len());
        assert!(resource.requests < 300, "it spins");
    }
    (time_current, end - start)
}

#[test]
fn state_is_current_only_while_it_is_true_and_graces_run_only_then() {
    let (mut current, mut total) = (Duration::ZERO, Duration::ZERO);
    let schedules = each_seed("CLUSTER", 400, &mut |seed| {
        let times = run(seed);
        (current, total) = (current + times.0, total + times.1);
    });
    // Else the schedules would try only one side of the rule.
    assert!(
        schedules < 100 || (current > total / 3 && current < total * 9 / 10),
        "{current:?} of {total:?}"
    );
}
