//! Why a pod's ResourceClaims have no devices. It counts a driver's devices, and evaluates no selector.

use std::collections::{BTreeMap, BTreeSet};

use super::case::{Case, missing, surest};
use super::finding::{Fault, Finding, Step};
use super::registration::not_installed;
use super::supply::{Nodes, describe_unplaced, in_use, out_of_reach, too_many};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::dra::{DeviceClass, Request, ResourceClaim};
use crate::kinds::meta::{full_name, split};
use crate::kinds::pod::Claim;
use crate::objects::slices::{Published, ResourceSlice};
use crate::plugin::{Plugin, PluginKind};
use crate::snapshot::Lookup;
use crate::words::{counted, near_match};

/// A driver's slices, by node.
type Slices<'a> = BTreeMap<&'a str, Vec<&'a ResourceSlice>>;

impl<'a> Case<'a> {
    pub fn device_claims(&self) -> Vec<&'a ResourceClaim> {
        let claims = self.pod.claims.iter().filter_map(|claim| match claim {
            Claim::Named(name) => self.snapshot.get(name).found(),
            Claim::Unmade(_) => None,
        });
        claims.collect()
    }

    /// The drivers that the kubelet must call for the pod's claims.
    pub fn device_drivers(&self) -> Vec<Plugin> {
        let devices = self
            .device_claims()
            .into_iter()
            .flat_map(ResourceClaim::devices)
            .filter(|device| device.needs_node_plugin());
        let drivers: BTreeSet<Plugin> = devices
            .map(|device| Plugin::new(PluginKind::Dra, &device.driver))
            .collect();
        drivers.into_iter().collect()
    }

    /// The claim step: a claim or a class that does not exist.
    pub fn judge_device_claims(&self) -> Option<Finding> {
        let findings = self.pod.claims.iter().filter_map(|claim| match claim {
            Claim::Unmade(template) => Some(self.unmade_claim("FailedResourceClaimCreation").at(
                Step::Claim,
                format!("for a claim from the template \"{template}\""),
            )),
            Claim::Named(name) => Some(
                self.judge_device_claim(name)?
                    .at(Step::Claim, format!("for the claim \"{}\"", split(name).1)),
            ),
        });
        surest(findings)
    }

    fn judge_device_claim(&self, name: &str) -> Option<Finding> {
        let (namespace, short_name) = split(name);
        let claim = match self.snapshot.get::<ResourceClaim>(name) {
            Lookup::Absent => {
                let claims = self.snapshot.in_namespace::<ResourceClaim>(namespace).items;
                let near = near_match(short_name, claims.iter().map(|claim| &*claim.metadata.name));
                return Some(missing(Kind::ResourceClaim, short_name, near));
            }
            lookup => lookup
                .found()
                .filter(|claim| claim.status.allocation.is_none())?,
        };
        let mut classes = claim
            .requests()
            .flatten()
            .map(|request| &request.device_class_name);
        let class = classes
            .find(|class| matches!(self.snapshot.get::<DeviceClass>(class), Lookup::Absent))?;
        Some(missing(
            Kind::DeviceClass,
            class,
            near_match(class, self.snapshot.names::<DeviceClass>()),
        ))
    }

    /// The schedule step. `message` is the scheduler's.
    pub fn judge_device_requests(&self, nodes: &Nodes<'a>, message: &str) -> Option<Finding> {
        let claims = self.device_claims();
        let judge = |request: &&Request| {
            let class = self
                .snapshot
                .get::<DeviceClass>(&request.device_class_name)
                .found()
                .filter(|_| !request.has_privilege())?;
            self.judge_class(class, request.count(), nodes, message)
        };
        let unallocated = claims
            .iter()
            .filter(|claim| claim.status.allocation.is_none());
        let blocked = unallocated
            .flat_map(|claim| claim.requests())
            .filter_map(|alternatives| {
                alternatives
                    .iter()
                    .map(judge)
                    .collect::<Option<Vec<Finding>>>()?
                    .into_iter()
                    .next()
            });
        let pinned = claims.iter().filter_map(|claim| {
            let selector = claim.status.allocation.as_ref()?.node_selector.as_ref()?;
            let holders = nodes.all.iter().filter(|node| selector.matches(node));
            let holders: Vec<&str> = holders.map(|node| node.name.as_str()).collect();
            let is_pinned =
                !holders.is_empty() && !nodes.allowed.iter().any(|node| selector.matches(node));
            is_pinned.then(|| {
                out_of_reach(
                    &format!("the devices of the claim {}", claim.metadata.name),
                    &holders,
                )
            })
        });
        surest(pinned.chain(blocked))
    }

    /// `None` if the class's driver has `count` devices free on a node, or if that cannot be told.
    pub fn judge_class(
        &self,
        class: &DeviceClass,
        count: u64,
        nodes: &Nodes<'a>,
        message: &str,
    ) -> Option<Finding> {
        let driver = Plugin::new(PluginKind::Dra, class.driver()?);
        let mut everywhere = Slices::new();
        for slice in self
            .snapshot
            .all::<ResourceSlice>()
            .complete()?
            .into_iter()
            .filter(|slice| slice.driver == driver.name)
        {
            // Devices that several nodes can reach are not counted here.
            everywhere
                .entry(slice.node.as_deref()?)
                .or_default()
                .push(slice);
        }
        let allowed = nodes
            .allowed
            .iter()
            .filter_map(|node| everywhere.get_key_value(node.name.as_str()));
        let published: Vec<(&str, Published)> = allowed
            .map(|(node, slices)| (*node, Published::by(slices.iter().copied())))
            .collect();
        let fitting: Vec<(&str, u64)> = published
            .iter()
            .map(|(node, own)| (*node, own.usable))
            .filter(|(_, usable)| *usable >= count)
            .collect();
        if !fitting.is_empty() {
            // The scheduler looks at devices only on nodes that pass its other tests.
            return self
                .judge_allocations(&driver, count, &fitting, &everywhere)
                .filter(|_| message.contains("claim") || message.contains("Insufficient"));
        }
        if let Some(finding) = published
            .iter()
            .find_map(|(node, own)| self.judge_pool(&driver, node, own, count))
        {
            return Some(finding);
        }
        if let Some((node, own)) = published
            .iter()
            .filter(|(_, own)| own.usable > 0)
            .max_by_key(|(_, own)| own.usable)
        {
            return Some(too_many(count, &driver.name, own.usable, node).about(&driver));
        }
        let others: Vec<&str> = everywhere
            .keys()
            .copied()
            .filter(|node| published.iter().all(|(own, _)| own != node))
            .collect();
        Some(self.judge_unpublished(&driver, nodes, &others))
    }

    /// A node whose slices would have enough, if the scheduler could use them.
    fn judge_pool(
        &self,
        driver: &Plugin,
        node: &str,
        published: &Published,
        count: u64,
    ) -> Option<Finding> {
        let finding = match &published.partial_pool {
            Some((pool, slices)) => Finding::new(
                Fault::Plugin,
                "unpublished",
                format!("its driver has published only a part of its devices on {node}"),
            )
            .cause(format!(
                "the pool {} has {slices} of its {}, so the scheduler leaves it out",
                pool.name,
                counted(pool.resource_slice_count, "ResourceSlice")
            )),
            None if published.devices >= count => Finding::new(
                Fault::Plugin,
                "devices-unhealthy",
                format!(
                    "{node} has {} of {} usable",
                    published.usable,
                    counted(published.devices, "device")
                ),
            )
            .cause("the driver has tainted the others"),
            None => return None,
        };
        Some(self.examine(driver, node).sign(finding))
    }

    /// `fitting` are nodes, each with its number of usable devices. `None` unless all have too few left.
    fn judge_allocations(
        &self,
        driver: &Plugin,
        count: u64,
        fitting: &[(&str, u64)],
        slices: &Slices<'_>,
    ) -> Option<Finding> {
        let claims = self.snapshot.all::<ResourceClaim>();
        let mut by_pool: BTreeMap<&str, Vec<&ResourceClaim>> = BTreeMap::new();
        for claim in claims.items {
            for device in claim
                .devices()
                .filter(|device| device.driver == driver.name && device.is_exclusive())
            {
                by_pool.entry(&device.pool).or_default().push(claim);
            }
        }
        let (mut users, mut total, mut most_free) = (BTreeMap::<String, u64>::new(), 0, 0);
        for (node, usable) in fitting {
            let pools: BTreeSet<&str> = slices
                .get(node)?
                .iter()
                .map(|slice| slice.pool.name.as_str())
                .collect();
            let holders: Vec<_> = pools
                .iter()
                .filter_map(|pool| by_pool.get(pool))
                .flatten()
                .collect();
            let free = usable.saturating_sub(holders.len() as u64);
            if free >= count {
                if claims.is_complete {
                    self.rule_out(format!(
                        "{node} has {} of {} free, if the claim's selectors accept them",
                        counted(free, "device"),
                        driver.name
                    ));
                }
                return None;
            }
            for claim in holders {
                let user = claim
                    .status
                    .reserved_for
                    .first()
                    .map_or(&claim.metadata.name, |user| &user.name);
                *users
                    .entry(full_name(&claim.metadata.namespace, user))
                    .or_default() += 1;
            }
            (total, most_free) = (total + usable, free.max(most_free));
        }
        let users = users
            .iter()
            .map(|(name, used)| (*used, name.as_str()))
            .collect();
        Some(in_use(&driver.name, count, total, most_free, users).about(driver))
    }

    /// No node that the pod may use has a device of the driver. `others` are the other nodes with slices.
    fn judge_unpublished(&self, driver: &Plugin, nodes: &Nodes<'a>, others: &[&str]) -> Finding {
        let summary = "its driver has published no devices";
        let examined = self
            .likely_node(driver, nodes)
            .map(|node| self.examine(driver, &node.name));
        if !others.is_empty() {
            // Its pod may well fail on nodes that lack the hardware, so only the ledger shows that this one had it.
            let failing = examined
                .filter(|found| found.failing.is_some())
                .and_then(|found| found.breakdown());
            return failing.unwrap_or_else(|| out_of_reach(&driver.name, others).about(driver));
        }
        if let Some(finding) = examined.as_ref().and_then(|found| found.breakdown()) {
            return Finding {
                summary: summary.into(),
                ..finding
            };
        }
        if let Some(finding) = self.judge_name(driver) {
            return finding;
        }
        let unsure = |cause: &str| {
            Finding::new(Fault::Unknown, "unpublished", summary)
                .cause(cause)
                .about(driver)
        };
        if let Some(found) = examined {
            let cause =
                "it lacks the right to create ResourceSlices, or the node lacks the hardware";
            return found
                .suspect("unpublished", summary)
                .unwrap_or_else(|| found.sign(unsure(cause)));
        }
        if let Some(set) = self.plugin_sets(driver).first() {
            let next = Advice::new("compare its selector with the nodes' labels");
            return unsure(&describe_unplaced(set)).next(next.describe(Kind::DaemonSet, &set.name));
        }
        if self.snapshot.has_all(Kind::DaemonSet) && self.nodes_with(driver) == Some(0) {
            return not_installed(driver);
        }
        unsure("it is broken or not installed, or no node has the hardware")
            .next(Advice::new("find the driver's pods, and read their log"))
    }
}
