//! The resources that have had a healthy device here, and whether each is still meant to have one.
//!
//! Nothing ties a resource to a socket or a pod. So when a device plugin's socket goes, any resource
//! that loses its devices may have been withdrawn on purpose, as MIG and time-slicing do. The
//! kubelet then decides: it drops the capacity of a resource whose plugin has gone, and keeps that
//! of a live plugin whose devices are unhealthy.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::expected::{Expectation, Expected, Inventory, Standing, SubjectKind};
use super::sockets::Sockets;
use crate::check::plugin::devices::RECOUNTING;
use crate::engine::Streak;
use crate::resource::Resource;
use crate::verdict::Verdict;

/// The kubelet keeps a resource's capacity for five minutes after its plugin has gone.
pub const CAPACITY_KEPT: Duration = Duration::from_secs(360);
const RESOURCE_LIMIT: usize = 1024;

#[derive(Default)]
pub struct Resources {
    pub known: Vec<KnownResource>,
    /// The rest of those with capacity: none of their devices has been healthy, or no plugin serves them.
    others: Vec<Rc<str>>,
}

pub struct KnownResource {
    pub name: Rc<str>,
    /// Its plugin has a socket in the registry, and not in `device-plugins`.
    pub is_in_registry: bool,
    pub capacity: u64,
    /// It has been healthy for longer than one update of the Node. KubeVirt offers every device as
    /// healthy for a moment, and only then looks for it.
    pub is_proven: bool,
    /// The time without a capacity.
    dropped: Streak,
    /// The time without a healthy device.
    pub outage: Streak,
    /// When this process learnt of it. Its plugin's socket may have gone just before, unseen.
    learnt: Instant,
    last_healthy: Instant,
    /// A device plugin's socket has gone since about the time that the devices did.
    pub may_be_withdrawn: bool,
    /// A plugin has removed its own socket since then, as one that is stopped in order does.
    pub was_unlinked: bool,
    /// It was failing before anything excused it, so it fails until the kubelet has dropped it.
    pub keeps_failing: bool,
    /// The removed workloads that could have owned it.
    pub excused_by: Vec<String>,
    standing: Standing,
}

impl Resources {
    /// `has_owner` says whether some pod on this node could serve a resource.
    pub fn update(
        &mut self,
        listed: &[Resource],
        sockets: &Sockets,
        has_owner: &dyn Fn(&KnownResource) -> bool,
        now: Instant,
    ) {
        self.others.clear();
        for resource in listed.iter().filter(|resource| resource.capacity > 0) {
            let name = Rc::clone(&resource.name);
            if self.known.iter().any(|known| known.name == name) {
                continue;
            }
            if resource.healthy > 0
                && sockets.could_serve(&name)
                && self.known.len() < RESOURCE_LIMIT
            {
                self.known.push(KnownResource::new(name, now));
            } else {
                self.others.push(name);
            }
        }
        self.known.retain_mut(|known| {
            let has_owner = has_owner(known);
            let is_kept = known.update(listed, sockets, has_owner, now);
            if !is_kept && known.capacity > 0 {
                self.others.push(Rc::clone(&known.name));
            }
            is_kept
        });
    }

    /// `of_owners` gives what holds for any resource of the same pods. For a resource that has never
    /// had a healthy device it is given `None`.
    pub fn expectations(
        &self,
        of_owners: &dyn Fn(Option<&KnownResource>) -> Expectation,
        now: Instant,
    ) -> Vec<Rc<Expectation>> {
        let mut all = Vec::new();
        let others = self.others.iter().map(|name| (name, None));
        for (name, known) in others.chain(self.known.iter().map(|known| (&known.name, Some(known))))
        {
            let mut expectation = of_owners(known);
            (expectation.name, expectation.kind) = (Rc::clone(name), SubjectKind::Resource);
            if let Some(known) = known {
                expectation.has_had_devices = true;
                if known.standing != Standing::Due {
                    expectation.standing = known.standing.clone();
                }
                expectation.gone_for = known.dropped.length(now).unwrap_or_default();
            }
            all.push(Rc::new(expectation));
        }
        all
    }
}

