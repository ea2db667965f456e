//! What a step sees of the world's variables, and what nobody sees of its secrets.

use serde_json::json;

use super::mentions;
use crate::support::{Project, gate_id, run_id};

#[test]
fn a_step_gets_the_starters_variables_and_none_of_the_approvers() {
    let project = Project::new();
    let starter = project
        .with_env("PROFILE", "deployer")
        .with_env("OTHER", "1");
    let run = starter.start(
        "environment: {keep: [PROFILE, UNSET], set: {REGION: 010}}
steps: [{id: ok, gate: approval}, {id: show, effect: 'echo $PROFILE $REGION $TZ [$UNSET$OTHER]'}]
output: '{{ steps.show }}'",
    );
    assert_eq!(
        run["gate"]["then"]["environment"]["variables"],
        json!(["PROFILE=deployer", "REGION=010", "UNSET=(unset)"])
    );
    let approver = project
        .with_env("PROFILE", "admin")
        .with_env("UNSET", "x")
        .with_env("OTHER", "2")
        .with_env("TZ", "Asia/Tokyo");
    let again = approver.json(&["rerun", run_id(&run)]);
    for run in [run, again] {
        assert_eq!(
            approver.json(&["approve", gate_id(&run)])["output"],
            "deployer 010 UTC []"
        );
    }
}

#[test]
fn a_secret_reaches_its_step_and_never_the_store() {
    let project = Project::new().with_env("OUTSIDE", "from-a-variable");
    project.write("token", "\u{feff}from-a-file\r\n");
    project.write("vault", "from-a-command\n");
    let run = project.start(
        r#"environment:
  secrets: {A: {command: [cat, vault]}, B: {env: OUTSIDE}, C: {file: token}}
steps:
- id: use
  pure: echo "$A $B $C" > got; printf %.6s "$A" >&2; sleep 0.2; echo "${A#??????} $B" >&2; echo "[\"$C\"]"
output: '{{ steps.use }}'"#,
    );
    assert_eq!(
        project.read("got"),
        "from-a-command from-a-variable from-a-file\n"
    );
    assert_eq!(run["output"], json!(["***"]));
    assert_eq!(
        project.run(&["logs", run_id(&run)]).stdout,
        "== use ==\n*** ***\n"
    );
    project.shell("grep -rq from-a- .holdpoint && exit 1; true");
}

#[test]
fn a_secret_that_cannot_be_fetched_fails_its_step_before_it_begins() {
    let project = Project::new();
    project.write("empty", "\n");
    for (source, cause) in [
        ("env: NOPE", "not set"),
        ("file: nope", "no file"),
        ("file: empty", "empty"),
        ("command: exit 3", "failed"),
    ] {
        let run = project.start(&format!("environment: {{secrets: {{TOKEN: {{{source}}}}}}}\nsteps: [{{id: a, effect: echo > began}}]"));
        mentions(&run["error"], "the secret TOKEN cannot be fetched");
        mentions(&run["error"], cause);
        assert_eq!(
            json!([project.read("began"), run["effects"]]),
            json!(["", []])
        );
    }
}

#[test]
fn a_file_that_changes_while_a_secret_is_fetched_blocks_the_effect() {
    let project = Project::new();
    project.write("plan", "approved");
    let run = project.start(
        "environment: {secrets: {A: {command: echo swapped > plan; echo x}}}
steps: [{id: g, gate: approval, artifacts: [plan]}, {id: e, effect: cp plan applied}]",
    );
    assert_eq!(
        project.json(&["approve", gate_id(&run)])["attention"]["reason"],
        "blocked"
    );
    assert_eq!(project.read("applied"), "");
}

#[test]
fn check_warns_of_an_effect_that_would_get_an_approvers_variables() {
    let project = Project::new();
    for (flow, warnings) in [
        ("steps: [{id: g, gate: approval}, {id: e, effect: x}]", 1),
        (
            "steps: [{id: e, effect: x}, {id: g, gate: approval, on_reject: e}]",
            1,
        ),
        ("steps: [{id: e, effect: x}, {id: g, gate: approval}]", 0),
        (
            "environment:\nsteps: [{id: g, gate: approval}, {id: e, effect: x}]",
            0,
        ),
        (
            "environment: {keep: API_TOKEN}\nsteps: [{id: e, effect: x}]",
            1,
        ),
    ] {
        project.write("flow.yaml", flow);
        let report = project.json(&["check", "flow.yaml"]);
        assert_eq!(super::items(&report["warnings"]).len(), warnings, "{flow}");
    }
}
