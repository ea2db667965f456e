mod anthropic;
mod assistant_tools;
mod assistants;
mod claude;
pub mod client;
mod failures;
mod openai;
mod profiles;
mod replay;
mod responses;
mod scripted;
mod takeover;

use serde_json::Value;

use crate::support::{Project, eventually, run_id, text};

const KEY: &str = "sk-test-0123456789abcdef";

/// Its first step leaves the driver's process id behind.
pub const TRIAGE: &str = r#"
name: triage
steps:
  - id: before
    pure: echo $PPID > driver.pid
  - id: judge
    gate: agent
    title: How risky?
    with: {report: the disk is full}
    answer: {type: object, required: [risk], properties: {risk: {enum: [low, high]}}}
output: "{{ steps.judge }}"
"#;

/// A project whose profile `bot`, with these settings, answers every agent gate.
fn with_profile(settings: &str) -> Project {
    let project = Project::new();
    project.write(
        "holdpoint.toml",
        format!("[agent_gates]\ndefault = 'bot'\n[agents.bot]\n{settings}\n"),
    );
    project
}

fn with_script(lines: &str) -> Project {
    let project =
        with_profile("provider = 'replay'\nscript = 'bot.jsonl'\ntokens_per_second = 100000");
    project.write("bot.jsonl", lines);
    project
}

/// A workflow of one agent gate with these extra fields, whose answer is the output.
fn one_gate(fields: &str) -> String {
    format!(
        "name: one\nsteps:\n  - {{id: judge, gate: agent, {fields}}}\noutput: '{{{{ steps.judge }}}}'\n"
    )
}

/// Each passage's kind and text.
fn passages(project: &Project, run: &Value) -> Vec<(String, String)> {
    let chunks = project.json(&["transcript", run_id(run)]);
    chunks
        .as_array()
        .unwrap()
        .iter()
        .map(|chunk| (text(&chunk["kind"]).into(), text(&chunk["text"]).into()))
        .collect()
}

fn said(project: &Project, run: &Value, kind: &str) -> Vec<String> {
    passages(project, run)
        .into_iter()
        .filter(|passage| passage.0 == kind)
        .map(|passage| passage.1)
        .collect()
}

/// Starts a workflow, and returns the run once its transcript holds `words`.
fn start_until(project: &Project, workflow: &str, words: &str) -> Value {
    project.write("flow.yaml", workflow);
    let run = project.json(&["run", "flow.yaml", "--detach"]);
    eventually(words, || {
        passages(project, &run)
            .iter()
            .any(|passage| passage.1.contains(words))
            .then_some(())
    });
    project.json(&["show", run_id(&run)])
}

#[track_caller]
fn assert_failed(run: &Value, cause: &str) {
    assert_eq!(run["attention"]["reason"], "agent_failed", "{run}");
    assert_eq!(
        [
            &run["status"],
            &run["gate"]["status"],
            &run["agent"]["status"]
        ],
        ["waiting", "pending", "failed"]
    );
    for words in [&run["attention"]["detail"], &run["agent"]["error"]] {
        assert!(
            text(words).contains(cause),
            "{words} should mention {cause}"
        );
    }
}

#[track_caller]
fn assert_never_stored(project: &Project, secret: &str) {
    let files = ["store.sqlite", "store.sqlite-wal"]
        .map(|name| std::fs::read(project.path(".holdpoint").join(name)));
    let bytes: Vec<u8> = files.into_iter().flatten().flatten().collect();
    assert!(
        memchr::memmem::find(&bytes, b"How risky?").is_some(),
        "the store was not read"
    );
    assert_eq!(
        memchr::memmem::find(&bytes, secret.as_bytes()),
        None,
        "{secret} is in the store"
    );
}

fn kill_driver(project: &Project) {
    let driver =
        rustix::process::Pid::from_raw(project.read("driver.pid").trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(driver, rustix::process::Signal::KILL).unwrap();
}
