//! A run that cannot move says so.

use serde_json::json;

use super::{column, items, mentions};
use crate::support::{Project, eventually, gate_id, run_id};

#[test]
fn a_gate_whose_artifact_cannot_be_stored_waits_in_attention_with_the_cause() {
    let project = Project::new();
    let run = project.start(
        "steps:
  - {id: plan, pure: echo plan > plan; touch .holdpoint/artifacts}
  - {id: review, gate: approval, artifacts: [plan]}",
    );
    assert_eq!(
        json!([run["status"], run["attention"]["reason"]]),
        json!(["waiting", "stuck"])
    );
    mentions(&run["attention"]["detail"], "cannot write in the store");
    assert_eq!(project.json(&["tick"])["moved"], json!([]));
    mentions(
        &project.json(&["trace", run_id(&run)])[3]["text"],
        "cannot write",
    );

    project.shell("rm .holdpoint/artifacts");
    let run = project.json(&["retry", run_id(&run)]);
    assert_eq!(
        project.json(&["approve", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn drivers_that_die_before_they_record_anything_are_not_started_for_ever() {
    let project = Project::new();
    let id = project.launch(
        r#"steps:
- id: a
  effect: kill -9 $PPID; sleep 9
  recover: test -e mended || kill -9 $PPID; cat mended"#,
    );
    mentions(&project.stopped(&id)["attention"]["detail"], "died 5 times");
    project.write("mended", r#"{"happened": true}"#);
    assert_eq!(project.json(&["retry", &id])["status"], "completed");
}

#[test]
fn a_run_that_waits_for_one_of_the_clocks_drivers_says_that_it_is_queued() {
    let project = Project::new();
    for _ in 0..17 {
        let id = project.launch(
            "steps:\n- {id: t, gate: timer, for: 1h}\n- id: a\n  pure: echo >> began; UNTIL_GO",
        );
        project.stopped(&id);
    }
    project.oversleep();
    project.json(&["tick", "--detach"]);
    eventually("16 steps", || {
        (project.read("began").len() == 16).then_some(())
    });
    let runs = project.json(&["runs"]);
    let queued: Vec<_> = items(&runs)
        .iter()
        .filter(|run| run["queued"] == true)
        .collect();
    assert_eq!(queued.len(), 1);
    mentions(&queued[0]["notes"][0], "waits its turn");
    assert!(project.run(&["runs"]).stdout.contains("queued: a"));
    project.write("go", "");
    eventually("every run to end", || {
        (column(&project.json(&["runs"]), "status") == ["completed"; 17]).then_some(())
    });
}
