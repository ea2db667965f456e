//! The real server. What a task received, and which tasks ran, are read from Airflow itself.

use reqwest::Method;
use serde_json::{Value, json};

use super::server::RealAirflow;
use crate::conformance::{self, NetworkRig, Rig};
use crate::support::{Project, eventually, gate_id, run_id, text};
use crate::swarmkit::assert_says;

struct Real {
    airflow: RealAirflow,
    project: Project,
}

/// The test server's workers leave sooner than the usual ones, so answers wait less.
fn project(url: &str, user: &str) -> Project {
    let source = format!("airflow={url},user={user},password_env=PASSWORD,settle=4s");
    Project::new()
        .with_flags(&["--source", &source])
        .with_env("PASSWORD", &format!("{user}-test"))
}

/// `HOLDPOINT_AIRFLOW=3.1` runs this test on the oldest release that has gates.
fn is_old() -> bool {
    std::env::var_os("HOLDPOINT_AIRFLOW").is_some()
}

fn path(run: &str) -> String {
    format!("dags/{}", run.replace('@', "/dagRuns/"))
}

impl Real {
    fn waiting(&self, run: &str) -> Value {
        self.project.run_when(run, |run| !run["gate"].is_null())
    }

    fn ended(&self, run: &str) -> Value {
        self.project.run_when(run, |run| {
            !matches!(text(&run["status"]), "running" | "waiting")
        })
    }

    fn state(&self, run: &str, task: &str) -> Value {
        self.airflow
            .get(&format!("{}/taskInstances/{task}", path(run)))["state"]
            .take()
    }

    fn answer(&self, run: &str, value: &Value) {
        self.project.json(&[
            "answer",
            gate_id(&self.waiting(run)),
            "--value",
            &value.to_string(),
        ]);
        assert_eq!(self.ended(run)["status"], "completed");
    }

    fn received(&self, run: &str, task: &str) -> Value {
        self.airflow.get(&format!(
            "{}/taskInstances/{task}/xcomEntries/return_value",
            path(run)
        ))["value"]
            .take()
    }
}

impl Rig for Real {
    fn project(&self) -> &Project {
        &self.project
    }

    fn start(&self) -> String {
        self.airflow.trigger("approval", &json!({}))
    }

    fn assert_rejected(&self, run: &Value) {
        assert_eq!(
            [&run["status"], &self.state(run_id(run), "ship")],
            ["rejected", "skipped"]
        );
        let listed = self.project.json(&["runs", "--status", "rejected"]);
        assert_eq!(
            listed[0]["decisions"][0]["comment"], "needs tests",
            "{listed}"
        );
    }
}

impl NetworkRig for Real {
    const ANSWER_REQUEST: &str = "chosen_options";

    fn url(&self) -> &str {
        &self.airflow.engine.url
    }

    fn project_at(&self, url: &str) -> Project {
        project(url, "ana")
    }
}

#[test]
#[ignore = "starts a real Airflow; run scripts/test-engines"]
fn real_airflow_conforms_and_falls_into_no_trap() {
    let airflow = RealAirflow::start();
    let real = Real {
        project: project(&airflow.engine.url, "ana"),
        airflow,
    };
    assert_says(
        &real
            .project
            .with_env("PASSWORD", "wrong")
            .refused("NOT_ALLOWED", &["gates"]),
        "cannot sign in",
    );
    assert_eq!(real.project.json(&["sources"])[0]["user"], "ana");
    conformance::check_outages(&real);
    conformance::check(&real);

    // Started together, so that they open and settle together.
    let start = |dag| real.airflow.trigger(dag, &json!({}));
    let [
        late,
        requote,
        form,
        multi,
        branch,
        odd,
        assigned,
        mapped,
        strict,
        ghost,
    ] = [
        "timeout_default",
        "requote",
        "form",
        "multi",
        "branch",
        "odd.név-1",
        "assigned",
        "mapped",
        "strict",
        "approval",
    ]
    .map(start);
    let late_gate = real.waiting(&late);
    traps_1_and_6_a_gate_that_asks_again_shows_what_it_asks_now(&real, &requote);
    traps_2_and_13_only_an_answer_that_fits_is_sent(&real, &form, &multi);
    choices_reach_their_tasks(&real, &branch, &odd);
    trap_11_only_an_assigned_user_decides_and_is_named(&real, &assigned);
    trap_12_a_mapped_gate_warns_that_rejecting_skips_nothing(&real, &mapped);
    a_rejection_becomes_the_critique_that_a_rerun_can_read(&real, &strict);
    traps_5_and_10_what_has_ended_stays_as_it_is(&real, &ghost);
    assert_eq!(real.ended(&late)["status"], "rejected");
    assert_says(
        &real
            .project
            .refused("STALE_GATE", &["approve", gate_id(&late_gate)]),
        "timed out",
    );
    trap_9_a_paused_dag_needs_attention(&real);
}

