//! Signing in to Airflow's REST API, and reading its lists.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, text};
use crate::outside::http::{Http, Query, Reply};
use crate::outside::json::Lenient;
use crate::outside::token::{Issuer, Token, shown_variable};

/// Airflow silently cuts a larger page down to this.
const PAGE: usize = 100;
const PAGES_AT_ONCE: usize = 4;
const MOST_ROWS: usize = 50_000;
pub const ALL_GATES: [&str; 5] = ["dags", "~", "dagRuns", "~", "hitlDetails"];
pub const ALL_RUNS: [&str; 3] = ["dags", "~", "dagRuns"];
/// A gate whose task is in any other state is a ghost: it takes an answer, which changes nothing.
pub const WAITING: [&str; 2] = ["deferred", "awaiting_input"];

pub struct Api {
    pub http: Http,
    /// Before 3.3 there is no state `awaiting_input`, and asking for it is an error.
    is_old: AtomicBool,
}

struct SignIn {
    http: Http,
    user: String,
    password_env: String,
}

impl Api {
    pub fn new(spec: &SourceSpec) -> Result<Self> {
        let mut http = Http::new(spec);
        match (
            spec.options.get("user").cloned(),
            spec.options.get("password_env").cloned(),
            &spec.token,
        ) {
            (None, None, _) => {}
            (Some(user), Some(password_env), None) if text::is_variable_name(&password_env) => {
                let http_without_token = Http::new(spec);
                http.token = Some(Token::issued_by(SignIn {
                    http: http_without_token,
                    user,
                    password_env,
                }));
            }
            _ => {
                return Err(spec.invalid(
                    "give a token, or else `user` with the name of a variable as `password_env`",
                ));
            }
        }
        Ok(Self {
            http,
            is_old: AtomicBool::new(false),
        })
    }

    pub async fn reply(&self, path: &[&str], query: Query<'_>) -> Result<Reply> {
        let request = self
            .http
            .request(Method::GET, &[&["api", "v2"], path].concat())?;
        self.http
            .read(request.header("accept", "application/json").query(query))
            .await
    }

    pub async fn get(&self, path: &[&str], query: Query<'_>) -> Result<Value> {
        self.reply(path, query).await?.json()
    }

    pub async fn write(&self, method: Method, path: &[&str], body: &Value) -> Result<Reply> {
        let request = self
            .http
            .request(method, &[&["api", "v2"], path].concat())?;
        self.http.write(request.json(body)).await
    }

    /// The rows of one page, and how many there are in all.
    pub async fn page(
        &self,
        path: &[&str],
        query: Query<'_>,
        offset: usize,
    ) -> Result<(Vec<Value>, usize)> {
        let place = [
            ("limit", &*PAGE.to_string()),
            ("offset", &*offset.to_string()),
        ];
        let page = self.get(path, &[query, &place].concat()).await?;
        let (Some(total), Value::Object(fields)) = (page["total_entries"].count(), page) else {
            return Err(self
                .http
                .unreachable("it sent a list that is not Airflow's"));
        };
        let rows = fields.into_iter().find_map(|(_, field)| match field {
            Value::Array(rows) => Some(rows),
            _ => None,
        });
        Ok((rows.unwrap_or_default(), total as usize))
    }

    /// Every row, once each by the field at `key`. Offsets shift as rows come and go, so a list whose
    /// length changed meanwhile is read a second time.
    pub async fn all(&self, path: &[&str], query: Query<'_>, key: &str) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        for _ in 0..2 {
            let (first, total) = self.page(path, query, 0).await?;
            if total > MOST_ROWS {
                return Err(self.http.unreachable("it has over 50,000 rows to list"));
            }
            // A site may allow smaller pages than usual.
            let offsets = (first.len()..total)
                .step_by(first.len().max(1))
                .take_while(|offset| *offset > 0);
            let rest =
                stream::iter(Vec::from_iter(offsets)).map(|offset| self.page(path, query, offset));
            let rest: Vec<_> = rest.buffered(PAGES_AT_ONCE).try_collect().await?;
            let has_shifted = rest.iter().any(|(_, later)| *later != total);
            rows.splice(
                ..0,
                first
                    .into_iter()
                    .chain(rest.into_iter().flat_map(|(rows, _)| rows)),
            );
            if !has_shifted {
                break;
            }
        }
        let mut seen = HashSet::new();
        rows.retain(|row| seen.insert(row.pointer(key).map(Value::to_string)));
        Ok(rows)
    }

    /// The query for gates that wait for an answer.
    pub fn waiting(&self) -> Vec<(&'static str, &'static str)> {
        let states = &WAITING[..if self.is_old.load(Relaxed) { 1 } else { 2 }];
        let mut query = Vec::from_iter(states.iter().map(|state| ("state", *state)));
        query.extend([
            ("response_received", "false"),
            ("order_by", "-created_at"),
            ("order_by", "ti_id"),
        ]);
        query
    }

    /// Reads with [`Self::waiting`], and once more if the server turns out to be an old one.
    pub async fn of_any_version<T, F: Future<Output = Result<T>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<T> {
        match read().await {
            Err(refusal) if refusal.message.contains(" 422 ") => {
                self.is_old.store(true, Relaxed);
                read().await
            }
            result => result,
        }
    }

    /// The id that Airflow knows the caller by. Only the token itself says it.
    pub async fn user_id(&self) -> Result<Option<String>> {
        let token = self.http.token().await?;
        let claims = token
            .split('.')
            .nth(1)
            .and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims = claims.and_then(|claims| serde_json::from_slice::<Value>(&claims).ok());
        Ok(claims.and_then(|claims| claims["sub"].string()))
    }
}

#[async_trait]
impl Issuer for SignIn {
    async fn issue(&self) -> Result<String> {
        let Self {
            http,
            user,
            password_env,
        } = self;
        let variable = shown_variable(password_env);
        let refused = |why: &str| {
            let message = format!("cannot sign in to {} as {user}: {why}", http.name);
            Refusal::new(
                Code::NotAllowed,
                message,
                format!("Put that user's password in {variable}."),
            )
        };
        let password =
            std::env::var(password_env).map_err(|_| refused(&format!("{variable} is unset")))?;
        let request = http.request(Method::POST, &["auth", "token"])?;
        let reply = http
            .read(request.json(&json!({"username": user, "password": password})))
            .await?;
        // The body of an error is not repeated, since it may quote the password.
        match reply.status.as_u16() {
            400..=403 => Err(refused("the name or password is wrong")),
            200..300 => Ok(reply.json::<Value>()?["access_token"].text().into()),
            404 | 405 => Err(http.unreachable(
                "there is no sign-in at that address; give Airflow's own, with no /api/v2",
            )),
            _ => Err(http.unreachable(&format!("signing in gave {}", reply.status))),
        }
    }
}
