//! Reads the DaemonSets whose pods have left this node, one GET at a time.
//!
//! They are never listed or watched: in a rollout, every node would hear of every other.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::kube::unary::{Requester, Response};
use crate::kube::{ApiRequest, escape};
use crate::objects::daemon_set::{DaemonSet, DaemonSetJson};
use crate::objects::json::parse;
use crate::verdict::{Code, Failure};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A DaemonSet that was removed seldom returns, and every node of a fleet asks.
const PAUSE_IF_REMOVED: Duration = Duration::from_secs(600);

/// `None` if there is no such DaemonSet.
pub type Answer = Result<Option<Rc<DaemonSet>>, Failure>;

#[derive(Default)]
pub struct DaemonSets {
    /// By `NAMESPACE/NAME`.
    lookups: BTreeMap<String, Lookup>,
    in_flight: Option<String>,
    /// Of the task that carries the requests. `None` if the objects come from a file.
    pub waker: Option<Waker>,
    /// An answer has come since this was last cleared.
    pub has_news: bool,
}

struct Lookup {
    asked: Instant,
    answer: Option<Answer>,
    due: Instant,
    pause: Duration,
    is_removed: bool,
}

impl DaemonSets {
    /// Reads this DaemonSet again and again, until [`Self::forget`]. Returns the last answer or,
    /// if none has come, when it was first asked for.
    pub fn look_up(
        &mut self,
        name: &str,
        is_removed: bool,
        now: Instant,
    ) -> Result<Answer, Instant> {
        let Some(waker) = &self.waker else {
            return Ok(Err(Failure::new(
                Code::Missing,
                "DaemonSets are not read from --objects",
            )));
        };
        let lookup = self.lookups.entry(name.into()).or_insert_with(|| {
            waker.wake_by_ref();
            Lookup {
                asked: now,
                answer: None,
                due: now,
                pause: FIRST_PAUSE,
                is_removed,
            }
        });
        lookup.is_removed = is_removed;
        lookup.answer.clone().ok_or(lookup.asked)
    }

    pub fn forget(&mut self, name: &str) {
        self.lookups.remove(name);
        // An answer that is still on its way must not pass for that of a later look-up.
        self.in_flight.take_if(|asked| asked == name);
    }

    pub fn clear(&mut self) {
        (self.lookups, self.in_flight) = Default::default();
    }
}

impl Requester for DaemonSets {
    fn poll_request(&mut self, now: Instant) -> Option<ApiRequest> {
        let (name, _) = self
            .lookups
            .iter()
            .filter(|(_, lookup)| lookup.due <= now)
            .min_by_key(|(_, lookup)| lookup.due)?;
        let (namespace, short_name) = self.in_flight.insert(name.clone()).split_once('/')?;
        Some(ApiRequest {
            method: http::Method::GET,
            target: format!(
                "/apis/apps/v1/namespaces/{}/daemonsets/{}",
                escape(namespace),
                escape(short_name)
            ),
            accept: "application/json",
            body: None,
            timeout: Duration::from_secs(10),
        })
    }

    fn handle_response(&mut self, response: Response, now: Instant) {
        let Some(lookup) = self
            .in_flight
            .take()
            .and_then(|name| self.lookups.get_mut(&name))
        else {
            return;
        };
        let asked_pause = response
            .as_ref()
            .err()
            .and_then(|error| error.retry_after());
        lookup.due = now
            + lookup
                .pause
                .max(asked_pause.unwrap_or_default().min(5 * LONGEST_PAUSE));
        lookup.pause = if lookup.is_removed {
            PAUSE_IF_REMOVED
        } else {
            (lookup.pause * 2).min(LONGEST_PAUSE)
        };
        lookup.answer = Some(match response {
            Ok(body) => read(&body).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error.failure("reading it", "get on daemonsets in the group apps")),
        });
        self.has_news = true;
    }

    fn deadline(&self, _: Instant) -> Option<Instant> {
        self.lookups.values().map(|lookup| lookup.due).min()
    }
}

fn read(body: &[u8]) -> Result<Rc<DaemonSet>, Failure> {
    // An empty object would look like a DaemonSet that has stopped running a plugin.
    let json = parse::<DaemonSetJson>(body)
        .ok()
        .filter(|json| !json.metadata.name.is_empty());
    let json = json.ok_or_else(|| Failure::new(Code::Protocol, "the reply is no DaemonSet"))?;
    Ok(Rc::new(json.into()))
}
