//! The same files and the same answers give the same steps, outputs and ends on both hosts.

use std::collections::BTreeSet;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use super::rig::Team;
use crate::support::{Project, gate_id, run_id, text};

const RANDOM_WORKFLOWS: u8 = 40;
/// A run that is still going after this many answers is cancelled.
const MOST_ANSWERS: usize = 8;

/// What a run did and how it ended, without what must differ: ids, times and folders.
fn story(project: &Project, run: &Value) -> Value {
    let id = run_id(run);
    let entry = |entry: &Value| {
        let data = &entry["data"];
        let values = [
            "input",
            "output",
            "value",
            "operation_key",
            "artifacts",
            "pins",
        ]
        .map(|name| &data[name]);
        json!([
            entry["kind"],
            entry["step"],
            entry["by"],
            entry["text"],
            entry["log"],
            values
        ])
    };
    let trace = Value::from_iter(
        project
            .json(&["trace", id])
            .as_array()
            .unwrap()
            .iter()
            .map(entry),
    );
    let ends = [
        "status", "output", "error", "effects", "failure", "attempt", "critique", "title",
    ]
    .map(|name| &run[name]);
    let mut story = json!({"trace": trace, "end": ends})
        .to_string()
        .replace(id, "RUN");
    if let Some(parent) = run["parent_job_id"].as_str() {
        story = story.replace(parent, "PARENT");
    }
    let folders = regex::Regex::new(r#"/[^" ]*/runs/"#).unwrap();
    serde_json::from_str(&folders.replace_all(&story, "")).unwrap()
}

/// Each step is who acts, and their command. `GATE` and `RUN` stand for the ids of the moment.
fn play(project: &Project, steps: &[(&str, &[&str])]) -> Vec<Value> {
    let (mut run, mut stories) = (Value::Null, Vec::new());
    for (who, words) in steps {
        let fill = |word: &&str| match *word {
            "GATE" => gate_id(&run).to_owned(),
            "RUN" => run_id(&run).to_owned(),
            word => word.to_owned(),
        };
        let words = Vec::from_iter(words.iter().map(fill));
        run = project
            .by(who)
            .json(&Vec::from_iter(words.iter().map(String::as_str)));
        stories.push(story(project, &run));
    }
    stories
}

#[track_caller]
fn assert_same(here: &[Value], there: &[Value], what: &str) {
    assert_eq!(here.len(), there.len(), "{what}");
    for (here, there) in here.iter().zip(there) {
        let entries = |story: &Value| story["trace"].as_array().unwrap().clone();
        for (here, there) in entries(here).iter().zip(entries(there)) {
            assert_eq!(*here, there, "{what}");
        }
        assert_eq!(here, there, "{what}");
    }
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_the_examples_end_the_same_on_both_hosts() {
    let team = Team::new();
    team.add_examples();
    team.write(
        "holdpoint.toml",
        team.me
            .read("holdpoint.toml")
            .replace("tokens_per_second = 9", "tokens_per_second = 900"),
    );
    let _workers = [1, 2, 3].map(|number| team.worker(number));
    let now: &[&str] = &["approve", "GATE", "--value", r#"{"window": "now"}"#];
    let yes: &[&str] = &["approve", "GATE"];
    type Script<'a> = (&'a str, &'a [(&'a str, &'a [&'a str])]);
    let scripts: [Script; 6] = [
        (
            "completed",
            &[
                (
                    "carol",
                    &[
                        "run",
                        "release.yaml",
                        "--fast",
                        "--params",
                        r#"{"version": "1.4.1", "drill": true}"#,
                    ],
                ),
                ("bob", now),
                ("dana", now),
                ("bob", &["rerun", "RUN", "--from-failure"]),
            ],
        ),
        (
            "cancelled",
            &[
                (
                    "carol",
                    &["run", "release.yaml", "--params", r#"{"version": "1.4.2"}"#],
                ),
                ("bob", &["reject", "GATE", "-m", "needs tests"]),
                ("bob", &["rerun", "RUN"]),
                ("carol", &["cancel", "RUN", "-m", "not today"]),
            ],
        ),
        (
            "completed",
            &[
                ("carol", &["run", "infra.yaml"]),
                ("bob", yes),
                ("dana", yes),
                ("bob", yes),
            ],
        ),
        (
            "completed",
            &[
                (
                    "carol",
                    &[
                        "run",
                        "refund.yaml",
                        "--params",
                        r#"{"order": 7, "amount": 900}"#,
                    ],
                ),
                (
                    "bob",
                    &[
                        "approve",
                        "GATE",
                        "--value",
                        r#"{"amount": 612.50, "method": "card"}"#,
                    ],
                ),
                ("erin", yes),
            ],
        ),
        (
            "completed",
            &[("carol", &["run", "incident.yaml"]), ("bob", yes)],
        ),
        (
            "completed",
            &[(
                "carol",
                &[
                    "run",
                    "deploy.yaml",
                    "--params",
                    r#"{"target": "staging", "version": "2"}"#,
                ],
            )],
        ),
    ];
    for (end, steps) in scripts {
        let (here, there) = std::thread::scope(|scope| {
            let here = scope.spawn(|| play(&team.local, steps));
            let there = play(&team.me, steps);
            (here.join().unwrap(), there)
        });
        assert_same(&here, &there, &format!("{:?}", steps[0]));
        assert_eq!(there.last().unwrap()["end"][0], end, "{:?}", steps[0]);
    }
}