fn traps_1_and_6_a_gate_that_asks_again_shows_what_it_asks_now(real: &Real, run: &str) {
    let first = real.waiting(run);
    assert_eq!(first["gate"]["title"], "Pay 100 EUR?");
    let clear = json!({"dag_run_id": run.split('@').nth(1), "task_ids": ["quote"], "include_downstream": true, "only_failed": false, "dry_run": false});
    real.airflow
        .call(Method::POST, "dags/requote/clearTaskInstances", &clear);
    let second = real.project.run_when(run, |now| {
        !now["gate"].is_null() && gate_id(now) != gate_id(&first)
    });
    assert_eq!(second["gate"]["title"], "Pay 200 EUR?");
    assert!(!real.project.run(&["gates"]).stdout.contains("Pay 100"));
    real.project
        .refused("STALE_GATE", &["approve", gate_id(&first)]);
    real.project.json(&["approve", gate_id(&second)]);
    assert_eq!(real.ended(run)["status"], "completed");
    let log = real.project.run(&["logs", run]).stdout;
    assert!(
        log.starts_with("== quote ==\n")
            && log.contains("quoted 200 EUR")
            && (is_old() || !log.contains("DagBag")),
        "{log}"
    );
    assert!(
        real.project
            .json(&["trace", run])
            .to_string()
            .contains("quoted 200 EUR")
    );
}

