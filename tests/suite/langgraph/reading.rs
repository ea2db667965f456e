//! What is listed and shown.

use serde_json::{Value, json};

use super::fake::{RECORDED, Server};
use super::{gates_of, passages, project};
use crate::support::{Terminal, eventually, gate_id, text};

#[test]
fn every_shape_has_a_title_a_step_and_a_kind() {
    let server = Server::new();
    for (recording, title, step, kind) in [
        ("ask_text", "Ship release 1.4?", "ask", "input"),
        ("ask_object", "Refund this order?", "ask", "input"),
        (
            "inbox_list",
            "Send the **outage** notice?",
            "review",
            "approval",
        ),
        (
            "nested",
            "Accept the child's draft?",
            "child/inner",
            "input",
        ),
        ("plain", "Continue to deploy?", "deploy", "approval"),
    ] {
        let gate = server.gate(&server.add(recording));
        assert_eq!(
            [&gate["title"], &gate["step"], &gate["kind"]],
            [title, step, kind]
        );
        assert_eq!(server.project.json(&["gate", gate_id(&gate)]), gate);
    }
}

#[test]
fn trap_3_open_gates_are_found_on_threads_in_error_and_idle() {
    let server = Server::new();
    for (recording, stage, status) in [("ask_typed", 1, "error"), ("answer_cancelled", 2, "idle")] {
        assert_eq!(RECORDED[recording][stage]["thread"]["status"], status);
        let thread = server.add_from(recording, stage);
        assert_eq!(server.gate(&thread)["actions"]["answer"]["offered"], true);
        assert_eq!(
            server.project.json(&["runs", "--status", "waiting"])[0]["run_id"],
            thread
        );
    }
    let failed = server.add("failing");
    assert!(gates_of(&server.project, &failed).is_empty());
    assert!(
        text(&server.project.json(&["runs", "--status", "failed"])[0]["error"])
            .contains("the disk is full")
    );
}

#[test]
fn trap_4_a_cancelled_run_is_not_a_breakpoint() {
    let server = Server::new();
    assert_eq!(
        RECORDED["run_cancelled"][2]["thread"]["status"],
        "interrupted"
    );
    let thread = server.add_from("run_cancelled", 2);
    assert_eq!(server.project.json(&["gates"]), json!([]));
    assert_eq!(
        server.project.json(&["show", &thread])["status"],
        "cancelled"
    );
}

#[test]
fn a_cancelled_run_that_was_put_off_does_not_stay_the_newest() {
    let server = Server::new();
    let thread = server.add_edited("ask_text", |stages| {
        stages.remove(0);
        let runs = stages[0]["runs"].as_array_mut().unwrap();
        let mut put_off = RECORDED["answer_cancelled"][2]["runs"][0].clone();
        put_off["updated_at"] = runs[1]["updated_at"].clone();
        runs.insert(0, put_off);
    });
    assert_eq!(
        server.project.json(&["show", &thread])["status"],
        "completed"
    );
}

#[test]
fn an_idle_console_reads_no_thread_again_and_a_change_costs_only_its_own() {
    let server = Server::new();
    server.add("ask_text");
    let unselected = server.add("ask_object");
    let terminal = Terminal::open(&server.project, &[], 120, 30);
    terminal.shows("Refund this order?");
    let count = |ending: &str| {
        server
            .world()
            .requests
            .iter()
            .filter(|(line, _)| line.ends_with(ending))
            .count()
    };
    let three_polls = || {
        let before = count("/count");
        eventually("three polls", || {
            (count("/count") >= before + 3).then_some(())
        });
    };
    eventually("polls that set nothing off", || {
        let lists = || count("/search") as i64 - count("/count") as i64;
        let before = lists();
        three_polls();
        (lists() == before).then_some(())
    });
    let reads = count(&format!("{unselected}/state"));
    server.add("nested");
    terminal.shows("Accept the child");
    assert_eq!(count(&format!("{unselected}/state")), reads);
}

#[test]
fn a_run_that_comes_and_goes_between_two_reads_is_not_a_breakpoint() {
    let server = Server::new();
    let thread = server.add_edited("ask_text", |stages| {
        stages[0]["state"] = RECORDED["run_cancelled"][1]["state"].clone()
    });
    server.world().advance_after_state = true;
    assert_eq!(
        server.project.json(&["show", &thread])["status"],
        "completed"
    );
}

#[test]
fn trap_5_the_state_is_believed_over_the_threads_interrupts() {
    let server = Server::new();
    let stale = server.add_edited("ask_text", |stages| {
        stages[0]["state"] = RECORDED["ask_object"][0]["state"].clone()
    });
    assert_eq!(server.gate(&stale)["title"], "Refund this order?");
    let busy = server.add_from("answer_cancelled", 1);
    assert!(gates_of(&server.project, &busy).is_empty());
}

