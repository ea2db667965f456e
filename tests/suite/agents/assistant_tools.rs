//! `ask_person`, `list_workflows` and `cancel_run`, on a local store and on a served one.

use serde_json::{Value, json};

use super::client::Client;
use crate::support::{Project, gate_id, run_id, text};
use crate::team::rig::{REVIEW, Team};

/// Runs the test with the machines of alice and of bob, which share a project with `review`.
fn locally_and_served(test: impl Fn(&Project, &Project)) {
    let project = Project::new();
    project.write("workflows/review.yaml", REVIEW);
    test(&project, &project.by("bob"));
    let team = Team::new();
    test(
        &team.alice().laptop(),
        &team.member("bob", "start").laptop(),
    );
}

fn wait(client: &mut Client, run: &Value) -> Value {
    client.call(
        "inspect_run",
        json!({"run_id": run_id(run), "wait_seconds": 45}),
    )
}

fn start_first_listed(client: &mut Client) -> Value {
    let listed = client.call("list_workflows", json!({}));
    client.call("start_run", json!({"file": listed["workflows"][0]["file"]}))
}

#[test]
fn a_question_outlives_the_assistant_and_only_a_person_answers_it() {
    locally_and_served(|alice, _| {
        let mut client = Client::start(alice, "helpful");
        let schema = json!({"type": "object", "required": ["region"]});
        let inputs = json!({"load": "{{ 7 }}"});
        let question = json!({"title": "Where?", "inputs": inputs, "answer_schema": schema});
        let run = client.call("ask_person", question);
        assert_eq!(client.leave(), 0);

        let gate = &alice.json(&["gates"])[0];
        assert_eq!([&gate["title"], &gate["assistant"]], ["Where?", "helpful"]);
        assert_eq!(
            [&gate["inputs"], &gate["answer_schema"]],
            [&inputs, &schema]
        );
        let mut client = Client::start(alice, "helpful");
        for vote in [
            json!({"gate_id": gate_id(&run), "answer": {"region": "east"}}),
            json!({"gate_id": gate_id(&run), "answer": r#"{"region": "east"}"#}),
            json!({"gate_id": gate_id(&run), "reject": "never mind"}),
        ] {
            client.refused("NOT_ALLOWED", "answer_gate", vote);
        }

        alice.json(&["answer", gate_id(&run), "--value", r#"{"region": "west"}"#]);
        let done = wait(&mut client, &run);
        assert_eq!(done["status"], "completed");
        assert_eq!(done["output"], json!({"region": "west"}));
    });
}

#[test]
fn a_rejected_question_comes_back_with_the_persons_comment() {
    locally_and_served(|alice, _| {
        let mut client = Client::start(alice, "helpful");
        let run = client.call("ask_person", json!({"title": "Drop the table?"}));
        alice.json(&["reject", gate_id(&run), "--comment", "Back it up first."]);
        let done = wait(&mut client, &run);
        assert_eq!(done["status"], "rejected");
        assert_eq!(
            done["last_decision"],
            json!({"decision": "reject", "by": "alice", "actor": "person", "comment": "Back it up first."})
        );
    });
}

#[test]
fn a_bad_question_opens_nothing() {
    let project = Project::new();
    let mut client = Client::start(&project, "helpful");
    for (code, question, fault) in [
        ("INVALID_PARAMS", json!({}), "`title`"),
        ("INVALID_WORKFLOW", json!({"title": " "}), "is empty"),
        (
            "INVALID_WORKFLOW",
            json!({"title": "Which?", "answer_schema": {"type": "colour"}}),
            "not a valid JSON Schema",
        ),
        (
            "INVALID_PARAMS",
            json!({"title": "Which?", "inputs": "{}"}),
            "expected a map",
        ),
    ] {
        let message = client.refused(code, "ask_person", question);
        assert!(message.contains(fault), "{message}");
    }
    assert_eq!(project.json(&["runs"]), json!([]));
}

#[test]
fn an_assistant_cancels_only_what_it_started() {
    locally_and_served(|alice, bob| {
        let mut client = Client::start(alice, "helpful");
        let question = json!({"title": "May I?"});
        for run in [
            alice.json(&["run", "review"]),
            start_first_listed(&mut Client::start(alice, "another")),
            Client::start(alice, "another").call("ask_person", question.clone()),
            start_first_listed(&mut Client::start(bob, "helpful")),
        ] {
            client.refused("NOT_ALLOWED", "cancel_run", json!({"run_id": run_id(&run)}));
            assert_ne!(alice.json(&["show", run_id(&run)])["status"], "cancelled");
        }
        for run in [
            start_first_listed(&mut client),
            client.call("ask_person", question),
        ] {
            let cancel = json!({"run_id": run_id(&run), "comment": "Not needed."});
            let cancelled = client.call("cancel_run", cancel.clone());
            assert_eq!(cancelled["last_decision"]["comment"], "Not needed.");
            assert_eq!(alice.json(&["show", run_id(&run)])["status"], "cancelled");
            client.refused("NOT_OFFERED", "cancel_run", cancel);
        }
    });
}

#[test]
fn workflows_are_listed_with_what_it_takes_to_start_them() {
    let project = Project::new();
    let ship = "description: Ships.\nparams: {type: object}\nsteps: [{id: go, gate: approval}]";
    project.write("workflows/a-ship.yaml", ship);
    project.write("broken.yaml", "steps: [{id: go, gate: aproval}]");
    project.write("off.yaml", REVIEW);
    project.json(&["disable", "off"]);
    let listed = Client::start(&project, "helpful").call("list_workflows", json!({}));
    let rows = &listed["workflows"];
    assert_eq!(
        rows[0],
        json!({"name": "a-ship", "file": "workflows/a-ship.yaml", "description": "Ships.",
               "params_schema": {"type": "object"}, "enabled": true})
    );
    assert!(text(&rows[1]["problem"]).contains("aproval"), "{listed}");
    assert_eq!(rows[2]["enabled"], false);

    project.write("src/main.c", "");
    let mut in_subfolder = Client::start(&project.beside("project/src"), "helpful");
    assert_eq!(start_first_listed(&mut in_subfolder)["workflow"], "a-ship");
}

#[test]
fn a_missing_token_points_to_the_assistants_settings() {
    let team = Team::new();
    let laptop = team.alice().laptop().with_env("TOKEN", "");
    let call = json!({"name": "list_runs", "arguments": {}});
    let reply = Client::start(&laptop, "helpful").request("tools/call", call);
    let refusal = text(&reply["result"]["content"][0]["text"]);
    assert!(
        refusal.contains("$TOKEN") && refusal.contains("`env_vars` in Codex"),
        "{refusal}"
    );
}
