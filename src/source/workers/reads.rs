//! One of our runs as the caller sees it: from Temporal's description, and from the shared store.

use std::collections::HashSet;

use super::fill_in;
use crate::engine::view;
use crate::model::{
    EventKind, Gate, GateId, GateStatus, LogChunk, MapStep, Reason, Result, Run, RunId, RunStatus,
    RunsOn, Time, TraceEntry, Tracer, ValueKey, Verb, Who, limits,
};
use crate::outside::contract::offer_votes;
use crate::outside::json::Lenient;
use crate::outside::temporal::own::Summary;
use crate::outside::temporal::{Description, NAMES_ARE_CLAIMS};
use crate::store::is_id;
use crate::worker::Site;
use crate::worker::book::{Book, StoredGate};
use crate::worker::growing::{Tail, log_name};
use crate::worker::messages::FIRST_KEY;
use crate::worker::shared::Folder;

/// A log chunk's `seq` is its entry's index, followed by this many bits for where in the log it ends.
const PLACE_BITS: u32 = 32;

pub struct Reading<'a> {
    pub site: &'a Site,
    pub who: &'a Who,
    pub description: Description,
    pub summary: Summary,
}

/// An artifact's reference is `FOLDER/DIGEST`.
pub fn parse_reference(reference: &str) -> Option<(RunId, &str)> {
    let (owner, digest) = reference.split_once('/')?;
    (is_id(owner) && digest.len() == 64).then(|| (RunId(owner.into()), digest))
}

