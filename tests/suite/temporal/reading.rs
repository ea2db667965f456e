//! What is listed and shown.

use serde_json::{Value, json};

use super::fake::{RECORDED, Server, edit_memo, info};
use super::{DRAFT, texts};
use crate::support::{Terminal, gate_id, run_id, text};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// A workflow task that no worker has taken.
pub fn unclaimed() -> Value {
    let mut task = RECORDED["no_worker"]["describe"]["pendingWorkflowTask"].clone();
    task["scheduledTime"] = LONG_AGO.into();
    task
}

#[test]
fn lists_are_read_to_the_end_and_an_empty_one_is_empty() {
    let server = Server::new();
    assert_eq!(server.project.json(&["gates"]), json!([]));
    let rejected = server.add("rejected");
    for _ in 0..9 {
        server.add("waiting");
    }
    assert_eq!(server.project.json(&["gates"]).as_array().unwrap().len(), 9);
    assert_eq!(server.project.json(&["runs"]).as_array().unwrap().len(), 10);
    assert_eq!(
        server.project.json(&["runs", "--status", "rejected"])[0]["run_id"],
        rejected
    );
}

#[test]
fn trap_8_a_terminated_runs_gate_is_not_waiting() {
    let server = Server::new();
    let run = server.add("terminated");
    assert_eq!(server.project.json(&["gates"]), json!([]));
    let shown = server.project.json(&["show", &run]);
    assert_eq!(
        (text(&shown["status"]), &shown["gate"]),
        ("cancelled", &Value::Null)
    );
    let gate = format!("{run}:review#1");
    assert_eq!(server.project.json(&["gate", &gate])["status"], "cancelled");
    server.project.refused("STALE_GATE", &["reject", &gate]);
}

#[test]
fn a_stuck_run_needs_attention_and_a_retrying_activity_is_noted() {
    let server = Server::new();
    let stuck = server.add("stuck");
    let retrying = server.add_edited("retrying", |run| super::fake::retrying(run, 2));
    server.add("waiting");

    let [run] = server
        .project
        .json(&["runs", "--attention"])
        .as_array()
        .unwrap()
        .clone()
        .try_into()
        .unwrap();
    assert_eq!(run_id(&run), stuck);
    assert_eq!(
        run["attention"]["detail"],
        "Its workflow task keeps failing: 'a bug in workflow code'"
    );
    assert!(
        text(&server.project.json(&["show", &retrying])["notes"][0])
            .ends_with("after: bank unavailable")
    );
}

#[test]
fn trap_11_a_dead_worker_that_is_still_listed_does_not_count() {
    let server = Server::new();
    let run = server.add_edited("no_worker", |run| {
        info(run)["startTime"] = LONG_AGO.into();
        run["describe"]["pendingWorkflowTask"] = unclaimed();
    });
    server.world().last_poll = Some(LONG_AGO.into());
    let listed = &server.project.json(&["runs", "--attention"])[0];
    assert_eq!(run_id(listed), run);
    assert_eq!(
        listed["attention"]["detail"],
        "No worker has picked it up; start one for task queue nobody."
    );
}

#[test]
fn trap_14_a_batch_sent_twice_is_shown_once_and_a_new_attempt_is_marked() {
    let server = Server::new();
    let run = server.add_edited("half_signed", |run| {
        let events = run["events"].as_array_mut().unwrap();
        let signal = events
            .iter()
            .position(|event| text(&event["eventType"]).ends_with("SIGNALED"))
            .unwrap();
        let next_id = events[signal + 1]["eventId"].take();
        events[signal + 1] = events[signal].clone();
        events[signal + 1]["eventId"] = next_id;
    });
    assert_eq!(texts(&server.project.json(&["transcript", &run])), DRAFT);
    assert_eq!(
        server
            .project
            .run(&["--json", "transcript", &run, "--follow"])
            .stdout
            .lines()
            .count(),
        DRAFT.len()
    );
}

#[test]
fn an_artifact_is_the_one_that_was_shown_even_after_its_gate_has_moved_on() {
    let server = Server::new();
    let artifact = server.gate(&server.add("half_signed"))["artifacts"][0].take();
    edit_memo(&mut server.world().runs[0], |memo| {
        memo["gates"][0]["artifacts"][0]["text"] = "other".into()
    });
    assert_eq!(
        server
            .project
            .run(&["artifact", text(&artifact["ref"])])
            .stdout,
        "2 changes reviewed"
    );
    server.project.refused(
        "NOT_FOUND",
        &["artifact", &format!("{}0", text(&artifact["ref"]))],
    );
}

#[test]
fn the_trace_has_every_event_and_names_who_voted() {
    let server = Server::new();
    let run = server.add("half_signed");
    let trace = server
        .project
        .json(&["trace", &run])
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(
        server.project.json(&["show", &run])["trace_count"],
        trace.len()
    );
    let of = |kind: &str| trace.iter().find(|entry| entry["kind"] == kind).unwrap();
    assert_eq!(
        [&of("decision")["by"], &of("decision")["text"]],
        ["bo", "approved: \"diff is small\""]
    );
    assert_eq!(
        [
            &of("step_finished")["step"],
            &of("step_finished")["data"]["output"]
        ],
        ["draft_notes", "2 changes reviewed"]
    );
    assert_eq!(
        server
            .project
            .json(&["trace", &run, "--start", "5", "--limit", "2"]),
        json!(trace[5..7])
    );
}

#[test]
fn a_memo_that_breaks_the_convention_costs_only_its_own_gate() {
    let server = Server::new();
    for broken in [
        json!(7),
        json!({"v": 2, "gates": []}),
        json!({"v": 1, "gates": [{"id": []}]}),
    ] {
        let gate =
            server.gate(&server.add_edited("waiting", |run| edit_memo(run, |memo| *memo = broken)));
        server
            .project
            .refused("NOT_OFFERED", &["reject", gate_id(&gate)]);
    }
}

#[test]
fn a_wrong_setup_names_its_remedy() {
    let server = Server::new();
    server
        .with(",worker_wait=soon")
        .refused("INVALID_CONFIG", &["gates"]);
    server.world().failing = Some((200, json!({"nextPageToken": "again"})));
    server.project.refused("UNREACHABLE", &["gates"]);
}

#[test]
fn the_console_sees_a_new_gate_and_a_vote_that_changes_no_count() {
    let server = Server::new();
    server.add_edited("half_signed", |run| {
        edit_memo(run, |memo| memo["gates"][0]["votes"] = json!([]))
    });
    let terminal = Terminal::open(&server.project, &[], 140, 30);
    terminal.shows("0/2");
    server.add("waiting");
    terminal.shows("Ship it?");
    let vote = json!([{"by": "bo", "decision": "approve"}]);
    edit_memo(&mut server.world().runs[0], |memo| {
        memo["gates"][0]["votes"] = vote
    });
    terminal.shows("1/2");
}
