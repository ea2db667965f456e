//! Temporal's limits: ten lists a second for a whole namespace, and the size of a reply.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::Body;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use serde_json::json;

use super::fake::{Server, info, retrying};
use super::ordinary::{MAPPINGS, Real, configured};
use crate::conformance::Rig;
use crate::support::net::{CLIENT, Fake};
use crate::support::{Terminal, eventually, gate_id};
use crate::swarmkit::assert_says;

#[test]
#[ignore = "starts a real Temporal server; run scripts/test-engines"]
fn real_ten_idle_consoles_stay_under_the_limit_and_ask_no_query() {
    let real = Real::new(|server| format!("url = '{}'", server.0.url));
    let _worker = real.server.python("plain.py", &[]);
    let runs = [(); 3].map(|()| real.waiting(&real.start()));
    let calls = Arc::new(Mutex::new(Vec::new()));
    let (log, upstream) = (calls.clone(), real.server.0.url.clone());
    let relay = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let reply = CLIENT
            .request(method, format!("{upstream}{uri}"))
            .headers(headers)
            .body(body)
            .send()
            .await
            .unwrap();
        if ["/workflows", "/workflow-count"]
            .iter()
            .any(|list| uri.path().ends_with(list))
            || uri.path().contains("/query/")
        {
            log.lock().unwrap().push((
                uri.path().contains("/query/"),
                reply.status().as_u16(),
                Instant::now(),
            ));
        }
        Response::<reqwest::Body>::from(reply).map(Body::new)
    };
    let relay = Fake::serve(axum::Router::new().fallback(relay));
    let project = configured(&format!("url = '{}'\n{MAPPINGS}", relay.url));
    let consoles = [(); 10].map(|()| Terminal::open(&project, &[], 120, 30));
    consoles
        .iter()
        .for_each(|console| console.shows("Inbox 3 "));

    // Ten consoles that start together may be told to wait. That must die down.
    let quiet = eventually(
        "100 lists with no refusal and no query, at half the limit",
        || {
            let calls = calls.lock().unwrap();
            let last = calls.last_chunk::<100>()?;
            assert!(
                consoles
                    .iter()
                    .all(|console| console.screen().contents().contains("prod ok"))
            );
            last.iter()
                .all(|(is_query, status, _)| !is_query && *status == 200)
                .then(|| last[99].2 - last[0].2)
                .filter(|took| took.as_secs() >= 20)
        },
    );
    println!("{:.1} lists a second", 99.0 / quiet.as_secs_f64());

    real.project.json(&["approve", gate_id(&runs[0])]);
    consoles
        .iter()
        .for_each(|console| console.shows("Inbox 2 "));
}

#[test]
fn a_busy_server_is_waited_for_and_never_called_down() {
    let server = Server::new();
    server.add("waiting");
    let console = Terminal::open(&server.project, &[], 140, 30);
    console.shows("temporal ok");
    server.world().failing = Some((
        429,
        json!({"code": 8, "message": "namespace rate limit exceeded"}),
    ));
    let listing = server.project.spawn(&["gates"]);
    eventually("several refusals", || {
        (server.world().refused_reads >= 6).then_some(())
    });
    let screen = console.screen().contents();
    assert!(
        screen.contains("temporal ok") && screen.contains("Ship it?"),
        "{screen}"
    );
    server.world().failing = None;
    assert!(listing.finish().stdout.contains("Ship it?"));
}

#[test]
fn a_page_that_is_too_large_is_halved() {
    let server = Server::new();
    (0..6).for_each(|_| drop(server.add("waiting")));
    server.world().oversized_above = Some(300);
    assert_eq!(server.project.json(&["gates"]).as_array().unwrap().len(), 6);
    assert_eq!(server.world().page_sizes, [1_000, 500, 250, 250]);
}

#[test]
fn without_the_search_attribute_runs_and_attention_still_show() {
    let server = Server::new();
    let stuck = server.add("stuck");
    server.world().is_unregistered = true;
    assert_eq!(server.project.json(&["gates"]), json!([]));
    assert_eq!(
        server.project.json(&["runs", "--attention"])[0]["run_id"],
        stuck
    );
    assert_says(
        &server.project.json(&["sources"])[0]["warning"],
        "search-attribute create",
    );
}

#[test]
fn an_id_in_the_attribute_with_no_memo_is_no_gate() {
    let server = Server::new();
    let run = server.add_edited("waiting", |run| info(run)["memo"] = json!({}));
    assert_eq!(server.project.json(&["gates"]), json!([]));
    assert_eq!(server.project.json(&["show", &run])["status"], "running");
}

#[test]
fn an_activity_needs_attention_only_past_a_few_attempts() {
    let server = Server::new();
    let on_attempt = |attempt: u32| server.add_edited("retrying", |run| retrying(run, attempt));
    let [_, failing] = [4, 5].map(on_attempt);
    let listed = server.project.json(&["runs", "--attention"]);
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["run_id"]),
        (1, &json!(failing))
    );
}
