//! Both kinds of re-run. A worker starts them, since whoever asks may not have the project.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::book::Book;
use super::messages::Request;
use super::open_run::OpenRun;
use super::shared::Folder;
use super::site::Site;
use crate::machine::{self, Input};
use crate::model::{
    Action, Code, Refusal, Relocation, Result, RunId, RunStatus, Time, ValueKey, Who, permissions,
};
use crate::outside::hash::short_digest;
use crate::outside::http::found;
use crate::store::ID_LENGTH;

struct Parent {
    folder: Folder,
    book: Book,
    /// Its workflow is.
    is_open: bool,
}

/// Temporal starts an id only once, so of several who continue one run, only one succeeds.
pub fn continuation_id(parent: &RunId) -> RunId {
    RunId(short_digest(json!(["continues", parent]), ID_LENGTH))
}

impl Site {
    /// `stored` names the new params, if there are any.
    pub(super) async fn rerun(
        &self,
        id: RunId,
        who: &Who,
        action: Action,
        stored: Option<String>,
    ) -> Result<()> {
        permissions::check_actor(who, action.verb(), None)?;
        match action {
            // Temporal may give a worker one order twice.
            Action::Rerun { .. } if self.find_run(&id).await?.is_some() => Ok(()),
            Action::Rerun { run, critique, .. } => {
                let parent = self.parent(&run).await?;
                let params = match stored {
                    Some(stored) => Some(parent.folder.get_salted(&stored).await?),
                    None => None,
                };
                self.start_afresh(id, who, parent, params, critique).await
            }
            Action::Continue { run, comment } => {
                self.continue_from_failure(id, who, self.parent(&run).await?, comment)
                    .await
            }
            _ => Err(Refusal::not_offered("that is not a re-run")),
        }
    }

    async fn parent(&self, id: &RunId) -> Result<Parent> {
        let (description, summary) = self
            .find_run(id)
            .await?
            .ok_or_else(|| Refusal::no_run(id))?;
        let folder = self.shared.folder(summary.run.scratch_owner());
        let book = Book::latest(&folder, &summary.book).await?;
        Ok(Parent {
            folder,
            book,
            is_open: description.info.is_open(),
        })
    }

    async fn start_afresh(
        &self,
        id: RunId,
        who: &Who,
        parent: Parent,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<()> {
        let Parent {
            folder,
            book,
            is_open,
        } = parent;
        let (project, mut record) = (self.project.store.project(), book.run.clone());
        record.file = record.file.map(|file| project.join(file));
        record.dir = project.join(&record.dir);
        // One that was terminated in Temporal can no longer be resolved, or cancelled.
        record.in_flight.take_if(|_| !is_open);
        let old_params = book.value(&folder, &ValueKey::Params).await?.into_value();
        let mut new = self
            .project
            .new_attempt(who, record, old_params, params, critique)?;
        new.run.id = id;
        let head = self
            .first_head(
                who,
                new,
                &*book.value(&folder, &ValueKey::Environment).await?,
            )
            .await?;
        if is_open && book.run.status == RunStatus::Failed {
            self.tell(&book.run.id, Request::NoteRerun).await?;
        }
        self.begin(&head).await.map(drop)
    }

    /// The parent is told last. So if anything fails, it can still be continued.
    async fn continue_from_failure(
        &self,
        id: RunId,
        who: &Who,
        parent: Parent,
        comment: Option<String>,
    ) -> Result<()> {
        let Parent { folder, book, .. } = parent;
        let parent_id = book.run.id.clone();
        let unmoved = Relocation {
            from: PathBuf::new(),
            to: PathBuf::new(),
        };
        let mut run = machine::continuation(&book.run, id.clone(), &unmoved)?;
        run.definition.clone_from(&book.run.definition);
        let workflow = book.workflow(&folder).await?;
        self.check_workflow(&workflow)?;
        let mut open = OpenRun::of(self, book.continued_as(&folder, run).await?, workflow).await?;
        let files = &open.files(None).await?;
        open.advance(
            Input::Continue {
                who,
                comment,
                files,
            },
            Time::now(),
        )
        .await?;
        let started = match self.begin(&open.save(Time::now()).await?).await {
            Ok(_) => Ok(()),
            Err(refusal)
                if refusal.code == Code::Unconfirmed || self.find_run(&id).await?.is_none() =>
            {
                return Err(refusal);
            }
            Err(_) => Err(Refusal::not_offered(format!(
                "run {id} has already continued this one"
            ))),
        };
        // If this fails, the parent stays in Attention, and whoever tries again tells it then.
        let _ = self.tell(&parent_id, Request::NoteContinued(id)).await;
        started
    }

    /// A run whose workflow has closed need not know.
    async fn tell(&self, run: &RunId, note: Request) -> Result<()> {
        let reply = found(self.request(run, &note).await)?;
        reply.and_then(|reply| reply.refusal).map_or(Ok(()), Err)
    }
}
