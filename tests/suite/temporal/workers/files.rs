//! Files that are written on one worker, approved, and used on another.

use serde_json::{Value, json};

use super::rig::{Team, ended, held};
use crate::support::net::{CLIENT, RealEngine, send};
use crate::support::{Project, eventually, gate_id, run_id, text};

const PLAN: &str = r#"
pins: [ship.sh]
steps:
  - id: plan
    pure: |
      set -e
      echo "plan of $HOLDPOINT_RUN_ID" > plan.txt
      cd "$HOLDPOINT_RUN_DIR"
      mkdir -p bin empty
      printf '#!/bin/sh\necho built\n' > bin/tool
      chmod +x bin/tool
      ln -s bin/tool link
      head -c 3000000 /dev/zero | tr '\0' x
      env >&2
  - {id: review, gate: approval, artifacts: [plan.txt, "{{ run.dir }}/bin/tool"]}
  - id: ship
    effect: 'sh ship.sh; cat plan.txt "$APPROVED"; "$HOLDPOINT_RUN_DIR/link"; ls "$HOLDPOINT_RUN_DIR"; wc -c; basename "$PWD"'
    with: "{{ steps.plan }}"
    env: {APPROVED: "{{ gates.review.artifacts['plan.txt'] }}"}
output: "{{ steps.ship }}"
"#;

