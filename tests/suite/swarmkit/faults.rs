//! States and mishaps that are quick to set up only on the fake.

use serde_json::{Value, json};

use super::fake::error;
use super::{Faked, Server, assert_says};
use crate::support::{gate_id, text};

fn length(list: &Value) -> usize {
    list.as_array().unwrap().len()
}

#[test]
fn listing_asks_for_no_verdicts_and_finds_runs_past_the_newest_hundred() {
    let server = Faked::new();
    for n in 0..330 {
        let mut world = server.world();
        let run = world.start("release", &json!({"input": format!("ship {n}")}));
        for (role, name) in [("engineering", "alice"), ("security", "carol")]
            .into_iter()
            .take(n % 3)
        {
            world.resolve(
                &format!("mpa-{run}:drafter-0-{role}"),
                "approve",
                "".into(),
                name,
            );
        }
    }
    server.world().start("relay", &json!({"input": "go"}));
    server.world().restart();
    assert_eq!(length(&server.alice.json(&["gates"])), 220);
    assert_eq!(server.world().count("GET /gates/"), 0);
    assert!(server.world().requests.len() < 10);
    assert_eq!(
        server.alice.json(&["gates", "--limit", "50"])[49]["title"],
        "ship 147"
    );
    assert_eq!(length(&server.alice.json(&["runs"])), 331);
    assert_eq!(
        length(&server.alice.json(&["runs", "--status", "completed"])),
        110
    );
}

#[test]
fn runs_are_paged_to_the_end() {
    let server = Faked::new();
    let ids: Vec<_> = (0..520)
        .map(|_| server.world().start("note", &json!({"input": "x"})))
        .collect();
    let runs = server.alice.json(&["runs"]);
    assert!(
        runs.as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|run| text(&run["run_id"]))
            .eq(&ids)
    );
}

