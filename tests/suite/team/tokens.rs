use serde_json::{Value, json};

use super::rig::{Caller, Team, done, refused, to_gate, to_run};
use crate::support::net::{CLIENT, send};
use crate::support::{Project, gate_id, run_id, text};

#[test]
fn a_secret_is_shown_once_and_never_stored_or_logged() {
    let mut team = Team::new();
    let second = team
        .host
        .run(&["token", "add", "alice"])
        .stdout
        .trim()
        .to_owned();
    assert!(second != team.alice && second.len() == 67, "{second}");
    let alice = Caller {
        token: second.clone(),
        ..team.alice()
    };
    alice.post(&to_gate(&alice.gate_of("review"), "answer"), json!({}));

    let listed = team.host.json(&["token", "list"]);
    assert_eq!(
        listed[1]["scopes"],
        json!(["read", "decide", "start", "operate"])
    );
    let log = team.stop(rustix::process::Signal::KILL);
    let mut seen = [
        listed.to_string(),
        team.host.run(&["token", "list"]).stdout,
        log.stdout,
        log.stderr,
    ]
    .concat();
    for file in ["store.sqlite", "store.sqlite-wal"] {
        seen += &String::from_utf8_lossy(
            &std::fs::read(team.host.path(".holdpoint").join(file)).unwrap_or_default(),
        );
    }
    assert!(seen.matches(text(&listed[1]["id"])).count() > 2 && !seen.contains(&second[3..]));
}

#[test]
fn every_route_but_health_needs_a_live_token() {
    let team = Team::new();
    let bob = team.member("bob", "read,decide,start,operate");
    assert_eq!(bob.get("/about")["user"], "bob");
    team.host.json(&["token", "revoke", "Bob"]);

    let mut paths = team.alice().get("/openapi.json")["paths"].take();
    paths["/no/such/route"] = json!({"get": {}});
    for (path, methods) in paths.as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let request = || {
                CLIENT.request(
                    method.to_uppercase().parse().unwrap(),
                    format!("{}{path}", team.url),
                )
            };
            if path == "/health" {
                assert_eq!(done(request()), json!({"status": "ok"}));
                continue;
            }
            for request in [
                request(),
                request().bearer_auth("hp_wrong"),
                request().bearer_auth(&bob.token),
            ] {
                refused(request, 401, "NOT_ALLOWED");
            }
        }
    }
}

#[test]
fn the_name_comes_from_the_token_whatever_the_request_claims() {
    let team = Team::new();
    let gate = team.alice().gate_of("review");
    let bob = team.member("bob", "decide");
    let claim = bob.posting(&to_gate(&gate, "answer"), &json!({"by": "dana"}));
    assert!(refused(claim, 422, "INVALID_PARAMS").contains("`by`"));
    refused(
        bob.posting(&to_gate(&gate, "answer?as=dana"), &json!({})),
        422,
        "INVALID_PARAMS",
    );

    bob.laptop()
        .json(&["--as", "dana", "approve", gate_id(&gate)]);
    let decision = bob
        .get("/audit")
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .clone();
    assert_eq!(
        (&decision["by"], &decision["verified"]),
        (&json!("bob"), &json!(true))
    );
    assert_eq!(decision["os_user"], Value::Null);
}

#[test]
fn two_tokens_of_one_person_are_one_approver_and_the_gate_gives_the_verdict() {
    let team = Team::new();
    let policy = "{roles: [engineering], min_distinct_approvers: 2, exclude_author: true}";
    team.host.write(
        "workflows/two.yaml",
        format!("steps: [{{id: review, gate: approval, policy: {policy}}}]"),
    );
    let carol = team.member("carol", "start,decide");
    let gate = carol.gate_of("two");
    let (answer, shown) = (
        to_gate(&gate, "answer"),
        format!("/gates/{}", gate_id(&gate)),
    );

    refused(carol.posting(&answer, &json!({})), 403, "NOT_ALLOWED");
    team.alice().post(&answer, json!({}));
    refused(
        team.member("Alice", "decide").posting(&answer, &json!({})),
        409,
        "ALREADY_VOTED",
    );
    let half = carol.get(&shown);
    assert_eq!(
        (&half["status"], &half["outstanding"]),
        (&json!("pending"), &json!(["1 more approver"]))
    );

    team.member("bob", "decide").post(&answer, json!({}));
    let whole = carol.get(&shown);
    assert_eq!(
        (&whole["status"], &whole["distinct_approvers"]),
        (&json!("approved"), &json!(["alice", "bob"]))
    );
}

