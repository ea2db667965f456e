use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use reqwest::{RequestBuilder, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Caller, Team, done, laptop, refused, serve, to_gate, to_run};
use crate::support::net::{CLIENT, Fake, send};
use crate::support::{eventually, gate_id, run_id};

const TIMED: &str = "steps: [{id: review, gate: approval, timeout: 1d}]";

fn keyed(caller: &Caller, key: &str, path: &str, body: Value) -> RequestBuilder {
    caller.posting(path, &body).header("Idempotency-Key", key)
}

fn recorded(team: &Team, kind: &str) -> usize {
    team.alice()
        .get("/audit")
        .as_array()
        .unwrap()
        .iter()
        .filter(|line| line["kind"] == kind)
        .count()
}

#[test]
fn a_repeated_write_applies_once_even_after_a_crash() {
    let mut team = Team::new();
    team.host.write("workflows/timed.yaml", TIMED);
    let alice = team.alice();
    let [gate, other] = [(); 2].map(|()| alice.gate_of("timed"));
    let writes = [
        ("/runs".into(), json!({"workflow": "timed"})),
        ("/asks".into(), json!({"title": "Apply?"})),
        (to_gate(&gate, "extend"), json!({"by": "1h"})),
        (to_gate(&gate, "answer"), json!({})),
        (to_run(&gate, "rerun"), json!({})),
        (to_run(&other, "cancel"), json!({})),
    ];
    let write_all = || {
        writes
            .clone()
            .map(|(path, body)| done(keyed(&alice, &path, &path, body))["run_id"].take())
    };
    let (first, audit) = (write_all(), alice.get("/audit"));
    team.stop(Signal::KILL);
    team.restart();
    assert_eq!((write_all(), alice.get("/audit")), (first, audit));
}

#[test]
fn a_key_belongs_to_one_request_of_one_token_and_a_refusal_does_not_use_it() {
    let team = Team::new();
    let (alice, bob) = (team.alice(), team.member("bob", "start"));
    let [gate, other] = [(); 2].map(|()| alice.gate_of("review"));
    refused(
        keyed(&alice, "k", &to_gate(&gate, "answer"), json!({"value": 1})),
        422,
        "INVALID_ANSWER",
    );
    done(keyed(&alice, "k", &to_gate(&gate, "answer"), json!({})));
    assert!(
        refused(
            keyed(&alice, "k", &to_gate(&other, "answer"), json!({})),
            422,
            "INVALID_PARAMS"
        )
        .contains("different")
    );
    refused(
        keyed(&alice, "", &to_gate(&other, "answer"), json!({})),
        422,
        "INVALID_PARAMS",
    );
    assert_eq!(recorded(&team, "decision"), 1);
    assert_eq!(
        done(keyed(&bob, "k", "/runs", json!({"workflow": "review"})))["started_by"],
        "bob"
    );
}

#[test]
fn repeats_that_race_to_two_servers_apply_once() {
    let team = Team::new();
    let (_second, url) = serve(&team.host, &["--listen", "0"]);
    let callers = [
        team.alice(),
        Caller {
            url,
            ..team.alice()
        },
    ];
    let ids: Vec<_> = std::thread::scope(|scope| {
        let start = |caller| {
            scope.spawn(move || done(keyed(caller, "k", "/runs", json!({"workflow": "review"}))))
        };
        let racing: Vec<_> = callers.iter().cycle().take(8).map(start).collect();
        racing
            .into_iter()
            .map(|thread| thread.join().unwrap()["run_id"].take())
            .collect()
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(recorded(&team, "run_started"), 1);
}

#[test]
fn the_source_resends_a_write_whose_reply_was_lost() {
    let team = Team::new();
    team.host.write("workflows/timed.yaml", TIMED);
    let gate = team.alice().gate_of("timed");
    let (url, posts) = (team.url.clone(), Arc::new(AtomicUsize::new(0)));
    let counted = posts.clone();
    let proxy = Fake::serve(
        axum::Router::new().fallback(move |request: Request| async move {
            let (head, body) = request.into_parts();
            let lose = head.method == "POST" && counted.fetch_add(1, Ordering::SeqCst) < 2;
            let onward = CLIENT
                .request(head.method, format!("{url}{}", head.uri))
                .headers(head.headers);
            let reply = onward
                .body(axum::body::to_bytes(body, usize::MAX).await.unwrap())
                .send()
                .await
                .unwrap();
            if lose {
                (StatusCode::BAD_GATEWAY, "lost".into())
            } else {
                (reply.status(), reply.text().await.unwrap())
            }
        }),
    );
    laptop(&proxy.url, &team.alice).json(&["extend", gate_id(&gate), "--by", "1h"]);
    assert_eq!(
        (posts.load(Ordering::SeqCst), recorded(&team, "extended")),
        (3, 1)
    );
}

#[test]
fn after_sigkill_under_load_every_acknowledged_decision_is_there_and_a_retry_adds_none() {
    let mut team = Team::new();
    team.host.write("workflows/timed.yaml", TIMED);
    let alice = team.alice();
    (0..48).for_each(|_| drop(alice.post("/runs?detach=true", json!({"workflow": "timed"}))));
    let gates = alice.listed("/gates", 48);
    let requests = |gate: &Value| {
        [("extend", json!({"by": "1h"})), ("answer", json!({}))]
            .map(|(verb, body)| keyed(&alice, &to_gate(gate, verb), &to_gate(gate, verb), body))
    };

    let acknowledged = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for share in gates.chunks(6) {
            scope.spawn(|| {
                for gate in share.iter() {
                    if requests(gate)
                        .into_iter()
                        .all(|request| send(request).is_ok_and(|(status, _)| status == 200))
                    {
                        acknowledged.lock().unwrap().push(gate);
                    }
                }
            });
        }
        eventually("some decisions", || {
            (acknowledged.lock().unwrap().len() >= 8).then_some(())
        });
        team.stop(Signal::KILL);
    });
    team.restart();
    for gate in acknowledged.into_inner().unwrap() {
        assert_eq!(
            alice.get(&format!("/runs/{}", run_id(gate)))["status"],
            "completed"
        );
    }

    gates
        .iter()
        .flat_map(requests)
        .for_each(|request| drop(done(request)));
    assert_eq!(
        (recorded(&team, "extended"), recorded(&team, "decision")),
        (48, 48)
    );
}