#[test]
fn trap_5_an_answered_interrupt_that_an_older_server_keeps_is_left_out() {
    let server = Server::new();
    for result in [json!({"answers": []}), json!({})] {
        let thread = server.add_edited("parallel", |stages| {
            let asked = stages.remove(0)["state"]["tasks"].take();
            for (n, task) in stages[0]["state"]["tasks"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .enumerate()
            {
                if !task["result"].is_null() {
                    (task["interrupts"], task["result"]) =
                        (asked[n]["interrupts"].clone(), result.clone());
                }
            }
        });
        assert_eq!(
            server.gate(&thread)["title"],
            RECORDED["parallel"][1]["state"]["interrupts"][0]["value"]
        );
    }
}

#[test]
fn a_thread_whose_state_cannot_be_read_hides_nothing_and_takes_no_answer() {
    let server = Server::new();
    let broken = server.add_edited("ask_text", |stages| stages[0]["state"] = Value::Null);
    server.add("hitl");
    assert_eq!(server.project.json(&["gates"]).as_array().unwrap().len(), 2);
    let gate = server.gate(&broken);
    assert_eq!(gate["attention"]["reason"], "stuck");
    server
        .project
        .refused("NOT_OFFERED", &["answer", gate_id(&gate), "--value", "1"]);
}

#[test]
fn lists_are_read_to_the_end() {
    let server = Server::new();
    for _ in 0..1_003 {
        server.add("ask_object");
    }
    assert_eq!(
        server.project.json(&["gates"]).as_array().unwrap().len(),
        1_003
    );
}

const REVIEW: [&str; 3] = [
    "text: I will notify ops and clean up.",
    r#"tool_call: send_email {"to": "ops@example.com"}"#,
    r#"tool_call: drop_table {"name": "staging"}"#,
];

/// The chunks printed while following a run that ends at the recorded tool review.
fn followed(server: &Server) -> Vec<Value> {
    let thread = server.add_edited("hitl", |stages| {
        let mut busy = RECORDED["run_cancelled"][1].clone();
        busy["runs"][0]["status"] = "running".into();
        stages.insert(0, busy);
    });
    let ran = server
        .project
        .run(&["--json", "transcript", &thread, "--follow"]);
    assert_eq!(ran.status, 0, "{}", ran.stdout);
    ran.stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn tokens_arrive_one_by_one_and_are_not_repeated_by_the_final_state() {
    let chunks = followed(&Server::new());
    assert_eq!([&chunks[0]["text"], &chunks[1]["text"]], ["I", " will"]);
    assert!(chunks.is_sorted_by(|a, b| a["seq"].as_u64() < b["seq"].as_u64()));
    let joined = chunks.chunk_by(|a, b| a["block"] == b["block"]).map(|block| {
        json!({"kind": block[0]["kind"], "text": block.iter().map(|chunk| text(&chunk["text"])).collect::<String>()})
    });
    assert_eq!(passages(&joined.collect()), REVIEW);
}

#[test]
fn trap_7_a_run_that_streams_no_tokens_still_has_a_transcript() {
    let server = Server::new();
    server.world().stream =
        Some(": heartbeat\r\n\r\nevent: messages\r\ndata: not json\r\n\r\n".into());
    assert_eq!(
        passages(&followed(&server).into()),
        REVIEW.map(|passage| passage.replace("\": \"", "\":\""))
    );
    let nested = server.project.json(&["transcript", &server.add("nested")]);
    assert_eq!(passages(&nested), ["text: Draft from the child graph."]);
}

#[test]
fn trap_9_tool_results_name_their_tool() {
    let server = Server::new();
    let said = passages(
        &server
            .project
            .json(&["transcript", &server.add_from("hitl", 1)]),
    );
    assert!(
        said.contains(&"tool_result: send_email: sent to ops@example.com".to_owned()),
        "{said:?}"
    );
    assert!(
        said.iter()
            .any(|passage| passage.starts_with("tool_result: drop_table: ")),
        "{said:?}"
    );
}

#[test]
fn the_trace_runs_from_the_start_to_the_gate() {
    let server = Server::new();
    let thread = server.add("hitl");
    let trace = server.project.json(&["trace", &thread]);
    let kinds: Vec<_> = trace
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| text(&entry["kind"]))
        .collect();
    assert_eq!(
        kinds,
        [
            "run_started",
            "step_finished",
            "step_finished",
            "gate_opened"
        ]
    );
    assert_eq!(
        server.project.json(&["show", &thread])["trace_count"],
        kinds.len()
    );
    assert_eq!(
        server.project.json(&["trace", &thread, "--start", "3"]),
        json!([trace[3]])
    );
}

#[test]
fn the_token_goes_in_the_header_that_the_deployment_wants() {
    let server = Server::new();
    for (option, header, value) in [
        ("", "x-api-key", "s3cret"),
        (
            ",token_header=Authorization",
            "authorization",
            "Bearer s3cret",
        ),
    ] {
        project(&server.fake.url, &format!(",token_env=KEY{option}"))
            .with_env("KEY", "s3cret")
            .json(&["gates"]);
        assert_eq!(server.world().headers[header], value);
    }
    project(&server.fake.url, ",token_header=a b").refused("INVALID_CONFIG", &["gates"]);
}

#[test]
fn odd_payloads_are_still_gates() {
    let server = Server::new();
    for value in [
        json!(null),
        json!([]),
        json!("\n"),
        json!({"action_requests": [], "review_configs": []}),
        json!({"action_requests": [7], "review_configs": "x"}),
        json!({"type": "tool_approval"}),
        json!([{"action_request": 1, "config": 2}]),
    ] {
        let thread = server.add_edited("ask_text", |stages| {
            stages[0]["state"]["tasks"][0]["interrupts"][0]["value"] = value
        });
        let gate = server.gate(&thread);
        assert_eq!([&gate["title"], &gate["kind"]], ["Answer ask", "input"]);
    }
}
