//! The store that all workers and consoles reach: a shared folder, or S3.
//!
//! Each run has a folder there. What must be exact is named by its SHA-256, and checked whenever it
//! is read. What grows, such as a log, has a name of its own.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, RunId, digest, text};
use crate::store::{Store, new_id};
use crate::{files, net};

const OWN_FOLDER: &str = "shared";
/// No run has this id.
const QUEUES: &str = "queues";
const SAME_STORE: &str =
    "Every worker and console needs the same `shared` option on this source, and must reach it.";
/// How long S3 is tried for. Temporal tries a worker's activity again after that.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
enum Place {
    /// The source names none, so it is inside the project's own store.
    Project(Store),
    Folder(PathBuf),
    Bucket {
        name: String,
        prefix: String,
    },
}

#[derive(Clone)]
pub struct SharedStore {
    place: Place,
    objects: Arc<OnceLock<Arc<dyn ObjectStore>>>,
}

/// One run's folder. A run that continues another shares that run's.
#[derive(Clone)]
pub struct Folder {
    store: SharedStore,
    owner: RunId,
}

/// A digest is in the history, where it must not help anyone to guess a short secret.
#[derive(Serialize, Deserialize)]
struct Salted<T> {
    salt: String,
    value: T,
}

impl SharedStore {
    /// Does no IO.
    pub fn new(spec: &SourceSpec, own: &Store) -> Result<Self> {
        let place = match spec.options.get("shared") {
            None => Place::Project(own.clone()),
            Some(text) => match text.split_once("://") {
                Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                    let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                    Place::Bucket {
                        name: name.into(),
                        prefix: prefix.into(),
                    }
                }
                None if files::in_home(text).is_absolute() => Place::Folder(files::in_home(text)),
                _ => {
                    return Err(spec
                        .invalid("`shared` must be a folder's whole path, or s3://BUCKET/PREFIX"));
                }
            },
        };
        Ok(Self {
            place,
            objects: Arc::default(),
        })
    }

    pub fn is_in_project(&self) -> bool {
        matches!(self.place, Place::Project(_))
    }

    pub fn key_variables(&self) -> &'static [&'static str] {
        match self.place {
            Place::Bucket { .. } => &[
                "AWS_ACCESS_KEY_ID",
                "AWS_SECRET_ACCESS_KEY",
                "AWS_SESSION_TOKEN",
            ],
            _ => &[],
        }
    }

    /// Call this before the first write. A folder that the source names is never made, since it may
    /// be a mount that is missing.
    pub fn make(&self) -> Result<()> {
        if let Place::Project(own) = &self.place {
            own.folder(OWN_FOLDER)?;
        }
        Ok(())
    }

    /// A worker leaves this, so that whoever starts a run can tell that they have the same store.
    pub async fn sign_in(&self, queue: &str) -> Result<()> {
        self.make()?;
        self.folder(&RunId(QUEUES.into()))
            .write(&digest(queue), Vec::new())
            .await
    }

    /// For a queue that has a worker.
    pub async fn check_signed_in(&self, queue: &str) -> Result<()> {
        self.make()?;
        match self
            .folder(&RunId(QUEUES.into()))
            .read(&digest(queue))
            .await?
        {
            Some(_) => Ok(()),
            None => Err(self.trouble(format_args!(
                "is not the one that the workers of task queue {queue} use"
            ))),
        }
    }

    pub fn folder(&self, owner: &RunId) -> Folder {
        Folder {
            store: self.clone(),
            owner: owner.clone(),
        }
    }

    fn objects(&self) -> object_store::Result<&Arc<dyn ObjectStore>> {
        if let Some(objects) = self.objects.get() {
            return Ok(objects);
        }
        // A vote is acknowledged once its book is written, so that must survive a power cut.
        let on_disk =
            |path| LocalFileSystem::new_with_prefix(path).map(|disk| disk.with_fsync(true));
        let objects: Arc<dyn ObjectStore> = match &self.place {
            Place::Project(own) => Arc::new(on_disk(own.dir().join(OWN_FOLDER))?),
            Place::Folder(path) => Arc::new(on_disk(path.clone())?),
            Place::Bucket { name, prefix } => {
                net::use_ring();
                let retry = RetryConfig {
                    retry_timeout: PATIENCE,
                    ..RetryConfig::default()
                };
                let bucket = AmazonS3Builder::from_env()
                    .with_bucket_name(name)
                    .with_retry(retry);
                Arc::new(PrefixStore::new(bucket.build()?, prefix.as_str()))
            }
        };
        Ok(self.objects.get_or_init(|| objects))
    }

    fn trouble(&self, what: impl std::fmt::Display) -> Refusal {
        let what = text::one_line(&what.to_string());
        let message = format!("the shared store {self} {}", text::truncate(&what, 300));
        Refusal::new(Code::StoreError, message, SAME_STORE)
    }
}

