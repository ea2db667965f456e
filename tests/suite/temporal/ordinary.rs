//! Workflows that know nothing of holdpoint, on a real server that has not been set up for it.

use std::cell::Cell;

use serde_json::{Value, json};

use super::server::{RealTemporal, encode};
use crate::conformance::{self, Rig};
use crate::support::{Project, Terminal, eventually, gate_id, run_id, text};
use crate::swarmkit::assert_says;

pub const MAPPINGS: &str = r#"
[sources.prod.waits.Expense]
pending = "pending_claim"
title = "Pay {{ pending.employee }}?"
approve = { signal = "review", args = [{ approved = true, reviewer = "{{ by }}" }] }
reject = { signal = "review", args = [{ approved = false, reviewer = "{{ by }}", note = "{{ comment }}" }] }

[sources.prod.waits.Discount]
answer = { type = "object", properties = { percent = { type = "integer" } } }
approve = { update = "grant", args = [{ percent = "{{ value.percent }}", approver = "{{ by }}" }] }

[sources.prod.waits.Agent]
pending = "proposed_call"
title = "Run {{ pending.args.command }}?"
approve = { signal = "confirm", args = [true] }
reject = { signal = "confirm", args = [false] }
"#;

pub struct Real {
    pub server: RealTemporal,
    pub project: Project,
    started: Cell<u32>,
}

/// A project whose one source, `prod`, has these further lines in its table.
pub fn configured(settings: &str) -> Project {
    let project = Project::new().with_flags(&["--source", "prod"]);
    project.write_config(
        "config.toml",
        &format!("[sources.prod]\nkind = 'temporal'\n{settings}"),
    );
    project
}

impl Real {
    /// `address` gives the lines that say how the server is reached.
    pub fn new(address: impl FnOnce(&RealTemporal) -> String) -> Self {
        let server = RealTemporal::start_plain();
        let project = configured(&format!("{}\n{MAPPINGS}", address(&server)));
        Self {
            server,
            project,
            started: Cell::new(0),
        }
    }

    fn begin(&self, kind: &str, arguments: &[Value]) -> String {
        let workflow = format!("job-{}", self.started.replace(self.started.get() + 1));
        let run = self.server.begin_on(
            "plain",
            &workflow,
            kind,
            arguments.iter().map(encode).collect(),
        );
        format!("{workflow}@{run}")
    }

    pub fn waiting(&self, run: &str) -> Value {
        self.project.run_when(run, |run| !run["gate"].is_null())
    }

    pub fn output(&self, run: &str) -> Value {
        self.project
            .run_when(run, |run| run["status"] == "completed")["output"]
            .take()
    }
}

impl Rig for Real {
    fn project(&self) -> &Project {
        &self.project
    }

    fn start(&self) -> String {
        self.begin("Expense", &[json!({"employee": "Bo", "amount": 12})])
    }

    fn assert_rejected(&self, run: &Value) {
        assert_eq!(
            run["output"],
            json!({"paid": false, "reviewer": "alice", "note": "needs tests"})
        );
    }
}

#[test]
#[ignore = "starts a real Temporal server; run scripts/test-engines"]
fn real_ordinary_workflows_are_decided_by_a_mapping() {
    let real = Real::new(|server| format!("url = '{}'", server.0.url));
    let worker = real.server.python("plain.py", &[]);
    let failing = real.begin("Invoice", &[json!("INV-7")]);
    conformance::check(&real);
    an_update_checks_its_value(&real);
    each_wait_takes_one_answer_however_many_race(&real);
    a_message_is_sent_by_hand_only_if_it_is_declared(&real);
    a_wrong_mapping_sends_nothing(&real);
    an_update_that_was_accepted_counts_whatever_its_handler_does(&real);
    the_console_writes_a_mapping(&real);
    let listed = eventually("the failing activity", || {
        real.project.json(&["runs", "--attention"]).get(0).cloned()
    });
    assert_eq!(run_id(&listed), failing);
    assert_says(
        &listed["attention"],
        "after: the ledger refused the connection",
    );

    let run = real.start();
    let waiting = real.waiting(&run);
    drop(worker);
    assert_says(&real.project.json(&["gates"]), gate_id(&waiting));
    assert_says(
        &real
            .project
            .refused("NOT_OFFERED", &["approve", gate_id(&waiting)]),
        "no worker answers on task queue plain",
    );
}

