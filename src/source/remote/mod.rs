//! The `holdpoint` source: a store that `holdpoint serve` offers over HTTP.

mod artifacts;
mod client;
mod streams;
pub mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::mpsc;

use self::client::Client;
use self::streams::ChangeFeed;
use self::wire::Nothing;
use super::contract::{About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source};
use super::native::NativeSource;
use crate::config::SourceSpec;
use crate::model::RunsOn;
use crate::model::audit::Link;
use crate::model::{
    Action, AgentProfile, Ask, Attempt, AuditQuery, Batch, Code, Emit, Emitted, Gate, GateId,
    LogChunk, MapStep, Passage, ProfileEdit, Refusal, Result, Rule, RuleTerms, Run, RunId, Start,
    Switch, Ticked, TraceEntry, Trigger, Who, WorkflowInfo, time,
};

/// How many run ids go in one URL. Proxies commonly allow 8 KiB.
const IDS_PER_URL: usize = 400;

struct Remote {
    name: String,
    client: Client,
    feed: ChangeFeed,
}

/// The server takes the caller's name from the token, so `who` only says whether this is an
/// assistant.
pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    spec.allow_options(&[])?;
    Ok(Arc::new(Remote {
        name: spec.name.clone(),
        client: Client::new(spec, who),
        feed: ChangeFeed::default(),
    }))
}

impl Remote {
    /// The server describes a gate as one of its local store. This marks it as this source's.
    fn label_gate(&self, mut gate: Gate) -> Gate {
        gate.source.clone_from(&self.name);
        if let Some(then) = &mut gate.then {
            then.runs_on = RunsOn::Server;
        }
        gate
    }

    fn label_gates(&self, gates: Vec<Gate>) -> Vec<Gate> {
        gates
            .into_iter()
            .map(|gate| self.label_gate(gate))
            .collect()
    }

    fn label_run(&self, mut run: Run) -> Run {
        run.source.clone_from(&self.name);
        run.gate = run.gate.map(|gate| Box::new(self.label_gate(*gate)));
        run
    }

    /// That server gives only its workflows' names and triggers.
    async fn workflows_of_first_release(&self) -> Result<Vec<WorkflowInfo>> {
        let names: Vec<String> = self.client.get(&["workflows"], &Nothing {}).await?;
        let triggers = self.triggers().await?;
        let describe = |name: String| {
            let own = triggers.iter().filter(|trigger| trigger.workflow == name);
            WorkflowInfo {
                triggers: own.cloned().collect(),
                name,
                enabled: true,
                ..WorkflowInfo::default()
            }
        };
        Ok(names.into_iter().map(describe).collect())
    }

    async fn inbox_top(&self, first: Option<usize>) -> Result<Inbox> {
        let query = wire::RowsQuery { first, runs: None };
        self.client.get(&["inbox"], &query).await
    }

