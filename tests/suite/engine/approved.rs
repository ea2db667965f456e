//! What is approved is what runs: approved artifacts, their copies, and asking again after a repin.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{column, items, mentions};
use crate::support::{Project, gate_id, run_id, text};

const REVIEW: &str = "{id: review, gate: approval, artifacts: [change.sql]}";
const TWO_REVIEW: &str =
    "{id: review, gate: approval, artifacts: [change.sql], policy: {quorum: 2}}";
const SOAK: &str = "{id: soak, gate: timer, for: 1h}";
const APPLY: &str = "{id: apply, effect: cat change.sql >> applied}";
const APPLY_COPY: &str = r#"{id: apply, effect: 'cat "$F" >> applied', env: {F: "{{ gates.review.artifacts['change.sql'] }}"}}"#;

fn started(steps: &[&str]) -> (Project, Value) {
    let project = Project::new();
    project.write("change.sql", "select 1;\n");
    project.write("ship.sh", "echo old >> applied\n");
    let run = project.start(&format!("pins: [ship.sh]\nsteps: [{}]", steps.join(", ")));
    (project, run)
}

fn approve(project: &Project, run: &Value) -> Value {
    project.json(&["approve", gate_id(run)])
}

fn approve_by_two(project: &Project, run: &Value) -> Value {
    assert_eq!(gate_id(&approve(&project.by("bob"), run)), gate_id(run));
    approve(&project.by("dana"), run)
}

#[test]
fn an_artifact_that_changes_after_approval_blocks_every_stop_before_the_effect() {
    for stop in [
        SOAK,
        "{id: again, gate: approval}",
        "{id: again, gate: input}",
    ] {
        let (project, run) = started(&[REVIEW, "{id: lint, pure: cat change.sql}", stop, APPLY]);
        let waiting = approve(&project, &run);
        project.write("change.sql", "drop table t;\n");
        mentions(
            &project.refused("BLOCKED", &["approve", gate_id(&waiting)])["message"],
            "since it was approved",
        );
        let attention = project.json(&["show", run_id(&run)])["attention"].take();
        assert_eq!(attention["reason"], "blocked");
        mentions(&attention["pins"][0]["diff"], "+drop table t;");
        project.write("change.sql", "select 1;\n");
        assert_eq!(approve(&project, &waiting)["status"], "completed");
        assert_eq!(project.read("applied"), "select 1;\n");
    }
}

#[test]
fn the_clock_does_not_wake_a_run_onto_a_changed_artifact() {
    let (project, run) = started(&[REVIEW, SOAK, APPLY]);
    approve(&project, &run);
    std::fs::remove_file(project.path("change.sql")).unwrap();
    project.oversleep();
    assert_eq!(
        column(&project.json(&["tick"])["skipped"], "run_id"),
        [run_id(&run)]
    );
    assert!(!project.path("applied").exists());
}

#[test]
fn a_pinned_script_that_changes_after_its_approval_blocks_the_run() {
    let swap = "{id: test, pure: echo 'echo new >> applied' > ship.sh}";
    let (project, run) = started(&[
        REVIEW,
        "{id: staging, effect: 'true'}",
        swap,
        "{id: ship, effect: sh ship.sh}",
    ]);
    assert_eq!(approve(&project, &run)["attention"]["reason"], "blocked");
    assert!(!project.path("applied").exists());
}

#[test]
fn the_runs_own_steps_may_change_an_artifact_and_an_effect_ends_its_pin() {
    let (project, run) = started(&[
        REVIEW,
        "{id: format, pure: echo 'SELECT 1;' > change.sql}",
        SOAK,
        APPLY,
    ]);
    assert_eq!(
        approve(&project, &approve(&project, &run))["status"],
        "completed"
    );
    assert_eq!(project.read("applied"), "SELECT 1;\n");
    assert!(column(&project.json(&["trace", run_id(&run)]), "kind").contains(&"unpinned"));

    let (project, run) = started(&[REVIEW, APPLY, SOAK]);
    let soaking = approve(&project, &run);
    project.write("change.sql", "the next change");
    assert_eq!(approve(&project, &soaking)["status"], "completed");
}

#[test]
fn a_draft_that_is_rewritten_after_a_later_rejection_is_reviewed_afresh() {
    let draft = "{id: draft, pure: 'echo \"$WHY\" > change.sql', env: {WHY: \"{{ gates.legal.comment | default('v1') }}\"}}";
    let (project, run) = started(&[
        draft,
        REVIEW,
        "{id: legal, gate: approval, on_reject: draft}",
        APPLY_COPY,
    ]);
    let again = project.json(&["reject", gate_id(&approve(&project, &run)), "-m", "v2"]);
    assert_eq!(
        approve(&project, &approve(&project, &again))["status"],
        "completed"
    );
    assert_eq!(project.read("applied"), "v2\n");
}

