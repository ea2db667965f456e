//! Makes new runs: from a file, or from an earlier run.

use std::path::Path;

use serde_json::{Value, json};

use super::{Engine, view};
use crate::model::{
    Code, Lease, Reason, Refusal, Result, RunId, Start, Who, limits, same_person, schema,
};
use crate::store::{Copier, Event, Part, RunRecord, new_id};
use crate::workflow::{self, Project, Report, Workflow};

impl Engine {
    pub fn start(&self, who: &Who, start: Start) -> Result<RunId> {
        limits::check_comment(start.correlation_id.as_deref())?;
        let authors = vec![who.name.clone()];
        let workflow = self.load(&start.file, &authors)?;
        let file = std::path::absolute(&start.file)
            .map_err(|error| Refusal::io("find the workflow file", &error))?;
        let run = RunRecord {
            id: RunId(new_id()?),
            key: start.key.map(|key| (key, String::new())),
            file: Some(file),
            dir: start.dir,
            authors,
            correlation_id: start.correlation_id,
            no_agents: start.no_agents,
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
        let (parent, old_params) = self.store.read(|tx| {
            tx.run(id)
                .and_then(|run| Ok((tx.value(&run, Part::Params)?, run)))
                .map(|(params, run)| (run, params))
        })?;
        let (None, Some(file)) = (view::why_no_rerun(&parent), parent.file.clone()) else {
            let why = view::why_no_rerun(&parent).unwrap_or_default();
            return Err(match parent.attention {
                Some(attention) if attention.reason == Reason::Ambiguous => Refusal::new(
                    Code::AmbiguousEffect,
                    why,
                    format!("Say which with `holdpoint resolve {id}`, or cancel the run."),
                ),
                _ => Refusal::not_offered(why),
            });
        };
        // The work stays its author's. A reviewer who only asks for another attempt may still review it.
        let mut authors = parent.authors;
        let edited = params.as_ref().is_some_and(|params| *params != old_params);
        if edited && !authors.iter().any(|author| same_person(author, &who.name)) {
            authors.push(who.name.clone());
        }
        let workflow = self.load(&file, &authors)?;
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
            ..RunRecord::default()
        };
        self.begin(
            who,
            run,
            &workflow,
            Some(params.unwrap_or(old_params)),
            None,
        )
    }

    /// Reads and checks a workflow file against the project's roles.
    pub fn load(&self, file: &Path, authors: &[String]) -> Result<Workflow> {
        workflow::load(file, &Project::load(self.store.project())?.roles, authors)
    }

    /// Everything that is wrong with a workflow file, or looks it.
    pub fn check(&self, file: &Path) -> Result<Report> {
        workflow::check(file, &Project::load(self.store.project())?.roles, &[])
    }

    /// Checks the params and copies the pins. Returns the params with their defaults, and the copier to keep until
    /// the run is committed.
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
        // A store that cannot be used is refused before anything is put in it.
        self.store.read(|_| Ok(()))?;
        let copier = self.store.copier();
        for path in &workflow.pins {
            run.pins.push(
                copier
                    .pin(&run.dir, path)
                    .map_err(|refusal| match refusal.code {
                        Code::NotFound | Code::IoError => Refusal::new(
                            Code::InvalidWorkflow,
                            format!("pin `{path}`: {refusal}"),
                            "Pins are found from the folder where the run is started.",
                        ),
                        _ => refusal,
                    })?,
            );
        }
        Ok((params, copier))
    }

    pub(super) fn begin(
        &self,
        who: &Who,
        mut run: RunRecord,
        workflow: &Workflow,
        params: Option<Value>,
        lease: Option<Lease>,
    ) -> Result<RunId> {
        let (params, _copier) = self.prepare(&mut run, workflow, params)?;
        run.workflow.clone_from(&workflow.name);
        run.step.clone_from(&workflow.steps[0].id);
        run.attempt = run.attempt.max(1);
        run.started_by.clone_from(&who.name);
        run.assistant.clone_from(&who.assistant);
        let earlier = self.moving(&run.id.clone(), |tx| {
            if let Some((key, asked)) = &run.key
                && let Some(earlier) = tx.run_with_key(key)?
            {
                if earlier
                    .key
                    .as_ref()
                    .is_some_and(|(_, first)| first != asked)
                {
                    let message = format!(
                        "that key belongs to run {}, which asked something different",
                        earlier.id
                    );
                    return Err(Refusal::new(
                        Code::NotAllowed,
                        message,
                        "Use a new key for new content.",
                    ));
                }
                return Ok(Some(earlier.id));
            }
            // It may have been pruned since it was read.
            run.parent
                .as_ref()
                .map(|parent| tx.run(parent))
                .transpose()?;
            run.definition = tx.freeze(workflow)?;
            run.started_at = tx.now;
            tx.insert_run(&mut run, &params)?;
            tx.keep_copies(&run, &run.pins)?;
            if let Some(lease) = lease {
                tx.insert_lease(&run, lease)?;
            }
            let text = format!("started by {}", run.outline().starter().unwrap_or_default());
            let event = Event::new("run_started", text)
                .by(who)
                .with("parent_job_id", run.parent.as_ref().map(|id| id.0.clone()));
            tx.record(&mut run, event).map(|()| None)
        })?;
        Ok(earlier.unwrap_or(run.id))
    }
}
