use std::io::{BufRead, BufReader};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::json;

use super::rig::{Team, done, refused, to_gate, to_run};
use crate::support::{Background, Project, eventually, gate_id, run_id, text};

/// Reads the job's stderr until it has said `words`.
fn hear(job: &mut Background, words: &str) {
    let said = BufReader::with_capacity(1, job.0.as_mut().unwrap().stderr.as_mut().unwrap());
    assert!(
        said.lines().any(|line| line.unwrap().contains(words)),
        "it never said {words}"
    );
}

#[test]
fn a_job_asks_with_an_artifact_and_outlives_a_restart() {
    let mut team = Team::new();
    let (ci, dana) = (
        team.member("ci", "start").laptop(),
        team.member("dana", "decide").laptop(),
    );
    ci.write("out/plan.diff", "+ drop table\n");
    let mut job = ci.spawn(&[
        "--json",
        "ask",
        "Apply?",
        "--artifact",
        "out/plan.diff",
        "--role",
        "security",
        "--timeout",
        "1h",
    ]);
    hear(&mut job, "Waiting");
    team.stop(Signal::KILL);
    hear(&mut job, "still waiting");
    team.restart();

    let gate = dana.json(&["gates"])[0].take();
    assert_eq!(
        (&gate["started_by"], &gate["artifacts"][0]["name"]),
        (&json!("ci"), &json!("out/plan.diff"))
    );
    assert_eq!(
        dana.run(&["artifact", text(&gate["artifacts"][0]["ref"])])
            .stdout,
        "+ drop table\n"
    );
    ci.refused("NOT_ALLOWED", &["approve", gate_id(&gate)]);
    dana.json(&["approve", gate_id(&gate)]);
    let ran = job.finish();
    assert_eq!(
        (ran.status, &ran.json()["distinct_approvers"]),
        (0, &json!(["dana"]))
    );
}

#[test]
fn files_from_anywhere_are_shown_and_a_local_change_voids_the_approval() {
    let team = Team::new();
    let ci = team.member("ci", "start").laptop();
    ci.write("plan.diff", "near");
    ci.write("../plan.diff", "far");
    let whole = ci.path("plan.diff").display().to_string();
    let job = ci.spawn(&[
        "--json",
        "ask",
        "Apply?",
        "--artifact",
        "plan.diff",
        "--artifact",
        "../plan.diff",
        "--artifact",
        &whole,
    ]);
    let gate = team.alice().listed("/gates", 1).remove(0);
    let shown = [0, 1, 2].map(|n| {
        ci.run(&["artifact", text(&gate["artifacts"][n]["ref"])])
            .stdout
    });
    assert_eq!(shown, ["near", "far", "near"]);

    ci.write("../plan.diff", "changed");
    team.alice().post(&to_gate(&gate, "answer"), json!({}));
    assert_eq!(job.finish().json()["error"]["code"], "BLOCKED");
}

#[test]
fn a_stopped_job_withdraws_its_own_gate_unless_it_has_a_key() {
    let team = Team::new();
    let ci = team.member("ci", "start");
    let machine = ci.laptop();
    let interrupted = |args: &[&str]| {
        let mut job = machine.spawn(args);
        hear(&mut job, "Waiting");
        job.signal(Signal::TERM);
        assert_eq!(job.finish().status, 3);
    };
    interrupted(&["ask", "Apply?"]);
    assert_eq!(ci.get("/runs")[0]["status"], "cancelled");

    interrupted(&["ask", "Apply?", "--key", "build-7"]);
    team.alice()
        .post(&to_gate(&ci.listed("/gates", 1)[0], "reject"), json!({}));
    assert_eq!(
        machine.json(&["ask", "Apply?", "--key", "build-7"])["status"],
        "rejected"
    );
    refused(
        ci.posting(
            &to_run(&team.alice().gate_of("review"), "cancel"),
            &json!({}),
        ),
        403,
        "NOT_ALLOWED",
    );
}

#[test]
fn an_ask_can_name_nothing_on_the_server() {
    let team = Team::new();
    let alice = team.alice();
    let upload = done(alice.posting("/uploads", &json!("content")));
    let asking = |name: &str, reference| {
        alice.posting(
            "/asks",
            &json!({"title": "?", "artifacts": [{"name": name, "ref": reference}]}),
        )
    };
    let outside = team.host.path("planted").display().to_string();
    for name in ["../../../planted", &outside, "", "a\0b"] {
        refused(asking(name, text(&upload["ref"])), 422, "INVALID_PARAMS");
    }
    for reference in ["../store.sqlite", "", "abc"] {
        refused(asking("plan", reference), 404, "NOT_FOUND");
    }
    assert!(!team.host.path("planted").exists());
    assert_eq!(alice.get("/runs"), json!([]));
}