#[test]
fn the_approved_copy_is_read_only_keeps_its_name_and_holds_the_approved_bytes_whatever_is_done() {
    let spoil = r#"{id: spoil, effect: 'echo x > change.sql; rm -f "$F"; echo x > "$F"', env: {F: "{{ gates.review.artifacts['change.sql'] }}"}}"#;
    let (project, run) = started(&[REVIEW, spoil, APPLY_COPY]);
    approve(&project, &run);
    assert_eq!(project.read("applied"), "select 1;\n");

    let run = project.start(&format!(
        "steps: [{REVIEW}]\noutput: '{{{{ gates.review.artifacts }}}}'"
    ));
    let output = approve(&project, &run)["output"].take();
    let copy = std::path::Path::new(text(&output["change.sql"]));
    assert!(copy.is_absolute() && copy.ends_with("change.sql"));
    assert_eq!(std::fs::read_to_string(copy).unwrap(), "x\n");
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o222, 0);
}

#[test]
fn a_damaged_copy_is_not_shown_approved_or_used() {
    let (project, run) = started(&[REVIEW, SOAK, APPLY_COPY]);
    let digest = text(&run["gate"]["artifacts"][0]["ref"]);
    let copy = format!(".holdpoint/artifacts/{digest}");
    project.write(&copy, "select 2;\n");
    project.refused("STORE_ERROR", &["artifact", digest]);
    mentions(
        &project.refused("STORE_ERROR", &["approve", gate_id(&run)])["message"],
        "change.sql",
    );
    project.write(&copy, "select 1;\n");
    let soaking = approve(&project, &run);
    project.write(&copy, "select 2;\n");
    mentions(&approve(&project, &soaking)["error"], "STORE_ERROR");
    assert!(!project.path("applied").exists());

    let again = project.json(&["rerun", run_id(&run)]);
    assert_eq!(project.run(&["artifact", digest]).stdout, "select 1;\n");
    std::fs::remove_file(project.path(&copy)).unwrap();
    project.refused("STORE_ERROR", &["approve", gate_id(&again)]);
    assert_eq!(
        project.json(&["reject", gate_id(&again)])["status"],
        "rejected"
    );
}

#[test]
fn repinning_what_no_policy_approved_lets_the_run_go_on_with_the_new_file() {
    let (project, run) = started(&[REVIEW, SOAK, APPLY_COPY]);
    let soaking = approve(&project, &run);
    project.write("change.sql", "select 2;\n");
    assert_eq!(
        gate_id(&project.json(&["repin", run_id(&run)])),
        gate_id(&soaking)
    );
    approve(&project, &soaking);
    assert_eq!(project.read("applied"), "select 2;\n");
}

#[test]
fn repinning_what_a_policy_approved_goes_back_to_that_gate() {
    let (project, run) = started(&[
        TWO_REVIEW,
        "{id: render, pure: cp change.sql out}",
        SOAK,
        "{id: apply, effect: cp out applied}",
    ]);
    let soaking = approve_by_two(&project, &run);
    project.write("change.sql", "select 2;\n");
    project.refused("BLOCKED", &["approve", gate_id(&soaking)]);
    assert_eq!(
        project.json(&["show", run_id(&run)])["attention"]["asks_again"],
        json!(["review"])
    );

    let again = project.by("olga").json(&["repin", run_id(&run)]);
    let gate = &again["gate"];
    assert_eq!(
        json!([
            gate["step"],
            gate["distinct_approvers"],
            gate["repinned"][0]["by"]
        ]),
        json!(["review", [], "olga"])
    );
    mentions(&gate["repinned"][0]["files"][0]["diff"], "+select 2;");
    project.refused("STALE_GATE", &["approve", gate_id(&soaking)]);
    approve(&project, &approve_by_two(&project, &again));
    assert_eq!(project.read("applied"), "select 2;\n");
}

/// Approved by two gates, shipped to staging, and held in its soak by a script that was then repinned.
fn repinned_after_staging() -> (Project, Value) {
    let steps = [
        TWO_REVIEW,
        "{id: legal, gate: approval, policy: {quorum: 1}}",
        "{id: staging, effect: sh ship.sh}",
        SOAK,
        "{id: production, effect: sh ship.sh}",
    ];
    let (project, run) = started(&steps);
    approve(&project, &approve_by_two(&project, &run));
    project.write("ship.sh", "echo new >> applied\n");
    let again = project.json(&["repin", run_id(&run)]);
    (project, again)
}

