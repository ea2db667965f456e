//! What a worker or a console has to work with: Temporal, the shared store, and its own project.

use super::in_use::FilesInUse;
use super::shared::SharedStore;
use crate::config::{SourceSpec, TokenPlace};
use crate::engine::Engine;
use crate::model::{Refusal, Result, Who};
use crate::outside::temporal::Reader;

const USUAL_QUEUE: &str = "holdpoint-workflows";

pub struct Site {
    pub spec: SourceSpec,
    pub temporal: Reader,
    pub shared: SharedStore,
    pub queue: String,
    /// Reads this machine's copy of the project. No run is kept in its store.
    pub project: Engine,
    pub(super) in_use: FilesInUse,
}

impl Site {
    /// Does no IO.
    pub fn new(spec: &SourceSpec, who: &Who, project: &Engine) -> Result<Self> {
        let queue = spec
            .options
            .get("task_queue")
            .map_or(USUAL_QUEUE, String::as_str);
        if queue.is_empty() {
            return Err(spec.invalid("task_queue is empty"));
        }
        Ok(Self {
            spec: spec.clone(),
            temporal: Reader::new(spec, who)?,
            shared: SharedStore::new(spec, &project.store)?,
            queue: queue.into(),
            project: project.clone(),
            in_use: FilesInUse::default(),
        })
    }

    /// Tells this copy of the project from those of the other workers.
    pub(super) fn place(&self) -> String {
        let host = whoami::hostname().unwrap_or_default();
        format!("{host}:{}", self.project.store.project().display())
    }

    /// For a refusal about a file, which whoever asked may have in good order.
    pub(super) fn name_copy(&self, refusal: &mut Refusal) {
        refusal.hint = format!(
            "That is the worker's copy in {}; update it if it is behind. {}",
            self.place(),
            refusal.hint
        );
    }

    /// The variables that hold the worker's own keys, which no step inherits.
    pub(super) fn withheld_variables(&self) -> Vec<String> {
        let mut names = vec!["TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_DATA"];
        if let Some(TokenPlace::Variable(name)) = &self.spec.token {
            names.push(name);
        }
        names.extend(self.shared.key_variables());
        names.into_iter().map(String::from).collect()
    }
}
