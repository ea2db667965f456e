//! A proxy in front of a test's server, which fails when it is told to.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use crate::support::net::{CLIENT, Fake};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Working,
    /// Every request gets 502.
    Down,
    /// It goes down just before it would pass an answer on.
    LosesAnswer,
    /// It passes an answer on, and goes down before the reply.
    LosesReply,
}

pub struct State {
    pub mode: Mode,
    /// Each request that carried an answer, passed on or not, with its idempotency key.
    pub answers: Vec<String>,
}

pub struct Proxy {
    server: Fake,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    /// A write carries an answer if its path or body contains `answer_marker`.
    pub fn start(upstream: &str, answer_marker: &'static str, mode: Mode) -> Self {
        let answers = Vec::new();
        let state = Arc::new(Mutex::new(State { mode, answers }));
        let shared = state.clone();
        let upstream = upstream.to_owned();
        let handle = async move |method: Method, uri: Uri, mut headers: HeaderMap, body: String| {
            let request = format!("{uri} {:?} {body}", headers.get("idempotency-key"));
            let is_answer = method != Method::GET && request.contains(answer_marker);
            let mode = shared.lock().unwrap().mode_for(request, is_answer);
            if matches!(mode, Mode::Down | Mode::LosesAnswer) {
                return StatusCode::BAD_GATEWAY.into_response();
            }
            headers.remove("host");
            let request = CLIENT.request(method, format!("{upstream}{uri}"));
            let reply = request.headers(headers).body(body).send().await.unwrap();
            if mode == Mode::LosesReply {
                return StatusCode::BAD_GATEWAY.into_response();
            }
            Response::<reqwest::Body>::from(reply).map(Body::new)
        };
        let server = Fake::serve(Router::new().fallback(handle));
        Self { server, state }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    /// Notes the request, and says how to treat it.
    fn mode_for(&mut self, request: String, is_answer: bool) -> Mode {
        if is_answer {
            self.answers.push(request);
        }
        match self.mode {
            Mode::Working | Mode::Down => self.mode,
            Mode::LosesAnswer | Mode::LosesReply if !is_answer => Mode::Working,
            Mode::LosesAnswer | Mode::LosesReply => std::mem::replace(&mut self.mode, Mode::Down),
        }
    }
}