fn plan_on_one_worker_and_ship_on_another(team: &Team) -> Value {
    team.write("ship.sh", "echo shipped");
    team.copy(2).write("plan.txt", "left by an earlier run");
    let first = team.worker(1);
    let run = team.start("plan", PLAN);
    drop(first);
    let (id, plan) = (run_id(&run), format!("plan of {}", run_id(&run)));
    // Reading takes no worker.
    assert_eq!(
        team.me
            .run(&["artifact", text(&run["gate"]["artifacts"][0]["ref"])])
            .stdout
            .trim(),
        plan
    );
    let _second = team.worker(2);
    let done = team.me.json(&["approve", gate_id(&run)]);
    assert_eq!(
        done["output"],
        format!("shipped\n{plan}\n{plan}\nbuilt\nbin\nempty\nlink\n3000003\nw2"),
        "{done}"
    );
    assert!(!std::path::Path::new(&format!("/tmp/holdpoint-{id}")).exists());
    done
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_the_approved_bytes_reach_another_worker_through_a_folder() {
    let team = Team::new();
    plan_on_one_worker_and_ship_on_another(&team);

    let _worker = team.worker(3);
    let run = team.me.json(&["run", "plan.yaml"]);
    let reference = text(&run["gate"]["artifacts"][0]["ref"]);
    std::fs::write(team.shared().join(reference), "another plan").unwrap();
    for words in [&["artifact", reference], &["approve", gate_id(&run)]] {
        assert!(
            text(&team.me.refused("STORE_ERROR", words)["message"]).contains("has a damaged file")
        );
    }
    assert_eq!(
        team.me.json(&["reject", gate_id(&run)])["status"],
        "rejected"
    );
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_the_approved_bytes_reach_another_worker_through_s3() {
    let s3 = RealEngine::start("s3", &[], |s3| send(CLIENT.get(&s3.url)).is_ok());
    let keys = [
        ("AWS_ENDPOINT", &*s3.url),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "test-key"),
        ("AWS_SECRET_ACCESS_KEY", "test-secret-of-s3"),
    ];
    let project = keys.iter().fold(Project::new(), |project, (name, value)| {
        project.with_env(name, value)
    });
    let team = Team::sharing(project, "s3://runs/team/one");
    let run = plan_on_one_worker_and_ship_on_another(&team);
    assert!(
        s3.data
            .path()
            .join("buckets/runs/team/one")
            .join(run_id(&run))
            .is_dir()
    );
    let log = team.me.run(&["logs", run_id(&run)]).stdout;
    assert!(
        log.contains("AWS_ENDPOINT") && !log.contains("test-secret-of-s3"),
        "{log}"
    );

    let wrong = team
        .copy(3)
        .with_env("AWS_SECRET_ACCESS_KEY", "another-secret");
    let message = wrong.refused("STORE_ERROR", &["worker"])["message"].to_string();
    assert!(
        message.contains("s3://runs/team/one cannot be written")
            && !message.contains("another-secret"),
        "{message}"
    );
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_pins_are_checked_on_the_worker_that_runs_the_step() {
    let team = Team::new();
    team.write("ship.sh", "echo shipped\n");
    team.copy(2).write("ship.sh", "echo something else\n");
    let first = team.worker(1);
    let run = team.start(
        "ship",
        "
pins: [ship.sh]
steps:
  - {id: review, gate: approval, policy: {roles: [ops]}}
  - {id: soak, gate: timer, for: 1h}
  - {id: ship, effect: sh ship.sh}
output: '{{ steps.ship }}'",
    );
    let id = run_id(&run);
    let soak = team.me.by("bob").json(&["approve", gate_id(&run)]);
    drop(first);

    let _stale = team.worker(2);
    // Nobody has been shown this worker's file yet.
    team.me.refused("STALE_GATE", &["repin", id]);
    assert!(
        text(&team.me.refused("BLOCKED", &["approve", gate_id(&soak)])["hint"])
            .contains("/w2; update it")
    );
    let blocked = held(&team.me, id, "blocked");
    assert!(
        text(&blocked["attention"]["pins"][0]["diff"]).contains("+echo something else"),
        "{blocked}"
    );
    assert!(blocked["notes"].to_string().contains("/w2."), "{blocked}");
    // What a policy approved is asked again.
    let again = team.me.json(&["repin", id]);
    assert_eq!(again["gate"]["step"], "review");
    let soak = team.me.by("carol").json(&["approve", gate_id(&again)]);
    assert_eq!(
        team.me.json(&["approve", gate_id(&soak)])["output"],
        "something else"
    );

    // A run whose very first step meets the wrong file goes on by itself once that is put right.
    let run = team.start(
        "direct",
        "{pins: [ship.sh], steps: [{id: ship, effect: sh ship.sh}], output: '{{ steps.ship }}'}",
    );
    assert_eq!(
        (&run["attention"]["reason"], &run["effects"]),
        (&json!("blocked"), &json!([]))
    );
    team.copy(2).write("ship.sh", "echo shipped\n");
    assert_eq!(ended(&team.me, run_id(&run))["output"], "shipped");

    let run = team.start("many", r#"steps: [{id: fill, effect: 'cd "$HOLDPOINT_RUN_DIR" && seq 10001 | xargs touch'}, {id: last, pure: 'true'}]"#);
    assert!(
        text(&run["attention"]["detail"]).contains("past the limit of 10,000 files"),
        "{run}"
    );
    let run = team.me.json(&["retry", run_id(&run)]);
    assert_eq!(
        (&run["status"], &run["effects"]),
        (
            &json!("completed"),
            &json!([{"step": "fill", "certain": true}])
        )
    );
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_a_later_worker_has_each_artifact_as_the_last_step_left_it_or_is_stopped() {
    let team = Team::new();
    team.write("migrate.sql", "approved");
    team.copy(2).write("migrate.sql", "newer");
    team.write("report.txt", "an earlier run's");
    let first = team.worker(1);
    let run = team.start(
        "migrate",
        "
steps:
  - {id: plan, pure: 'echo drafted > plan.txt; echo used > used.txt'}
  - {id: review, gate: approval, artifacts: [migrate.sql, plan.txt, used.txt]}
  - {id: backup, effect: 'echo edited >> plan.txt; rm used.txt; echo ours > report.txt'}
  - {id: soak, gate: timer, for: 1h}
  - {id: migrate, effect: 'cat migrate.sql plan.txt; test ! -e used.txt'}
  - {id: check, gate: approval, with: {ran: '{{ steps.migrate }}'}, artifacts: [report.txt]}",
    );
    let soak = team.me.json(&["approve", gate_id(&run)]);
    drop(first);

    let _second = team.worker(2);
    let stuck = team.me.json(&["approve", gate_id(&soak)]);
    assert!(
        text(&stuck["attention"]["detail"]).starts_with("migrate.sql is not as it was approved"),
        "{stuck}"
    );
    team.copy(2).write("migrate.sql", "approved ");
    let gate = team.me.json(&["retry", run_id(&run)])["gate"].take();
    assert_eq!(gate["inputs"]["ran"], "approved drafted\nedited");
    assert!(
        gate["notes"]
            .to_string()
            .contains("report.txt is one worker's own copy"),
        "{gate}"
    );
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_one_runs_artifact_is_not_put_in_place_under_another_runs_effect() {
    let team = Team::new();
    team.write("plan.yaml", r#"
steps:
  - {id: plan, pure: 'echo $HOLDPOINT_RUN_ID > plan.txt'}
  - {id: review, gate: approval, artifacts: [plan.txt], on_reject: tell}
  - {id: apply, effect: 'echo begun >&2; until [ -e "$WORLD/go" ]; do sleep 0.1; done; cat plan.txt', next: completed}
  - {id: tell, pure: 'cat plan.txt >&2', next: rejected}
output: "{{ steps.apply }}""#);
    let first = team.worker(1);
    let rejected = team.me.json(&["run", "plan.yaml"]);
    drop(first);
    let _second = team.worker(2);
    let approved = team.me.json(&["run", "plan.yaml"]);
    team.me.json(&["--detach", "approve", gate_id(&approved)]);
    eventually("its effect", || {
        team.me
            .run(&["logs", run_id(&approved)])
            .stdout
            .contains("begun")
            .then_some(())
    });
    team.me.json(&["--detach", "reject", gate_id(&rejected)]);
    let has_beaten = || {
        team.get(&format!("workflows/{}", run_id(&rejected)))["pendingActivities"][0]["lastHeartbeatTime"].is_string()
    };
    eventually("the other step to wait", || has_beaten().then_some(()));
    team.world().write("go", "");
    assert_eq!(
        ended(&team.me, run_id(&approved))["output"],
        approved["run_id"]
    );
    assert_eq!(ended(&team.me, run_id(&rejected))["status"], "rejected");
    assert!(
        team.me
            .run(&["logs", run_id(&rejected)])
            .stdout
            .contains(run_id(&rejected))
    );
}
