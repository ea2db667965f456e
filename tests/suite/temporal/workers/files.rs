//! Files that are written on one worker, approved, and used on another.

use serde_json::{Value, json};

use super::rig::{Team, ended, held};
use crate::support::net::{CLIENT, RealEngine, send};
use crate::support::{Project, gate_id, run_id, text};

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
    team.me.refused("BLOCKED", &["approve", gate_id(&soak)]);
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
