//! Whether the kubelet's connection is among those that the socket table shows for one socket.
//!
//! The table does not say whose a connection is. Every plugprobe labels its own, but the table is
//! not read in an instant, so it can show a probe's connection without its label. A connection
//! therefore counts as the kubelet's only once two readings have shown it.

use std::time::{Duration, Instant};

use crate::sys::socket_table::SocketTable;

/// Readings that are closer than this may both catch one probe in mid-call, so they are not
/// compared.
pub const READING_GAP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Presence {
    Present,
    Absent,
    /// There are connections, but they may all be probes'.
    #[default]
    Unclear,
}

/// The reading that the next one is compared with, and what the readings have shown.
#[derive(Default)]
pub struct Readings {
    pub presence: Presence,
    baseline: Option<Sample>,
}

struct Sample {
    time: Instant,
    service: Rows,
    /// Of a DRA plugin's registration socket.
    registration: Rows,
}

/// Sorted inodes, for one listener.
#[derive(Default)]
struct Rows {
    connections: Vec<u32>,
    /// One for each of those connections that a plugprobe has made.
    labels: Vec<u32>,
}

impl Readings {
    /// The paths are those that the plugin bound its sockets to.
    pub fn add(&mut self, table: &SocketTable, service: &[u8], registration: Option<&[u8]>) {
        let rows = |path| Rows {
            connections: table.connections(path),
            labels: table.probes(path),
        };
        let new = Sample {
            time: table.read_at,
            service: rows(service),
            registration: registration.map(rows).unwrap_or_default(),
        };
        let is_apart = |old: &&Sample| new.time >= old.time + READING_GAP;
        let old = self.baseline.as_ref().filter(is_apart);
        self.presence = match old {
            _ if new.service.connections.is_empty() => Presence::Absent,
            Some(old) => compare(old, &new),
            None if self.presence == Presence::Absent && new.service.unlabelled() > 0 => {
                Presence::Unclear
            }
            None => self.presence,
        };
        // A connection that is new must be in the baseline, for the next reading to confirm it.
        if old.is_some()
            || self
                .baseline
                .as_ref()
                .is_none_or(|old| old.lacks_any_of(&new))
        {
            self.baseline = Some(new);
        }
    }
}

fn compare(old: &Sample, new: &Sample) -> Presence {
    // The kubelet keeps no connection to the registration socket. A driver's own health service
    // keeps one there, and one to the service socket.
    let health_services = new.registration.lasting_unlabelled(&old.registration);
    if new.service.lasting_unlabelled(&old.service) > health_services {
        Presence::Present
    } else if old.service.unlabelled() == 0 && new.service.unlabelled() == 0 {
        Presence::Absent
    } else {
        Presence::Unclear
    }
}

impl Sample {
    fn lacks_any_of(&self, new: &Self) -> bool {
        self.service.unlabelled() == 0 && new.service.unlabelled() > 0
    }
}

impl Rows {
    fn unlabelled(&self) -> usize {
        self.connections.len().saturating_sub(self.labels.len())
    }

    /// How many connections have no label, and were in the `old` reading too.
    fn lasting_unlabelled(&self, old: &Self) -> usize {
        // A connection that has not been accepted yet has the inode 0.
        let lasting = |new: &[u32], old: &[u32]| {
            let is_lasting = |inode: &&u32| **inode != 0 && old.binary_search(inode).is_ok();
            new.iter().filter(is_lasting).count()
        };
        let connections = lasting(&self.connections, &old.connections);
        let unlabelled = connections.saturating_sub(lasting(&self.labels, &old.labels));
        unlabelled.min(self.unlabelled())
    }
}
