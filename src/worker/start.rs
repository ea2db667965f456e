//! Checks that a new run can be honoured on Temporal, makes its first book, and starts its workflow.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::book::Book;
use super::messages::Head;
use super::open_run::OpenRun;
use super::site::Site;
use crate::engine::pins::cannot_pin;
use crate::engine::start::{NewRun, check_params, kept_variables};
use crate::engine::workflows::check_enabled;
use crate::machine::Input;
use crate::model::{Code, Refusal, Result, RunId, Start, Time, ValueKey, Who};
use crate::notifications::Target;
use crate::workflow::{Header, Step, StepKind, TriggerKind, Workflow};

/// The folder, in a run's own, that has a file named after each of its re-runs.
pub const RERUNS: &str = "reruns";
const NOTHING_STARTED: &str = "Nothing was started.";

impl Site {
    /// The file is read here, so that a mistake in it is found even if there is no worker.
    pub async fn start(&self, who: &Who, start: Start) -> Result<RunId> {
        let mut new = self.project.new_run(who, start)?;
        let events = new.run.file.as_deref().into_iter().flat_map(event_triggers);
        new.workflow.warnings.extend(events.map(|label| {
            format!("its trigger `{label}` never fires on Temporal, which takes no events")
        }));
        self.begin(&self.first_head(who, new, &Value::Null).await?)
            .await
    }

    /// Refuses a source on which no run could be kept as its owner expects.
    pub(super) fn check_source(&self) -> Result<()> {
        if !self.temporal.api.has_codec() {
            return Ok(());
        }
        let message = format!(
            "{} has a `codec`, and holdpoint's workers cannot use one",
            self.spec.name
        );
        let hint =
            "Use a source without it. Logs, artifacts and secrets stay out of the history anyway.";
        Err(Refusal::new(Code::NotOffered, message, hint))
    }

    pub(super) fn check_workflow(&self, workflow: &Workflow) -> Result<()> {
        self.check_source()?;
        self.project.store.read(|tx| check_enabled(tx, workflow))?;
        if let Some(step) = workflow.steps.iter().find(|step| recovers_by_scratch(step)) {
            let message = format!(
                "the `recover` of step {} reads HOLDPOINT_RUN_DIR, and what an effect writes there is lost with its worker",
                step.id
            );
            return Err(Refusal::new(
                Code::NotOffered,
                message,
                format!("{NOTHING_STARTED} Have it ask the system that the effect changes."),
            ));
        }
        let targets = Target::load_all(self.project.store.project())?;
        let Some(target) = targets
            .iter()
            .find(|target| target.wants_workflow(&workflow.name))
        else {
            return Ok(());
        };
        let message = format!(
            "`[[notify]]` would tell {} of this run, but nothing sends notifications on Temporal",
            target.name()
        );
        let hint = format!(
            "{NOTHING_STARTED} Remove that table from holdpoint.toml, or give it `workflows` that leave this one out."
        );
        Err(Refusal::new(Code::NotOffered, message, hint))
    }

    /// Where `path` is in each worker's copy of the project.
    fn in_project(&self, what: &str, path: &Path) -> Result<PathBuf> {
        let project = self.project.store.project();
        // A link may lead into the project from outside, or out of it.
        let real = || {
            Some(
                path.canonicalize()
                    .ok()?
                    .strip_prefix(project.canonicalize().ok()?)
                    .ok()?
                    .to_owned(),
            )
        };
        let as_named = || {
            path.strip_prefix(project)
                .ok()
                .filter(|inside| !inside.iter().any(|part| part == ".."))
        };
        real()
            .or_else(|| as_named().map(Path::to_owned))
            .ok_or_else(|| {
                let message = format!(
                    "{what} {} is outside the project {}, which is all that a worker has",
                    path.display(),
                    project.display()
                );
                Refusal::new(
                    Code::NotOffered,
                    message,
                    format!(
                        "{NOTHING_STARTED} A project's root is the folder with holdpoint.toml."
                    ),
                )
            })
    }

    pub(super) async fn first_head(
        &self,
        who: &Who,
        new: NewRun,
        kept_by_parent: &Value,
    ) -> Result<Head> {
        let NewRun {
            mut run,
            workflow,
            params,
        } = new;
        let params = check_params(&mut run, &workflow, params)?;
        self.check_workflow(&workflow)?;
        run.dir = self.in_project("the folder", &run.dir)?;
        run.file = Some(self.in_project("the file", &run.file.unwrap_or_default())?);
        run.queued = false;

        self.shared.make()?;
        let folder = self.shared.folder(&run.id);
        run.definition = folder.put_json(&workflow).await?;
        let mut book = Book::default();
        book.run = run;
        book.set_value(&folder, &ValueKey::Params, Some(params.into()))
            .await?;
        if !workflow.kept_names().is_empty() {
            let kept = kept_variables(&workflow, kept_by_parent);
            book.set_value(&folder, &ValueKey::Environment, Some(kept.into()))
                .await?;
        }
        let mut open = OpenRun::of(self, book, workflow).await?;
        for path in open.workflow.pins.clone() {
            let pin = open
                .pin(&path)
                .await
                .map_err(|why| cannot_pin(&path, why))?;
            open.state.run.pins.push(pin);
        }
        open.advance(Input::Start { who }, Time::now()).await?;
        open.save(Time::now()).await
    }

    pub(super) async fn begin(&self, head: &Head) -> Result<RunId> {
        let run = &head.summary.run;
        if let Some(parent) = &run.parent {
            self.shared
                .folder(parent)
                .write(&format!("{RERUNS}/{}", run.id), Vec::new())
                .await?;
        }
        self.start_workflow(head).await.map_err(|mut refusal| {
            if refusal.code == Code::Unconfirmed {
                refusal.hint = format!(
                    "It may have started. Look with `holdpoint show {}`.",
                    run.id
                );
            }
            refusal
        })?;
        Ok(run.id.clone())
    }
}

/// It would find nothing there, say that the effect did not happen, and so have it run twice.
fn recovers_by_scratch(step: &Step) -> bool {
    let StepKind::Command(command) = &step.kind else {
        return false;
    };
    command
        .recover
        .as_ref()
        .is_some_and(|program| program.to_string().contains("HOLDPOINT_RUN_DIR"))
}

/// The labels of a file's event triggers.
fn event_triggers(file: &Path) -> Vec<String> {
    let header = crate::files::read_text(file)
        .ok()
        .and_then(|text| Header::parse(&text));
    let triggers = header
        .and_then(|header| header.triggers.ok())
        .unwrap_or_default();
    let events = triggers
        .into_iter()
        .filter(|trigger| matches!(trigger.kind, TriggerKind::Event(_)));
    events.map(|trigger| trigger.label).collect()
}
