//! Projects that are moved or copied while their runs wait.

use serde_json::{Value, json};

use super::{column, items, mentions};
use crate::support::{Project, eventually, gate_id, run_id};

const RELEASE: &str = r#"
pins: [flow.yaml]
steps:
  - {id: plan, pure: echo plan > "$HOLDPOINT_RUN_DIR/plan"}
  - {id: review, gate: approval, artifacts: ["{{ run.dir }}/plan"]}
  - {id: ship, effect: basename "$PWD" >> marks}"#;

#[track_caller]
fn held(project: &Project, run: &Value, why: &str) {
    let attention = project.json(&["runs", "--attention"]);
    let found = items(&attention)
        .iter()
        .find(|it| run_id(it) == run_id(run));
    let attention = &found.expect("it is not in Attention")["attention"];
    assert_eq!(attention["reason"], "stuck");
    mentions(&attention["detail"], why);
}

#[test]
fn looking_at_a_copy_repeats_no_effect() {
    let project = Project::new();
    let run = project.start(
        r#"steps: [{id: t, gate: timer, for: 1h}, {id: e, effect: basename "$PWD" >> marks}]"#,
    );
    project.oversleep();
    project.shell("cp -r . ../copy");
    let copy = project.beside("copy");
    let look = copy.run(&["--read-only", "runs"]).stderr;
    assert!(look.contains("moved, copied or restored"), "{look}");
    held(&copy, &run, "a copy of the project at");
    assert_eq!(copy.json(&["tick"])["moved"], json!([]));
    project.run_when(run_id(&run), |run| run["status"] == "completed");
    assert_eq!(
        [project.read("marks"), copy.read("marks")],
        ["project\n", ""]
    );

    copy.json(&["retry", run_id(&run)]);
    copy.run_when(run_id(&run), |run| run["status"] == "completed");
    assert_eq!(
        [project.read("marks"), copy.read("marks")],
        ["project\n", "copy\n"]
    );
}

#[test]
fn a_moved_run_loses_no_approval_and_goes_on_in_the_new_place() {
    let project = Project::new();
    let finished = project.json(&["reject", gate_id(&project.start(RELEASE))]);
    let run = project.start(RELEASE);
    project.shell("mv ../project ../moved");
    let moved = project.beside("moved");
    let refusal = moved.refused("BLOCKED", &["approve", gate_id(&run)]);
    mentions(&refusal["message"], "has been moved from");
    mentions(&refusal["hint"], "holdpoint retry");

    assert_eq!(
        moved.json(&["retry", run_id(&run)])["attention"],
        json!(null)
    );
    assert_eq!(
        moved.json(&["approve", gate_id(&run)])["status"],
        "completed"
    );
    moved.json(&[
        "approve",
        gate_id(&moved.json(&["rerun", run_id(&finished)])),
    ]);
    assert_eq!(moved.read("marks"), "moved\nmoved\n");
    let audit = moved.audit(&[run_id(&run)]);
    assert_eq!(
        json!([audit[1]["kind"], audit[1]["dir"]]),
        json!(["retried", moved.dir()])
    );
}

#[test]
fn adopt_takes_every_held_run_and_moving_back_needs_no_repair() {
    let project = Project::new();
    let runs = [project.start(RELEASE), project.start(RELEASE)];
    let moved = project.beside("moved");
    project.shell("mv ../project ../moved");
    held(&moved, &runs[0], "moved");
    moved.shell("mv ../moved ../project");
    assert_eq!(project.json(&["runs", "--attention"]), json!([]));
    assert_eq!(project.json(&["adopt"]), json!({"adopted": []}));

    project.shell("mv ../project ../moved");
    let ids = runs.each_ref().map(run_id);
    assert_eq!(moved.json(&["adopt"]), json!({"adopted": ids}));
    for run in &runs {
        moved.json(&["approve", gate_id(run)]);
    }
    assert_eq!(moved.read("marks"), "moved\nmoved\n");
}

#[test]
fn another_way_to_the_same_folder_is_no_move() {
    let project = Project::new();
    let run = project.start(RELEASE);
    project.shell("mv ../project ../moved; ln -s moved ../project");
    let approved = project.beside("moved").json(&["approve", gate_id(&run)]);
    assert_eq!(approved["status"], "completed");
}

#[test]
fn a_copy_that_was_made_before_places_were_recorded_is_held_too() {
    let project = Project::new();
    let run = project.start(RELEASE);
    let forget = "DELETE FROM places; UPDATE runs SET state = json_remove(state, '$.home')";
    project.database().execute_batch(forget).unwrap();
    project.shell("cp -r . ../copy");
    held(&project.beside("copy"), &run, "a copy");
    assert_eq!(project.json(&["runs", "--attention"]), json!([]));
    project.shell("mv ../project ../moved");
    held(&project.beside("moved"), &run, "moved from");
}

#[test]
fn an_event_that_was_queued_before_a_copy_waits_for_a_person_there() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        format!("triggers: [{{event: {{source: ci, type: tag}}}}]{RELEASE}"),
    );
    project.json(&["emit", "ci", "tag"]);
    project.shell("cp -r . ../copy");
    let copy = project.beside("copy");
    let stuck = copy.json(&["runs", "--attention"]);
    assert_eq!(column(&stuck, "trigger"), ["event ci tag"]);
    copy.json(&[
        "approve",
        gate_id(&copy.json(&["retry", run_id(&stuck[0])])),
    ]);
    assert_eq!([project.read("marks"), copy.read("marks")], ["", "copy\n"]);
}

#[test]
fn a_copy_works_in_its_own_folder_whichever_way_the_original_was_reached() {
    let project = Project::new();
    project.start(RELEASE);
    // The store now knows itself by the link's path, and a new run works in the real folder.
    project.shell("mv ../project ../real; ln -s real ../project");
    let real = project.beside("real");
    let run = real.start(RELEASE);
    real.shell("cp -r . ../copy");
    let copy = project.beside("copy");
    copy.json(&["retry", run_id(&run)]);
    copy.json(&["approve", gate_id(&run)]);
    assert_eq!([real.read("marks"), copy.read("marks")], ["", "copy\n"]);
}

#[test]
fn a_step_is_not_stopped_because_its_store_was_seen_by_another_path() {
    let project = Project::new();
    let id = project.launch("steps:\n- id: a\n  effect: touch begun; UNTIL_GO");
    eventually("the step", || {
        project.dir().join("begun").exists().then_some(())
    });
    // This is how a store that is driven in a container looks from its host.
    let elsewhere = "UPDATE places SET path = '/app/.holdpoint';
                     UPDATE runs SET state = json_set(state, '$.home', '/app/.holdpoint')";
    project.database().execute_batch(elsewhere).unwrap();
    assert_eq!(project.json(&["runs", "--attention"]), json!([]));
    project.write("go", "");
    assert_eq!(project.stopped(&id)["status"], "completed");
}

#[test]
fn a_run_that_was_moved_during_a_step_is_held_once_its_driver_has_gone() {
    let project = Project::new();
    let id = project.launch("steps:\n- id: a\n  pure: touch begun; UNTIL_GO");
    eventually("the step", || {
        project.dir().join("begun").exists().then_some(())
    });
    project.shell("mv ../project ../moved");
    let moved = project.beside("moved");
    moved.json(&["tick"]);
    moved.write("go", "");
    held(&moved, &moved.stopped(&id), "has been moved from");
}
