//! All that is kept about one run at one moment. A book is never changed: the next is written beside it.
//!
//! Books are stored as JSON. Add fields freely, but never change the JSON name of one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::shared::{Folder, salt};
use super::trace::Trace;
use crate::machine::Change;
use crate::model::{
    Code, GateContent, GateId, GateRecord, LazyValue, LoggedEvent, Pin, Refusal, Result, RunId,
    RunRecord, RunStatus, ValueKey, limits,
};
use crate::workflow::Workflow;

const FORMAT: u32 = 1;
/// A larger value is a file of its own, and so is not written again at each step.
const SMALL_VALUE_BYTES: usize = 1 << 10;
/// How many gates are kept besides the latest of each step. The trace has them all.
const RECENT_GATES: usize = 50;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Book {
    format: u32,
    salt: String,
    /// Its `file` and `dir` start from the project's root, which differs between workers.
    pub run: RunRecord,
    /// By the two words of each [`ValueKey::path`].
    values: BTreeMap<String, BTreeMap<String, Stored>>,
    /// Oldest first.
    pub gates: Vec<StoredGate>,
    /// How many questions it has asked. A gate whose files are repinned asks a new one.
    pub questions: u32,
    pub trace: Trace,
    /// Those of the runs that it continues, oldest first.
    pub earlier_traces: Vec<Trace>,
    /// The digest of the list of what is in its scratch folder.
    pub scratch: Option<String>,
    /// The artifacts that its steps wrote outside the scratch folder, by path.
    pub made: BTreeMap<String, MadeFile>,
    /// Approved files that need no longer be as they were, by path: a step has removed them, or an
    /// operator has been told that they differ.
    pub excused: BTreeSet<String>,
    /// The worker that took its latest step.
    pub stepped_on: Option<String>,
    /// The worker that was lost with the command in flight.
    pub lost_on: Option<String>,
    /// Its steps have not all been taken by one worker.
    pub has_travelled: bool,
    /// It has its place in its concurrency group.
    pub has_joined: bool,
    /// The run that had the group's turn then.
    pub behind: Option<RunId>,
    /// The worker that last moved it.
    pub worker: Option<String>,
    /// It was read from a step's mark, and so Temporal does not know of it yet.
    #[serde(skip)]
    pub is_mark: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored {
    Value(LazyValue),
    Digest(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredGate {
    pub record: GateRecord,
    /// The digest of its [`GateContent`].
    content: String,
    /// It was a gate of a run that this one continues.
    pub inherited: bool,
    /// Its artifacts that may be some other run's, by path.
    #[serde(default)]
    pub doubtful: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MadeFile {
    pub pin: Pin,
    pub mode: u32,
    /// The worker whose copy of the project has it.
    pub worker: String,
}

impl Book {
    /// The book with this digest, or the later one that a step has begun from it.
    pub async fn latest(folder: &Folder, digest: &str) -> Result<Self> {
        let book: Self = folder.get_json(digest).await?;
        let book = match book.run.status {
            RunStatus::Running => Self::marked(folder, digest).await?.unwrap_or(book),
            _ => book,
        };
        if book.format > FORMAT {
            let message = format!("a newer release of holdpoint has moved run {}", book.run.id);
            return Err(Refusal::new(
                Code::StoreError,
                message,
                "Upgrade holdpoint here.",
            ));
        }
        Ok(book)
    }

    /// How far a step has got from the book with this digest.
    pub async fn marked(folder: &Folder, digest: &str) -> Result<Option<Self>> {
        let bytes = folder.read(&mark_name(digest)).await?;
        let book: Option<Self> = bytes.map(|bytes| folder.parse(&bytes)).transpose()?;
        Ok(book.map(|book| Self {
            is_mark: true,
            ..book
        }))
    }

    /// Records how far a step has got. If its worker is lost, Temporal gives the next one the same
    /// digest, and this is how that one learns that a command was in flight.
    pub async fn mark(&mut self, folder: &Folder, after: &str) -> Result<()> {
        self.format = FORMAT;
        folder.write(&mark_name(after), folder.to_json(self)?).await
    }

    /// Returns its digest.
    pub async fn save(&mut self, folder: &Folder) -> Result<String> {
        self.format = FORMAT;
        self.salt = salt()?;
        folder.put_json(self).await
    }

    /// Takes in what the machine has done. The caller sets `run`.
    pub async fn add(
        &mut self,
        folder: &Folder,
        changes: &[Change],
        events: &[LoggedEvent],
    ) -> Result<()> {
        for change in changes {
            match change {
                Change::Value(key, value) => {
                    self.set_value(folder, key, value.clone().map(Into::into))
                        .await?
                }
                Change::NewGate(gate, content) => {
                    self.questions += 1;
                    self.gates.push(StoredGate {
                        record: (**gate).clone(),
                        content: folder.put_json(content).await?,
                        inherited: false,
                        doubtful: Vec::new(),
                    });
                    self.forget_old_gates();
                }
                Change::Gate(gate) => {
                    if let Some(stored) = self
                        .gates
                        .iter_mut()
                        .rfind(|stored| stored.record.id == gate.id)
                    {
                        self.questions += u32::from(stored.record.revision != gate.revision);
                        stored.record = (**gate).clone();
                    }
                }
                Change::GateContent(id, content) => {
                    if let Some(stored) = self
                        .gates
                        .iter_mut()
                        .rfind(|stored| stored.record.id == *id)
                    {
                        stored.content = folder.put_json(content).await?;
                    }
                }
                // That is for other runs, which no book knows of.
                Change::Passed(_) => {}
            }
        }
        for event in events {
            self.trace.add(folder, event).await?;
        }
        Ok(())
    }

    fn forget_old_gates(&mut self) {
        let mut steps = HashSet::new();
        for (newer, index) in (0..self.gates.len()).rev().enumerate() {
            let is_latest_of_step = steps.insert(self.gates[index].record.step.clone());
            let is_approval = self
                .run
                .approvals
                .iter()
                .any(|approval| approval.gate == self.gates[index].record.id);
            if newer >= RECENT_GATES && !is_latest_of_step && !is_approval {
                self.gates.remove(index);
            }
        }
    }

    pub async fn workflow(&self, folder: &Folder) -> Result<Workflow> {
        folder.get_json(&self.run.definition).await
    }

    pub fn gate(&self, id: &GateId) -> Result<&StoredGate> {
        let found = self.gates.iter().rfind(|stored| stored.record.id == *id);
        found.ok_or_else(|| crate::outside::messages::gate_is_gone(&self.run.id))
    }

    pub fn pending_gate(&self) -> Option<&StoredGate> {
        self.gate(self.run.gate.as_ref()?).ok()
    }

    /// `None` removes the value.
    pub async fn set_value(
        &mut self,
        folder: &Folder,
        key: &ValueKey,
        value: Option<LazyValue>,
    ) -> Result<()> {
        let (part, name) = key.path();
        let values = self.values.entry(part.into()).or_default();
        match value {
            Some(value) if limits::json_bytes(&value) > SMALL_VALUE_BYTES => {
                values.insert(name.into(), Stored::Digest(folder.put_json(&value).await?))
            }
            Some(value) => values.insert(name.into(), Stored::Value(value)),
            None => values.remove(name),
        };
        Ok(())
    }

    /// Null if it was never set.
    pub async fn value(&self, folder: &Folder, key: &ValueKey) -> Result<LazyValue> {
        let (part, name) = key.path();
        match self.values.get(part).and_then(|values| values.get(name)) {
            Some(stored) => stored.read(folder).await,
            None => Ok(LazyValue::default()),
        }
    }

    /// Every value but the params and the output, each under its [`ValueKey::path`].
    pub async fn results(&self, folder: &Folder) -> Result<Vec<(String, String, LazyValue)>> {
        let mut results = Vec::new();
        for (part, values) in &self.values {
            for (name, stored) in values.iter().filter(|(name, _)| !name.is_empty()) {
                results.push((part.clone(), name.clone(), stored.read(folder).await?));
            }
        }
        Ok(results)
    }

    /// The first book of `run`, which takes over from this one's failure.
    pub async fn continued_as(mut self, folder: &Folder, run: RunRecord) -> Result<Self> {
        for step in self
            .run
            .resume
            .take()
            .into_iter()
            .flat_map(|resume| resume.later_steps)
        {
            self.set_value(folder, &ValueKey::Step(step), None).await?;
        }
        self.earlier_traces.push(std::mem::take(&mut self.trace));
        self.gates.iter_mut().for_each(|gate| gate.inherited = true);
        Ok(Self {
            run,
            questions: 0,
            has_joined: false,
            behind: None,
            ..self
        })
    }
}

impl Stored {
    async fn read(&self, folder: &Folder) -> Result<LazyValue> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Digest(digest) => folder.get_json(digest).await,
        }
    }
}

impl StoredGate {
    pub async fn content(&self, folder: &Folder) -> Result<GateContent> {
        folder.get_json(&self.content).await
    }
}

fn mark_name(digest: &str) -> String {
    format!("after-{digest}")
}
