//! What is sent, and what is made of the reply.

use serde_json::{Value, json};

use super::fake::{RECORDED, Server, decode, edit_memo, encode, info};
use crate::conformance::{self, NetworkRig, Rig};
use crate::support::{Project, gate_id, run_id, text};

const NOW: &str = r#""now""#;

impl Rig for Server {
    fn project(&self) -> &Project {
        &self.project
    }

    fn start(&self) -> String {
        self.add("waiting")
    }

    fn answer(&self) -> Option<&str> {
        Some(NOW)
    }

    fn misfit(&self) -> Option<&str> {
        Some("7")
    }
}

impl NetworkRig for Server {
    const ANSWER_REQUEST: &str = "/update/";
    const TAKES_REPEATS: bool = true;

    fn url(&self) -> &str {
        &self.fake.url
    }

    fn project_at(&self, url: &str) -> Project {
        super::project(url, "")
    }
}

#[test]
fn a_fake_temporal_conforms_through_outages() {
    conformance::check_outages(&Server::new());
}

#[test]
fn a_fake_temporal_conforms_with_a_long_list() {
    conformance::check_a_long_list(&Server::new());
}

#[test]
fn a_fake_temporal_conforms() {
    conformance::check(&Server::new());
}

fn input(run: &mut Value) -> &mut Value {
    &mut run["events"][0]["workflowExecutionStartedEventAttributes"]["input"]["payloads"]
}

#[test]
fn trap_1_payloads_are_read_and_copied_without_loss() {
    let server = Server::new();
    let arguments = json!([{"big": 9_007_199_254_740_993_u64}, []]);
    let payloads = json!([encode(&arguments[0]), encode(&arguments[1])]);
    let run = server.add_edited("waiting", |run| *input(run) = payloads.clone());
    assert_eq!(server.project.json(&["show", &run])["params"], arguments);
    server.project.json(&["rerun", &run]);
    server
        .project
        .refused("INVALID_PARAMS", &["rerun", &run, "--params", "[1]"]);
    server.project.json(&["rerun", &run, "--params", "[1, []]"]);
    let world = server.world();
    assert_eq!(world.writes[0].1["input"]["payloads"], payloads);
    assert_eq!(
        world.writes[1].1["input"]["payloads"],
        json!([encode(&json!(1)), encode(&json!([]))])
    );
}

#[test]
fn trap_2_a_refusal_inside_a_200_is_a_refusal() {
    let server = Server::new();
    let gate = server.gate(&server.add("waiting"));
    for (theirs, ours) in [
        ("stale_gate", "STALE_GATE"),
        ("own_run", "NOT_ALLOWED"),
        ("not_approver", "NOT_ALLOWED"),
        ("already_voted", "ALREADY_VOTED"),
        ("bad_value", "INVALID_ANSWER"),
        ("bad_answer", "INVALID_ANSWER"),
    ] {
        let mut reply = RECORDED["refused"].clone();
        reply["outcome"]["failure"] =
            json!({"message": format!("{theirs}: no"), "stackTrace": "File gates.py"});
        server.world().replies.push_back((200, reply));
        let error = server
            .project
            .refused(ours, &["answer", gate_id(&gate), "--value", NOW]);
        assert_eq!(error["message"], "the workflow refused: no");
    }
    server
        .world()
        .replies
        .push_back((404, RECORDED["closed"].clone()));
    server
        .project
        .refused("STALE_GATE", &["answer", gate_id(&gate), "--value", NOW]);
}

#[test]
fn traps_3_and_4_a_doubtful_vote_is_resent_under_its_own_id_and_no_other_is() {
    let server = Server::new();
    let gate = server.gate(&server.add("waiting"));
    let (admitted, deadline) = (
        (200, RECORDED["admitted"].clone()),
        (504, json!({"code": 4, "message": "deadline"})),
    );
    server.world().replies.extend([
        admitted.clone(),
        deadline,
        admitted.clone(),
        (429, json!({})),
        admitted,
    ]);
    for _ in 0..2 {
        let error = server
            .project
            .refused("UNCONFIRMED", &["answer", gate_id(&gate), "--value", NOW]);
        assert!(text(&error["message"]).contains("no worker"), "{error}");
    }
    assert_eq!(
        server.project.json(&["reject", gate_id(&gate)])["status"],
        "rejected"
    );
    let ids = server.update_ids();
    assert_eq!(
        ids.chunk_by(|a, b| a == b)
            .map(<[_]>::len)
            .collect::<Vec<_>>(),
        [2, 2, 2]
    );
}