#[test]
fn each_scope_offers_exactly_what_it_allows() {
    let team = Team::new();
    team.host.write(
        "workflows/timed.yaml",
        "steps: [{id: review, gate: approval, timeout: 1d}]",
    );
    let cases = [
        ("read", ""),
        ("decide", "answer reject"),
        ("start", "rerun"),
        ("operate", "cancel extend"),
    ];
    for (scope, allowed) in cases {
        let bob = team.member("bob", scope);
        for verb in ["answer", "reject", "extend", "cancel", "rerun"] {
            let gate = team.alice().gate_of("timed");
            let (run, offered) = (
                bob.get(&format!("/runs/{}", run_id(&gate))),
                allowed.contains(verb),
            );
            for offer in [&run["actions"][verb], &run["gate"]["actions"][verb]] {
                assert_eq!(offer["offered"], offered, "{scope} {verb}");
                assert!(offered || text(&offer["why"]).contains("scope"));
            }
            let path = if matches!(verb, "cancel" | "rerun") {
                to_run(&gate, verb)
            } else {
                to_gate(&gate, verb)
            };
            let body = if verb == "extend" {
                json!({"by": "1h"})
            } else {
                json!({})
            };
            assert_eq!(
                send(bob.posting(&path, &body)).unwrap().0,
                if offered { 200 } else { 403 },
                "{scope} {verb}"
            );
        }
        assert_eq!(
            bob.get("/inbox?first=1")["rows"][0]["mine"],
            scope == "decide"
        );
        assert_eq!(
            bob.get("/gates?limit=1")[0]["actions"]["answer"]["offered"],
            scope == "decide"
        );
        for path in ["/runs", "/asks", "/uploads", "/events"]
            .iter()
            .filter(|_| scope != "start")
        {
            refused(bob.posting(path, &json!({})), 403, "NOT_ALLOWED");
        }
    }
}

#[test]
fn an_assistant_starts_runs_and_fills_in_forms_but_cannot_vote() {
    let team = Team::new();
    team.host
        .write("workflows/form.yaml", "steps: [{id: amount, gate: input}]");
    let helper = team.member("alice", "assistant,decide,operate");
    let gate = helper.gate_of("review");
    assert_eq!(
        (&gate["started_by"], &gate["actions"]["answer"]["offered"]),
        (&json!("alice"), &json!(false))
    );
    assert!(gate["assistant"].is_string());
    for path in [
        to_gate(&gate, "answer"),
        to_gate(&gate, "reject"),
        to_run(&gate, "rerun"),
    ] {
        refused(helper.posting(&path, &json!({})), 403, "NOT_ALLOWED");
    }

    let helper = team.member("alice", "assistant");
    let form = helper.gate_of("form");
    helper.post(&to_gate(&form, "answer"), json!({"value": 7}));
    assert_eq!(
        helper.get(&format!("/gates/{}", gate_id(&form)))["resolutions"][0]["actor"],
        "assistant"
    );
}

#[test]
fn saying_that_it_is_an_assistant_only_narrows_a_token() {
    let team = Team::new();
    team.host
        .write("workflows/form.yaml", "steps: [{id: amount, gate: input}]");
    let as_assistant = |who: &Caller, path: &str, body| {
        who.posting(path, &body)
            .header("Holdpoint-Assistant", "my%20helper")
    };
    let (alice, reader) = (team.alice(), team.member("bob", "read"));

    assert_eq!(
        done(as_assistant(&alice, "/runs", json!({"workflow": "review"})))["assistant"],
        "my helper"
    );
    refused(
        as_assistant(
            &alice,
            &to_gate(&alice.gate_of("review"), "answer"),
            json!({}),
        ),
        403,
        "NOT_ALLOWED",
    );
    refused(
        as_assistant(
            &reader,
            &to_gate(&alice.gate_of("form"), "answer"),
            json!({}),
        ),
        403,
        "NOT_ALLOWED",
    );
    refused(
        as_assistant(&reader, "/runs", json!({"workflow": "review"})),
        403,
        "NOT_ALLOWED",
    );
}

#[test]
fn revoking_by_id_leaves_a_persons_other_tokens() {
    let project = Project::new();
    let [first, _] = [(); 2].map(|()| project.json(&["token", "add", "bob"]));
    project.json(&["token", "revoke", &text(&first["id"])[..8]]);
    let listed = project.json(&["token", "list"]);
    assert!(listed[0]["revoked_at"].is_string() && listed[1]["revoked_at"].is_null());

    let error = project.refused("NOT_FOUND", &["token", "revoke", text(&first["token"])]);
    assert!(!error.to_string().contains(text(&first["token"])));
    project.refused("NOT_FOUND", &["token", "revoke", ""]);
    project.refused("NOT_ALLOWED", &["token", "add", "bob\u{1b}[2J"]);
    project.refused("NOT_ALLOWED", &["--read-only", "token", "add", "bob"]);
    project.refused(
        "NOT_OFFERED",
        &["--source", "prod", "token", "revoke", "bob"],
    );
    assert_eq!(
        project
            .run(&["token", "add", "bob", "--scope", "admin"])
            .status,
        2
    );
}
