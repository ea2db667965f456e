//! Binds the address, and keeps tokens off the network unless TLS or the operator covers them.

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
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub allow_plain_http: bool,
}

pub struct Listener {
    pub url: String,
    pub(super) tcp: TcpListener,
    pub(super) tls: Option<TlsAcceptor>,
}

impl Listener {
    pub async fn bind(settings: Settings) -> Result<Self> {
        let address = resolve(settings.listen.trim()).await?;
        if !address.ip().to_canonical().is_loopback()
            && settings.tls.is_none()
            && !settings.allow_plain_http
        {
            return Err(Refusal::new(
                Code::NotAllowed,
                format!(
                    "{address} is beyond loopback, where plain HTTP would show tokens to the network"
                ),
                "Give --tls-cert and --tls-key, or --allow-plain-http if something else encrypts the way here.",
            ));
        }
        let tls = settings
            .tls
            .map(|(certificate, key)| acceptor(&certificate, &key))
            .transpose()?;
        let cannot = |error| Refusal {
            hint: "Stop what is using that address, or choose another with --listen.".into(),
            ..Refusal::io(format_args!("listen on {address}"), &error)
        };
        let tcp = TcpListener::bind(address).await.map_err(cannot)?;
        let url = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            tcp.local_addr().map_err(cannot)?
        );
        Ok(Self { url, tcp, tls })
    }
}

async fn resolve(listen: &str) -> Result<SocketAddr> {
    if let Ok(port) = listen.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = tokio::net::lookup_host(listen).await;
    found
        .and_then(|mut found| found.next().ok_or(std::io::ErrorKind::NotFound.into()))
        .map_err(|error| {
            let message = format!("`{listen}` is not an address to listen on: {error}");
            Refusal::new(
                Code::InvalidConfig,
                message,
                "Write HOST:PORT, such as 127.0.0.1:7411.",
            )
        })
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let invalid = |message: String| {
        let hint = "--tls-cert takes a PEM certificate chain, and --tls-key its PEM key with no passphrase.";
        Refusal::new(Code::InvalidConfig, message, hint)
    };
    let pem =
        |path| files::read_text(path).map(|text| text.trim_start_matches('\u{feff}').to_owned());
    let chain =
        CertificateDer::pem_slice_iter(pem(certificate)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain =
        chain.ok_or_else(|| invalid(format!("{} holds no certificate", certificate.display())))?;
    // The parser's own error may quote the key.
    let secret = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes())
        .map_err(|_| invalid(format!("{} holds no private key", key.display())))?;
    #[expect(deprecated, reason = "the provider that the client uses")]
    let ring = rustls::crypto::ring::default_provider();
    let config =
        ServerConfig::builder_with_provider(ring.into()).with_safe_default_protocol_versions();
    let config = config
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| {
            invalid(format!(
                "{} cannot be used with {}: {error}",
                key.display(),
                certificate.display()
            ))
        })?;
    Ok(Arc::new(config).into())
}
