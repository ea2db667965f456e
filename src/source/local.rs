//! The embedded engine as a source.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::native::NativeSource;
use super::{About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source, lineage};
use crate::engine::{Engine, view};
use crate::model::RunRecord;
use crate::model::{
    Action, Ask, Attempt, Batch, Code, Emit, Emitted, Gate, GateId, Refusal, Result, Run, RunId,
    Start, Ticked, Time, TraceEntry, Trigger, Verb, Who,
};
use crate::store::{Bell, RunSearch, Tx};

pub const LOCAL: &str = "local";
/// How much of each step's log comes with the trace. The rest is at its `log_ref`.
const LOG_TAIL: usize = 16 << 10;
/// The longest sleep between ticks. It is short because timers stand still while a laptop sleeps.
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Local {
    pub engine: Engine,
    who: Who,
    bell: Arc<Bell>,
}

impl Local {
    pub fn new(engine: Engine, who: Who) -> Self {
        Self {
            bell: Arc::new(Bell::new(engine.store.clone())),
            engine,
            who,
        }
    }

    /// The same store and the same watch on it, for another caller.
    pub fn for_caller(&self, who: Who) -> Self {
        Self {
            who,
            ..self.clone()
        }
    }

    /// Runs engine work off the async threads.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Engine, &Who) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (engine, who) = (self.engine.clone(), self.who.clone());
        let done = tokio::task::spawn_blocking(move || work(&engine, &who)).await;
        done.map_err(|error| {
            Refusal::new(
                Code::Unconfirmed,
                format!("the work was interrupted: {error}"),
                "Look at the run before trying again.",
            )
        })?
    }

    /// Makes a change and returns the run. Failing to read it back must not look like a refusal.
    async fn change(
        &self,
        work: impl FnOnce(&Engine, &Who) -> Result<RunId> + Send + 'static,
    ) -> Result<Run> {
        let id = self.blocking(work).await?;
        self.run(&id).await.map_err(|refusal| {
            let message = format!("that was recorded, but the run cannot be read back: {refusal}");
            Refusal::new(
                Code::Unconfirmed,
                message,
                format!("Do not repeat it. Look with `holdpoint show {id}`."),
            )
        })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx, &Who) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking(|engine, who| engine.store.read(|tx| work(tx, who)))
            .await
    }
}

fn named_gate(gate: Gate) -> Gate {
    Gate {
        source: LOCAL.into(),
        ..gate
    }
}

fn named_run(mut run: Run) -> Run {
    run.gate
        .iter_mut()
        .for_each(|gate| gate.source = LOCAL.into());
    Run {
        source: LOCAL.into(),
        ..run
    }
}

/// The top of the inbox, read from the index: first what `who` can decide, then the rest.
fn in_inbox_order<T>(
    tx: &Tx,
    who: &Who,
    limit: Option<usize>,
    show: impl Fn(Gate, &RunRecord) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut mine, mut others) = (Vec::new(), Vec::new());
    let most = limit.unwrap_or(usize::MAX);
    let mut pass = |signer: Option<&str>, take_mine: bool, take_others: bool| {
        tx.each_pending(signer, |record, run| {
            if mine.len() + others.len() >= most {
                return Ok(false);
            }
            let gate = view::gate(&record, &run, who);
            match gate.actions.has(Verb::Answer) {
                true if take_mine => mine.push(show(gate, &run)?),
                false if take_others => others.push(show(gate, &run)?),
                _ => {}
            }
            Ok(true)
        })
    };
    match limit {
        None => pass(None, true, true)?,
        Some(_) => pass(Some(&who.name), true, false).and_then(|()| pass(None, false, true))?,
    }
    mine.append(&mut others);
    Ok(mine)
}

#[async_trait]
impl Source for Local {
    fn name(&self) -> &str {
        LOCAL
    }

