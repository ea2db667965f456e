//! SwarmKit as a source. What is in `scenarios` runs on a fake, and on the real server too.

mod common;
mod console;
mod fake;
mod faults;
mod scenarios;
mod sources;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use self::fake::World;
use crate::conformance::{self, NetworkRig, Rig};
use crate::support::net::{CLIENT, Fake, RealEngine, send};
use crate::support::{Project, eventually, text};

/// A server, and a project that reaches it as alice.
pub struct Server {
    url: String,
    alice: Project,
}

pub struct Faked {
    server: Server,
    world: Arc<Mutex<World>>,
    _fake: Fake,
}

impl Server {
    fn at(url: &str, options: &str) -> Self {
        let source = format!("swarmkit={url},token_env=SWARMKIT_KEY{options}");
        let alice = Project::new()
            .with_flags(&["--source", &source])
            .with_env("SWARMKIT_KEY", "test-alice");
        Self {
            url: url.into(),
            alice,
        }
    }

    fn user(&self, name: &str) -> Project {
        self.alice.with_env("SWARMKIT_KEY", &format!("test-{name}"))
    }

    fn get(&self, path: &str) -> Value {
        send(
            CLIENT
                .get(format!("{}{path}", self.url))
                .bearer_auth("test-alice"),
        )
        .unwrap()
        .1
    }

    fn post(&self, name: &str, path: &str, body: Value) -> Value {
        send(
            CLIENT
                .post(format!("{}{path}", self.url))
                .bearer_auth(format!("test-{name}"))
                .json(&body),
        )
        .unwrap()
        .1
    }

    fn launch(&self, topology: &str, input: &str) -> String {
        let body = json!({"input": input, "correlation_id": "T-1", "labels": {"team": "pay"}});
        text(&self.post("alice", &format!("/run/{topology}"), body)["job_id"]).into()
    }

    fn job_when(&self, id: &str, status: &str) -> Value {
        eventually(status, || {
            Some(self.get(&format!("/jobs/{id}"))).filter(|job| job["status"] == status)
        })
    }

    /// A run that waits for engineering and security, and its gate's id.
    fn release(&self) -> (String, String) {
        let id = self.launch("release", "ship 4.2");
        self.job_when(&id, "deferred");
        (id.clone(), format!("{id}:drafter"))
    }

    /// A run that waits for an answer, and its gate.
    fn question(&self, about: &str) -> (String, Value) {
        let id = self.launch("question", about);
        let gate = self.alice.run_when(&id, |run| run["status"] == "waiting")["gate"].take();
        (id, gate)
    }

    /// As another client would.
    fn vote(&self, name: &str, gate: &str, role: &str, outcome: &str) {
        self.post(
            name,
            &format!("/review/mpa-{gate}-0-{role}/resolve"),
            json!({"outcome": outcome, "comment": "hm"}),
        );
    }

    fn rows(&self, run: &str) -> Vec<Value> {
        self.alice
            .json(&["gates"])
            .as_array()
            .unwrap()
            .iter()
            .filter(|gate| gate["run_id"] == run)
            .cloned()
            .collect()
    }
}

impl Rig for Server {
    fn project(&self) -> &Project {
        &self.alice
    }

    fn start(&self) -> String {
        self.launch("note", "hello")
    }

    fn misfit(&self) -> Option<&str> {
        Some("7")
    }

    fn offers(&self, verb: &str) -> bool {
        verb != "cancel"
    }
}

impl NetworkRig for Server {
    const ANSWER_REQUEST: &str = "/resolve";

    fn url(&self) -> &str {
        &self.url
    }

    fn project_at(&self, url: &str) -> Project {
        Self::at(url, "").alice
    }
}

impl Faked {
    fn new() -> Self {
        let world = Arc::default();
        let fake = Fake::serve(fake::routes(Arc::clone(&world)));
        Self {
            server: Server::at(&fake.url, ""),
            world,
            _fake: fake,
        }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }
}

impl std::ops::Deref for Faked {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

#[track_caller]
pub fn assert_says(value: &Value, words: &str) {
    assert!(
        value.to_string().contains(words),
        "expected `{words}` in {value}"
    );
}

#[test]
fn a_fake_swarmkit_conforms_through_outages() {
    conformance::check_outages(&Faked::new().server);
}

#[test]
fn a_fake_swarmkit_conforms_with_a_long_list() {
    conformance::check_a_long_list(&Faked::new().server);
}

#[test]
#[ignore = "installs and starts the real SwarmKit"]
fn real_swarmkit_behaves_as_the_fake_does() {
    // Slow enough for a stop to land between two agents.
    let engine = RealEngine::start(
        "swarmkit",
        &[("SWARMKIT_MOCK_LATENCY_MS", "1000")],
        |engine| send(CLIENT.get(format!("{}/health", engine.url))).is_ok(),
    );
    scenarios::all(&Server::at(&engine.url, ""));
    workspace::check(&engine.url, &engine.data.path().join("workspace"));
}
