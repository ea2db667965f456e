//! GitHub Actions, against a fake. No test has met GitHub itself.

mod description;
mod fake;

use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use self::description::Description;
use self::fake::{TOKEN, World, environment};
use crate::conformance::{self, NetworkRig, Rig};
use crate::support::net::Fake;
use crate::support::{Project, Terminal, eventually, gate_id, run_id, text};
use crate::swarmkit::assert_says;

struct Server {
    project: Project,
    world: Arc<Mutex<World>>,
    fake: Fake,
    _log_host: Fake,
}

fn source(url: &str) -> String {
    format!("github={url},repos=Acme/Shop+acme/docs,token_command=echo {TOKEN}")
}

impl Server {
    fn new() -> Self {
        let log = async |headers: HeaderMap| {
            format!(
                "\u{feff}built it; token: {:?}\n",
                headers.get("authorization")
            )
        };
        let log_host = Fake::serve(axum::Router::new().fallback(log));
        let world = Arc::new(Mutex::new(World {
            deployed: vec![1],
            log_host: log_host.url.clone(),
            ..World::default()
        }));
        let fake = fake::serve(world.clone());
        Self {
            project: Project::new().with_flags(&["--source", &source(&fake.url)]),
            world,
            fake,
            _log_host: log_host,
        }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn waiting(&self, commit: u64) -> Value {
        let run = self.world().start("shop", commit);
        self.project.json(&["show", &run])["gate"].take()
    }
}

impl Rig for Server {
    fn project(&self) -> &Project {
        &self.project
    }

    fn start(&self) -> String {
        self.world().start("docs", 3)
    }

    fn misfit(&self) -> Option<&str> {
        Some("true")
    }

    fn assert_rejected(&self, run: &Value) {
        assert_eq!(run["status"], "failed");
    }

    fn offers(&self, verb: &str) -> bool {
        verb != "rerun"
    }
}

impl NetworkRig for Server {
    const ANSWER_REQUEST: &str = "environment_ids";

    fn url(&self) -> &str {
        &self.fake.url
    }