    async fn about(&self) -> Result<About> {
        self.read(|tx, _| tx.cursor()).await?;
        let version = Some(env!("CARGO_PKG_VERSION").into());
        Ok(About {
            kind: LOCAL.into(),
            version,
            user: Some(self.who.name.clone()),
            warning: self.bell.trouble(),
        })
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        self.read(move |tx, who| {
            in_inbox_order(tx, who, limit, |gate, run| {
                view::with_content(tx, run, gate).map(named_gate)
            })
        })
        .await
    }

    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        self.read(move |tx, who| {
            let top = |limit| in_inbox_order(tx, who, limit, |gate, _| Ok(gate.row()));
            let rows = match query {
                InboxQuery::First(limit) => top(Some(limit))?,
                InboxQuery::All => top(None)?,
                InboxQuery::Of(ids) => {
                    let runs = ids.iter().map(|id| tx.run(id)).filter(|run| {
                        !run.as_ref()
                            .is_err_and(|refusal| refusal.code == Code::NotFound)
                    });
                    let gates =
                        runs.map(|run| Ok(view::run(tx, &run?, who)?.gate.map(|gate| gate.row())));
                    gates.filter_map(Result::transpose).collect::<Result<_>>()?
                }
            };
            Ok(Inbox {
                rows,
                total: tx.pending_count()?,
            })
        })
        .await
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let id = id.clone();
        self.read(move |tx, who| {
            tx.gate(&id)
                .and_then(|(gate, run)| view::with_content(tx, &run, view::gate(&gate, &run, who)))
                .map(named_gate)
        })
        .await
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        let query = query.clone();
        self.read(move |tx, who| {
            let mut page = RunPage::default();
            if !query.filter.admits_source(LOCAL) {
                return Ok(page);
            }
            let search = RunSearch {
                status: query.status.or_else(|| query.filter.status()),
                attention: query.attention || query.filter.attention(),
                parent: query.parent.as_ref(),
                needles: query.filter.needles().collect(),
                unwanted: query.filter.unwanted().collect(),
                before: query.after.as_ref().and_then(|after| after.parse().ok()),
            };
            tx.search_runs(&search, |record, words| {
                if page.runs.len() >= query.limit {
                    page.next = Some((record.seq + 1).to_string());
                    return Ok(false);
                }
                let run = named_run(view::run(tx, &record, who)?);
                if query.admits(&run, words, tx.now) {
                    page.runs.push(if query.brief {
                        run
                    } else {
                        view::with_values(tx, &record, run)?
                    });
                }
                Ok(true)
            })?;
            Ok(page)
        })
        .await
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        let id = id.clone();
        self.read(move |tx, who| {
            tx.run(&id)
                .and_then(|run| view::with_values(tx, &run, view::run(tx, &run, who)?))
                .map(named_run)
        })
        .await
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let prefix = prefix.to_owned();
        self.read(move |tx, _| tx.gates_starting(&prefix)).await
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        let prefix = prefix.to_owned();
        self.read(move |tx, _| tx.runs_starting(&prefix)).await
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let id = run.clone();
        self.read(move |tx, _| {
            let run = tx.run(&id)?;
            let mut entries = tx.trace(&run, start, limit)?;
            for entry in entries
                .iter_mut()
                .filter(|entry| entry.kind == "step_started")
            {
                entry.log = Some(tx.log(&run, entry.index, LOG_TAIL)?);
            }
            Ok(entries)
        })
        .await
    }

    async fn transcript(
        &self,
        run: &RunId,
        mut after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        let mut listener = follow.then(|| self.bell.listen());
        while !out.is_closed() {
            let id = run.clone();
            let (chunks, moving) = self
                .read(move |tx, _| {
                    tx.run(&id)
                        .and_then(|run| Ok((tx.transcript(&run, after)?, run.needs_driver())))
                })
                .await?;
            match (chunks.last(), &mut listener) {
                (Some(last), _) => {
                    after = last.seq;
                    drop(
                        out.send(Batch {
                            restart: false,
                            chunks,
                        })
                        .await,
                    );
                }
                (None, Some(listener)) if moving => listener.wait().await,
                (None, _) => break,
            }
        }
        Ok(())
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        let log = reference
            .strip_prefix("log-")
            .and_then(|rest| rest.split_once('-'));
        if let Some((run, entry)) =
            log.and_then(|(run, entry)| Some((RunId(run.into()), entry.parse().ok()?)))
        {
            return self
                .read(move |tx, _| {
                    Ok(Content::Bytes(
                        tx.log(&tx.run(&run)?, entry, usize::MAX)?.into_bytes(),
                    ))
                })
                .await;
        }
        let digest = reference.to_owned();
        self.blocking(move |engine, _| engine.store.copy(&digest).map(Content::File))
            .await
    }

    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        let chain = lineage::chain(self, run).await?;
        self.read(move |tx, who| {
            let attempts = chain.into_iter().map(|run| {
                let record = tx.run(&run.run_id)?;
                let gates = tx.latest_gates(&record)?.into_iter();
                let gates = gates.map(|gate| {
                    view::with_content(tx, &record, view::gate(&gate, &record, who)).map(named_gate)
                });
                Ok(Attempt {
                    run,
                    gates: gates.collect::<Result<_>>()?,
                })
            });
            attempts.collect()
        })
        .await
    }

    async fn act(&self, action: Action) -> Result<Run> {
        self.change(|engine, who| engine.act(who, action)).await
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        let mut listener = self.bell.listen();
        let seen = cursor
            .and_then(|cursor| cursor.split_once('.'))
            .and_then(|(event, chunk)| event.parse().ok().zip(chunk.parse().ok()));
        let mut seen: Option<(i64, i64)> = seen;
        loop {
            let (now, changes) = self
                .read(move |tx, _| {
                    let now = tx.cursor()?;
                    let mut changes = Changes {
                        cursor: format!("{}.{}", now.0, now.1),
                        ..Changes::default()
                    };
                    match seen {
                        Some(seen) if seen == now => return Ok((now, None)),
                        Some(seen) => {
                            (changes.runs, changes.logs) =
                                (tx.runs_changed(seen.0, now.0)?, tx.runs_logging(seen.1)?)
                        }
                        None => {}
                    }
                    // A transcript that grew is for those who follow it.
                    let quiet =
                        changes.runs.as_ref().is_some_and(Vec::is_empty) && changes.logs.is_empty();
                    Ok((now, Some(changes).filter(|_| !quiet)))
                })
                .await?;
            if let Some(changes) = changes {
                return Ok(changes);
            }
            seen = Some(now);
            listener.wait().await;
        }
    }

    fn native(&self) -> Option<&dyn NativeSource> {
        Some(self)
    }
}

