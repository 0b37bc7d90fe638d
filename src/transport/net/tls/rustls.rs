//! TLS for outgoing connections, by rustls.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct,
    Error, RootCertStore, SignatureScheme,
};

use super::session::{Tls, TlsConfig, TlsOptions, TlsSession};
use crate::text;

const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

const P521: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

struct Config {
    config: Arc<ClientConfig>,
    server_name: ServerName<'static>,
    /// For error messages.
    ca_file: PathBuf,
}

pub fn load(options: &TlsOptions) -> Result<Tls, String> {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but ring is the small provider"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let (mut trust, mut ca_file) = (None, PathBuf::new());
    if !options.skips_verification {
        let file = options.ca_file.clone().or_else(system_bundle);
        let file = file.ok_or("no CA file was given, and this system has no certificates")?;
        let (certificates, mut roots) = (read_certificates(&file)?, RootCertStore::empty());
        roots.add_parsable_certificates(certificates.iter().cloned());
        let chains =
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                .build();
        trust = Some((
            chains.map_err(|_| format!("{} holds no usable certificate", file.display()))?,
            certificates,
        ));
        ca_file = file;
    }
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { trust, algorithms }));
    let mut config = match &options.identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            let identity = load_identity(certificate, key, &provider)?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
    };
    config.alpn_protocols = vec![if options.is_http1 { "http/1.1" } else { "h2" }.into()];
    let server_name = ServerName::try_from(options.server_name.clone()).map_err(|_| {
        format!(
            "{} is not a server name",
            text::quoted(&options.server_name)
        )
    })?;
    Ok(Rc::new(Config {
        config: config.into(),
        server_name,
        ca_file,
    }))
}

/// rustls's own loader refuses an X.509 v1 certificate, which is for the server to judge.
fn load_identity(
    certificate: &Path,
    key: &Path,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, String> {
    let (chain, name) = (read_certificates(certificate)?, key.display());
    let secret = PrivateKeyDer::from_pem_slice(&read(key)?);
    let secret = secret.map_err(|_| format!("{name} holds no PEM private key"))?;
    let signer = provider.key_provider.load_private_key(secret).map_err(|_| {
        format!("cannot use the key {name}: it should be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
    })?;
    let certified = chain
        .first()
        .and_then(|first| webpki::anchor_from_trusted_cert(first).ok());
    match certified.map(|anchor| webpki::spki_for_anchor(&anchor)) == signer.public_key() {
        true => Ok(CertifiedKey::new(chain, signer)),
        false => Err(format!(
            "{name} is not the key of {}",
            certificate.display()
        )),
    }
}

impl TlsConfig for Config {
    fn start(&self) -> Result<Box<dyn TlsSession>, String> {
        let connection = ClientConnection::new(Arc::clone(&self.config), self.server_name.clone());
        Ok(Box::new(Session {
            connection: connection.map_err(|error| describe(error, &self.ca_file).to_string())?,
            ca_file: self.ca_file.clone(),
            has_refused_certificate: false,
        }))
    }
}

/// Go and OpenSSL take the same variable, and an image from scratch has no bundle of its own.
fn system_bundle() -> Option<PathBuf> {
    let named = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty());
    let mut usual = SYSTEM_BUNDLES.iter().map(PathBuf::from);
    named
        .map(PathBuf::from)
        .or_else(|| usual.find(|path| path.exists()))
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    crate::sys::file::read_small(path)
        .map_err(|error| format!("cannot read {}: {}", path.display(), text::os_error(error)))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&read(path)?)
        .flatten()
        .collect();
    match certificates.is_empty() {
        true => Err(format!("{} holds no PEM certificate", path.display())),
        false => Ok(certificates),
    }
}

struct Session {
    connection: ClientConnection,
    ca_file: PathBuf,
    has_refused_certificate: bool,
}