    fn project_at(&self, url: &str) -> Project {
        Project::new().with_flags(&["--source", &source(url)])
    }
}

#[test]
fn github_conforms_on_either_reading_of_its_documents() {
    for other_reading in [false, true] {
        let server = Server::new();
        server.world().other_reading = other_reading;
        conformance::check(&server);
        assert_eq!(server.world().mistakes, [""; 0]);
    }
}

#[test]
fn github_outages_are_told_apart() {
    conformance::check_outages(&Server::new());
}

#[test]
#[ignore = "fetches GitHub's OpenAPI description; run scripts/test-engines"]
fn real_description_fits_every_request_and_reply() {
    let server = Server::new();
    let description = Description::fetch();
    let calls = description.calls();
    server.world().description = Some(description);
    assert_eq!(server.project.json(&["sources"])[0]["user"], "ana");
    conformance::check(&server);
    changes_are_shown(&server);
    a_failed_run_is_read_and_retried(&server);
    let world = server.world();
    assert_eq!(world.mistakes, [""; 0]);
    assert_eq!(Vec::from_iter(world.described_calls.iter().cloned()), calls);
}

#[test]
fn a_gate_shows_what_it_adds_and_what_it_would_undo() {
    changes_are_shown(&Server::new());
}

fn changes_are_shown(server: &Server) {
    let artifact = |gate: &Value, place: usize| {
        server
            .project
            .run(&["artifact", text(&gate["artifacts"][place]["ref"])])
            .stdout
    };
    let gate = server.waiting(3);
    assert_eq!(gate["title"], "Deploy 0000003 to production? (acme/shop)");
    assert_eq!(
        gate["signoffs"][0]["waiting_for"],
        json!(["ana", "team release"])
    );
    assert!(
        artifact(&gate, 0)
            .ends_with("2 commits\n\n0000003  Change 3 (Bo)\n0000002  Change 2 (Bo)\n")
    );
    assert!(artifact(&gate, 1).contains("+++ b/file3.txt\n@@ -0,0 +1 @@\n+line 3\n"));

    // A newer commit is deployed while the gate is on the screen.
    server.world().deployed.push(5);
    server
        .project
        .refused("STALE_GATE", &["approve", gate_id(&gate)]);
    let gate = server.project.json(&["show", run_id(&gate)])["gate"].take();
    assert!(
        server
            .project
            .run(&["gates"])
            .stdout
            .contains("ROLLS BACK 2 commits")
    );
    assert!(artifact(&gate, 0).starts_with(
        "Deployed now, and UNDONE by this deployment: 2 commits\n\n0000005  Change 5"
    ));
}

#[test]
fn a_gate_and_its_warning_outlast_the_calls_that_only_add_to_them() {
    let server = Server::new();
    server.world().deployed.push(5);
    server.waiting(3);
    for (part, status) in [("compare/0000003", 500), ("/jobs", 404)] {
        server.world().instead = Some((part, status, Vec::new()));
        assert_says(&server.project.json(&["gates"]), "ROLLS BACK 2 commits");
    }
}

#[test]
fn a_token_that_cannot_compare_still_reviews_and_is_told() {
    let server = Server::new();
    server.world().instead = Some(("compare", 403, Vec::new()));
    let gate = server.waiting(3);
    assert!(text(&gate["notes"][0]).contains("whether it rolls back, is unknown"));
    assert_eq!(
        server.project.json(&["approve", &gate_id(&gate)[..8]])["status"],
        "completed"
    );
}

#[test]
fn logs_are_fetched_without_the_token_and_a_retry_is_a_new_attempt() {
    a_failed_run_is_read_and_retried(&Server::new());
}

fn a_failed_run_is_read_and_retried(server: &Server) {
    let gate = server.waiting(6);
    server.project.run(&["reject", gate_id(&gate)]);
    assert!(
        server
            .project
            .run(&["logs", run_id(&gate)])
            .stdout
            .starts_with("== build ==\nbuilt it; token: None\n")
    );
    server.project.refused(
        "INVALID_PARAMS",
        &["rerun", run_id(&gate), "--critique", "again"],
    );
    let second = server.project.json(&["retry", run_id(&gate)]);
    assert_eq!(
        [&second["parent_job_id"], &second["status"]],
        [run_id(&gate), "waiting"]
    );

    assert_says(
        &server
            .project
            .refused("NOT_OFFERED", &["rerun", run_id(&gate)]),
        "use its latest attempt",
    );
}

#[test]
fn a_review_never_reaches_an_attempt_that_began_while_it_was_checked() {
    let server = Server::new();
    let gate = server.waiting(3);
    server.world().requests.clear();
    // The second comparison is the one that is made just before writing.
    server.world().then = Some(|world, request| {
        let is_check = request.ends_with("statuses");
        if is_check
            && world
                .requests
                .iter()
                .filter(|(seen, _)| seen == request)
                .count()
                == 2
        {
            world.runs[0].end("cancelled");
            world.runs[0].run_again();
        }
    });
    server
        .project
        .refused("STALE_GATE", &["approve", gate_id(&gate)]);
    assert_eq!(server.world().comments(), [""; 0]);
}

#[test]
fn each_environment_with_reviewers_is_a_gate_of_its_own() {
    let server = Server::new();
    server.waiting(3);
    let (mut timer, mut own) = (environment("canary"), environment("eu"));
    (timer["reviewers"], own["current_user_can_approve"]) = (json!([]), false.into());
    server.world().runs[0].pending.extend([timer, own]);
    let gates = server.project.json(&["gates"]);
    let of = |step: &str| {
        gate_id(
            gates
                .as_array()
                .unwrap()
                .iter()
                .find(|gate| gate["step"] == step)
                .unwrap(),
        )
    };
    assert_eq!(gates.as_array().unwrap().len(), 2);
    server
        .project
        .refused("NOT_ALLOWED", &["approve", of("eu")]);
    server
        .project
        .json(&["approve", of("production"), "--comment", "go"]);
    assert_eq!(
        server.world().runs[0].reviews[0]["environments"][0]["name"],
        "production"
    );

    server.world().runs[0].pending[1]["current_user_can_approve"] = true.into();
    server.world().instead = Some(("POST", 422, Vec::new()));
    server
        .project
        .refused("NOT_ALLOWED", &["approve", of("eu")]);
    assert_eq!(server.world().comments(), ["go"]);
}

#[test]
fn a_second_look_costs_nothing_and_reads_every_page() {
    let server = Server::new();
    (0..120).for_each(|_| drop(server.start()));
    let console = Terminal::open(&server.project, &[], 160, 30);
    console.shows("Inbox 120 ");
    eventually("another look at every run", || {
        let world = server.world();
        let unchanged = world
            .requests
            .iter()
            .filter(|(request, status)| request.ends_with("/jobs") && *status == 304);
        (unchanged.count() >= 240).then_some(())
    });
    let world = server.world();
    let counted = world
        .requests
        .iter()
        .filter(|(request, status)| request.ends_with("pending_deployments") && *status == 200);
    assert_eq!(counted.count(), 120);
}

#[test]
fn nothing_is_sent_while_either_rate_limit_holds() {
    let reset = (jiff::Timestamp::now().as_second() + 600).to_string();
    for (status, headers) in [
        (
            403,
            vec![
                ("x-ratelimit-remaining", "0".into()),
                ("x-ratelimit-reset", reset),
            ],
        ),
        (403, vec![("retry-after", "600".into())]),
        (429, Vec::new()),
    ] {
        let server = Server::new();
        server.world().instead = Some(("compare", status, headers));
        (2..5).for_each(|commit| drop(server.world().start("shop", commit)));
        for gate in server.project.json(&["gates"]).as_array().unwrap() {
            assert_says(&gate["notes"], "rate limit");
        }
        let world = server.world();
        let first = world
            .requests
            .iter()
            .position(|(_, replied)| *replied == status);
        assert_eq!(first, Some(world.requests.len() - 1));
    }
}

#[test]
fn mistakes_in_the_settings_name_their_cause() {
    let server = Server::new();
    let with = |options: &str| {
        Project::new().with_flags(&["--source", &format!("github={},{options}", server.fake.url)])
    };
    for (options, code, cause) in [
        ("token_command=true", "INVALID_CONFIG", "repos=OWNER/A"),
        ("repos=acme/..", "INVALID_CONFIG", "repos=OWNER/A"),
        (
            "repos=acme/gone,token_command=echo test-token",
            "INVALID_CONFIG",
            "acme/gone",
        ),
        (
            "repos=acme/shop,token_env=ghp_mistake",
            "NOT_ALLOWED",
            "in the variable that its settings name",
        ),
        (
            "repos=acme/shop,token_command=exit 3",
            "NOT_ALLOWED",
            "token_command of github failed",
        ),
        (
            "repos=acme/shop,token_command=true",
            "NOT_ALLOWED",
            "did not print one line",
        ),
        (
            "repos=acme/shop,token_command=echo old",
            "NOT_ALLOWED",
            "Bad credentials",
        ),
    ] {
        assert_says(&with(options).refused(code, &["gates"]), cause);
    }
    server.world().instead = Some(("GET", 301, vec![("location", server.fake.url.clone())]));
    assert!(
        server
            .project
            .run(&["gates"])
            .stderr
            .contains("The repository has moved")
    );
}

#[test]
fn sources_that_never_answer_hold_back_no_rows() {
    let server = Server::new();
    server.start();
    let silent = Fake::serve(axum::Router::new().fallback(std::future::pending::<()>));
    let mut project = server.project.with_flags(&[
        "--source",
        &format!("airflow={},token_command=sleep 20", silent.url),
    ]);
    for kind in ["airflow", "temporal", "langgraph"] {
        project = project.with_flags(&["--source", &format!("{kind}={},timeout=1h", silent.url)]);
    }
    let console = Terminal::open(&project, &[], 160, 30);
    console.shows("Inbox 1 ");
    server.start();
    console.shows("Inbox 2 ");
}
