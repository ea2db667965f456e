//! `holdpoint mcp`.

use serde_json::{Value, json};

use super::client::Client;
use super::{TRIAGE, with_script};
use crate::support::net::Fake;
use crate::support::{Project, eventually, gate_id, run_id};

fn start(project: &Project, workflow: &str) -> (Client, Value) {
    project.write("flow.yaml", workflow);
    let mut client = Client::start(project, "helpful");
    let run = client.call("start_run", json!({"file": "flow.yaml"}));
    (client, run)
}

fn gate_of(kind: &str, fields: &str) -> String {
    format!(
        "name: one\nsteps: [{{id: ask, gate: {kind}, {fields}}}]\noutput: '{{{{ steps.ask }}}}'"
    )
}

#[test]
fn it_offers_eight_tools_and_ends_with_its_client() {
    let project = Project::new();
    let mut client = Client::start(&project, "helpful");
    assert_eq!(
        client.tool_names(),
        [
            "start_run",
            "answer_gate",
            "list_runs",
            "inspect_run",
            "read_trace",
            "ask_person",
            "list_workflows",
            "cancel_run"
        ]
    );
    assert_eq!(
        client.request("tools/call", json!({"name": "approve"}))["error"]["code"],
        -32602
    );
    assert!(
        client
            .refused("INVALID_PARAMS", "start_run", json!({"flie": "a"}))
            .contains("`flie`")
    );
    client.refused(
        "INVALID_PARAMS",
        "read_trace",
        json!({"run_id": "a", "limit": -1}),
    );
    client.refused("NOT_FOUND", "inspect_run", json!({"run_id": "nothing"}));
    assert_eq!(client.leave(), 0);
    assert_eq!(project.run(&["mcp"]).status, 0);
}

