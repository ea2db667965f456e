//! Reads the runs of the named repositories, and the reviews that they wait for.

use std::collections::HashMap;

use serde_json::Value;

use super::api::Api;
use super::changes::{Comparisons, last_deployed};
use super::view::Attempt;
use crate::config::SourceSpec;
use crate::model::{Code, Gate, Refusal, Result, RunId};
use crate::outside::cache::ChangeCount;
use crate::outside::http::found;
use crate::outside::json::Lenient;

pub const RUNS: [&str; 2] = ["actions", "runs"];

pub struct Reader {
    pub api: Api,
    pub repos: Vec<String>,
    pub comparisons: Comparisons,
    pub changes: ChangeCount,
}

/// What each repository's environments last received, for the length of one listing.
pub type Deployed = HashMap<(String, String), Result<Option<String>>>;

impl Reader {
    pub fn new(spec: &SourceSpec) -> Result<Self> {
        let listed = spec.options.get("repos").map_or("", String::as_str);
        let mut repos = Vec::from_iter(listed.split('+').map(|repo| repo.trim().to_lowercase()));
        let is_name = |part: &str| {
            !part.trim_matches('.').is_empty()
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !repos.iter().all(|repo| {
            repo.split_once('/')
                .is_some_and(|(owner, name)| is_name(owner) && is_name(name))
        }) {
            return Err(spec.invalid("name its repositories, as in repos=OWNER/A+OWNER/B"));
        }
        repos.sort();
        repos.dedup();
        Ok(Self {
            api: Api::new(spec),
            repos,
            comparisons: Comparisons::default(),
            changes: ChangeCount::default(),
        })
    }

    /// The rows of a repository's runs. One that is missing is a mistake in the settings, not a missing run.
    pub async fn rows(
        &self,
        repo: &str,
        status: Option<&str>,
        is_whole: bool,
    ) -> Result<Vec<Value>> {
        let mut query = Vec::from_iter(status.map(|status| ("status", status)));
        let rows = if is_whole {
            self.api.all(repo, &RUNS, &query, "workflow_runs").await
        } else {
            query.push(("per_page", "100"));
            self.api
                .get(repo, &RUNS, &query)
                .await
                .map(|page| page["workflow_runs"].items().into())
        };
        rows.map_err(|refusal| match refusal.code {
            Code::NotFound => Refusal {
                code: Code::InvalidConfig,
                ..refusal
            },
            _ => refusal,
        })
    }

    /// Every run that waits for an environment. One with another job at work may be listed as in progress.
    pub async fn held(&self) -> Result<Vec<Attempt>> {
        let mut held: Vec<Attempt> = Vec::new();
        for repo in &self.repos {
            let mut rows = self.rows(repo, Some("waiting"), true).await?;
            rows.extend(self.rows(repo, Some("in_progress"), true).await?);
            for row in rows {
                let mut attempt = Attempt::new(repo, row);
                let is_new = held
                    .iter()
                    .all(|known| known.row["id"] != attempt.row["id"]);
                if is_new && found(self.add_waits(&mut attempt).await)?.is_some() {
                    held.push(attempt);
                }
            }
        }
        let state = |one: &Attempt| {
            (
                one.row["updated_at"].clone(),
                one.id_of(one.number()),
                one.pending.clone(),
                one.waiting_jobs(),
            )
        };
        self.changes.see(Vec::from_iter(held.iter().map(state)));
        Ok(held)
    }

    /// The jobs are read last, so that a gate's id is never older than the review that it stands for.
    async fn add_waits(&self, attempt: &mut Attempt) -> Result<()> {
        if !attempt.has_ended() {
            attempt.pending = self.list_of(attempt, "pending_deployments").await?;
        }
        if attempt.reviews().next().is_some() {
            self.add_jobs(attempt).await?;
        }
        Ok(())
    }

    pub async fn add_jobs(&self, attempt: &mut Attempt) -> Result<()> {
        let path = [
            "actions",
            "runs",
            &attempt.row["id"].to_string(),
            "attempts",
            &attempt.number().to_string(),
            "jobs",
        ];
        // Its reviews must be listed even if its jobs are not.
        attempt.jobs =
            found(self.api.all(&attempt.repo, &path, &[], "jobs").await)?.unwrap_or_default();
        Ok(())
    }

    pub async fn reviews(&self, attempt: &Attempt) -> Result<Vec<Value>> {
        self.list_of(attempt, "approvals").await
    }

    /// One of a run's lists that have no pages.
    async fn list_of(&self, attempt: &Attempt, route: &str) -> Result<Vec<Value>> {
        let path = ["actions", "runs", &attempt.row["id"].to_string(), route];
        Ok(self
            .api
            .get(&attempt.repo, &path, &[])
            .await?
            .items()
            .into())
    }

    /// With no attempt in the id, it is the latest.
    pub async fn attempt(&self, id: &RunId) -> Result<Attempt> {
        let (repo, rest) = id.0.split_once('@').unwrap_or_default();
        let (run, number) = rest
            .split_once('.')
            .map_or((rest, None), |(run, number)| (run, Some(number)));
        let repo = self
            .repos
            .iter()
            .find(|known| known.eq_ignore_ascii_case(repo));
        let (Some(repo), Ok(_), Ok(number)) = (
            repo,
            run.parse::<u64>(),
            number.map(str::parse::<u32>).transpose(),
        ) else {
            return Err(Refusal::no_run(id));
        };
        let read = async |path: &[&str]| {
            let row = found(self.api.get(repo, &[&RUNS[..], path].concat(), &[]).await)?;
            row.map(|row| Attempt::new(repo, (*row).clone()))
                .ok_or_else(|| Refusal::no_run(id))
        };
        let mut latest = read(&[run]).await?;
        if let Some(number) = number.filter(|number| *number != latest.number()) {
            let earlier = read(&[run, "attempts", &number.to_string()]).await?;
            return Ok(Attempt {
                is_latest: false,
                ..earlier
            });
        }
        self.add_waits(&mut latest).await?;
        Ok(latest)
    }

    /// Whether the same attempt still waits, with the same jobs, for the same environments.
    pub async fn waits_as_before(&self, before: &Attempt) -> Result<bool> {
        let now = self.attempt(&before.id_of(before.number())).await?;
        let environments = |attempt: &Attempt| {
            Vec::from_iter(
                attempt
                    .reviews()
                    .map(|one| one["environment"]["id"].clone()),
            )
        };
        Ok(environments(&now) == environments(before)
            && now.waiting_jobs() == before.waiting_jobs())
    }

    /// In the order of [`Attempt::reviews`]. A token may be unable to compare, and still able to review.
    pub async fn gates(&self, attempt: &Attempt, deployed: &mut Deployed) -> Vec<Gate> {
        let (repo, mut gates) = (&attempt.repo, Vec::new());
        for pending in attempt.reviews() {
            let key = (
                repo.clone(),
                pending["environment"]["name"].text().to_owned(),
            );
            if !deployed.contains_key(&key) {
                deployed.insert(key.clone(), last_deployed(&self.api, repo, &key.1).await);
            }
            let base = deployed[&key].as_ref().map(Option::as_deref);
            let changes = match base {
                Ok(Some(base)) => self
                    .comparisons
                    .get(&self.api, repo, base, attempt.row["head_sha"].text())
                    .await
                    .map_err(|refusal| refusal.message),
                Ok(None) => Err("none of the environment's 30 newest deployments succeeded".into()),
                Err(refusal) => Err(refusal.message.clone()),
            };
            gates.push(attempt.gate(
                pending,
                base.ok().flatten(),
                changes.as_deref().map_err(String::clone),
            ));
        }
        gates
    }
}
