//! A served project, and ways to call it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::RequestBuilder;
use rustix::process::Signal;
use serde_json::{Value, json};
use sse_stream::{Sse, SseByteStream};

use crate::support::net::{CLIENT, RUNTIME, send};
use crate::support::{Background, PATIENCE, Project, Ran, eventually, text};

pub const REVIEW: &str = "steps: [{id: review, gate: approval}]";
pub const RELEASE: &str = "name: release\nsteps: [{id: g, gate: approval, title: Ship it?, timeout: 2h, policy: {roles: [engineering, security]}}]";

pub struct Team {
    /// The project on the server's machine.
    pub host: Project,
    pub url: String,
    pub alice: String,
    server: Option<Background>,
}

/// Someone with a token and an HTTP client.
#[derive(Clone)]
pub struct Caller {
    pub url: String,
    pub token: String,
}

pub struct Events(BoxStream<'static, Result<Sse, sse_stream::Error>>);

/// Returns once it has said where it listens.
pub fn serve(project: &Project, flags: &[&str]) -> (Background, String) {
    let mut server = project.spawn(&[&["--json", "serve"], flags].concat());
    let mut line = String::new();
    BufReader::new(server.0.as_mut().unwrap().stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    let url = text(&serde_json::from_str::<Value>(&line).unwrap()["url"]).into();
    (server, url)
}

/// Another machine, which has only a token and an address.
pub fn laptop(url: &str, token: &str) -> Project {
    Project::new().with_env("TOKEN", token).with_flags(&[
        "--source",
        &format!("holdpoint={url},token_env=TOKEN,name=prod"),
    ])
}

impl Team {
    pub fn new() -> Self {
        Self::hosted_by(Project::new(), "", &[])
    }

    /// `settings` go at the end of `holdpoint.toml`, and `flags` to `serve`.
    pub fn hosted_by(host: Project, settings: &str, flags: &[&str]) -> Self {
        host.write(
            "holdpoint.toml",
            format!("[roles]\nengineering = ['alice', 'bob']\nsecurity = ['dana']\n{settings}"),
        );
        host.write("workflows/review.yaml", REVIEW);
        let alice = text(&host.json(&["token", "add", "alice"])["token"]).into();
        let (server, url) = serve(&host, &[&["--listen", "127.0.0.1:0"], flags].concat());
        Self {
            host,
            url,
            alice,
            server: Some(server),
        }
    }

    pub fn alice(&self) -> Caller {
        Caller {
            url: self.url.clone(),
            token: self.alice.clone(),
        }
    }

    pub fn member(&self, name: &str, scopes: &str) -> Caller {
        let token =
            text(&self.host.json(&["token", "add", name, "--scope", scopes])["token"]).into();
        Caller {
            url: self.url.clone(),
            token,
        }
    }

    pub fn stop(&mut self, signal: Signal) -> Ran {
        let server = self.server.take().unwrap();
        server.signal(signal);
        server.finish()
    }

    /// At the same address.
    pub fn restart(&mut self) {
        let address = self.address().to_owned();
        eventually("the port to be free", || {
            std::net::TcpListener::bind(&address).ok()
        });
        self.server = Some(serve(&self.host, &["--listen", &address]).0);
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Sends the start of a request of alice's, and leaves the rest to the test.
    pub fn raw(&self, line: &str, rest: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(
            socket,
            "{line} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {}\r\n{rest}",
            self.alice
        )
        .unwrap();
        socket
    }

    /// A POST that the server has begun on, and that waits for two bytes of body.
    pub fn half_sent(&self, path: &str) -> TcpStream {
        let socket = self.raw(
            &format!("POST {path}"),
            "Expect: 100-continue\r\nContent-Length: 2\r\nConnection: close\r\n\r\n",
        );
        assert!(
            BufReader::new(&socket)
                .lines()
                .next()
                .unwrap()
                .unwrap()
                .contains("100 Continue")
        );
        socket
    }

    pub fn database(&self) -> rusqlite::Connection {
        let database =
            rusqlite::Connection::open(self.host.path(".holdpoint/store.sqlite")).unwrap();
        database.busy_timeout(PATIENCE).unwrap();
        database
    }
}

pub fn read_to_end(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

impl Caller {
    pub fn laptop(&self) -> Project {
        laptop(&self.url, &self.token)
    }

    pub fn getting(&self, path: &str) -> RequestBuilder {
        CLIENT
            .get(format!("{}{path}", self.url))
            .bearer_auth(&self.token)
    }

    pub fn posting(&self, path: &str, body: &Value) -> RequestBuilder {
        CLIENT
            .post(format!("{}{path}", self.url))
            .bearer_auth(&self.token)
            .json(body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        done(self.getting(path))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        done(self.posting(path, &body))
    }

    /// Starts a workflow, and returns the gate that it reaches.
    #[track_caller]
    pub fn gate_of(&self, workflow: &str) -> Value {
        let run = self.post("/runs", json!({"workflow": workflow}));
        self.run_when(text(&run["run_id"]), |run| !run["gate"].is_null())["gate"].take()
    }

    #[track_caller]
    pub fn run_when(&self, id: &str, done: impl Fn(&Value) -> bool) -> Value {
        eventually("the run to move", || {
            Some(self.get(&format!("/runs/{id}"))).filter(&done)
        })
    }

    /// The list at `path`, once it is `count` long.
    #[track_caller]
    pub fn listed(&self, path: &str, count: usize) -> Vec<Value> {
        eventually(path, || {
            self.get(path)
                .as_array()
                .filter(|list| list.len() == count)
                .cloned()
        })
    }

    pub fn events(&self, path: &str, last: Option<&str>) -> Events {
        let request = last.iter().fold(self.getting(path), |request, id| {
            request.header("Last-Event-ID", *id)
        });
        let response = RUNTIME.block_on(async { request.send().await }).unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Events(SseByteStream::new(response.bytes_stream()).boxed())
    }
}

impl Iterator for Events {
    /// Its name, id and data.
    type Item = (String, String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let event = RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, self.0.next()).await });
        let Sse {
            event, id, data, ..
        } = event.expect("the stream stayed open and silent")?.unwrap();
        Some((
            event.unwrap(),
            id.unwrap_or_default(),
            serde_json::from_str(&data.unwrap()).unwrap(),
        ))
    }
}

#[track_caller]
pub fn done(request: RequestBuilder) -> Value {
    let (status, body) = send(request).unwrap();
    assert_eq!(status, 200, "{body}");
    body
}

/// Returns the message.
#[track_caller]
pub fn refused(request: RequestBuilder, status: u16, code: &str) -> String {
    let (given, body) = send(request).unwrap();
    assert_eq!(
        (given, body["error"]["code"].as_str()),
        (status, Some(code)),
        "{body}"
    );
    assert!(!text(&body["error"]["hint"]).is_empty());
    text(&body["error"]["message"]).into()
}

pub fn to_gate(gate: &Value, verb: &str) -> String {
    format!("/gates/{}/{verb}", text(&gate["gate_id"]))
}

pub fn to_run(of: &Value, verb: &str) -> String {
    format!("/runs/{}/{verb}", text(&of["run_id"]))
}
