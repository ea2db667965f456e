//! GitHub's Actions API as its documents describe it, for the repositories `acme/shop` and `acme/docs`.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::description::Description;
use crate::support::net::Fake;
use crate::support::text;

pub const TOKEN: &str = "test-token";
/// Ids need 64 bits.
const FIRST_ID: u64 = 27_000_000_000;

type Headers = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct World {
    pub runs: Vec<Run>,
    /// The commit of each successful deployment, oldest first, as a number: a later commit has a greater one.
    pub deployed: Vec<u64>,
    /// Each request, with the status of its reply.
    pub requests: Vec<(String, u16)>,
    /// Replaces the reply to each request that contains the text.
    pub instead: Option<(&'static str, u16, Headers)>,
    /// Runs after each request.
    pub then: Option<fn(&mut World, &str)>,
    pub log_host: String,
    /// What no document settles: with this, a waiting run is listed as in progress, and reviews outlive their attempt.
    pub other_reading: bool,
    pub description: Option<Description>,
    pub described_calls: BTreeSet<String>,
    pub mistakes: Vec<String>,
}

#[derive(Clone)]
pub struct Run {
    pub id: u64,
    pub repo: &'static str,
    pub commit: u64,
    /// Of each attempt. The latest has none until it ends.
    pub conclusions: Vec<Option<&'static str>>,
    pub pending: Vec<Value>,
    pub reviews: Vec<Value>,
    started: Timestamp,
}

pub fn environment(name: &str) -> Value {
    json!({
        "environment": {"id": FIRST_ID + name.len() as u64, "name": name}, "wait_timer": 0, "current_user_can_approve": true,
        "reviewers": [{"type": "User", "reviewer": {"login": "ana"}}, {"type": "Team", "reviewer": {"slug": "release"}}],
    })
}

pub fn serve(world: Arc<Mutex<World>>) -> Fake {
    let handle = async move |method: Method,
                             uri: Uri,
                             Query(query): Query<BTreeMap<String, String>>,
                             headers: HeaderMap,
                             body: String| {
        let typed = |(key, value): (String, String)| {
            (key, value.parse::<u64>().map_or(json!(value), Value::from))
        };
        let query = Value::Object(query.into_iter().map(typed).collect());
        let (mut world, request) = (world.lock().unwrap(), format!("{method} {}", uri.path()));
        let reply = world.respond(
            &request,
            &query,
            &headers,
            &serde_json::from_str(&body).unwrap_or_default(),
        );
        world
            .requests
            .push((request.clone(), reply.status().as_u16()));
        if let Some(then) = world.then {
            then(&mut world, &request);
        }
        reply
    };
    Fake::serve(axum::Router::new().fallback(handle))
}

fn second(number: i64) -> Timestamp {
    Timestamp::from_second(number).unwrap()
}

fn sha(commit: u64) -> String {
    format!("{commit:07}{}", "a".repeat(33))
}

impl Run {
    fn row(&self, attempt: usize, status_while_waiting: &str) -> Value {
        let conclusion = self.conclusions[attempt - 1];
        json!({
            "id": self.id, "name": "Deploy", "display_title": "Fix the basket", "path": ".github/workflows/deploy.yml",
            "status": if conclusion.is_some() { "completed" } else { status_while_waiting }, "conclusion": conclusion,
            "run_attempt": attempt, "head_sha": sha(self.commit), "head_branch": "main", "event": "push",
            "actor": {"login": "bo"}, "triggering_actor": {"login": "bo"}, "html_url": "https://github.example/run",
            "created_at": self.started, "run_started_at": self.started, "updated_at": self.started,
        })
    }

    fn jobs(&self, attempt: usize) -> Value {
        let job = |number: usize, name: &str, conclusion: Option<&str>| {
            json!({
                "id": self.id * 100 + (attempt * 10 + number) as u64, "name": name, "conclusion": conclusion,
                "status": if conclusion.is_some() { "completed" } else { "waiting" },
                "created_at": self.started, "started_at": self.started, "completed_at": conclusion.map(|_| self.started),
                "steps": [{"name": "Run it", "conclusion": conclusion}],
            })
        };
        json!({"jobs": [job(0, "build", Some("success")), job(1, "deploy", self.conclusions[attempt - 1])]})
    }

    pub fn end(&mut self, conclusion: &'static str) {
        *self.conclusions.last_mut().unwrap() = Some(conclusion);
        self.pending.clear();
    }

    pub fn run_again(&mut self) {
        self.conclusions.push(None);
        self.pending = vec![environment("production")];
    }

    fn review(&mut self, review: &Value) -> (u16, Value) {
        let is_named = |one: &Value| {
            one["environment"]["id"] == review["environment_ids"][0]
                && one["current_user_can_approve"] == true
        };
        let Some(place) = self.pending.iter().position(is_named) else {
            return (
                422,
                json!({"message": "Validation Failed", "errors": "No pending deployment requests to approve or reject"}),
            );
        };
        let environment = self.pending.remove(place)["environment"].take();
        self.reviews.push(json!({"state": review["state"], "comment": review["comment"], "user": {"login": "ana"}, "environments": [environment]}));
        if review["state"] == "rejected" {
            self.end("failure");
        } else if self.pending.is_empty() {
            self.end("success");
        }
        (200, json!([]))
    }
}

impl World {
    /// Returns the run's id in holdpoint.
    pub fn start(&mut self, repo: &'static str, commit: u64) -> String {
        let id = FIRST_ID + self.runs.len() as u64;
        let mut run = Run {
            id,
            repo,
            commit,
            conclusions: Vec::new(),
            pending: Vec::new(),
            reviews: Vec::new(),
            started: Timestamp::now(),
        };
        run.run_again();
        self.runs.push(run);
        format!("acme/{repo}@{id}.1")
    }

    fn respond(
        &mut self,
        request: &str,
        query: &Value,
        headers: &HeaderMap,
        body: &Value,
    ) -> Response {
        let header = |name: &str| {
            headers
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        if header("x-github-api-version") != "2022-11-28" || header("user-agent").is_empty() {
            self.mistakes.push(format!("{request} lacks a header"));
        }
        if header("authorization") != format!("Bearer {TOKEN}") {
            return (
                StatusCode::UNAUTHORIZED,
                Json(json!({"message": "Bad credentials"})),
            )
                .into_response();
        }
        if let Some((_, status, headers)) = self
            .instead
            .as_ref()
            .filter(|(part, ..)| request.contains(part))
        {
            let headers = headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            return (
                StatusCode::from_u16(*status).unwrap(),
                HeaderMap::from_iter(headers),
            )
                .into_response();
        }
        let (status, mut reply) = self.reply(request, query, body);
        if let Err(mistake) = self.hold_to_description(request, query, body, status, &mut reply) {
            self.mistakes.push(format!("{request}: {mistake}"));
        }
        let etag = format!(
            "\"{}\"",
            BuildHasherDefault::<DefaultHasher>::default().hash_one(&reply)
        );
        match StatusCode::from_u16(status).unwrap() {
            StatusCode::FOUND => (
                StatusCode::FOUND,
                [("location", format!("{}/log?key=signed", self.log_host))],
            )
                .into_response(),
            StatusCode::OK if header("if-none-match") == etag => {
                StatusCode::NOT_MODIFIED.into_response()
            }
            status if reply.is_null() => status.into_response(),
            status => (status, [("etag", etag)], Json(reply)).into_response(),
        }
    }

    fn hold_to_description(
        &mut self,
        request: &str,
        query: &Value,
        body: &Value,
        status: u16,
        reply: &mut Value,
    ) -> Result<(), String> {
        let Some(description) = &mut self.description else {
            return Ok(());
        };
        let call = description.call(request)?;
        description.check_request(&call, query, body)?;
        // The description leaves out most refusals.
        if status < 400 {
            *reply = description.whole_reply(&call, status, reply)?;
        }
        self.described_calls.insert(call);
        Ok(())
    }

    fn reply(&mut self, request: &str, query: &Value, body: &Value) -> (u16, Value) {
        let waiting = if self.other_reading {
            "in_progress"
        } else {
            "waiting"
        };
        let parts: Vec<_> = request.split('/').collect();
        let missing = (404, json!({"message": "Not Found"}));
        let (repo, rest) = match &parts[1..] {
            ["user"] => return (200, json!({"login": "ana"})),
            ["repos", "acme", repo @ ("shop" | "docs"), rest @ ..] => (*repo, rest),
            _ => return missing,
        };
        let reply = match rest {
            ["actions", "runs"] => {
                let runs = self.runs.iter().rev().filter(|run| run.repo == repo);
                let rows = runs.map(|run| run.row(run.conclusions.len(), waiting));
                let rows = rows.filter(|row| query["status"].is_null() || row["status"] == query["status"]);
                let skipped = (query["page"].as_u64().unwrap_or(1) as usize - 1) * 100;
                json!({"workflow_runs": Vec::from_iter(rows.skip(skipped).take(100))})
            }
            ["actions", "runs", id, rest @ ..] => {
                let Some(run) = self.runs.iter_mut().find(|run| run.id.to_string() == *id) else { return missing; };
                let (attempts, has_ended) = (run.conclusions.len(), run.conclusions.last().unwrap().is_some());
                let attempt = |number: &str| number.parse().ok().filter(|number| (1..=attempts).contains(number));
                match (parts[0].trim(), rest) {
                    ("GET", []) => run.row(attempts, waiting),
                    ("GET", ["attempts", number]) => return attempt(number).map_or(missing, |number| (200, run.row(number, waiting))),
                    ("GET", ["attempts", number, "jobs"]) => run.jobs(attempt(number).unwrap()),
                    ("GET", ["pending_deployments"]) => json!(run.pending),
                    ("GET", ["approvals"]) => json!(run.reviews),
                    ("POST", ["pending_deployments"]) => return run.review(body),
                    ("POST", ["cancel"]) if has_ended => return (409, json!({"message": "Cannot cancel a workflow run that is completed."})),
                    ("POST", ["cancel"]) => {
                        run.end("cancelled");
                        return (202, Value::Null);
                    }
                    ("POST", ["rerun" | "rerun-failed-jobs"]) => {
                        run.run_again();
                        run.reviews.retain(|_| self.other_reading);
                        return (201, Value::Null);
                    }
                    _ => return missing,
                }
            }
            ["actions", "jobs", _, "logs"] => return (302, Value::Null),
            // Made in the opposite order from that in which they succeeded.
            ["deployments"] => (0..).zip(&self.deployed).map(|(id, commit)| json!({"id": id, "sha": sha(*commit), "created_at": second(9 - id)})).collect(),
            ["deployments", id, "statuses"] => json!([{"id": 1, "state": "success", "created_at": second(10 * id.parse::<i64>().unwrap())}]),
            ["compare", range] => {
                let [base, head] = [&range[..7], &range[43..50]].map(|commit| commit.parse::<u64>().unwrap());
                let commit = |n| json!({"sha": sha(n), "commit": {"message": format!("Change {n}\n\nMore."), "author": {"name": "Bo"}}});
                let file = |n| json!({"filename": format!("file{n}.txt"), "patch": format!("@@ -0,0 +1 @@\n+line {n}")});
                json!({
                    "ahead_by": head.saturating_sub(base), "behind_by": base.saturating_sub(head), "total_commits": head.saturating_sub(base),
                    "commits": Vec::from_iter((base + 1..=head).map(commit)), "files": Vec::from_iter((base + 1..=head).map(file)),
                    "html_url": "https://github.example/compare",
                })
            }
            _ => return missing,
        };
        (200, reply)
    }

    pub fn comments(&self) -> Vec<&str> {
        self.runs
            .iter()
            .flat_map(|run| &run.reviews)
            .map(|review| text(&review["comment"]))
            .collect()
    }
}
