//! What holds of any outside source that misbehaves beside good ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use futures_util::stream;
use serde_json::json;

use super::{Faked, assert_says};
use crate::support::net::Fake;
use crate::support::{Project, gate_id, text};

const KINDS: [&str; 2] = ["swarmkit", "wf"];
const SECRET: &str = "s3cret-of-the-bad-source";

/// `gates` must print the good source's gate, name the bad source with `cause`, and exit 1.
#[track_caller]
fn beside_a_good_one(url: &str, options: &str, cause: &str) {
    let good = Faked::new();
    let (_, gate) = good.release();
    for kind in KINDS {
        let bad = format!("{kind}={url},name=flaky,token_env=OTHER_KEY{options}");
        let project = good
            .alice
            .with_flags(&["--source", &bad])
            .with_env("OTHER_KEY", SECRET);
        let ran = project.run(&["--json", "gates"]);
        assert_eq!((ran.status, gate_id(&ran.json()[0])), (1, gate.as_str()));
        assert!(
            ran.stderr.contains("flaky") && ran.stderr.contains(cause),
            "{kind}: {}",
            ran.stderr
        );
        assert!(
            !ran.stderr.contains(SECRET) && !ran.stderr.contains('\x1b'),
            "{}",
            ran.stderr
        );

        // The silent source might hold a gate with the same prefix.
        assert_eq!(project.run(&["approve", &gate[..6]]).status, 1);
        assert_eq!(good.world().count("POST /review"), 0);
        assert_eq!(gate_id(&project.json(&["gate", &gate])), gate);
    }
}

#[test]
fn a_source_that_is_down() {
    // Bound and not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    beside_a_good_one(
        &format!("http://{}", socket.local_addr().unwrap()),
        "",
        "cannot reach",
    );
}

#[test]
fn a_source_that_never_answers() {
    let slow = Fake::serve(Router::new().fallback(std::future::pending::<()>));
    beside_a_good_one(&slow.url, ",timeout=1s", "did not answer in time");
}

#[test]
fn a_source_that_refuses_and_repeats_the_token() {
    let refuse = async |headers: HeaderMap| {
        (
            StatusCode::UNAUTHORIZED,
            format!("\x1b[2J{:?}", headers["authorization"]),
        )
    };
    beside_a_good_one(&Fake::serve(Router::new().fallback(refuse)).url, "", "401");
}

#[test]
fn a_source_whose_reply_never_ends() {
    let megabyte = || Ok::<_, std::io::Error>(Bytes::from(vec![b' '; 1 << 20]));
    let endless = Fake::serve(
        Router::new().fallback(async move || Body::from_stream(stream::repeat_with(megabyte))),
    );
    beside_a_good_one(&endless.url, "", "larger than 64.0 MiB");
}

#[test]
fn a_source_that_sends_nonsense() {
    for nonsense in [
        "<html>".into(),
        "{}".into(),
        r#"[{"id": 7}]"#.into(),
        "[".repeat(100_000),
    ] {
        let body: String = nonsense;
        beside_a_good_one(
            &Fake::serve(Router::new().fallback(async move || body.clone())).url,
            "",
            "reply",
        );
    }
}

#[test]
fn a_redirect_is_not_followed_so_the_token_stays() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&visits);
    let other = Fake::serve(
        Router::new().fallback(async move || counted.fetch_add(1, Ordering::SeqCst).to_string()),
    );
    let target = other.url.clone();
    let moved = Fake::serve(Router::new().fallback(async move || Redirect::temporary(&target)));
    beside_a_good_one(&moved.url, "", "follows no redirect");
    assert_eq!(visits.load(Ordering::SeqCst), 0);
}

#[test]
fn an_unset_token_is_named_before_anything_is_sent() {
    let server = Faked::new();
    assert_says(
        &server
            .alice
            .with_env("SWARMKIT_KEY", " ")
            .refused("NOT_ALLOWED", &["gates"]),
        "$SWARMKIT_KEY",
    );
    assert!(server.world().requests.is_empty());
}

#[test]
fn several_sources_make_one_inbox_and_each_gets_its_own_answers() {
    let (project, first, second) = (
        Project::new().with_env("KEY", "test-alice"),
        Faked::new(),
        Faked::new(),
    );
    let wf = crate::wf::Server::new();
    let local = project.start("steps: [{id: review, gate: approval}]");
    // The fakes number their jobs alike.
    let (note, _) = (first.launch("note", "one"), second.launch("note", "two"));
    wf.start("release");
    project.json(&[
        "sources",
        "add",
        "first",
        &format!("swarmkit={},token_env=KEY", first.url),
    ]);
    project.json(&[
        "sources",
        "add",
        "second",
        &format!("swarmkit={},token_env=KEY", second.url),
    ]);
    project.json(&["sources", "add", "flows", &format!("wf={}", wf.url())]);
    let waiting = || {
        let gates = project.json(&["gates"]);
        let mut names: Vec<_> = gates
            .as_array()
            .unwrap()
            .iter()
            .map(|gate| text(&gate["source"]).to_owned())
            .collect();
        names.sort();
        json!(names)
    };
    assert_eq!(waiting(), json!(["first", "flows", "local", "second"]));

    let twin = format!("{note}:writer");
    assert_says(
        &project.refused("NOT_FOUND", &["approve", &twin]),
        "ambiguous",
    );
    project.json(&["--source", "second", "approve", &twin]);
    project.json(&["approve", gate_id(&local)]);
    assert_eq!(waiting(), json!(["first", "flows"]));
}