#[test]
fn after_an_effect_each_gate_is_asked_again_and_no_effect_is_repeated() {
    let (project, mut run) = repinned_after_staging();
    for script in ["echo newer >> applied\n", "echo newest >> applied\n"] {
        let then = &run["gate"]["then"];
        assert_eq!(
            json!([run["step"], then["approve"], then["after_approve"]["step"]]),
            json!(["review", [], "legal"])
        );
        run = approve_by_two(&project, &run);
        assert_eq!(run["step"], "legal");
        assert_eq!(approve(&project, &run)["step"], "soak");
        project.write("ship.sh", script);
        run = project.json(&["repin", run_id(&run)]);
    }
    let soaking = approve(&project, &approve_by_two(&project, &run));
    assert_eq!(approve(&project, &soaking)["status"], "completed");
    assert_eq!(project.read("applied"), "old\nnewest\n");
}

#[test]
fn a_script_that_is_turned_down_or_left_undecided_does_not_run_on_the_way_out() {
    let review = "{id: review, gate: approval, artifacts: [change.sql], policy: {quorum: 1}, timeout: 1h, on_reject: undo}";
    let cases = [
        ("ship.sh", "pure", true),
        ("ship.sh", "effect", true),
        ("ship.sh", "pure", false),
        ("change.sql", "pure", true),
    ];
    for (file, between, rejected) in cases {
        let steps = [
            review,
            &format!("{{id: first, {between}: 'true'}}"),
            SOAK,
            "{id: undo, effect: sh ship.sh}",
        ];
        let (project, run) = started(&steps);
        approve(&project, &run);
        let old = project.read(file);
        project.write(file, "echo new >> applied\n");
        let again = project.json(&["repin", run_id(&run)]);
        if rejected {
            project.json(&["reject", gate_id(&again)]);
        } else {
            project.oversleep();
            project.json(&["tick"]);
        }
        assert_eq!(
            project.stopped(run_id(&run))["attention"]["asks_again"],
            json!(["review"])
        );
        assert!(!project.path("applied").exists());
        project.write(file, old);
        assert_eq!(
            project.json(&["retry", run_id(&run)])["status"],
            "completed"
        );
        assert_eq!(project.read("applied"), "old\n");
    }
}

#[test]
fn a_second_repin_does_not_move_the_step_that_the_run_goes_back_to() {
    let gate = |id: &str, file: &str| {
        format!("{{id: {id}, gate: approval, artifacts: [{file}], policy: {{quorum: 1}}}}")
    };
    let (project, mut run) = started(&[
        &gate("a", "change.sql"),
        "{id: first, effect: echo other > other.txt}",
        &gate("b", "change.sql"),
        "{id: render, pure: cp change.sql out}",
        &gate("c", "other.txt"),
        SOAK,
        "{id: apply, effect: cp out applied}",
    ]);
    (0..3).for_each(|_| run = approve(&project, &run));
    for file in ["change.sql", "other.txt"] {
        project.write(file, "new");
        run = project.json(&["repin", run_id(&run)]);
    }
    for step in ["a", "b", "c", "soak"] {
        assert_eq!(run["step"], step);
        run = approve(&project, &run);
    }
    assert_eq!(project.read("applied"), "new");
}

#[test]
fn no_gate_that_approved_the_old_file_is_passed_over() {
    let gate = |id: &str| format!("{{id: {id}, gate: approval, policy: {{quorum: 1}}}}");
    let ship = "{id: ship, effect: sh ship.sh}";
    let swap = |project: &Project, run: &Value, word: &str| {
        project.write("ship.sh", format!("echo {word} >> applied\n"));
        project.json(&["repin", run_id(run)])
    };
    // A second repin, while the first is still being approved.
    let (project, run) = started(&[&gate("security"), &gate("release"), SOAK, ship]);
    approve(&project, &approve(&project, &run));
    assert_eq!(
        approve(&project, &swap(&project, &run, "new"))["step"],
        "release"
    );
    let again = swap(&project, &run, "newer");
    assert_eq!(
        [&again["step"], &approve(&project, &again)["step"]],
        ["security", "release"]
    );

    // An answer that takes the flow round the gate.
    let triage = "{id: triage, gate: input, policy: {quorum: 1}, route: '{{ steps.triage }}', routes: {1: security, 2: soak}}";
    let (project, run) = started(&[triage, &gate("security"), SOAK, ship]);
    approve(
        &project,
        &project.json(&["answer", gate_id(&run), "--value", "1"]),
    );
    let soaking = project.json(&[
        "answer",
        gate_id(&swap(&project, &run, "new")),
        "--value",
        "2",
    ]);
    let last = approve(&project, &soaking);
    assert_eq!(
        (text(&last["step"]), project.path("applied").exists()),
        ("security", false)
    );
    assert_eq!(approve(&project, &last)["status"], "completed");

    // A loop that is at the gate anyway asks it once.
    let (project, run) = started(&[
        &gate("review"),
        "{id: ship, effect: sh ship.sh, next: review}",
    ]);
    approve(&project, &run);
    approve(&project, &swap(&project, &run, "new"));
    assert_eq!(project.read("applied"), "old\nnew\n");
}