    /// Makes at least one request, since even with no runs the total is wanted.
    async fn inbox_of(&self, runs: Vec<RunId>) -> Result<Inbox> {
        let ids: Vec<String> = runs.into_iter().map(|id| id.0).collect();
        let mut groups = ids.chunks(IDS_PER_URL);
        let first_group = groups.next().unwrap_or_default();
        let mut inbox = Inbox::default();
        for group in std::iter::once(first_group).chain(groups) {
            let query = wire::RowsQuery {
                first: None,
                runs: Some(group.join(",")),
            };
            let part: Inbox = self.client.get(&["inbox"], &query).await?;
            inbox.rows.extend(part.rows);
            inbox.total = part.total;
        }
        Ok(inbox)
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
        let query = wire::GatesQuery { limit };
        let gates = self.client.get(&["gates"], &query).await?;
        Ok(self.label_gates(gates))
    }

    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        match query {
            InboxQuery::First(limit) => self.inbox_top(Some(limit)).await,
            InboxQuery::All => self.inbox_top(None).await,
            InboxQuery::Of(runs) => self.inbox_of(runs).await,
        }
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let gate = self.client.get(&["gates", &id.0], &Nothing {}).await?;
        Ok(self.label_gate(gate))
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        if !query.filter.admits_source(&self.name) {
            return Ok(RunPage::default());
        }
        let options = [
            (wire::FAILURES, query.failures),
            (wire::GROUPED, query.grouped),
            (wire::IN_STEPS, query.in_steps),
        ];
        let query = wire::RunsQuery {
            status: query.status,
            attention: Some(query.attention),
            // The server does not know what this user calls it.
            filter: Some(query.filter.text_without_source()),
            parent: query.parent.clone(),
            after: query.after.clone(),
            limit: Some(query.limit),
            brief: Some(query.brief),
        };
        let mut request = self.client.request(Method::GET, &["runs"])?.query(&query);
        for (header, _) in options.iter().filter(|(_, is_wanted)| *is_wanted) {
            request = request.header(*header, "true");
        }
        let reply = self.client.send(request).await?;
        let runs: Vec<Run> = reply.json()?;
        let next = reply.headers.get(wire::NEXT);
        let next = next.and_then(|next| next.to_str().ok());
        Ok(RunPage {
            runs: runs.into_iter().map(|run| self.label_run(run)).collect(),
            next: next.map(str::to_owned),
        })
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        let run = self.client.get(&["runs", &id.0], &Nothing {}).await?;
        Ok(self.label_run(run))
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let query = wire::PrefixQuery {
            prefix: prefix.into(),
        };
        self.client.get(&["ids", "gates"], &query).await
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        let query = wire::PrefixQuery {
            prefix: prefix.into(),
        };
        self.client.get(&["ids", "runs"], &query).await
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let mut entries = Vec::new();
        loop {
            let query = wire::TraceQuery {
                start: Some(start.saturating_add(entries.len() as u64)),
                limit: Some(limit - entries.len()),
            };
            let page: Vec<_> = self.client.get(&["runs", &run.0, "trace"], &query).await?;
            let is_last_page = page.len() < wire::PAGE_SIZE;
            entries.extend(page);
            if is_last_page || entries.len() >= limit {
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
        streams::transcript(&self.client, run, after, follow, out).await
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        let bytes = artifacts::download(&self.client, reference).await?;
        Ok(Content::Bytes(bytes))
    }

    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        let path = ["runs", &run.0, "attempts"];
        let attempts: Vec<Attempt> = self.client.get(&path, &Nothing {}).await?;
        let label = |attempt: Attempt| Attempt {
            run: self.label_run(attempt.run),
            gates: self.label_gates(attempt.gates),
        };
        Ok(attempts.into_iter().map(label).collect())
    }

    async fn act(&self, action: Action) -> Result<Run> {
        let request = wire::actions::request(action)?;
        let path = request.route.path(&request.id);
        let path = path.each_ref().map(String::as_str);
        let run = self.client.post(&path, &request.body).await?;
        Ok(self.label_run(run))
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        self.feed.next(&self.client, cursor).await
    }

    fn native(&self) -> Option<&dyn NativeSource> {
        Some(self)
    }
}

#[async_trait]
impl NativeSource for Remote {
    async fn start(&self, start: Start) -> Result<Run> {
        if start.fast {
            let message = "--fast works only on a local store";
            return Err(Refusal::new(
                Code::NotOffered,
                message,
                "Leave it out. A timer can still be skipped by approving it.",
            ));
        }
        let body = wire::NewRun {
            workflow: start.file.display().to_string(),
            params: start.params,
            correlation_id: start.correlation_id,
            no_agents: start.no_agents,
            authors: start.authors,
        };
        let run = self.client.post(&["runs"], &body).await?;
        Ok(self.label_run(run))
    }

