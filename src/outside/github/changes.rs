//! What a deployment would change: its commit, compared with the last one deployed to its environment.

use std::sync::Arc;

use serde_json::Value;

use super::api::Api;
use crate::model::{Artifact, Refusal, Result, digest, text};
use crate::outside::cache::Cache;
use crate::outside::hash::is_hex;
use crate::outside::json::Lenient;

/// An older deployment may have been approved after a newer one, so several are compared by time.
const SUCCESSES_COMPARED: usize = 3;
const MOST_FILES: usize = 300;
const COMMITS: &str = "commits.txt";
const DIFF: &str = "changes.diff";

/// Comparisons by `REPO@BASE...HEAD`. Those of two commits never change.
#[derive(Default)]
pub struct Comparisons(Cache<String, Arc<Comparison>, 200>);

pub struct Comparison {
    name: String,
    /// How many deployed commits it lacks.
    pub undone: u32,
    pub summary: String,
    commits: String,
    diff: String,
}

/// The commit that the environment last received, if that is among its 30 newest deployments.
pub async fn last_deployed(api: &Api, repo: &str, environment: &str) -> Result<Option<String>> {
    let deployments = api
        .get(repo, &["deployments"], &[("environment", environment)])
        .await?;
    let mut deployments = Vec::from_iter(deployments.items());
    deployments
        .sort_by_key(|deployment| (deployment["created_at"].time(), deployment["id"].as_u64()));
    let mut successes = Vec::new();
    while let Some(deployment) = deployments
        .pop()
        .filter(|_| successes.len() < SUCCESSES_COMPARED)
    {
        let statuses = api
            .get(
                repo,
                &["deployments", &deployment["id"].to_string(), "statuses"],
                &[],
            )
            .await?;
        let good = statuses
            .items()
            .iter()
            .filter(|status| status["state"] == "success");
        let at = good
            .map(|status| (status["created_at"].time(), status["id"].as_u64()))
            .max();
        successes.extend(at.map(|at| (at, deployment["sha"].text().to_owned())));
    }
    Ok(successes.into_iter().max().map(|(_, sha)| sha))
}

impl Comparisons {
    pub async fn get(
        &self,
        api: &Api,
        repo: &str,
        base: &str,
        head: &str,
    ) -> Result<Arc<Comparison>> {
        let name = format!("{repo}@{base}...{head}");
        if let Some(known) = self.0.get(&name) {
            return Ok(known);
        }
        let compare = async |from: &str, to: &str| {
            api.get(repo, &["compare", &format!("{from}...{to}")], &[])
                .await
        };
        let added = compare(base, head).await?;
        let (ahead, undone) = (
            added["ahead_by"].count().unwrap_or(0),
            added["behind_by"].count().unwrap_or(0),
        );
        let since = format!("{}, which was deployed last", text::head(base, 7));
        let mut commits = commit_list(&format!("Added since {since}"), &added);
        let mut diff = diff_of(&added);
        if undone > 0 {
            // GitHub compares from where the two part, so only the other way shows what would be lost.
            match compare(head, base).await {
                Ok(lost) => {
                    commits = commit_list("Deployed now, and UNDONE by this deployment", &lost)
                        + "\n"
                        + &commits;
                    diff = format!(
                        "{diff}\nEverything below is deployed now, and would be UNDONE.\n\n{}",
                        diff_of(&lost)
                    );
                }
                Err(refusal) => {
                    commits =
                        format!("What would be UNDONE cannot be listed: {refusal}\n\n{commits}")
                }
            }
        }
        let summary = format!(
            "{} since {since}",
            text::count(ahead as usize, "new commit")
        );
        let comparison = Arc::new(Comparison {
            name: name.clone(),
            undone,
            summary,
            commits,
            diff,
        });
        self.0.insert(name, comparison.clone());
        Ok(comparison)
    }

    /// A reference is `REPO@BASE...HEAD:FILE`.
    pub async fn artifact(&self, api: &Api, repos: &[String], reference: &str) -> Result<Vec<u8>> {
        let (repo, rest) = reference.split_once('@').unwrap_or_default();
        let (range, file) = rest.split_once(':').unwrap_or_default();
        if let Some((base, head)) = range.split_once("...")
            && repos.iter().any(|known| known == repo)
            && is_hex(base)
            && is_hex(head)
            && let Some((_, content)) = self
                .get(api, repo, base, head)
                .await?
                .files()
                .iter()
                .find(|(name, _)| *name == file)
        {
            return Ok(content.as_bytes().into());
        }
        Err(Refusal::no_artifact(reference))
    }
}

impl Comparison {
    fn files(&self) -> [(&str, &str); 2] {
        [(COMMITS, &self.commits), (DIFF, &self.diff)]
    }

    pub fn artifacts(&self) -> Vec<Artifact> {
        let artifact = |(name, content): (&str, &str)| Artifact {
            name: name.into(),
            reference: format!("{}:{name}", self.name),
            digest: Some(digest(content)),
            size: Some(content.len() as u64),
        };
        self.files().map(artifact).into()
    }
}

fn commit_list(heading: &str, comparison: &Value) -> String {
    let commits = comparison["commits"].items();
    let total = comparison["total_commits"].count().unwrap_or(0) as usize;
    let mut list = format!("{heading}: {}\n\n", text::count(total, "commit"));
    for commit in commits.iter().rev() {
        let subject = commit["commit"]["message"]
            .text()
            .lines()
            .next()
            .unwrap_or_default();
        let author = commit["commit"]["author"]["name"].text();
        list += &format!(
            "{}  {subject} ({author})\n",
            text::head(commit["sha"].text(), 7)
        );
    }
    if total > commits.len() {
        list += &format!(
            "\nGitHub lists only {} of them: {}\n",
            commits.len(),
            comparison["html_url"].text()
        );
    }
    list
}

fn diff_of(comparison: &Value) -> String {
    let files = comparison["files"].items();
    let mut diff = String::new();
    if files.len() >= MOST_FILES {
        diff = format!(
            "GitHub lists only {MOST_FILES} of the changed files: {}\n\n",
            comparison["html_url"].text()
        );
    }
    for file in files {
        let new = file["filename"].text();
        let old = file["previous_filename"].as_str().unwrap_or(new);
        let patch = file["patch"]
            .as_str()
            .unwrap_or("(GitHub shows no text for this file.)");
        diff += &format!("diff --git a/{old} b/{new}\n--- a/{old}\n+++ b/{new}\n{patch}\n");
    }
    diff
}
