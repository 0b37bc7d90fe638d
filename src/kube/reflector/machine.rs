//! List and watch: what to ask the API server next, and what its answers mean. Pure.
//!
//! The one rule: a store is current only while a watch that continues it is known to be live.
//!
//! For each request: [`Reflector::poll_request`], `handle_head`, any number of `handle_body`, and
//! `handle_end`, which also comes early if a handler returns an error. Call `handle_time` after
//! whatever has arrived, and at [`Reflector::deadline`].

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::requests;
use crate::kube::client::ApiRequest;
use crate::kube::pacing::{BackOff, RateLimit};
use crate::kube::status::ApiStatus;
use crate::kube::store::{AnyStore, SyncState, WatchEvent};
use crate::objects::json::{nullable, parse};
use crate::objects::splitter::{Piece, Splitter};
use crate::sys::earliest;
use crate::text::excerpt;
use crate::verdict::{Code, Failure};

/// A watch says 200 before it says that it cannot continue, and then replays what was missed. So
/// after a gap it is live only once it has lasted this long, and has paused.
const PROBATION: Duration = Duration::from_secs(1);
const REPLAY_PAUSE: Duration = Duration::from_millis(100);
/// In a busy cluster the events never pause.
const LONGEST_PROBATION: Duration = Duration::from_secs(10);
/// How long after a list began, or a live watch ended in order, the next watch may take over.
const HANDOVER: Duration = Duration::from_secs(5);
const RENEWAL_BURST: u32 = 10;
/// For all the pages of a list. Their tokens last no longer.
const LIST_LIMIT: Duration = Duration::from_secs(300);
const PAGE_LIMIT: u32 = 10_000;
/// A second expiry within this is a failure.
const EXPIRY_PAUSE: Duration = Duration::from_secs(90);
const ERROR_BODY_LIMIT: usize = 16 * 1024;

pub struct Reflector {
    phase: Phase,
    /// When the next request is due; `None` while one is in flight.
    due: Option<Instant>,
    exchange: Exchange,
    /// The resource version that the store has reached. Before the first list it is "0", for any,
    /// and it is empty if the server does not know it.
    version: String,
    /// Which of the kind's API versions is asked for.
    api_version: usize,
    /// While the store is current with no watch, until when.
    handover_by: Option<Instant>,
    /// The last watch failed before it had worked.
    has_watch_failed: bool,
    last_expiry: Option<Instant>,
    back_off: BackOff,
    /// For a server that ends each watch after an event or two.
    renewals: RateLimit,
}

enum Phase {
    List(Listing),
    Watch,
}

#[derive(Default)]
struct Listing {
    began: Option<Instant>,
    /// Of the next page, if that is not the first.
    token: Option<String>,
    pages: u32,
    /// A saved page token, for finding a loop of pages (Brent's method).
    landmark: Option<String>,
}

#[derive(Default)]
struct Exchange {
    status: u16,
    retry_after: Option<Duration>,
    splitter: Splitter,
    error_body: Vec<u8>,
    refusal: Option<ApiStatus>,
    asked: Option<Instant>,
    /// When a watch said 200.
    opened: Option<Instant>,
    /// When a watch on probation is live.
    live_at: Option<Instant>,
    has_had_event: bool,
    page_end: Option<PageEnd>,
}

