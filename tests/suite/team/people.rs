//! Two means two: authors that a job names, policies on asks, and people who leave.

use serde_json::{Value, json};

use super::rig::{RELEASE, Team, refused, to_run};
use crate::hooks::waiting;
use crate::support::{Project, Terminal, eventually, gate_id, run_id, text};

const NOT_OWN_WORK: &str =
    "steps: [{id: g, gate: approval, policy: {roles: [engineering], exclude_author: true}}]";

fn set_roles(project: &Project, engineering: &str, security: &str) {
    project.write(
        "holdpoint.toml",
        format!("[roles]\nengineering = [{engineering}]\nsecurity = [{security}]\n"),
    );
}

fn lines_of_kind(project: &Project, kind: &str) -> Vec<Value> {
    let printed = project.run(&["audit"]).stdout;
    let lines = printed.lines().map(|line| line.parse::<Value>().unwrap());
    lines.filter(|line| line["kind"] == kind).collect()
}

#[test]
fn whoever_a_job_is_for_cannot_approve_it_or_its_re_run() {
    let team = Team::new();
    team.host.write(
        "workflows/ship.yaml",
        format!("{NOT_OWN_WORK}\ntriggers: [{{event: {{source: git, type: push}}}}]"),
    );
    let (ci, alice) = (
        team.member("ci", "start,operate").laptop(),
        team.alice().laptop(),
    );
    for start in [
        &["run", "ship", "--for", " ALICE "][..],
        &["emit", "git", "push", "--for", "alice"],
    ] {
        ci.json(start);
        let [gate] = waiting(&alice);
        alice.refused("NOT_ALLOWED", &["approve", gate_id(&gate)]);
        ci.json(&["cancel", run_id(&gate)]);
        let again = ci.json(&["rerun", run_id(&gate)]);
        alice.refused("NOT_ALLOWED", &["approve", gate_id(&again)]);
        assert_eq!(
            team.host.by("bob").json(&["approve", gate_id(&again)])["status"],
            "completed"
        );
    }
    assert_eq!(
        lines_of_kind(&team.host, "run_started")[0]["for"],
        json!(["ALICE"])
    );
    let misspelt = ci.run(&["run", "ship", "--for", "Alice Smith"]);
    assert!(
        misspelt
            .stdout
            .contains("Alice Smith is in none of its roles")
    );
    ci.refused("NOT_ALLOWED", &["run", "ship", "--for", ""]);
    ci.refused(
        "INVALID_WORKFLOW",
        &["run", "ship", "--for", "alice", "--for", "bob"],
    );
}

#[test]
fn an_ask_can_need_two_people_who_are_not_its_authors() {
    let team = Team::new();
    let ci = team.member("ci", "ask").laptop();
    let job = ci.spawn(&[
        "ask",
        "Deploy?",
        "--for",
        "alice",
        "--exclude-author",
        "--min-approvers",
        "2",
    ]);
    let [gate] = waiting(&team.host);
    let approve = ["approve", gate_id(&gate)];
    team.alice().laptop().refused("NOT_ALLOWED", &approve);
    assert_eq!(team.host.by("bob").json(&approve)["status"], "waiting");
    team.host.by("Bob").refused("ALREADY_VOTED", &approve);
    team.host.by("dana").json(&approve);
    assert_eq!(job.finish().status, 0);
    ci.refused(
        "INVALID_WORKFLOW",
        &["ask", "Deploy?", "--min-approvers", "0"],
    );
    ci.refused(
        "INVALID_WORKFLOW",
        &[
            "ask",
            "Deploy?",
            "--role",
            "security",
            "--min-approvers",
            "2",
        ],
    );
}

#[test]
fn someone_who_has_left_loses_their_vote_and_a_newcomer_gains_one() {
    let team = Team::new();
    let (host, operator) = (&team.host, team.member("olga", "operate"));
    let [first, second] = [RELEASE; 2].map(|flow| host.start(flow));
    host.by("bob").json(&["approve", gate_id(&first)]);
    host.by("dana").json(&["approve", gate_id(&second)]);
    set_roles(host, "'alice', 'erin'", "'dana'");
    host.by("erin")
        .refused("NOT_ALLOWED", &["approve", gate_id(&first)]);
    refused(
        team.member("dana", "decide")
            .posting(&to_run(&first, "reassign"), &json!({})),
        403,
        "NOT_ALLOWED",
    );

    let reassigned = operator
        .laptop()
        .json(&["reassign", "--all", "-m", "bob left"]);
    assert_eq!(reassigned.as_array().unwrap().len(), 2);
    assert_eq!(
        host.json(&["gate", gate_id(&first)])["distinct_approvers"],
        json!([])
    );
    host.by("bob")
        .refused("NOT_ALLOWED", &["approve", gate_id(&second)]);
    assert_eq!(
        host.by("dana").json(&["approve", gate_id(&first)])["status"],
        "waiting"
    );
    assert_eq!(operator.laptop().json(&["reassign", "--all"]), json!([]));
    for run in [&first, &second] {
        assert_eq!(
            host.by("erin").json(&["approve", gate_id(run)])["status"],
            "completed"
        );
    }
    let line = &lines_of_kind(host, "reassigned")[0];
    assert_eq!(
        json!([line["by"], line["comment"], line["roles"]["engineering"]]),
        json!(["olga", "bob left", ["alice", "erin"]])
    );
}

