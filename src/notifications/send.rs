//! One try at delivering a notification. No failure that it reports holds the address or the secret.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode, Url};
use ring::hmac;
use serde_json::json;

use super::target::{Format, Target, Way};
use crate::model::{Notification, Result, Time};
use crate::{net, notify_command};

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sender {
    target: Target,
    /// Where a command runs.
    project: PathBuf,
    client: OnceLock<Result<Client>>,
}

#[derive(Default)]
pub struct Failure {
    pub why: String,
    /// How long the receiver asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The receiver objects to this message, and may well take the next.
    pub is_about_message: bool,
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self {
            why,
            ..Self::default()
        }
    }
}

impl Sender {
    pub fn new(target: Target, project: &Path) -> Self {
        Self {
            target,
            project: project.into(),
            client: OnceLock::new(),
        }
    }

    pub async fn send(&self, message: &Notification) -> Result<(), Failure> {
        let body = match self.target.format {
            Format::Json => json!(message).to_string(),
            Format::Slack => slack_body(&message.text),
        };
        match &self.target.way {
            Way::Webhook(variable) => self.post(address(variable)?, &message.id, body).await,
            Way::Command(argv) => {
                let ran = notify_command::run(argv, &self.project, &body).await;
                ran.map_err(|error| error.to_string().into())
            }
        }
    }

    async fn post(&self, url: Url, id: &str, body: String) -> Result<(), Failure> {
        let client = self.client.get_or_init(|| net::client(&url)).clone();
        let timestamp = (Time::now().0 / 1_000).to_string();
        let host = url.host_str().unwrap_or_default().to_owned();
        let mut request = client
            .map_err(|refusal| refusal.message)?
            .post(url)
            .timeout(TIMEOUT)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", &timestamp);
        if let Some(variable) = &self.target.secret_env {
            let signed = format!("{id}.{timestamp}.{body}");
            request = request.header("webhook-signature", signature(variable, &signed)?);
        }
        let sent = request.body(body).send().await;
        // A certificate's error names the host, which for some services is the whole secret.
        let response = sent.map_err(|error| net::cause(error).replace(&host, "[host]"))?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let of_message = [
            StatusCode::BAD_REQUEST,
            StatusCode::PAYLOAD_TOO_LARGE,
            StatusCode::UNPROCESSABLE_ENTITY,
        ];
        Err(Failure {
            why: format!("it answered {status}"),
            retry_after: net::retry_after(response.headers()),
            is_about_message: of_message.contains(&status),
        })
    }
}

fn value_of(variable: &str) -> Result<String, String> {
    let value = std::env::var(variable)
        .unwrap_or_default()
        .trim()
        .to_owned();
    if value.is_empty() {
        return Err(format!("${variable} is not set"));
    }
    Ok(value)
}

fn address(variable: &str) -> Result<Url, String> {
    let url = Url::parse(&value_of(variable)?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("${variable} does not hold an http or https address"))
}

/// As the Standard Webhooks specification has it.
fn signature(variable: &str, signed: &str) -> Result<String, String> {
    let secret = value_of(variable)?;
    let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(&secret));
    let key = key.map_err(|_| format!("${variable} does not hold `whsec_` and then base64"))?;
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes());
    Ok(format!("v1,{}", STANDARD.encode(tag)))
}

/// Slack reads `<…>` as a mention or a link whatever else is turned off. Services that copy its format
/// read a bare `@name` too, so a space with no width follows each `@`.
fn slack_body(text: &str) -> String {
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let text = text.replace('@', "@\u{200b}");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}).to_string()
}
