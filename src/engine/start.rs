//! Makes new runs: from a file, or from an earlier run.

use std::path::Path;

use serde_json::{Value, json};

use super::handle::Engine;
use super::host::save;
use super::place::relocation_of;
use crate::machine::{Input, State, offers};
use crate::model::{
    Code, Lease, Refusal, Result, RunId, RunRecord, Start, StartKey, ValueKey, Who, limits,
    permissions, schema,
};
use crate::store::{Copier, Tx, new_id};
use crate::workflow::{self, Project, Report, Workflow};

impl Engine {
    pub fn start(&self, who: &Who, start: Start) -> Result<RunId> {
        limits::check_comment(start.correlation_id.as_deref())?;
        let authors = vec![who.name.clone()];
        let workflow = self.load_workflow(&start.file, &authors)?;
        let file = std::path::absolute(&start.file)
            .map_err(|error| Refusal::io("find the workflow file", &error))?;
        let run = RunRecord {
            id: RunId(new_id()?),
            key: start.key.map(|key| StartKey::new(key, String::new())),
            file: Some(file),
            dir: start.dir,
            authors,
            correlation_id: start.correlation_id,
            no_agents: start.no_agents,
            // A burst of events must not start a driver each.
            queued: start.trigger.is_some(),
            trigger: start.trigger,
            ..RunRecord::default()
        };
        self.begin(who, run, &workflow, start.params, None)
    }

    pub(super) fn rerun(
        &self,
        who: &Who,
        id: &RunId,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<RunId> {
        limits::check_comment(critique.as_deref())?;
        let (parent, old_params, relocation) = self.store.read(|tx| {
            let parent = tx.run(id)?;
            let params = tx.value(&parent, &ValueKey::Params)?;
            let relocation = relocation_of(tx, &parent)?;
            Ok((parent, params.into_value(), relocation))
        })?;
        offers::check_rerun(&parent)?;
        let changed_params = params.as_ref().is_some_and(|params| *params != old_params);
        let authors = permissions::authors_of_rerun(&parent, who, changed_params);
        // Only an ask has no file, and that was refused above.
        let file = relocation.new_path(&parent.file.unwrap_or_default());
        let workflow = self.load_workflow(&file, &authors)?;
        let run = RunRecord {
            id: RunId(new_id()?),
            file: Some(file),
            dir: relocation.new_path(&parent.dir),
            authors,
            parent: Some(parent.id),
            attempt: parent.attempt + 1,
            critique: critique.or(parent.rejection),
            correlation_id: parent.correlation_id,
            no_agents: parent.no_agents,
            ..RunRecord::default()
        };
        let params = params.unwrap_or(old_params);
        self.begin(who, run, &workflow, Some(params), None)
    }

    /// Reads and checks a workflow file against the project's roles.
    pub fn load_workflow(&self, file: &Path, authors: &[String]) -> Result<Workflow> {
        workflow::load(file, &Project::load(self.store.project())?.roles, authors)
    }

    /// A workflow file's problems and warnings.
    pub fn check(&self, file: &Path) -> Result<Report> {
        workflow::check(file, &Project::load(self.store.project())?.roles, &[])
    }

    /// Checks the params and copies the pins. Returns the params with their defaults, and a copier
    /// that must be kept until the run is committed.
    pub(super) fn prepare(
        &self,
        run: &mut RunRecord,
        workflow: &Workflow,
        params: Option<Value>,
    ) -> Result<(Value, Copier<'_>)> {
        let mut params = params.unwrap_or_else(|| json!({}));
        limits::check_value("the params", &params)?;
        if let Some(schema) = &workflow.params {
            schema::fill_defaults(schema, &mut params);
            schema::check(schema, &params, Code::InvalidParams, "the params")?;
            run.secret_params = !schema::secrets(schema, &params).is_empty();
        }
        self.store.check_usable()?;
        let copier = self.store.copier();
        for path in &workflow.pins {
            let pin = copier.pin(&run.dir, path);
            run.pins.push(pin.map_err(|why| cannot_pin(path, why))?);
        }
        run.home = Some(self.home_for(&run.dir)?);
        Ok((params, copier))
    }

    /// Stores a new run and starts its driver. If its key has been used, it returns the earlier run
    /// instead.
    pub(super) fn begin(
        &self,
        who: &Who,
        mut run: RunRecord,
        workflow: &Workflow,
        params: Option<Value>,
        lease: Option<Lease>,
    ) -> Result<RunId> {
        let (params, _copier) = self.prepare(&mut run, workflow, params)?;
        let id = run.id.clone();
        self.commit_and_drive(&id, |tx| {
            if let Some(earlier) = run_with_same_key(tx, &run)? {
                return Ok(earlier);
            }
            if let Some(parent) = &run.parent {
                // It may have been pruned since it was read.
                tx.run(parent)?;
            }
            let run = self.insert_run(tx, run, workflow, &params, Input::Start { who })?;
            if let Some(lease) = lease {
                tx.insert_lease(&run, lease)?;
            }
            Ok(run.id)
        })
    }

    /// Gives a new run its first fact, and stores it with its workflow and params.
    pub(super) fn insert_run(
        &self,
        tx: &Tx,
        mut run: RunRecord,
        workflow: &Workflow,
        params: &Value,
        first: Input,
    ) -> Result<RunRecord> {
        run.definition = tx.freeze(workflow)?;
        let state = State {
            run,
            ..State::default()
        };
        let mut advanced = self.advance(workflow, state, first, tx.now)?;
        tx.insert_run(&mut advanced.state.run, params)?;
        save(tx, &mut advanced)?;
        let run = advanced.state.run;
        tx.keep_copies(&run, &run.pins)?;
        Ok(run)
    }
}

fn run_with_same_key(tx: &Tx, run: &RunRecord) -> Result<Option<RunId>> {
    let Some(key) = &run.key else {
        return Ok(None);
    };
    let Some(earlier) = tx.run_with_key(&key.key)? else {
        return Ok(None);
    };
    if earlier.key != run.key {
        let id = earlier.id;
        let message = format!("that key belongs to run {id}, which asked something different");
        let hint = "Use a new key for new content.";
        return Err(Refusal::new(Code::NotAllowed, message, hint));
    }
    Ok(Some(earlier.id))
}

fn cannot_pin(path: &str, refusal: Refusal) -> Refusal {
    if !matches!(refusal.code, Code::NotFound | Code::IoError) {
        return refusal;
    }
    let message = format!("pin `{path}`: {refusal}");
    let hint = "Pins are found from the folder where the run is started.";
    Refusal::new(Code::InvalidWorkflow, message, hint)
}
