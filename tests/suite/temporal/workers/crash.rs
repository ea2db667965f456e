//! Workers that are killed or hang, and a server that restarts.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::{Value, json};

use super::rig::{Team, ended, held, kinds};
use crate::support::{Project, eventually, gate_id, run_id, text};

/// Notes its operation key and its process, and then waits until `go` exists.
const WAITS: &str = r#"echo "$HOLDPOINT_OPERATION_KEY" >> "$WORLD/$HOLDPOINT_RUN_ID"; echo $$ > "$WORLD/$HOLDPOINT_RUN_ID.pid"; echo begun >&2; until [ -e "$WORLD/go" ]; do sleep 0.1; done; echo done"#;

fn one_step(team: &Team, name: &str, class: &str, more: Value) -> String {
    let mut step = json!({"id": "it", class: WAITS});
    step.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    let file = format!("{name}.yaml");
    team.write(
        &file,
        json!({"steps": [step], "output": "{{ steps.it }}"}).to_string(),
    );
    let id = run_id(&team.me.json(&["--detach", "run", &file])).to_owned();
    eventually("the step's log", || {
        team.me
            .run(&["logs", &id])
            .stdout
            .contains("begun")
            .then_some(())
    });
    id
}

fn is_alive(team: &Team, id: &str) -> bool {
    let pid = team
        .world()
        .read(&format!("{id}.pid"))
        .trim()
        .parse()
        .unwrap();
    let is_zombie =
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z"));
    test_kill_process(Pid::from_raw(pid).unwrap()).is_ok() && !is_zombie
}

