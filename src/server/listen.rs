//! Binds the address. Beyond loopback it insists on TLS, unless the operator allows plain HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::files;
use crate::model::{Code, Refusal, Result};

pub struct Settings {
    /// `HOST:PORT`, or a port on loopback.
    pub listen: String,
    pub tls: Option<TlsFiles>,
    pub allow_plain_http: bool,
}

/// Both are PEM files.
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

pub struct Listener {
    pub url: String,
    pub(super) tcp: TcpListener,
    pub(super) tls: Option<TlsAcceptor>,
}

impl Listener {
    pub async fn bind(settings: Settings) -> Result<Self> {
        let address = resolve(settings.listen.trim()).await?;
        let is_loopback = address.ip().to_canonical().is_loopback();
        let tls = match &settings.tls {
            Some(files) => Some(tls_acceptor(files)?),
            None if is_loopback || settings.allow_plain_http => None,
            None => return Err(plain_http_refused(address)),
        };
        let cannot_listen = |error| Refusal {
            hint: "Stop what is using that address, or choose another with --listen.".into(),
            ..Refusal::io(format_args!("listen on {address}"), &error)
        };
        let tcp = TcpListener::bind(address).await.map_err(cannot_listen)?;
        // With port 0, this is not the address that was asked for.
        let bound = tcp.local_addr().map_err(cannot_listen)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{bound}");
        Ok(Self { url, tcp, tls })
    }
}

fn plain_http_refused(address: SocketAddr) -> Refusal {
    let message =
        format!("{address} is beyond loopback, where plain HTTP would show tokens to the network");
    let hint = "Give --tls-cert and --tls-key, \
                or --allow-plain-http if something else encrypts the way here.";
    Refusal::new(Code::NotAllowed, message, hint)
}

async fn resolve(listen: &str) -> Result<SocketAddr> {
    if let Ok(port) = listen.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let invalid = |error: std::io::Error| {
        let message = format!("`{listen}` is not an address to listen on: {error}");
        let hint = "Write HOST:PORT, such as 127.0.0.1:7411.";
        Refusal::new(Code::InvalidConfig, message, hint)
    };
    let mut addresses = tokio::net::lookup_host(listen).await.map_err(invalid)?;
    addresses
        .next()
        .ok_or_else(|| invalid(std::io::ErrorKind::NotFound.into()))
}

fn tls_acceptor(files: &TlsFiles) -> Result<TlsAcceptor> {
    let chain = read_certificates(&files.certificate)?;
    let key = read_key(&files.key)?;
    let unusable = |error| {
        let key = files.key.display();
        let certificate = files.certificate.display();
        invalid_tls(format!("{key} cannot be used with {certificate}: {error}"))
    };
    #[expect(deprecated, reason = "the provider that the client uses")]
    let ring = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(ring.into())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(unusable)?;
    Ok(Arc::new(config).into())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read_pem(path)?;
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    match chain {
        Ok(chain) if !chain.is_empty() => Ok(chain),
        _ => Err(invalid_tls(format!(
            "{} holds no certificate",
            path.display()
        ))),
    }
}

fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let pem = read_pem(path)?;
    // The parser's own error is left out, since it may quote the key.
    PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| invalid_tls(format!("{} holds no private key", path.display())))
}

fn read_pem(path: &Path) -> Result<String> {
    let text = files::read_text(path)?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn invalid_tls(message: String) -> Refusal {
    let hint = "--tls-cert takes a PEM certificate chain, \
                and --tls-key its PEM key with no passphrase.";
    Refusal::new(Code::InvalidConfig, message, hint)
}