impl Reading<'_> {
    pub fn folder(&self) -> Folder {
        self.site.shared.folder(self.summary.run.scratch_owner())
    }

    /// With all that its step has done so far.
    async fn latest_book(&self) -> Result<Book> {
        Book::latest(&self.folder(), &self.summary.book).await
    }

    /// A step that has ended the run, or made it wait, has not done so until Temporal knows.
    pub async fn book(&self) -> Result<Book> {
        let latest = self.latest_book().await?;
        if latest.run.status == self.summary.run.status {
            return Ok(latest);
        }
        self.folder().get_json(&self.summary.book).await
    }

    /// It needs the shared store only to tell how far a step has got, and does without.
    pub async fn brief_run(&self) -> Run {
        let mut summary = self.summary.clone();
        if summary.run.status == RunStatus::Running
            && let Ok(Some(marked)) = Book::marked(&self.folder(), &summary.book).await
            && marked.run.status == RunStatus::Running
        {
            summary.run = marked.run;
        }
        self.show(summary).await
    }

    async fn show(&self, summary: Summary) -> Run {
        let mut run = self.site.temporal.own_run(&self.description, summary);
        if let Some(group) = run.group.as_ref().filter(|_| run.queued_behind.is_some()) {
            let group = self
                .site
                .describe(&Site::group_id(&self.description.info.task_queue, group))
                .await;
            let first = group
                .ok()
                .flatten()
                .and_then(|group| group.info.memo(FIRST_KEY).string().map(RunId));
            run.queued_behind = first
                .filter(|first| *first != run.run_id)
                .or(run.queued_behind);
        }
        run.of_source(&self.site.spec.name)
    }

    /// Without the shared store it is shown in brief, and cannot be approved.
    pub async fn full_run(&self) -> Result<Run> {
        let refusal = match self.with_book().await {
            Ok(run) => return Ok(run),
            Err(refusal) => refusal,
        };
        let mut run = self.brief_run().await;
        let note = format!(
            "Only part of it can be shown, since {refusal}. {}",
            refusal.hint
        );
        if let Some(gate) = &mut run.gate {
            gate.actions = offer_votes(gate.actions.clone(), Some(refusal.message));
            gate.notes.push(note);
            run.actions = gate.actions.clone();
        } else {
            run.notes.push(note);
        }
        Ok(run)
    }

    async fn with_book(&self) -> Result<Run> {
        let (folder, book) = (self.folder(), self.book().await?);
        let mut run = self.show_book(&book).await;
        if let (Some(gate), Some(stored)) = (run.gate.take(), book.pending_gate()) {
            run.gate = Some(Box::new(self.with_content(&book, stored, *gate).await?));
        }
        if let (Some(ahead), Some(group)) = (&run.queued_behind, &run.group) {
            run.notes
                .push(format!("It waits its turn in {group}, behind run {ahead}."));
        }
        view::add_own_notes(&book.run, &mut run, Time::now());
        if let Some(worker) = book.worker.as_ref().filter(|_| book.run.is_held_by_pins()) {
            run.notes.push(format!(
                "Its files were last looked at by the worker in {worker}."
            ));
        }
        if let Some(worker) = book
            .lost_on
            .as_ref()
            .filter(|_| book.run.attention_reason() == Some(Reason::Ambiguous))
        {
            run.notes.push(format!("Its driver was the worker in {worker}, which died, hung or lost touch with Temporal."));
        }
        let workflow = book.workflow(&folder).await?;
        Ok(Run {
            params: book.value(&folder, &ValueKey::Params).await?,
            output: book.value(&folder, &ValueKey::Output).await?,
            params_schema: workflow.params,
            warnings: workflow.warnings,
            decisions: book
                .gates
                .iter()
                .flat_map(|gate| view::decisions(&gate.record, gate.inherited))
                .collect(),
            ..run
        })
    }

    async fn show_book(&self, book: &Book) -> Run {
        let gate = book.pending_gate().map(|stored| stored.record.clone());
        self.show(Summary {
            run: book.run.clone(),
            gate,
            ..self.summary.clone()
        })
        .await
    }

    pub async fn gate(&self, id: &GateId) -> Result<Gate> {
        let book = self.book().await?;
        let pending = self.show_book(&book).await.gate;
        self.stored_gate(&book, book.gate(id)?, pending.as_deref())
            .await
    }

    /// The latest gate of each step that has had one, oldest first.
    pub async fn latest_gates(&self) -> Result<Vec<Gate>> {
        let book = self.book().await?;
        let pending = self.show_book(&book).await.gate;
        let (mut steps, mut gates) = (HashSet::new(), Vec::new());
        for stored in book.gates.iter().rev() {
            if !stored.inherited && steps.insert(&stored.record.step) {
                gates.insert(
                    0,
                    self.stored_gate(&book, stored, pending.as_deref()).await?,
                );
            }
        }
        Ok(gates)
    }

    async fn stored_gate(
        &self,
        book: &Book,
        stored: &StoredGate,
        pending: Option<&Gate>,
    ) -> Result<Gate> {
        let gate = pending
            .filter(|gate| gate.gate_id == stored.record.id)
            .cloned()
            .unwrap_or_else(|| {
                let mut record = stored.record.clone();
                // Terminating a run in Temporal leaves its gate open in the book.
                if record.status == GateStatus::Pending {
                    record.status = GateStatus::Cancelled;
                }
                let run = Summary {
                    run: book.run.clone(),
                    ..Summary::default()
                }
                .corrected(&self.description.info)
                .run;
                let gate = view::gate(&record, &run, self.who);
                Gate {
                    source: self.site.spec.name.clone(),
                    actions: gate.actions.without(&[Verb::Reassign]),
                    ..gate
                }
            });
        self.with_content(book, stored, gate).await
    }

    async fn with_content(&self, book: &Book, stored: &StoredGate, gate: Gate) -> Result<Gate> {
        let content = stored.content(&self.folder()).await?;
        let mut gate =
            view::with_this_content(&book.run, gate, content, stored.record.rules.as_ref());
        if let Some(then) = &mut gate.then {
            then.runs_on = RunsOn::Worker;
        }
        if gate.policy.is_some() && gate.status == GateStatus::Pending {
            gate.notes.insert(0, NAMES_ARE_CLAIMS.into());
        }
        for path in stored
            .doubtful
            .iter()
            .filter(|_| gate.status == GateStatus::Pending)
        {
            gate.notes.push(format!("{path} is one worker's own copy. If a step on another worker wrote it, this is not what that wrote."));
        }
        for artifact in &mut gate.artifacts {
            artifact.reference = format!("{}/{}", book.run.scratch_owner(), artifact.reference);
        }
        Ok(gate)
    }

    /// Up to `limit` entries, with the end of each step's log. A page of large ones ends early.
    pub async fn trace(&self, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let (folder, mut entries, mut bytes) = (self.folder(), Vec::new(), 0);
        let mut add = |entry: &TraceEntry| {
            // Each may have a log, which is not read yet.
            bytes += entry.bytes()
                + if has_log(entry) {
                    limits::TRACE_LOG_BYTES / 4
                } else {
                    0
                };
            entries.push(entry.clone());
            entries.len() < limit && bytes < limits::PAGE_BYTES
        };
        self.latest_book()
            .await?
            .trace
            .each(&folder, start, &mut add)
            .await?;
        entries.truncate(limit);
        let with_log = async |mut entry: TraceEntry| {
            if has_log(&entry) {
                entry.log = Some(self.log(entry.index).await?.last(limits::TRACE_LOG_BYTES));
            }
            Ok(entry)
        };
        fill_in(entries, with_log).await
    }

    async fn log(&self, entry: u64) -> Result<Tail> {
        Tail::read(&self.folder(), &log_name(&self.summary.run.id, entry)).await
    }

    pub async fn logs(&self, after: u64) -> Result<Vec<LogChunk>> {
        let (first, already_read) = (after >> PLACE_BITS, u64::from(after as u32));
        let mut started = Vec::new();
        let mut add = |entry: &TraceEntry| {
            started.extend(
                has_log(entry).then(|| (entry.index, entry.step.clone().unwrap_or_default())),
            );
            true
        };
        self.latest_book()
            .await?
            .trace
            .each(&self.folder(), first, &mut add)
            .await?;
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        for (entry, step) in started {
            let log = self.log(entry).await?;
            let seq = entry << PLACE_BITS | log.end().min(u32::MAX.into());
            if seq > after && log.end() > 0 {
                let text = log.from(if entry == first { already_read } else { 0 });
                bytes += text.len();
                chunks.push(LogChunk {
                    seq,
                    step,
                    entry,
                    text,
                });
            }
            if bytes >= limits::PAGE_BYTES {
                break;
            }
        }
        Ok(chunks)
    }

    pub async fn map(&self) -> Result<Vec<MapStep>> {
        let (folder, book) = (self.folder(), self.book().await?);
        let mut tracer = Tracer::new(book.workflow(&folder).await?.map());
        for trace in book.earlier_traces.iter().chain([&book.trace]) {
            tracer.inherit();
            let mut add = |entry: &TraceEntry| {
                tracer.add(entry);
                true
            };
            trace.each(&folder, 0, &mut add).await?;
        }
        Ok(tracer.finish(&self.show_book(&book).await))
    }
}

fn has_log(entry: &TraceEntry) -> bool {
    entry.event_kind() == Some(EventKind::StepStarted)
}
