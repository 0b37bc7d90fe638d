//! Follows each of the pod's volumes to its driver, and judges the claims on the way.

use super::case::{Case, missing};
use super::finding::{Fault, Finding, Step};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::meta::split;
use crate::kinds::pod::{Source, Volume};
use crate::kinds::storage::{PersistentVolume, VolumeClaim};
use crate::plugin::{Plugin, PluginKind};
use crate::snapshot::Lookup;
use crate::words::near_match;

/// A volume of the pod, with as much as can be read of what is behind it.
pub struct Followed<'a> {
    pub volume: &'a Volume,
    pub claim: Option<&'a VolumeClaim>,
    pub persistent: Option<&'a PersistentVolume>,
    pub driver: Option<Plugin>,
}

impl Followed<'_> {
    /// The name that the kubelet's messages give it.
    pub fn kubelet_name(&self) -> &str {
        self.claim
            .map_or(&self.volume.name, |claim| &claim.spec.volume_name)
    }

    /// Whether it is certain that no plugin serves it.
    pub fn is_built_in(&self) -> bool {
        self.driver.is_none() && (self.volume.source == Source::Other || self.persistent.is_some())
    }

    pub fn goal(&self, verb: &str) -> String {
        format!("{verb} the volume \"{}\"", self.volume.name)
    }
}

impl<'a> Case<'a> {
    pub fn volumes(&self) -> Vec<Followed<'a>> {
        self.pod
            .volumes
            .iter()
            .map(|volume| self.follow(volume))
            .collect()
    }

    fn follow(&self, volume: &'a Volume) -> Followed<'a> {
        let claim: Option<&VolumeClaim> = match &volume.source {
            Source::Claim(name) | Source::Ephemeral(name) => self.snapshot.get(name).found(),
            _ => None,
        };
        let bound = claim.filter(|claim| claim.is_bound());
        let persistent: Option<&PersistentVolume> =
            bound.and_then(|claim| self.snapshot.get(&claim.spec.volume_name).found());
        let driver = match (&volume.source, persistent) {
            (Source::Inline(driver), _) => Some(driver.as_str()),
            (Source::Migrated(driver), _) => Some(*driver),
            (_, Some(persistent)) => persistent.driver(),
            // A provisioner that is no CSI driver has a slash in its name.
            (_, None) => bound
                .and_then(VolumeClaim::provisioner)
                .filter(|name| !name.contains('/')),
        };
        Followed {
            volume,
            claim,
            persistent,
            driver: driver.map(|name| Plugin::new(PluginKind::Csi, name)),
        }
    }

    /// Why the volume has no claim that the pod can use.
    pub fn judge_volume_claim(&self, followed: &Followed<'_>) -> Option<Finding> {
        let (Source::Claim(name) | Source::Ephemeral(name)) = &followed.volume.source else {
            return None;
        };
        let (namespace, short_name) = split(name);
        let is_ephemeral = matches!(followed.volume.source, Source::Ephemeral(_));
        let unusable = |summary: String| {
            Finding::new(Fault::NoPlugin, "claim-unusable", summary)
                .next(Advice::new("look at the claim").describe(Kind::VolumeClaim, name))
        };
        let finding = match self.snapshot.get::<VolumeClaim>(name) {
            Lookup::Unknown => return None,
            Lookup::Absent if is_ephemeral => self.unmade_claim("FailedBinding"),
            Lookup::Absent => {
                let claims = self.snapshot.in_namespace::<VolumeClaim>(namespace).items;
                missing(
                    Kind::VolumeClaim,
                    short_name,
                    near_match(short_name, claims.iter().map(|claim| &*claim.metadata.name)),
                )
            }
            Lookup::Found(claim) if claim.status.phase == "Lost" => unusable(format!(
                "the claim {short_name} has lost its PersistentVolume"
            )),
            Lookup::Found(claim)
                if claim.metadata.deletion_timestamp.is_some() && self.pod.node.is_none() =>
            {
                unusable(format!("the claim {short_name} is being deleted"))
            }
            Lookup::Found(claim)
                if is_ephemeral
                    && claim
                        .metadata
                        .owner_references
                        .iter()
                        .all(|owner| owner.uid != self.pod.uid) =>
            {
                unusable(format!("the claim {short_name} was not made for this pod"))
            }
            Lookup::Found(_) => return None,
        };
        Some(finding.at(Step::Claim, followed.goal("for")))
    }

    /// Kubernetes has not made a claim from the pod's template. `reason` is that of the Event which would say why.
    pub fn unmade_claim(&self, reason: &str) -> Finding {
        let event = self
            .events()
            .into_iter()
            .find(|event| event.reason == reason);
        let (fault, next) = match event {
            Some(_) => (Fault::NoPlugin, "mend what the event names"),
            None => (Fault::Unknown, "read the log of kube-controller-manager"),
        };
        Finding::new(fault, "claim-not-made", "Kubernetes has not made its claim")
            .next(Advice::new(next))
            .quoting(event)
    }
}
