//! The kubelet's view of a plugin that answers us: whether it is connected, and has the devices.
//! What cannot be seen is unknown, and fails nothing.

use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::rules::DRA_GA;
use crate::check::ask::Answer;
use crate::check::node::Node;
use crate::model::check::{Evidence, Plugin, Report, Stop};
use crate::model::evidence::{Call, Fact, FileId, Need, Policy, Topic};
use crate::model::reason::{Code, Failure};
use crate::model::socket_table::SocketTable;
use crate::proto::pod_resources::AllocatableResourcesResponse;

const ALLOCATABLE: &str = "/v1.PodResourcesLister/GetAllocatableResources";
/// A kubelet that has just started has this long to connect to its plugins again.
const SETTLING: Duration = Duration::from_secs(15);
/// A kubelet that exits may close its connections this long before its listener.
const EXITING: Duration = Duration::from_secs(1);
/// A connection of ours may show for this long after we have closed it.
const LINGERING: Duration = Duration::from_secs(1);
/// A connection that lasts this long is no probe's, caught in mid-call.
const STANDING: Duration = Duration::from_secs(1);
/// Past this the calls go ahead, so that a slow read cannot cost liveness its answer.
const TABLE_PATIENCE: Duration = Duration::from_millis(250);
const MEMORY_LIMIT: usize = 2048;

pub struct View {
    socket_table: Option<PathBuf>,
    pod_resources: Option<Rc<Path>>,
    restart_after: Option<Duration>,
    has_cluster: bool,
    /// The kubelet's listener in the last table, once there has been one.
    kubelet: Option<Option<u32>>,
    kubelet_started: Option<Instant>,
    /// The oldest first.
    sockets: Vec<History>,
}

/// What the tables have shown of one socket file.
struct History {
    file: Option<FileId>,
    table: Weak<Fact>,
    read: Option<Instant>,
    /// The inodes of the connections to it, of plugprobes' ends of those, and the same two for the
    /// registration socket.
    rows: [Vec<u32>; 4],
    presence: Presence,
    /// Whether the last table had no lasting connection that could be the kubelet's.
    was_bare: bool,
    was_ever_present: bool,
    /// Since when each table has had a connection that the one before had too.
    present_since: Option<Instant>,
    /// That has once lasted for [`STANDING`].
    has_stood: bool,
    absent_since: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Present,
    Absent,
    /// There are connections, but they may all be probes'.
    Unclear,
}

impl View {
    pub fn new(node: &Node) -> Self {
        Self {
            socket_table: node.socket_table.clone(),
            pod_resources: node.pod_resources.as_deref().map(Rc::from),
            restart_after: node.restart_unregistered,
            has_cluster: node.has_cluster_view,
            kubelet: None,
            kubelet_started: None,
            sockets: Vec::new(),
        }
    }

    /// Has the table read before we connect, so that it does not show this run's own calls.
    pub fn begin(&self, evidence: &mut dyn Evidence) -> Result<(), Stop> {
        let table = self.socket_table.clone().map(Need::SocketTable);
        match table.map(|need| evidence.get(need)) {
            Some(Err(Stop::Waiting)) if evidence.age() < TABLE_PATIENCE => Err(Stop::Waiting),
            _ => Ok(()),
        }
    }

