//! `holdpoint mcp`, as each assistant starts and calls it.

use serde_json::{Value, json};

use super::{Assistant, Scene};
use crate::agents::TRIAGE;
use crate::support::{Project, gate_id};
use crate::team::rig::Team;

/// Settings for `holdpoint mcp` with these flags, whose tools the assistant calls without asking.
fn server(assistant: Assistant, flags: &[&str]) -> Value {
    let mut server = json!({"command": "holdpoint", "args": ([&["mcp"], flags].concat())});
    match assistant {
        Assistant::Codex => server["default_tools_approval_mode"] = "approve".into(),
        Assistant::Gemini => server["trust"] = true.into(),
    }
    server
}

/// Starts the assistant with a model that makes these calls, one after another.
fn play(project: &Project, assistant: Assistant, server: &Value, calls: &[(&str, Value)]) -> Scene {
    let prefix = match assistant {
        Assistant::Codex => "mcp__holdpoint__",
        Assistant::Gemini => "mcp_holdpoint_",
    };
    let named = |(tool, arguments): &(&str, Value)| json!([format!("{prefix}{tool}"), arguments]);
    let calls: Vec<_> = calls.iter().map(named).collect();
    let options = [
        ("MCP", &*json!({"holdpoint": server}).to_string()),
        ("CALLS", &*json!(calls[..1]).to_string()),
        ("THEN", &*json!(calls[1..]).to_string()),
    ];
    Scene::start(project, assistant, "mcp", &options)
}

/// Codex escapes the quotes in a tool's reply.
#[track_caller]
fn assert_told(scene: &Scene, words: &str) {
    let told = scene.told().replace('\\', "");
    assert!(told.contains(words), "the model was not told {words}");
}

fn starts_a_run_and_answers_it(assistant: Assistant) {
    let project = Project::new();
    project.write("triage.yaml", TRIAGE);
    let untyped = "steps: [{id: ship, gate: input}]\noutput: '{{ steps.ship }}'";
    project.write("any.yaml", untyped);
    let store = project.path(".holdpoint").display().to_string();
    let server = server(assistant, &["--store", &store, "--as", "alice"]);
    let answer = |value| json!({"gate_id": "<gate_id>", "answer": value});
    let calls = [
        ("list_workflows", json!({})),
        ("start_run", json!({"file": "triage.yaml"})),
        ("answer_gate", answer(json!({"risk": "high"}))),
        ("start_run", json!({"file": "any.yaml"})),
        ("answer_gate", answer(json!(false))),
        ("start_run", json!({"file": "any.yaml"})),
        ("cancel_run", json!({"run_id": "<run_id>"})),
    ];
    let mut scene = play(&project, assistant, &server, &calls);
    scene.finish();

    assert_told(&scene, r#""file":"triage.yaml""#);
    let runs = project.json(&[
        "runs",
        "--filter",
        &format!("assistant:{}", assistant.name()),
    ]);
    assert_eq!(runs[2]["output"], json!({"risk": "high"}), "{runs}");
    assert_eq!(runs[1]["output"], false);
    assert_eq!(runs[0]["status"], "cancelled");
}

fn asks_a_person_and_cannot_answer_itself(assistant: Assistant) {
    let project = Project::new();
    let store = project.path(".holdpoint").display().to_string();
    let server = server(assistant, &["--store", &store, "--as", "alice"]);
    let schema = json!({"type": "object", "properties": {"region": {"enum": ["east", "west"]}}});
    let question =
        json!({"title": "Which region?", "inputs": {"load": 7}, "answer_schema": schema});
    let own_answer = json!({"gate_id": "<gate_id>", "answer": {"region": "east"}});
    let calls = [
        ("ask_person", question),
        ("answer_gate", own_answer),
        (
            "inspect_run",
            json!({"run_id": "<run_id>", "wait_seconds": 45}),
        ),
    ];
    let mut scene = play(&project, assistant, &server, &calls);
    scene.until("its own answer was refused", |scene| {
        scene.told().contains("NOT_ALLOWED").then_some(())
    });

    let gate = &project.json(&["gates"])[0];
    assert_eq!(gate["title"], "Which region?");
    assert_eq!(gate["inputs"], json!({"load": 7}));
    assert_eq!(gate["answer_schema"], schema);
    project.json(&["answer", gate_id(gate), "--value", r#"{"region": "west"}"#]);
    scene.finish();
    assert_told(&scene, r#""output":{"region":"west"}"#);
}

/// The settings are those in docs/assistants.md.
fn passes_a_token_only_if_its_settings_name_it(assistant: Assistant) {
    let team = Team::new();
    let (_, port) = team.address().split_once(':').unwrap();
    let laptop = Project::new()
        .with_env("HOLDPOINT_TOKEN", &team.member("alice", "assistant").token)
        .with_env("SERVED", port);
    let source = format!("holdpoint={},token_env=HOLDPOINT_TOKEN", team.url);
    let mut server = server(assistant, &["--source", &source]);
    let calls = [("start_run", json!({"file": "review"}))];

    let mut scene = play(&laptop, assistant, &server, &calls);
    scene.finish();
    assert_told(&scene, "`env_vars` in Codex, `env` in Gemini CLI");
    assert_eq!(team.alice().get("/gates"), json!([]));

    match assistant {
        Assistant::Codex => server["env_vars"] = json!(["HOLDPOINT_TOKEN"]),
        Assistant::Gemini => server["env"] = json!({"HOLDPOINT_TOKEN": "$HOLDPOINT_TOKEN"}),
    }
    let mut scene = play(&laptop, assistant, &server, &calls);
    scene.finish();
    assert_told(&scene, gate_id(&team.alice().get("/gates")[0]));
}

with_each_assistant!(
    starts_a_run_and_answers_it,
    asks_a_person_and_cannot_answer_itself,
    passes_a_token_only_if_its_settings_name_it,
);
