//! Our node's objects: its Node, pods, CSINode and ResourceSlices. A kind is followed only from when
//! it is first asked about, since most nodes have no DRA driver.

use std::cell::{Cell, Ref};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use super::rules::NodeRules;
use crate::check::plugin::devices;
use crate::check::{ClusterView, Gap};
use crate::engine::report::{DeviceCount, Report};
use crate::kube::{AnyStore, Object, Query, Shared, Store, SyncState, describe_unknown_name};
use crate::objects::csi_node::CsiNode;
use crate::objects::node::Node;
use crate::objects::plugin_pod::PluginPod;
use crate::objects::slices::{Published, ResourceSlice};
use crate::text::excerpt;
use crate::verdict::{Code, Failure, Verdict};

/// In `serve`, how long a check waits for the API server's first answer. Liveness waits with it.
const PATIENCE: Duration = Duration::from_millis(300);

pub struct View {
    pub rules: NodeRules,
    pub node: Shared<Store<Rc<Node>>>,
    pub pods: Shared<Store<Rc<PluginPod>>>,
    pub csi_node: Shared<Store<CsiNode>>,
    pub slices: Shared<Store<ResourceSlice>>,
    /// What the calendar said, and when.
    calendar: Cell<Option<(SystemTime, Instant)>>,
    /// When the node booted, if that is known.
    pub booted: Cell<Option<Instant>>,
}

impl View {
    pub fn new(rules: NodeRules) -> Self {
        let query = || Query::on_node(&rules.name);
        Self {
            node: Store::shared(query()),
            pods: Store::shared(query()),
            csi_node: Store::shared(query()),
            slices: Store::shared(query()),
            calendar: Cell::default(),
            booted: Cell::default(),
            rules,
        }
    }

    pub fn stores(&self) -> Vec<Shared<AnyStore>> {
        vec![
            self.node.clone(),
            self.pods.clone(),
            self.csi_node.clone(),
            self.slices.clone(),
        ]
    }

    pub fn set_date(&self, date: SystemTime, now: Instant) {
        self.calendar.set(Some((date, now)));
    }

    pub fn date(&self, now: Instant) -> SystemTime {
        let calendar = self.calendar.get();
        calendar.map_or(SystemTime::UNIX_EPOCH, |(date, then)| {
            date + now.saturating_duration_since(then)
        })
    }

    /// Whether the node booted so recently that its plugins' pods may still be starting.
    pub fn is_booting(&self, now: Instant) -> bool {
        self.booted
            .get()
            .is_some_and(|booted| now - booted < self.rules.time_to_start)
    }

    pub fn boot_date(&self, now: Instant) -> Option<SystemTime> {
        self.date(now).checked_sub(now - self.booted.get()?)
    }

    /// Whether a check should still wait for an answer that was asked for at `asked`.
    pub fn is_patient(&self, asked: Instant, now: Instant) -> bool {
        !self.rules.is_serving || now < asked + PATIENCE
    }

    /// The store, if its objects are the cluster's present ones.
    pub fn current<'a, T: Object>(
        &self,
        store: &'a Shared<Store<T>>,
        now: Instant,
    ) -> Result<Ref<'a, Store<T>>, Gap> {
        let asked = store.borrow_mut().want(now);
        let (store, resource) = (store.borrow(), T::KIND.resource);
        match &store.sync_state {
            SyncState::Current => Ok(store),
            SyncState::Syncing => Err(Gap {
                cause: Failure::new(
                    Code::NotReady,
                    format!("the API server's {resource} are not known yet"),
                ),
                is_coming: self.is_patient(asked, now),
            }),
            SyncState::Failed(failure) => Err(Gap {
                cause: failure.clone().during(&format!("cannot follow {resource}")),
                is_coming: false,
            }),
        }
    }

    pub fn own_node(&self, now: Instant) -> Result<Rc<Node>, Gap> {
        let store = self.current(&self.node, now)?;
        let node = store.objects().next().map(|(_, node)| Rc::clone(node));
        node.ok_or_else(|| Gap {
            cause: Failure::new(Code::Missing, describe_unknown_name(&self.rules.name)),
            is_coming: false,
        })
    }

    /// Empty if pods are not watched.
    pub fn plugin_pods(&self, now: Instant) -> Result<Vec<Rc<PluginPod>>, Gap> {
        if !self.rules.watches_pods {
            return Ok(Vec::new());
        }
        let store = self.current(&self.pods, now)?;
        Ok(store.objects().map(|(_, pod)| Rc::clone(pod)).collect())
    }

    pub fn published(&self, driver: &str, now: Instant) -> Result<Published, Gap> {
        let store = self.current(&self.slices, now)?;
        let slices = store.objects().map(|(_, slice)| slice);
        Ok(Published::by(slices.filter(|slice| slice.driver == driver)))
    }

    /// From 1.36 on, DRA can serve a name such as `nvidia.com/gpu`, and the Node never lists it.
    fn dra_hint(&self, now: Instant) -> Result<String, Gap> {
        let drivers: Vec<String> = match self.current(&self.slices, now) {
            Ok(store) => store
                .objects()
                .map(|(_, slice)| slice.driver.clone())
                .collect(),
            Err(gap) if gap.is_coming => return Err(gap),
            Err(_) => Vec::new(),
        };
        let has_devices = |driver: &&String| {
            self.published(driver, now)
                .is_ok_and(|published| published.usable > 0)
        };
        let driver = drivers
            .iter()
            .find(has_devices)
            .map(|driver| excerpt(driver));
        Ok(driver.map_or_else(String::new, |driver| format!("; DRA may serve that name, as {driver} publishes devices here: if so, use require={driver} instead")))
    }
}