impl TlsSession for Session {
    fn decrypt(&mut self, mut records: &[u8], inbox: &mut Vec<u8>) -> io::Result<bool> {
        while !records.is_empty() && self.connection.read_tls(&mut records)? > 0 {
            let processed = self.connection.process_new_packets();
            self.has_refused_certificate = matches!(processed, Err(Error::InvalidCertificate(_)));
            processed.map_err(|error| describe(error, &self.ca_file))?;
            // It ends with `WouldBlock`, unless the peer has closed.
            if self.connection.reader().read_to_end(inbox).is_ok() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn encrypt(&mut self, outbox: &mut Vec<u8>, records: &mut Vec<u8>) -> io::Result<()> {
        if records.is_empty() {
            outbox.drain(..self.connection.writer().write(outbox)?);
        }
        while self.connection.wants_write() {
            self.connection.write_tls(records)?;
        }
        Ok(())
    }

    fn has_refused_certificate(&self) -> bool {
        self.has_refused_certificate
    }
}

fn describe(error: Error, ca_file: &Path) -> io::Error {
    use CertificateError::{BadSignature, UnknownIssuer};

    let ca_file = ca_file.display();
    let invalid = |text| io::Error::new(io::ErrorKind::InvalidData, text);
    let lack = match (&error, webpki_error(&error)) {
        (Error::InvalidCertificate(UnknownIssuer | BadSignature), _) => {
            return invalid(format!(
                "TLS: the server's certificate is not signed by any CA in {ca_file}"
            ));
        }
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            format!("the server's certificate says CA:TRUE, and is not itself in {ca_file}")
        }
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "the server's certificate is X.509 v1; only v3 can be verified".into()
        }
        (Error::Other(other), _) if other.0.is::<UnusableKey>() => other.to_string(),
        _ if is_unknown_algorithm(&error) => {
            "the server's certificate is signed by a kind of key or hash that \
             plugprobe lacks, such as P-521"
                .into()
        }
        (Error::AlertReceived(AlertDescription::HandshakeFailure), _) => {
            "the server ended the handshake: it needs a kind of key or cipher that \
             plugprobe lacks, such as P-521, or a client certificate"
                .into()
        }
        _ => return invalid(format!("TLS: {error}")),
    };
    io::Error::new(
        io::ErrorKind::Unsupported,
        format!("TLS: not supported: {lack}"),
    )
}

/// Otherwise a handshake's bad signature would read like a certificate's.
fn blame_the_key(error: Error) -> Error {
    match error {
        Error::InvalidCertificate(CertificateError::BadSignature) => {
            Error::Other(rustls::OtherError(Arc::new(UnusableKey)))
        }
        other => other,
    }
}

#[derive(Debug)]
struct UnusableKey;

impl std::error::Error for UnusableKey {}

impl std::fmt::Display for UnusableKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the server's key is RSA of under 2,048 bits, or is not its certificate's")
    }
}

fn webpki_error(error: &Error) -> Option<&webpki::Error> {
    match error {
        Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

fn is_unknown_algorithm(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidCertificate(
            CertificateError::UnsupportedSignatureAlgorithmContext { .. }
                | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. }
        )
    )
}

/// rustls's own verifier and, as in Go, a server may present a trusted certificate itself.
#[derive(Debug)]
struct Verifier {
    /// `None` where any certificate will do. Then the handshake's signature is not read either: it
    /// would prove only that the peer holds a key of its own choice, and ring cannot use every key.
    trust: Option<(Arc<WebPkiServerVerifier>, Vec<CertificateDer<'static>>)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some((chains, trusted)) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        if !trusted.iter().any(|known| known == certificate) {
            return chains.verify_server_cert(certificate, intermediates, name, ocsp, now);
        }
        // Its issuer does not matter. webpki has checked its dates by the time it raises these.
        match chains.verify_server_cert(certificate, &[], name, ocsp, now) {
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {}
            Err(error)
                if matches!(webpki_error(&error), Some(webpki::Error::CaUsedAsEndEntity)) => {}
            outcome => return outcome,
        }
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            None => Ok(HandshakeSignatureValid::assertion()),
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms)
                .map_err(blame_the_key),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            None => Ok(HandshakeSignatureValid::assertion()),
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms)
                .map_err(blame_the_key),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = self.algorithms.supported_schemes();
        schemes.extend(self.trust.is_none().then_some(P521));
        schemes
    }
}
