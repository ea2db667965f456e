//! One gate for a script, which goes when the script does.

use std::sync::PoisonError;

use serde_json::json;

use super::Engine;
use crate::model::policy::Policy;
use crate::model::{
    Ask, AskedFile, Code, GateKind, Lease, Refusal, Result, RunId, RunStatus, Who, digest, limits,
    schema, time,
};
use crate::store::{Copier, RunRecord, hash_file, new_id};
use crate::workflow::{GateStep, Project, Step, StepKind, Target, Workflow};

impl Engine {
    pub fn ask(&self, who: &Who, ask: Ask) -> Result<RunId> {
        limits::check_comment(Some(&ask.title))?;
        if ask.title.trim().is_empty() {
            return Err(invalid("the question is empty".into()));
        }
        if let Some(problem) = ask.answer.as_ref().and_then(schema::fault) {
            return Err(invalid(format!(
                "--answer is not a valid JSON Schema: {}",
                schema::describe(&problem)
            )));
        }
        ask.with
            .iter()
            .try_for_each(|with| limits::check_value("--with", with))?;
        let content = content_digest(&ask)?;
        let id = RunId(new_id()?);
        let authors = vec![who.name.clone()];
        let paths = ask
            .artifacts
            .iter()
            .map(|file| self.pinned_path(&id, file))
            .collect();
        let workflow = one_gate(&ask, paths, Project::load(self.store.project())?);
        if let Some(problem) = workflow.policy_problems(&authors).pop() {
            return Err(invalid(problem.message));
        }
        // A store that cannot be used is refused before anything is put in it.
        self.store.read(|_| Ok(()))?;
        let copier = self.store.copier();
        keep_piped(&copier, &id, &ask.artifacts)?;
        if ask.lease == Some(Lease::Process) {
            copier.scratch(&id)?;
            self.leases
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(self.store.take_lease(&id)?);
        }
        let key = ask.key.map(|key| (format!("ask:{key}"), content));
        self.begin(
            who,
            RunRecord {
                id,
                key,
                dir: ask.dir,
                authors,
                ..RunRecord::default()
            },
            &workflow,
            None,
            ask.lease,
        )
    }

    /// Cancels an ask that nobody waits for any more.
    pub fn withdraw(&self, run: RunId) -> Result<()> {
        match self.cancel(
            &Who::clock(),
            run,
            None,
            Some("the script that asked has gone".into()),
        ) {
            // It has ended in some other way meanwhile.
            Err(refusal) if refusal.code == Code::NotOffered => Ok(()),
            result => result.map(drop),
        }
    }

    /// The asks whose scripts were on this machine, and have gone.
    pub(super) fn abandoned_asks(&self) -> Result<Vec<RunId>> {
        let mut leased = self.store.read(|tx| tx.process_leases())?;
        leased.retain(|run| !self.store.lease_is_held(run));
        Ok(leased)
    }

    /// What came through a pipe lives in the run's scratch folder, so that it lasts as long as the gate.
    fn pinned_path(&self, run: &RunId, file: &AskedFile) -> String {
        match file.piped {
            Some(_) => self
                .store
                .scratch(run)
                .join(&file.name)
                .to_string_lossy()
                .into_owned(),
            None => file.name.clone(),
        }
    }
}

fn invalid(message: String) -> Refusal {
    Refusal::new(Code::InvalidWorkflow, message, "Correct it and ask again.")
}

/// Tells whether a key is being used for the same question. Stores keep it, so an old question must keep its digest.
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
    Ok(digest(format!(
        "{}{with}",
        json!([ask.title, names, digests, ask.answer, ask.roles])
    )))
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

fn one_gate(ask: &Ask, artifacts: Vec<String>, project: Project) -> Workflow {
    let gate = GateStep {
        kind: GateKind::Approval,
        title: Some(ask.title.clone()),
        artifacts,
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
        with: ask.with.clone().unwrap_or_default(),
        next: Target::End(RunStatus::Completed),
        on_failure: Target::End(RunStatus::Failed),
        route: None,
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
