//! What is sent, and what is never sent.

use serde_json::{Value, json};

use super::fake::{RECORDED, Server};
use crate::conformance::{self, NetworkRig, Rig};
use crate::support::{Project, Terminal, eventually, gate_id, run_id, text};

impl Rig for Server {
    fn project(&self) -> &Project {
        &self.project
    }

    fn start(&self) -> String {
        self.add("hitl")
    }

    fn misfit(&self) -> Option<&str> {
        Some(r#"{"decisions": []}"#)
    }

    /// The graph is told and goes on, so the outcome is what it was told of each call.
    fn assert_rejected(&self, _: &serde_json::Value) {
        let resumed = self.sent().pop().unwrap()["command"]["resume"].take();
        let no = json!({"type": "reject", "message": "needs tests"});
        assert_eq!(
            resumed.as_object().unwrap().values().collect::<Vec<_>>(),
            [&json!({"decisions": [no, no]})]
        );
    }
}

impl NetworkRig for Server {
    const ANSWER_REQUEST: &str = "multitask_strategy";

    fn url(&self) -> &str {
        &self.fake.url
    }

    fn project_at(&self, url: &str) -> Project {
        super::project(url, "")
    }
}

#[test]
fn a_fake_langgraph_conforms_through_outages() {
    conformance::check_outages(&Server::new());
}

#[test]
fn a_fake_langgraph_conforms_with_a_long_list() {
    conformance::check_a_long_list(&Server::new());
}

#[test]
fn a_fake_langgraph_conforms() {
    conformance::check(&Server::new());
}

#[test]
fn trap_1_a_repeated_answer_does_not_reach_the_nodes_next_question() {
    let server = Server::new();
    let thread = server.add("again");
    let first = server.gate(&thread);
    let short = &thread[..8];
    let run = server.project.json(&["answer", short, "--value", "1"]);
    assert_eq!(run["gate"]["title"], first["title"]);
    server
        .project
        .refused("STALE_GATE", &["answer", gate_id(&first), "--value", "1"]);
    for prefix in [short, &thread] {
        server
            .project
            .refused("NOT_FOUND", &["answer", prefix, "--value", "1"]);
    }
    assert_eq!(server.sent().len(), 1);
    assert_eq!(server.sent()[0]["multitask_strategy"], "reject");
    assert_eq!(
        server.project.json(&["gate", &gate_id(&run)[..44]])["gate_id"],
        gate_id(&run)
    );
}

#[test]
fn trap_1_holds_where_the_next_question_has_the_same_interrupt_id_and_words() {
    let server = Server::new();
    let thread = server.add_edited("again", |stages| {
        stages[1]["state"] = stages[0]["state"].clone();
        stages[1]["thread"]["interrupts"] = stages[0]["thread"]["interrupts"].clone();
        stages[1]["state"]["tasks"][0]["result"] = json!({});
        stages[1]["state"]["next"] = json!([]);
    });
    let first = server.gate(&thread);
    let second = server
        .project
        .json(&["answer", gate_id(&first), "--value", "1"]);
    assert_ne!(gate_id(&second), gate_id(&first));
    server
        .project
        .refused("STALE_GATE", &["answer", gate_id(&first), "--value", "1"]);
    assert_eq!(server.sent().len(), 1);
}

#[test]
fn trap_1_a_repeat_does_not_pass_the_next_breakpoint() {
    let server = Server::new();
    let first = server.gate(&server.add("plain"));
    assert_eq!(first["title"], "Continue to deploy?");
    server.project.refused(
        "INVALID_ANSWER",
        &["answer", gate_id(&first), "--value", "1"],
    );
    server
        .project
        .refused("NOT_OFFERED", &["reject", gate_id(&first)]);
    assert_eq!(
        server.project.json(&["approve", gate_id(&first)])["gate"]["step"],
        "announce"
    );
    server
        .project
        .refused("STALE_GATE", &["approve", gate_id(&first)]);
    let [sent] = server.sent().try_into().unwrap();
    assert_eq!(
        (sent.get("input"), sent.get("command")),
        (Some(&Value::Null), None)
    );
    assert_eq!(
        sent["interrupt_before"],
        json!(["deploy", "announce"]),
        "the later breakpoints still hold"
    );
}

#[test]
fn trap_2_a_decision_that_would_stick_is_never_sent() {
    let server = Server::new();
    let gate = server.gate(&server.add("hitl"));
    let approve = json!({"type": "approve"});
    let edit = |name: &str| json!({"type": "edit", "edited_action": {"name": name, "args": {}}});
    for decisions in [
        json!([approve]),
        json!([approve, approve, approve]),
        json!([approve, edit("drop_table")]),
        json!([edit("drop_table"), approve]),
        json!([{"type": "respond"}, approve]),
        json!([{"type": "approve", "edited_action": {}}, approve]),
    ] {
        let value = json!({"decisions": decisions}).to_string();
        let error = server.project.refused(
            "INVALID_ANSWER",
            &["answer", gate_id(&gate), "--value", &value],
        );
        assert!(
            text(&error["hint"]).contains("drop_table takes approve or reject"),
            "{error}"
        );
    }
    assert!(server.sent().is_empty());
}

#[test]
fn trap_2_a_stuck_decision_needs_attention_and_retry_reopens_the_gate() {
    let server = Server::new();
    let thread = server.add_from("hitl_stuck", 1);
    server.add("hitl");
    let stuck = server.gate(&thread);
    let attention = server.project.json(&["runs", "--attention"]);
    assert_eq!(
        (attention.as_array().unwrap().len(), run_id(&attention[0])),
        (1, thread.as_str())
    );
    server
        .project
        .refused("NOT_OFFERED", &["approve", gate_id(&stuck)]);
    let run = server.project.json(&["retry", &thread]);
    assert_eq!(
        (
            &run["attention"],
            &run["gate"]["actions"]["answer"]["offered"]
        ),
        (&Value::Null, &json!(true))
    );
    assert_ne!(gate_id(&run), gate_id(&stuck));
    let copy = (
        format!("POST /threads/{thread}/state"),
        json!({"values": null, "as_node": "__copy__"}),
    );
    assert!(server.world().requests.contains(&copy));
    assert_eq!(server.sent()[0].get("input"), Some(&Value::Null));
    server.project.refused("NOT_OFFERED", &["retry", &thread]);
}

#[test]
fn trap_6_the_context_goes_with_the_answer() {
    let server = Server::new();
    let gate = server.gate(&server.add("ask_text"));
    server
        .project
        .json(&["answer", gate_id(&gate), "--value", "true"]);
    let sent = &server.sent()[0];
    assert_eq!(sent["context"], json!({"region": "eu"}));
    assert_eq!(
        sent["assistant_id"],
        RECORDED["ask_text"][0]["thread"]["metadata"]["assistant_id"]
    );
    assert_eq!(
        sent.get("config"),
        None,
        "the server refuses a stored config beside a context"
    );
}

#[test]
fn trap_8_a_cancelled_thread_says_so_and_names_its_open_calls() {
    let server = Server::new();
    let thread = server.add("hitl");
    let run = server
        .project
        .json(&["cancel", &thread, "-m", "wrong table"]);
    assert_eq!(run["status"], "cancelled");
    let notes = [
        "Cancelled by alice: \"wrong table\"",
        "Tool calls left with no result: send_email and drop_table.",
    ];
    assert_eq!(run["notes"], json!(notes));
    assert!(server.project.run(&["runs"]).stdout.contains("cancelled"));
    server.project.refused("NOT_OFFERED", &["cancel", &thread]);
}

#[test]
fn a_run_at_work_is_stopped_before_its_thread_is_ended() {
    let server = Server::new();
    let thread = server.add_from("run_cancelled", 1);
    assert_eq!(
        server.project.json(&["cancel", &thread])["status"],
        "cancelled"
    );
    let world = server.world();
    let writes = world
        .requests
        .iter()
        .filter(|(line, _)| !line.starts_with("GET"));
    let last_parts: Vec<_> = writes
        .map(|(line, _)| line.rsplit('/').next().unwrap())
        .collect();
    assert_eq!(last_parts, ["cancel", thread.as_str(), "state"]);
}

#[test]
fn trap_9_rejecting_calls_lets_the_run_go_on_and_becomes_the_critique() {
    let server = Server::new();
    let thread = server.add("hitl");
    let gate = server.gate(&thread);
    assert!(gate["notes"].to_string().contains("does not end the run"));
    assert_eq!(
        server
            .project
            .json(&["reject", gate_id(&gate), "-m", "not today"])["status"],
        "completed"
    );
    let reject = json!({"type": "reject", "message": "not today"});
    assert_eq!(server.resumed(), json!({"decisions": [reject, reject]}));
    let child = server.project.json(&["rerun", &thread]);
    assert_eq!(
        (text(&child["critique"]), text(&child["parent_job_id"])),
        ("not today", thread.as_str())
    );
    let input = &server.sent()[1]["input"];
    assert_eq!(input["topic"], "x");
    assert!(text(&input["messages"][0]["content"]).ends_with("said: not today"));
}

#[test]
fn trap_10_due_times_policy_and_artifacts_are_not_imitated() {
    let server = Server::new();
    let gate = server.gate(&server.add("ask_text"));
    assert_eq!(
        (&gate["due"], &gate["policy"], &gate["artifacts"]),
        (&Value::Null, &Value::Null, &json!([]))
    );
    assert_eq!(
        gate["actions"]["extend"],
        json!({"offered": false, "why": "LangGraph has no due times"})
    );
    server
        .project
        .refused("NOT_OFFERED", &["extend", gate_id(&gate), "--by", "1h"]);
    server
        .project
        .refused("NOT_OFFERED", &["artifact", "anything"]);
}

#[test]
fn each_tool_call_has_its_own_decisions_and_its_arguments_to_edit() {
    let server = Server::new();
    let gate = server.gate(&server.add("hitl"));
    let calls = &gate["answer_schema"]["properties"]["decisions"]["prefixItems"];
    let words = |call: &Value| -> Value {
        call["oneOf"]
            .as_array()
            .unwrap()
            .iter()
            .map(|choice| choice["properties"]["type"]["const"].clone())
            .collect()
    };
    assert_eq!(
        (text(&calls[0]["title"]), words(&calls[0])),
        (
            "send_email",
            json!(["approve", "edit", "reject", "respond"])
        )
    );
    assert_eq!(
        (text(&calls[1]["title"]), words(&calls[1])),
        ("drop_table", json!(["approve", "reject"]))
    );
    let edited = &calls[0]["oneOf"][1]["properties"]["edited_action"]["properties"];
    assert_eq!(edited["args"]["default"], json!({"to": "ops@example.com"}));
    assert_eq!(
        gate["inputs"]["action_requests"][1],
        json!({"name": "drop_table", "args": {"name": "staging"}})
    );
}

#[test]
fn an_edit_must_fit_the_tools_own_schema_too() {
    let server = Server::new();
    let gates = super::gates_of(&server.project, &server.add("hitl_per_call"));
    let email = gates
        .iter()
        .find(|gate| gate["title"] == "Run send_email?")
        .unwrap();
    let edit = |args: Value| json!({"type": "edit", "edited_action": {"name": "send_email", "args": args}});
    server.project.refused(
        "INVALID_ANSWER",
        &[
            "answer",
            gate_id(email),
            "--value",
            &edit(json!({"to": 7})).to_string(),
        ],
    );
    server.project.json(&[
        "answer",
        gate_id(email),
        "--value",
        &edit(json!({"to": "me"})).to_string(),
    ]);
    assert_eq!(server.resumed(), edit(json!({"to": "me"})));
}

#[test]
fn the_agent_inbox_gets_its_answers_in_its_own_shape() {
    let server = Server::new();
    let request =
        &RECORDED["inbox_list"][0]["state"]["interrupts"][0]["value"][0]["action_request"];
    let accept = json!([{"type": "accept", "args": request}]);
    let (whole, short) = (accept.to_string(), r#"[{"type": "accept"}]"#);
    for (command, expected) in [
        (vec!["approve"], &accept),
        (vec!["answer", "--value", short], &accept),
        (vec!["answer", "--value", &whole], &accept),
        (vec!["reject"], &json!([{"type": "ignore", "args": null}])),
    ] {
        let gate = server.gate(&server.add("inbox_list"));
        server
            .project
            .json(&[&command[..], &[gate_id(&gate)]].concat());
        assert_eq!(server.resumed(), *expected);
    }
}

#[test]
fn a_bare_interrupt_takes_any_value_exactly_but_never_none() {
    let server = Server::new();
    for value in ["null", "false", "{}", "[]", "9007199254740993"] {
        let gate = server.gate(&server.add("ask_text"));
        server
            .project
            .refused("INVALID_ANSWER", &["approve", gate_id(&gate)]);
        server
            .project
            .json(&["answer", gate_id(&gate), "--value", value]);
        assert_eq!(server.resumed().to_string(), value);
    }
}

#[test]
fn answering_one_of_two_gates_leaves_the_other_its_id_but_not_its_revision() {
    let server = Server::new();
    let thread = server.add("parallel");
    let before = super::gates_of(&server.project, &thread);
    server.world().advance(&thread);
    let left = server.gate(&thread);
    let shown = before
        .iter()
        .find(|gate| gate["gate_id"] == left["gate_id"])
        .unwrap();
    server.project.refused(
        "STALE_GATE",
        &[
            "answer",
            gate_id(shown),
            "--value",
            "1",
            "--seen",
            text(&shown["revision"]),
        ],
    );
    assert_eq!(before.len(), 2);
}

#[test]
fn an_answer_with_no_clear_reply_is_looked_for_and_never_resent() {
    let server = Server::new();
    let gate = server.gate(&server.add("hitl"));
    server.world().run_reply = Some((409, false));
    server
        .project
        .refused("STALE_GATE", &["approve", gate_id(&gate)]);
    server.world().run_reply = Some((502, false));
    server
        .project
        .refused("UNCONFIRMED", &["approve", gate_id(&gate)]);
    server.world().run_reply = Some((502, true));
    assert_eq!(
        server.project.json(&["approve", gate_id(&gate)])["status"],
        "completed"
    );
    assert_eq!(server.sent().len(), 3);
}

#[test]
fn an_answer_that_no_worker_takes_does_not_hang_the_command() {
    let server = Server::new();
    let thread = server.add_edited("answer_cancelled", |stages| {
        stages[1]["runs"][0]["created_at"] = "2020-01-01T00:00:00Z".into();
    });
    let run = server
        .project
        .json(&["answer", gate_id(&server.gate(&thread)), "--value", "1"]);
    assert!(
        text(&run["attention"]["detail"]).starts_with("No worker"),
        "{run}"
    );
}

#[test]
fn the_console_decides_each_call_by_itself() {
    let server = Server::new();
    server.add("hitl");
    let mut terminal = Terminal::open(&server.project, &[], 120, 40);
    let calls = &server.project.json(&["gates"])[0]["tool_calls"];
    assert_eq!(
        calls[1],
        json!({"tool": "drop_table", "input": {"name": "staging"}, "cwd": null})
    );
    terminal.shows("││   name  staging");
    terminal.press("a");
    terminal.shows("drop_table*");
    // Right picks Approve for the first call; Tab and two more pick Reject for the second.
    terminal.press("\x1b[C\t\x1b[C\x1b[C");
    terminal.shows("Why");
    eventually("the answer", || {
        terminal.press("\r");
        server.sent().pop()
    });
    assert_eq!(
        server.resumed(),
        json!({"decisions": [{"type": "approve"}, {"type": "reject"}]})
    );
}

#[test]
fn an_answer_that_turns_every_call_down_is_on_record_as_a_rejection() {
    let server = Server::new();
    for (first, on_record) in [("reject", json!("reject")), ("approve", json!(null))] {
        let thread = server.add("hitl");
        let gate = server.gate(&thread);
        assert_eq!(gate["verdicts"][1]["at"], "/decisions/1/type");
        let value = json!({"decisions": [{"type": first}, {"type": "reject"}]}).to_string();
        server
            .project
            .json(&["answer", gate_id(&gate), "--value", &value]);
        let trace = server.project.json(&["trace", &thread]);
        let decision = trace
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["kind"] == "decision")
            .unwrap();
        assert_eq!(decision["data"]["decision"], on_record);
    }
}

#[test]
fn a_busy_thread_is_stale_in_the_javascript_servers_words_too() {
    let server = Server::new();
    let gate = server.gate(&server.add("ask_text"));
    server.world().run_reply = Some((422, false));
    server
        .project
        .refused("STALE_GATE", &["answer", gate_id(&gate), "--value", "true"]);
}

#[test]
fn a_runs_durability_and_metadata_go_with_the_answer_but_not_the_servers_own_keys() {
    let server = Server::new();
    let thread = server.add_edited("ask_text", |stages| {
        let run = &mut stages[0]["runs"][0];
        (run["kwargs"]["durability"], run["metadata"]["ticket"]) = ("sync".into(), 7.into());
    });
    server
        .project
        .json(&["answer", gate_id(&server.gate(&thread)), "--value", "true"]);
    let sent = &server.sent()[0];
    assert_eq!(sent["durability"], "sync");
    assert_eq!(
        Vec::from_iter(sent["metadata"].as_object().unwrap().keys()),
        ["ticket", "holdpoint"]
    );
}