#[test]
fn old_uploads_are_swept_but_a_waiting_gates_files_stay() {
    let mut team = Team::new();
    let alice = team.alice();
    let upload = done(alice.posting("/uploads", &json!("content")));
    let question = json!({"title": "?", "artifacts": [{"name": "plan", "ref": upload["ref"]}]});
    let [waiting, ended] = [(); 2].map(|()| alice.post("/asks", question.clone()));
    alice.post(&to_run(&ended, "cancel"), json!({}));
    let gate = alice.run_when(run_id(&waiting), |run| !run["gate"].is_null())["gate"].take();

    team.stop(Signal::TERM);
    let store = team.host.path(".holdpoint");
    let kept = || {
        [".ask-uploads", ".ask-folders"]
            .iter()
            .flat_map(|folder| store.join(folder).read_dir().unwrap())
    };
    for entry in kept() {
        let file = std::fs::File::open(entry.unwrap().path()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(7_200))
            .unwrap();
    }
    assert_eq!(kept().count(), 3);
    team.restart();
    eventually("the sweep", || (kept().count() == 1).then_some(()));
    assert_eq!(
        alice.post(&to_gate(&gate, "answer"), json!({}))["status"],
        "completed"
    );
}

#[test]
fn only_the_gate_of_a_job_that_was_killed_is_withdrawn() {
    let team = Team::new();
    let ci = team.member("ci", "start");
    let machine = ci.laptop();
    ci.post("/asks", json!({"title": "plain"}));
    let [_alive, killed] = ["alive", "killed"].map(|title| {
        let mut job = machine.spawn(&["ask", title, "--with", r#"{"n": 1}"#, "--artifact", "-"]);
        hear(&mut job, "Waiting");
        job
    });
    killed.signal(Signal::KILL);
    let left = ci.listed("/gates", 2);
    assert_eq!([&left[0]["title"], &left[1]["title"]], ["plain", "alive"]);
    assert_eq!(
        (&left[1]["inputs"], &left[1]["artifacts"][0]["name"]),
        (&json!({"n": 1}), &json!("stdin"))
    );
}

#[test]
fn new_work_goes_to_the_default_source_and_otherwise_says_that_it_stayed_local() {
    let team = Team::new();
    team.host.write(
        "ship.yaml",
        "steps: [{id: review, gate: approval}, {id: ship, effect: echo}]",
    );
    let laptop = Project::new().with_env("TOKEN", &team.alice().token);
    laptop.write("ship", "steps: [{id: review, gate: approval}]");
    let sources = format!(
        "[sources.prod]\nkind = 'holdpoint'\nurl = 'http://{}'\ntoken_env = 'TOKEN'",
        team.address()
    );
    laptop.write_config("config.toml", &sources);
    let started = |project: &Project| {
        let ran = project.run(&["--json", "run", "ship"]);
        (
            text(&ran.json()["source"]).to_owned(),
            ran.stderr.contains("using the local store"),
        )
    };
    assert_eq!(started(&laptop), ("local".into(), true));
    for args in [
        &["audit"][..],
        &["emit", "ci", "tag"],
        &["ask", "Q", "--timeout", "1ms"],
    ] {
        assert!(
            laptop.run(args).stderr.contains("using the local store"),
            "{args:?}"
        );
    }
    let by_variable = laptop.with_env("HOLDPOINT_SOURCE", "prod");
    assert_eq!(started(&by_variable), ("prod".into(), false));
    assert_eq!(
        started(&by_variable.with_flags(&["--source", "local"])),
        ("local".into(), false)
    );
    let shown = by_variable
        .run(&["gate", gate_id(&by_variable.json(&["gates"])[0])])
        .stdout;
    assert!(shown.contains("run by the server's user"), "{shown}");

    laptop.write_config(
        "config.toml",
        &format!("default_source = 'prod'\n{sources}"),
    );
    assert_eq!(
        started(&laptop.with_env("HOLDPOINT_SOURCE", "")),
        ("prod".into(), false)
    );
    assert_eq!(
        laptop.run(&["audit"]).stdout,
        by_variable.run(&["audit"]).stdout
    );
    laptop.json(&["sources", "remove", "prod"]);
    assert_eq!(started(&laptop), ("local".into(), false));
    laptop.write_config(
        "config.toml",
        &format!("default_source = 'prdo'\n{sources}"),
    );
    laptop.refused("INVALID_CONFIG", &["run", "ship"]);
}
