//! Calls GitHub's REST API as it asks to be called: one at a time, conditionally, and within its limits.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, Time};
use crate::net;
use crate::outside::cache::Cache;
use crate::outside::http::{Http, Query, Reply};
use crate::outside::json::Lenient;

/// The older version, which Enterprise Servers have too.
const VERSION: &str = "2022-11-28";
const PAGE: usize = 100;
/// GitHub lists no more than a thousand runs anyway.
const MOST_PAGES: usize = 10;
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const FIRST_WAIT: Duration = Duration::from_secs(60);

pub struct Api {
    http: Http,
    /// Each address's last `ETag` and body. A reply that says "unchanged" does not count against the limit.
    replies: Cache<String, (String, Arc<Value>), 2_000>,
    turn: Mutex<Pace>,
}

#[derive(Default)]
struct Pace {
    /// Nothing is sent before this.
    limited_until: Time,
    /// Refusals for a limit, in a row.
    strikes: u32,
    last_write: Option<Instant>,
}

impl Api {
    pub fn new(spec: &SourceSpec) -> Self {
        Self {
            http: Http::new(spec),
            replies: Cache::default(),
            turn: Mutex::default(),
        }
    }

    /// `path` is under the repository, unless `repo` is empty.
    fn request(&self, method: Method, repo: &str, path: &[&str]) -> Result<RequestBuilder> {
        let under = repo
            .split_once('/')
            .map(|(owner, name)| ["repos", owner, name]);
        let path = [under.as_ref().map_or(&[][..], |under| under), path].concat();
        let request = self
            .http
            .request(method, &path)?
            .header("accept", "application/vnd.github+json");
        Ok(request.header("x-github-api-version", VERSION))
    }

    pub async fn get(&self, repo: &str, path: &[&str], query: Query<'_>) -> Result<Arc<Value>> {
        let address = format!("{repo} {path:?} {query:?}");
        let known = self.replies.get(&address);
        let mut request = self.request(Method::GET, repo, path)?.query(query);
        if let Some((etag, _)) = &known {
            request = request.header("if-none-match", etag);
        }
        let reply = self.send(request, false).await?;
        if let (StatusCode::NOT_MODIFIED, Some((_, body))) = (reply.status, known) {
            return Ok(body);
        }
        let body: Arc<Value> = Arc::new(accepted(repo, reply.status.is_success(), &reply)?.json()?);
        if let Some(etag) = reply.header("etag") {
            self.replies.insert(address, (etag.into(), body.clone()));
        }
        Ok(body)
    }

    /// The rows under `key` on every page.
    pub async fn all(
        &self,
        repo: &str,
        path: &[&str],
        query: Query<'_>,
        key: &str,
    ) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        for number in 1..=MOST_PAGES {
            let place = [
                ("per_page", &*PAGE.to_string()),
                ("page", &*number.to_string()),
            ];
            let page = self.get(repo, path, &[query, &place].concat()).await?;
            rows.extend_from_slice(page[key].items());
            if page[key].items().len() < PAGE {
                break;
            }
        }
        Ok(rows)
    }

    /// The reply is to a request that was applied, or else has the status `expected`.
    pub async fn post(
        &self,
        repo: &str,
        path: &[&str],
        body: Option<&Value>,
        expected: u16,
    ) -> Result<Reply> {
        let mut request = self.request(Method::POST, repo, path)?;
        request = match body {
            Some(body) => request.json(body),
            None => request.header("content-length", "0"),
        };
        let reply = self.send(request, true).await?;
        if reply.status.is_server_error() {
            reply.confirmed::<Value>()?;
        }
        accepted(
            repo,
            reply.status.is_success() || reply.status == expected,
            &reply,
        )?;
        Ok(reply)
    }

    /// `None` if there is no such file. GitHub keeps it on another host, which must not get the token.
    pub async fn download(&self, repo: &str, path: &[&str]) -> Result<Option<String>> {
        let mut reply = self
            .send(self.request(Method::GET, repo, path)?, false)
            .await?;
        if reply.status == StatusCode::FOUND {
            reply = self.http.follow_without_token(&reply).await?;
        }
        if matches!(reply.status.as_u16(), 404 | 410) {
            return Ok(None);
        }
        Ok(Some(
            String::from_utf8_lossy(&accepted(repo, reply.status.is_success(), &reply)?.body)
                .into(),
        ))
    }

    async fn send(&self, request: RequestBuilder, is_write: bool) -> Result<Reply> {
        let mut pace = self.turn.lock().await;
        self.check_limit(&pace)?;
        let reply = if is_write {
            if let Some(last) = pace.last_write {
                tokio::time::sleep_until(last + BETWEEN_WRITES).await;
            }
            let reply = self.http.write(request).await;
            pace.last_write = Some(Instant::now());
            reply?
        } else {
            self.http.read(request).await?
        };
        let reset = reply
            .header("x-ratelimit-reset")
            .and_then(|seconds| seconds.parse::<i64>().ok());
        let used_up = reset.filter(|_| reply.header("x-ratelimit-remaining") == Some("0"));
        let used_up = used_up.map(|seconds| Time(seconds.saturating_mul(1_000)));
        let asked = net::retry_after(&reply.headers).map(|wait| Time::now().plus(wait));
        let says_so = || reply.error_body()["message"].text().contains("rate limit");
        if reply.status == 429
            || (reply.status == 403 && (asked.or(used_up).is_some() || says_so()))
        {
            let doubling = FIRST_WAIT * 2u32.pow(pace.strikes.min(6));
            pace.limited_until = asked.or(used_up).unwrap_or(Time::now().plus(doubling));
            pace.strikes += 1;
            return Err(self.limited(pace.limited_until));
        }
        (pace.limited_until, pace.strikes) = (used_up.unwrap_or_default(), 0);
        Ok(reply)
    }

    fn check_limit(&self, pace: &Pace) -> Result<()> {
        if Time::now() < pace.limited_until {
            Err(self.limited(pace.limited_until))
        } else {
            Ok(())
        }
    }

    fn limited(&self, until: Time) -> Refusal {
        let clock = until.clock(Time::now(), &jiff::tz::TimeZone::system());
        let message = format!(
            "{} has reached GitHub's rate limit, so nothing is sent until {clock}",
            self.http.name
        );
        Refusal::new(
            Code::Unreachable,
            message,
            "Try again then. All of a user's tools share that limit.",
        )
    }
}

fn accepted<'a>(repo: &str, is_accepted: bool, reply: &'a Reply) -> Result<&'a Reply> {
    if is_accepted {
        return Ok(reply);
    }
    let mut refusal = reply.refusal(
        format!("{repo}: {}", reply.error_body()["message"].text()).trim_start_matches(": "),
    );
    match (reply.status.as_u16(), reply.header("x-accepted-github-permissions")) {
        (301 | 307, _) => refusal.hint = "The repository has moved. Put its new name in `repos`.".into(),
        (403, Some(needed)) => refusal.hint = format!("The token needs this permission: {needed}."),
        (404, _) => refusal.hint = "Check the name. A private repository is also hidden from a token with no access to it.".into(),
        _ => {}
    }
    Err(refusal)
}
