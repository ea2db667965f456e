//! Each rule of a policy, alone.

use serde_json::{Value, json};

use super::{column, mentions};
use crate::support::{Project, gate_id, run_id, text};

const ROLES: &str =
    "[roles]\ndev = ['alice', 'bob', 'both']\nsec = ['sam', 'both']\nsolo = ['alice']";

/// A project, and a gate that alice started there.
fn guarded(policy: &str) -> (Project, String) {
    let project = Project::new();
    project.write("holdpoint.toml", ROLES);
    let run = project.start(&format!(
        "steps: [{{id: g, gate: input, policy: {{{policy}}}}}, {{id: ship, effect: echo ship >> log}}]
output: '{{{{ steps.g }}}}'"
    ));
    (project, gate_id(&run).into())
}

#[track_caller]
fn vote(project: &Project, name: &str, gate: &str) -> Value {
    project.by(name).json(&["approve", gate])
}

#[test]
fn a_gate_opens_at_the_vote_that_meets_its_policy_and_not_before() {
    for (policy, voters) in [
        ("roles: [dev, sec]", &["alice", "bob", "sam"][..]),
        ("roles: [dev, sec], quorum: all", &["both"]),
        ("roles: [dev, sec], quorum: any", &["sam"]),
        ("roles: [dev, sec], quorum: 2", &["alice", "bob"]),
        ("roles: [dev, sec], quorum: 2", &["both", "sam"]),
        (
            "roles: [dev, sec], min_distinct_approvers: 2",
            &["both", "bob"],
        ),
        (
            "roles: [dev], quorum: any, min_distinct_approvers: 2",
            &["alice", "bob"],
        ),
        ("min_distinct_approvers: 3", &["x", "y", "z"]),
        ("quorum: 2", &["x", "y"]),
        ("exclude_author: true", &["x"]),
    ] {
        let (project, gate) = guarded(policy);
        for (n, name) in voters.iter().enumerate() {
            let (status, log) = if n + 1 == voters.len() {
                ("completed", "ship\n")
            } else {
                ("waiting", "")
            };
            assert_eq!(
                (
                    text(&vote(&project, name, &gate)["status"]),
                    project.read("log").as_str()
                ),
                (status, log),
                "{policy}"
            );
        }
    }
}

#[test]
fn the_gate_shows_who_signed_what_is_outstanding_and_why_i_cannot() {
    let (project, gate) = guarded("roles: [dev, sec], exclude_author: true");
    project
        .by("bob")
        .json(&["approve", &gate, "-m", "diff is small"]);
    let shown = |name| project.by(name).json(&["gate", &gate]);
    let seen = shown("sam");
    assert_eq!(
        (&seen["outstanding"], &seen["distinct_approvers"]),
        (&json!(["sec"]), &json!(["bob"]))
    );
    assert_eq!(
        (
            &seen["resolutions"][0]["roles"],
            text(&seen["resolutions"][0]["comment"])
        ),
        (&json!(["dev"]), "diff is small")
    );
    assert_eq!(seen["actions"]["answer"], json!({"offered": true}));
    for (name, why) in [
        ("bob", "already approved"),
        ("alice", "excludes the author"),
        ("zed", "not in dev or sec"),
    ] {
        mentions(&shown(name)["actions"]["answer"]["why"], why);
    }
}

#[test]
fn outsiders_and_the_author_can_neither_approve_nor_reject() {
    for (policy, name) in [
        ("roles: dev", "sam"),
        ("exclude_author: true", "alice"),
        ("exclude_author: yes", " ALICE "),
    ] {
        let (project, gate) = guarded(policy);
        for verb in ["approve", "reject"] {
            project.refused("NOT_ALLOWED", &[verb, &gate, "--as", name]);
        }
        assert_eq!(project.json(&["gate", &gate])["resolutions"], json!([]));
    }
}

#[test]
fn a_person_votes_once_under_any_spelling_and_may_still_reject() {
    let (project, gate) = guarded("quorum: 2");
    let racers = ["bob", "Bob", "BOB", "bob"]
        .map(|name| project.by(name).spawn(&["--json", "approve", &gate]));
    let mut codes = racers.map(|racer| racer.finish().json()["error"]["code"].to_string());
    codes.sort();
    assert_eq!(codes.concat(), "\"ALREADY_VOTED\"".repeat(3) + "null");
    assert_eq!(
        project.by("bob").json(&["reject", &gate])["status"],
        "rejected"
    );
}

#[test]
fn a_different_value_voids_earlier_votes() {
    let (project, gate) = guarded("quorum: 2");
    let approve = |name, value| project.by(name).json(&["approve", &gate, "--value", value]);
    approve("x", "9007199254740993");
    let run = approve("y", "9007199254740992");
    assert_eq!(
        (
            column(&run["gate"]["resolutions"], "by"),
            column(&run["gate"]["voided"], "by")
        ),
        (vec!["y"], vec!["x"])
    );
    assert_eq!(
        approve("x", r#"{"a": 1, "b": 2}"#)["gate"]["distinct_approvers"],
        json!(["x"])
    );
    assert_eq!(
        approve("y", r#"{"b": 2, "a": 1}"#)["output"],
        json!({"a": 1, "b": 2})
    );
}

#[test]
fn two_runs_share_no_votes_and_each_keeps_the_members_it_started_with() {
    let (project, old) = guarded("roles: dev, quorum: 2");
    project.write("holdpoint.toml", "[roles]\ndev = ['bob', 'newcomer']");
    let new = project.json(&["run", "flow.yaml"]);
    project
        .by("newcomer")
        .refused("NOT_ALLOWED", &["approve", &old]);
    project.refused("NOT_ALLOWED", &["approve", gate_id(&new)]);
    assert_eq!(vote(&project, "bob", &old)["status"], "waiting");
    assert_eq!(
        vote(&project, "newcomer", gate_id(&new))["status"],
        "waiting"
    );
    assert_eq!(vote(&project, "alice", &old)["status"], "completed");
    assert_eq!(project.json(&["show", run_id(&new)])["status"], "waiting");
}

#[test]
fn a_run_is_refused_if_only_its_author_could_approve_it() {
    let project = Project::new();
    project.write("holdpoint.toml", ROLES);
    project.write(
        "flow.yaml",
        "steps: [{id: g, gate: approval, policy: {roles: solo, exclude_author: true}}]",
    );
    mentions(
        &project.refused("INVALID_WORKFLOW", &["run", "flow.yaml"])["message"],
        "can never be met",
    );
    assert_eq!(
        project.by("bob").json(&["run", "flow.yaml"])["status"],
        "waiting"
    );
}
