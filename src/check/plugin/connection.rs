//! Whether the kubelet is connected to a plugin that answers us. What cannot be seen is unknown,
//! and fails nothing.

use std::time::{Duration, Instant};

use super::presence::{Presence, READING_GAP, Readings};
use super::rules::DRA_GA;
use crate::check::node_config::NodeConfig;
use crate::engine::Streak;
use crate::engine::call::{Call, Reply};
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::{Connections, Reading};
use crate::engine::report::{Plugin, Report};
use crate::sys::file::{FileIdentity, FileInfo};
use crate::sys::socket_table::SocketTable;
use crate::transport::Address;
use crate::verdict::{Code, Cure, Failure};

pub const JUST_STARTED: &str = "the kubelet has just started";

/// A kubelet that has just started has this long to connect to its plugins again.
const STARTING: Duration = Duration::from_secs(15);
/// The kubelet has this long to register a new socket. It usually takes a second.
pub const REGISTERING: Duration = Duration::from_secs(10);
/// A kubelet that exits may close its connections this long before its listener.
const EXITING: Duration = Duration::from_secs(1);
/// A connection that has lasted this long is surely no probe's.
const LASTING: Duration = Duration::from_secs(1);
/// How many socket files are remembered.
const HISTORY_LIMIT: usize = 2048;

#[derive(Default)]
pub struct KubeletConnections {
    has_read_table: bool,
    /// The inode of the kubelet's listener in the last table. It changes when the kubelet restarts.
    listener: Option<u32>,
    restarted: Option<Instant>,
    /// The oldest first.
    histories: Vec<History>,
}

/// What the tables have shown of one socket file.
#[derive(Default)]
struct History {
    file: FileIdentity,
    /// Until when the socket counts as new.
    new_until: Option<Instant>,
    last_reading: Option<Instant>,
    readings: Readings,
    present: Streak,
    absent: Streak,
    unclear_since: Option<Instant>,
    was_ever_present: bool,
    /// The kubelet's connection has once lasted for [`LASTING`].
    was_registered: bool,
}

impl KubeletConnections {
    /// `call` and `reply` are those on the plugin's service socket. `dra` is `None` for a device
    /// plugin.
    pub fn judge(
        &mut self,
        evidence: &mut dyn Evidence,
        node: &NodeConfig,
        call: &Call,
        reply: &Reply,
        dra: Option<&Plugin>,
        excuses_new_socket: bool,
    ) -> Result<Report, Stop> {
        let (Some(path), Address::Unix(socket)) = (&node.socket_table, &call.address) else {
            return Ok(Report::SERVING);
        };
        let minor = node.kubelet_version(evidence)?;
        if dra.is_some() && minor.is_some_and(|minor| minor < DRA_GA) {
            let cause = "before 1.34 the kubelet keeps no connection to a DRA plugin";
            return Ok(Report::unchecked(cause));
        }
        let (file, clock) = (evidence.socket(socket)?, evidence.clock());
        let service = reply.bound.as_deref().unwrap_or_default();
        let registration = dra.and_then(|plugin| plugin.bound.as_deref());
        for reading in [Reading::First, Reading::Second] {
            let table = match catch(evidence.get(Connections(path.clone(), reading)))? {
                Ok(table) => table,
                Err(_) if reading == Reading::Second => break,
                Err(no_evidence) => return Ok(Report::unknown(no_evidence.text())),
            };
            if !self.is_kubelet_up(&table) {
                return Ok(Report::unknown(
                    "the kubelet is down, or --kubelet-sockets is not the host's /proc/1/net/unix",
                ));
            }
            let history = self.history(file, clock.now).ok_or(Stop::Waiting)?;
            history.add(
                &table,
                service,
                registration.filter(|path| *path != service),
            );
            // If the presence has just become unclear, a second reading in this run may settle it.
            match history.unclear_since.map(|since| since + READING_GAP) {
                Some(due) if clock.now < due && !clock.is_overdue => return Err(Stop::Waiting),
                Some(due) if clock.began < due => {}
                _ => break,
            }
        }
        let history = self.history(file, clock.now).ok_or(Stop::Waiting)?;
        let report = match history.readings.presence {
            Presence::Present => Report::SERVING,
            Presence::Unclear => {
                Report::unknown("the kubelet's connection cannot be told from other probes'")
            }
            // An earlier connection proves nothing: an old kubelet holds one for a while after a call.
            Presence::Absent if dra.is_some() && minor.is_none() => Report::unknown(
                "the kubelet is not connected, but before 1.34 it need not be; give --kubelet-version",
            ),
            Presence::Absent if excuses_new_socket && history.is_new() => {
                Report::unknown("the socket is new, and the kubelet has yet to connect")
            }
            Presence::Absent => history.judge_absence(call, dra.is_some(), node, clock.now),
        };
        if report.failure().is_some() && self.has_restarted_within(STARTING, clock.now) {
            return Ok(Report::unknown(JUST_STARTED));
        }
        Ok(report)
    }

