//! The `holdpoint` source: a store that `holdpoint serve` offers. The server keeps its own clock.

mod client;
mod files;
mod streams;
pub mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;

use self::client::Client;
use self::streams::Feed;
use self::wire::Nothing;
use super::native::NativeSource;
use super::{About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source};
use crate::config::SourceSpec;
use crate::model::{
    Action, Ask, Attempt, Batch, Emit, Emitted, Gate, GateId, Result, Run, RunId, Start, Ticked,
    TraceEntry, Trigger, Vote, Who, time,
};

/// How many run ids go in one URL. Proxies commonly allow 8 KiB.
const IDS_IN_URL: usize = 400;

struct Remote {
    name: String,
    client: Client,
    feed: Feed,
}

/// The server takes the caller's name from the token, so `who` only says whether this is an assistant.
pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    spec.allow_options(&[])?;
    Ok(Arc::new(Remote {
        name: spec.name.clone(),
        client: Client::new(spec, who),
        feed: Feed::default(),
    }))
}

impl Remote {
    fn named_gate(&self, mut gate: Gate) -> Gate {
        gate.then.iter_mut().for_each(|then| then.on_server = true);
        Gate {
            source: self.name.clone(),
            ..gate
        }
    }

    fn named_run(&self, run: Run) -> Run {
        Run {
            source: self.name.clone(),
            gate: run.gate.map(|gate| Box::new(self.named_gate(*gate))),
            ..run
        }
    }

    async fn post(&self, path: &[&str], body: &impl Serialize) -> Result<Run> {
        self.client
            .post(path, body)
            .await
            .map(|run| self.named_run(run))
    }

    async fn vote(
        &self,
        verb: &str,
        Vote {
            gate,
            value,
            comment,
            seen,
        }: Vote,
    ) -> Result<Run> {
        self.post(
            &["gates", &gate.0, verb],
            &wire::Ballot {
                value,
                comment,
                seen,
            },
        )
        .await
    }
}

#[async_trait]
impl Source for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    async fn about(&self) -> Result<About> {
        self.client.get(&["about"], &Nothing {}).await
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        let gates: Vec<Gate> = self
            .client
            .get(&["gates"], &wire::GatesQuery { limit })
            .await?;
        Ok(gates
            .into_iter()
            .map(|gate| self.named_gate(gate))
            .collect())
    }

    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        let rows = async |first, runs| {
            self.client
                .get::<Inbox>(&["inbox"], &wire::RowsQuery { first, runs })
                .await
        };
        match query {
            InboxQuery::First(limit) => rows(Some(limit), None).await,
            InboxQuery::All => rows(None, None).await,
            InboxQuery::Of(runs) => {
                let ids: Vec<_> = runs.into_iter().map(|id| id.0).collect();
                let mut groups = ids.chunks(IDS_IN_URL);
                let mut inbox =
                    rows(None, Some(groups.next().unwrap_or_default().join(","))).await?;
                for group in groups {
                    let more = rows(None, Some(group.join(","))).await?;
                    inbox.rows.extend(more.rows);
                    inbox.total = more.total;
                }
                Ok(inbox)
            }
        }
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        self.client
            .get(&["gates", &id.0], &Nothing {})
            .await
            .map(|gate| self.named_gate(gate))
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        if !query.filter.admits_source(&self.name) {
            return Ok(RunPage::default());
        }
        let asked = wire::RunsQuery {
            status: query.status,
            attention: Some(query.attention),
            // The server does not know what this user calls it.
            filter: Some(query.filter.text_without_source()),
            parent: query.parent.clone(),
            after: query.after.clone(),
            limit: Some(query.limit),
            brief: Some(query.brief),
        };
        let reply = self
            .client
            .read(self.client.request(Method::GET, &["runs"])?.query(&asked))
            .await?;
        Ok(RunPage {
            runs: reply
                .json::<Vec<Run>>()?
                .into_iter()
                .map(|run| self.named_run(run))
                .collect(),
            next: reply
                .headers
                .get(wire::NEXT)
                .and_then(|next| next.to_str().ok())
                .map(str::to_owned),
        })
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        self.client
            .get(&["runs", &id.0], &Nothing {})
            .await
            .map(|run| self.named_run(run))
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        self.client
            .get(
                &["ids", "gates"],
                &wire::PrefixQuery {
                    prefix: prefix.into(),
                },
            )
            .await
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        self.client
            .get(
                &["ids", "runs"],
                &wire::PrefixQuery {
                    prefix: prefix.into(),
                },
            )
            .await
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let mut entries = Vec::new();
        loop {
            let start = Some(start.saturating_add(entries.len() as u64));
            let query = wire::TraceQuery {
                start,
                limit: Some(limit - entries.len()),
            };
            let page: Vec<_> = self.client.get(&["runs", &run.0, "trace"], &query).await?;
            let last = page.len() < wire::PAGE;
            entries.extend(page);
            if last || entries.len() >= limit {
                return Ok(entries);
            }
        }
    }

    async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        self.client.transcript(run, after, follow, out).await
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        self.client.download(reference).await.map(Content::Bytes)
    }

    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        let attempts: Vec<Attempt> = self
            .client
            .get(&["runs", &run.0, "attempts"], &Nothing {})
            .await?;
        let named = attempts.into_iter().map(|Attempt { run, gates }| Attempt {
            run: self.named_run(run),
            gates: gates
                .into_iter()
                .map(|gate| self.named_gate(gate))
                .collect(),
        });
        Ok(named.collect())
    }

    async fn act(&self, action: Action) -> Result<Run> {
        match action {
            Action::Answer(vote) => self.vote("answer", vote).await,
            Action::Reject(vote) => self.vote("reject", vote).await,
            Action::Extend { gate, by, comment } => {
                self.post(
                    &["gates", &gate.0, "extend"],
                    &wire::Extend {
                        by: time::exact(by),
                        comment,
                    },
                )
                .await
            }
            Action::AskAgain {
                gate,
                profile,
                hint,
            } => {
                self.post(
                    &["gates", &gate.0, "ask-again"],
                    &wire::AskAgain { profile, hint },
                )
                .await
            }
            Action::Cancel { run, gate, comment } => {
                self.post(&["runs", &run.0, "cancel"], &wire::Cancel { gate, comment })
                    .await
            }
            Action::Rerun {
                run,
                params,
                critique,
            } => {
                self.post(
                    &["runs", &run.0, "rerun"],
                    &wire::Rerun { params, critique },
                )
                .await
            }
            Action::Retry { run, comment } => {
                self.post(&["runs", &run.0, "retry"], &wire::Retry { comment })
                    .await
            }
            Action::Repin { run, seen, comment } => {
                self.post(&["runs", &run.0, "repin"], &wire::Repin { seen, comment })
                    .await
            }
            Action::Resolve {
                run,
                happened,
                output,
                seen,
                comment,
            } => {
                self.post(
                    &["runs", &run.0, "resolve"],
                    &wire::Resolve {
                        happened,
                        output,
                        seen,
                        comment,
                    },
                )
                .await
            }
        }
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        self.client.changes(&self.feed, cursor).await
    }

    fn native(&self) -> Option<&dyn NativeSource> {
        Some(self)
    }
}