#[test]
fn an_assistant_answers_its_own_agent_gate_and_profiles_stay_out() {
    let project = with_script(r#"{"submit_answer": {"risk": "low"}}"#);
    let (mut client, run) = start(&project, TRIAGE);
    assert!(run.to_string().len() < 600, "{run}");
    assert_eq!(
        [
            &run["gate"]["inputs"]["report"],
            &run["gate"]["you_can_answer"]
        ],
        [&json!("the disk is full"), &json!(true)]
    );
    let shown = &project.json(&["runs", "--filter", "assistant:helpful"])[0];
    assert_eq!(
        [&shown["started_by"], &shown["agent"]],
        [&json!("alice"), &json!(null)]
    );

    let gate = gate_id(&run);
    for wrong in [
        json!({"gate_id": gate}),
        json!({"gate_id": gate, "answer": {"risk": "none"}}),
        json!({"gate_id": gate, "answer": {"risk": "low"}, "reject": "no"}),
    ] {
        client.refused("INVALID_ANSWER", "answer_gate", wrong);
    }
    let answer = json!({"gate_id": gate, "answer": {"risk": "high"}});
    assert_eq!(
        client.call("answer_gate", answer.clone())["output"]["risk"],
        "high"
    );
    client.refused("STALE_GATE", "answer_gate", answer);
    let vote = &project.json(&["gate", gate])["resolutions"][0];
    assert_eq!([&vote["by"], &vote["actor"]], ["alice", "assistant"]);
}

#[test]
fn an_input_gate_takes_any_json_exactly_or_a_rejection() {
    let project = Project::new();
    for answer in [
        "null",
        "false",
        r#"{"z":1.50,"a":123456789012345678901234567890}"#,
    ] {
        let (mut client, run) = start(&project, &gate_of("input", "title: x"));
        let answer: Value = serde_json::from_str(answer).unwrap();
        let done = client.call(
            "answer_gate",
            json!({"gate_id": gate_id(&run), "answer": answer}),
        );
        assert_eq!(
            (&done["status"], done["output"].to_string()),
            (&json!("completed"), answer.to_string())
        );
    }
    let (mut client, run) = start(&project, &gate_of("input", "title: x"));
    assert_eq!(
        client.call(
            "answer_gate",
            json!({"gate_id": gate_id(&run), "reject": "unsure"})
        )["status"],
        "rejected"
    );
    assert_eq!(
        project.json(&["gate", gate_id(&run)])["resolutions"][0]["comment"],
        "unsure"
    );
}

#[test]
fn the_answer_argument_names_every_json_type() {
    let listed = Client::start(&Project::new(), "helpful").request("tools/list", json!({}));
    let schema = &listed["result"]["tools"][1]["inputSchema"];
    assert_eq!(schema["required"], json!(["gate_id"]));
    let branches = schema["properties"]["answer"]["anyOf"].as_array().unwrap();
    let types: Vec<_> = branches.iter().map(|branch| &branch["type"]).collect();
    assert_eq!(
        types,
        ["object", "array", "string", "number", "boolean", "null"]
    );
}

#[test]
fn json_sent_as_a_string_is_parsed_only_if_the_string_does_not_fit() {
    let project = Project::new();
    for (fields, sent, kept) in [
        ("answer: {type: object}", r#"{"a": [1]}"#, json!({"a": [1]})),
        ("answer: {type: boolean}", "false", json!(false)),
        ("answer: {type: [string, number]}", "12", json!("12")),
        ("title: no schema", "false", json!("false")),
    ] {
        let (mut client, run) = start(&project, &gate_of("input", fields));
        let answer = json!({"gate_id": gate_id(&run), "answer": sent});
        assert_eq!(client.call("answer_gate", answer)["output"], kept);
    }
    let (mut client, run) = start(&project, TRIAGE);
    for (sent, fault) in [(r#"{"risk": "none"}"#, "risk: must be"), ("low", "object")] {
        let answer = json!({"gate_id": gate_id(&run), "answer": sent});
        let message = client.refused("INVALID_ANSWER", "answer_gate", answer);
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn approvals_timers_and_policies_are_for_people_and_the_person_is_the_author() {
    let project = Project::new();
    project.write("holdpoint.toml", "[roles]\nops = ['alice', 'bob']");
    let policy = "policy: {roles: [ops], exclude_author: true}";
    for (kind, fields) in [
        ("approval", "title: x"),
        ("timer", "for: 1h"),
        ("input", policy),
        ("agent", policy),
    ] {
        let (mut client, run) = start(&project, &gate_of(kind, fields));
        let gate = gate_id(&run);
        assert_eq!(run["gate"]["you_can_answer"], false);
        for vote in [
            json!({"gate_id": gate}),
            json!({"gate_id": gate, "answer": true}),
            json!({"gate_id": gate, "reject": true}),
        ] {
            client.refused("NOT_ALLOWED", "answer_gate", vote);
        }
        if fields == policy {
            project.refused("NOT_ALLOWED", &["approve", gate]);
        }
        project.by("bob").json(&["approve", gate, "--detach"]);
        let wait = json!({"run_id": run_id(&run), "wait_seconds": 45});
        assert_eq!(client.call("inspect_run", wait)["status"], "completed");
    }
}

#[test]
fn a_wait_that_times_out_still_shows_what_the_gate_asks() {
    let project = Project::new();
    let (mut client, run) = start(&project, &gate_of("approval", "with: {version: 7}"));
    let wait = json!({"run_id": run_id(&run), "wait_seconds": 1});
    let seen = client.call("inspect_run", wait);
    assert_eq!(seen["gate"]["inputs"], json!({"version": 7}));
}

#[test]
fn files_outside_the_project_are_refused_through_links_too() {
    let project = Project::new();
    for file in [
        "../outside.yaml",
        "../project-2/flow.yaml",
        "flows/inside.yaml",
    ] {
        project.write(file, gate_of("input", "title: x"));
    }
    for (target, link) in [
        ("../outside.yaml", "link.yaml"),
        ("..", "up"),
        ("flows/inside.yaml", "near.yaml"),
    ] {
        std::os::unix::fs::symlink(target, project.path(link)).unwrap();
    }
    let mut client = Client::start(&project, "helpful");
    let absolute = project.path("../outside.yaml").display().to_string();
    for file in [
        "../outside.yaml",
        &absolute,
        "link.yaml",
        "up/outside.yaml",
        "../project-2/flow.yaml",
        "../none.yaml",
    ] {
        client.refused("NOT_ALLOWED", "start_run", json!({"file": file}));
    }
    client.refused("NOT_FOUND", "start_run", json!({"file": "none.yaml"}));
    assert_eq!(client.call("list_runs", json!({}))["runs"], json!([]));
    assert_eq!(
        client.call("start_run", json!({"file": "near.yaml"}))["status"],
        "waiting"
    );
}

#[test]
fn read_only_reads_and_changes_nothing() {
    let project = Project::new();
    let run = project.start(&gate_of("input", "title: x"));
    let mut client = Client::start(&project.with_flags(&["--read-only"]), "helpful");
    assert_eq!(
        client.tool_names(),
        ["list_runs", "inspect_run", "read_trace", "list_workflows"]
    );
    assert!(client.instructions.contains("only read") && !client.instructions.contains("answer"));
    client.refused("NOT_ALLOWED", "ask_person", json!({"title": "May I?"}));
    client.refused("NOT_ALLOWED", "cancel_run", json!({"run_id": run_id(&run)}));
    client.refused("NOT_ALLOWED", "start_run", json!({"file": "flow.yaml"}));
    client.refused(
        "NOT_ALLOWED",
        "answer_gate",
        json!({"gate_id": gate_id(&run), "answer": 1}),
    );
    assert_eq!(
        client.call("list_runs", json!({"status": "waiting"}))["runs"][0]["gate"]["gate_id"],
        gate_id(&run)
    );
}

#[test]
fn the_clock_runs_while_it_serves() {
    let project = Project::new();
    let steps = "[{id: nap, gate: timer, for: 300ms}, {id: after, effect: echo woke > woke}]";
    let (client, _) = start(&project, &format!("name: nap\nsteps: {steps}"));
    eventually("the timer to wake", || {
        (project.read("woke") == "woke\n").then_some(())
    });
    assert_eq!(client.leave(), 0);
}

#[test]
fn large_values_and_long_traces_come_in_bounded_pieces() {
    let project = Project::new();
    project.write("big.txt", "é".repeat(50_000));
    let steps: String = (0..15)
        .map(|n| format!("  - {{id: s{n}, pure: cat big.txt; cat big.txt >&2}}\n"))
        .collect();
    let gate = "  - {id: ask, gate: input, with: {big: '{{ steps.s0 }}'}}";
    let (mut client, run) = start(&project, &format!("name: big\nsteps:\n{steps}{gate}"));
    let run = eventually("the gate", || {
        Some(client.call("inspect_run", json!({"run_id": run_id(&run)})))
            .filter(|run| run["status"] == "waiting")
    });
    assert!(
        run["gate"]["inputs"]["truncated"] == true && run.to_string().len() < 2_000,
        "{run}"
    );
    let whole = client.call("inspect_run", json!({"run_id": run_id(&run), "full": true}));
    assert_eq!(whole["gate"]["inputs"]["big"], project.read("big.txt"));

    let (mut next, mut indexes, mut slices) = (json!(0), Vec::new(), 0);
    while !next.is_null() {
        let mut slice = client.call(
            "read_trace",
            json!({"run_id": run_id(&run), "start": next, "limit": 1_000_000}),
        );
        assert!(slice.to_string().len() < 25 << 10);
        indexes.extend(
            slice["entries"]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| entry["index"].as_u64().unwrap()),
        );
        (next, slices) = (slice["next"].take(), slices + 1);
    }
    assert_eq!((indexes, slices), ((0..32).collect(), 2));
}

#[test]
fn runs_are_listed_a_page_at_a_time() {
    let project = Project::new();
    let runs = [(); 3].map(|()| project.start(&gate_of("input", "title: x")));
    let mut client = Client::start(&project, "helpful");
    let first = client.call("list_runs", json!({"limit": 2}));
    let second = client.call("list_runs", json!({"limit": 2, "after": first["next"]}));
    assert_eq!(
        [run_id(&first["runs"][0]), run_id(&second["runs"][0])],
        [run_id(&runs[2]), run_id(&runs[0])]
    );
    assert_eq!(second["next"], json!(null));
}

#[test]
fn a_clients_name_stays_one_short_line() {
    let project = Project::new();
    project.write("flow.yaml", gate_of("input", "title: x"));
    for (given, kept) in [
        (
            format!("\u{1b}a\n{}", "b".repeat(999)),
            format!("a{}", "b".repeat(59)),
        ),
        (" ".into(), "unnamed".into()),
    ] {
        assert_eq!(
            Client::start(&project, &given).call("start_run", json!({"file": "flow.yaml"}))["assistant"],
            kept
        );
    }
}

#[test]
fn an_engine_that_would_take_it_for_a_person_is_refused() {
    let (project, engine) = (Project::new(), Fake::serve(axum::Router::new()));
    project.write_config(
        "config.toml",
        &format!(
            "[sources.graphs]\nkind = 'langgraph'\nurl = '{}'",
            engine.url
        ),
    );
    for source in ["graphs".into(), format!("swarmkit={}", engine.url)] {
        project.refused("NOT_ALLOWED", &["mcp", "--source", &source]);
    }
    project.refused(
        "INVALID_CONFIG",
        &["mcp", "--source", "local", "--source", "graphs"],
    );
    let run = project
        .with_flags(&["--source", "local"])
        .start(&gate_of("input", "title: x"));
    assert_eq!(
        run_id(&Client::start(&project, "helpful").call("list_runs", json!({}))["runs"][0]),
        run_id(&run)
    );
}
