//! Every fault ends in the assistant's own prompt. A rule allows the command in these tests, so one
//! that was overlooked would show as an allow.

use serde_json::{Value, json};

use super::{allow, reply, waiting};
use crate::support::net::free_port;
use crate::support::{Project, text};

#[track_caller]
fn leaves_it_to_the_prompt(project: &Project, flags: &[&str], event: &str, cause: &str) {
    for (name, request_event, own_prompt) in [
        ("claude", "PermissionRequest", Value::Null),
        ("gemini", "BeforeTool", json!({"decision": "ask"})),
    ] {
        let event = event.replace("PermissionRequest", request_event);
        assert_eq!(
            reply(project.hook(&[&[name], flags].concat(), event)),
            own_prompt,
            "{cause}"
        );
    }
    let status = project.json(&["hook", "status"]);
    let fault = text(&status[0]["last_fault"]);
    assert!(fault.contains(cause), "{fault}");
}

fn with_a_rule() -> (Project, Value) {
    let project = Project::new();
    project.json(&["rules", "add", "--allow", "make"]);
    let event = project.shell_request("make");
    assert_eq!(
        reply(project.hook(&["claude"], format!("\u{feff}{event:#}\r\n"))),
        allow()
    );
    (project, event)
}

#[test]
fn bad_or_oversized_input() {
    let (project, good) = with_a_rule();
    let with = |key: &str, value: Value| {
        let mut event = good.clone();
        event[key] = value;
        event.to_string()
    };
    let padded = |bytes| json!({"command": "make", "description": "x".repeat(bytes)});
    for (event, cause) in [
        (String::new(), "not a hook's event"),
        ("[]".into(), "not a hook's event"),
        (good.to_string()[..40].into(), "not a hook's event"),
        ("[".repeat(100_000), "not a hook's event"),
        (with("tool_input", json!("make")), "`tool_input`"),
        (with("cwd", json!("relative")), "`cwd`"),
        (with("session_id", json!("s".repeat(300))), "200 bytes"),
        (with("tool_input", padded(5 << 20)), "4 MiB"),
        (with("tool_input", padded(17 << 20)), "16 MiB"),
    ] {
        leaves_it_to_the_prompt(&project, &[], &event, cause);
    }
}

#[test]
fn wrong_usage() {
    let (project, event) = with_a_rule();
    for (flags, cause) in [
        (&["--bogus"][..], "--bogus"),
        (&["--timeout", "soon"], "soon"),
        (&["--role", "status", "--bad"], "--bad"),
        (&["--json", "--read-only"], "read-only"),
        (&["--source", "nowhere"], "nowhere"),
        (&["--role", "nobody"], "nobody"),
        (&["--as", "a\nb"], "one short line"),
    ] {
        leaves_it_to_the_prompt(&project, flags, &event.to_string(), cause);
    }
    for args in [&[][..], &["clyde"]] {
        assert_eq!(reply(project.hook(args, &event)), Value::Null);
    }
    for typed in [
        &["hook", "install", "clyde"],
        &["hook", "instal", "codex"],
        &["run", "hook", "--bogus"],
    ] {
        assert_eq!(project.run(typed).status, 2);
    }
}

#[test]
fn a_server_that_is_down_or_a_store_that_is_broken() {
    let (project, event) = with_a_rule();
    let event = event.to_string();
    let source = format!("holdpoint=http://127.0.0.1:{}", free_port());
    leaves_it_to_the_prompt(&project, &["--source", &source], &event, "cannot reach");

    let hook = project.hook(&["claude"], project.shell_request("ls"));
    let [_] = waiting(&project);
    std::fs::remove_dir_all(project.user_store_path()).unwrap();
    assert_eq!(reply(hook), Value::Null);

    project.write("broken/store.sqlite", "not a database".repeat(100));
    leaves_it_to_the_prompt(&project, &["--store", "broken"], &event, "database");
}