#[async_trait]
impl NativeSource for Remote {
    async fn start(
        &self,
        Start {
            file,
            params,
            correlation_id,
            no_agents,
            ..
        }: Start,
    ) -> Result<Run> {
        let workflow = file.display().to_string();
        self.post(
            &["runs"],
            &wire::NewRun {
                workflow,
                params,
                correlation_id,
                no_agents,
            },
        )
        .await
    }

    async fn ask(&self, ask: Ask) -> Result<Run> {
        let artifacts = self.client.upload(&ask).await?;
        let Ask {
            title,
            with,
            answer,
            timeout,
            roles,
            key,
            lease,
            ..
        } = ask;
        let timeout = timeout.map(time::exact);
        let question = wire::Question {
            title,
            artifacts,
            with,
            answer,
            timeout,
            roles,
            key,
        };
        let headers: &[_] = if lease.is_some() {
            &[(wire::LEASE, "true")]
        } else {
            &[]
        };
        self.client
            .post_with(&["asks"], headers, &question)
            .await
            .map(|run| self.named_run(run))
    }

    async fn renew_lease(&self, run: &RunId) -> Result<()> {
        self.client
            .read(
                self.client
                    .request(Method::POST, &["asks", &run.0, "renew"])?,
            )
            .await
            .map(drop)
    }

    async fn emit(&self, event: Emit) -> Result<Emitted> {
        self.client.post(&["events"], &event).await
    }

    async fn audit(&self, run: Option<&RunId>, after: i64) -> Result<Vec<Value>> {
        self.client
            .get(
                &["audit"],
                &wire::AuditQuery {
                    run: run.cloned(),
                    after: Some(after),
                },
            )
            .await
    }

    async fn triggers(&self) -> Result<Vec<Trigger>> {
        self.client.get(&["triggers"], &Nothing {}).await
    }

    /// The server keeps its own clock.
    async fn tick(&self) -> Result<Ticked> {
        Ok(Ticked::default())
    }

    async fn keep_time(&self) -> Result<()> {
        Ok(())
    }
}