enum PageEnd {
    More { token: String },
    Last { version: String },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Page {
    #[serde(deserialize_with = "nullable")]
    metadata: PageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: Option<String>,
}

impl Reflector {
    pub fn new(seed: u64, now: Instant) -> Self {
        Self {
            phase: Phase::List(Listing::default()),
            due: Some(now),
            exchange: Exchange::default(),
            version: "0".into(),
            api_version: 0,
            handover_by: None,
            has_watch_failed: false,
            last_expiry: None,
            back_off: BackOff::new(seed),
            renewals: RateLimit::new(PROBATION, RENEWAL_BURST, now),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let list_by = self.list_by().filter(|_| self.due.is_none());
        earliest([self.due, self.handover_by, self.exchange.live_at, list_by])
    }

    fn list_by(&self) -> Option<Instant> {
        match &self.phase {
            Phase::List(listing) => Some(listing.began? + LIST_LIMIT),
            Phase::Watch => None,
        }
    }

    pub fn poll_request(&mut self, store: &mut AnyStore, now: Instant) -> Option<ApiRequest> {
        self.due.take_if(|due| *due <= now)?;
        self.exchange.asked = Some(now);
        let ask = match &mut self.phase {
            Phase::Watch => requests::Ask::Watch {
                version: &self.version,
                lifetime: self.back_off.jitter(Duration::from_secs(300)),
            },
            Phase::List(Listing {
                token: Some(token), ..
            }) => requests::Ask::NextPage(token),
            Phase::List(listing) => {
                listing.began = Some(now);
                store.begin_list();
                requests::Ask::List(&self.version)
            }
        };
        Some(requests::build(
            &store.kind,
            &store.query,
            self.api_version,
            &ask,
        ))
    }

    pub fn handle_head(&mut self, status: u16, retry_after: Option<Duration>, now: Instant) {
        (self.exchange.status, self.exchange.retry_after) = (status, retry_after);
        if status == 200 && matches!(self.phase, Phase::Watch) {
            self.exchange.opened = Some(now);
            if self.handover_by.take_if(|time| now < *time).is_none() {
                self.exchange.live_at = Some(now + PROBATION);
            }
        }
    }

    pub fn handle_body(
        &mut self,
        bytes: &[u8],
        store: &mut AnyStore,
        now: Instant,
    ) -> Result<(), Failure> {
        let exchange = &mut self.exchange;
        if exchange.status != 200 {
            let room = ERROR_BODY_LIMIT - exchange.error_body.len();
            exchange.error_body.extend(bytes.iter().take(room));
            return Ok(());
        }
        if let (Some(live_at), Some(opened)) = (&mut exchange.live_at, exchange.opened) {
            *live_at = (now + REPLAY_PAUSE).clamp(*live_at, opened + LONGEST_PROBATION);
        }
        let outcome = exchange.splitter.push(bytes).and_then(|pieces| {
            (pieces.into_iter()).try_for_each(|piece| self.handle_piece(piece, store))
        });
        outcome.map_err(|cause| {
            if self.exchange.refusal.is_none() {
                // Asking for the same bytes again would fail the same way.
                self.phase = Phase::List(Listing::default());
            }
            let (resource, cause) = (store.kind.resource, excerpt(&cause));
            Failure::new(
                Code::Protocol,
                format!("cannot read the {resource}: {cause}"),
            )
        })
    }

    fn handle_piece(&mut self, piece: Piece, store: &mut AnyStore) -> Result<(), String> {
        match (piece, &self.phase) {
            (Piece::Item(json), Phase::List(_)) => store.stage(&json)?,
            (Piece::Item(_), Phase::Watch) => Err("a list came in place of a watch")?,
            (Piece::Document(json), Phase::List(listing)) => {
                let page = parse::<Page>(&json)?.metadata;
                let (token, version) = (page.r#continue, page.resource_version);
                self.exchange.page_end = Some(match token.filter(|token| !token.is_empty()) {
                    None if version.is_empty() => Err("the list has no resourceVersion")?,
                    None => PageEnd::Last { version },
                    token if token == listing.landmark => {
                        Err("the same pages come again and again")?
                    }
                    _ if listing.pages >= PAGE_LIMIT => Err("the list has over 10,000 pages")?,
                    Some(token) => PageEnd::More { token },
                });
            }
            (Piece::Document(json), Phase::Watch) => self.handle_event(&json, store)?,
        }
        Ok(())
    }

    fn handle_event(&mut self, json: &[u8], store: &mut AnyStore) -> Result<(), String> {
        let version = store.update(json).inspect_err(|_| {
            let error = parse::<WatchEvent<ApiStatus>>(json).ok();
            let error = error.filter(|event| event.r#type == "ERROR");
            self.exchange.refusal = error.map(|event| event.object);
        })?;
        if !version.is_empty() {
            self.version = version;
        }
        self.exchange.has_had_event = true;
        Ok(())
    }

    pub fn handle_time(&mut self, store: &mut AnyStore, now: Instant) -> Result<(), Failure> {
        if self.handover_by.take_if(|time| *time <= now).is_some() {
            store.sync_state = SyncState::Syncing;
        }
        if self.exchange.live_at.take_if(|time| *time <= now).is_some() {
            store.sync_state = SyncState::Current;
        }
        if self.due.is_none() && self.list_by().is_some_and(|time| time <= now) {
            let resource = store.kind.resource;
            let text = format!("the list of {resource} was not whole after 5m");
            return Err(Failure::new(Code::Timeout, text));
        }
        Ok(())
    }

    /// `redact` takes secrets out of what the server says.
    pub fn handle_end(
        &mut self,
        ending: Result<(), Failure>,
        redact: &dyn Fn(&str) -> String,
        store: &mut AnyStore,
        now: Instant,
    ) {
        let mut exchange = std::mem::take(&mut self.exchange);
        if exchange.status != 200 && exchange.status != 0 {
            let body = &exchange.error_body;
            exchange.refusal = Some(ApiStatus::of_response(exchange.status, body));
        }
        let has_worked = exchange.opened.is_some_and(|time| now >= time + PROBATION);
        // Unreadable bytes have turned the phase to a list, and must not reset the back-off.
        if has_worked && matches!(self.phase, Phase::Watch) {
            self.back_off.reset();
            self.has_watch_failed = false;
        }
        if let Some(mut status) = exchange.refusal {
            status.message = redact(&status.message);
            return self.handle_refusal(&status, exchange.retry_after, store, now);
        }
        let is_whole = ending.is_ok() && exchange.splitter.is_at_rest();
        match exchange.page_end {
            Some(page_end) if is_whole => self.handle_page(page_end, store, now),
            // A watch that ends at once with nothing in it is a failure: else it could spin.
            None if is_whole && (has_worked || exchange.has_had_event) => {
                // A brief watch may have been held up on its way, so like a list it shows only the
                // time at which it was asked for.
                let shown = exchange.asked.filter(|_| !has_worked).unwrap_or(now);
                if store.sync_state == SyncState::Current {
                    self.handover_by.get_or_insert((shown + HANDOVER).max(now));
                }
                self.due = Some(self.renewals.next(now));
                self.renewals.take(now);
            }
            _ => {
                let resource = store.kind.resource;
                let failure = ending.err().unwrap_or_else(|| {
                    let text = format!("the stream of {resource} ended early");
                    Failure::new(Code::Protocol, text)
                });
                // A list may work where no watch does, but not while nothing listens.
                let is_futile = !has_worked
                    && failure.code != Code::Refused
                    && std::mem::replace(&mut self.has_watch_failed, true);
                if is_futile || matches!(self.phase, Phase::List(_)) {
                    self.phase = Phase::List(Listing::default());
                }
                self.fail(failure, None, store, now);
            }
        }
    }

    fn handle_page(&mut self, page_end: PageEnd, store: &mut AnyStore, now: Instant) {
        self.due = Some(now);
        let Phase::List(listing) = &mut self.phase else {
            return;
        };
        match page_end {
            PageEnd::More { token } => {
                listing.pages += 1;
                if listing.pages.is_power_of_two() {
                    listing.landmark = Some(token.clone());
                }
                listing.token = Some(token);
            }
            PageEnd::Last { version } => {
                store.commit_list();
                // A list shows the time at which it began. And after a failure it proves nothing
                // about the watch, which may be what fails.
                self.handover_by = (listing.began.map(|began| began + HANDOVER))
                    .filter(|time| now < *time && store.sync_state == SyncState::Syncing);
                if self.handover_by.is_some() {
                    store.sync_state = SyncState::Current;
                }
                (self.phase, self.version) = (Phase::Watch, version);
                self.has_watch_failed = false;
            }
        }
    }

    fn handle_refusal(
        &mut self,
        status: &ApiStatus,
        retry_after: Option<Duration>,
        store: &mut AnyStore,
        now: Instant,
    ) {
        let was_listing = matches!(self.phase, Phase::List(_));
        if status.code != 429 {
            self.phase = Phase::List(Listing::default());
        }
        if status.is_version_too_large() || (status.code == 410 && was_listing) {
            self.version.clear();
        }
        let is_routine = match status.code {
            // An older server has the kind under an earlier version of its API.
            404 => {
                self.api_version = (self.api_version + 1) % store.kind.groups.len();
                self.api_version > 0 && !matches!(store.sync_state, SyncState::Failed(_))
            }
            code if code == 410 || status.is_version_too_large() => {
                let last = self.last_expiry.replace(now);
                last.is_none_or(|last| now >= last + EXPIRY_PAUSE)
            }
            _ => false,
        };
        if is_routine {
            (self.due, self.handover_by) = (Some(now), None);
            return store.sync_state = SyncState::Syncing;
        }
        let resource = store.kind.resource;
        let failure = match status.code {
            404 => Failure::new(
                Code::RpcError,
                format!("the API server has no {resource} (HTTP 404)"),
            ),
            _ => status.failure(
                &format!("asking for {resource}"),
                &format!("list and watch on {resource} in a ClusterRole"),
            ),
        };
        self.fail(failure, retry_after.or(status.retry_after()), store, now);
    }

    fn fail(
        &mut self,
        failure: Failure,
        retry_after: Option<Duration>,
        store: &mut AnyStore,
        now: Instant,
    ) {
        (store.sync_state, self.handover_by) = (SyncState::Failed(failure), None);
        self.due = Some(self.back_off.next(retry_after, now));
    }
}

#[cfg(test)]
#[path = "simulation.rs"]
mod simulation;
#[cfg(test)]
#[path = "tests.rs"]
mod tests;
