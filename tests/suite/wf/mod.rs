//! wf as a source, on a fake: wf has no release to install.

mod fake;
mod traps;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tempfile::TempDir;

use self::fake::World;
use crate::conformance::{self, NetworkRig, Rig};
use crate::support::net::Fake;
use crate::support::{Project, Terminal, eventually, gate_id, run_id};

const ANA: &str = r#"{"approver": "ana"}"#;

pub struct Server {
    world: Arc<Mutex<World>>,
    fake: Fake,
    /// It reaches the server with no options.
    plain: Project,
    store: TempDir,
}

impl Server {
    pub fn new() -> Self {
        let (world, store) = (Arc::<Mutex<World>>::default(), tempfile::tempdir().unwrap());
        world.lock().unwrap().store = store.path().into();
        let fake = Fake::serve(fake::routes(Arc::clone(&world)));
        Self {
            plain: Project::new().with_flags(&["--source", &format!("wf={}", fake.url)]),
            world,
            fake,
            store,
        }
    }

    pub fn url(&self) -> &str {
        &self.fake.url
    }

    /// Returns the run's id.
    pub fn start(&self, deployment: &str) -> String {
        run_id(
            &self
                .world()
                .start(deployment, &json!({"service": "billing"})),
        )
        .into()
    }

    /// The ids of a new run and of its gate.
    fn waiting(&self, deployment: &str) -> (String, String) {
        let run = self.start(deployment);
        (
            run.clone(),
            gate_id(&self.plain.json(&["show", &run])).into(),
        )
    }

    fn with(&self, options: &str) -> Project {
        Project::new().with_flags(&["--source", &format!("wf={},{options}", self.url())])
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn answers(&self, run: &str) -> Value {
        self.world().run(run).unwrap().answers.clone().into()
    }
}

struct WithStore(Server, Project);

impl Rig for WithStore {
    fn project(&self) -> &Project {
        &self.1
    }

    fn start(&self) -> String {
        self.0.start("release")
    }

    fn answer(&self) -> Option<&str> {
        Some(ANA)
    }

    fn misfit(&self) -> Option<&str> {
        Some(r#"{"approver": 7}"#)
    }

    fn rejection(&self) -> Option<&str> {
        Some(ANA)
    }

    fn offers(&self, verb: &str) -> bool {
        verb != "cancel"
    }
}

impl NetworkRig for WithStore {
    const ANSWER_REQUEST: &str = "runs.resume";
    const NEEDS_RETRY_AFTER_A_LOST_ANSWER: bool = true;

    fn url(&self) -> &str {
        self.0.url()
    }

    fn project_at(&self, url: &str) -> Project {
        Project::new().with_flags(&["--source", &format!("wf={url}")])
    }
}

impl WithStore {
    fn new() -> Self {
        let server = Server::new();
        let project = server.with(&format!("store={}", server.store.path().display()));
        Self(server, project)
    }
}

#[test]
fn it_conforms_through_outages() {
    conformance::check_outages(&WithStore::new());
}

#[test]
fn it_conforms_with_a_long_list() {
    conformance::check_a_long_list(&WithStore::new());
}

#[test]
fn it_conforms() {
    conformance::check(&WithStore::new());
}

#[test]
fn the_address_may_name_the_route_and_a_wrong_route_is_not_an_empty_inbox() {
    let server = Server::new();
    assert_eq!(server.plain.json(&["sources"])[0]["version"], "0.0.1");
    let at = |path| Project::new().with_flags(&["--source", &format!("wf={}{path}", server.url())]);
    assert_eq!(at("/rpc").json(&["gates"]), json!([]));
    at("/wrong").refused("UNREACHABLE", &["show", "run_1"]);
}

#[test]
fn the_console_builds_its_form_from_the_gates_schema() {
    let server = Server::new();
    let run = server.start("release");
    let mut terminal = Terminal::open(&server.plain, &[], 120, 30);
    terminal.shows("Answering sends the outcome approved");
    terminal.press("a");
    terminal.shows("approver");
    terminal.press("ana\r");
    eventually("the answer", || {
        (server.answers(&run) == json!([["approved", {"approver": "ana"}]])).then_some(())
    });
}