#[async_trait]
impl NativeSource for Local {
    async fn start(&self, start: Start) -> Result<Run> {
        self.change(|engine, who| engine.start(who, start)).await
    }

    async fn ask(&self, ask: Ask) -> Result<Run> {
        self.change(|engine, who| engine.ask(who, ask)).await
    }

    /// The engine watches a local script's process, so there is no lease to renew.
    async fn renew_lease(&self, _run: &RunId) -> Result<()> {
        Ok(())
    }

    async fn emit(&self, event: Emit) -> Result<Emitted> {
        self.blocking(|engine, who| engine.emit(who, event)).await
    }

    async fn tick(&self) -> Result<Ticked> {
        self.blocking(|engine, _| engine.tick()).await
    }

    async fn keep_time(&self) -> Result<()> {
        while !self.engine.store.read_only() {
            let next = self
                .blocking(|engine, _| {
                    if engine.store.exists() {
                        engine.tick().and_then(|_| engine.next_due())
                    } else {
                        Ok(None)
                    }
                })
                .await?;
            tokio::time::sleep(next.map_or(TICK, |due| due.since(Time::now()).min(TICK))).await;
        }
        Ok(())
    }

    async fn audit(&self, run: Option<&RunId>, after: i64) -> Result<Vec<Value>> {
        let id = run.cloned();
        self.read(move |tx, _| {
            let run = id.map(|id| tx.run(&id)).transpose()?;
            let lines = tx.audit(run.as_ref(), after)?.into_iter().map(|(seq, run_id, entry)| {
                let mut line = json!({"seq": seq, "at": entry.at, "run_id": run_id, "step": entry.step, "kind": entry.kind, "by": entry.by});
                if let (Some(line), Value::Object(data)) = (line.as_object_mut(), entry.data) {
                    line.extend(data);
                }
                line
            });
            Ok(lines.collect())
        })
        .await
    }

    async fn triggers(&self) -> Result<Vec<Trigger>> {
        self.blocking(|engine, _| engine.triggers()).await
    }
}
