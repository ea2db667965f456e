//! Templates, and values that must stay text.

use serde_json::json;

use super::mentions;
use crate::support::{Project, gate_id, run_id, text};

const HOSTILE: &str = "$(touch pwned) `touch pwned`; '\" {{ 7 * 7 }} {% raw %} \x1b]0;title\x07\x1b[2J\u{9b}1m\u{202e}\rend";

#[test]
fn a_whole_template_keeps_its_type_and_an_undefined_input_is_absent() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        "name: types
steps:
  - id: g
    gate: input
    title: '{{ params.n }} of {{ params.nope }}'
    with:
      number: '{{ params.n }}'
      sum: '{{ params.n + 1 }}'
      list: '{{ params.list }}'
      text: 'n={{ params.n }} list={{ params.list }}'
      two: '{{ params.n }}{{ params.n }}'
      critique: '{{ critique }}'
      attempt: '{{ run.attempt }}'
      gone: '{{ params.nope.deeper }}'
      inner: {gone: 'see {{ steps.later }}', kept: 007}
    answer: {properties: {default: {default: 'draft {{ params.n }}'}, none: {default: '{{ params.nope }}'}}}",
    );
    let gate = project.json(&[
        "run",
        "flow.yaml",
        "--params",
        r#"{"n": 2, "list": [true, null]}"#,
    ])["gate"]
        .take();
    let inputs = json!({
        "number": 2, "sum": 3, "list": [true, null], "text": "n=2 list=[true,null]", "two": "22",
        "critique": null, "attempt": 1, "inner": {"kept": "007"},
    });
    assert_eq!(
        (&gate["inputs"], &gate["absent"]),
        (&inputs, &json!(["gone", "inner.gone"]))
    );
    assert_eq!(gate["title"], "2 of (absent)");
    assert_eq!(
        gate["answer_schema"],
        json!({"properties": {"default": {"default": "draft 2"}, "none": {}}})
    );
}

#[test]
fn an_undefined_value_is_left_out_of_with_but_fails_env_and_paths() {
    let project = Project::new();
    let run = project.start(
        "steps: [{id: a, pure: cat, with: {x: '{{ params.x }}', y: 1}}]\noutput: '{{ steps.a }}'",
    );
    assert_eq!(run["output"], json!({"y": 1}));
    for step in [
        "effect: touch ran, env: {DIR: 'build/{{ params.x }}'}",
        "gate: approval, artifacts: ['{{ params.x }}']",
    ] {
        let run = project.start(&format!("steps: [{{id: a, {step}}}]"));
        assert_eq!(run["status"], "failed");
        mentions(&run["error"], "undefined");
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn command_text_is_never_a_template() {
    let run = Project::new()
        .start("steps: [{id: a, pure: \"echo '{{ 1 + 1 }}'\"}, {id: b, pure: [echo, '{{ x']}]\noutput: '{{ steps }}'");
    assert_eq!(run["output"], json!({"a": "{{ 1 + 1 }}", "b": "{{ x"}));
}

#[test]
fn shell_template_and_escape_syntax_in_a_value_stays_text() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        r#"steps:
          - {id: env, pure: 'printf %s "$V"; printf %s "$V" >&2', env: {V: '{{ params.v }}'}}
          - {id: stdin, pure: cat, with: {v: '<{{ steps.env }}>'}}
          - {id: g, gate: input, title: '{{ steps.env }}', with: '{{ steps.stdin }}'}
output: ['{{ steps.stdin.v }}', '{{ steps.g }}', '{{ gates.g.comment }}']"#,
    );
    let params = json!({"v": HOSTILE, HOSTILE: 1}).to_string();
    let run = project.json(&[
        "run",
        "flow.yaml",
        "--params",
        &params,
        "--correlation-id",
        HOSTILE,
    ]);
    assert_eq!(text(&run["gate"]["title"]), HOSTILE);
    let (id, gate) = (run_id(&run), gate_id(&run));
    let check_output = || {
        for args in [
            &["gates"][..],
            &["gate", gate],
            &["runs"],
            &["show", id],
            &["trace", id],
            &["audit"],
            &["show", HOSTILE],
        ] {
            for ran in [project.run(args), project.with_flags(&["--json"]).run(args)] {
                let all = ran.stdout + &ran.stderr;
                assert!(
                    !all.is_empty() && !all.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']),
                    "{args:?}: {all:?}"
                );
            }
        }
    };
    check_output();
    let done = project.json(&[
        "answer",
        gate,
        "--value",
        &json!(HOSTILE).to_string(),
        "--comment",
        HOSTILE,
    ]);
    assert_eq!(
        done["output"],
        json!([format!("<{HOSTILE}>"), HOSTILE, HOSTILE])
    );
    check_output();
    assert_eq!(
        project.json(&["runs", "--correlation-id", HOSTILE])[0]["run_id"],
        id
    );
    assert!(!project.path("pwned").exists());
    project
        .by("eve\x1b[2J")
        .refused("NOT_ALLOWED", &["run", "flow.yaml"]);
}
