//! List and watch: what to ask the API server next, and what its answers mean. Pure.
//!
//! For each request: [`Reflector::poll_request`], `handle_head`, any number of `handle_body`, and
//! `handle_end`, which may also come early with the reason.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::api::{Request, escape};
use super::objects::{Kind, Query, Raw, parse};
use super::splitter::{Piece, Splitter};
use super::store::Store;
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text::excerpt;

const PAGE_SIZE: usize = 500;
const FIRST_BACK_OFF: Duration = Duration::from_millis(800);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// After this long with no trouble, the next is taken as the first.
const CALM: Duration = Duration::from_secs(120);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// A watch that ends sooner, with nothing in it, is a failure: else it could spin.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// For a page, and for a watch beyond the end that it asked for.
const SLACK: Duration = Duration::from_secs(60);
const ERROR_BODY_LIMIT: usize = 16 * 1024;

pub struct Reflector {
    phase: Phase,
    /// When the next request is due; `None` while one is in flight.
    due: Option<Instant>,
    exchange: Exchange,
    back_off: Duration,
    last_trouble: Option<Instant>,
    last_expiry: Option<Instant>,
    random: u64,
    /// `None` until the first list has come or failed.
    pub condition: Option<Verdict>,
    pub has_listed: bool,
}

enum Phase {
    /// With the token of the next page, if not the first.
    List(Option<String>),
    /// From this resource version.
    Watch(String),
}

