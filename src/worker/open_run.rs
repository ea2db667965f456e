//! A run that is being moved: its book is read, given to the machine, and written anew.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::book::Book;
use super::convention;
use super::messages::{At, Head, Work};
use super::scratch;
use super::shared::Folder;
use super::site::Site;
use crate::agent::Provider;
use crate::machine::{self, Change, Input, Next, State, Values, offers};
use crate::model::{
    AgentStatus, GateRecord, Refusal, Resolution, Result, RunRecord, RunStatus, Time, ValueKey,
    Verb, text,
};
use crate::outside::temporal::own::Summary;
use crate::workflow::{BASIC_VARIABLES, Workflow};

/// A closed workflow takes no request, so that of a failed run stays open until it is dealt with.
const FAILURE_KEPT_OPEN: Duration = Duration::from_hours(30 * 24);
/// A run that is held by its files looks at them less often as time passes, since each look is in its history.
const SOONEST_LOOK: Duration = Duration::from_secs(3);
const LATEST_LOOK: Duration = Duration::from_mins(10);
/// The most of any one text that goes into the history.
const SUMMARY_TEXT_BYTES: usize = 1 << 10;

pub struct OpenRun<'a> {
    pub site: &'a Site,
    pub folder: Folder,
    pub book: Book,
    pub workflow: Workflow,
    /// Its `run.dir` is this worker's folder for it.
    pub state: State,
    /// A refusal that left what came before it standing.
    pub refusal: Option<Refusal>,
}

impl<'a> OpenRun<'a> {
    pub async fn open(site: &'a Site, at: &At) -> Result<Self> {
        let folder = site.shared.folder(&at.folder);
        let book = Book::latest(&folder, &at.book).await?;
        let workflow = book.workflow(&folder).await?;
        let mut run = Self::of(site, book, workflow).await?;
        run.book.worker = Some(site.place());
        Ok(run)
    }

    pub async fn of(site: &'a Site, book: Book, workflow: Workflow) -> Result<Self> {
        let folder = site.shared.folder(book.run.scratch_owner());
        let mut run = book.run.clone();
        run.dir = site
            .project
            .store
            .project()
            .join(&run.dir)
            .components()
            .collect();
        let params = book.value(&folder, &ValueKey::Params).await?;
        let mut results = book.results(&folder).await?;
        for (part, name, kept) in &mut results {
            if (part.as_str(), name.as_str()) == ValueKey::Environment.path() {
                *kept = with_own_basics(kept.clone().into_value()).into();
            }
        }
        let mut state = State {
            values: Values::new(&workflow, &run, scratch::path(&run), params, results),
            run,
            ..State::default()
        };
        if let Some(pending) = book.pending_gate() {
            state.gate = Some(pending.record.clone());
            state.content = pending.content(&folder).await?;
        }
        Ok(Self {
            site,
            folder,
            book,
            workflow,
            state,
            refusal: None,
        })
    }

    pub fn scratch(&self) -> PathBuf {
        scratch::path(&self.state.run)
    }

    /// Gives the machine one fact. After an error, this run must be opened again.
    pub async fn advance(&mut self, input: Input<'_>, now: Time) -> Result<Next> {
        let next = self.advance_once(input, now).await?;
        let Next::WriteCopies {
            work: work @ machine::Work::Output(_),
            ..
        } = next
        else {
            return Ok(next);
        };
        // No step is left to read those copies, and no worker keeps a scratch folder.
        self.advance_once(
            Input::CopiesWritten {
                work,
                result: Ok(()),
            },
            now,
        )
        .await
    }

    async fn advance_once(&mut self, input: Input<'_>, now: Time) -> Result<Next> {
        let advanced =
            machine::advance(&self.workflow, std::mem::take(&mut self.state), input, now)?;
        self.state = advanced.state;
        self.refusal = self.refusal.take().or(advanced.refusal);
        for change in &advanced.changes {
            if let Change::NewGate(gate, _) = change {
                self.state.run.note_title(&gate.title);
            }
        }
        self.book
            .add(&self.folder, &advanced.changes, &advanced.events)
            .await?;
        self.keep_record();
        Ok(advanced.next)
    }

    fn keep_record(&mut self) {
        let dir = std::mem::take(&mut self.book.run.dir);
        self.book.run = RunRecord {
            dir,
            ..self.state.run.clone()
        };
    }