    async fn ask(&self, ask: Ask) -> Result<Run> {
        let artifacts = artifacts::upload(&self.client, &ask).await?;
        let body = wire::Question {
            title: ask.title,
            artifacts,
            with: ask.with,
            answer: ask.answer,
            timeout: ask.timeout.map(time::format_exact),
            roles: ask.roles,
            exclude_author: ask.exclude_author,
            min_approvers: ask.min_approvers,
            authors: ask.authors,
            key: ask.key,
            request: ask.request,
        };
        let mut headers = Vec::new();
        if ask.lease.is_some() {
            headers.push((wire::LEASE, "true"));
        }
        let run = self
            .client
            .post_with_headers(&["asks"], &headers, &body)
            .await?;
        Ok(self.label_run(run))
    }

    async fn renew_lease(&self, run: &RunId) -> Result<()> {
        let path = ["asks", &run.0, "renew"];
        let request = self.client.request(Method::POST, &path)?;
        self.client.send(request).await?;
        Ok(())
    }

    async fn add_to_transcript(&self, run: &RunId, passages: Vec<Passage>) -> Result<()> {
        let request = self
            .client
            .request(Method::POST, &["asks", &run.0, "transcript"])?;
        self.client
            .send(request.json(&wire::Passages { passages }))
            .await?;
        Ok(())
    }

    async fn rules(&self) -> Result<Vec<Rule>> {
        match self.client.get(&["rules"], &Nothing {}).await {
            // An older server has no such route.
            Err(refusal) if refusal.code == Code::NotFound => Ok(Vec::new()),
            listed => listed,
        }
    }

    async fn add_rule(&self, terms: RuleTerms) -> Result<Rule> {
        self.client.post(&["rules"], &terms).await
    }

    async fn remove_rule(&self, id: &str) -> Result<Rule> {
        self.client
            .post(&["rules", id, "remove"], &Nothing {})
            .await
    }

    async fn emit(&self, event: Emit) -> Result<Emitted> {
        self.client.post(&["events"], &event).await
    }

    async fn audit(&self, query: &AuditQuery) -> Result<Vec<Value>> {
        self.client.get(&["audit"], query).await
    }

    async fn audit_links(&self, after: i64) -> Result<Vec<Link>> {
        let query = wire::LinksQuery { after: Some(after) };
        self.client.get(&["audit", "chain"], &query).await
    }

    async fn triggers(&self) -> Result<Vec<Trigger>> {
        self.client.get(&["triggers"], &Nothing {}).await
    }

    async fn workflows(&self) -> Result<Vec<WorkflowInfo>> {
        match self.client.get(&["catalog"], &Nothing {}).await {
            Err(refusal) if refusal.code == Code::NotFound => {
                self.workflows_of_first_release().await
            }
            listed => listed,
        }
    }

    async fn switch_workflow(&self, switch: Switch) -> Result<()> {
        let verb = if switch.enabled { "enable" } else { "disable" };
        let body = wire::Reason {
            comment: switch.comment,
        };
        let _: Nothing = self
            .client
            .post(&["workflows", &switch.workflow, verb], &body)
            .await?;
        Ok(())
    }

    async fn agent_profiles(&self) -> Result<Vec<AgentProfile>> {
        self.client.get(&["agents"], &Nothing {}).await
    }

    /// A profile can name a program to run, so no token may write one.
    async fn save_profile(&self, _edit: ProfileEdit) -> Result<()> {
        let message = "a server's profiles cannot be changed from here";
        Err(Refusal::new(
            Code::NotOffered,
            message,
            "Edit holdpoint.toml on the server.",
        ))
    }

    async fn map(&self, run: &RunId) -> Result<Vec<MapStep>> {
        self.client.get(&["runs", &run.0, "map"], &Nothing {}).await
    }

    async fn logs(&self, run: &RunId, after: u64) -> Result<Vec<LogChunk>> {
        let query = wire::LogsQuery { after: Some(after) };
        self.client.get(&["runs", &run.0, "logs"], &query).await
    }

    /// The server keeps its own clock.
    async fn tick(&self) -> Result<Ticked> {
        Ok(Ticked::default())
    }

    async fn keep_time(&self) -> Result<()> {
        Ok(())
    }
}
