//! Reads runs and gates with as few calls as will do, since each list makes wf parse every run.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::copied::Copied;
use super::form::{Forms, Outcomes};
use super::rpc::{Interrupt, PAGE, Row, Rpc, State, Status};
use super::view;
use crate::config::SourceSpec;
use crate::files;
use crate::model::{Actor, Gate, Result, Run, RunId, RunStatus, Who};
use crate::outside::cache::{Cache, lock};
use crate::outside::contract::{APPLIED, RunList, RunLoader};
use crate::outside::http::found;

type Rows = HashMap<RunId, Row>;

pub struct Reader {
    pub rpc: Rpc,
    pub outcomes: Outcomes,
    /// The `runs` folder of wf's store, if the user has named the store.
    pub runs_dir: Option<PathBuf>,
    actor: Actor,
    /// A run is inspected again only once its row has changed.
    states: Cache<RunId, (Row, Arc<State>)>,
    /// The list that the last first page came from, for the pages after it.
    last_list: Mutex<Option<(Option<Status>, Rows)>>,
    /// By workflow version and gate.
    copied_fields: Cache<String, Option<Arc<Copied>>>,
}

struct Loader<'a> {
    reader: &'a Reader,
    rows: Rows,
}

impl Reader {
    pub fn new(spec: &SourceSpec, who: &Who) -> Self {
        Self {
            rpc: Rpc::new(spec),
            outcomes: Outcomes::new(spec.options.get("reject")),
            runs_dir: spec.folder("store").map(|store| store.join("runs")),
            actor: who.actor,
            states: Cache::default(),
            last_list: Mutex::default(),
            copied_fields: Cache::default(),
        }
    }

    pub async fn pending_gates(&self) -> Result<Vec<Gate>> {
        let rows = self.rpc.rows(Some(Status::Interrupted), None).await?;
        let mut gates = Vec::new();
        for batch in Vec::from_iter(rows.values()).chunks(PAGE) {
            for (row, state) in self.states(batch).await? {
                if let Some((mut gate, _)) = self.gate(&row.run_id, &state).await? {
                    gate.opened_at = row.updated();
                    gates.push(gate);
                }
            }
        }
        Ok(gates)
    }