fn traps_2_and_13_only_an_answer_that_fits_is_sent(real: &Real, form: &str, multi: &str) {
    for (run, misfit) in [
        (form, r#"{"replicas": "3"}"#),
        (form, r#"{"replicas": 10}"#),
        (form, r#"{"extra": 1}"#),
        (multi, r#"["us", "us"]"#),
        (multi, "[]"),
        (multi, r#"["mars"]"#),
        (multi, "null"),
    ] {
        real.project.refused(
            "INVALID_ANSWER",
            &["answer", gate_id(&real.waiting(run)), "--value", misfit],
        );
    }
    real.project
        .refused("NOT_OFFERED", &["reject", gate_id(&real.waiting(form))]);
    real.answer(form, &json!({"replicas": 3}));
    assert_eq!(
        real.received(form, "fill")["params_input"],
        json!({"replicas": 3, "tier": "small", "dry_run": true, "reason": null})
    );
    real.answer(multi, &json!(["us", "asia, pacific"]));
    assert_eq!(
        real.received(multi, "pick")["chosen_options"],
        json!(["us", "asia, pacific"])
    );
}

fn choices_reach_their_tasks(real: &Real, branch: &str, odd: &str) {
    real.answer(branch, &json!("Canary first"));
    assert_eq!(
        real.ended(branch)["decisions"][0]["comment"],
        "chose Canary first"
    );
    assert_eq!(
        [
            real.state(branch, "canary"),
            real.state(branch, "everywhere")
        ],
        ["success", "skipped"]
    );
    real.waiting(odd);
    assert!(!real.project.run(&["show", odd]).stdout.contains('\x1b'));
    real.answer(odd, &json!(" "));
    assert_eq!(
        real.received(odd, "équipe.révision")["chosen_options"],
        json!([" "])
    );
}

fn trap_11_only_an_assigned_user_decides_and_is_named(real: &Real, run: &str) {
    let waiting = real.waiting(run);
    assert_says(
        &real
            .project
            .refused("NOT_ALLOWED", &["approve", gate_id(&waiting)]),
        "assigned to Bo",
    );
    project(real.url(), "bo").json(&["approve", gate_id(&waiting)]);
    assert_eq!(real.ended(run)["decisions"][0]["by"], "bo");
}

fn trap_12_a_mapped_gate_warns_that_rejecting_skips_nothing(real: &Real, run: &str) {
    let gates = eventually("three gates", || {
        let mut gates = real.project.json(&["gates"]).as_array().unwrap().clone();
        gates.retain(|gate| gate["run_id"] == run);
        (gates.len() == 3).then_some(gates)
    });
    for gate in &gates {
        assert!(gate["notes"].to_string().contains("skips nothing"));
        let verb = if gate["title"] == "Restart web-2?" {
            "reject"
        } else {
            "approve"
        };
        real.project
            .json(&[verb, gate_id(gate), "--comment", text(&gate["title"])]);
    }
    let ended = real.ended(run);
    assert_eq!(
        [&ended["status"], &real.state(run, "restart")],
        ["completed", "success"]
    );
    let rejected = ended["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|vote| vote["decision"] == "reject")
        .unwrap();
    assert_eq!(
        [&rejected["step"], &rejected["comment"]],
        ["review[1]", "Restart web-2?"]
    );
}

fn a_rejection_becomes_the_critique_that_a_rerun_can_read(real: &Real, run: &str) {
    real.project.json(&[
        "reject",
        gate_id(&real.waiting(run)),
        "--comment",
        "back it up first",
    ]);
    assert_eq!(real.ended(run)["status"], "rejected");
    let child = real.project.json(&["rerun", run]);
    let conf = real.airflow.get(&path(run_id(&child)))["conf"].take();
    assert_eq!(
        conf,
        json!({"holdpoint": {"parent_job_id": run, "attempt": 2, "critique": "back it up first"}})
    );
    assert_eq!(
        real.project.json(&["show", run_id(&child)])["parent_job_id"],
        run
    );
}

fn traps_5_and_10_what_has_ended_stays_as_it_is(real: &Real, run: &str) {
    // A run that was cancelled, and then cleared in Airflow, can fail like any other.
    real.project.json(&["cancel", run_id(&real.waiting(run))]);
    real.airflow.call(
        Method::POST,
        &format!("{}/clear", path(run)),
        &json!({"dry_run": false}),
    );
    let ghost = real.waiting(run);
    real.airflow
        .call(Method::PATCH, &path(run), &json!({"state": "failed"}));
    assert!(
        !real
            .project
            .run(&["gates"])
            .stdout
            .contains(gate_id(&ghost))
    );
    real.project
        .refused("STALE_GATE", &["approve", gate_id(&ghost)]);
    // There, the failed try's trigger outlives it for a while, and fails the next try too.
    if is_old() {
        return;
    }
    real.project.json(&["retry", run]);
    real.project.json(&["approve", gate_id(&real.waiting(run))]);
    assert_eq!(real.ended(run)["status"], "completed");
    real.project.refused("NOT_OFFERED", &["cancel", run]);
    assert_eq!(real.airflow.get(&path(run))["state"], "success");
}

fn trap_9_a_paused_dag_needs_attention(real: &Real) {
    let run = real.airflow.trigger("branch", &json!({}));
    let waiting = real.waiting(&run);
    real.airflow
        .call(Method::PATCH, "dags/branch", &json!({"is_paused": true}));
    let answered = real
        .project
        .run(&[
            "--json",
            "answer",
            gate_id(&waiting),
            "--value",
            r#""everywhere""#,
        ])
        .json();
    assert!(
        text(&answered["attention"]["detail"]).contains("paused"),
        "{answered}"
    );
    assert_eq!(
        real.project.json(&["runs", "--attention"])[0]["run_id"],
        run
    );
}
