//! Makes new runs: from a file, or from an earlier run.

use std::path::Path;

use serde_json::{Value, json};

use super::handle::Engine;
use super::pins::cannot_pin;
use super::place::relocation_of;
use super::queue::group_name;
use super::workflows::check_enabled;
use crate::machine::{self, Input, State, offers};
use crate::model::{
    Code, LazyValue, Lease, Refusal, Result, RunId, RunRecord, Start, StartKey, ValueKey, Verb,
    Who, limits, permissions, schema,
};
use crate::store::{Copier, Tx, new_id};
use crate::workflow::{self, Project, Report, Workflow};

/// A run that has been checked, and that no host has taken yet.
pub struct NewRun {
    pub run: RunRecord,
    pub workflow: Workflow,
    pub params: Option<Value>,
}

impl Engine {
    pub fn start(&self, who: &Who, start: Start) -> Result<RunId> {
        let new = self.new_run(who, start)?;
        self.begin(who, new.run, &new.workflow, new.params, None)
    }

    pub fn new_run(&self, who: &Who, mut start: Start) -> Result<NewRun> {
        if start.by_name {
            start.file = self.catalog()?.file(&start.file.to_string_lossy())?;
            start.dir = self.store.project().into();
        }
        limits::check_comment(start.correlation_id.as_deref())?;
        let authors = permissions::authors_of_new_run(who, &start.authors)?;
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
            fast: start.fast,
            // A burst of events must not start a driver each.
            queued: start.trigger.is_some(),
            trigger: start.trigger,
            ..RunRecord::default()
        };
        let params = start.params;
        Ok(NewRun {
            run,
            workflow,
            params,
        })
    }

    pub(super) fn rerun(
        &self,
        who: &Who,
        id: &RunId,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<RunId> {
        let (mut parent, old_params, relocation) = self.store.read(|tx| {
            let parent = tx.run(id)?;
            let params = tx.value(&parent, &ValueKey::Params)?;
            let relocation = relocation_of(tx, &parent)?;
            Ok((parent, params.into_value(), relocation))
        })?;
        parent.file = parent.file.map(|file| relocation.new_path(&file));
        parent.dir = relocation.new_path(&parent.dir);
        let new = self.new_attempt(who, parent, old_params, params, critique)?;
        self.begin(who, new.run, &new.workflow, new.params, None)
    }

    /// A re-run from the top, with the parent's file as it is now.
    pub fn new_attempt(
        &self,
        who: &Who,
        parent: RunRecord,
        old_params: Value,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<NewRun> {
        limits::check_comment(critique.as_deref())?;
        offers::check_rerun(&parent)?;
        let changed_params = params.as_ref().is_some_and(|params| *params != old_params);
        let authors = permissions::authors_of_rerun(&parent, who, changed_params);
        // Only an ask has no file, and that was refused above.
        let file = parent.file.unwrap_or_default();
        let workflow = self.load_workflow(&file, &authors)?;
        let run = RunRecord {
            id: RunId(new_id()?),
            file: Some(file),
            dir: parent.dir,
            authors,
            parent: Some(parent.id),
            attempt: parent.attempt + 1,
            critique: critique.or(parent.rejection),
            correlation_id: parent.correlation_id,
            no_agents: parent.no_agents,
            fast: parent.fast,
            ..RunRecord::default()
        };
        let params = Some(params.unwrap_or(old_params));
        Ok(NewRun {
            run,
            workflow,
            params,
        })
    }

    /// Starts a run at the step where this one failed, with the workflow that it had.
    pub(super) fn continue_from_failure(
        &self,
        who: &Who,
        parent_id: &RunId,
        comment: Option<String>,
    ) -> Result<RunId> {
        let id = RunId(new_id()?);
        let run = self.store.read(|tx| {
            let parent = tx.run(parent_id)?;
            machine::continuation(&parent, id.clone(), &relocation_of(tx, &parent)?)
        })?;
        let files = &self.read_pinned_files(&run, None);
        self.commit_and_drive(&id, |tx| {
            let mut parent = tx.run(parent_id)?;
            // Someone else may have continued it since it was read.
            offers::check(&parent, None, Verb::Continue)?;
            let workflow = tx.definition(&parent)?;
            check_enabled(tx, &workflow)?;
            let params = tx.value(&parent, &ValueKey::Params)?;
            let run = self.insert_run(
                tx,
                run,
                &workflow,
                &params,
                Input::Continue {
                    who,
                    comment,
                    files,
                },
            )?;
            tx.copy_values(&parent, &run)?;
            parent.note_continued(id.clone());
            tx.save_run(&parent)?;
            // It is older work, so it must not cancel a newer run.
            self.join_group(tx, who, &id, false)
        })?;
        Ok(id)
    }

    /// Reads and checks a workflow file against the project's roles.
    pub fn load_workflow(&self, file: &Path, authors: &[String]) -> Result<Workflow> {
        workflow::load(file, &Project::load(self.store.project())?.roles, authors)
    }

    /// A workflow file's problems and warnings.
    pub fn check(&self, file: &Path) -> Result<Report> {
        workflow::check(file, &Project::load(self.store.project())?.roles, &[])
    }

    /// Checks the params, names the group and copies the pins. Returns the params with their
    /// defaults, and a copier that must be kept until the run is committed.
    pub(super) fn prepare(
        &self,
        run: &mut RunRecord,
        workflow: &Workflow,
        params: Option<Value>,
    ) -> Result<(Value, Copier<'_>)> {
        let params = check_params(run, workflow, params)?;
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
                // This also refuses a parent that has been pruned since it was read.
                let mut parent = tx.run(parent)?;
                if parent.note_rerun() {
                    tx.save_run(&parent)?;
                }
            }
            let run = self.insert_run(tx, run, workflow, &params, Input::Start { who })?;
            if let Some(lease) = lease {
                tx.insert_lease(&run, lease)?;
            }
            admit(tx, &run, workflow)?;
            self.join_group(tx, who, &run.id, workflow.supersedes())?;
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
        self.save(tx, &mut advanced)?;
        let run = advanced.state.run;
        tx.keep_copies(&run, &run.pins)?;
        Ok(run)
    }
}

