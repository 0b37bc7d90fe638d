//! Several sockets that may each be the plugin. One that passes is enough.

use std::path::Path;

use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::{FileAt, Matches};
use crate::engine::report::Report;
use crate::transport::Address;
use crate::verdict::{Code, Cure, Failure};

/// Keeps the result of the instance that comes nearest to working, as that explains the most.
#[derive(Default)]
pub struct Instances {
    best: Option<(Nearness, Result<Report, Stop>)>,
}

/// From the worst to the best. An instance that has said who it is beats one that has not.
#[derive(PartialEq, PartialOrd)]
enum Nearness {
    NoSocket,
    Dead {
        is_identified: bool,
    },
    Broken {
        is_identified: bool,
    },
    Busy,
    /// It works, but the kubelet cannot use it.
    Unusable,
    Waiting,
    PassedWithUnknown,
    Passed,
}

impl Instances {
    pub fn add(&mut self, result: Result<Report, Stop>) {
        let nearness = match &result {
            Err(Stop::Waiting) => Nearness::Waiting,
            Err(Stop::Failed(failure)) => Nearness::of(failure, false),
            Ok(report) => match report.failure() {
                Some(failure) => Nearness::of(failure, true),
                None if report.verdict.is_unknown() => Nearness::PassedWithUnknown,
                None => Nearness::Passed,
            },
        };
        if self.best.as_ref().is_none_or(|(best, _)| *best < nearness) {
            self.best = Some((nearness, result));
        }
    }

    pub fn has_passed(&self) -> bool {
        (self.best.as_ref()).is_some_and(|(best, _)| *best > Nearness::Waiting)
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.best, Some((Nearness::Waiting, _)))
    }

    /// `None` if there was no instance.
    pub fn conclude(self) -> Option<Result<Report, Stop>> {
        self.best.map(|(_, result)| result)
    }
}

impl Nearness {
    fn of(failure: &Failure, is_identified: bool) -> Self {
        match failure.code {
            _ if failure.spares_liveness() => Self::Unusable,
            Code::Busy => Self::Busy,
            Code::Missing if !is_identified => Self::NoSocket,
            Code::Refused => Self::Dead { is_identified },
            _ => Self::Broken { is_identified },
        }
    }
}

/// The kubelet makes `folder`, and no plugin does. If it is absent, the mistake is in our own mounts,
/// and restarting the plugin would not cure the failure.
pub fn excuse_unmounted(
    evidence: &mut dyn Evidence,
    folder: &Path,
    result: Result<Report, Stop>,
) -> Result<Report, Stop> {
    match result {
        Err(Stop::Failed(mut failure)) if failure.code == Code::Missing => {
            if catch(evidence.get(FileAt(folder.into())))?.is_err() {
                failure.cure = Cure::Other;
            }
            Err(failure.into())
        }
        other => other,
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
    let Some(directory) = path.parent().filter(|_| pattern.contains('*')) else {
        return examine(evidence, address);
    };
    let listing = evidence.get(Matches(directory.into(), pattern.into()))?;
    let mut instances = Instances::default();
    for (socket, _) in &listing.sockets {
        instances.add(examine(evidence, &Address::Unix(socket.clone())));
    }
    instances.conclude().unwrap_or_else(|| {
        let cause = match &listing.gap {
            Some(gap) => format!("no socket matches, but {gap}"),
            None => "no socket matches".into(),
        };
        Err(Failure::new(Code::Missing, cause).during(address).into())
    })
}
