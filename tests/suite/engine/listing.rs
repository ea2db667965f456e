//! Lists, filters, ids and output.

use serde_json::json;

use super::{ONE_GATE, column, items, mentions};
use crate::support::{Project, Ran, gate_id, run_id};

#[test]
fn the_inbox_is_what_i_can_decide_then_soonest_due_then_oldest() {
    let project = Project::new();
    project.write("holdpoint.toml", "[roles]\nops = ['olga']");
    for gate in [
        "title: theirs, timeout: 10m, policy: {roles: ops}",
        "title: old",
        "title: my own work, policy: {exclude_author: true}",
        "title: later, timeout: 2h",
        "title: new",
        "title: soon, timeout: 1h",
    ] {
        project.start(&format!("steps: [{{id: g, gate: approval, {gate}}}]"));
    }
    let order = ["soon", "later", "old", "new", "theirs", "my own work"];
    assert_eq!(column(&project.json(&["gates"]), "title"), order);
    for limit in [0, 2, 5, 9] {
        assert_eq!(
            column(
                &project.json(&["gates", "--limit", &limit.to_string()]),
                "title"
            ),
            order[..limit.min(6)]
        );
    }
    assert_eq!(
        column(
            &project.by("Olga").json(&["gates", "--limit", "1"]),
            "title"
        ),
        ["theirs"]
    );
    assert_eq!(
        column(&project.json(&["gates", "--filter", "!mine work"]), "title"),
        ["my own work"]
    );
    let table = project.run(&["gates"]).stdout;
    assert!(
        table.starts_with("GATE ") && table.lines().count() == 7,
        "{table}"
    );
    assert!(
        table
            .lines()
            .skip(1)
            .zip(order)
            .all(|(line, title)| line.contains(title)),
        "{table}"
    );
}

#[test]
fn runs_are_found_by_any_part_of_their_words() {
    let project = Project::new();
    for (name, by, title, ticket) in [
        ("release", "carol", "Ship 1.4 \"now\"", "T-1"),
        ("refund", "bob", "返金 ΟΔΟΣ carol", "T-10"),
    ] {
        project.write(
            "flow.yaml",
            json!({"name": name, "steps": [{"id": "g", "gate": "input", "title": title}]})
                .to_string(),
        );
        let run = project
            .by(by)
            .json(&["run", "flow.yaml", "--correlation-id", ticket]);
        project.json(&[if by == "bob" { "reject" } else { "answer" }, gate_id(&run)]);
    }
    let (both, release, refund) = (
        &["refund", "release"][..],
        &["release"][..],
        &["refund"][..],
    );
    for (filter, expected) in [
        ("", both),
        ("CAROL", both),
        ("by:c", release),
        ("by:carol", release),
        ("!by:carol", refund),
        ("workflow:re", both),
        ("workflow:carol", &[]),
        ("hip .4", release),
        (".", release),
        ("\"\"\"now\"", release),
        ("返", refund),
        ("返金", refund),
        ("金返", &[]),
        ("οδος", refund),
        ("-10", refund),
        ("correlation:t-1", release),
        ("status:rej", refund),
        ("status:comp carol", release),
        ("status:blocked", &[]),
        ("* OR NEAR( %", &[]),
        ("source:elsewhere", &[]),
    ] {
        assert_eq!(
            column(
                &project.json(&["runs", &format!("--filter={filter}")]),
                "workflow"
            ),
            expected,
            "{filter}"
        );
    }
    assert_eq!(
        column(
            &project.json(&["runs", "--correlation-id", "T-1"]),
            "workflow"
        ),
        release
    );
    assert_eq!(
        column(&project.json(&["runs", "--limit", "1"]), "workflow"),
        refund
    );
}

#[test]
fn a_prefix_will_do_only_if_it_is_unique() {
    let project = Project::new();
    let runs = [(); 2].map(|()| project.start(ONE_GATE));
    assert_eq!(
        project.json(&["show", &run_id(&runs[0])[..8].to_uppercase()]),
        runs[0]
    );
    project
        .database()
        .execute("UPDATE gates SET id = 'twin' || seq", [])
        .unwrap();
    mentions(
        &project.refused("NOT_FOUND", &["answer", "twin"])["message"],
        "ambiguous",
    );
}

#[test]
fn json_has_every_field_of_the_contract() {
    let run = Project::new().start(ONE_GATE);
    let run_fields = "run_id source workflow status gate params output error attention started_by parent_job_id \
                      attempt critique correlation_id trace_count agent";
    let gate_fields = "gate_id run_id source step kind title status inputs absent answer_schema answer due policy \
                       outstanding distinct_approvers resolutions artifacts";
    for (value, fields) in [(&run, run_fields), (&run["gate"], gate_fields)] {
        fields
            .split(' ')
            .for_each(|field| assert!(value.get(field).is_some(), "{field}"));
    }
}

#[test]
fn read_only_changes_nothing_and_does_not_tick() {
    let project = Project::new();
    let run = project.start("steps: [{id: g, gate: timer, for: 1h}]");
    project.oversleep();
    let (looker, id, gate) = (
        project.with_flags(&["--read-only"]),
        run_id(&run),
        gate_id(&run),
    );
    for args in [
        &["run", "flow.yaml"][..],
        &["ask", "Go?"],
        &["answer", gate],
        &["reject", gate],
        &["extend", gate, "--by", "1h"],
        &["cancel", id],
        &["rerun", id],
        &["repin", id],
        &["retry", id],
        &["resolve", id, "--happened"],
        &["tick"],
        &["prune", "--older-than", "0s"],
    ] {
        looker.refused("NOT_ALLOWED", args);
    }
    assert_eq!(items(&looker.json(&["gates"])).len(), 1);
    assert_eq!(looker.json(&["runs"])[0]["trace_count"], run["trace_count"]);
}

#[test]
fn a_closed_pipe_is_quiet_and_never_looks_like_success() {
    let project = Project::new();
    let run = project.start(ONE_GATE);
    for args in [
        &["gates"][..],
        &["--json", "runs"],
        &["show", run_id(&run)],
        &["audit"],
        &["man"],
        &["completions", "zsh"],
    ] {
        // A socket that is shut down stays so, even if another test's child briefly holds a copy.
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        ours.shutdown(std::net::Shutdown::Both).unwrap();
        let ran = Ran::from(
            project
                .command(args)
                .stdout(std::os::fd::OwnedFd::from(theirs))
                .output()
                .unwrap(),
        );
        assert_eq!((ran.status, ran.stderr.as_str()), (141, ""), "{args:?}");
    }
}