fn starts(team: &Team, id: &str) -> usize {
    team.world().read(id).lines().count()
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_a_step_whose_worker_is_lost_runs_again_only_if_that_is_safe() {
    let team = Team::new();
    let hung = team.worker(1);
    let of_hung = one_step(&team, "hung", "effect", json!({}));
    hung.signal(Signal::STOP);
    // A stopped worker's polls stay open and would swallow tasks, so the rest use another queue.
    let team = Team {
        me: team.local.with_flags(&[
            "--source",
            &format!(
                "temporal=grpc://{},shared={},task_queue=other",
                team.server.grpc(),
                team.shared().display()
            ),
        ]),
        ..team
    };
    let killed = team.worker(2);
    let says = |verdict: &str| json!({"recover": format!("echo '{verdict}'")});
    let pure = one_step(&team, "pure", "pure", json!({}));
    let repeatable = one_step(&team, "repeatable", "effect", json!({"repeatable": true}));
    let happened = one_step(
        &team,
        "happened",
        "effect",
        says(r#"{"happened": true, "output": "found"}"#),
    );
    let did_not = one_step(&team, "did-not", "effect", says(r#"{"happened": false}"#));
    let unknown = one_step(&team, "unknown", "effect", json!({}));
    let cancelled = one_step(&team, "cancelled", "effect", json!({}));
    drop(killed);
    for id in [
        &pure,
        &repeatable,
        &happened,
        &did_not,
        &unknown,
        &cancelled,
    ] {
        eventually("the step to die with its worker", || {
            (!is_alive(&team, id)).then_some(())
        });
    }
    let _survivor = team.worker(3);
    team.me.json(&["--detach", "cancel", &cancelled]);
    eventually("the hung worker's step to be killed", || {
        (!is_alive(&team, &of_hung)).then_some(())
    });
    team.world().write("go", "");

    for (id, times, output) in [
        (&pure, 2, "done"),
        (&repeatable, 2, "done"),
        (&happened, 1, "found"),
        (&did_not, 2, "done"),
    ] {
        assert_eq!(
            (ended(&team.me, id)["output"].clone(), starts(&team, id)),
            (json!(output), times),
            "{id}"
        );
    }
    assert_eq!(
        BTreeSet::from_iter(team.world().read(&repeatable).lines()).len(),
        1,
        "one operation key"
    );
    assert_eq!(
        ended(&team.me, &cancelled)["effects"],
        json!([{"step": "it", "certain": false}])
    );

    let run = held(&team.me, &unknown, "ambiguous");
    assert_eq!(run["attention"]["effect"]["log"], "begun\n");
    assert!(
        run["notes"].to_string().contains("/w2, which died"),
        "{run}"
    );
    eventually("it to be listed", || {
        team.me
            .run(&["runs", "--attention"])
            .stdout
            .contains(&unknown)
            .then_some(())
    });
    team.me.refused("AMBIGUOUS_EFFECT", &["rerun", &unknown]);
    let run = team
        .me
        .json(&["resolve", &unknown, "--happened", "--output", "7"]);
    assert_eq!(
        (&run["status"], &run["output"], starts(&team, &unknown)),
        (&json!("completed"), &json!(7), 1)
    );

    // The worker that wakes must neither count the kill as a failure, nor run the effect again.
    hung.signal(Signal::CONT);
    held(&team.me, &of_hung, "ambiguous");
    assert_eq!(
        (kinds(&team.me, &of_hung), starts(&team, &of_hung)),
        (
            ["run_started", "step_started", "attention"]
                .map(String::from)
                .into(),
            1
        )
    );
    assert_eq!(
        team.me.json(&["resolve", &of_hung, "--not-happened"])["output"],
        "done"
    );
    assert_eq!(starts(&team, &of_hung), 2);
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_cancel_gives_a_step_its_grace_and_a_worker_that_is_stopped_finishes_its_steps() {
    let team = Team::new();
    let worker = team.worker(1);
    let tidy = format!(r#"trap 'sleep 3; echo tidied > "$WORLD/tidied"; exit 1' TERM; {WAITS}"#);
    let id = one_step(
        &team,
        "tidy",
        "effect",
        json!({"effect": tidy, "grace": "1m"}),
    );
    // One that is refused must not stop the step.
    team.me
        .refused("TOO_LARGE", &["cancel", &id, "-m", &"why ".repeat(20_000)]);
    let run = team
        .me
        .by("bob")
        .json(&["cancel", &id, "-m", "wrong version"]);
    assert_eq!(
        (text(&run["status"]), text(&run["error"])),
        (
            "cancelled",
            "effect it was cut short; it may also have happened"
        )
    );
    assert_eq!(team.world().read("tidied"), "tidied\n");

    let id = one_step(&team, "plain", "effect", json!({}));
    assert_eq!(
        team.server
            .post(&id, "/cancel", &json!({"reason": "from the UI"}))
            .0,
        200
    );
    assert_eq!(ended(&team.me, &id)["status"], "cancelled");
    assert!(!is_alive(&team, &id));

    let id = one_step(&team, "plain", "effect", json!({}));
    assert_eq!(team.server.post(&id, "/terminate", &json!({})).0, 200);
    eventually("a terminated run's step to stop", || {
        (!is_alive(&team, &id)).then_some(())
    });
    assert_eq!(
        ended(&team.me, &id)["error"],
        "its workflow in Temporal ended as terminated, and step it may have run"
    );

    let id = one_step(&team, "plain", "effect", json!({}));
    worker.signal(Signal::TERM);
    eventually("the worker to say so", || {
        team.copy(1)
            .read("worker.log")
            .contains("finishing the steps")
            .then_some(())
    });
    team.world().write("go", "");
    assert_eq!(worker.finish().status, 0);
    let _next = team.worker(2);
    assert_eq!(
        (ended(&team.me, &id)["output"].clone(), starts(&team, &id)),
        (json!("done"), 1)
    );
}

const RELEASE: &str = r#"
steps:
  - {id: plan, pure: 'echo plan > "$HOLDPOINT_RUN_DIR/plan"'}
  - {id: review, gate: approval, artifacts: ["{{ run.dir }}/plan"], policy: {roles: [ops], min_distinct_approvers: 3}}
  - {id: first, effect: &pay 'sleep 0.3; echo "$HOLDPOINT_OPERATION_KEY" >> "$WORLD/ledger"; sleep 0.3'}
  - {id: confirm, gate: approval, policy: {roles: [ops], min_distinct_approvers: 2}}
  - {id: second, effect: *pay}
"#;

/// Takes one run to its end, whatever fails meanwhile. Returns the votes that were acknowledged.
fn see_through(project: &Project, world: &Project, id: &str) -> Vec<(String, String)> {
    let mut acknowledged = Vec::new();
    loop {
        let waits = |run: &Value| {
            run["status"] == "completed"
                || run["gate"].is_object()
                || run["attention"]["reason"] == "ambiguous"
        };
        let run = eventually("the run to wait or end", || {
            Some(project.run(&["--json", "show", id]).json()).filter(waits)
        });
        if run["status"] == "completed" {
            return acknowledged;
        }
        if let Some(key) = run["attention"]["effect"]["operation_key"].as_str() {
            let verdict = if world.read("ledger").contains(key) {
                "--happened"
            } else {
                "--not-happened"
            };
            project.run(&["--detach", "resolve", id, verdict]);
            continue;
        }
        let has_voted = |name: &&str| {
            run["gate"]["distinct_approvers"]
                .as_array()
                .unwrap()
                .contains(&json!(name))
        };
        let voter = ["bob", "carol", "dana"]
            .into_iter()
            .find(|name| !has_voted(name))
            .unwrap();
        if project
            .by(voter)
            .run(&["--detach", "approve", gate_id(&run)])
            .status
            == 0
        {
            acknowledged.push((gate_id(&run).into(), voter.into()));
        }
    }
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_three_workers_lose_no_vote_and_repeat_no_effect_through_kills_and_a_restart() {
    let mut team = Team::new();
    team.write("release.yaml", RELEASE);
    let mut workers = [1, 2, 3].map(|number| Some(team.worker(number)));
    let (me, world) = (team.me.clone(), team.world());
    let ids = Vec::from_iter(
        (0..12).map(|_| run_id(&me.json(&["--detach", "run", "release.yaml"])).to_owned()),
    );
    let is_done = AtomicBool::new(false);
    let votes: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            // Each blow falls as an effect is paid, which is the worst moment for it.
            for (blow, paid) in [1, 4, 7, 10, 13, 16].into_iter().enumerate() {
                eventually("more effects", || {
                    (world.read("ledger").lines().count() >= paid
                        || is_done.load(Ordering::Relaxed))
                    .then_some(())
                });
                if blow == 2 {
                    team.restart_server();
                }
                workers[blow % 3] = None;
                workers[blow % 3] = Some(team.worker(blow % 3 + 1));
            }
        });
        let people = Vec::from_iter(
            ids.iter()
                .map(|id| scope.spawn(|| see_through(&me, &world, id))),
        );
        let votes = people
            .into_iter()
            .map(|person| person.join())
            .collect::<Result<_, _>>();
        is_done.store(true, Ordering::Relaxed);
        votes.unwrap()
    });

    let mut paid = Vec::from_iter(world.read("ledger").lines().map(String::from));
    let mut owed = Vec::from_iter(
        ids.iter()
            .flat_map(|id| [format!("{id}-first-3"), format!("{id}-second-5")]),
    );
    paid.sort();
    owed.sort();
    assert_eq!(paid, owed);
    for (id, acknowledged) in ids.iter().zip(votes) {
        let run = me.json(&["show", id]);
        let vote = |decided: &Value| {
            (
                text(&decided["gate_id"]).to_owned(),
                text(&decided["by"]).to_owned(),
            )
        };
        let counted = Vec::from_iter(run["decisions"].as_array().unwrap().iter().map(vote));
        assert_eq!(
            (counted.len(), BTreeSet::from_iter(&counted).len()),
            (5, 5),
            "{run}"
        );
        assert!(
            acknowledged.iter().all(|vote| counted.contains(vote)),
            "{acknowledged:?} {counted:?}"
        );
    }
}