#[test]
fn trap_5_an_answer_past_the_due_time_is_not_sent() {
    let server = Server::new();
    let run = server.add_edited("waiting", |run| {
        edit_memo(run, |memo| {
            memo["gates"][0]["due_at"] = "2020-01-01T00:00:00Z".into()
        })
    });
    server.project.refused(
        "STALE_GATE",
        &["answer", gate_id(&server.gate(&run)), "--value", NOW],
    );
    assert!(server.world().writes.is_empty());
    assert!(
        text(&server.project.json(&["runs", "--attention"])[0]["attention"]["detail"])
            .contains("overdue")
    );
}

#[test]
fn trap_6_the_policy_is_shown_and_kept_and_names_are_called_claims() {
    let server = Server::new();
    let gate = server.gate(&server.add("half_signed"));
    assert_eq!(
        (&gate["progress"], &gate["distinct_approvers"]),
        (&json!({"have": 1, "need": 2}), &json!(["bo"]))
    );
    assert_eq!(
        gate["signoffs"],
        json!([{"role": "approvers", "signed_by": ["bo"], "waiting_for": ["cy"]}])
    );
    assert_eq!(gate["resolutions"][0]["comment"], "diff is small");
    assert!(text(&gate["notes"][0]).starts_with("Names are claims"));
    for (name, code) in [
        ("Ana", "NOT_ALLOWED"),
        ("zed", "NOT_ALLOWED"),
        ("BO", "ALREADY_VOTED"),
    ] {
        assert_eq!(
            server.project.by(name).json(&["gate", gate_id(&gate)])["actions"]["answer"]["offered"],
            false
        );
        server
            .project
            .by(name)
            .refused(code, &["approve", gate_id(&gate)]);
    }
    server
        .project
        .by("cy")
        .json(&["approve", gate_id(&gate), "-m", "fine"]);
    let [(_, body)] = server.world().writes.clone().try_into().unwrap();
    let vote = json!({"gate": "review#1", "by": "cy", "decision": "approve", "comment": "fine"});
    assert_eq!(
        decode(&body["request"]["input"]["args"]["payloads"][0]),
        vote
    );
}

#[test]
fn trap_7_a_workflow_id_with_a_slash_is_shown_with_the_reason_it_cannot_be_decided() {
    let server = Server::new();
    let run = server.add_edited("waiting", |run| {
        info(run)["execution"]["workflowId"] = "orders/7".into()
    });
    let gate = server.project.json(&["gate", gate_id(&server.gate(&run))]);
    assert!(text(&gate["actions"]["answer"]["why"]).contains("`/`"));
    assert_eq!(server.project.json(&["show", &run])["status"], "waiting");
    for command in [
        ["reject", gate_id(&gate)],
        ["cancel", &run],
        ["rerun", &run],
    ] {
        server.project.refused("NOT_OFFERED", &command);
    }
}

#[test]
fn trap_9_a_cancel_is_not_taken_for_done() {
    let server = Server::new();
    server
        .project
        .refused("NOT_OFFERED", &["cancel", &server.add("approved")]);
    assert!(server.world().writes.is_empty());
    let run = server.add_edited("waiting", |run| {
        run["describe"]["workflowExtendedInfo"]["cancelRequested"] = true.into();
        run["describe"]["pendingWorkflowTask"] = super::reading::unclaimed();
    });
    server.world().replies.push_back((200, json!({})));
    let after = server.project.json(&["cancel", &run]);
    assert_eq!(
        [&after["status"], &after["attention"]["reason"]],
        ["waiting", "stuck"]
    );
    assert!(text(&after["notes"][0]).contains("asked to cancel"));
    server
        .project
        .refused("NOT_OFFERED", &["answer", gate_id(&after), "--value", NOW]);
}

