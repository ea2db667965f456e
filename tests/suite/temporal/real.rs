//! The real server, with the gate helper from `examples/temporal` in a real worker.

use std::cell::Cell;
use std::process::Command;

use serde_json::{Value, json};

use super::server::RealTemporal;
use super::{DRAFT, gates_of, project, texts};
use crate::conformance::{self, Rig};
use crate::support::{Background, Project, eventually, gate_id, run_id, text};

struct Real {
    server: RealTemporal,
    project: Project,
    started: Cell<u32>,
}

impl Real {
    fn begin(&self, kind: &str, arguments: &[Value]) -> String {
        let workflow = format!("job-{}", self.started.replace(self.started.get() + 1));
        format!(
            "{workflow}@{}",
            self.server.begin(&workflow, kind, arguments)
        )
    }

    fn waiting(&self, kind: &str, arguments: &[Value]) -> Value {
        self.project
            .run_when(&self.begin(kind, arguments), |run| !run["gate"].is_null())
    }

    /// The code with which the workflow itself refuses a vote on its first gate.
    fn refusal(&self, run: &Value, mut vote: Value) -> String {
        vote.as_object_mut()
            .unwrap()
            .entry("gate")
            .or_insert("review#1".into());
        let wait = json!({"lifecycleStage": "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED"});
        let body = json!({"waitPolicy": wait, "request": {"meta": {"updateId": "raw"}, "input": {"args": [vote]}}});
        let (_, reply) = self
            .server
            .post(workflow(run), "/update/holdpoint_answer", &body);
        text(&reply["outcome"]["failure"]["message"])
            .split(':')
            .next()
            .unwrap()
            .into()
    }
}

fn workflow(run: &Value) -> &str {
    run_id(run).split('@').next().unwrap()
}

impl Rig for Real {
    fn project(&self) -> &Project {
        &self.project
    }

    fn start(&self) -> String {
        self.begin(
            "Single",
            &[json!({"title": "Ship it?", "schema": {"enum": ["now", "later"]}})],
        )
    }

    fn answer(&self) -> Option<&str> {
        Some(r#""now""#)
    }

    fn misfit(&self) -> Option<&str> {
        Some("7")
    }
}

#[test]
#[ignore = "starts a real Temporal server; run scripts/test-engines"]
fn real_temporal_conforms_and_keeps_the_gate_convention() {
    let server = RealTemporal::start();
    let worker = server.worker();
    let real = Real {
        project: project(&server.0.url, ",worker_wait=80s"),
        server,
        started: Cell::new(0),
    };
    project(&real.server.0.url, ",namespace=nope").refused("INVALID_CONFIG", &["gates"]);
    assert!(real.project.run(&["sources"]).stdout.contains("1.31.0"));
    let stuck = real.begin("Ordinary", &[json!("stuck")]);
    conformance::check(&real);
    a_release_goes_through_its_agent_its_quorum_and_its_form(&real);
    traps_1_and_13_a_rerun_copies_its_input_exactly(&real);
    traps_7_and_8_odd_ids_and_terminated_runs(&real);
    trap_10_the_helper_refuses_gates_that_cannot_work(&real);
    the_helper_takes_ordinary_values_and_leaves_no_gate_behind(&real);
    let listed = eventually("the stuck run", || {
        real.project.json(&["runs", "--attention"]).get(0).cloned()
    });
    assert_eq!(run_id(&listed), stuck);
    assert!(text(&listed["attention"]["detail"]).contains("a bug in workflow code"));
    traps_3_5_9_and_11_an_outage(&real, worker);
}

fn a_release_goes_through_its_agent_its_quorum_and_its_form(real: &Real) {
    let id = real.begin(
        "Release",
        &[json!({"version": "1.4.0", "author": "ana", "transcript_lines": 2})],
    );
    let followed = real
        .project
        .run(&["--json", "transcript", &id, "--follow"])
        .stdout;
    assert_eq!(
        texts(
            &followed
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap())
                .collect()
        ),
        DRAFT
    );
    let run = real.project.json(&["show", &id]);
    assert_eq!(run["gate"]["due"]["action"], "timeout");