/// The inventory of a process that has no API server, and so knows only of resources.
impl Inventory for Resources {
    fn expect(&mut self, sockets: &Sockets, counts: Option<&[Resource]>, now: Instant) -> Expected {
        if let Some(counts) = counts {
            self.update(counts, sockets, &|_| false, now);
        }
        let of_owners = |_: Option<&KnownResource>| Expectation {
            advice: CURE_BY_RESTART.into(),
            ..Expectation::default()
        };
        Expected {
            named: self.expectations(&of_owners, now),
            ..Expected::default()
        }
    }
}

pub const CURE_BY_RESTART: &str = "; if it was taken away on purpose, restart plugprobe";

impl KnownResource {
    pub fn new(name: Rc<str>, now: Instant) -> Self {
        Self {
            name,
            is_in_registry: false,
            capacity: 0,
            is_proven: false,
            dropped: Streak::default(),
            outage: Streak::default(),
            learnt: now,
            last_healthy: now,
            may_be_withdrawn: false,
            was_unlinked: false,
            keeps_failing: false,
            excused_by: Vec::new(),
            standing: Standing::Due,
        }
    }

    /// Something that could excuse the outage has happened at `time`. It does not excuse an older one.
    pub fn note_excuse(&mut self, time: Instant) {
        self.keeps_failing |=
            self.standing == Standing::Due && self.outage.length(time) > Some(RECOUNTING);
    }

    /// Says whether the resource is still to be remembered.
    fn update(
        &mut self,
        listed: &[Resource],
        sockets: &Sockets,
        has_owner: bool,
        now: Instant,
    ) -> bool {
        let found = listed.iter().find(|resource| resource.name == self.name);
        let is_healthy = found.is_some_and(|found| found.healthy > 0);
        self.capacity = found.map_or(0, |found| found.capacity);
        self.outage.observe(!is_healthy, now);
        self.dropped.observe(self.capacity == 0, now);
        self.is_proven |= is_healthy && now >= self.learnt + RECOUNTING / 2;
        if !self.is_proven && !is_healthy && self.capacity > 0 && sockets.could_serve(&self.name) {
            return false;
        }
        if is_healthy {
            (self.may_be_withdrawn, self.was_unlinked, self.keeps_failing) = (false, false, false);
            self.last_healthy = now;
            self.is_in_registry |= sockets.iter().any(|socket| socket.name == self.name);
        } else {
            let last_healthy = self.last_healthy;
            let goes_with_outage =
                |time: Option<Instant>| time.is_some_and(|time| time + RECOUNTING >= last_healthy);
            self.was_unlinked |= goes_with_outage(sockets.device_plugin_unlinked);
            let unseen_loss = Some(self.learnt).filter(|_| !self.keeps_failing);
            if !self.may_be_withdrawn
                && goes_with_outage(sockets.device_plugin_lost.max(unseen_loss))
            {
                self.may_be_withdrawn = true;
                self.note_excuse(now);
            }
        }
        let has_sibling = listed
            .iter()
            .any(|other| other.healthy > 0 && domain(&other.name) == domain(&self.name));
        let is_withdrawn =
            self.may_be_withdrawn && (has_sibling || (self.was_unlinked && !has_owner));
        // A kubelet that starts drops every capacity too, until the plugin registers again.
        if is_withdrawn
            && self.excused_by.is_empty()
            && self.dropped.length(now) >= Some(CAPACITY_KEPT)
        {
            return false;
        }
        let is_undecided = self.capacity == 0 || self.outage.is_within(CAPACITY_KEPT, now);
        self.standing = if self.keeps_failing && (self.capacity > 0 || self.excused_by.is_empty()) {
            Standing::Due
        } else if !self.excused_by.is_empty() {
            Standing::Removed
        } else if is_withdrawn && is_undecided {
            Standing::Known(Verdict::unchecked("its plugin seems to have withdrawn it"))
        } else {
            Standing::Due
        };
        true
    }
}

fn domain(resource: &str) -> Option<&str> {
    resource.split('/').next()
}
