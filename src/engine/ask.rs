//! `ask`: a run of one gate for a script that waits. The gate is withdrawn when the script is gone.

use std::sync::PoisonError;

use serde_json::json;

use super::handle::Engine;
use crate::model::{
    Ask, AskedFile, Code, GateKind, Lease, Refusal, Result, RunId, RunRecord, RunStatus, StartKey,
    Who, digest, limits, permissions, schema, time,
};
use crate::store::{Copier, hash_file, new_id};
use crate::workflow::{GateStep, Project, Step, StepKind, Target, Workflow};

impl Engine {
    pub fn ask(&self, who: &Who, ask: Ask) -> Result<RunId> {
        limits::check_comment(Some(&ask.title))?;
        if ask.title.trim().is_empty() {
            return Err(invalid("the question is empty".into()));
        }
        if ask.min_approvers == Some(0) {
            return Err(invalid("at least one person must approve".into()));
        }
        if let Some(answer) = &ask.answer {
            limits::check_value("the answer's schema", answer)?;
            schema::check_bounds(answer)?;
        }
        if let Some(problem) = ask.answer.as_ref().and_then(schema::schema_error) {
            return Err(invalid(format!(
                "the answer's schema is not a valid JSON Schema: {}",
                schema::describe(&problem)
            )));
        }
        if let Some(with) = &ask.with {
            limits::check_value("--with", with)?;
        }
        let content = content_digest(&ask)?;
        let id = RunId(new_id()?);
        let authors = permissions::authors_of_new_run(who, &ask.authors)?;
        let paths = ask
            .artifacts
            .iter()
            .map(|file| self.pinned_path(&id, file))
            .collect();
        let workflow = one_gate(&ask, paths, Project::load(self.store.project())?);
        if let Some(problem) = workflow.policy_problems(&authors).pop() {
            return Err(invalid(problem.message));
        }
        self.store.check_usable()?;
        let copier = self.store.copier();
        keep_piped(&copier, &id, &ask.artifacts)?;
        let run = RunRecord {
            id,
            dir: ask.dir.clone(),
            authors,
            ..RunRecord::default()
        };
        if let Some(request) = &ask.request {
            return self.begin_request(who, run, &workflow, &ask, request);
        }
        self.hold_lease(&copier, &run.id, ask.lease)?;
        let key = ask.key.map(|key| format!("ask:{key}"));
        let run = RunRecord {
            key: key.map(|key| StartKey::new(key, content)),
            ..run
        };
        self.begin(who, run, &workflow, None, ask.lease)
    }

    /// If this process is the one that waits, it takes the lock that says so.
    pub(super) fn hold_lease(
        &self,
        copier: &Copier,
        run: &RunId,
        lease: Option<Lease>,
    ) -> Result<()> {
        if lease == Some(Lease::Process) {
            copier.scratch(run)?;
            let lock = self.store.take_lease(run)?;
            let mut leases = self.leases.lock().unwrap_or_else(PoisonError::into_inner);
            leases.push(lock);
        }
        Ok(())
    }

    /// Cancels an ask that nobody waits for any more.
    pub fn withdraw(&self, run: RunId) -> Result<()> {
        let (record, _) = self.read_run(&run)?;
        let asker = if record.request.is_some() {
            "assistant"
        } else {
            "script"
        };
        let why = Some(format!("the {asker} that asked has gone"));
        match self.cancel(&Who::clock(), run, None, why) {
            Ok(_) => Ok(()),
            // It has ended in some other way meanwhile.
            Err(refusal) if refusal.code == Code::NotOffered => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    /// The asks whose scripts were on this machine, and have gone.
    pub(super) fn abandoned_asks(&self) -> Result<Vec<RunId>> {
        let mut leased = self.store.read(|tx| tx.process_leases())?;
        leased.retain(|run| !self.store.lease_is_held(run));
        Ok(leased)
    }

    /// What came through a pipe lives in the run's scratch folder, so that it lasts as long as the
    /// gate.
    fn pinned_path(&self, run: &RunId, file: &AskedFile) -> String {
        if file.piped.is_none() {
            return file.name.clone();
        }
        let kept = self.store.scratch(run).join(&file.name);
        kept.to_string_lossy().into_owned()
    }
}

pub(super) fn invalid(message: String) -> Refusal {
    Refusal::new(Code::InvalidWorkflow, message, "Correct it and ask again.")
}

/// Tells whether a key is being used for the same question. Stores keep it, so an old question must
/// keep its digest.
fn content_digest(ask: &Ask) -> Result<String> {
    let names: Vec<_> = ask.artifacts.iter().map(|file| &file.name).collect();
    let digests = ask
        .artifacts
        .iter()
        .map(|file| hash_file(&file.path(&ask.dir)))
        .collect::<Result<Vec<_>>>()?;
    let with = ask
        .with
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    let question = json!([ask.title, names, digests, ask.answer, ask.roles]);
    let has_later_terms =
        ask.exclude_author || ask.min_approvers.is_some() || !ask.authors.is_empty();
    let terms = json!([ask.exclude_author, ask.min_approvers, ask.authors]).to_string();
    let terms = if has_later_terms { &terms } else { "" };
    Ok(digest(format!("{question}{with}{terms}")))
}

fn keep_piped(copier: &Copier, run: &RunId, files: &[AskedFile]) -> Result<()> {
    for file in files {
        if let Some(piped) = &file.piped {
            let kept = std::fs::copy(piped, copier.scratch(run)?.join(&file.name));
            kept.map_err(|error| {
                Refusal::io(format_args!("keep {} in the store", file.name), &error)
            })?;
        }
    }
    Ok(())
}

/// A workflow of one step, whose text is never read as a template.
fn one_gate(ask: &Ask, artifacts: Vec<String>, project: Project) -> Workflow {
    let gate = GateStep {
        kind: GateKind::Approval,
        title: Some(ask.title.clone()),
        artifacts,
        answer: ask.answer.clone(),
        policy: ask.policy(),
        after: ask.timeout.map(time::format_exact),
        until: None,
        agent: None,
        on_reject: Target::End(RunStatus::Rejected),
        on_timeout: Target::End(RunStatus::Rejected),
    };
    let step = Step {
        id: "ask".into(),
        kind: StepKind::Gate(Box::new(gate)),
        with: ask.with.clone().unwrap_or_default(),
        next: Target::End(RunStatus::Completed),
        on_failure: Target::End(RunStatus::Failed),
        route: None,
        caller: None,
        routes: [].into(),
    };
    Workflow {
        name: "ask".into(),
        steps: vec![step],
        roles: project.roles,
        literal: true,
        ..Workflow::default()
    }
}
