//! Artifacts, to and from a server.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use reqwest::Method;

use super::client::{Client, next_bytes};
use super::wire::{Attachment, Uploaded};
use crate::model::{Ask, Code, Refusal, Result, digest, limits};
use crate::store::hash_file;

const UPLOAD_TIME: Duration = Duration::from_secs(900);

impl Client {
    pub async fn download(&self, reference: &str) -> Result<Vec<u8>> {
        let mut response = self
            .open(self.request(Method::GET, &["artifacts", reference])?)
            .await?;
        let mut content = Vec::new();
        while let Some(bytes) = next_bytes(&mut response)
            .await
            .map_err(|cause| self.http.unreachable(&cause))?
        {
            if (content.len() + bytes.len()) as u64 > limits::ARTIFACT_BYTES {
                return Err(limits::too_large("the artifact", "256 MiB"));
            }
            content.extend_from_slice(&bytes);
        }
        // An approval is bound to the digest, so bytes with another must never be shown.
        if reference.bytes().all(|byte| byte.is_ascii_hexdigit())
            && !digest(&content).starts_with(&reference.to_lowercase())
        {
            let message =
                format!("the server's copy of artifact {reference} does not have that digest");
            return Err(Refusal::new(
                Code::StoreError,
                message,
                "Do not approve it. Check the server's store.",
            ));
        }
        Ok(content)
    }

    pub async fn upload(&self, ask: &Ask) -> Result<Vec<Attachment>> {
        let mut sent: Vec<Attachment> = Vec::new();
        for artifact in &ask.artifacts {
            let path = artifact.path(&ask.dir);
            // Refuses what a local `ask` would, before anything is sent.
            hash_file(&path)?;
            let file = tokio::fs::File::open(&path).await;
            let file =
                file.map_err(|error| Refusal::io(format_args!("read {}", path.display()), &error))?;
            let request = self
                .request(Method::POST, &["uploads"])?
                .timeout(UPLOAD_TIME)
                .body(file);
            let Uploaded { reference } = self.read(request).await?.json()?;
            sent.push(Attachment {
                name: name_for(&artifact.name, &sent),
                reference,
            });
        }
        Ok(sent)
    }
}

/// The path without what would lead out of a folder, numbered if that makes it clash.
fn name_for(path: &str, earlier: &[Attachment]) -> String {
    let name: PathBuf = Path::new(path)
        .components()
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    match earlier
        .iter()
        .any(|other| name.starts_with(&other.name) || Path::new(&other.name).starts_with(&name))
    {
        true => format!("({})/{}", earlier.len() + 1, name.display()),
        false => name.display().to_string(),
    }
}