/// Jumps lead forward, except a rejection's, so that only an answer can make a loop.
fn random_steps(random: &mut TestRng, may_call: bool) -> Value {
    let count = random.random_range(3..8);
    let mut steps = Vec::new();
    for n in 0..count {
        let mut target = |from: usize| match random.random_range(from..count + 3) {
            index if index < count => format!("s{index}"),
            index => ["completed", "rejected", "failed"][index - count].into(),
        };
        let (ahead, other, anywhere) = (target(n + 1), target(n + 1), target(0));
        let before = format!("{{{{ steps.s{} | default('none') }}}}", n.max(1) - 1);
        let count_visits =
            format!("echo x >> \"$HOLDPOINT_RUN_DIR/s{n}\"; wc -l < \"$HOLDPOINT_RUN_DIR/s{n}\"");
        let mut step = match random.random_range(0..if may_call { 12 } else { 11 }) {
            0 => {
                json!({"pure": "cat", "with": {"n": n, "before": before, "price": "{{ params.price }}"}})
            }
            1 => {
                json!({"effect": format!("echo \"$HOLDPOINT_OPERATION_KEY\" >&2; {count_visits}")})
            }
            2 => json!({"effect": "echo broken >&2; exit 3", "on_failure": ahead}),
            3 => {
                json!({"pure": format!("test $({count_visits}) -ge {}", random.random_range(1..5)), "tries": {"max": 3, "wait": "0s"}})
            }
            4 => {
                json!({"pure": count_visits, "route": format!("{{{{ 'odd' if steps.s{n} % 2 else 'even' }}}}"), "routes": {"odd": ahead, "even": other}})
            }
            5 => json!({"gate": "approval", "with": {"before": before}, "on_reject": anywhere}),
            6 => {
                json!({"gate": "approval", "policy": {"roles": ["ops"], "min_distinct_approvers": 2}, "on_reject": anywhere})
            }
            7 => {
                json!({"gate": "input", "answer": {"type": "integer", "maximum": 5}, "title": before})
            }
            8 => json!({"gate": "timer", "for": "50ms"}),
            9 => {
                json!({"gate": "approval", "title": "Too late", "timeout": "50ms", "on_timeout": ahead})
            }
            10 => {
                json!({"gate": "approval", "artifacts": [format!("{{{{ run.dir }}}}/s{}", n.max(1) - 1)], "on_failure": ahead})
            }
            _ => {
                json!({"call": "called.yaml", "with": {"price": "{{ params.price }}"}, "on_failure": ahead, "on_reject": other})
            }
        };
        step["id"] = format!("s{n}").into();
        steps.push(step);
    }
    json!({"steps": steps, "output": {"steps": "{{ steps }}", "attempt": "{{ run.attempt }}"}})
}