#[test]
fn trap_10_a_vote_too_large_for_the_memo_is_not_sent() {
    let server = Server::new();
    let gate = server.gate(&server.add("waiting"));
    server.project.refused(
        "TOO_LARGE",
        &["reject", gate_id(&gate), "-m", &"x".repeat(17_000)],
    );
    assert!(server.world().writes.is_empty());
}

#[test]
fn trap_12_a_lagging_list_decides_nothing() {
    let server = Server::new();
    let run = server.add("waiting");
    let runs = server.world().runs.clone();
    server.world().lagging = Some(runs);
    let answer = ["answer", &format!("{run}:review#1"), "--value", NOW];
    assert_eq!(server.project.json(&answer)["status"], "completed");
    assert_eq!(server.gate(&run)["status"], "pending");
    let error = server.project.refused("STALE_GATE", &answer);
    assert_eq!(error["message"], "this gate was already approved by alice");
    assert_eq!(server.world().writes.len(), 1);
}

#[test]
fn trap_13_an_id_names_one_execution_of_a_workflow() {
    let server = Server::new();
    let same = |run: &mut Value| info(run)["execution"]["workflowId"] = "nightly".into();
    let first = server.add_edited("waiting", same);
    server.project.json(&["answer", "nightly", "--value", NOW]);
    let second = server.add_edited("waiting", same);
    server.project.refused(
        "STALE_GATE",
        &["answer", &format!("{first}:review#1"), "--value", NOW],
    );
    let error = server
        .project
        .refused("NOT_FOUND", &["answer", "nightly", "--value", NOW]);
    assert!(text(&error["message"]).contains("ambiguous"));
    server.world().runs.remove(0);
    server.project.refused("NOT_FOUND", &["rerun", &first]);
    assert_eq!(server.project.json(&["show", &second])["status"], "waiting");
}

#[test]
fn neither_a_gates_id_nor_a_prefix_comes_to_name_a_later_gate() {
    let server = Server::new();
    let run = server.add_edited("waiting", |run| {
        edit_memo(run, |memo| memo["gates"][0]["id"] = "review#10".into())
    });
    server.project.refused(
        "STALE_GATE",
        &["answer", &format!("{run}:review#1"), "--value", NOW],
    );
    server
        .project
        .refused("STALE_GATE", &["answer", &run, "--value", NOW]);
    server
        .project
        .refused("NOT_FOUND", &["answer", "job-0", "--value", NOW]);
    assert!(server.world().writes.is_empty());
}

#[test]
fn trap_15_an_encrypted_run_is_listed_and_rerun_but_never_decided_unseen() {
    let server = Server::new();
    // "binary/encrypted", around data that would pass for JSON.
    let encrypted = json!("YmluYXJ5L2VuY3J5cHRlZA==");
    let run = server.add_edited("waiting", |run| {
        info(run)["memo"]["fields"]["holdpoint"]["metadata"]["encoding"] = encrypted.clone();
        input(run)[0]["metadata"]["encoding"] = encrypted.clone();
    });
    let gate = server.gate(&run);
    assert_eq!(gate["title"], "Unreadable gate review#1");
    server
        .project
        .refused("NOT_OFFERED", &["approve", gate_id(&gate)]);
    assert_eq!(server.project.json(&["show", &run])["params"], Value::Null);
    server
        .project
        .refused("INVALID_PARAMS", &["rerun", &run, "--params", "{}"]);
    server.project.json(&["rerun", &run]);
    assert_eq!(
        server.world().writes[0].1["input"]["payloads"][0]["metadata"]["encoding"],
        encrypted
    );
}

#[test]
fn a_rerun_carries_the_rejection_and_starts_once() {
    let server = Server::new();
    let parent = server.add("rejected");
    server.world().replies.push_back((502, json!({})));
    let child = server.project.json(&["rerun", &parent]);
    assert_eq!(
        [&child["critique"], &child["started_by"]],
        ["needs tests", "alice"]
    );
    let writes = server.world().writes.clone();
    assert_eq!(writes[0], writes[1]);
    let grandchild = server.project.json(&["rerun", run_id(&child)]);
    assert!(
        run_id(&grandchild).starts_with("job-0.rerun-3-"),
        "{grandchild}"
    );
}
