//! Downloads artifacts from a server, and uploads those of an ask.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use reqwest::{Method, StatusCode};

use super::client::{Client, RESEND_DELAYS_MS, accepted, next_bytes};
use super::wire::{Attachment, Uploaded};
use crate::model::{Ask, Code, Refusal, Result, digest, limits};
use crate::net;
use crate::store::hash_file;

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(900);

pub async fn download(client: &Client, reference: &str) -> Result<Vec<u8>> {
    let request = client.request(Method::GET, &["artifacts", reference])?;
    let mut response = client.open(request).await?;
    let broken = |error| client.unreachable(error);
    let mut content = Vec::new();
    while let Some(bytes) = next_bytes(&mut response).await.map_err(broken)? {
        if (content.len() + bytes.len()) as u64 > limits::ARTIFACT_BYTES {
            return Err(limits::too_large("the artifact", "256 MiB"));
        }
        content.extend_from_slice(&bytes);
    }
    check_digest(reference, &content)?;
    Ok(content)
}

/// An approval is bound to a digest, so bytes with another digest must never be shown.
fn check_digest(reference: &str, content: &[u8]) -> Result<()> {
    // The other kind of reference names a step's log.
    let is_digest = reference.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !is_digest || digest(content).starts_with(&reference.to_lowercase()) {
        return Ok(());
    }
    let message = format!("the server's copy of artifact {reference} does not have that digest");
    let hint = "Do not approve it. Check the server's store.";
    Err(Refusal::new(Code::StoreError, message, hint))
}

pub async fn upload(client: &Client, ask: &Ask) -> Result<Vec<Attachment>> {
    let mut attachments = Vec::new();
    for artifact in &ask.artifacts {
        let path = artifact.path(&ask.dir);
        // This refuses the files that a local `ask` would refuse, before anything is sent.
        hash_file(&path)?;
        let Uploaded { reference } = upload_file(client, &path).await?;
        let name = attachment_name(&artifact.name, &attachments);
        attachments.push(Attachment { name, reference });
    }
    Ok(attachments)
}

/// A server that is taking in too many files refuses one more, so it is given a while to make room.
async fn upload_file(client: &Client, path: &Path) -> Result<Uploaded> {
    let cannot_read = |error| Refusal::io(format_args!("read {}", path.display()), &error);
    let mut delays = RESEND_DELAYS_MS.into_iter();
    loop {
        let file = tokio::fs::File::open(path).await.map_err(cannot_read)?;
        let request = client.request(Method::POST, &["uploads"])?;
        let request = request.timeout(UPLOAD_TIMEOUT).body(file);
        let reply = client.exchange(request).await?;
        match delays.next() {
            Some(delay)
                if [
                    StatusCode::SERVICE_UNAVAILABLE,
                    StatusCode::TOO_MANY_REQUESTS,
                ]
                .contains(&reply.status) =>
            {
                let asked = net::retry_after(&reply.headers).unwrap_or_default();
                tokio::time::sleep(asked.clamp(Duration::from_millis(delay), UPLOAD_TIMEOUT)).await;
            }
            _ => return accepted(reply)?.json(),
        }
    }
}

/// The path without any root or `..`, since the server keeps the file under this name in a folder.
/// If that would clash with an earlier attachment, it goes in a numbered folder of its own.
fn attachment_name(path: &str, earlier: &[Attachment]) -> String {
    let name: PathBuf = Path::new(path)
        .components()
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    let clashes = |other: &Attachment| {
        let other = Path::new(&other.name);
        name.starts_with(other) || other.starts_with(&name)
    };
    if earlier.iter().any(clashes) {
        format!("({})/{}", earlier.len() + 1, name.display())
    } else {
        name.display().to_string()
    }
}
