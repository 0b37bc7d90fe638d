//! An API server that gives the verdicts it is told to. `node/tests/` has one that holds real objects.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use crate::check::{ClusterView, Gap};
use crate::discovery::{Expectation, Expected, Inventory, Sockets, Standing, SubjectKind};
use crate::engine::report::Report;
use crate::resource::Resource;
use crate::verdict::{Code, Failure, Verdict};

pub const POD: &str = "pod/ns/gpu-1";
pub const RESOURCE: &str = "a.io/gpu";

/// It holds `None` while it is away.
#[derive(Clone, Default)]
pub struct FakeCluster(Rc<RefCell<Option<Verdicts>>>);

#[derive(Clone, Default)]
pub struct Verdicts {
    /// Why no driver shows in the CSINode or the ResourceSlices.
    pub drivers: Option<Code>,
    pub is_pod_crashing: bool,
    pub lacks_devices: bool,
}

impl FakeCluster {
    pub fn show(&self, verdicts: Option<Verdicts>) {
        self.0.replace(verdicts);
    }

    fn judge(&self, fault: fn(&Verdicts) -> Option<Code>) -> Result<Report, Gap> {
        let code = self.0.borrow().as_ref().map(fault).ok_or(Gap {
            cause: Failure::new(Code::Refused, "the API server is away"),
            is_coming: false,
        })?;
        Ok(code.map_or(Report::SERVING, |code| {
            Failure::advisory(code, "staged").into()
        }))
    }
}

impl ClusterView for FakeCluster {
    fn judges_plugins(&self) -> bool {
        true
    }

    fn kubelet_version(&self, _: Instant) -> Result<Option<u32>, Gap> {
        Ok(None)
    }

    fn judge_csi_driver(&self, _: &str, _: Instant) -> Result<Report, Gap> {
        self.judge(|verdicts| verdicts.drivers)
    }

    fn judge_dra_driver(&self, _: &str, _: Option<u64>, _: Instant) -> Result<Report, Gap> {
        self.judge(|verdicts| verdicts.drivers)
    }

    fn judge_resource(&self, _: &str, _: Option<u64>, _: Instant) -> Result<Report, Gap> {
        self.judge(|verdicts| verdicts.lacks_devices.then_some(Code::NoDevices))
    }
}

/// It expects [`POD`] and [`RESOURCE`].
impl Inventory for FakeCluster {
    fn expect(&mut self, _: &Sockets, _: Option<&[Resource]>, _: Instant) -> Expected {
        let pod = self.judge(|verdicts| verdicts.is_pod_crashing.then_some(Code::NotReady));
        let gap = pod.clone().err();
        let verdict = pod.map_or(Verdict::unknown("away"), |report| report.verdict);
        let pod = Expectation {
            name: POD.into(),
            kind: SubjectKind::Workload,
            standing: Standing::Known(verdict),
            ..Expectation::default()
        };
        let resource = Expectation {
            name: RESOURCE.into(),
            kind: SubjectKind::Resource,
            has_had_devices: true,
            ..Expectation::default()
        };
        Expected {
            named: vec![pod.into(), resource.into()],
            gap,
            ..Expected::default()
        }
    }
}
