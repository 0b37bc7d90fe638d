//! What the kubelet refuses in an answer to GetInfo, or cannot dial. The same from 1.32 to 1.38,
//! except where a rule is given the release.

use crate::proto::registration::PluginInfo;
use crate::resource::{is_driver_name, is_resource_name};
use crate::text::{excerpt, quoted};

pub const DRA: &str = "DRAPlugin";
pub const CSI: &str = "CSIPlugin";
pub const DEVICE: &str = "DevicePlugin";
pub const TYPES: [&str; 3] = [DRA, CSI, DEVICE];

const V1: &str = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources";
const V1BETA1: &str = "/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodePrepareResources";
const V1ALPHA: &str = "/v1alpha3.Node/NodePrepareResources";

/// The first minor release that speaks DRA v1, has dropped the alpha, and stays connected.
pub const DRA_GA: u32 = 34;
/// The longest path that Go dials.
const PATH_LIMIT: usize = 107;

/// Why the kubelet cannot use this plugin, if it cannot.
pub fn refusal(info: &PluginInfo) -> Option<String> {
    let (kind, versions) = (info.r#type.as_str(), &info.supported_versions);
    let offers = |is_good: fn(&str) -> bool| versions.iter().any(|version| is_good(version));
    let (what, value, wanted) = match kind {
        DRA | CSI | DEVICE if versions.is_empty() => {
            return Some("the plugin names no API version, so the kubelet refuses it".into());
        }
        DRA | CSI if !is_driver_name(&info.name) => {
            ("name", &info.name, "a DNS name of at most 63 characters")
        }
        DEVICE if !is_resource_name(&info.name) => (
            "name",
            &info.name,
            "a resource name such as example.com/gpu",
        ),
        CSI if !offers(is_csi_1) => ("versions", &versions.join(", "), "one such as 1.0.0"),
        DEVICE if !offers(|version| version == "v1beta1") => {
            ("versions", &versions.join(", "), "v1beta1")
        }
        DRA | CSI | DEVICE if is_diallable(&info.endpoint) => return None,
        DRA | CSI | DEVICE => (
            "endpoint",
            &info.endpoint,
            "a plain absolute path of at most 107 bytes",
        ),
        _ => ("type", &info.r#type, "DRAPlugin, CSIPlugin or DevicePlugin"),
    };
    Some(format!(
        "the kubelet cannot use the {what} {}; it needs {wanted}",
        quoted(&excerpt(value))
    ))
}

/// The kubelet reads an endpoint as a URL. An empty one stands for the registration socket.
fn is_diallable(endpoint: &str) -> bool {
    let is_special = |byte: u8| matches!(byte, b'?' | b'#' | b'%') || byte.is_ascii_control();
    endpoint.is_empty()
        || (endpoint.starts_with('/')
            && endpoint.len() <= PATH_LIMIT
            && !endpoint.bytes().any(is_special))
}

/// The Prepare method that the kubelet calls, and whether every kubelet release can use the plugin.
pub fn prepare_method(offered: &[String]) -> Option<(&'static str, bool)> {
    let offers = |wanted: &str| offered.iter().any(|version| version == wanted);
    let current = offered.iter().find_map(|version| match version.as_str() {
        "v1.DRAPlugin" => Some(V1),
        "v1beta1.DRAPlugin" => Some(V1BETA1),
        _ => None,
    });
    let alpha = (offers("v1alpha3.NodeService") || offers("1.0.0")).then_some(V1ALPHA);
    Some((current.or(alpha)?, offers("v1beta1.DRAPlugin")))
}

/// The Unprepare method of the same API version.
pub fn unprepare_method(prepare: &str) -> &'static str {
    match prepare {
        V1 => "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodeUnprepareResources",
        V1BETA1 => "/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodeUnprepareResources",
        _ => "/v1alpha3.Node/NodeUnprepareResources",
    }
}

pub fn release_speaks(minor: u32, method: &str) -> bool {
    (minor >= DRA_GA) != (method == V1ALPHA)
}

/// `1.` and a digit; whatever follows is taken as a suffix.
fn is_csi_1(version: &str) -> bool {
    let version = version.trim_ascii_start();
    let version = version.strip_prefix('v').unwrap_or(version);
    matches!(version.as_bytes(), [b'1', b'.', b'0'..=b'9', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(kind: &str, name: &str, version: &str, endpoint: &str) -> Option<String> {
        refusal(&PluginInfo {
            r#type: kind.into(),
            name: name.into(),
            endpoint: endpoint.into(),
            supported_versions: version.split_terminator('|').map(String::from).collect(),
        })
    }

    #[test]
    fn what_the_kubelet_takes_passes() {
        let longest = format!("/{}", "a".repeat(106));
        for (kind, name, version, endpoint) in [
            (DRA, "gpu.example.com", "v1.DRAPlugin", ""),
            (DRA, "GPU", "1.0.0", longest.as_str()),
            (CSI, "a-b.c", "0.3.0| v1.2", "/a b/../c"),
            (CSI, "a", "1.0.0-rc1", "/a"),
            (DEVICE, "example.com/A_b.c", "v1|v1beta1", "/a"),
        ] {
            assert_eq!(refused(kind, name, version, endpoint), None);
        }
    }

    #[test]
    fn what_it_refuses_is_named() {
        let too_long = format!("/{}", "a".repeat(107));
        let mut cases = vec![
            ("draplugin", "a", "v1.DRAPlugin", "/a", "type"),
            (DRA, "a", "", "/a", "no API version"),
            (DEVICE, "a.io/b", "v1", "/a", "versions"),
        ];
        for endpoint in ["dra.sock", "unix:///a", "/a?b", "/a%20", &too_long] {
            cases.push((DRA, "a", "v1.DRAPlugin", endpoint, "endpoint"));
        }
        for name in ["", "a_b", "a..b", "-a", &too_long[1..65]] {
            cases.push((CSI, name, "1.0.0", "/a", "name"));
        }
        for version in [
            "1", "v1", "01.0", "V1.0", "0.3.0", "2.0.0", "10.0", "v1beta1",
        ] {
            cases.push((CSI, "a", version, "/a", "versions"));
        }
        for name in [
            "gpu",
            "a.kubernetes.io/b",
            "requests.a/b",
            "A.io/b",
            "a/b/c",
            "a/",
        ] {
            cases.push((DEVICE, name, "v1beta1", "/a", "name"));
        }
        for (kind, name, version, endpoint, word) in cases {
            let text = refused(kind, name, version, endpoint).unwrap_or_default();
            assert!(text.contains(word), "{name} {version} {endpoint}: {text}");
        }
    }
}