impl std::fmt::Display for SharedStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.place {
            Place::Project(own) => own.dir().join(OWN_FOLDER).display().fmt(f),
            Place::Folder(path) => path.display().fmt(f),
            Place::Bucket { name, prefix } => write!(f, "s3://{name}/{prefix}"),
        }
    }
}

impl Folder {
    fn path(&self, name: &str) -> Path {
        Path::from(format!("{}/{name}", self.owner))
    }

    pub async fn write(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let put = async {
            self.store
                .objects()?
                .put(&self.path(name), bytes.into())
                .await
        };
        put.await.map(drop).map_err(|error| {
            self.store
                .trouble(format_args!("cannot be written: {}", cause(&error)))
        })
    }

    /// `None` if there is nothing of that name.
    pub async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let get = async {
            self.store
                .objects()?
                .get(&self.path(name))
                .await?
                .bytes()
                .await
        };
        match get.await {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.cannot_read(&error)),
        }
    }

    /// The names inside one of its own folders.
    pub async fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let list = async {
            self.store
                .objects()?
                .list_with_delimiter(Some(&self.path(folder)))
                .await
        };
        let found = list
            .await
            .map_err(|error| self.cannot_read(&error))?
            .objects;
        Ok(found
            .iter()
            .filter_map(|object| object.location.filename())
            .map(String::from)
            .collect())
    }

    /// Returns the digest that names it.
    pub async fn put(&self, bytes: Vec<u8>) -> Result<String> {
        let name = digest(&bytes);
        self.write(&name, bytes).await?;
        Ok(name)
    }

    pub async fn get(&self, name: &str) -> Result<Vec<u8>> {
        match self.read(name).await? {
            Some(bytes) if digest(&bytes) == name => Ok(bytes),
            found => {
                let fault = if found.is_some() {
                    "has a damaged"
                } else {
                    "lacks the"
                };
                Err(self.store.trouble(format_args!(
                    "{fault} file {} of run {}",
                    text::head(name, 12),
                    self.owner
                )))
            }
        }
    }

    pub async fn put_json(&self, value: &(impl Serialize + Sync)) -> Result<String> {
        self.put(self.to_json(value)?).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.parse(&self.get(name).await?)
    }

    /// For a value that may hold a secret.
    pub async fn put_salted(&self, value: &(impl Serialize + Sync)) -> Result<String> {
        self.put_json(&Salted {
            salt: salt()?,
            value,
        })
        .await
    }

    pub async fn get_salted<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        Ok(self.get_json::<Salted<T>>(name).await?.value)
    }

    pub fn to_json(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        serde_json::to_vec(value).map_err(|error| {
            self.store
                .trouble(format_args!("cannot take this: {error}"))
        })
    }

    pub fn parse<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|error| {
            let run = &self.owner;
            self.store.trouble(format_args!(
                "has a file of run {run} that this release cannot read, at line {}",
                error.line()
            ))
        })
    }

    fn cannot_read(&self, error: &object_store::Error) -> Refusal {
        self.store
            .trouble(format_args!("cannot be read: {}", cause(error)))
    }
}

pub fn salt() -> Result<String> {
    Ok(new_id()? + &new_id()?)
}

/// The outer errors only repeat the address.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}