#[derive(Default)]
struct Exchange {
    sent: Option<Instant>,
    status: u16,
    retry_after: Option<Duration>,
    splitter: Splitter,
    error_body: Vec<u8>,
    /// The end of a page, or any event.
    has_had_document: bool,
    next_phase: Option<Phase>,
    refusal: Option<ApiStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiStatus {
    code: u16,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    causes: Vec<Cause>,
    retry_after_seconds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
}

#[derive(Deserialize)]
struct Event<T> {
    r#type: String,
    object: T,
}

impl Reflector {
    pub fn new(seed: u64, now: Instant) -> Self {
        Self {
            phase: Phase::List(None),
            due: Some(now),
            exchange: Exchange::default(),
            back_off: FIRST_BACK_OFF,
            last_trouble: None,
            last_expiry: None,
            random: seed | 1,
            condition: None,
            has_listed: false,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub fn poll_request(&mut self, store: &mut Store, now: Instant) -> Option<Request> {
        self.due.take_if(|due| *due <= now)?;
        self.exchange = Exchange {
            sent: Some(now),
            ..Exchange::default()
        };
        // Spread out, so that a fleet does not renew its watches all at once.
        let lifetime = self.jitter(Duration::from_secs(300)).as_secs();
        let (parameters, timeout) = match &self.phase {
            Phase::List(None) => {
                store.begin_list();
                (format!("limit={PAGE_SIZE}"), SLACK)
            }
            Phase::List(Some(token)) => (
                format!("limit={PAGE_SIZE}&continue={}", escape(token)),
                SLACK,
            ),
            Phase::Watch(version) => (
                format!(
                    "watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={lifetime}",
                    escape(version)
                ),
                Duration::from_secs(lifetime) + SLACK,
            ),
        };
        // A node's status is large, and only its name and labels are read.
        let accept = match (store.query.kind, &self.phase) {
            (Kind::Node, Phase::List(_)) => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
            (Kind::Node, Phase::Watch(_)) => {
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
            _ => "application/json",
        };
        Some(Request {
            method: http::Method::GET,
            target: target(&store.query, &parameters),
            accept,
            body: None,
            timeout,
        })
    }

    pub fn handle_head(&mut self, status: u16, retry_after: Option<Duration>) {
        (self.exchange.status, self.exchange.retry_after) = (status, retry_after);
        if status == 200 && matches!(self.phase, Phase::Watch(_)) {
            self.condition = Some(Ok(()));
        }
    }

    /// After an error, end the request with it.
    pub fn handle_body(&mut self, bytes: &[u8], store: &mut Store) -> Verdict {
        if self.exchange.status != 200 {
            let room = ERROR_BODY_LIMIT - self.exchange.error_body.len();
            self.exchange.error_body.extend(bytes.iter().take(room));
            return Ok(());
        }
        let pieces = self.exchange.splitter.push(bytes);
        let outcome = pieces.and_then(|pieces| {
            pieces
                .into_iter()
                .try_for_each(|piece| self.handle_piece(piece, store))
        });
        outcome.map_err(|cause| {
            // Asking for the same bytes again would fail the same way.
            self.phase = Phase::List(None);
            Failure::new(
                Code::Protocol,
                format!(
                    "cannot read the {}: {}",
                    store.query.kind.resource().1,
                    excerpt(&cause)
                ),
            )
        })
    }

    fn handle_piece(&mut self, piece: Piece, store: &mut Store) -> Result<(), String> {
        match (piece, &mut self.phase) {
            (Piece::Item(json), Phase::List(_)) => store.stage(&parse(&json)?),
            (Piece::Item(_), Phase::Watch(_)) => {
                return Err("a list came in place of a watch".into());
            }
            (Piece::Document(json), Phase::List(asked)) => {
                let page = parse::<Raw>(&json)?.metadata;
                self.exchange.next_phase =
                    Some(match page.r#continue.filter(|token| !token.is_empty()) {
                        None if page.resource_version.is_empty() => {
                            return Err("the list has no resourceVersion".into());
                        }
                        None => Phase::Watch(page.resource_version),
                        token if token == *asked => {
                            return Err("the same page comes again and again".into());
                        }
                        token => Phase::List(token),
                    });
                self.exchange.has_had_document = true;
            }
            (Piece::Document(json), Phase::Watch(version)) => match parse::<Event<Raw>>(&json) {
                Ok(Event { r#type, object }) if r#type != "ERROR" => {
                    if r#type != "BOOKMARK" {
                        store.update(&object, r#type == "DELETED");
                    }
                    if !object.metadata.resource_version.is_empty() {
                        *version = object.metadata.resource_version;
                    }
                    self.exchange.has_had_document = true;
                }
                other => {
                    let error = parse::<Event<ApiStatus>>(&json)
                        .ok()
                        .filter(|event| event.r#type == "ERROR");
                    self.exchange.refusal =
                        Some(error.ok_or(other.err().unwrap_or_default())?.object);
                    return Ok(());
                }
            },
        }
        Ok(())
    }

    /// Whether the request should be ended now, though the server has not.
    pub fn is_refused(&self) -> bool {
        self.exchange.refusal.is_some()
    }

    /// `redact` takes secrets out of what the server says.
    pub fn handle_end(
        &mut self,
        ending: Verdict,
        redact: &dyn Fn(&str) -> String,
        store: &mut Store,
        now: Instant,
    ) {
        let mut exchange = std::mem::take(&mut self.exchange);
        if exchange.status != 200 && exchange.status != 0 {
            let body = parse(&exchange.error_body).unwrap_or_default();
            exchange.refusal = Some(ApiStatus {
                code: exchange.status,
                ..body
            });
        }
        let resource = store.query.kind.resource().1;
        let is_brief = exchange
            .sent
            .is_some_and(|sent| now < sent + SHORTEST_WATCH);
        let is_whole = match self.phase {
            Phase::List(_) => exchange.has_had_document,
            Phase::Watch(_) => exchange.has_had_document || !is_brief,
        };
        let failure = match (exchange.refusal, ending) {
            (Some(status), _) => {
                let asked = status
                    .details
                    .retry_after_seconds
                    .map(|seconds| Duration::from_secs(seconds.into()));
                exchange.retry_after = exchange.retry_after.or(asked);
                if status.is_expiry() && self.handle_expiry(now) {
                    return;
                }
                status.failure(resource, &redact(&status.message))
            }
            (None, Err(failure)) => failure,
            (None, Ok(())) if is_whole && exchange.splitter.is_at_rest() => {
                return self.handle_success(exchange.next_phase, store, now);
            }
            (None, Ok(())) => Failure::new(
                Code::Protocol,
                format!("the stream of {resource} ended early"),
            ),
        };
        self.condition = Some(Err(failure));
        self.due = Some(
            now + self.next_back_off(now).max(
                exchange
                    .retry_after
                    .unwrap_or_default()
                    .min(LONGEST_RETRY_AFTER),
            ),
        );
    }

    fn handle_success(&mut self, next_phase: Option<Phase>, store: &mut Store, now: Instant) {
        if let Some(Phase::Watch(_)) = next_phase {
            store.commit_list();
            self.has_listed = true;
            // If it is the watch that is refused, a good list is no recovery.
            self.condition.get_or_insert(Ok(()));
        }
        if let Some(phase) = next_phase {
            self.phase = phase;
        }
        self.due = Some(now);
    }

    /// Starts over. Says whether that is routine, which it is unless it has just happened.
    fn handle_expiry(&mut self, now: Instant) -> bool {
        (self.phase, self.due) = (Phase::List(None), Some(now));
        self.last_expiry
            .replace(now)
            .is_none_or(|last| now >= last + LONGEST_BACK_OFF * 3)
    }

    fn next_back_off(&mut self, now: Instant) -> Duration {
        let is_first = self
            .last_trouble
            .replace(now)
            .is_none_or(|last| now >= last + CALM);
        self.back_off = if is_first {
            FIRST_BACK_OFF
        } else {
            (self.back_off * 2).min(LONGEST_BACK_OFF)
        };
        self.jitter(self.back_off)
    }

    /// Between once and twice as long.
    fn jitter(&mut self, base: Duration) -> Duration {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        base + base * (self.random % 1000) as u32 / 1000
    }
}

impl ApiStatus {
    fn is_expiry(&self) -> bool {
        self.code == 410
            || self
                .details
                .causes
                .iter()
                .any(|cause| cause.reason == "ResourceVersionTooLarge")
    }

    fn failure(&self, resource: &str, message: &str) -> Failure {
        let (code, message) = (self.code, excerpt(message));
        match code {
            401 => Failure::new(
                Code::Denied,
                "the API server does not accept the token (HTTP 401); check the token file",
            ),
            403 => {
                let advice = format!("grant list and watch on {resource} in a ClusterRole");
                Failure::new(
                    Code::Denied,
                    format!("no permission (HTTP 403); {advice}: {message}"),
                )
            }
            _ => Failure::new(
                Code::RpcError,
                format!("HTTP {code} when asking for {resource}: {message}"),
            ),
        }
    }
}

fn target(query: &Query, parameters: &str) -> String {
    let (group, resource) = query.kind.resource();
    let mut target = format!("{group}/{resource}?{parameters}");
    let labels = query.selector.to_string();
    if !labels.is_empty() {
        target += &format!("&labelSelector={}", escape(&labels));
    }
    // Of these kinds, only pods can be selected by node.
    if let (Kind::Pod, Some(node)) = (query.kind, &query.node) {
        let node = node
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=");
        target += &format!(
            "&fieldSelector={}",
            escape(&format!("spec.nodeName={node}"))
        );
    }
    target
}

#[cfg(test)]
mod tests;