impl ClusterView for View {
    fn judges_plugins(&self) -> bool {
        self.rules.has_view
    }

    fn kubelet_version(&self, now: Instant) -> Result<Option<u32>, Gap> {
        let store = self.node.borrow();
        if let Some((_, node)) = store.objects().next() {
            return Ok(node.kubelet_version);
        }
        let is_wanted = store.is_wanted();
        drop(store);
        if is_wanted {
            self.own_node(now).map(|node| node.kubelet_version)
        } else {
            Ok(None)
        }
    }

    fn judge_csi_driver(&self, driver: &str, now: Instant) -> Result<Report, Gap> {
        let (shown, node) = (excerpt(driver), &self.rules.name);
        let text = match self.current(&self.csi_node, now)?.objects().next() {
            Some((_, CsiNode { drivers })) if drivers.iter().any(|name| name == driver) => {
                return Ok(Report::SERVING);
            }
            Some(_) => format!(
                "{shown} is not in the CSINode {node}; see the logs of its registrar and of the kubelet"
            ),
            None => format!(
                "there is no CSINode {node} for {shown} to be in; check --node-name, and the kubelet's log"
            ),
        };
        Ok(Failure::advisory(Code::Unregistered, text).into())
    }

    fn judge_dra_driver(
        &self,
        driver: &str,
        least: Option<u64>,
        now: Instant,
    ) -> Result<Report, Gap> {
        let published = self.published(driver, now)?;
        let verdict = judge_slices(&published, &excerpt(driver), &self.rules.name, least);
        Ok(Report {
            devices: Some(DeviceCount {
                healthy: published.usable,
                all: published.devices,
            }),
            ..Report::new(verdict)
        })
    }

    fn judge_resource(&self, name: &str, least: Option<u64>, now: Instant) -> Result<Report, Gap> {
        let mut report = devices::count(
            "Node",
            &self.own_node(now)?.resources,
            name,
            least.unwrap_or(1),
        );
        let is_absent = report.devices.is_some_and(|count| count.all == 0);
        if let Some(failure) = report.failure().filter(|_| least.is_some() && is_absent) {
            report.verdict = failure.clone().with(&self.dra_hint(now)?).into();
        }
        Ok(report)
    }
}

fn judge_slices(published: &Published, driver: &str, node: &str, least: Option<u64>) -> Verdict {
    let Published {
        slices,
        devices,
        usable,
        partial_pool,
    } = published;
    let has = format!("{driver} has {usable} usable devices in its ResourceSlices for node {node}");
    let (code, text) = match (partial_pool, least.unwrap_or(1)) {
        (_, least) if *usable >= least && usable == devices => return Verdict::Pass,
        (_, least) if *usable >= least => {
            return Verdict::unchecked(&format!(
                "{has}, and {} that are tainted",
                devices - usable
            ));
        }
        _ if *slices == 0 => (
            Code::Unpublished,
            format!(
                "{driver} has no ResourceSlice for node {node}; read the driver's log, and check that its RBAC lets it create ResourceSlices"
            ),
        ),
        (Some((pool, count)), _) => {
            let (name, all) = (excerpt(&pool.name), pool.resource_slice_count);
            (
                Code::Unpublished,
                format!(
                    "{driver} has published {count} of the {all} ResourceSlices of its pool {name}; see its log"
                ),
            )
        }
        // Some drivers take a device out of its slice while it is in use.
        _ if *devices == 0 && least.is_none() => {
            return Verdict::unchecked(&format!(
                "the ResourceSlices of {driver} for node {node} are empty"
            ));
        }
        (None, least) => (
            Code::NoDevices,
            format!("{has}, expected at least {least}; see its log"),
        ),
    };
    Failure::advisory(code, text).into()
}
