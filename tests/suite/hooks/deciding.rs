use serde_json::{Value, json};

use super::{allow, audit, decision, deny, recorded, reply, user_store, waiting};
use crate::support::{Project, eventually, gate_id, run_id, text};

fn artifact(project: &Project, gate: &Value) -> String {
    project
        .run(&["artifact", text(&gate["artifacts"][0]["ref"])])
        .stdout
}

#[test]
fn a_request_is_listed_in_any_folder_and_each_assistant_hears_the_decision_in_its_own_form() {
    let project = Project::new();
    let elsewhere = project.beside("other");
    elsewhere.write("holdpoint.toml", "");
    let why = "Not \"now\"\n$(date)";
    let gemini = (
        json!({"decision": "allow"}),
        json!({"decision": "deny", "reason": why}),
    );
    for (name, event, (allowed, denied)) in [
        (
            "claude",
            project.shell_request("echo ran > marker"),
            (allow(), deny(why)),
        ),
        (
            "codex",
            recorded(&project, "codex-PermissionRequest-shell"),
            (allow(), deny(why)),
        ),
        (
            "gemini",
            recorded(&project, "gemini-BeforeTool-shell"),
            gemini,
        ),
    ] {
        let hook = project.hook(&[name], &event);
        let [gate] = waiting(&elsewhere);
        let call =
            json!({"tool": event["tool_name"], "input": event["tool_input"], "cwd": project.dir()});
        assert_eq!(gate["tool_call"], call);
        assert_eq!(
            json!([
                gate["title"],
                gate["kind"],
                gate["assistant"],
                gate["source"],
                gate["project"],
                gate["correlation_id"]
            ]),
            json!([
                "echo ran > marker",
                "approval",
                name,
                "assistants",
                project.dir(),
                event["session_id"]
            ])
        );
        elsewhere.json(&["approve", gate_id(&gate)]);
        assert_eq!(reply(hook), allowed);

        let hook = project.hook(&[name], &event);
        let [gate] = waiting(&elsewhere);
        elsewhere.json(&["reject", gate_id(&gate), "-m", why]);
        assert_eq!(reply(hook), denied);
    }
    assert!(!project.path(".holdpoint").exists());
}

#[test]
fn a_named_store_takes_the_request_and_the_repository_is_its_project() {
    let project = Project::new().with_flags(&["--store", "kept"]);
    project.write(".git/HEAD", "");
    project.write("src/a", "");
    let mut event = project.shell_request("make");
    event["cwd"] = json!(project.path("src"));
    let _hook = project.hook(&["codex"], event);
    let [gate] = waiting(&project);
    assert_eq!(
        json!([gate["source"], gate["project"]]),
        json!(["local", project.dir()])
    );
}

#[test]
fn handing_back_or_cancelling_leaves_it_to_the_assistants_own_prompt() {
    let project = Project::new();
    for (name, event, own_prompt) in [
        ("codex", project.shell_request("make"), Value::Null),
        (
            "gemini",
            recorded(&project, "gemini-BeforeTool-shell"),
            json!({"decision": "ask"}),
        ),
    ] {
        let hook = project.hook(&[name], &event);
        let [gate] = waiting(&project);
        project.json(&["hand-back", gate_id(&gate)]);
        assert_eq!(reply(hook), own_prompt);
        assert_eq!(
            audit(&user_store(&project)).pop().unwrap()["decision"],
            "hand_back"
        );
        let late = project.refused("STALE_GATE", &["approve", gate_id(&gate)]);
        assert_eq!(
            late["message"],
            "this gate was already handed back by alice"
        );

        let hook = project.hook(&[name], &event);
        let [gate] = waiting(&project);
        project.json(&["cancel", run_id(&gate)]);
        assert_eq!(reply(hook), own_prompt);
    }
    let run = project.start("steps: [{id: review, gate: approval}]");
    project.refused("NOT_OFFERED", &["hand-back", gate_id(&run)]);
}

#[test]
fn every_kind_of_edit_has_its_diff() {
    let project = Project::new();
    project.write("notes.txt", "one\ntwo\nthree\n");
    let edited = (
        "Edit notes.txt",
        "--- a/notes.txt\n+++ b/notes.txt\n@@ -1,3 +1,3 @@\n one\n-two\n+TWO\n three\n",
    );
    let written = (
        "Write marker",
        "--- /dev/null\n+++ b/marker\n@@ -0,0 +1 @@\n+ran\n",
    );
    let edit =
        json!({"file_path": project.path("notes.txt"), "old_string": "two", "new_string": "TWO"});
    let write = json!({"file_path": project.path("marker"), "content": "ran\n"});
    for (name, event, (title, diff)) in [
        ("claude", project.request("Edit", edit), edited),
        ("claude", project.request("Write", write), written),
        (
            "codex",
            recorded(&project, "codex-PermissionRequest-patch"),
            edited,
        ),
        (
            "codex",
            recorded(&project, "codex-PermissionRequest-write"),
            written,
        ),
        (
            "gemini",
            recorded(&project, "gemini-BeforeTool-patch"),
            edited,
        ),
        (
            "gemini",
            recorded(&project, "gemini-BeforeTool-write"),
            written,
        ),
    ] {
        let hook = project.hook(&[name], event);
        let [gate] = waiting(&project);
        assert_eq!(
            (text(&gate["title"]), artifact(&project, &gate).as_str()),
            (title, diff)
        );
        project.json(&["approve", gate_id(&gate)]);
        assert!(reply(hook).to_string().contains("allow"));
    }
}

