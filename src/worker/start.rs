//! Makes a run's first book, and starts its workflow: from a file, from an earlier run, or from a slot.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::book::Book;
use super::messages::{Order, Request};
use super::open_run::OpenRun;
use super::site::Site;
use crate::engine::pins::cannot_pin;
use crate::engine::start::{NewRun, check_params, kept_variables};
use crate::engine::triggers::deliver::expand_params;
use crate::engine::workflows::check_enabled;
use crate::machine::{self, Input};
use crate::model::{
    Action, Code, Refusal, Relocation, Result, RunId, RunStatus, Start, Time, ValueKey, Who,
    permissions,
};
use crate::notifications::Target;
use crate::outside::hash::short_digest;
use crate::outside::http::found;
use crate::outside::temporal::own::{NO_LONGER_OPEN, Summary};
use crate::store::ID_LENGTH;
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
        self.launch(who, new, &Value::Null).await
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

    fn check_workflow(&self, workflow: &Workflow) -> Result<()> {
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

    async fn launch(&self, who: &Who, new: NewRun, kept_by_parent: &Value) -> Result<RunId> {
        let open = self.first_book(who, new, kept_by_parent).await?;
        self.begin(open).await
    }

    async fn first_book(
        &self,
        who: &Who,
        new: NewRun,
        kept_by_parent: &Value,
    ) -> Result<OpenRun<'_>> {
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
        Ok(open)
    }

    async fn begin(&self, open: OpenRun<'_>) -> Result<RunId> {
        let head = open.save(Time::now()).await?;
        let run = &head.summary.run;
        if let Some(parent) = &run.parent {
            self.shared
                .folder(parent)
                .write(&format!("{RERUNS}/{}", run.id), Vec::new())
                .await?;
        }
        self.start_workflow(&head).await.map_err(|mut refusal| {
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

    /// Temporal may give a worker one order several times. `workflow_id` is that of the order.
    pub(super) async fn fill(&self, order: Order, workflow_id: &str) -> Result<()> {
        match order {
            Order::Rerun { id, .. } if self.find_run(&id).await?.is_some() => Ok(()),
            Order::Rerun {
                id,
                who,
                action,
                stored,
            } => self.rerun(id, &who, action, stored).await,
            Order::Slot { workflow, label } => self.fire(&workflow, &label, workflow_id).await,
        }
    }

    async fn rerun(
        &self,
        id: RunId,
        who: &Who,
        action: Action,
        params: Option<String>,
    ) -> Result<()> {
        permissions::check_actor(who, action.verb(), None)?;
        let (Action::Rerun { run: parent_id, .. } | Action::Continue { run: parent_id, .. }) =
            &action
        else {
            return Err(Refusal::not_offered("that is not a re-run"));
        };
        let parent = self.find_run(parent_id).await?;
        let (description, Summary { book, run, .. }) =
            parent.ok_or_else(|| Refusal::no_run(parent_id))?;
        let folder = self.shared.folder(run.scratch_owner());
        let book = Book::latest(&folder, &book).await?;
        let (mut parent, is_open) = (book.run.clone(), description.info.is_open());

        let (open, note) = if let Action::Rerun { critique, .. } = action.clone() {
            let project = self.project.store.project();
            parent.file = parent.file.map(|file| project.join(file));
            parent.dir = project.join(&parent.dir);
            // One that was terminated in Temporal can no longer be resolved, or cancelled.
            parent.in_flight.take_if(|_| !is_open);
            let note =
                (is_open && parent.status == RunStatus::Failed).then_some(Request::NoteRerun);
            let params = match params {
                Some(stored) => Some(folder.get_salted(&stored).await?),
                None => None,
            };
            let old_params = book.value(&folder, &ValueKey::Params).await?.into_value();
            let kept = book.value(&folder, &ValueKey::Environment).await?;
            let mut new = self
                .project
                .new_attempt(who, parent, old_params, params, critique)?;
            new.run.id = id;
            (self.first_book(who, new, &kept).await?, note)
        } else {
            parent.continued_by.take_if(|child| *child == id);
            let unmoved = Relocation {
                from: PathBuf::new(),
                to: PathBuf::new(),
            };
            let run = machine::continuation(&parent, id.clone(), &unmoved)?;
            let workflow = book.workflow(&folder).await?;
            self.check_workflow(&workflow)?;
            let mut book = book.continued_as(&folder, run).await?;
            book.run.definition = parent.definition;
            let mut open = OpenRun::of(self, book, workflow).await?;
            let (files, comment) = (&open.files(None).await?, comment_of(&action));
            open.advance(
                Input::Continue {
                    who,
                    comment,
                    files,
                },
                Time::now(),
            )
            .await?;
            (open, Some(Request::NoteContinued(id)))
        };
        // The parent's own workflow settles which of two such requests came first.
        if let Some(note) = note {
            match found(self.request(parent_id, &note).await)? {
                Some(reply) => reply.refusal.map_or(Ok(()), Err)?,
                None if matches!(note, Request::NoteRerun) => {}
                None => return Err(Refusal::not_offered(NO_LONGER_OPEN)),
            }
        }
        self.begin(open).await.map(drop)
    }

    /// Temporal's schedule fires at every slot, and perhaps at other times. The trigger's own rules
    /// pick those that start a run, and skip one that a later slot has overtaken.
    async fn fire(&self, workflow: &str, label: &str, workflow_id: &str) -> Result<()> {
        let catalog = self.project.catalog()?;
        let file = catalog.file(workflow)?;
        let mut triggers = catalog.triggers();
        let Some(trigger) = triggers
            .find(|trigger| trigger.workflow == workflow && trigger.declared.label == label)
        else {
            let message = format!("this worker's {workflow} has no trigger `{label}`");
            return Err(Refusal::new(Code::NotFound, message, ""));
        };
        // Temporal ends the id with the time that it fired for.
        let time = workflow_id.get(
            workflow_id
                .len()
                .saturating_sub("2027-01-31T09:00:00Z".len())..,
        );
        let (TriggerKind::Cron(schedule), Some(Ok(slot))) =
            (&trigger.declared.kind, time.map(str::parse::<Time>))
        else {
            return Ok(());
        };
        let id = RunId(short_digest(
            json!([self.queue, trigger.id, slot]),
            ID_LENGTH,
        ));
        let latest = schedule.due_slot(slot.minus(Duration::from_secs(1)), Time::now().max(slot));
        if latest != Some(slot) || self.find_run(&id).await?.is_some() {
            return Ok(());
        }
        let start = Start {
            file,
            dir: self.project.store.project().into(),
            params: expand_params(&trigger.declared.params, &json!({"slot": slot}))?,
            trigger: Some(format!("{label} ({slot})")),
            ..Start::default()
        };
        let mut new = self.project.new_run(&Who::clock(), start)?;
        new.run.id = id;
        self.launch(&Who::clock(), new, &Value::Null)
            .await
            .map(drop)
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

fn comment_of(action: &Action) -> Option<String> {
    match action {
        Action::Continue { comment, .. } => comment.clone(),
        _ => None,
    }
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