    pub async fn index(&self, status: Option<Status>, first_page: bool) -> Result<RunList<'_>> {
        let last_list = lock(&self.last_list).clone();
        let rows = match last_list {
            Some((listed, rows)) if listed == status && !first_page => rows,
            _ => self.rpc.rows(status, None).await?,
        };
        *lock(&self.last_list) = Some((status, rows.clone()));
        let index = rows.iter().map(|(id, row)| (row.created_at, id.clone()));
        let index = index.collect();
        let loader = Loader { reader: self, rows };
        Ok(RunList::Index(index, Box::new(loader)))
    }

    /// The run's row in a list, which is the only place that has its times.
    pub async fn row(&self, id: &RunId, state: &State) -> Result<Option<Row>> {
        match self.states.get(id) {
            Some((row, cached)) if *cached == *state => Ok(Some(row)),
            _ => self.rpc.find_row(state.status(), id).await,
        }
    }

    /// `None` unless the run is paused. Its `opened_at` is only a guess; the run's row has that.
    pub async fn gate(&self, run: &RunId, state: &State) -> Result<Option<(Gate, Forms)>> {
        let Some(interrupt) = state.interrupt() else {
            return Ok(None);
        };
        let copied = self.copied_fields(state, interrupt).await?;
        let known = copied.clone().unwrap_or_default();
        let forms = Forms::new(interrupt, &known, &self.outcomes);
        let mut gate = view::gate(run, state, interrupt, &forms, self.actor);
        gate.notes.extend(known.note());
        if copied.is_none() {
            let note = "wf no longer has this workflow's plan, \
                        so it may need fields that its schema leaves out.";
            gate.notes.push(note.into());
        }
        Ok(Some((gate, forms)))
    }

    /// Without its times; see [`view::with_times`].
    pub async fn run(&self, id: &RunId, state: &State) -> Result<Run> {
        let gate = self.gate(id, state).await?.map(|(gate, _)| gate);
        let mut run = view::run(id, state, gate, &self.outcomes);
        run.params = self.stored_input(id).unwrap_or_default().into();
        Ok(run)
    }

    /// The write was applied, so a failure to read the run's new gate is only a note.
    pub async fn run_after_write(&self, id: &RunId, state: &State) -> Run {
        self.run(id, state).await.unwrap_or_else(|refusal| {
            let note = format!("{APPLIED}, but the run's gate could not be read: {refusal}");
            Run {
                run_id: id.clone(),
                status: RunStatus::Waiting,
                notes: vec![note],
                ..Run::default()
            }
        })
    }

    /// Takes at most a page of rows, and leaves out runs that have since been deleted.
    async fn states(&self, rows: &[&Row]) -> Result<Vec<(Row, Arc<State>)>> {
        let cached = |row: &Row| {
            let entry = self.states.get(&row.run_id);
            entry.filter(|(cached_row, _)| cached_row == row)
        };
        let changed = rows.iter().filter(|row| cached(row).is_none());
        let changed: Vec<_> = changed.map(|row| &row.run_id).collect();
        let mut inspected = self.rpc.inspect_all(&changed).await?;
        let mut states = Vec::new();
        for &row in rows {
            let Some(state) = inspected.remove(&row.run_id) else {
                states.extend(cached(row));
                continue;
            };
            let entry = (row.clone(), Arc::new(state));
            self.states.insert(row.run_id.clone(), entry.clone());
            states.push(entry);
        }
        Ok(states)
    }

    /// `None` if that version of the workflow has been deleted.
    async fn copied_fields(
        &self,
        state: &State,
        interrupt: &Interrupt,
    ) -> Result<Option<Arc<Copied>>> {
        let child = &interrupt.route["workflow_ref"];
        let workflow = match child["artifact_id"].as_str() {
            Some(id) => json!({"artifact_id": id, "version": child["version"]}),
            None => json!({"artifact_id": state.artifact_id, "version": state.artifact_version}),
        };
        let key = format!("{workflow} {}", interrupt.step());
        if let Some(fields) = self.copied_fields.get(&key) {
            return Ok(fields);
        }
        let artifact: Option<Value> = found(self.rpc.read("artifacts.inspect", workflow).await)?;
        let fields = artifact.map(|artifact| Arc::new(Copied::new(&artifact, interrupt.step())));
        self.copied_fields.insert(key, fields.clone());
        Ok(fields)
    }

    /// No call returns a run's input, but its first checkpoint on disk has it.
    fn stored_input(&self, id: &RunId) -> Option<Value> {
        let safe_in_a_path = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        if !id.0.chars().all(safe_in_a_path) {
            return None;
        }
        let run_dir = self.runs_dir.as_ref()?.join(&id.0);
        let text = files::read_text(&run_dir.join("checkpoints/000001.json")).ok()?;
        let checkpoint: Value = serde_json::from_str(&text).ok()?;
        let stored = &checkpoint["state"];
        (stored["version"] == 1).then(|| stored["state"]["workflow_input"].clone())
    }
}

#[async_trait]
impl RunLoader for Loader<'_> {
    fn batch_size(&self) -> usize {
        PAGE
    }

    async fn load(&self, ids: &[RunId]) -> Result<Vec<Run>> {
        let rows: Vec<_> = ids.iter().filter_map(|id| self.rows.get(id)).collect();
        let mut runs = Vec::new();
        for (row, state) in self.reader.states(&rows).await? {
            let run = self.reader.run(&row.run_id, &state).await?;
            runs.push(view::with_times(run, Some(&row)));
        }
        Ok(runs)
    }
}
