//! Wraps a handler in what every request needs: a token, a scope and a time limit.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::SchemaGenerator;
use serde_json::Value;
use tokio::time::timeout;

use super::call::Call;
use super::openapi::Description;
use super::request::Input;
use super::response::{Output, refuse};
use super::state::Server;
use crate::model::permissions::Operation;
use crate::model::{Code, Refusal, Result, text};

/// How long a handler has, from when its request has arrived whole.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(60);

type Handler = Arc<dyn Fn(Arc<Server>, Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// One method on one path. Its description is taken from its handler's own types.
pub struct Endpoint {
    pub description: Description,
    handler: Handler,
}

impl Endpoint {
    /// A read, which any token allows unless it only asks.
    pub fn get<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        path: &str,
        summary: &'static str,
        handle: fn(Call, I) -> F,
    ) -> Self {
        Self::with_token(Method::GET, path, Operation::Read, summary, handle)
    }

    /// A read whose handler keeps a token that only asks to its own runs.
    pub fn watch<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        path: &str,
        summary: &'static str,
        handle: fn(Call, I) -> F,
    ) -> Self {
        Self::with_token(Method::GET, path, Operation::Watch, summary, handle)
    }

    pub fn post<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        path: &str,
        operation: Operation,
        summary: &'static str,
        handle: impl Fn(Call, I) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        Self::with_token(Method::POST, path, operation, summary, handle)
    }

    /// A read that needs no token.
    pub fn public<O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        path: &str,
        summary: &'static str,
        handle: fn(Arc<Server>) -> F,
    ) -> Self {
        let handler: Handler = Arc::new(move |server, _| {
            let response = async move { handle(server).await?.send().await };
            response.map(or_refusal).boxed()
        });
        let description = Description {
            method: Method::GET,
            path: path.into(),
            summary,
            scope: None,
            add_types: O::describe,
        };
        Self {
            description,
            handler,
        }
    }

    fn with_token<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        method: Method,
        path: &str,
        operation: Operation,
        summary: &'static str,
        handle: impl Fn(Call, I) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        let scope = operation.minimum_scope();
        let respond = move |call, body| run_handler(call, body, operation, handle);
        let handler: Handler =
            Arc::new(move |server, request| authenticated(server, request, respond).boxed());
        let description = Description {
            method,
            path: path.into(),
            summary,
            scope: Some(scope),
            add_types: describe_types::<I, O>,
        };
        Self {
            description,
            handler,
        }
    }
}

fn describe_types<I: Input, O: Output>(schemas: &mut SchemaGenerator, operation: &mut Value) {
    I::describe(schemas, operation);
    O::describe(schemas, operation);
}

pub fn router(endpoints: Vec<Endpoint>, server: &Arc<Server>) -> Router {
    let mut router = Router::new();
    for Endpoint {
        description,
        handler,
    } in endpoints
    {
        let method = match description.method {
            Method::POST => MethodFilter::POST,
            _ => MethodFilter::GET,
        };
        let server = server.clone();
        let handler = move |request: Request| handler(server, request);
        router = router.route(&description.path, on(method, handler));
    }
    let fallback = |status: StatusCode| {
        let server = server.clone();
        move |request: Request| no_such_route(server, request, status)
    };
    router
        .fallback(fallback(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(fallback(StatusCode::METHOD_NOT_ALLOWED))
        .layer(axum::middleware::map_response(add_security_headers))
}

/// Calls `respond` if the request has a live token.
async fn authenticated<F: Future<Output = Result<Response>>>(
    server: Arc<Server>,
    request: Request,
    respond: impl FnOnce(Call, Body) -> F,
) -> Response {
    let (head, body) = request.into_parts();
    let address = head.extensions.get::<IpAddr>().copied();
    let traffic = &server.traffic;
    let call = match Call::authenticate(server.clone(), head).await {
        Ok(Some(call)) => call,
        Ok(None) => {
            let too_many = address.and_then(|address| traffic.refuse_failed_sign_in(address));
            return too_many.unwrap_or_else(unauthorized);
        }
        Err(refusal) => return refuse(refusal),
    };
    if let Some(too_many) = traffic.refuse_request(&call.caller.token_id) {
        return too_many;
    }
    traffic.note_use(&server.local, &call.caller.token_id).await;
    or_refusal(respond(call, body).await)
}

async fn run_handler<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
    call: Call,
    body: Body,
    operation: Operation,
    handle: impl Fn(Call, I) -> F,
) -> Result<Response> {
    call.caller.permissions.check_operation(operation)?;
    let input = I::read(&call, body).await?;
    // A body can take a while to arrive, so the token may have been revoked since it was checked.
    if call.server.feed.is_revoked(&call.caller.token_id) {
        return Ok(unauthorized());
    }
    let is_write = call.head.method == Method::POST;
    let work = handle(call, input);
    let output = if is_write {
        finish_write(work).await?
    } else {
        finish_read(work).await?
    };
    output.send().await
}

/// A write runs as a task of its own, so that a client who hangs up cannot interrupt it.
async fn finish_write<O: Output>(
    work: impl Future<Output = Result<O>> + Send + 'static,
) -> Result<O> {
    match timeout(HANDLER_TIMEOUT, tokio::spawn(work)).await {
        Ok(Ok(output)) => output,
        Ok(Err(_)) | Err(_) => {
            let hint = "It may yet be applied. Send it again with the same Idempotency-Key.";
            Err(too_slow(Code::Unconfirmed, hint))
        }
    }
}

async fn finish_read<O>(work: impl Future<Output = Result<O>>) -> Result<O> {
    match timeout(HANDLER_TIMEOUT, work).await {
        Ok(output) => output,
        Err(_) => Err(too_slow(Code::Unreachable, "Try again, or ask for less.")),
    }
}

fn too_slow(code: Code, hint: &str) -> Refusal {
    Refusal::new(code, "the server did not finish this request in time", hint)
}

fn or_refusal(response: Result<Response>) -> Response {
    response.unwrap_or_else(refuse)
}

/// Only a caller with a token is told that a route does not exist.
async fn no_such_route(server: Arc<Server>, request: Request, status: StatusCode) -> Response {
    let respond = async move |call: Call, _| {
        let path = text::truncate(call.head.uri.path(), 200);
        let message = format!("there is no route {} {path}", call.head.method);
        let refusal = Refusal::new(Code::NotFound, message, "GET /openapi.json lists them.");
        Ok((status, refuse(refusal)).into_response())
    };
    authenticated(server, request, respond).await
}

fn unauthorized() -> Response {
    let message = "the token is missing, unknown, expired or revoked";
    let hint = "Get one from `holdpoint token add NAME` on the server. \
                Name its variable with token_env=VAR, or send it as `Authorization: Bearer`.";
    let body = refuse(Refusal::new(Code::NotAllowed, message, hint));
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    (StatusCode::UNAUTHORIZED, challenge, body).into_response()
}

/// Tells browsers not to run anything that we send, and proxies not to keep it.
async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; sandbox",
        ),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}