#[test]
fn a_question_that_timed_out_or_lost_its_server_is_left_out() {
    let server = Faked::new();
    let ((late, gate), (lost, _)) = (server.question("late"), server.question("the lost"));
    let response = json!({"question": gate["title"], "responder": "timeout"});
    server
        .world()
        .log("executor.input_response", Some(&late), "asker", response);
    assert!(server.rows(&late).is_empty());
    server.alice.refused(
        "STALE_GATE",
        &["answer", gate_id(&gate), "--value", r#""north""#],
    );

    server.world().restart();
    assert_eq!(server.alice.json(&["gates"]), json!([]));
    assert_says(&server.alice.json(&["runs", "--attention"]), &lost);
    assert_says(
        &server.alice.json(&["show", &lost])["attention"],
        "restarted",
    );
    assert_eq!(
        Server::at(&server.url, ",workers=true").rows(&lost).len(),
        1
    );
    server.question("the lost");
    assert_eq!(length(&server.alice.json(&["gates"])), 1);
}

#[test]
fn a_gate_decided_by_swarmkits_command_line_needs_attention_until_resumed() {
    let server = Faked::new();
    let run = server.launch("note", "hello");
    for item in server.world().items.values_mut() {
        (item["status"], item["resolved_by"]) = ("approved".into(), "alice".into());
    }
    assert_eq!(server.alice.json(&["gates"]), json!([]));
    assert_eq!(
        server.alice.json(&["runs", "--attention"])[0]["attention"]["reason"],
        "stuck"
    );
    assert_eq!(server.alice.json(&["resume", &run])["status"], "completed");
}

#[test]
fn a_new_draft_is_a_new_gate() {
    let server = Faked::new();
    let (run, gate) = server.release();
    server.world().open(&run, "drafter", 1);
    server.alice.refused("STALE_GATE", &["approve", &gate]);
    assert_says(
        &server.alice.refused("NOT_FOUND", &["approve", &run]),
        "ambiguous",
    );
    server
        .alice
        .json(&["approve", gate_id(&server.rows(&run)[0])]);
    assert_eq!(
        server.world().items[&format!("mpa-{gate}-0-engineering-r1")]["status"],
        "approved"
    );
}

#[test]
fn a_vote_cast_while_holdpoint_was_checking_is_not_overwritten() {
    let server = Faked::new();
    let (_, gate) = server.release();
    let item = format!("mpa-{gate}-0-engineering");
    server.world().hook = Some(Box::new(move |world, request| {
        if request.starts_with("GET /gates/") {
            world.resolve(&item, "changes-requested", "wait".into(), "bob");
        }
        None
    }));
    server.alice.refused("STALE_GATE", &["approve", &gate]);
    assert_eq!(server.world().count("POST /review"), 0);
}

#[test]
fn a_vote_with_no_clear_reply_is_unconfirmed_and_sent_once() {
    for status in [500, 200] {
        let server = Faked::new();
        let (_, gate) = server.release();
        server.world().hook = Some(Box::new(move |_, request| {
            request.starts_with("POST").then(|| error(status, "?"))
        }));
        server.alice.refused("UNCONFIRMED", &["approve", &gate]);
        assert_eq!(server.world().count("POST /review"), 1);
    }
}

#[test]
fn a_vote_stands_when_the_server_fails_just_after_it() {
    let server = Faked::new();
    let (_, gate) = server.release();
    server.world().hook = Some(Box::new(|world, request| {
        (request.starts_with("GET") && world.count("POST /review") > 0).then(|| error(503, "gone"))
    }));
    assert_says(
        &server.alice.json(&["approve", &gate])["notes"],
        "was recorded",
    );
}

#[test]
fn a_full_server_refuses_a_rerun_in_its_own_words() {
    let server = Faked::new();
    let (run, _) = server.release();
    let full = "Max concurrent jobs reached. Try again later.";
    server.world().hook = Some(Box::new(move |_, request| {
        request.starts_with("POST").then(|| error(429, full))
    }));
    assert_says(&server.alice.refused("UNREACHABLE", &["rerun", &run]), full);
}

#[test]
fn a_stop_that_did_not_land_is_said_to_be_only_a_request() {
    let server = Faked::new();
    let (run, _) = server.release();
    server.world().log(
        "run.stopped",
        Some(&run),
        "human",
        json!({"requested_by": "bob"}),
    );
    let run = server.alice.json(&["show", &run]);
    assert_eq!(run["status"], "waiting");
    assert_says(&run["notes"], "only between agents");
}

#[test]
fn an_undefined_role_is_said_to_let_runs_through() {
    let server = Faked::new();
    let run = server.launch("note", "hello");
    server.world().fleet["artifacts"]["funnels"][0]["content"]["approve"]["rules"][0]["roles"] =
        json!(["edtor"]);
    assert_says(
        &server.alice.json(&["sources"])[0]["warning"],
        "undefined role edtor",
    );
    assert_says(
        &server.alice.json(&["show", &run])["notes"],
        "without waiting",
    );
}

#[test]
fn a_gate_whose_funnel_is_gone_is_shown_and_blocked() {
    let server = Faked::new();
    let (_, gate) = server.release();
    let gone = "funnel 'two-keys' is not in this workspace";
    server.world().hook = Some(Box::new(move |_, request| {
        request.starts_with("GET /gates/").then(|| error(409, gone))
    }));
    assert_says(&server.alice.json(&["gate", &gate])["attention"], gone);
    server.alice.refused("BLOCKED", &["approve", &gate]);
}

#[test]
fn an_option_that_is_a_number_reaches_the_agent_as_itself() {
    let server = Faked::new();
    let (_, gate) = server.question("replicas");
    for item in server.world().items.values_mut() {
        (item["options"], item["free_text_allowed"]) = (json!(["1", "3"]), false.into());
    }
    server.alice.refused(
        "INVALID_ANSWER",
        &["answer", gate_id(&gate), "--value", r#""five""#],
    );
    assert_eq!(
        server
            .alice
            .json(&["answer", gate_id(&gate), "--value", r#""1""#])["output"],
        "answer was 1"
    );
}

#[test]
fn permissions_and_other_reviews_are_approvals() {
    let server = Faked::new();
    let run = server.launch("relay", "go");
    server.world().log(
        "executor.approval_requested",
        Some(&run),
        "lead",
        json!({"capability": "rm a/b"}),
    );
    for (id, kind) in [("relay-rm a/b", "permission"), ("5f1c", "other")] {
        let (mut world, reason) = (server.world(), format!("{kind}?"));
        let item = json!({
            "id": id, "kind": kind, "status": "pending", "agent_id": "lead", "reason": reason, "question": "",
            "capability": if kind == "permission" { "rm a/b" } else { "" }, "timestamp": world.now(),
        });
        world.items.insert(id.into(), item);
    }
    let gates = server.alice.json(&["gates"]);
    assert_eq!(
        (text(&gates[0]["run_id"]), text(&gates[1]["title"])),
        (run.as_str(), "other?")
    );
    server
        .alice
        .json(&["--detach", "approve", gate_id(&gates[0])]);
    assert_eq!(
        server.alice.json(&["reject", gate_id(&gates[1])])["status"],
        "rejected"
    );
    assert_eq!(server.world().items["relay-rm a/b"]["status"], "approved");
}

#[test]
fn several_rules_are_spelled_out_and_one_person_may_sign_each_if_no_floor_forbids_it() {
    let server = Faked::new();
    let (_, gate) = server.release();
    let rule = |role, quorum| json!({"scope": "release:sign", "roles": [role], "quorum": quorum});
    let rules = [
        rule("engineering", json!("any")),
        rule("security", json!({"k-of": 1})),
    ];
    server.world().fleet["artifacts"]["funnels"][1]["content"]["approve"] = json!({"rules": rules});
    let bob = server.user("bob");
    let shown = bob.json(&["approve", &gate, "--value", r#"{"role": "security"}"#])["gate"].take();
    assert_says(
        &shown["notes"],
        "engineering for release:sign; 1 person from security for release:sign",
    );
    bob.refused(
        "NOT_ALLOWED",
        &["approve", &gate, "--value", r#"{"role": "security"}"#],
    );
    bob.json(&["approve", &gate]);
    assert!(
        server
            .world()
            .items
            .values()
            .all(|item| item["resolved_by"] == "bob")
    );
}
