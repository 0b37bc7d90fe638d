//! `--objects FILE`. A file does not say which queries made it, so that is judged from what it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;

use super::stream;
use crate::kinds::Kind;
use crate::objects::csi_node::CsiNode;
use crate::snapshot::{Query, Scope, Snapshot};
use crate::text::os_error;

pub fn read(paths: &[PathBuf], snapshot: &mut Snapshot) -> Result<(), String> {
    let mut namespaces: BTreeMap<Kind, BTreeSet<String>> = BTreeMap::new();
    for path in paths {
        let file =
            File::open(path).map_err(|error| format!("{}: {}", path.display(), os_error(error)))?;
        stream::read(file, snapshot, &mut |kind, object| {
            namespaces
                .entry(kind)
                .or_default()
                .insert(object.namespace.clone());
        })
        .map_err(|cause| {
            format!(
                "{}: {cause}; --objects takes the output of kubectl get -o json",
                path.display()
            )
        })?;
    }
    if namespaces.is_empty() {
        return Err(
            "--objects holds no pod and no Node; it takes the output of kubectl get -o json".into(),
        );
    }
    snapshot.lacks_clock = snapshot.nodes.is_empty();
    let spans_namespaces = |kind| namespaces.get(&kind).is_some_and(|found| found.len() > 1);
    let mut nodes_of_pods = snapshot
        .pods
        .values()
        .filter(|pod| !pod.has_ended())
        .flat_map(|pod| &pod.node);
    let lacks_nodes = nodes_of_pods.any(|node| !snapshot.nodes.contains_key(node));
    for (&kind, found) in &namespaces {
        let is_whole = match kind {
            Kind::Node => !lacks_nodes,
            Kind::CsiNode => {
                snapshot.names::<CsiNode>().count() >= snapshot.nodes.len() && !lacks_nodes
            }
            _ => !kind.is_namespaced() || spans_namespaces(kind) || spans_namespaces(Kind::Pod),
        };
        let mut scopes: Vec<Scope> = found.iter().cloned().map(Scope::Namespace).collect();
        scopes.extend(is_whole.then_some(Scope::All));
        snapshot.outcomes.extend(
            scopes
                .into_iter()
                .map(|scope| (Query { kind, scope }, Ok(()))),
        );
    }
    Ok(())
}