fn an_update_that_was_accepted_counts_whatever_its_handler_does(real: &Real) {
    let mapping = "[sources.prod.waits.Tally]\npending = 'is_open'\napprove = { update = 'sign', args = ['{{ by }}'] }";
    let project = configured(&format!(
        "url = '{}'\nworker_wait = '6s'\n{mapping}",
        real.server.0.url
    ));
    for (mode, told) in [
        ("raise", "did not finish: the mail did not go out"),
        ("linger", "still at work"),
    ] {
        let id = real.begin("Tally", &[json!(mode)]);
        let run = project.run_when(&id, |run| !run["gate"].is_null());
        assert_says(
            &project.json(&["--detach", "approve", gate_id(&run)])["notes"],
            told,
        );
        assert_eq!(
            project.run_when(&id, |run| run["idle"].is_object())["gate"],
            Value::Null
        );
    }
}

pub fn an_update_checks_its_value(real: &Real) {
    let run = real.waiting(&real.begin("Discount", &[json!("Acme")]));
    assert_says(
        &run["notes"],
        "Waiting for a manager to set the discount for **Acme**",
    );
    let answer = |value| ["answer", gate_id(&run), "--value", value];
    assert_says(
        &real.project.refused("INVALID_ANSWER", &answer("{}")),
        "no value for args[0].percent",
    );
    assert_says(
        &real
            .project
            .refused("INVALID_ANSWER", &answer(r#"{"percent": 90}"#)),
        "from 0 to 30",
    );
    real.project
        .refused("NOT_OFFERED", &["reject", gate_id(&run)]);
    let answered = real
        .project
        .with_flags(&["--detach"])
        .json(&answer(r#"{"percent": 20}"#));
    assert_says(&answered["notes"], "20% granted");
    assert_eq!(
        real.output(run_id(&run)),
        json!({"percent": 20, "approver": "alice"})
    );
}

/// `confirm` names no step, so a second signal would be spent on a step that nobody has seen.
pub fn each_wait_takes_one_answer_however_many_race(real: &Real) {
    let id = real.begin("Agent", &[json!({"steps": ["ls", "rm -rf /"]})]);
    let first = real.waiting(&id);
    assert_says(
        &real.project.refused("NOT_FOUND", &["approve", &id]),
        gate_id(&first),
    );
    let racers = ["ana", "bo", "cy", "dee"].map(|name| {
        real.project
            .by(name)
            .spawn(&["--detach", "--json", "approve", gate_id(&first)])
    });
    let ended = racers.map(|racer| racer.finish());
    let losers = Vec::from_iter(ended.iter().filter(|racer| racer.status != 0));
    assert!(
        losers.len() == 3
            && losers
                .iter()
                .all(|racer| racer.stdout.contains("STALE_GATE"))
    );
    let second = real
        .project
        .run_when(&id, |run| run["gate"]["title"] == "Run rm -rf /?");
    real.project
        .refused("STALE_GATE", &["approve", gate_id(&first)]);
    real.project.json(&["reject", gate_id(&second)]);
    assert_eq!(real.output(&id), json!(["ran ls", "skipped rm -rf /"]));
}

fn a_message_is_sent_by_hand_only_if_it_is_declared(real: &Real) {
    let id = real.begin("Deploy", &[json!("1.4"), json!(3_600)]);
    real.project.run_when(&id, |run| run["idle"].is_object());
    assert!(
        real.project
            .run(&["show", &id])
            .stdout
            .contains("signal reject")
    );
    assert_says(
        &real.project.refused("NOT_FOUND", &["send", &id, "aprove"]),
        "approve",
    );
    real.project
        .json(&["send", &id, "reject", "--value", r#""not on a Friday""#]);
    assert_eq!(real.output(&id), "rejected: not on a Friday");
    real.project
        .refused("NOT_OFFERED", &["send", &id, "approve"]);

    let claim = real.waiting(&real.start());
    assert_says(
        &real
            .project
            .refused("INVALID_ANSWER", &["send", run_id(&claim), "review"]),
        "takes 1 argument",
    );
    real.project.json(&["cancel", run_id(&claim)]);
}

fn a_wrong_mapping_sends_nothing(real: &Real) {
    let run = real.waiting(&real.start());
    let with = |old, new| {
        configured(&format!(
            "url = '{}'\n{}",
            real.server.0.url,
            MAPPINGS.replace(old, new)
        ))
    };
    let misspelled = with(r#"signal = "review""#, r#"signal = "reveiw""#);
    let gate = misspelled.json(&["show", run_id(&run)]);
    assert_says(
        &misspelled.refused("INVALID_CONFIG", &["approve", gate_id(&gate)]),
        "has no signal `reveiw`",
    );
    assert_says(
        &with("pending_claim", "claim").json(&["show", run_id(&run)])["attention"],
        "its query claim failed",
    );
    assert_says(
        &with("waits.Agent", "waits.agent").json(&["sources"]),
        "mapped type `agent`",
    );
    assert_eq!(gate_id(&real.waiting(run_id(&run))), gate_id(&run));

    // The worker drops a signal whose argument does not fit.
    with("reviewer = ", "reviewr = ").json(&["--detach", "reject", gate_id(&run)]);
    assert_says(
        &real.waiting(run_id(&run))["gate"]["notes"],
        "or it dropped that signal",
    );
    real.project.json(&["cancel", run_id(&run)]);
}

fn the_console_writes_a_mapping(real: &Real) {
    let project = configured(&format!("url = '{}' # ours\n", real.server.0.url));
    let id = real.begin("Deploy", &[json!("2.0"), json!(3_600)]);
    project.run_when(&id, |run| run["idle"].is_object());
    let mut console = Terminal::open(&project, &[], 120, 40);
    console.shows("Nothing is waiting.");
    console.press("2");
    console.shows("It is idle, and takes");
    console.press("W");
    console.shows("approve with");
    console.press(" \t[]\t\t\tDeploy {{ params[0] }}?\r");
    console.shows("Inbox 1 ");
    let saved = std::fs::read_to_string(project.config_path("config.toml")).unwrap();
    let mapping = "[sources.prod.waits.Deploy]\ntitle = \"Deploy {{ params[0] }}?\"\napprove = { signal = \"approve\", args = [] }\n";
    assert!(
        saved.contains("# ours") && saved.ends_with(mapping),
        "{saved}"
    );
    let gate = &project.json(&["gates"])[0];
    assert_eq!(
        (text(&gate["title"]), gate["due"].is_object()),
        ("Deploy 2.0?", true)
    );
    project.json(&["approve", gate_id(gate)]);
    assert_eq!(real.output(&id), "approved");
}

#[test]
fn a_mistake_in_a_mapping_is_named_before_anything_is_read() {
    for (old, new, cause) in [
        ("{{ by }}", "{{ user }}", "there is no `user` here"),
        ("{{ by }}", "{{ by", "template is broken"),
        ("pending = ", "pendng = ", "unknown field `pendng`"),
        (
            "update = ",
            "signal = 'a', update = ",
            "either `signal` or `update`",
        ),
        (
            r#"type = "object""#,
            r#"type = "thing""#,
            "waits.Discount: answer",
        ),
    ] {
        let project = configured(&format!(
            "url = 'http://127.0.0.1:1'\n{}",
            MAPPINGS.replace(old, new)
        ));
        assert_says(&project.refused("INVALID_CONFIG", &["gates"]), cause);
    }
}

#[test]
#[cfg(not(feature = "temporal-sdk"))]
fn a_build_without_grpc_says_how_to_get_it_and_shows_the_other_sources() {
    let project = configured("profile = 'cloud'");
    assert_says(
        &project.refused("INVALID_CONFIG", &["gates"]),
        "--features temporal-sdk",
    );
    project
        .with_flags(&["--source", "local"])
        .run(&["--json", "gates"])
        .json()
        .as_array()
        .unwrap();
}
