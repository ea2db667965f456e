use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::edits::Edits;
use super::transcript::Transcript;
use super::{Assistant, patch};
use crate::model::ToolCall;
use crate::parser_tests::{jumble, seeded};

fn applied(body: &str, old: &str) -> Option<String> {
    let text = format!("*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch\n");
    patch::parse(&text)[0].apply(old)
}

#[test]
fn a_patch_lands_where_codex_puts_it_or_not_at_all() {
    let old = "fn a\nx\nfn b\nx\nend\nx\n";
    for (body, new) in [
        ("@@\n-x\n+y", Some("fn a\ny\nfn b\nx\nend\nx\n")),
        ("@@ fn b\n-x\n+y", Some("fn a\nx\nfn b\ny\nend\nx\n")),
        (
            "@@\n-x\n+y\n*** End of File",
            Some("fn a\nx\nfn b\nx\nend\ny\n"),
        ),
        ("-x\n@@\n fn b\n+z\n x", Some("fn a\nfn b\nz\nx\nend\nx\n")),
        ("@@ fn a\n+last", Some("fn a\nx\nfn b\nx\nend\nx\nlast\n")),
        ("@@\n-  x\n+y", None),
        ("@@ fn c\n-x", None),
        ("@@\nwhat", None),
    ] {
        assert_eq!(applied(body, old).as_deref(), new, "{body}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_patch_that_only_keeps_lines_changes_nothing(
        body in jumble(&["\n", "\n ", "\n@@", "a", "é", "\n*** End of File", "\r"]),
    ) {
        prop_assume!(!body.lines().any(|line| line.starts_with(['+', '-'])));
        let old = "a\n\né\na\n";
        prop_assert!(applied(&body, old).is_none_or(|new| new == old));
    }
}

fn edits(folder: &Path, tool: &str, input: Value) -> Edits {
    let call = ToolCall {
        tool: tool.into(),
        input: input.into(),
        ..ToolCall::default()
    };
    let folder = folder.canonicalize().unwrap();
    Edits::of(&call, &folder, &folder).unwrap()
}

#[test]
fn an_edit_has_the_same_diff_however_the_file_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let edit = json!({"file_path": "f", "old_string": "one\ntwo", "new_string": "one\nTWO"});
    for saved in ["one\ntwo\n", "one\r\ntwo\r\n"] {
        std::fs::write(folder.path().join("f"), saved).unwrap();
        let diff = edits(folder.path(), "Edit", edit.clone()).diff;
        assert_eq!(
            diff,
            "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n one\n-two\n+TWO\n"
        );
    }
}

#[test]
fn an_argument_that_the_tool_ignores_does_not_change_the_diff() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f"), "a\n").unwrap();
    let input = json!({
        "file_path": "f", "old_string": "a", "new_string": "single",
        "edits": [{"old_string": "a", "new_string": "multi"}],
    });
    for (tool, added) in [
        ("Edit", "+single\n"),
        ("replace", "+single\n"),
        ("MultiEdit", "+multi\n"),
    ] {
        assert!(
            edits(folder.path(), tool, input.clone())
                .diff
                .ends_with(added),
            "{tool}"
        );
    }
}

#[test]
fn an_edit_with_no_one_place_has_no_diff_but_is_still_bound_to_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("f");
    for content in [&b"x\nx\n"[..], b"y\n", b"x\xff\n"] {
        std::fs::write(&file, content).unwrap();
        let edits = edits(
            folder.path(),
            "Edit",
            json!({"file_path": "f", "old_string": "x", "new_string": "z"}),
        );
        assert_eq!(edits.diff, "");
        assert!(edits.notes[0].starts_with("No diff of f"));
        assert!(edits.changed().is_none());
        std::fs::write(&file, "other").unwrap();
        assert!(edits.changed().is_some());
    }
}

#[test]
fn a_write_is_bound_to_where_its_links_lead() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    std::os::unix::fs::symlink("elsewhere/new", &link).unwrap();
    let edits = edits(
        folder.path(),
        "Write",
        json!({"file_path": "link", "content": "a\n"}),
    );
    assert_eq!(
        edits.diff,
        "--- /dev/null\n+++ b/elsewhere/new\n@@ -0,0 +1 @@\n+a\n"
    );
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink("another", &link).unwrap();
    assert!(edits.changed().is_some());
}

#[test]
fn a_move_shows_and_binds_both_files() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a"), "1\n").unwrap();
    let patch = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-1\n+2\n*** End Patch";
    let edits = edits(folder.path(), "apply_patch", json!({"command": patch}));
    assert_eq!(
        edits.diff,
        "--- a/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-1\n--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+2\n"
    );
    std::fs::write(folder.path().join("b"), "").unwrap();
    assert_eq!(edits.changed().unwrap().written, "b");
}

fn said(transcript: &mut Transcript) -> Vec<String> {
    let passages = transcript.new_passages().into_iter();
    passages
        .map(|passage| format!("{}: {}", passage.kind, passage.text))
        .collect()
}

#[test]
fn recorded_transcripts_give_each_message_once() {
    for (assistant, tool) in [
        (Assistant::Codex, "Bash"),
        (Assistant::Gemini, "run_shell_command"),
    ] {
        let path = format!(
            "{}/tests/fixtures/hooks/{assistant}-transcript.jsonl",
            env!("CARGO_MANIFEST_DIR")
        );
        let mut transcript = Transcript::new(assistant, Some(path.into()));
        let call = format!("tool_call: {tool} echo ran > marker");
        let expected = [
            "prompt: Play the scene.",
            "text: I will make the change now.",
            &call,
            "text: The scene is over.",
        ];
        assert_eq!(said(&mut transcript), expected);
        assert!(said(&mut transcript).is_empty());
    }
}

#[test]
fn a_transcript_is_read_by_whole_lines_from_near_its_end_and_without_results() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let line = |kind: &str, content: Value| {
        json!({"type": kind, "message": {"content": content}}).to_string() + "\r\n"
    };
    let mut text = line(
        "assistant",
        json!([{"type": "text", "text": "x".repeat(10_000)}]),
    )
    .repeat(500);
    text += "not JSON\n\n";
    text += &line(
        "user",
        json!([{"type": "tool_result", "content": "KEY=secret"}]),
    );
    text += &line(
        "assistant",
        json!([{"type": "tool_use", "name": "Read", "input": {"file_path": "/a"}}]),
    );
    let last = line("user", json!("go on"));
    std::fs::write(&file, format!("{text}{}", &last[..9])).unwrap();
    let mut transcript = Transcript::new(Assistant::Claude, Some(file.path().into()));
    let first = said(&mut transcript);
    assert_eq!(
        (first.len(), first[0].as_str(), first[7].as_str()),
        (
            8,
            "notice: Earlier messages are left out.",
            "tool_call: Read /a"
        )
    );
    std::fs::write(&file, text + &last).unwrap();
    assert_eq!(said(&mut transcript), ["prompt: go on"]);
}
