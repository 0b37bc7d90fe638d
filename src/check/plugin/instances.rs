//! Several sockets that may each be the plugin. One that passes is enough.

use crate::model::Address;
use crate::model::check::{Evidence, Report, Stop};
use crate::model::reason::{Code, Failure};
use crate::model::text::matches_pattern;

#[derive(Default)]
pub struct Instances {
    /// With its rank.
    best: Option<(u8, Result<Report, Stop>)>,
}

impl Instances {
    pub fn add(&mut self, outcome: Result<Report, Stop>) {
        let failure = match &outcome {
            Ok(report) => report.verdict.as_ref().err(),
            Err(Stop::Failed(failure)) => Some(failure),
            Err(Stop::Waiting) => None,
        };
        // Of failures, the one that is nearest to a working plugin explains the most.
        let rank = match (&outcome, failure) {
            (Err(Stop::Waiting), _) => 10,
            (Ok(report), None) => 11 + u8::from(report.unknown.is_none()),
            (_, Some(failure)) if failure.spares_liveness => 9,
            (_, Some(failure)) if failure.code == Code::Busy => 8,
            (_, failure) => {
                let is_identified = outcome.is_ok();
                u8::from(is_identified)
                    + match failure.map(|failure| failure.code) {
                        Some(Code::Missing) if !is_identified => 0,
                        Some(Code::Refused) => 2,
                        _ => 4,
                    }
            }
        };
        if self.best.as_ref().is_none_or(|(best, _)| *best < rank) {
            self.best = Some((rank, outcome));
        }
    }

    pub fn has_passed(&self) -> bool {
        matches!(&self.best, Some((_, Ok(report))) if report.verdict.is_ok())
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.best, Some((_, Err(Stop::Waiting))))
    }

    /// `None` if there was no instance.
    pub fn conclude(self) -> Option<Result<Report, Stop>> {
        self.best.map(|(_, outcome)| outcome)
    }
}

type Examine<'a> = &'a mut dyn FnMut(&mut dyn Evidence, &Address) -> Result<Report, Stop>;

/// Examines `address` or, if its file name holds a `*`, each socket that matches.
pub fn any_match(
    evidence: &mut dyn Evidence,
    address: &Address,
    examine: Examine<'_>,
) -> Result<Report, Stop> {
    let Address::Unix(path) = address else {
        return examine(evidence, address);
    };
    let pattern = super::names::base(path);
    let Some(parent) = path.parent().filter(|_| pattern.contains('*')) else {
        return examine(evidence, address);
    };
    let directory = parent.join(".");
    let listing = evidence.listing(&directory)?;
    let mut instances = Instances::default();
    for socket in &listing.sockets {
        let name = super::names::base(socket);
        if socket.parent() == Some(&directory) && matches_pattern(pattern, name) {
            instances.add(examine(evidence, &Address::Unix(parent.join(name).into())));
        }
    }
    instances.conclude().unwrap_or_else(|| {
        let cause = match listing.is_cut {
            true => "no socket matches, but the directory holds too many files to look at all",
            false => "no socket matches",
        };
        Err(Failure::new(Code::Missing, cause).during(address).into())
    })
}
