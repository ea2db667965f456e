//! A real server, a shared store, and copies of one project. The benchmark uses it too.

use std::fs::File;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::support::net::{CLIENT, send};
use crate::support::{Background, Project, eventually, text};
use crate::temporal::server::{RealTemporal, waiting};

/// The folder of whoever starts and decides runs, and then those of the workers.
const COPIES: [&str; 4] = ["project", "w1", "w2", "w3"];

pub struct Team {
    pub server: RealTemporal,
    /// With the source on every command.
    pub me: Project,
    /// The same project, with its own local store.
    pub local: Project,
}

impl Team {
    pub fn new() -> Self {
        let local = Project::new();
        let shared = local.beside("shared").dir();
        std::fs::create_dir(&shared).unwrap();
        Self::sharing(local, shared.to_str().unwrap())
    }

    pub fn sharing(local: Project, shared: &str) -> Self {
        let server = RealTemporal::start();
        // Steps of every worker write to this one folder, which stands for the world outside.
        let world = local.beside("world").dir();
        std::fs::create_dir(&world).unwrap();
        let local = local.with_env("WORLD", world.to_str().unwrap());
        let me = local.with_flags(&[
            "--source",
            &format!("temporal=grpc://{},shared={shared}", server.grpc()),
        ]);
        let team = Self { server, me, local };
        team.write(
            "holdpoint.toml",
            "[roles]\nops = ['bob', 'carol', 'dana']\n",
        );
        team
    }

    /// In every copy of the project.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        for copy in COPIES {
            self.me.beside(copy).write(name, &content);
        }
    }

    pub fn add_examples(&self) {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
        for folder in ["", "scripts"] {
            for file in examples
                .join(folder)
                .read_dir()
                .unwrap()
                .map(Result::unwrap)
            {
                if file.path().is_file() {
                    let name = Path::new(folder).join(file.file_name());
                    self.write(name.to_str().unwrap(), std::fs::read(file.path()).unwrap());
                }
            }
        }
    }

    /// The project of worker 1, 2 or 3.
    pub fn copy(&self, number: usize) -> Project {
        self.me.beside(COPIES[number])
    }

    /// Returns once it is ready. What it prints is in `worker.log`, in its project.
    pub fn worker(&self, number: usize) -> Background {
        start_worker(&self.copy(number))
    }

    pub fn world(&self) -> Project {
        self.me.beside("world")
    }

    pub fn shared(&self) -> PathBuf {
        self.me.beside("shared").dir()
    }

    /// Writes `NAME.yaml` everywhere, and runs it until it stops.
    #[track_caller]
    pub fn start(&self, name: &str, workflow: &str) -> Value {
        let file = format!("{name}.yaml");
        self.write(&file, workflow);
        self.me.json(&["run", &file])
    }

    pub fn restart_server(&mut self) {
        self.server.0.kill();
        self.server
            .0
            .start_again(|engine| waiting(engine).is_some());
    }

    pub fn get(&self, path: &str) -> Value {
        let url = format!("{}/api/v1/namespaces/default/{path}", self.server.0.url);
        send(CLIENT.get(url)).unwrap().1
    }

    /// Each execution that Temporal has, as its workflow id and its run id, oldest first.
    pub fn executions(&self) -> Vec<(String, String)> {
        let rows = self.get("workflows")["executions"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let ids = |row: &Value| {
            (
                text(&row["execution"]["workflowId"]).into(),
                text(&row["execution"]["runId"]).into(),
            )
        };
        rows.iter().rev().map(ids).collect()
    }

    pub fn history(&self, workflow: &str, run: &str) -> Vec<Value> {
        let (mut events, mut token) = (Vec::new(), String::new());
        loop {
            let next =
                percent_encoding::utf8_percent_encode(&token, percent_encoding::NON_ALPHANUMERIC);
            let page = self.get(&format!("workflows/{workflow}/history?noPayloadShorthand&execution.runId={run}&nextPageToken={next}"));
            events.extend(
                page["history"]["events"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .cloned(),
            );
            match page["nextPageToken"].as_str() {
                Some(more) => token = more.into(),
                None => return events,
            }
        }
    }
}

pub fn start_worker(project: &Project) -> Background {
    let log = File::create(project.path("worker.log")).unwrap();
    let worker = project
        .command(&["worker"])
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn();
    let mut worker = Background(Some(worker.unwrap()));
    eventually("the worker to be ready", || {
        let said = project.read("worker.log");
        assert!(
            worker.0.as_mut().unwrap().try_wait().unwrap().is_none(),
            "{said}"
        );
        said.contains("Working in").then_some(())
    });
    worker
}

/// All the text in a history, with its payloads decoded.
pub fn words_in(value: &Value) -> String {
    match value {
        Value::String(text) => format!(
            "{text}\n{}\n",
            String::from_utf8_lossy(&BASE64_STANDARD.decode(text).unwrap_or_default())
        ),
        Value::Array(items) => items.iter().map(words_in).collect(),
        Value::Object(fields) => fields.values().map(words_in).collect(),
        _ => String::new(),
    }
}

/// The run, once it has ended.
#[track_caller]
pub fn ended(project: &Project, id: &str) -> Value {
    project.run_when(id, |run| {
        !matches!(text(&run["status"]), "running" | "waiting")
    })
}

/// The run, once it needs an operator for this reason.
#[track_caller]
pub fn held(project: &Project, id: &str, reason: &str) -> Value {
    project.run_when(id, |run| run["attention"]["reason"] == reason)
}

/// The kind of each entry in the run's trace.
pub fn kinds(project: &Project, id: &str) -> Vec<String> {
    let trace = project.json(&["trace", id]);
    trace
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| text(&entry["kind"]).into())
        .collect()
}
