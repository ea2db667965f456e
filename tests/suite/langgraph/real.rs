//! The real server. Each graph records what it was resumed with, so these check what arrived.

use serde_json::{Value, json};

use super::{gates_of, passages, project};
use crate::conformance::{self, Rig};
use crate::support::net::{CLIENT, RealEngine, send};
use crate::support::{Project, eventually, gate_id, run_id, text};

const TOKEN: &str = "test-token";

struct Real {
    engine: RealEngine,
    project: Project,
}

impl Real {
    fn new() -> Self {
        let ready = |engine: &RealEngine| {
            send(CLIENT.get(format!("{}/ok", engine.url))).is_ok_and(|reply| reply.0 == 200)
        };
        let engine = RealEngine::start("langgraph", &[("HOLDPOINT_TEST_TOKEN", TOKEN)], ready);
        Self {
            project: project(&engine.url, ",token_env=KEY").with_env("KEY", TOKEN),
            engine,
        }
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let (status, reply) = send(
            CLIENT
                .post(format!("{}{path}", self.engine.url))
                .header("x-api-key", TOKEN)
                .json(body),
        )
        .unwrap();
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    fn begin(&self, graph: &str, mut run: Value) -> String {
        let thread = text(&self.post("/threads", &json!({}))["thread_id"]).to_owned();
        run["assistant_id"] = graph.into();
        run.as_object_mut()
            .unwrap()
            .entry("input")
            .or_insert(json!({"topic": "x"}));
        self.post(&format!("/threads/{thread}/runs"), &run);
        thread
    }

    fn waiting(&self, graph: &str, run: Value) -> Value {
        self.project
            .run_when(&self.begin(graph, run), |run| run["status"] == "waiting")
    }

    fn answer(&self, of: &Value, value: &Value) -> Value {
        self.project
            .json(&["answer", gate_id(of), "--value", &value.to_string()])
    }

    /// As some other client would, with no checks.
    fn resume(&self, run: &Value, value: &Value, after_seconds: u32) -> Value {
        let body = json!({"assistant_id": run["workflow"], "command": {"resume": value}, "after_seconds": after_seconds});
        self.post(&format!("/threads/{}/runs", run_id(run)), &body)
    }
}

impl Rig for Real {
    fn project(&self) -> &Project {
        &self.project
    }

    fn start(&self) -> String {
        self.begin("hitl", json!({}))
    }

