//! How much clients may hold, and who gives way when that is reached. Pure.

use std::time::{Duration, Instant};

pub use crate::transport::http_server::PATIENCE;

pub const CONNECTIONS: usize = 256;
/// Never closed for want of descriptors.
pub const ALWAYS_KEPT: usize = 2;
pub const STREAMS: usize = 1024;
pub const STREAMS_PER_CONNECTION: usize = 100;
/// Streams that stay open: Watch and reflection. The rest is always left for Checks.
pub const WATCHERS: usize = 768;
pub const WATCHERS_PER_CONNECTION: usize = 90;
pub const REQUEST_MESSAGE: usize = 4 * 1024;
/// The sum of the connections' weights. The other limits multiply to far more than 12 MiB.
const MEMORY: usize = 8 * 1024 * 1024;
/// A connection that has just come may still be asking, or reading its answer. It does not count
/// as idle, unless a quarter of all are such.
const NEWCOMER_AGE: Duration = Duration::from_secs(1);
/// Even then it keeps its place for this long for each connection there is: 150 ms when there are
/// 256. That is time to ask, and a full backlog still clears within the kubelet's second.
const NEWCOMER_HOLD: Duration = Duration::from_micros(600);

/// What one connection holds.
#[derive(Clone, Copy)]
pub struct Load {
    pub streams: usize,
    pub watchers: usize,
    /// Whether it waits for a verdict, or for the rest of a page.
    pub is_asking: bool,
    /// An estimate of its memory in bytes, from above.
    pub weight: usize,
    came: Instant,
    /// When it came, or last made a request. Pings do not count.
    pub last_request: Instant,
}

impl Load {
    pub fn note_request(&mut self, now: Instant) {
        self.last_request = now;
    }

    pub fn new(now: Instant) -> Self {
        Self {
            streams: 0,
            watchers: 0,
            is_asking: false,
            weight: 0,
            came: now,
            last_request: now,
        }
    }
}

/// What is left of the limits that all connections share.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub streams: usize,
    pub watchers: usize,
}

impl Capacity {
    pub fn left_by<'a>(loads: impl Iterator<Item = &'a Load>) -> Self {
        loads.fold(
            Self {
                streams: STREAMS,
                watchers: WATCHERS,
            },
            |room, load| Self {
                streams: room.streams.saturating_sub(load.streams),
                watchers: room.watchers.saturating_sub(load.watchers),
            },
        )
    }
}

#[derive(Debug, PartialEq)]
pub enum Eviction {
    Close(usize),
    /// Leave the new one in the backlog until then.
    Wait(Instant),
}

/// The connection to close for a new one: the longest idle, else a watcher's, else any.
pub fn choose_eviction<'a>(
    loads: impl Iterator<Item = &'a Load> + Clone,
    now: Instant,
) -> Option<Eviction> {
    let is_idle = |load: &Load| !load.is_asking && load.watchers == 0;
    let is_newcomer = |load: &Load| is_idle(load) && now < load.came + NEWCOMER_AGE;
    let count = loads.clone().count();
    let is_crowd = loads.clone().filter(|load| is_newcomer(load)).count() > count / 4 + 1;
    let claim = |load: &Load| match () {
        () if is_idle(load) && !is_newcomer(load) => 0,
        () if is_newcomer(load) && is_crowd => 1,
        () if load.watchers > 0 => 2,
        () => 3,
    };
    let (index, load) = loads
        .enumerate()
        .min_by_key(|(_, load)| (claim(load), load.last_request))?;
    let held_until = load.came + NEWCOMER_HOLD * count as u32;
    Some(if is_newcomer(load) && now < held_until {
        Eviction::Wait(held_until)
    } else {
        Eviction::Close(index)
    })
}

/// The connection that loses a stream, since another's first stream was let in over the limit.
pub fn over_streams<'a>(loads: impl Iterator<Item = &'a Load> + Clone) -> Option<usize> {
    largest_if_over(loads.map(|load| load.streams), STREAMS)
}

pub fn over_memory<'a>(loads: impl Iterator<Item = &'a Load> + Clone) -> Option<usize> {
    largest_if_over(loads.map(|load| load.weight), MEMORY)
}

fn largest_if_over(shares: impl Iterator<Item = usize> + Clone, limit: usize) -> Option<usize> {
    if shares.clone().sum::<usize>() <= limit {
        return None;
    }
    shares
        .enumerate()
        .max_by_key(|(_, share)| *share)
        .map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_idle_give_way_first_and_a_newcomer_gets_to_ask() {
        let start = Instant::now();
        let now = start + Duration::from_secs(10);
        let asking = Load {
            is_asking: true,
            ..Load::new(start)
        };
        let watching = Load {
            watchers: 1,
            ..Load::new(start)
        };
        let (idle, newcomer) = (Load::new(start + Duration::from_secs(5)), Load::new(now));
        assert_eq!(
            choose_eviction([asking, watching, idle, newcomer].iter(), now),
            Some(Eviction::Close(2))
        );
        assert_eq!(
            choose_eviction([asking, watching, newcomer].iter(), now),
            Some(Eviction::Close(1))
        );
        assert_eq!(
            choose_eviction([newcomer, asking].iter(), now),
            Some(Eviction::Close(1))
        );
        let mut half_asked = newcomer;
        half_asked.note_request(now);
        assert_eq!(
            choose_eviction([half_asked, watching].iter(), now),
            Some(Eviction::Close(1))
        );
        let crowd = [vec![watching], vec![newcomer; 9]].concat();
        let held_until = now + NEWCOMER_HOLD * 10;
        assert_eq!(
            choose_eviction(crowd.iter(), now),
            Some(Eviction::Wait(held_until))
        );
        assert_eq!(
            choose_eviction(crowd.iter(), held_until),
            Some(Eviction::Close(1))
        );
    }

    #[test]
    fn the_heaviest_pays_for_memory() {
        let weighing = |weight| Load {
            weight,
            ..Load::new(Instant::now())
        };
        assert_eq!(
            over_memory([weighing(1), weighing(MEMORY - 1)].iter()),
            None
        );
        assert_eq!(
            over_memory([weighing(2), weighing(MEMORY - 1)].iter()),
            Some(1)
        );
    }
}