#[test]
fn a_file_that_changes_is_asked_about_again_and_the_old_approval_does_not_pass() {
    use rustix::process::Signal;
    let project = Project::new();
    project.write("notes.txt", "two\n");
    let write = json!({"file_path": project.path("notes.txt"), "content": "new\n"});
    let hook = project.hook(&["claude"], project.request("Write", write));
    let next_after = |old: &Value| {
        eventually("a new request", || {
            let [gate] = waiting(&project);
            (gate_id(&gate) != gate_id(old)).then_some(gate)
        })
    };

    let [first] = waiting(&project);
    project.write("notes.txt", "mine\n");
    let second = next_after(&first);
    assert!(artifact(&project, &second).ends_with("-mine\n+new\n"));
    assert!(text(&second["notes"][0]).contains("changed after its diff was made"));
    project.refused("STALE_GATE", &["approve", gate_id(&first)]);

    // Stopped, the hook cannot see this change until after the approval.
    eventually("the hook to stop outside a write", || {
        hook.signal(Signal::STOP);
        let database =
            rusqlite::Connection::open(project.user_store_path().join("store.sqlite")).unwrap();
        let is_free = database
            .execute_batch("PRAGMA busy_timeout = 200; BEGIN IMMEDIATE; COMMIT")
            .ok();
        is_free.or_else(|| {
            hook.signal(Signal::CONT);
            None
        })
    });
    project.write("notes.txt", "yours\n");
    project.json(&["approve", gate_id(&second)]);
    hook.signal(Signal::CONT);
    let third = next_after(&second);
    assert!(artifact(&project, &third).ends_with("-yours\n+new\n"));
    project.json(&["reject", gate_id(&third)]);
    assert_eq!(
        reply(hook),
        deny("alice rejected this, and gave no reason.")
    );
}

#[test]
fn claude_codes_questions_are_a_form_and_its_plan_is_markdown() {
    let project = Project::new();
    let options = json!([{"label": "Red", "description": "Warm."}, {"label": "Blue", "description": "Cool."}]);
    let questions = json!([
        {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": false},
        {"question": "Which trims?", "header": "Trims", "options": options, "multiSelect": true},
    ]);
    project.json(&["rules", "add", "--allow", "--tool", "AskUserQuestion"]);
    let hook = project.hook(
        &["claude"],
        project.request("AskUserQuestion", json!({"questions": questions})),
    );
    let [gate] = waiting(&project);
    assert_eq!(gate["title"], "Which colour?");
    project.refused("INVALID_ANSWER", &["approve", gate_id(&gate)]);
    let value = r#"{"Which colour?": "Blue", "Which trims?": ["Red", "Blue"]}"#;
    project.json(&["answer", gate_id(&gate), "--value", value]);
    let answers = json!({"Which colour?": "Blue", "Which trims?": "Red, Blue"});
    let input = json!({"questions": questions, "answers": answers});
    assert_eq!(
        reply(hook),
        decision(json!({"behavior": "allow", "updatedInput": input}))
    );

    let plan = json!({"plan": "# Tidy up\n\n1. Delete it.\n", "planFilePath": "/p.md"});
    let hook = project.hook(&["claude"], project.request("ExitPlanMode", plan.clone()));
    let [gate] = waiting(&project);
    assert_eq!(
        json!([gate["title"], gate["artifacts"][0]["name"]]),
        json!(["Plan: Tidy up", "plan.md"])
    );
    assert_eq!(artifact(&project, &gate), plan["plan"]);
    project.json(&["approve", gate_id(&gate)]);
    assert_eq!(
        reply(hook),
        decision(json!({"behavior": "allow", "updatedInput": plan}))
    );
}

#[test]
fn what_is_no_permission_request_gets_no_reply_and_makes_no_store() {
    let project = Project::new();
    for name in [
        "codex-Stop",
        "gemini-BeforeAgent",
        "gemini-BeforeTool-read",
        "gemini-BeforeTool-question",
    ] {
        let assistant = name.split('-').next().unwrap();
        assert_eq!(
            reply(project.hook(&[assistant], recorded(&project, name))),
            Value::Null
        );
    }
    assert!(!project.user_store_path().exists());
}
