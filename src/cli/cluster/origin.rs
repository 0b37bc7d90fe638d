//! Where the objects come from: a file, a server that the flags name, or the pod's own server.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::cli::flags::{AnyFlag, ClusterFlag, Given};
use crate::kube::{ApiServer, Origin, Secrets};
use crate::transport::Address;
use crate::transport::net::TlsOptions;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn origin(given: &Given<'_>, warnings: &mut Vec<String>) -> Result<Origin, String> {
    if let Some(path) = given.text(ClusterFlag::Objects) {
        return match [
            ClusterFlag::ApiServer,
            ClusterFlag::TokenFile,
            ClusterFlag::CaFile,
        ]
        .iter()
        .find(|flag| given.has(**flag))
        {
            Some(flag) => Err(format!("--objects and {} exclude each other", flag.name())),
            None => Ok(Origin::File(path.into())),
        };
    }
    let path = |flag| given.text(flag).map(PathBuf::from);
    let (mut token_file, mut ca_file) = (path(ClusterFlag::TokenFile), path(ClusterFlag::CaFile));
    let url = match given.text(ClusterFlag::ApiServer) {
        Some(url) => url,
        // The service account's token goes only to the pod's own API server.
        None => {
            token_file.get_or_insert_with(|| Path::new(SERVICE_ACCOUNT).join("token"));
            ca_file.get_or_insert_with(|| Path::new(SERVICE_ACCOUNT).join("ca.crt"));
            let host = given.variable("KUBERNETES_SERVICE_HOST");
            let host = host.ok_or("this is no pod (KUBERNETES_SERVICE_HOST is not set); give --api-server or --objects")?;
            let host = if host.contains(':') {
                format!("[{host}]")
            } else {
                host
            };
            format!(
                "https://{host}:{}",
                given
                    .variable("KUBERNETES_SERVICE_PORT")
                    .as_deref()
                    .unwrap_or("443")
            )
        }
    };
    // The URL is not repeated, as it may hold a password.
    let malformed = || "--api-server should be https://HOST:PORT or http://HOST:PORT".to_owned();
    let uri: http::Uri = url.parse().map_err(|_| malformed())?;
    let is_secure = match uri.scheme_str() {
        Some(scheme @ ("https" | "http")) if uri.query().is_none() => scheme == "https",
        _ => return Err(malformed()),
    };
    let authority = uri.authority().ok_or_else(malformed)?.as_str();
    let address = Address::parse_tcp(authority, Some(if is_secure { 443 } else { 80 }))
        .map_err(|_| malformed())?;
    if !is_secure && token_file.is_some() {
        warnings.push("--token-file is not used: no token is sent to an http:// server".into());
    }
    let tls = TlsOptions {
        ca_file,
        server_name: address.server_name(),
        ..TlsOptions::default()
    };
    let (prefix, secrets) = (
        uri.path().trim_end_matches('/').into(),
        is_secure.then_some(Secrets { tls, token_file }),
    );
    Ok(Origin::Api(Rc::new(ApiServer {
        address,
        prefix,
        secrets,
    })))
}
