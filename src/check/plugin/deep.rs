//! The deep check: NodeUnprepareResources for a claim that cannot exist. Unlike the empty Prepare,
//! it goes through the driver's real lock and checkpoint.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use prost::Message;

use crate::check::settings::Settings;
use crate::engine::Streak;
use crate::engine::call::{Call, CallKind};
use crate::engine::evidence::{Evidence, PastFetch, Recalled, Stop};
use crate::engine::need::{ReplyTo, TypedNeed};
use crate::engine::policy::Policy;
use crate::engine::report::Report;
use crate::proto::dra::{Claim, NodeUnprepareResourcesRequest, NodeUnprepareResourcesResponse};
use crate::sys::file::FileIdentity;
use crate::text::excerpt;
use crate::transport::Address;
use crate::verdict::{Code, Cure, Failure};

const MINUTE: Duration = Duration::from_secs(60);
/// The longest pause after a call that has failed.
const RETRY: Duration = Duration::from_secs(10);
/// How long `serve` lets a caller wait for the reply. After that it answers from the last one.
const PATIENCE: Duration = Duration::from_millis(250);
/// A call that takes this long has waited for the driver's lock, which an honest Prepare may hold.
const LOCKED: Duration = Duration::from_secs(1);
const CLAIM_UID: &str = "00000000-0000-0000-0000-000000000000";
/// How many instances of one driver are remembered.
const HISTORY_LIMIT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub struct DeepSettings {
    interval: Duration,
    /// How long the driver's lock may stay taken.
    grace: Duration,
    counts_for_liveness: bool,
    /// `check` and `wait` have no earlier reply to answer from.
    waits_for_reply: bool,
}

pub struct Deep {
    settings: DeepSettings,
    /// The oldest first.
    histories: Vec<History>,
}

/// Of one service socket file.
#[derive(Default)]
struct History {
    file: FileIdentity,
    has_passed: bool,
    locked: Streak,
    /// A failure has been reported, and no call has passed since. There is no grace until one does.
    is_failing: bool,
}

impl DeepSettings {
    pub fn parse(
        settings: &Settings<'_>,
        counts_for_liveness: bool,
        is_serving: bool,
    ) -> Result<Self, String> {
        let interval = settings.duration("deep-interval", MINUTE)?;
        if interval.is_zero() || interval > Policy::DEEP.recall_for {
            return Err("deep-interval should be above zero, and at most 1h".into());
        }
        let grace = settings.duration("deep-grace", MINUTE)?;
        Ok(Self {
            interval,
            grace: if is_serving { grace } else { Duration::ZERO },
            counts_for_liveness,
            waits_for_reply: !is_serving,
        })
    }
}

impl Deep {
    pub fn new(settings: DeepSettings) -> Self {
        Self {
            settings,
            histories: Vec::new(),
        }
    }

