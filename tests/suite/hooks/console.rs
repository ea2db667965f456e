use serde_json::{Value, json};

use super::{allow, deny, reply, waiting};
use crate::support::{Project, Terminal};

const TAB: &str = "\t";
const RIGHT: &str = "\x1b[C";

/// A console in another folder, opened before any request has made their store.
fn console(project: &Project, columns: u16, rows: u16) -> Terminal {
    let elsewhere = project.beside("other");
    elsewhere.write("holdpoint.toml", "");
    let terminal = Terminal::open(&elsewhere, &[], columns, rows);
    terminal.shows("Nothing is waiting.");
    terminal
}

#[test]
fn two_keys_allow_one_hands_back_and_a_rejection_carries_its_comment() {
    let project = Project::new();
    let mut terminal = console(&project, 80, 24);
    for (command, keys, expected) in [
        ("make one", "a\r", allow()),
        ("make two", "b", Value::Null),
        ("make three", "xnot yet\r", deny("not yet")),
    ] {
        let hook = project.hook(&["codex"], project.shell_request(command));
        terminal.shows(&format!("project  {command}"));
        terminal.shows(&format!("$ {command}"));
        terminal.press(keys);
        assert_eq!(reply(hook), expected);
        terminal.shows("Nothing is waiting.");
    }
}

#[test]
fn an_edit_shows_as_a_diff_above_a_conversation_that_follows_live() {
    let project = Project::new();
    let said =
        |text: &str| json!({"type": "assistant", "message": {"content": text}}).to_string() + "\n";
    project.write("transcript.jsonl", said("I will shout."));
    project.write("notes.txt", "one\ntwo\n");
    let mut terminal = console(&project, 140, 40);
    let edit =
        json!({"file_path": project.path("notes.txt"), "old_string": "two", "new_string": "TWO"});
    let _hook = project.hook(&["claude"], project.request("Edit", edit));
    for text in ["Edit notes.txt", " one", "-two", "+TWO", "I will shout."] {
        terminal.shows(text);
    }
    project.write(
        "transcript.jsonl",
        said("I will shout.") + &said("Still here."),
    );
    terminal.shows("Still here.");
    terminal.press("a");
    terminal.shows("allow any Edit");
}

#[test]
fn the_dialog_adds_a_rule_and_the_rules_view_removes_it() {
    let project = Project::new();
    let mut terminal = console(&project, 80, 24);
    let hook = project.hook(&["codex"], project.shell_request("cargo test --lib"));
    terminal.shows("$ cargo test --lib");
    terminal.press(&format!("a{TAB}{RIGHT}"));
    terminal.shows("starting with");
    terminal.press("\r");
    assert_eq!(reply(hook), allow());
    terminal.shows("Added a rule for cargo test.");
    let rule = &project.json(&["rules", "list"])[0];
    assert_eq!(
        json!([rule["pattern"], rule["folder"]]),
        json!(["cargo test", project.dir()])
    );
    assert!(rule["until"].is_string());

    for _ in 0..3 {
        assert_eq!(
            reply(project.hook(&["codex"], project.shell_request("cargo test -q"))),
            allow()
        );
    }
    terminal.press("2");
    terminal.shows("+3");
    terminal.shows("1 of 1");
    terminal.shows("$ cargo test");
    terminal.press("L");
    terminal.shows("1 of 4");

    terminal.press("6");
    terminal.shows("by alice");
    terminal.press("-\r");
    terminal.shows("Removed the rule");
    assert_eq!(project.json(&["rules", "list"]), json!([]));
}

#[test]
fn marked_requests_are_decided_together_unless_the_list_cannot_show_all_of_one() {
    let project = Project::new();
    let mut terminal = console(&project, 100, 40);
    let long = format!("echo {}; rm -rf src", "a".repeat(600));
    let [first, second, _long] = ["make", "ls", &long]
        .map(|command| project.hook(&["codex"], project.shell_request(command)));
    terminal.shows("of 3");
    terminal.press("*a\r");
    terminal.shows("Approved 2 of 3");
    assert_eq!([first, second].map(reply), [allow(), allow()]);
    let [left] = waiting(&project);
    assert_eq!(left["tool_call"]["input"]["command"], long);
}
