//! Reads one execution, with the source's settings.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::api::{Api, Description, Info, UNADDRESSABLE};
use super::history::{Event, History};
use super::idle::Asker;
use super::ids::Execution;
use super::mapping::{self, Mapping};
use super::own::RUN_TYPE;
use super::view::{TASK_FAILING, Trouble, View};
use super::wait::Wait;
use super::{memo, payload};
use crate::config::SourceSpec;
use crate::model::{HandlerKind, Idle, Refusal, Result, Run, Verb, Who, text};
use crate::outside::cache::lock;
use crate::outside::json::Lenient;

pub struct Reader {
    pub api: Api,
    pub asker: Asker,
    /// By workflow type. The console can add one.
    pub mappings: Mutex<BTreeMap<String, Arc<Mapping>>>,
    pub user: String,
    /// How long work may lie unclaimed before we say that there is no worker.
    pub worker_wait: Duration,
}

impl Reader {
    pub fn new(spec: &SourceSpec, who: &Who) -> Result<Self> {
        let worker_wait = spec.duration("worker_wait", Duration::from_secs(20))?;
        let mappings = mapping::read_all(spec)?.into_iter();
        Ok(Self {
            api: Api::new(spec),
            asker: Asker::default(),
            mappings: Mutex::new(
                mappings
                    .map(|(name, mapping)| (name, Arc::new(mapping)))
                    .collect(),
            ),
            user: who.name.clone(),
            worker_wait: worker_wait.clamp(Duration::from_secs(1), Duration::from_hours(24)),
        })
    }

    pub fn mapping(&self, workflow: &str) -> Option<Arc<Mapping>> {
        lock(&self.mappings).get(workflow).cloned()
    }

    /// A run that publishes gates of its own is decided only through those.
    pub fn mapping_of(&self, info: &Info) -> Option<Arc<Mapping>> {
        self.mapping(info.type_name())
            .filter(|_| info.is_open() && !info.has_memo(memo::MEMO_KEY))
    }

    /// Without any mapped wait, which takes further calls to find.
    pub fn view(&self, description: &Description) -> View<'_> {
        View::new(self, description, Wait::No)
    }

    async fn view_with_wait(&self, description: &Description) -> Result<View<'_>> {
        let wait = match self.mapping_of(&description.info) {
            Some(_) if !self.api.can_address(&description.info.execution) => {
                Wait::Unknown(UNADDRESSABLE.into())
            }
            Some(mapping) if description.is_idle() => {
                self.asker
                    .wait(&self.api, &description.info, &mapping)
                    .await?
            }
            _ => Wait::No,
        };
        Ok(View::new(self, description, wait))
    }

    pub fn history<'a>(&'a self, execution: &'a Execution) -> History<'a> {
        let api = &self.api;
        History { api, execution }
    }

    /// A description is always current. A list lags behind writes.
    pub async fn describe(&self, execution: &Execution) -> Result<View<'_>> {
        self.view_with_wait(&self.api.describe(execution).await?)
            .await
    }

    /// Adds what only the history has: the params, the result, and why the workflow's code fails.
    pub async fn whole_run(&self, execution: &Execution) -> Result<Run> {
        self.with_history(&self.api.describe(execution).await?)
            .await
    }

    /// Also says what an idle run takes, unless it has gates of its own.
    pub async fn run_with_handlers(&self, execution: &Execution) -> Result<Run> {
        let description = self.api.describe(execution).await?;
        let (info, mut run) = (&description.info, self.with_history(&description).await?);
        if !description.is_idle() || info.has_memo(memo::MEMO_KEY) || info.type_name() == RUN_TYPE {
            return Ok(run);
        }
        match self.asker.declared(&self.api, info).await? {
            Err(why) => {
                run.actions = run.actions.withhold(
                    Verb::Send,
                    format!("cannot tell what this run takes: {why}"),
                )
            }
            Ok(declared) => {
                run.notes.extend(
                    declared
                        .details
                        .iter()
                        .map(|details| format!("It says: {details}")),
                );
                if declared
                    .handlers
                    .iter()
                    .any(|handler| handler.kind != HandlerKind::Query)
                {
                    let is_mapped = self.mapping(&run.workflow).map(|_| {
                        "its workflow type has a mapping; change that in config.toml".into()
                    });
                    run.actions = run
                        .actions
                        .offer(Verb::Send)
                        .unless(Verb::MapWaits, is_mapped);
                }
                run.idle = Some(Idle {
                    handlers: declared.handlers.clone(),
                    revision: run.trace_count.to_string(),
                });
            }
        }
        Ok(run)
    }

    async fn with_history(&self, description: &Description) -> Result<Run> {
        let (execution, view) = (
            &description.info.execution,
            self.view_with_wait(description).await?,
        );
        let task_is_failing = matches!(view.trouble, Some(Trouble::TaskFailing));
        let mut run = view.into_run();
        // The values of a worker's run are not in its history.
        if !self.api.can_address(execution) || description.info.type_name() == RUN_TYPE {
            return Ok(run);
        }
        let history = self.history(execution);
        run.params = decoded("input", &history.start().await?["input"], &mut run.notes).into();
        if run.status.finished()
            && let Some(end) = history.end().await?
        {
            run.output = decoded("result", &end["result"], &mut run.notes).into();
            run.error = end["failure"]["message"].string().or(run.error);
        }
        if task_is_failing
            && let Some(attention) = &mut run.attention
            && let Some(failure) = history.find_last(task_failure).await?
        {
            attention.detail = format!("{TASK_FAILING}: {}", text::truncate(&failure, 300));
        }
        Ok(run)
    }

    /// A reference is `RUN:KEY`. Once its gate has left the memo, the history still has it.
    pub async fn artifact(&self, reference: &str) -> Result<Vec<u8>> {
        let missing = Refusal::no_artifact(reference);
        let Some((execution, Some(key))) = Execution::parse(reference) else {
            return Err(missing);
        };
        if let Some(content) = self.describe(&execution).await?.memo.artifact(key) {
            return Ok(content);
        }
        let published = |event: &Event| event.memo()?.artifact(key);
        let content = self.history(&execution).find_last(published).await?;
        content.ok_or(missing)
    }
}

/// Null, with a note, if the payloads cannot be read.
fn decoded(what: &str, payloads: &Value, notes: &mut Vec<String>) -> Value {
    let value = payload::arguments(payloads);
    if value.is_none() {
        notes.push(format!("Its {what} is encrypted, or not JSON."));
    }
    value.unwrap_or_default()
}

fn task_failure(event: &Event) -> Option<String> {
    if event.kind() != "WORKFLOW_TASK_FAILED" {
        return None;
    }
    let attributes = event.attributes();
    let message = attributes["failure"]["message"].string();
    message.or(attributes["cause"].string())
}
