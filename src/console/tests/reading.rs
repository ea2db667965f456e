//! The detail pane: scrolling, searching and exporting its tabs.

use serde_json::json;

use super::harness::{Console, waiting};
use super::scripted::vote;
use crate::console::draw::draw;
use crate::console::effect::{Effect, Export, Task, TerminalEffect};
use crate::console::pages::transcript::TranscriptUpdate;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::console::view::Tab;
use crate::model::*;

pub fn viewing(name: &str, content: impl Into<Vec<u8>>) -> Console {
    let mut console = Console::with(&["one"]);
    console.change(|world| world.attach("one", name, content));
    console.press("enter ]");
    console
}

#[test]
fn escape_syntax_in_any_value_stays_text() {
    let evil = "x\x1b[2J\x1b]52;c;AA\x07\u{9b}\u{202e}\ry";
    let mut console = Console::with(&["one"]);
    console.resize(200, 50);
    console.change(|world| {
        world.attach("one", evil, evil);
        world.say(0, ChunkKind::Text, evil);
        world.trace.push(TraceEntry {
            text: evil.into(),
            step: Some(evil.into()),
            log: Some(evil.into()),
            ..TraceEntry::default()
        });
        let gate = world.gate("one");
        gate.title = evil.into();
        gate.inputs = json!({evil: evil}).into();
        gate.answer_schema = Some(json!({"enum": [evil]}));
    });
    for key in ["]", "]", "]", "]", "]", "a"] {
        console.press(key);
        console.shows("x␛[2J␛]52;c;AA␇<U+009B><U+202E>␍y");
        assert!(
            !console
                .screen()
                .contains(|c| c != '\n' && text::is_unsafe(c))
        );
    }
}

#[test]
fn inputs_wrap_and_absent_ones_say_so() {
    let mut console = Console::with(&["one"]);
    console.change(|world| {
        let gate = world.gate("one");
        gate.inputs = json!({"why": "word ".repeat(20) + "end", "n": "12"}).into();
        gate.absent = vec!["photo".into()];
    });
    console.shows("word end");
    console.shows("n    \"12\"");
    console.shows("photo  absent");
}

#[test]
fn a_diff_has_counts_and_jumps_by_file() {
    let body = " same\n".repeat(30);
    let diff = format!(
        "--- a/one.sql\n+++ b/one.sql\n@@ -1,31 +1,31 @@\n--- a comment\n+new\n{body}\
         --- a/two.rs\n+++ b/two.rs\n@@ -1,30 +1,31 @@\n+added\n{body}"
    );
    let mut console = viewing("plan.diff", diff);
    console.shows("2 files  +2 -1");
    console.shows("+1 -1      one.sql");
    console.lacks("+added");
    console.press("} }");
    console.shows("+added");
    console.press("{");
    console.shows("--- a comment");
}

#[test]
fn markdown_is_rendered_and_hides_nothing() {
    let mut console = viewing(
        "NOTES.MD",
        "\u{feff}# Title\r\n\r\n- **bold** [docs](https://example.com)\r\n\r\n<!-- secret -->\r\n",
    );
    console.shows("- bold [docs](https://example.com)");
    console.shows("<!-- secret -->");
    console.press("v");
    console.shows("1 # Title");
}

#[test]
fn csv_is_a_table_however_it_was_saved() {
    for text in [
        "item,euros\n\"Jug, steel\",9\n",
        "\u{feff}item;euros\r\n\r\nJug, steel;9\r\n",
        "item\teuros\nJug, steel\t9",
    ] {
        let console = viewing("orders.csv", text);
        console.shows("item       │ euros");
        console.shows("Jug, steel │     9");
    }
}

#[test]
fn code_is_highlighted_and_a_binary_file_is_described() {
    let console = viewing("main.rs", "fn main() {}\n");
    let buffer = draw(&console.app, Default::default());
    let keyword = buffer
        .content()
        .windows(2)
        .find(|pair| pair[0].symbol() == "f" && pair[1].symbol() == "n")
        .unwrap();
    assert_eq!(keyword[0].fg, ratatui::style::Color::Magenta);
    viewing("logo.png", *b"\x89PNG\0\0").shows("This is a binary file of 6 B");
}

#[test]
fn a_huge_line_can_be_searched_scrolled_and_unwrapped() {
    let mut console = viewing(
        "big.json",
        format!(
            "{}Needle{}\nlast",
            "é".repeat(1_000_000),
            "z".repeat(100_000)
        ),
    );
    console.press("/");
    console.write("needle");
    console.press("enter");
    console.shows("éNeedlez");
    console.press("w n");
    console.shows("éNeedlez");
    console.press("w G");
    console.shows("2 last");
    console.press("/ ? enter");
    console.shows("No match.");
}

#[test]
fn an_artifact_is_copied_saved_and_paged_as_written() {
    let mut console = viewing("../../notes.md", "# Hi\n");
    console.noted.clear();
    console.press("y");
    console.shows("Sent 5 B");
    console.press("o S enter");
    assert!(matches!(&console.noted[..], [
        Effect::Terminal(TerminalEffect::Copy(copied)),
        Effect::Terminal(TerminalEffect::Page(paged)),
        Effect::Task(Task::SaveFile { path, export: Export::Artifact { .. } }),
    ] if copied == "# Hi\n" && paged.text == "# Hi\n" && path == "notes.md"));
}

