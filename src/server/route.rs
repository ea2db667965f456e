//! A route: its handler, with a description taken from that handler's own types.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::SchemaGenerator;
use serde_json::Value;

use super::Server;
use super::caller::Caller;
use super::input::Input;
use super::reply::{Reply, refuse};
use crate::model::permissions::Scope;
use crate::model::{Code, Refusal, Result, text};
use crate::source::Local;

/// From a request being whole to its reply beginning.
const WORK_TIME: Duration = Duration::from_secs(60);

type Handler = Arc<dyn Fn(Arc<Server>, Request) -> BoxFuture<'static, Response> + Send + Sync>;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    /// `None` needs no token.
    pub scope: Option<Scope>,
    /// Adds what it takes and returns to an OpenAPI operation.
    pub describe: fn(&mut SchemaGenerator, &mut Value),
    handler: Handler,
}

/// One request from a verified caller.
pub struct Call {
    pub server: Arc<Server>,
    pub caller: Caller,
    /// The store, as the caller sees it.
    pub source: Local,
    /// The variable part of the path, if it has one.
    pub id: String,
    pub head: Parts,
}

impl Call {
    pub fn header(&self, name: &str) -> Option<String> {
        self.head
            .headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    }
}

impl Route {
    pub fn new<I: Input, R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
        method: Method,
        path: &'static str,
        scope: Scope,
        summary: &'static str,
        handle: impl Fn(Call, I) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        let handler = Arc::new(move |server, request| {
            verified(server, request, async move |call: Call, body| {
                call.caller.permissions.check_scope(scope)?;
                let input = I::read(&call, body).await?;
                // A body can take a while to arrive.
                if call.server.feed.is_revoked(&call.caller.token_id) {
                    return Ok(unauthorized());
                }
                let late = too_slow(&call.head.method);
                // A task of its own, so that a client who hangs up cannot interrupt a write.
                let work = match call.head.method {
                    Method::POST => tokio::spawn(handle(call, input))
                        .map(Result::ok)
                        .left_future(),
                    _ => handle(call, input).map(Some).right_future(),
                };
                tokio::time::timeout(WORK_TIME, work)
                    .await
                    .ok()
                    .flatten()
                    .ok_or(late)??
                    .send()
                    .await
            })
            .boxed()
        });
        let describe = |schemas: &mut SchemaGenerator, operation: &mut Value| {
            I::describe(schemas, operation);
            R::describe(schemas, operation);
        };
        Self {
            method,
            path,
            summary,
            scope: Some(scope),
            describe,
            handler,
        }
    }

    /// A GET that needs no token.
    pub fn open<R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
        path: &'static str,
        summary: &'static str,
        handle: fn(Arc<Server>) -> F,
    ) -> Self {
        let handler = Arc::new(move |server, _| {
            async move { handle(server).await?.send().await }
                .map(|sent| sent.unwrap_or_else(refuse))
                .boxed()
        });
        Self {
            method: Method::GET,
            path,
            summary,
            scope: None,
            describe: R::describe,
            handler,
        }
    }
}

pub fn router(table: Vec<Route>, server: &Arc<Server>) -> Router {
    let mut router = Router::new();
    for Route {
        method,
        path,
        handler,
        ..
    } in table
    {
        let (server, only) = (
            server.clone(),
            if method == Method::POST {
                MethodFilter::POST
            } else {
                MethodFilter::GET
            },
        );
        router = router.route(
            path,
            on(only, move |request: Request| handler(server, request)),
        );
    }
    let unknown = |status: StatusCode| {
        let server = server.clone();
        move |request: Request| {
            verified(server, request, async move |Call { head, .. }: Call, _| {
                let message = format!(
                    "there is no route {} {}",
                    head.method,
                    text::cut(head.uri.path(), 200)
                );
                Ok((
                    status,
                    refuse(Refusal::new(
                        Code::NotFound,
                        message,
                        "GET /openapi.json lists them.",
                    )),
                )
                    .into_response())
            })
        }
    };
    router
        .fallback(unknown(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(unknown(StatusCode::METHOD_NOT_ALLOWED))
        .layer(axum::middleware::map_response(inert))
}

async fn verified<F: Future<Output = Result<Response>>>(
    server: Arc<Server>,
    request: Request,
    handle: impl FnOnce(Call, axum::body::Body) -> F,
) -> Response {
    let (mut head, body) = request.into_parts();
    let caller = match Caller::identify(&server.local, &head.headers).await {
        Ok(Some(caller)) => caller,
        Ok(None) => return unauthorized(),
        Err(refusal) => return refuse(refusal),
    };
    let id = Path::<String>::from_request_parts(&mut head, &())
        .await
        .map(|path| path.0)
        .unwrap_or_default();
    let source = server.local.for_caller(caller.who.clone());
    handle(
        Call {
            server,
            caller,
            source,
            id,
            head,
        },
        body,
    )
    .await
    .unwrap_or_else(refuse)
}

fn unauthorized() -> Response {
    let hint = "Get one from `holdpoint token add NAME` on the server. Name its variable with token_env=VAR, \
                or send it as `Authorization: Bearer`.";
    let refusal = Refusal::new(
        Code::NotAllowed,
        "the token is missing, unknown or revoked",
        hint,
    );
    (
        StatusCode::UNAUTHORIZED,
        [(header::WWW_AUTHENTICATE, "Bearer")],
        refuse(refusal),
    )
        .into_response()
}

fn too_slow(method: &Method) -> Refusal {
    let (code, hint) = match *method {
        Method::POST => (
            Code::Unconfirmed,
            "It may yet be applied. Send it again with the same Idempotency-Key.",
        ),
        _ => (Code::Unreachable, "Try again, or ask for less."),
    };
    Refusal::new(code, "the server did not finish this request in time", hint)
}

/// Nothing here is for a browser to run or a proxy to keep.
async fn inert(mut response: Response) -> Response {
    let headers = [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; sandbox",
        ),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