    /// Writes the book, and returns what the workflow must know of it.
    pub async fn save(mut self, now: Time) -> Result<Head> {
        self.start_agent(now).await?;
        self.keep_record();
        let digest = self.book.save(&self.folder).await?;
        let summary = self.summary(digest);
        let (work, wake_at) = self.next_work(now);
        let question = summary
            .gate
            .as_ref()
            .map(|gate| convention::question(&self.state, gate, self.book.questions));
        let group = self
            .book
            .run
            .group
            .as_ref()
            .map(|group| Site::group_id(&self.site.queue, group));
        Ok(Head {
            summary,
            work,
            wake_at,
            group,
            question,
        })
    }

    /// An agent that is queued is asked as soon as the workflow has this book.
    async fn start_agent(&mut self, now: Time) -> Result<()> {
        let queued = self
            .state
            .run
            .agent
            .as_ref()
            .filter(|agent| agent.status == AgentStatus::Queued);
        // If the profile cannot be read, asking it says why.
        if let Some(agent) = queued
            && let Ok(profile) = self
                .site
                .project
                .profiles()
                .and_then(|profiles| profiles.get(&agent.profile))
        {
            let input = Input::AgentStarted {
                provider: profile.provider.word(),
                scripted: profile.provider == Provider::Replay,
            };
            self.advance(input, now).await?;
        }
        Ok(())
    }

    fn next_work(&self, now: Time) -> (Work, Option<Time>) {
        let run = &self.book.run;
        if run.status.finished() {
            let closes_at = run.updated_at.plus(FAILURE_KEPT_OPEN);
            let is_needed = run.undismissed || offers::repairs(run, None).has(Verb::Continue);
            return if is_needed && now < closes_at {
                (Work::Wait, Some(closes_at))
            } else {
                (Work::Close, None)
            };
        }
        if run.group.is_some() && !self.book.has_joined {
            return (Work::Join, None);
        }
        if run.status == RunStatus::Running {
            return (Work::Step, None);
        }
        let due = self
            .state
            .gate
            .as_ref()
            .and_then(|gate| Some(gate.due.as_ref()?.at));
        let mut wake_at = due.or(run.next_try.map(|next| next.at));
        if run.is_held() {
            let pause = (now.since(run.updated_at) / 2).clamp(SOONEST_LOOK, LATEST_LOOK);
            let look = run.is_held_by_pins().then(|| now.plus(pause));
            wake_at = wake_at.filter(|at| *at > now).into_iter().chain(look).min();
        }
        (
            if run.needs_driver() {
                Work::Agent
            } else {
                Work::Wait
            },
            wake_at,
        )
    }

    /// Enough for a row of a list, and for a validator. It is in the history, so it has no log, no
    /// diff and no secret.
    fn summary(&self, book: String) -> Summary {
        let shorten = |said: &mut String| {
            let masked = self.state.values.masked(&said.as_str().into());
            *said = text::head(masked.as_str().unwrap_or_default(), SUMMARY_TEXT_BYTES).into();
        };
        let whole = &self.book.run;
        let mut run = RunRecord {
            pins: Vec::new(),
            approvals: Vec::new(),
            before_repin: None,
            rejection: None,
            ..whole.clone()
        };
        if let Some(resume) = &mut run.resume {
            (resume.approvals, resume.error, resume.failure) = (Vec::new(), None, None);
        }
        run.failure
            .iter_mut()
            .for_each(|failure| failure.log.clear());
        if let Some(attention) = &mut run.attention {
            shorten(&mut attention.detail);
            attention.pins.iter_mut().for_each(|pin| pin.diff = None);
            if let Some(effect) = &mut attention.effect {
                effect.log.clear();
                shorten(&mut effect.command);
                effect.recover.iter_mut().for_each(shorten);
            }
        }
        if let Some(agent) = &mut run.agent {
            [&mut agent.error, &mut agent.hint]
                .into_iter()
                .flatten()
                .for_each(shorten);
        }
        shorten(&mut run.title);
        let texts = [
            &mut run.latest_title,
            &mut run.error,
            &mut run.critique,
            &mut run.correlation_id,
        ];
        texts.into_iter().flatten().for_each(shorten);

        let gate = self.state.gate.clone().map(|mut gate| {
            shorten(&mut gate.title);
            let comments = gate
                .resolutions
                .iter_mut()
                .flat_map(|vote: &mut Resolution| &mut vote.comment);
            comments.for_each(shorten);
            GateRecord {
                voided: Vec::new(),
                ..gate
            }
        });
        Summary {
            book,
            run,
            gate,
            behind: self.book.behind.clone(),
        }
    }
}

/// Whoever started the run may have been on another machine, whose `PATH` and `HOME` mean nothing here.
fn with_own_basics(mut kept: Value) -> Value {
    if let Value::Object(kept) = &mut kept {
        kept.extend(BASIC_VARIABLES.map(|name| (name.into(), std::env::var(name).ok().into())));
    }
    kept
}
