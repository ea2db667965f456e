//! The `claude-cli` provider, against a stand-in that is alone on PATH.

use std::os::unix::fs::PermissionsExt;

use rustix::fs::{Mode, OFlags};
use serde_json::{Value, json};

use super::scripted::{Format, HIGH};
use super::{
    KEY, TRIAGE, assert_failed, assert_never_stored, kill_driver, one_gate, said, start_until,
    with_profile,
};
use crate::support::{Project, eventually, gate_id, run_id};

/// It notes how it was called, prints `lines`, then runs `ending`.
fn stand_in(settings: &str, lines: &[Value], ending: &str) -> Project {
    let project = with_profile(&format!("provider = 'claude-cli'\n{settings}"));
    project.write(
        "lines",
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    );
    let script = r#"#!/bin/sh
PATH=/usr/bin:/bin
home=$(dirname "$0")/..
printf '%s\0' "$@" > "$home/arguments"
{ pwd; ls -A; } > "$home/folder"
cat > "$home/prompt"
mkfifo "$home/alive"
exec 3<> "$home/alive"
cat "$home/lines"
"#;
    project.write("bin/claude", format!("{script}{ending}\n"));
    std::fs::set_permissions(
        project.path("bin/claude"),
        std::fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    project.with_env("PATH", project.path("bin").to_str().unwrap())
}

fn init() -> Value {
    json!({"type": "system", "subtype": "init", "tools": ["StructuredOutput"], "mcp_servers": []})
}

fn result(output: Value) -> Value {
    let usage = json!({"input_tokens": 7, "cache_read_input_tokens": 300, "output_tokens": 30});
    json!({"type": "result", "subtype": "success", "is_error": false, "structured_output": output, "usage": usage, "total_cost_usd": 0.25})
}

fn low() -> Value {
    result(json!({"action": "submit_answer", "answer": {"risk": "low"}}))
}

fn message(text: &str) -> Value {
    json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
}

/// A pipe with no reader cannot be opened. A process id would not do: a zombie keeps its own.
fn has_ended(project: &Project) -> Option<()> {
    let opened = rustix::fs::open(
        project.path("alive"),
        OFlags::WRONLY | OFlags::NONBLOCK,
        Mode::empty(),
    );
    matches!(opened, Err(rustix::io::Errno::NXIO)).then_some(())
}

#[test]
fn it_runs_with_no_tools_in_an_empty_folder_and_its_words_stream() {
    let events = Format::Anthropic.events("Only a disk.", &[], "end_turn");
    let mut lines = vec![
        init(),
        json!({"type": "system", "subtype": "api_retry", "error": "rate_limit"}),
    ];
    lines.extend(
        events
            .into_iter()
            .map(|event| json!({"type": "stream_event", "event": event})),
    );
    lines.extend([
        message("Only a disk."),
        json!("a stray line"),
        json!({"type": "rate_limit_event"}),
        low(),
    ]);
    let project = stand_in("model = 'opus'\nmax_budget_usd = 0.5", &lines, "");
    let schema = "{$schema: 'https://json-schema.org/draft/2020-12/schema', type: object}";
    let run = project.start(&one_gate(&format!(
        "title: '/clear $(touch x)', answer: {schema}"
    )));
    assert_eq!(run["output"]["risk"], "low");
    assert_eq!(
        run["agent"]["usage"],
        json!({"input_tokens": 307, "output_tokens": 30, "cost_usd": 0.25})
    );
    assert_eq!(said(&project, &run, "text"), ["Only a disk."]);
    assert!(said(&project, &run, "notice")[0].contains("rate_limit"));

    let arguments = project.read("arguments");
    let pairs = [
        "--tools\0\0",
        "--model\0opus\0",
        "--max-turns\x004\0",
        "--max-budget-usd\x000.5\0",
    ];
    for flag in [
        "--strict-mcp-config",
        "--safe-mode",
        "--disable-slash-commands",
    ]
    .iter()
    .chain(&pairs)
    {
        assert!(arguments.contains(flag), "{flag:?} is not in {arguments:?}");
    }
    assert!(
        arguments.contains(r#""answer":{"type":"object"}"#) && !arguments.contains("touch"),
        "{arguments:?}"
    );
    assert!(
        project
            .read("prompt")
            .starts_with("Question: /clear $(touch x)")
    );
    let folder = project.read("folder");
    assert!(
        folder.lines().count() == 1 && !std::path::Path::new(folder.trim()).exists(),
        "{folder}"
    );
}

#[test]
fn it_can_reject() {
    let project = stand_in(
        "",
        &[
            init(),
            message("No."),
            result(json!({"action": "reject", "reason": "vague"})),
        ],
        "",
    );
    let run = project.start(TRIAGE);
    assert_eq!(run["status"], "rejected");
    assert_eq!(said(&project, &run, "text"), ["No."]);
}

#[test]
fn only_a_checked_successful_fitting_result_is_an_answer() {
    let changed = |mut line: Value, field: &str, value: Value| {
        line[field] = value;
        line
    };
    let no_login = changed(
        changed(low(), "is_error", json!(true)),
        "result",
        json!("Please run /login"),
    );
    let both = json!({"action": "reject", "reason": "no", "answer": {"risk": "low"}});
    for (lines, cause) in [
        (
            vec![changed(init(), "tools", json!(["Bash"])), low()],
            "started with tools, so it was stopped: Bash",
        ),
        (
            vec![
                changed(init(), "mcp_servers", json!([{"name": "mail"}])),
                low(),
            ],
            "mail",
        ),
        (
            vec![changed(init(), "tools", json!(null)), low()],
            "did not list its tools",
        ),
        (vec![low()], "never listed its tools"),
        (vec![no_login], "Please run /login"),
        (
            vec![
                init(),
                changed(
                    low(),
                    "subtype",
                    json!("error_max_structured_output_retries"),
                ),
            ],
            "output_retries",
        ),
        (vec![init(), result(json!(null))], "no structured output"),
        (
            vec![
                init(),
                result(json!({"action": "submit_answer", "answer": {"risk": 1}})),
            ],
            "risk: must be",
        ),
        (
            vec![init(), result(json!({"action": "submit_answer"}))],
            "neither",
        ),
        (vec![init(), result(both)], "together"),
        (
            vec![init(), message("Low.")],
            "no result (exit status: 143)",
        ),
    ] {
        assert_failed(&stand_in("", &lines, "exit 143").start(TRIAGE), cause);
    }
}

#[test]
fn its_complaint_is_kept_without_the_key() {
    let project = stand_in(
        "api_key_env = 'BOT_KEY'",
        &[],
        r#"echo "bad key $ANTHROPIC_API_KEY" >&2; exit 1"#,
    );
    assert_failed(
        &project.with_env("BOT_KEY", KEY).start(TRIAGE),
        "bad key [key]",
    );
    assert_never_stored(&project, KEY);
}

#[test]
fn it_is_found_on_path_or_by_command() {
    let nowhere =
        |project: Project| project.with_env("PATH", project.path("nowhere").to_str().unwrap());
    assert_failed(
        &nowhere(stand_in("", &[], "")).start(TRIAGE),
        "no program `claude` on PATH",
    );
    assert_eq!(
        nowhere(stand_in("command = 'bin/claude'", &[init(), low()], "")).start(TRIAGE)["status"],
        "completed"
    );
}

#[test]
fn it_ends_when_it_stalls_or_a_person_answers_or_its_driver_dies() {
    let (lines, hang) = ([init(), message("Looking.")], "exec sleep 600");
    assert_failed(
        &stand_in("stall_timeout = '300ms'", &lines, hang).start(TRIAGE),
        "stalled",
    );

    let project = stand_in("", &lines, hang);
    let run = start_until(&project, TRIAGE, "Looking.");
    assert_eq!(has_ended(&project), None);
    assert_eq!(
        project.json(&["answer", gate_id(&run), "--value", HIGH.1])["output"]["risk"],
        "high"
    );
    eventually("claude to end", || has_ended(&project));

    let project = stand_in("", &lines, hang);
    let run = start_until(&project, TRIAGE, "Looking.");
    kill_driver(&project);
    eventually("claude to end", || has_ended(&project));
    assert_failed(
        &project.run_when(run_id(&run), |run| !run["attention"].is_null()),
        "its driver died",
    );
}