    /// Whether the kubelet holds a connection to the socket that gave `answer`.
    pub fn connection(
        &mut self,
        evidence: &mut dyn Evidence,
        call: &Call,
        answer: &Answer,
        dra: Option<&Plugin>,
    ) -> Result<Report, Stop> {
        let Some(path) = self.socket_table.clone() else {
            return Ok(Report::SERVING);
        };
        let fact = match evidence.get(Need::SocketTable(path)) {
            Err(Stop::Failed(failure)) => return Ok(unknown(failure.text())),
            fact => fact?,
        };
        let (Fact::SocketTable(table), now) = (&*fact, evidence.now()) else {
            return Err(Stop::Waiting);
        };
        let minor = dra
            .map(|_| evidence.kubelet_version())
            .transpose()?
            .flatten();
        if self
            .kubelet
            .replace(table.kubelet)
            .is_some_and(|last| last != table.kubelet)
        {
            self.kubelet_started = Some(now);
            (self.sockets.iter_mut()).for_each(|history| history.absent_since = None);
        }
        if table.kubelet.is_none() {
            return Ok(unknown(
                "the kubelet is down, or --kubelet-sockets is not the host's /proc/1/net/unix",
            ));
        }
        let is_too_old = minor.is_some_and(|minor| minor < DRA_GA);
        if is_too_old {
            return Ok(unknown(
                "before 1.34 the kubelet keeps no connection to a DRA plugin",
            ));
        }

        let is_settling = self
            .kubelet_started
            .is_some_and(|time| now < time + SETTLING);
        let restart_after = self.restart_after;
        // A connection that was seen is no proof: an old kubelet holds one for a while after a call.
        let may_be_old = dra.is_some() && minor.is_none();
        let history = self.history(answer.file).ok_or(Stop::Waiting)?;
        if !std::ptr::eq(history.table.as_ptr(), Rc::as_ptr(&fact)) {
            let service = answer.reply().bound.as_deref().unwrap_or_default();
            let registration = dra.and_then(|plugin| plugin.bound.as_deref());
            history.table = Rc::downgrade(&fact);
            history.observe(
                table,
                service,
                registration.filter(|path| *path != service),
                now,
            );
        }
        Ok(match history.presence {
            Presence::Present => Report::SERVING,
            Presence::Unclear => {
                unknown("the kubelet's connection cannot be told from other probes'")
            }
            Presence::Absent if is_settling => unknown("the kubelet has just started"),
            Presence::Absent if may_be_old => unknown(
                "the kubelet is not connected, but before 1.34 it need not be; give --kubelet-version",
            ),
            Presence::Absent => {
                let since = *history.absent_since.get_or_insert(now);
                if history.was_ever_present && now < since + EXITING {
                    return Ok(unknown("the kubelet has just hung up, and may be stopping"));
                }
                let advice = match (history.was_ever_present, dra) {
                    (true, _) => "it has dropped the plugin; restart the plugin",
                    (false, Some(_)) => {
                        "check that the registry is mounted from the kubelet's root, and that the \
                         endpoint is the socket's path on the host"
                    }
                    (false, None) => "read its log for a refusal, and restart the plugin",
                };
                let text = format!("the kubelet is not connected to {}: {advice}", call.address);
                let mut failure = Failure::advisory(Code::Unregistered, text);
                // The restarted plugin has a new socket file, so a registration buys one restart.
                failure.spares_liveness =
                    !(history.has_stood && restart_after.is_some_and(|grace| now >= since + grace));
                Report::new(Err(failure))
            }
        })
    }

    fn history(&mut self, file: Option<FileId>) -> Option<&mut History> {
        if let Some(place) = self.sockets.iter().rposition(|known| known.file == file) {
            return self.sockets.get_mut(place);
        }
        if self.sockets.len() >= MEMORY_LIMIT {
            self.sockets.remove(0);
        }
        self.sockets.push(History {
            file,
            table: Weak::new(),
            read: None,
            rows: Default::default(),
            presence: Presence::Unclear,
            was_bare: false,
            was_ever_present: false,
            present_since: None,
            has_stood: false,
            absent_since: None,
        });
        self.sockets.last_mut()
    }

