//! People, the clock and crashes, while a model is talking and after it has failed.

use serde_json::json;

use super::scripted::Format::Anthropic;
use super::scripted::{FORMATS, HIGH, LOW, Model, Reply};
use super::{
    TRIAGE, assert_failed, kill_driver, one_gate, passages, said, start_until, with_script,
};
use crate::support::{eventually, gate_id, run_id};

fn talking() -> Model {
    Model::serve(
        Anthropic,
        [
            Anthropic.reply("Looking.", &[LOW]).held(),
            Anthropic.reply("", &[LOW]),
        ],
    )
}

#[test]
fn words_can_be_followed_before_the_reply_ends() {
    let model = talking();
    let project = model.project("");
    let run = start_until(&project, TRIAGE, LOW.1);
    assert_eq!(
        [&run["status"], &run["agent"]["status"]],
        ["waiting", "answering"]
    );
    project.refused("NOT_OFFERED", &["ask-again", gate_id(&run)]);
    let follower = project.spawn(&["transcript", run_id(&run), "--follow"]);
    model.go_on();
    let followed = follower.finish().stdout;
    assert!(
        followed.contains("Looking.") && followed.contains("100 tokens in, 20 out"),
        "{followed}"
    );
    assert_eq!(
        project.run_when(run_id(&run), |run| run["status"] == "completed")["output"]["risk"],
        "low"
    );
}

#[test]
fn a_person_who_answers_first_wins_and_the_request_stops() {
    for format in FORMATS {
        let model = Model::serve(format, [format.reply("", &[LOW]).held()]);
        let project = model.project("");
        let run = start_until(&project, TRIAGE, LOW.1);
        let done = project.json(&["answer", gate_id(&run), "--value", HIGH.1]);
        assert_eq!(
            [&done["output"]["risk"], &done["agent"]["status"]],
            ["high", "stopped"]
        );
        eventually("the request to stop", || {
            (!model.is_replying()).then_some(())
        });
        let stopped = "Stopped: this gate was already approved by alice.".to_owned();
        eventually("the last notice", || {
            said(&project, &run, "notice")
                .contains(&stopped)
                .then_some(())
        });
        assert_eq!(
            project.json(&["gate", gate_id(&run)])["resolutions"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
}

#[test]
fn cancelling_stops_the_request() {
    let model = talking();
    let project = model.project("");
    let run = start_until(&project, TRIAGE, LOW.1);
    assert_eq!(
        project.json(&["cancel", run_id(&run)])["agent"]["status"],
        "stopped"
    );
    eventually("the request to stop", || {
        (!model.is_replying()).then_some(())
    });
}

#[test]
fn the_gate_times_out_under_a_slow_agent_though_nobody_ticks() {
    let project = with_script("{\"wait\": \"10m\"}\n{\"submit_answer\": 1}");
    let steps = "[{id: judge, gate: agent, timeout: 500ms, on_timeout: late}, {id: late, effect: echo late > late}]";
    project.write("flow.yaml", format!("name: slow\nsteps: {steps}"));
    let run = project.json(&["run", "flow.yaml", "--detach"]);
    eventually("the step after the timeout", || {
        (project.read("late") == "late\n").then_some(())
    });
    assert_eq!(
        project.json(&["show", run_id(&run)])["agent"]["status"],
        "stopped"
    );
}

#[test]
fn a_crashed_driver_fails_the_agent_and_loses_no_words() {
    let model = talking();
    let project = model.project("");
    let run = start_until(&project, TRIAGE, LOW.1);
    kill_driver(&project);
    let failed = project.run_when(run_id(&run), |run| !run["attention"].is_null());
    assert_failed(&failed, "its driver died");
    assert_eq!(
        (
            model.requests().len(),
            &failed["agent"]["usage"]["input_tokens"]
        ),
        (1, &json!(100))
    );
    assert_eq!(said(&project, &run, "text"), ["Looking."]);
    assert_eq!(
        project.json(&["ask-again", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn a_pin_that_changes_meanwhile_blocks_the_agents_answer() {
    let model = talking();
    let project = model.project("");
    project.write("plan.txt", "old");
    let run = start_until(&project, &one_gate("artifacts: [plan.txt]"), LOW.1);
    project.write("plan.txt", "new");
    model.go_on();
    let held = project.run_when(run_id(&run), |run| run["agent"]["status"] == "failed");
    assert_eq!(
        [&held["attention"]["reason"], &held["gate"]["status"]],
        ["blocked", "pending"]
    );
    project.refused("BLOCKED", &["ask-again", gate_id(&run)]);
    project.write("plan.txt", "old");
    let released = project.run_when(run_id(&run), |run| run["attention"]["reason"] != "blocked");
    assert_failed(&released, "its answer was refused");
    assert_eq!(
        project.json(&["ask-again", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn an_answer_begun_before_a_repin_is_not_taken_after_it() {
    let model = talking();
    let project = model.project("");
    project.write("plan.txt", "old");
    let run = start_until(&project, &one_gate("artifacts: [plan.txt]"), LOW.1);
    project.write("plan.txt", "new");
    project.json(&["repin", run_id(&run), "--detach"]);
    model.go_on();
    assert_failed(
        &project.run_when(run_id(&run), |run| run["agent"]["status"] == "failed"),
        "this gate changed",
    );
}

#[test]
fn asking_again_takes_a_hint_or_another_profile_and_usage_adds_up_over_the_run() {
    let replies = [
        Anthropic.reply("Hm.", &[]),
        Reply::error(400, "no"),
        Anthropic.reply("", &[LOW]),
    ];
    let model = Model::serve(Anthropic, replies);
    let project = model.project("max_iterations = 1\ninput_price = 10000\noutput_price = 0");
    let settings = project.read("holdpoint.toml");
    let other = settings
        .split_once("[agents.bot]")
        .unwrap()
        .1
        .replace("'m1'", "'m2'");
    project.write("holdpoint.toml", format!("{settings}[agents.other]{other}"));
    let run =
        project.start("name: two\nsteps: [{id: first, gate: agent}, {id: second, gate: agent}]");
    let gate = gate_id(&run);
    assert_failed(&run, "no tool call");
    project.refused("NOT_FOUND", &["ask-again", gate, "--profile", "nobody"]);
    assert_failed(
        &project.json(&["ask-again", gate, "--profile", "other"]),
        "answered 400",
    );
    let run = project.json(&["ask-again", gate, "--hint", "Think of the backups."]);
    assert_eq!(
        [&run["status"], &run["attention"]],
        [&json!("completed"), &json!(null)]
    );
    assert_eq!(
        run["agent"]["usage"],
        json!({"input_tokens": 300, "output_tokens": 60, "cost_usd": 3.0})
    );

    let asked = model.requests().into_iter().map(|request| request.body);
    let asked: Vec<_> = asked
        .map(|body| {
            (
                body["model"].clone(),
                body.to_string().contains("the backups"),
            )
        })
        .collect();
    assert_eq!(
        asked,
        [("m1", false), ("m2", false), ("m2", true), ("m1", false)]
            .map(|(m, hint)| (json!(m), hint))
    );
    let notices = passages(&project, &run)
        .into_iter()
        .filter(|passage| passage.0 == "notice");
    assert_eq!(notices.count(), 5, "each try's lines stay apart");
    project.refused("STALE_GATE", &["ask-again", gate]);
}