    fn misfit(&self) -> Option<&str> {
        Some(r#"{"decisions": []}"#)
    }

    /// The graph is told and goes on, so the outcome is that no tool ran.
    fn assert_rejected(&self, run: &Value) {
        let said = passages(&self.project.json(&["transcript", run_id(run)])).join("\n");
        assert!(
            said.contains("needs tests") && !said.contains("dropped") && !said.contains("sent to"),
            "{said}"
        );
    }
}

#[test]
#[ignore = "starts a real LangGraph server; run scripts/test-engines"]
fn real_langgraph_conforms_and_answers_every_gate_shape() {
    let real = Real::new();
    project(&real.engine.url, "").refused("NOT_ALLOWED", &["gates"]);
    assert!(real.project.run(&["sources"]).stdout.contains("0.16.7"));
    conformance::check(&real);
    plain_shapes_get_their_values(&real);
    tool_calls_are_decided_one_by_one(&real);
    parallel_gates_keep_their_ids(&real);
    traps_1_and_6_repeats_stop_and_settings_carry(&real);
    traps_2_and_3_failed_answers_leave_a_way_on(&real);
    traps_4_7_and_8_tokens_stream_until_cancelled(&real);
}

fn received(run: &Value) -> Value {
    assert_eq!(run["status"], "completed", "{run}");
    run["output"]["answers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|answer| answer["value"].clone())
        .collect()
}

fn plain_shapes_get_their_values(real: &Real) {
    let edit = json!([{"type": "edit", "args": {"action": "send_email", "args": {"to": "me"}}}]);
    for (graph, value) in [
        ("ask_text", json!(null)),
        ("ask_object", json!({})),
        ("ask_typed", json!({"approved": true, "tier": "express"})),
        ("nested", json!(false)),
        ("inbox", edit),
        ("inbox_list", json!([{"type": "response", "args": "later"}])),
    ] {
        let run = real.waiting(graph, json!({}));
        assert_eq!(
            received(&real.answer(&run, &value)),
            json!([value]),
            "{graph}"
        );
        assert_eq!(run["started_by"], "tester");
    }
}

fn tool_calls_are_decided_one_by_one(real: &Real) {
    let said = |run: &Value| passages(&real.project.json(&["transcript", run_id(run)])).join("\n");
    let edit = json!({"type": "edit", "edited_action": {"name": "send_email", "args": {"to": "me@example.com"}}});
    let run = real.waiting("hitl", json!({}));
    real.answer(
        &run,
        &json!({"decisions": [edit, {"type": "reject", "message": "keep staging"}]}),
    );
    let batched = said(&run);
    assert!(
        batched.contains("sent to me@example.com") && batched.contains("keep staging"),
        "{batched}"
    );
    assert!(!batched.contains("dropped"));

    let run = real.waiting("hitl_per_call", json!({}));
    let gates = gates_of(&real.project, run_id(&run));
    let call = |name: &str| {
        gates
            .iter()
            .find(|gate| gate["inputs"]["name"] == name)
            .unwrap()
    };
    real.answer(
        call("send_email"),
        &json!({"type": "respond", "message": "already told"}),
    );
    assert_eq!(
        real.project.json(&["approve", gate_id(call("drop_table"))])["status"],
        "completed"
    );
    let each = said(&run);
    assert!(
        each.contains("send_email: already told") && each.contains("dropped staging"),
        "{each}"
    );
}

fn parallel_gates_keep_their_ids(real: &Real) {
    let gates = gates_of(&real.project, run_id(&real.waiting("parallel", json!({}))));
    assert_eq!(
        real.answer(&gates[0], &gates[0]["step"])["status"],
        "waiting"
    );
    real.project.refused(
        "STALE_GATE",
        &["answer", gate_id(&gates[0]), "--value", "1"],
    );
    let run = real.answer(&gates[1], &gates[1]["step"]);
    assert_eq!(received(&run), json!(["finance", "legal", "ran"]));
    assert_eq!(run["output"]["answers"][0]["gate"], "finance");
}

fn traps_1_and_6_repeats_stop_and_settings_carry(real: &Real) {
    for (graph, expected) in [
        ("twice", json!([1, 2])),
        ("two_nodes", json!([1, 2])),
        ("again", json!([{"answers": [1, 2], "region": "eu"}])),
    ] {
        let first = real.waiting(
            graph,
            json!({"context": {"region": "eu"}, "config": {"recursion_limit": 9}}),
        );
        let second = real.answer(&first, &json!(1));
        real.project
            .refused("STALE_GATE", &["answer", gate_id(&first), "--value", "1"]);
        assert_eq!(received(&real.answer(&second, &json!(2))), expected);
    }
    for (graph, run) in [
        ("static", json!({})),
        ("plain", json!({"interrupt_before": ["deploy", "announce"]})),
    ] {
        let first = real.waiting(graph, run);
        let second = real.project.json(&["approve", gate_id(&first)]);
        assert_eq!(
            [&first["gate"]["step"], &second["gate"]["step"]],
            ["deploy", "announce"]
        );
        real.project
            .refused("STALE_GATE", &["approve", gate_id(&first)]);
        assert_eq!(
            real.project.json(&["cancel", run_id(&first)])["status"],
            "cancelled"
        );
    }
}

fn traps_2_and_3_failed_answers_leave_a_way_on(real: &Real) {
    let moved = |run: &Value| {
        real.project.run_when(run_id(run), |now| {
            now["status"] == "waiting" && gate_id(now) != gate_id(run)
        })
    };
    let run = real.waiting("hitl", json!({}));
    real.resume(&run, &json!({"decisions": [{"type": "approve"}]}), 0);
    assert_eq!(moved(&run)["attention"]["reason"], "stuck");
    let reopened = real.project.json(&["retry", run_id(&run)]);
    assert_eq!(
        real.project.json(&["approve", gate_id(&reopened)])["status"],
        "completed"
    );

    // Left alone, LangGraph would replay "yes" in place of the "no".
    let stuck = real.answer(
        &real.waiting("fails_after_answer", json!({})),
        &json!("yes"),
    );
    real.project.refused(
        "NOT_OFFERED",
        &["answer", gate_id(&stuck), "--value", "\"no\""],
    );
    let reopened = real.project.json(&["retry", run_id(&stuck)]);
    assert_eq!(
        received(&real.answer(&reopened, &json!("no"))),
        json!(["no"])
    );

    let run = real.waiting("ask_typed", json!({}));
    real.resume(&run, &json!({"approved": []}), 0);
    moved(&run);
    let [gate] = gates_of(&real.project, run_id(&run)).try_into().unwrap();
    assert_eq!(
        real.answer(&gate, &json!({"approved": false}))["status"],
        "completed"
    );

    let run = real.waiting("ask_text", json!({}));
    let queued = real.resume(&run, &json!("yes"), 3_600);
    real.post(
        &format!(
            "/threads/{}/runs/{}/cancel?wait=true",
            run_id(&run),
            run_id(&queued)
        ),
        &json!({}),
    );
    let [gate] = gates_of(&real.project, run_id(&run)).try_into().unwrap();
    assert_eq!(received(&real.answer(&gate, &json!("no"))), json!(["no"]));
}

fn traps_4_7_and_8_tokens_stream_until_cancelled(real: &Real) {
    let quiet = real.begin("slow", json!({"input": {"tokens": 3}}));
    assert_eq!(
        real.project
            .run(&["transcript", &quiet, "--follow"])
            .stdout
            .trim(),
        "w0 w1 w2"
    );

    let run = real.waiting("gate_then_slow", json!({"input": {"tokens": 100_000}}));
    real.project
        .json(&["--detach", "answer", gate_id(&run), "--value", "true"]);
    let mut follow = real
        .project
        .command(&["--json", "transcript", run_id(&run), "--follow"]);
    follow.stdout(std::fs::File::create(real.project.path("tokens")).unwrap());
    let following = crate::support::Background(Some(follow.spawn().unwrap()));
    eventually("a live token", || {
        real.project
            .read("tokens")
            .contains(r#"" w2""#)
            .then_some(())
    });
    let cancelled = real.project.json(&["cancel", run_id(&run)]);
    assert_eq!(
        (text(&cancelled["status"]), &cancelled["notes"]),
        ("cancelled", &json!(["Cancelled by alice"]))
    );
    assert_eq!(following.finish().status, 0);
    assert!(gates_of(&real.project, run_id(&run)).is_empty());

    let queued = real.begin("ask_text", json!({"after_seconds": 3_600}));
    assert_eq!(
        real.project.json(&["cancel", &queued])["status"],
        "cancelled"
    );
    assert!(
        real.project
            .run(&["runs", "--status", "cancelled"])
            .stdout
            .contains(&queued)
    );
}