    /// `wanted` is a resource's name, and how many healthy devices of it the kubelet must have.
    pub fn add_devices(
        &self,
        evidence: &mut dyn Evidence,
        report: Report,
        wanted: Option<(&str, usize)>,
    ) -> Result<Report, Stop> {
        let (Some(socket), Some((resource, least)), Ok(())) =
            (&self.pod_resources, wanted, &report.verdict)
        else {
            return Ok(report);
        };
        let call = Call::on_socket(socket, ALLOCATABLE, Policy::Metered);
        let count = evidence.call(&call).and_then(|answer| {
            let AllocatableResourcesResponse { devices } = answer.decode(&call)?;
            // A device is listed once for each NUMA node that it is on.
            let mut ids: Vec<String> = Vec::new();
            let ours = devices
                .into_iter()
                .filter(|listed| listed.resource_name == resource);
            for id in ours.flat_map(|listed| listed.device_ids) {
                if let (Err(place), true) = (ids.binary_search(&id), ids.len() < least) {
                    ids.insert(place, id);
                }
            }
            Ok(ids.len())
        });
        let is_settling =
            (self.kubelet_started).is_some_and(|time| evidence.now() < time + SETTLING);
        let outcome = count.map(|count| match count >= least {
            true => Report::SERVING,
            false if is_settling => unknown("the kubelet has just started"),
            false => Report::new(Err(Failure::advisory(
                Code::NoDevices,
                format!(
                    "the kubelet has {count} healthy devices of {resource}, and {least} at least \
                     are wanted; read the plugin's log"
                ),
            ))),
        });
        merge(report, outcome)
    }

    pub fn add_cluster(
        &self,
        evidence: &mut dyn Evidence,
        report: Report,
        topic: fn(String) -> Topic,
        driver: &str,
    ) -> Result<Report, Stop> {
        if !self.has_cluster || report.verdict.is_err() {
            return Ok(report);
        }
        let verdict = evidence.verdict(Need::Cluster(topic(driver.into())));
        merge(report, verdict.map(Report::new))
    }
}

impl History {
    /// A table is not read in an instant, and a probe's connection may open or close meanwhile. So
    /// where probes are about, only what was in the last table too counts.
    fn observe(
        &mut self,
        table: &SocketTable,
        service: &[u8],
        registration: Option<&[u8]>,
        now: Instant,
    ) {
        let of = |path: Option<&[u8]>| {
            path.map_or_else(Default::default, |path| {
                [table.connections(path), table.probes(path)]
            })
        };
        let ([connections, probes], [registering, registering_probes]) =
            (of(Some(service)), of(registration));
        let is_quiet = probes.is_empty()
            && registering_probes.is_empty()
            && self.read.is_none_or(|read| now >= read + LINGERING);
        let is_empty = connections.is_empty();
        let rows = [connections, probes, registering, registering_probes];
        let mut counts = [0; 4];
        for ((count, rows), earlier) in counts.iter_mut().zip(&rows).zip(&self.rows) {
            *count = rows
                .iter()
                .filter(|row| is_quiet || earlier.contains(row))
                .count();
        }
        let [connections, probes, registering, registering_probes] = counts;
        let unlabelled = connections.saturating_sub(probes);
        // The kubelet keeps no connection to the registration socket, but other health services
        // keep one to each of the two.
        let other_services = registering.saturating_sub(registering_probes);
        self.presence = match unlabelled {
            _ if is_empty => Presence::Absent,
            0 if self.was_bare => Presence::Absent,
            count if count > other_services => Presence::Present,
            _ => Presence::Unclear,
        };
        self.was_bare = unlabelled == 0 && (is_empty || self.read.is_some());
        let is_present = self.presence == Presence::Present;
        let carries_on = rows[0].iter().any(|row| self.rows[0].contains(row));
        let since = self.present_since.filter(|_| carries_on).unwrap_or(now);
        self.present_since = is_present.then_some(since);
        self.was_ever_present |= is_present;
        self.has_stood |= is_present && now >= since + STANDING;
        self.absent_since
            .take_if(|_| self.presence != Presence::Absent);
        (self.rows, self.read) = (rows, Some(now));
    }
}

fn unknown(cause: &str) -> Report {
    Report {
        unknown: Some(Failure::new(Code::Unknown, cause)),
        ..Report::SERVING
    }
}

/// Adds one more source's word to a report that passes.
fn merge(report: Report, outcome: Result<Report, Stop>) -> Result<Report, Stop> {
    let mut added = match outcome {
        Err(Stop::Failed(failure)) => unknown(failure.text()),
        outcome => outcome?,
    };
    added.unknown = report.unknown.or(added.unknown);
    Ok(added)
}