/// Answers at random, and once re-runs a run that does not complete.
fn answer_at_random(project: &Project, file: &str, mut random: TestRng) -> Vec<Value> {
    let mut run = project.json(&["run", file, "--params", r#"{"price": 1.10}"#]);
    let mut stories = Vec::new();
    for answers in 0.. {
        let needs_no_time =
            |run: &Value| run["status"] != "running" && run["gate"]["due"].is_null();
        run = project.run_when(run_id(&run), needs_no_time);
        let id = run_id(&run).to_owned();
        let words = if run["gate"].is_null() {
            stories.push(story(project, &run));
            match text(&run["status"]) {
                _ if stories.len() > 1 => break,
                "completed" => break,
                _ if run["actions"]["continue"]["offered"] == true => {
                    vec!["rerun", &id, "--from-failure"]
                }
                _ => vec!["rerun", &id],
            }
        } else if answers >= MOST_ANSWERS {
            vec!["cancel", &id]
        } else if random.random_bool(0.25) {
            vec!["reject", gate_id(&run), "-m", "again"]
        } else if run["gate"]["kind"] == "input" {
            vec![
                "approve",
                gate_id(&run),
                "--value",
                ["1", "4", "9"][random.random_range(0..3)],
            ]
        } else {
            vec!["approve", gate_id(&run)]
        };
        let who = ["alice", "bob", "carol", "dana"][random.random_range(0..4)];
        let ran = project
            .by(who)
            .run(&[&["--json", "--detach"], &words[..]].concat())
            .json();
        // A refusal is an answer too, and must be the same.
        match ran["error"]["code"].as_str() {
            Some(code) => assert!(
                ["NOT_ALLOWED", "ALREADY_VOTED", "INVALID_ANSWER"].contains(&code),
                "{file}: {ran}"
            ),
            None => run = ran,
        }
    }
    stories
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_random_workflows_end_the_same_on_both_hosts() {
    let team = Team::new();
    let _workers = [1, 2, 3].map(|number| team.worker(number));
    let seeded = |seed| TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let compare = |seed: u8| {
        let mut random = seeded(seed);
        let file = format!("{seed}/flow.yaml");
        team.write(&file, random_steps(&mut random, true).to_string());
        team.write(
            &format!("{seed}/called.yaml"),
            random_steps(&mut random, false).to_string(),
        );
        let [here, there] =
            [&team.local, &team.me].map(|project| answer_at_random(project, &file, seeded(seed)));
        assert_same(
            &here,
            &there,
            &format!("seed {seed}: {}", team.me.read(&file)),
        );
        there
    };
    let stories: Vec<_> = std::thread::scope(|scope| {
        let lanes = [0, 1, 2].map(|lane| {
            scope.spawn(move || {
                Vec::from_iter((lane..RANDOM_WORKFLOWS).step_by(3).flat_map(compare))
            })
        });
        lanes
            .into_iter()
            .flat_map(|lane| lane.join().unwrap())
            .collect()
    });
    // Agreement would mean little if the workflows hardly did anything.
    let ends = BTreeSet::from_iter(stories.iter().map(|story| text(&story["end"][0])));
    assert_eq!(
        Vec::from_iter(ends),
        ["cancelled", "completed", "failed", "rejected"]
    );
    let kinds = BTreeSet::from_iter(
        stories
            .iter()
            .flat_map(|story| story["trace"].as_array().unwrap())
            .map(|entry| text(&entry[0])),
    );
    for kind in [
        "called",
        "call_rejected",
        "try_failed",
        "step_failed",
        "decision",
    ] {
        assert!(kinds.contains(kind), "{kind} is not among {kinds:?}");
    }
}
