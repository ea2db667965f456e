use rustix::process::Signal;
use serde_json::{Value, json};

use super::{allow, audit, recorded, reply, user_store, waiting};
use crate::support::{Project, gate_id};

fn later(request: &Value, event: &str) -> Value {
    let mut later = request.clone();
    later["hook_event_name"] = event.into();
    later
}

fn last_comment(project: &Project) -> Value {
    audit(&user_store(project)).pop().unwrap()["comment"].take()
}

#[test]
fn a_request_goes_with_its_hook_its_assistant_or_its_time() {
    let project = Project::new();
    let event = project.shell_request("make");

    let hook = project.hook(&["codex"], &event);
    let [gate] = waiting(&project);
    hook.signal(Signal::KILL);
    hook.finish();
    project.refused("STALE_GATE", &["approve", gate_id(&gate)]);
    assert_eq!(last_comment(&project), "the assistant that asked has gone");

    let mut hook = project.hook(&["codex"], &event);
    let [_] = waiting(&project);
    drop(hook.0.as_mut().unwrap().stdout.take());
    assert_eq!(reply(hook), Value::Null);
    assert_eq!(last_comment(&project), "Codex has gone");

    let hook = project.hook(&["gemini"], recorded(&project, "gemini-BeforeTool-shell"));
    let [_] = waiting(&project);
    hook.signal(Signal::TERM);
    assert_eq!(reply(hook), json!({"decision": "ask"}));

    assert_eq!(
        reply(project.hook(&["codex", "--timeout", "1ms"], &event)),
        Value::Null
    );
    assert_eq!(
        last_comment(&project),
        "its time ran out, so Codex asks for itself"
    );
    let [] = waiting(&project);
}

#[test]
fn one_that_claude_code_settled_goes_and_its_neighbours_stay() {
    let project = Project::new();
    let [make, test, mut of_subagent, mut of_other_session] =
        ["make", "test", "make", "make"].map(|command| project.shell_request(command));
    of_subagent["agent_id"] = "a1".into();
    of_other_session["session_id"] = "s2".into();
    let [first, second, third, fourth] = [&make, &test, &of_subagent, &of_other_session]
        .map(|event| project.hook(&["claude"], event));
    let [_, _, _, _] = waiting(&project);

    let mut ran = later(&make, "PostToolUse");
    ran["tool_input"]["description"] = "Added since.".into();
    assert_eq!(reply(project.hook(&["claude"], ran)), Value::Null);
    assert_eq!(reply(first), Value::Null);
    assert_eq!(last_comment(&project), "it was settled in Claude Code");
    let [_, _, _] = waiting(&project);

    assert_eq!(
        reply(project.hook(&["claude"], later(&make, "Stop"))),
        Value::Null
    );
    assert_eq!(reply(second), Value::Null);
    for gate in waiting::<2>(&project) {
        project.json(&["approve", gate_id(&gate)]);
    }
    assert_eq!([third, fourth].map(reply), [allow(), allow()]);
}

#[test]
fn geminis_next_prompt_withdraws_a_request_but_codexs_stop_does_not() {
    let project = Project::new();
    let event = recorded(&project, "codex-PermissionRequest-shell");
    let codex = project.hook(&["codex"], &event);
    let gemini = project.hook(&["gemini"], recorded(&project, "gemini-BeforeTool-shell"));
    let [_, _] = waiting(&project);
    reply(project.hook(&["codex"], later(&event, "Stop")));
    reply(project.hook(&["gemini"], recorded(&project, "gemini-BeforeAgent")));
    assert_eq!(reply(gemini), json!({"decision": "ask"}));
    let [gate] = waiting(&project);
    project.json(&["approve", gate_id(&gate)]);
    assert_eq!(reply(codex), allow());
}

#[test]
fn a_call_with_no_command_or_file_is_known_by_all_of_its_arguments() {
    let project = Project::new();
    let [a, b] = ["a", "b"].map(|url| project.request("WebFetch", json!({"url": url})));
    let [first, second] = [&a, &b].map(|event| project.hook(&["claude"], event));
    let [_, _] = waiting(&project);
    reply(project.hook(&["claude"], later(&a, "PostToolUse")));
    assert_eq!(reply(first), Value::Null);
    let [gate] = waiting(&project);
    project.json(&["approve", gate_id(&gate)]);
    assert_eq!(reply(second), allow());
}
