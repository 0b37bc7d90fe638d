//! What discovery's checks have found, and what the last plan tells them.
//!
//! A check that finds something new does not report until there is a new plan. So no request is
//! answered without a plugin that its own listing has shown.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use super::plan::LeftOut;
use super::sockets::{FirstReply, Sockets};
use crate::check::{Gap, NodeConfig};
use crate::engine::call::Reply;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::need::{AllSockets, NodeListing};
use crate::engine::report::Report;

/// Shared by discovery and all its checks.
pub type SharedFindings = Rc<RefCell<Findings>>;

pub struct Findings {
    pub node: Rc<NodeConfig>,
    pub sockets: Sockets,
    /// The last that `sockets` was given. Each evaluation of a run reads the same one again.
    listing: Option<Rc<NodeListing>>,
    /// The pod-resources API's last reply, unless the last call failed.
    pub counts: Option<Rc<Reply>>,
    /// Something has been found since the last plan.
    pub has_news: bool,

    pub left_out: Rc<LeftOut>,
    /// Why the plan may be incomplete.
    pub gap: Option<Gap>,
    /// Until when a new socket may still say whose it is.
    pub identifying_until: Option<Instant>,
}

impl Findings {
    pub fn new(node: &Rc<NodeConfig>) -> Self {
        Self {
            node: Rc::clone(node),
            sockets: Sockets::new(Rc::clone(&node.directories)),
            listing: None,
            counts: None,
            has_news: true,
            left_out: Rc::default(),
            gap: None,
            identifying_until: None,
        }
    }

    pub fn has_listed(&self) -> bool {
        self.listing.is_some()
    }

    /// Lists the node's sockets. Each new listing is news, so there is a new plan for each round.
    pub fn list(&mut self, evidence: &mut dyn Evidence) -> Result<Rc<NodeListing>, Stop> {
        let listing = evidence.get(AllSockets(Rc::clone(&self.node.directories)))?;
        if self
            .listing
            .as_ref()
            .is_none_or(|last| !Rc::ptr_eq(last, &listing))
        {
            self.sockets.handle_listing(&listing, evidence.clock().now);
            (self.listing, self.has_news) = (Some(Rc::clone(&listing)), true);
        }
        Ok(listing)
    }

    pub fn handle_counts(&mut self, counts: Option<Rc<Reply>>) {
        self.has_news |= counts.as_ref().map(Rc::as_ptr) != self.counts.as_ref().map(Rc::as_ptr);
        self.counts = counts;
    }

    pub fn handle_reply(
        &mut self,
        evidence: &mut dyn Evidence,
        path: &Rc<Path>,
        reply: FirstReply<'_>,
    ) {
        let clock = evidence.clock();
        // A caller's deadline says nothing about the socket.
        if !clock.is_overdue {
            let file = evidence.socket(path).ok().map(|file| file.id.identity);
            self.has_news |= self.sockets.handle_reply(path, file, reply, clock.now);
        }
    }

    /// Waits until the plan takes in all that has been found, and says whether it is complete.
    pub fn await_plan(&self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        if self.has_news {
            evidence.await_news()?;
        }
        self.gap
            .as_ref()
            .map_or(Ok(Report::SERVING), |gap| gap.report(evidence))
    }

    /// Waits until each new socket has said whose it is, or has had its second to.
    pub fn await_identities(&self, evidence: &mut dyn Evidence) -> Result<(), Stop> {
        self.identifying_until
            .map_or(Ok(()), |_| evidence.await_news())
    }
}
