//! Makes new runs: from a file, from an `ask`, or from an earlier run.

use std::path::Path;

use serde_json::{Value, json};

use super::{Engine, view};
use crate::model::policy::Policy;
use crate::model::{
    Ask, Code, GateKind, Reason, Refusal, Result, RunId, RunStatus, Start, Who, digest, limits, same_person, schema,
    time,
};
use crate::store::{Copier, Event, Part, RunRecord, hash_file, new_id};
use crate::workflow::{self, GateStep, Project, Step, StepKind, Target, Workflow};

impl Engine {
    pub fn start(&self, who: &Who, start: Start) -> Result<RunId> {
        limits::check_comment(start.correlation_id.as_deref())?;
        let authors = vec![who.name.clone()];
        let workflow = self.load(&start.file, &authors)?;
        let file = std::path::absolute(&start.file).map_err(|error| Refusal::io("find the workflow file", &error))?;
        let run = RunRecord {
            key: start.key.map(|key| (key, String::new())),
            file: Some(file),
            dir: start.dir,
            authors,
            correlation_id: start.correlation_id,
            no_agents: start.no_agents,
            trigger: start.trigger,
            ..RunRecord::default()
        };
        self.begin(who, run, &workflow, start.params)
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
            tx.run(id).and_then(|run| Ok((tx.value(&run, Part::Params)?, run))).map(|(params, run)| (run, params))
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
        self.begin(who, run, &workflow, Some(params.unwrap_or(old_params)))
    }

    pub fn ask(&self, who: &Who, ask: Ask) -> Result<RunId> {
        let invalid = |message: String| Refusal::new(Code::InvalidWorkflow, message, "Correct it and ask again.");
        limits::check_comment(Some(&ask.title))?;
        if ask.title.trim().is_empty() {
            return Err(invalid("the question is empty".into()));
        }
        if let Some(problem) = ask.answer.as_ref().and_then(schema::fault) {
            return Err(invalid(format!("--answer is not a valid JSON Schema: {}", schema::describe(&problem))));
        }
        let digests = ask.artifacts.iter().map(|path| hash_file(&ask.dir.join(path))).collect::<Result<Vec<_>>>()?;
        let asked = digest(json!([ask.title, ask.artifacts, digests, ask.answer, ask.roles]).to_string());
        let authors = vec![who.name.clone()];
        let workflow = one_gate(&ask, Project::load(self.store.project())?);
        if let Some(problem) = workflow.policy_problems(&authors).pop() {
            return Err(invalid(problem.message));
        }
        let key = ask.key.map(|key| (format!("ask:{key}"), asked));
        self.begin(who, RunRecord { key, dir: ask.dir, authors, ..RunRecord::default() }, &workflow, None)
    }

    /// Reads and checks a workflow file against the project's roles.
    pub fn load(&self, file: &Path, authors: &[String]) -> Result<Workflow> {
        workflow::load(file, &Project::load(self.store.project())?.roles, authors)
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
        }
        // A store that cannot be used is refused before anything is put in it.
        self.store.read(|_| Ok(()))?;
        let copier = self.store.copier();
        for path in &workflow.pins {
            run.pins.push(copier.pin(&run.dir, path).map_err(|refusal| match refusal.code {
                Code::NotFound | Code::IoError => Refusal::new(
                    Code::InvalidWorkflow,
                    format!("pin `{path}`: {refusal}"),
                    "Pins are found from the folder where the run is started.",
                ),
                _ => refusal,
            })?);
        }
        Ok((params, copier))
    }

    fn begin(&self, who: &Who, mut run: RunRecord, workflow: &Workflow, params: Option<Value>) -> Result<RunId> {
        let (params, _copier) = self.prepare(&mut run, workflow, params)?;
        run.id = RunId(new_id()?);
        run.workflow.clone_from(&workflow.name);
        run.step.clone_from(&workflow.steps[0].id);
        run.attempt = run.attempt.max(1);
        run.started_by.clone_from(&who.name);
        run.assistant.clone_from(&who.assistant);
        let earlier = self.moving(&run.id.clone(), |tx| {
            if let Some((key, asked)) = &run.key
                && let Some(earlier) = tx.run_with_key(key)?
            {
                if earlier.key.as_ref().is_some_and(|(_, first)| first != asked) {
                    let message = format!("that key belongs to run {}, which asked something different", earlier.id);
                    return Err(Refusal::new(Code::NotAllowed, message, "Use a new key for new content."));
                }
                return Ok(Some(earlier.id));
            }
            // It may have been pruned since it was read.
            run.parent.as_ref().map(|parent| tx.run(parent)).transpose()?;
            run.definition = tx.freeze(workflow)?;
            run.started_at = tx.now;
            tx.insert_run(&mut run, &params)?;
            tx.keep_copies(&run, &run.pins)?;
            let text = format!("started by {}", run.outline().starter().unwrap_or_default());
            let event = Event::new("run_started", text)
                .by(who)
                .with("parent_job_id", run.parent.as_ref().map(|id| id.0.clone()));
            tx.record(&mut run, event).map(|()| None)
        })?;
        Ok(earlier.unwrap_or(run.id))
    }
}

fn one_gate(ask: &Ask, project: Project) -> Workflow {
    let gate = GateStep {
        kind: GateKind::Approval,
        title: Some(ask.title.clone()),
        artifacts: ask.artifacts.clone(),
        answer: ask.answer.clone(),
        policy: (!ask.roles.is_empty()).then(|| Policy {
            roles: ask.roles.clone(),
            min_distinct_approvers: 1,
            ..Policy::default()
        }),
        after: ask.timeout.map(time::exact),
        until: None,
        agent: None,
        on_reject: Target::End(RunStatus::Rejected),
        on_timeout: Target::End(RunStatus::Rejected),
    };
    let step = Step {
        id: "ask".into(),
        kind: StepKind::Gate(Box::new(gate)),
        with: Value::Null,
        next: Target::End(RunStatus::Completed),
        on_failure: Target::End(RunStatus::Failed),
        route: None,
        routes: [].into(),
    };
    Workflow { name: "ask".into(), steps: vec![step], roles: project.roles, literal: true, ..Workflow::default() }
}