    let half = real.project.by("bo").json(&["approve", gate_id(&run)]);
    assert_eq!(
        (&half["gate"]["progress"], &half["gate"]["revision"]),
        (&json!({"have": 1, "need": 2}), &run["gate"]["revision"])
    );
    for (by, code) in [
        ("ANA", "own_run"),
        ("zed", "not_approver"),
        ("Bo", "already_voted"),
        (" ", "bad_answer"),
    ] {
        assert_eq!(
            real.refusal(&run, json!({"by": by, "decision": "approve"})),
            code
        );
    }
    assert_eq!(
        real.refusal(
            &run,
            json!({"by": "cy", "decision": "approve", "comment": "x".repeat(17_000)})
        ),
        "bad_answer"
    );

    let form = real.project.by("cy").json(&["approve", gate_id(&run)]);
    assert_eq!(form["gate"]["kind"], "input");
    assert_eq!(
        real.refusal(&run, json!({"by": "cy", "decision": "approve"})),
        "stale_gate"
    );
    assert_eq!(
        real.refusal(
            &run,
            json!({"gate": "rollout#2", "by": "cy", "decision": "approve", "value": {}})
        ),
        "bad_value"
    );
    let done = real
        .project
        .json(&["answer", gate_id(&form), "--value", r#"{"percent": 5}"#]);
    assert_eq!(
        done["output"]["rollout"]["votes"][0]["value"],
        json!({"percent": 5})
    );
    assert_eq!(
        real.project
            .run(&["artifact", text(&run["gate"]["artifacts"][0]["ref"])])
            .stdout,
        "2 changes reviewed"
    );
    assert_eq!(
        done["trace_count"],
        real.project.json(&["trace", &id]).as_array().unwrap().len()
    );

    let timed = real.begin("Single", &[json!({"title": "Quick", "timeout": 1})]);
    assert_eq!(
        real.project
            .run_when(&timed, |run| run["status"] == "completed")["output"]["status"],
        "timed_out"
    );
}

fn traps_1_and_13_a_rerun_copies_its_input_exactly(real: &Real) {
    let params = json!({"title": "Pay?", "inputs": {"big": 9_007_199_254_740_993_u64, "none": []}});
    let parent = real.waiting("Single", std::slice::from_ref(&params));
    assert_eq!(
        real.project
            .json(&["reject", gate_id(&parent), "-m", "too much"])["status"],
        "rejected"
    );
    let child = real.project.json(&["rerun", run_id(&parent)]);
    assert_eq!(
        (&child["params"], &child["gate"]["inputs"]),
        (&params, &params["inputs"])
    );
    assert_eq!(child["critique"], "too much");
    assert_eq!(
        real.project.json(&[
            "rerun",
            run_id(&parent),
            "--params",
            r#"{"title": "Less?"}"#
        ])["title"],
        "Less?"
    );

    let again = format!(
        "{}@{}",
        workflow(&parent),
        real.server.begin(workflow(&parent), "Single", &[params])
    );
    real.project
        .run_when(&again, |run| run["status"] == "waiting");
    real.project
        .refused("STALE_GATE", &["approve", gate_id(&parent)]);
    assert_eq!(real.project.json(&["show", &again])["status"], "waiting");
}

fn traps_7_and_8_odd_ids_and_terminated_runs(real: &Real) {
    let listed = |title: &str| {
        eventually(title, || {
            real.project
                .json(&["gates"])
                .as_array()
                .unwrap()
                .iter()
                .find(|gate| gate["title"] == title)
                .cloned()
        })
    };
    for odd in ["a b#c?d:e%41é", "o'brien\\x", "ana@example.com", "x:cancel"] {
        real.server.begin(odd, "Single", &[json!({"title": odd})]);
        let gate = listed(odd);
        assert_eq!(
            real.project.json(&["show", workflow(&gate)])["run_id"],
            gate["run_id"]
        );
        assert_eq!(
            real.project.json(&["approve", gate_id(&gate)])["status"],
            "completed",
            "{odd}"
        );
    }
    real.project
        .refused("NOT_FOUND", &["show", "' OR WorkflowId != '"]);

    let mut start = Command::new(real.server.0.cache.join("cli/bin/temporal"));
    start.args([
        "workflow",
        "start",
        "--address",
        &real.server.grpc(),
        "--task-queue",
        "holdpoint",
        "--type",
        "Single",
    ]);
    start.args([
        "--workflow-id",
        "orders/7",
        "--input",
        r#"{"title": "slash"}"#,
    ]);
    assert!(
        start
            .env_clear()
            .env("HOME", real.server.0.data.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    real.project
        .refused("NOT_OFFERED", &["approve", gate_id(&listed("slash"))]);

    let run = real.waiting("Parallel", &[]);
    let gates = eventually("two gates", || {
        Some(gates_of(&real.project, run_id(&run))).filter(|gates| gates.len() == 2)
    });
    assert_eq!(
        gate_id(&real.project.json(&["approve", gate_id(&gates[1])])),
        gate_id(&gates[0])
    );
    real.server.post(workflow(&run), "/terminate", &json!({}));
    real.project
        .refused("STALE_GATE", &["approve", gate_id(&gates[0])]);
    eventually("the gate to leave", || {
        gates_of(&real.project, run_id(&run))
            .is_empty()
            .then_some(())
    });
}

fn trap_10_the_helper_refuses_gates_that_cannot_work(real: &Real) {
    for (options, why) in [
        (
            json!({"title": "Big", "inputs": {"text": "x".repeat(70_000)}}),
            "is over",
        ),
        (
            json!({"title": "Never", "quorum": 2, "approvers": ["ana", "bo"], "author": "Ana"}),
            "never reach",
        ),
    ] {
        let run = real
            .project
            .run_when(&real.begin("Single", &[options]), |run| {
                run["status"] == "failed"
            });
        assert!(text(&run["error"]).contains(why), "{run}");
    }
}

fn the_helper_takes_ordinary_values_and_leaves_no_gate_behind(real: &Real) {
    let run = real.waiting("Typed", &[json!("order")]);
    assert_eq!(
        run["gate"]["inputs"],
        json!({"item": "tea", "placed": "2027-01-02T00:00:00+00:00"})
    );
    assert!(run["gate"]["due"].is_object());
    assert_eq!(
        real.project.json(&["approve", gate_id(&run)])["status"],
        "completed"
    );
    let timeline = real.project.run(&["trace", run_id(&run)]).stdout;
    assert!(
        timeline.contains("waiting: Order?") && !timeline.contains("workflow_task"),
        "{timeline}"
    );

    let failed = real
        .project
        .run_when(&real.begin("Typed", &[json!("object")]), |run| {
            run["status"] == "failed"
        });
    assert!(
        text(&failed["error"]).contains("cannot be shown as JSON"),
        "{failed}"
    );

    // Whatever it published on being dropped could land in another workflow.
    let dropped = real.waiting("Typed", &[json!("dropped")]);
    real.project.json(&["cancel", run_id(&dropped)]);

    let before = super::server::waiting(&real.server.0);
    let first = real
        .project
        .run_when(&real.begin("Typed", &[json!("continue")]), |run| {
            run["status"] == "completed"
        });
    eventually("the attribute to be cleared", || {
        (super::server::waiting(&real.server.0) <= before).then_some(())
    });
    assert!(
        !real
            .project
            .run(&["gates"])
            .stdout
            .contains(&format!("{}@", workflow(&first)))
    );
}

fn traps_3_5_9_and_11_an_outage(real: &Real, worker: Background) {
    let impatient = project(&real.server.0.url, ",worker_wait=4s");
    let [voted, cancelled] =
        ["Vote", "Cancel"].map(|title| real.waiting("Single", &[json!({"title": title})]));
    let late = real.waiting("Single", &[json!({"title": "Late", "timeout": 40})]);
    drop(worker);

    impatient.refused("UNCONFIRMED", &["approve", gate_id(&late)]);
    impatient.refused("UNCONFIRMED", &["approve", gate_id(&voted)]);
    for command in ["cancel", "rerun"] {
        let run = impatient.json(&[command, run_id(&cancelled)]);
        assert!(
            text(&run["attention"]["detail"]).starts_with("No worker"),
            "{run}"
        );
    }
    let due: jiff::Timestamp = text(&late["gate"]["due"]["at"]).parse().unwrap();
    eventually("the due time", || {
        (jiff::Timestamp::now().as_second() > due.as_second() + 1).then_some(())
    });

    let _worker = real.server.worker();
    let ended = |run: &Value| {
        real.project.run_when(run_id(run), |run| {
            !matches!(text(&run["status"]), "waiting" | "running")
        })
    };
    assert_eq!(
        ended(&voted)["output"]["votes"].as_array().unwrap().len(),
        1
    );
    assert_eq!(ended(&cancelled)["status"], "cancelled");
    assert_eq!(
        ended(&late)["output"],
        json!({"status": "timed_out", "votes": []})
    );
}