#[test]
fn a_gate_that_is_asked_again_after_an_effect_keeps_its_answer_and_the_files_that_were_used() {
    let review = "{id: review, gate: input, artifacts: [change.sql], answer: {type: integer}, policy: {quorum: 1}}";
    let last =
        r#"{id: last, effect: 'sh ship.sh; echo $N >> applied', env: {N: "{{ steps.review }}"}}"#;
    let (project, run) = started(&[
        review,
        "{id: use, effect: rm change.sql}",
        SOAK,
        APPLY_COPY,
        last,
    ]);
    project.json(&["answer", gate_id(&run), "--value", "100"]);
    project.write("ship.sh", "echo new >> applied\n");
    let again = project.json(&["repin", run_id(&run)]);
    assert_eq!(again["gate"]["artifacts"], run["gate"]["artifacts"]);
    project.refused(
        "INVALID_ANSWER",
        &["answer", gate_id(&again), "--value", "3"],
    );
    approve(&project, &approve(&project, &again));
    assert_eq!(project.read("applied"), "select 1;\nnew\n100\n");
}

#[test]
fn a_repin_is_shown_at_the_gate_that_was_waiting() {
    let (project, run) = started(&[REVIEW]);
    project.write("ship.sh", "echo old >> applied\n# first\r./backup.sh\n");
    project.by("carol").json(&["repin", run_id(&run)]);
    let shown = project.run(&["gate", gate_id(&run)]).stdout;
    assert!(
        shown.contains("carol repinned ship.sh while this gate waited")
            && shown.contains("+# first␍./backup.sh"),
        "{shown}"
    );
}

#[test]
fn the_infra_example_applies_only_what_two_people_approved() {
    let project = Project::new();
    project.write(
        "holdpoint.toml",
        include_str!("../../../examples/holdpoint.toml"),
    );
    project.write(
        "scripts/terraform.sh",
        include_str!("../../../examples/scripts/terraform.sh"),
    );
    let run = project
        .by("carol")
        .start(include_str!("../../../examples/infra.yaml"));
    assert_eq!(
        (
            text(&run["gate"]["inputs"]["plan"]),
            items(&run["warnings"]).len()
        ),
        ("1 to add, 1 to change, 1 to destroy", 0)
    );
    let soaking = approve_by_two(&project, &run);
    let scratch = format!(".holdpoint/runs/{}", run_id(&run));
    for file in [
        format!("{scratch}/tfplan"),
        format!("{scratch}/plan.txt"),
        "scripts/terraform.sh".into(),
    ] {
        let approved = project.read(&file);
        project.write(&file, "2 0\n");
        project.refused("BLOCKED", &["approve", gate_id(&soaking)]);
        project.write(&file, approved);
    }
    let digest = text(&run["gate"]["artifacts"][1]["ref"]);
    project.write(&format!("{scratch}/.approved/{digest}/tfplan"), "2 0\n");
    project.write(
        "flow.yaml",
        "steps: [{id: apply, effect: echo 0 > infra.state}]",
    );
    assert_eq!(
        approve(&project, &soaking)["output"],
        "Applied: 2 replicas became 5."
    );
    assert_eq!(project.read("infra.state"), "5\n");

    // Nor does a plan that was repinned, without the text that people read, before anyone voted.
    let run = project
        .by("carol")
        .start(include_str!("../../../examples/infra.yaml"));
    project.write(&format!(".holdpoint/runs/{}/tfplan", run_id(&run)), "5 0\n");
    project.json(&["repin", run_id(&run)]);
    assert_eq!(
        approve(&project, &approve_by_two(&project, &run))["status"],
        "failed"
    );
    assert_eq!(project.read("infra.state"), "5\n");
}
