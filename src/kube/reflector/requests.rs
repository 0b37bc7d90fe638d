//! The requests of list and watch.

use std::time::Duration;

use crate::kube::client::{ApiRequest, escape};
use crate::kube::object::{Kind, Query};

const PAGE_SIZE: usize = 500;
/// For a page, and for a watch beyond the end that it asked for.
const SLACK: Duration = Duration::from_secs(60);

pub enum Ask<'a> {
    /// No older than this version; with none, the newest.
    List(&'a str),
    NextPage(&'a str),
    Watch {
        version: &'a str,
        lifetime: Duration,
    },
}

pub fn build(kind: &Kind, query: &Query, api_version: usize, ask: &Ask<'_>) -> ApiRequest {
    let mut timeout = SLACK;
    let parameters = match ask {
        Ask::List("") => format!("limit={PAGE_SIZE}"),
        // The watch cache answers this in one piece. The limit is for a server that has none.
        Ask::List("0") => format!("resourceVersion=0&limit={PAGE_SIZE}"),
        // With a limit, this would be read from etcd.
        Ask::List(version) => format!("resourceVersion={}", escape(version)),
        Ask::NextPage(token) => format!("limit={PAGE_SIZE}&continue={}", escape(token)),
        Ask::Watch { version, lifetime } => {
            timeout += *lifetime;
            format!(
                "watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
                escape(version),
                lifetime.as_secs()
            )
        }
    };
    let accept = match (kind.is_metadata_only, ask) {
        (true, Ask::Watch { .. }) => {
            "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
        }
        (true, _) => {
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
        }
        _ => "application/json",
    };
    let group = kind.groups.get(api_version).unwrap_or(&"");
    let mut target = format!("{group}/{}?{parameters}", kind.resource);
    let labels = query.selector.to_string();
    if !labels.is_empty() {
        target += &format!("&labelSelector={}", escape(&labels));
    }
    if let (Some(field), Some(node)) = (kind.node_field, &query.node) {
        let node = node
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=");
        target += &format!("&fieldSelector={}", escape(&format!("{field}={node}")));
    }
    ApiRequest {
        method: http::Method::GET,
        target,
        accept,
        body: None,
        timeout,
    }
}
