use serde_json::json;

use super::{TRIAGE, assert_failed, passages, said, with_script};
use crate::support::run_id;

#[test]
fn a_script_is_played_and_labelled_as_one() {
    let lines = [
        "\u{feff}{\"thinking\": \"Let me see.\"}",
        "",
        r#"{"text": "**Low**:\n\n  only a disk."}"#,
        r#"{"wait": "5ms"}"#,
        r#"{"text": "Again."}"#,
        r#"{"submit_answer": {"risk": "none"}}"#,
        r#"{"submit_answer": {"risk": "low"}}"#,
        r#"{"text": "Never said."}"#,
    ];
    let project = with_script(&lines.join("\r\n"));
    let run = project.start(TRIAGE);
    assert_eq!(
        [&run["output"]["risk"], &run["agent"]["scripted"]],
        [&json!("low"), &json!(true)]
    );
    let all = passages(&project, &run);
    let kinds: Vec<_> = all.iter().map(|passage| passage.0.as_str()).collect();
    assert_eq!(
        kinds,
        [
            "notice",
            "prompt",
            "thinking",
            "text",
            "text",
            "tool_call",
            "tool_result",
            "tool_call",
            "notice"
        ]
    );
    assert!(all[0].1.contains("scripted"));
    assert_eq!(
        said(&project, &run, "text"),
        ["**Low**:\n\n  only a disk.", "Again."]
    );
    assert!(
        project
            .run(&["show", run_id(&run)])
            .stdout
            .contains("bot (scripted)")
    );
    let decision = project.json(&["trace", run_id(&run)]);
    let decision = decision
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["kind"] == "decision")
        .unwrap();
    assert_eq!(
        [&decision["by"], &decision["data"]["actor"]],
        ["bot", "agent"]
    );
}

#[test]
fn a_script_can_reject() {
    assert_eq!(
        with_script(r#"{"reject": "too vague"}"#).start(TRIAGE)["status"],
        "rejected"
    );
}

#[test]
fn a_script_with_no_call_or_a_bad_line_fails_the_agent() {
    for (script, cause) in [
        (r#"{"text": "Hm."}"#, "ended with no tool call"),
        ("", "ended with no tool call"),
        (r#"{"submit_answer": {}}"#, "risk: is required"),
        (
            "{\"text\": \"a\"}\n\n{\"txet\": \"b\"}",
            "bot.jsonl:3: unknown variant `txet`",
        ),
        (
            r#"{"wait": "2"}"#,
            "bot.jsonl:1: `2` is a duration with no unit",
        ),
        (
            r#"{"submit_answer": {"risk": "low"}, "reject": "no"}"#,
            "one key",
        ),
    ] {
        let project = with_script(script);
        let run = project.start(TRIAGE);
        assert_failed(&run, cause);
        assert!(
            said(&project, &run, "notice")
                .last()
                .unwrap()
                .starts_with("Failed: ")
        );
    }
}
