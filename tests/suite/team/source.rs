use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Team, laptop};
use crate::conformance::{self, Rig};
use crate::support::{Project, eventually, gate_id, run_id, text};

struct Served(Project);

impl Rig for Served {
    fn project(&self) -> &Project {
        &self.0
    }

    fn start(&self) -> String {
        run_id(&self.0.json(&["run", "window"])).into()
    }

    fn answer(&self) -> Option<&str> {
        Some(r#""now""#)
    }

    fn misfit(&self) -> Option<&str> {
        Some("7")
    }
}

#[test]
fn a_server_conforms() {
    let team = Team::new();
    team.host.write(
        "window.yaml",
        "steps: [{id: review, gate: approval, answer: {enum: [now, later]}}]",
    );
    conformance::check(&Served(team.alice().laptop()));
}

#[test]
fn every_listing_is_what_the_server_would_print_itself() {
    let team = Team::new();
    team.host.write("plan.diff", "+one\n");
    let steps = "[{id: plan, pure: 'echo planning >&2; cat', with: '{{ params }}'}, \
                 {id: review, gate: approval, artifacts: [plan.diff], with: '{{ steps.plan }}'}]";
    team.host.write(
        "workflows/plan.yaml",
        format!("steps: {steps}\ntriggers: [{{cron: '0 0 29 2 *'}}]"),
    );
    let remote = team.alice().laptop();
    let params = r#"{"z":123456789012345678901234567890,"a":"é & ü"}"#;
    let run = remote.json(&[
        "run",
        "plan",
        "--params",
        params,
        "--correlation-id",
        "a&b=c #1",
    ]);
    assert_eq!(
        (
            run["gate"]["inputs"].to_string().as_str(),
            &run["gate"]["source"]
        ),
        (params, &json!("prod"))
    );

    let (id, trace) = (run_id(&run), remote.json(&["trace", run_id(&run)]));
    let listings: [&[&str]; 9] = [
        &["gates"],
        &["gate", &gate_id(&run)[..6]],
        &["runs", "--correlation-id", "a&b=c #1"],
        &["show", &id[..6]],
        &["trace", id],
        &["audit", id],
        &["triggers"],
        &["artifact", text(&run["gate"]["artifacts"][0]["ref"])],
        &["artifact", text(&trace[1]["data"]["log_ref"])],
    ];
    for args in listings.map(|args| [&["--json"], args].concat()) {
        let (there, here) = (team.host.run(&args), remote.run(&args));
        assert!(
            there.status == 0 && there.stdout.len() > 4,
            "{args:?}: {}",
            there.stdout
        );
        assert_eq!(
            here.stdout,
            there
                .stdout
                .replace(r#""source":"local""#, r#""source":"prod""#),
            "{args:?}"
        );
    }
    assert_eq!(trace[1]["log"], "planning\n");
    for (filter, count) in [
        ("source:prod", 1),
        ("source:local", 0),
        ("!source:local workflow:plan", 1),
    ] {
        assert_eq!(
            remote
                .json(&["runs", "--filter", filter])
                .as_array()
                .unwrap()
                .len(),
            count,
            "{filter}"
        );
    }
}

#[test]
fn a_blocked_run_is_repaired_from_afar() {
    let team = Team::new();
    team.host.write("plan.diff", "one\n");
    team.host.write(
        "workflows/plan.yaml",
        "steps: [{id: review, gate: approval, artifacts: [plan.diff], timeout: 1d}]",
    );
    let remote = team.alice().laptop();
    let run = remote.json(&["run", "plan"]);
    let due = |run: &Value| {
        text(&run["gate"]["due"]["at"])
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert_eq!(
        due(&remote.json(&["extend", gate_id(&run), "--by", "90m"]))
            .duration_since(due(&run))
            .as_mins(),
        90
    );

    team.host.write("plan.diff", "two\n");
    remote.refused("BLOCKED", &["approve", gate_id(&run)]);
    remote.refused("BLOCKED", &["retry", run_id(&run)]);
    assert_eq!(
        remote.json(&["runs", "--attention"])[0]["attention"]["reason"],
        "blocked"
    );
    remote.json(&["repin", run_id(&run), "--comment", "reviewed"]);
    remote.refused(
        "STALE_GATE",
        &[
            "approve",
            gate_id(&run),
            "--seen",
            text(&run["gate"]["revision"]),
        ],
    );
    assert_eq!(
        remote.json(&["approve", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn an_ambiguous_effect_is_resolved_from_afar() {
    let team = Team::new();
    team.host.write(
        "workflows/ship.yaml",
        "steps: [{id: ship, effect: 'kill -9 $PPID; sleep 600'}]\noutput: '{{ steps.ship }}'",
    );
    let remote = team.alice().laptop();
    let run = remote.json(&["run", "ship"]);
    assert_eq!(run["attention"]["reason"], "ambiguous");
    assert_eq!(
        remote.json(&["resolve", run_id(&run), "--happened", "--output", "7"])["output"],
        7
    );
}

#[test]
fn an_agent_is_asked_again_and_read_from_afar() {
    let team = Team::new();
    team.host.write(
        "holdpoint.toml",
        "[agents.triage]\nprovider = 'replay'\nscript = 'say.jsonl'\n",
    );
    team.host.write(
        "say.jsonl",
        "{\"text\": \"looks fine\"}\n{\"submit_answer\": \"low\"}\n",
    );
    team.host.write(
        "workflows/triage.yaml",
        "steps: [{id: triage, gate: agent}]",
    );
    let remote = team.alice().laptop();
    let run = remote.json(&["run", "triage", "--no-agents"]);
    assert_eq!(
        remote.json(&["ask-again", gate_id(&run), "--profile", "triage"])["status"],
        "completed"
    );
    let transcript = remote.json(&["transcript", run_id(&run)]);
    assert!(transcript.to_string().contains("looks fine"));
    assert_eq!(transcript, team.host.json(&["transcript", run_id(&run)]));
}

#[test]
fn a_large_artifact_arrives_whole_and_a_damaged_one_is_refused() {
    let team = Team::new();
    let content = "0123456789abcdef".repeat(70_000);
    team.host.write("big.txt", &content);
    team.host.write(
        "workflows/big.yaml",
        "steps: [{id: review, gate: approval, artifacts: [big.txt]}]",
    );
    let (remote, gate) = (team.alice().laptop(), team.alice().gate_of("big"));
    let reference = text(&gate["artifacts"][0]["ref"]);
    assert!(remote.run(&["artifact", reference]).stdout == content);

    let copy = team.host.path(".holdpoint/artifacts").join(reference);
    std::fs::remove_file(&copy)
        .and_then(|()| std::fs::write(copy, "something else"))
        .unwrap();
    remote.refused("STORE_ERROR", &["artifact", reference]);
}

#[test]
fn a_bad_token_and_an_absent_server_are_told_apart() {
    let mut team = Team::new();
    let error = laptop(&team.url, "hp_wrong").refused("NOT_ALLOWED", &["gates"]);
    assert!(text(&error["hint"]).contains("token add"));
    let remote = team.alice().laptop();
    assert_eq!(remote.json(&["gates"]), json!([]));
    team.stop(Signal::TERM);
    eventually("the port to close", || {
        std::net::TcpStream::connect(team.address()).err()
    });
    remote.refused("UNREACHABLE", &["run", "review"]);
}

#[test]
fn a_pipeline_is_operated_through_a_server() {
    let team = Team::new();
    team.host.write(
        "flaky.yaml",
        "steps: [{id: a, pure: 'true'}, {id: b, pure: echo tried >&2; test -e mended}]",
    );
    let remote = team.alice().laptop();
    remote.refused("NOT_OFFERED", &["run", "flaky", "--fast"]);
    let failed = remote.json(&["run", "flaky"]);
    let id = run_id(&failed);
    assert_eq!(remote.run(&["logs", id]).stdout, "== b ==\ntried\n");
    let first_release = team
        .alice()
        .getting(&format!("/runs/{id}"))
        .header("user-agent", "holdpoint/0.1.0");
    let offers = super::rig::done(first_release)["actions"].take();
    assert_eq!(
        Vec::from_iter(offers.as_object().unwrap().keys()),
        ["cancel", "rerun"]
    );

    let starter = team.member("bob", "start").laptop();
    starter.refused("NOT_ALLOWED", &["disable", "flaky"]);
    starter.refused("NOT_ALLOWED", &["rerun", id, "--from-failure"]);
    remote.json(&["disable", "flaky"]);
    assert_eq!(remote.json(&["workflows", "flaky"])[0]["enabled"], false);
    remote.refused("NOT_ALLOWED", &["rerun", id, "--from-failure"]);
    remote.json(&["enable", "flaky"]);

    team.host.write("mended", "");
    let child = remote.json(&["rerun", id, "--from-failure", "--detach"]);
    assert_eq!(
        remote.json(&["wait", run_id(&child)])["status"],
        "completed"
    );
    let map = team.alice().get(&format!("/runs/{}/map", run_id(&child)));
    let visits =
        [0, 1].map(|step| json!([map[step]["visit"]["state"], map[step]["visit"]["inherited"]]));
    assert_eq!(visits, [json!(["done", true]), json!(["done", false])]);
}
