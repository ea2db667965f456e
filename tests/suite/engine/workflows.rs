//! `workflows`, `disable`, `enable`, `wait` and `logs`.

use serde_json::json;

use super::{ONE_GATE, column, mentions, pid_in};
use crate::support::{Project, gate_id, run_id};

#[test]
fn each_workflow_is_listed_with_its_steps_or_its_problems() {
    let project = Project::new();
    project.write("good.yaml", format!("description: Fine\n{ONE_GATE}"));
    project.write("workflows/bad.yaml", "steps: [{id: a, call: nothing.yaml}]");
    let listed = project.json(&["workflows"]);
    assert_eq!(column(&listed, "file"), ["workflows/bad.yaml", "good.yaml"]);
    mentions(&listed[0]["problems"][0]["message"], "no file");
    assert_eq!(
        listed[1]["steps"][0],
        json!({"id": "review", "kind": "approval", "about": "", "branches": [{"when": "done", "label": null, "to": "ship"}]})
    );
    assert_eq!(
        project.json(&["workflows", "good"])[0]["description"],
        "Fine"
    );
    mentions(
        &project.refused("NOT_FOUND", &["workflows", "god"])["message"],
        "good",
    );
}

#[test]
fn a_disabled_workflow_starts_by_no_door_and_its_runs_go_on() {
    let project = Project::new();
    let run = project.start(&format!(
        "triggers: [{{event: {{source: ci, type: tag}}}}]\n{ONE_GATE}"
    ));
    project.write("outer.yaml", "steps: [{id: a, call: flow.yaml}]");
    project.json(&["emit", "ci", "tag"]);
    project.json(&["disable", "flow", "-m", "freeze"]);
    for args in [
        ["run", "flow.yaml"],
        ["run", "outer.yaml"],
        ["rerun", run_id(&run)],
    ] {
        mentions(
            &project.refused("NOT_ALLOWED", &args)["message"],
            "disabled by alice: \"freeze\"",
        );
    }
    mentions(
        &project.json(&["workflows", "outer"])[0]["problems"][0]["message"],
        "disabled",
    );
    assert_eq!(project.json(&["emit", "ci", "tag"])["workflows"], json!([]));
    let queued = project
        .database()
        .query_row("SELECT count(*) FROM deliveries", [], |row| row.get(0));
    assert_eq!(queued, Ok(0));
    assert_eq!(
        project.json(&["approve", gate_id(&run)])["status"],
        "completed"
    );

    project.refused("NOT_FOUND", &["disable", "flwo"]);
    project.json(&["enable", "flow"]);
    assert_eq!(project.json(&["run", "flow"])["status"], "waiting");
    assert_eq!(
        column(&project.audit(&[]), "kind"),
        [
            "run_started",
            "disabled",
            "decision",
            "enabled",
            "run_started"
        ]
    );
}

#[test]
fn wait_and_logs_follow_a_run_to_its_end() {
    let project = Project::new();
    let id = project.launch("steps:\n- id: a\n  pure: printf 'one\\033[31m' >&2; UNTIL_GO; echo ' two' >&2\n- {id: g, gate: approval}\n- {id: b, pure: printf three >&2; false}");
    pid_in(&project, "driver");
    assert_eq!(project.run(&["wait", &id, "--timeout", "10ms"]).status, 4);
    let [waiting, following] =
        [&["wait", &id][..], &["logs", &id, "-f"]].map(|args| project.spawn(args));
    project.write("go", "");
    project.json(&["approve", gate_id(&project.stopped(&id))]);
    assert_eq!(waiting.finish().status, 3);
    assert_eq!(
        following.finish().stdout,
        "== a ==\none two\n== b ==\nthree\n"
    );
    project.refused("NOT_FOUND", &["logs", &id, "--step", "c"]);
}