#[test]
fn reassigning_never_passes_a_gate_and_says_when_nobody_could() {
    let project = Project::new();
    set_roles(&project, "'bob'", "'dana'");
    let run = project.start(RELEASE);
    project.by("bob").json(&["approve", gate_id(&run)]);
    let stranded = project.start(RELEASE);
    project.by("bob").json(&["approve", gate_id(&stranded)]);
    project.write("holdpoint.toml", "[roles]\nsecurity = ['dana']");
    let gate = project.json(&["reassign", run_id(&stranded)])["gate"].take();
    assert!(text(&gate["notes"][0]).starts_with("Nobody can pass it"));
    assert_eq!(
        project.by("dana").json(&["approve", gate_id(&gate)])["status"],
        "waiting"
    );

    set_roles(&project, "'erin'", "'bob'");
    let moved = project.json(&["reassign", run_id(&run)]);
    assert_eq!(moved["status"], "waiting");
    // Bob signed for engineering, which he has left, and has yet to sign for security.
    assert_eq!(
        project.by("erin").json(&["approve", gate_id(&run)])["status"],
        "waiting"
    );
    assert_eq!(
        project.by("bob").json(&["approve", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn a_run_that_is_taking_a_step_finishes_it_and_opens_its_gate_under_the_new_roles() {
    let project = Project::new();
    set_roles(&project, "'bob'", "'dana'");
    let slow = "{id: build, effect: 'echo >> began; until [ -e go ]; do sleep 0.05; done'}";
    project.write(
        "flow.yaml",
        NOT_OWN_WORK.replace("[{id: g", &format!("[{slow}, {{id: g")),
    );
    let run = project.json(&["run", "flow.yaml", "--detach"]);
    eventually("the step to begin", || {
        project.path("began").metadata().ok()
    });
    set_roles(&project, "'erin'", "'dana'");
    project.json(&["reassign", "--all"]);
    project.write("go", "");
    let [gate] = waiting(&project);
    project
        .by("bob")
        .refused("NOT_ALLOWED", &["approve", gate_id(&gate)]);
    project.by("erin").json(&["approve", gate_id(&gate)]);
    assert_eq!(project.json(&["show", run_id(&run)])["status"], "completed");
    assert_eq!(project.read("began"), "\n");
}

#[test]
fn open_shows_that_gate_alone_and_later_says_what_became_of_it() {
    let team = Team::new();
    let alice = team.alice();
    let laptop = alice.laptop();
    let [_, wanted] =
        ["Another", "Wanted"].map(|title| alice.post("/asks", json!({"title": title})));
    let mut terminal = Terminal::open(&laptop, &["open", &gate_id(&wanted)[..8]], 80, 24);
    terminal.shows("1 of 1");
    terminal.shows("Inputs");
    terminal.press("a\r");
    alice.run_when(run_id(&wanted), |run| run["status"] == "completed");
    Terminal::open(&laptop, &["open", gate_id(&wanted)], 100, 24).shows("approved by alice");
    let unknown = team.host.refused("NOT_FOUND", &["open", "zzzz"]);
    assert!(text(&unknown["hint"]).contains("sources add"));
}

#[test]
fn the_team_demo_opens_on_a_server_of_its_own() {
    let project = Project::new();
    let mut terminal = Terminal::open(&project, &["demo", "--team"], 120, 40);
    terminal.shows("team");
    terminal.shows("approve");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), 0);
    assert!(!project.path(".holdpoint").exists());
}

#[test]
fn a_leavers_vote_goes_even_where_anyone_may_vote() {
    let project = Project::new();
    set_roles(&project, "'bob'", "'dana'");
    let run =
        project.start("steps: [{id: g, gate: approval, policy: {min_distinct_approvers: 3}}]");
    for name in ["bob", "guest"] {
        project.by(name).json(&["approve", gate_id(&run)]);
    }
    set_roles(&project, "'erin'", "'dana'");
    assert_eq!(
        project.json(&["reassign", "--all"])[0]["gate"]["distinct_approvers"],
        json!(["guest"])
    );
}