/// Returns the params with their defaults, and names the run's group by them.
pub fn check_params(
    run: &mut RunRecord,
    workflow: &Workflow,
    params: Option<Value>,
) -> Result<Value> {
    let mut params = params.unwrap_or_else(|| json!({}));
    limits::check_value("the params", &params)?;
    if let Some(schema) = &workflow.params {
        schema::fill_defaults(schema, &mut params);
        schema::check(schema, &params, Code::InvalidParams, "the params")?;
        run.secret_params = !schema::secrets(schema, &params).is_empty();
    }
    run.group = group_name(workflow, &params)?;
    Ok(params)
}

/// For a run that starts from a file: that must be enabled, and the run takes its starter's variables.
pub(super) fn admit(tx: &Tx, run: &RunRecord, workflow: &Workflow) -> Result<()> {
    if run.is_ask() {
        return Ok(());
    }
    check_enabled(tx, workflow)?;
    keep_variables(tx, run, workflow)
}

fn keep_variables(tx: &Tx, run: &RunRecord, workflow: &Workflow) -> Result<()> {
    if workflow.kept_names().is_empty() {
        return Ok(());
    }
    let of_parent = match &run.parent {
        Some(parent) => tx.value(&tx.run(parent)?, &ValueKey::Environment)?,
        None => LazyValue::default(),
    };
    tx.set_value(
        run,
        &ValueKey::Environment,
        &kept_variables(workflow, &of_parent),
    )
}

/// A re-run keeps its parent's values, since it may be a reviewer who asks for it.
pub fn kept_variables(workflow: &Workflow, of_parent: &Value) -> Value {
    let with_value = |name| {
        let value = of_parent.get(name).cloned();
        (
            name,
            value.unwrap_or_else(|| std::env::var(name).ok().into()),
        )
    };
    workflow.kept_names().into_iter().map(with_value).collect()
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