    /// Makes the call if it is due, and reports on the last one.
    pub fn judge(&mut self, evidence: &mut dyn Evidence, call: &Call) -> Result<Report, Stop> {
        let (settings, clock) = (self.settings, evidence.clock());
        let (file, past) = recall(evidence, call)?;
        let verdict = past.last.as_ref().map(|last| read(last, call));
        let pause = match verdict {
            Some(Ok(())) if clock.is_confirming => Duration::ZERO,
            Some(Ok(())) => settings.interval,
            _ => settings.interval.min(RETRY),
        };
        let waited = past.outstanding.unwrap_or_default();
        // A reply that has come during this run is never due again, however short the pause.
        let is_due = |last: &PastFetch| last.age >= pause && last.age > clock.now - clock.began;
        if past.last.as_ref().is_none_or(is_due)
            && evidence.call(call).is_err_and(|stop| stop == Stop::Waiting)
            && (settings.waits_for_reply || clock.is_confirming || waited < PATIENCE)
        {
            return Err(Stop::Waiting);
        }
        let history = self.history(file).ok_or(Stop::Waiting)?;
        history.has_passed |= verdict == Some(Ok(()));
        let (age, latency) = past
            .last
            .map(|last| (last.age, last.latency))
            .unwrap_or_default();
        let (mut failure, locked_for) = match verdict {
            Some(Err(failure)) => (failure, latency),
            Some(Ok(())) if waited < LOCKED => {
                (history.locked, history.is_failing) = (Streak::default(), false);
                evidence.rely_on(age);
                return Ok(Report::SERVING);
            }
            _ => {
                let text = "still waiting, as for a lock that a long Prepare holds";
                (Failure::new(Code::Busy, text).during(call), waited)
            }
        };
        let is_locked = locked_for >= LOCKED || failure.code == Code::Busy;
        let since = clock.now.checked_sub(locked_for).unwrap_or(clock.now);
        history.locked.observe(is_locked, since);
        if !history.is_failing && history.locked.is_within(settings.grace, clock.now) {
            return Ok(Report::unknown(&format!(
                "busy, within deep-grace: {}",
                failure.text()
            )));
        }
        history.is_failing = true;
        // A restarted driver has a new socket file, which must pass before it can fail liveness. So
        // a fault that a restart does not cure leads to one restart, and not to a loop.
        failure.cure = if settings.counts_for_liveness && history.has_passed {
            Cure::Restart
        } else {
            Cure::Other
        };
        Ok(failure.into())
    }

    fn history(&mut self, file: FileIdentity) -> Option<&mut History> {
        if self.histories.iter().all(|known| known.file != file) {
            if self.histories.len() >= HISTORY_LIMIT {
                self.histories.remove(0);
            }
            self.histories.push(History {
                file,
                ..History::default()
            });
        }
        self.histories.iter_mut().find(|known| known.file == file)
    }
}

/// Some drivers find a claim by its name and not by its UID, so it has a name that Kubernetes refuses.
pub fn call(socket: &Rc<Path>, method: &'static str) -> Call {
    let claims = vec![Claim {
        namespace: "_plugprobe_".into(),
        uid: CLAIM_UID.into(),
        name: "_plugprobe-deep-check_".into(),
    }];
    let message = NodeUnprepareResourcesRequest { claims }
        .encode_to_vec()
        .into();
    Call {
        policy: &Policy::DEEP,
        ..Call::new(
            Address::Unix(Rc::clone(socket)),
            CallKind::Grpc { method, message },
        )
    }
}

/// Many drivers take one call at a time, so a Prepare that waits may be waiting for our deep call.
/// That must not fail liveness. After a minute the driver is stuck, whoever made the call.
pub fn may_hold_up_prepare(evidence: &mut dyn Evidence, call: &Call) -> Result<bool, Stop> {
    let (_, past) = recall(evidence, call)?;
    Ok(past.outstanding.is_some_and(|waited| waited < MINUTE))
}

fn recall(evidence: &mut dyn Evidence, call: &Call) -> Result<(FileIdentity, Recalled), Stop> {
    let Address::Unix(socket) = &call.address else {
        return Ok(Default::default());
    };
    let file = evidence.socket(socket)?.id;
    let need = ReplyTo(call.clone(), Some(file)).into_need();
    Ok((file.identity, evidence.recall(&need)))
}

fn read(past: &PastFetch, call: &Call) -> Result<(), Failure> {
    let reply = past.fetched.clone().and_then(ReplyTo::read);
    let reply = reply.map_err(|mut failure| {
        if failure.code == Code::RpcError {
            failure.code = Code::ClaimError;
        }
        failure
    })?;
    let NodeUnprepareResourcesResponse { claims } = reply.decode(call)?;
    let mut results = claims.iter().flat_map(|entry| &entry.value);
    let cause = match results.find(|result| !result.error.is_empty()) {
        Some(result) => excerpt(&result.error),
        None if claims.iter().any(|entry| entry.key == CLAIM_UID) => return Ok(()),
        None => "the reply has no entry for the claim, which the kubelet takes as an error".into(),
    };
    Err(Failure::new(Code::ClaimError, cause).during(call))
}