    pub fn has_restarted_within(&self, time: Duration, now: Instant) -> bool {
        self.restarted.is_some_and(|restart| now < restart + time)
    }

    fn is_kubelet_up(&mut self, table: &SocketTable) -> bool {
        if self.has_read_table && self.listener != table.kubelet {
            self.restarted = Some(table.read_at);
            for history in &mut self.histories {
                history.absent = Streak::default();
            }
        }
        (self.has_read_table, self.listener) = (true, table.kubelet);
        table.kubelet.is_some()
    }

    fn history(&mut self, file: FileInfo, now: Instant) -> Option<&mut History> {
        let (file, age) = (file.id.identity, file.age);
        if let Some(index) = self.histories.iter().rposition(|known| known.file == file) {
            return self.histories.get_mut(index);
        }
        if self.histories.len() >= HISTORY_LIMIT {
            self.histories.remove(0);
        }
        self.histories.push(History {
            file,
            new_until: REGISTERING.checked_sub(age).map(|left| now + left),
            ..History::default()
        });
        self.histories.last_mut()
    }
}

impl History {
    fn add(&mut self, table: &SocketTable, service: &[u8], registration: Option<&[u8]>) {
        let time = table.read_at;
        // Each evaluation of a run gives us the same table again.
        if self.last_reading >= Some(time) {
            return;
        }
        self.last_reading = Some(time);
        self.readings.add(table, service, registration);
        let presence = self.readings.presence;
        self.present.observe(presence == Presence::Present, time);
        self.absent.observe(presence == Presence::Absent, time);
        self.unclear_since =
            (presence == Presence::Unclear).then(|| self.unclear_since.unwrap_or(time));
        self.was_ever_present |= presence == Presence::Present;
        self.was_registered |= self.present.length(time) >= Some(LASTING);
    }

    fn is_new(&self) -> bool {
        !self.was_ever_present && self.last_reading < self.new_until
    }

    fn judge_absence(&self, call: &Call, is_dra: bool, node: &NodeConfig, now: Instant) -> Report {
        let absent_for = self.absent.length(now).unwrap_or_default();
        let advice = match (self.was_ever_present, is_dra) {
            (true, _) if absent_for < EXITING => {
                return Report::unknown("the kubelet has just hung up, and may be stopping");
            }
            (true, _) => "it has dropped the plugin; restart the plugin",

            (false, true) => {
                "check that the registry is mounted from the kubelet's root, and that the endpoint \
                 is the socket's path on the host"
            }
            (false, false) => "read its log for a refusal, and restart the plugin",
        };
        let text = format!("the kubelet is not connected to {}: {advice}", call.address);
        let mut failure = Failure::advisory(Code::Unregistered, text);
        // A restarted plugin has a new socket file, with a new history. So the plugin is restarted
        // at most once each time that it has registered.
        let is_due = (node.restart_unregistered).is_some_and(|grace| absent_for >= grace);
        if self.was_registered && is_due {
            failure.cure = Cure::Restart;
        }
        failure.into()
    }
}
