//! The HTTP client that sources and model providers share.

use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, Url, redirect, retry};

use crate::model::{Code, Refusal, Result, Time};
use reqwest::header::{HeaderMap, RETRY_AFTER};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A client for `base`. It follows no redirect, so a token stays with its host, and never resends
/// by itself.
pub fn client(base: &Url) -> Result<Client> {
    use_ring();
    let mut builder = Client::builder()
        .user_agent(concat!("holdpoint/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none())
        .retry(retry::never());
    if base.scheme() == "http" {
        // Reading the system's certificates takes longer than a whole listing.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(base) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| {
        Refusal::new(
            Code::Unreachable,
            format!("cannot set up HTTP: {}", cause(error)),
            "Check the system's certificates.",
        )
    })
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds in a fraction of the time"
)]
pub fn use_ring() {
    // It fails only if it has been done already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The innermost cause, without the URL. It names the proxy, if the request went through one.
pub fn cause(error: reqwest::Error) -> String {
    let proxy = error.url().and_then(proxy);
    let cause = innermost_cause(error);
    match proxy {
        Some(proxy) => format!("{cause} (through the proxy {proxy})"),
        None => cause,
    }
}

fn innermost_cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".into();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// The address of the proxy that the environment names for `url`, without any password.
pub fn proxy(url: &Url) -> Option<String> {
    if is_loopback(url) {
        return None;
    }
    let proxy = Matcher::from_env().intercept(&url.as_str().parse().ok()?)?;
    Some(proxy.uri().to_string().trim_end_matches('/').into())
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// How long a reply asks to be left alone. The header holds seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => Some(text.parse::<Time>().ok()?.since(Time::now())),
    }
}