#[test]
fn a_transcript_follows_at_the_bottom_and_holds_still_when_scrolled_up() {
    let mut console = Console::with(&["one"]);
    let say = |console: &mut Console, lines: std::ops::Range<u32>| {
        console.change(|world| {
            for n in lines {
                world.say(1, ChunkKind::Text, &format!("line {n}.\n"));
            }
        });
    };
    console.press("enter ] ]");
    say(&mut console, 0..100);
    console.shows("line 99.");
    console.press("k k");
    let held: Vec<_> = console
        .screen()
        .lines()
        .take(20)
        .map(str::to_owned)
        .collect();
    say(&mut console, 100..2_000);
    assert_eq!(console.screen().lines().take(20).collect::<Vec<_>>(), held);
    console.press("G");
    say(&mut console, 2_000..2_001);
    console.shows("line 2000.");
    let expected: String = (0..2_001).map(|n| format!("line {n}.\n")).collect();
    assert_eq!(
        console.app.document(console.app.detail.tab).text(),
        expected
    );
}

#[test]
fn a_transcript_shows_thinking_calls_as_they_form_and_the_cost_of_the_chain() {
    let mut console = Console::with(&["first", "second"]);
    console.resize(160, 24);
    console.change(|world| {
        let usage = Usage {
            input_tokens: 10,
            output_tokens: 5,
            cost_usd: Some(0.5),
        };
        let agent = Agent {
            profile: "triage".into(),
            status: AgentStatus::Answering,
            usage,
            error: None,
            scripted: true,
            hint: None,
        };
        for run in &mut world.runs {
            run.agent = Some(agent.clone());
            run.attempt = 2;
        }
        world.say(0, ChunkKind::Thinking, "hmm");
        world.say(1, ChunkKind::ToolCall, "submit_answer {\"ri");
    });
    console.press("f ] ]");
    console.shows("thinking hmm");
    console.change(|world| world.say(1, ChunkKind::ToolCall, "sk\": 1}"));
    console.shows("submit_answer {\"risk\": 1}");
    console.shows("triage (scripted), answering");
    console.shows("all attempts: 20 tokens in, 10 out, $1.0000");
}

#[test]
fn attempts_show_each_rejection_and_only_what_changed() {
    let mut console = Console::with(&[]);
    console.change(|world| {
        world.runs = vec![
            waiting("first"),
            Run {
                attempt: 2,
                parent_job_id: Some(RunId("run-first".into())),
                ..waiting("second")
            },
        ];
        for (gate, plan, tests) in [("first", "up\n", 1), ("second", "up\ndown\n", 2)] {
            world.attach(gate, "plan.sql", plan);
            world.attach(gate, "notes.md", "same");
            world.gate(gate).inputs = json!({"tests": tests}).into();
        }
        world.decide("first", "", GateStatus::Rejected);
        world.decided[0].resolutions = vec![vote("dana", Decision::Reject, Some("no rollback"))];
    });
    console.press("enter [ [");
    for text in [
        "rejected by dana: \"no rollback\"",
        "▸ Attempt 2",
        "-tests  1",
        "+tests  2",
        "+down",
        "notes.md      unchanged",
    ] {
        console.shows(text);
    }
    console.press("<");
    assert!(console.cursor().contains("Ship first?"));
    console.press(">");
    assert!(console.cursor().contains("Ship second?"));
}

#[test]
fn a_failed_run_shows_its_step_status_and_log_first() {
    let mut console = Console::with(&["one"]);
    console.change(|world| {
        world.decide("one", "bob", GateStatus::Approved);
        let run = world.run("one");
        run.status = RunStatus::Failed;
        run.error = Some("step ship exited with status 7".into());
        run.failure = Some(Failure {
            step: "ship".into(),
            exit_status: Some(7),
            log: "pushing\ndisk full\n".into(),
        });
    });
    console.press("2");
    console.shows("Step ship exited with status 7");
    console.shows("│ disk full");
}

#[test]
fn an_endless_transcript_loses_its_start_and_holds_still_meanwhile() {
    let lines = |from: usize, to: usize| TranscriptUpdate {
        finished: (from..to)
            .map(|number| Line::new(format!("line {number}."), Tone::Text))
            .collect(),
        ..TranscriptUpdate::default()
    };
    let mut console = Console::with(&["one"]);
    console.app.detail.tab = Tab::Transcript;
    console.press("f");
    console.app.detail.update_transcript(lines(0, 199_000));
    console.press("k");
    let before = console.screen();
    console.shows("line 198990.");
    console
        .app
        .detail
        .update_transcript(lines(199_000, 201_000));
    assert_eq!(console.app.detail.transcript.finished.len(), 150_000);
    let text = |screen: &str| screen.lines().skip(3).take(15).collect::<String>();
    assert_eq!(text(&console.screen()), text(&before));
    console.press("g");
    console.shows("earlier lines are not shown");
}

#[test]
fn a_timeline_shows_the_latest_large_outputs_and_names_the_rest() {
    let entry = |index: u64| {
        let output = json!({"name": format!("output {index}"), "rows": vec![0; 1 << 20]});
        TraceEntry {
            index,
            text: "finished".into(),
            data: LazyValue::as_text(&json!({"output": output})),
            ..TraceEntry::default()
        }
    };
    let mut console = Console::with(&["one"]);
    console.change(|world| world.trace = (0..3).map(entry).collect());
    console.app.detail.tab = Tab::Timeline;
    console.press("f g");
    console.shows("finished (2.0 MiB not shown");
    console.shows("output 1");
}
