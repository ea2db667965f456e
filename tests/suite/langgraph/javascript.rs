//! The real JavaScript server. Its graphs write down whatever they were allowed to do.

use serde_json::{Value, json};

use super::{gates_of, passages, project};
use crate::conformance::{self, Rig};
use crate::support::net::{CLIENT, Fake, RealEngine, send};
use crate::support::{Project, eventually, gate_id, run_id, text};

struct Real {
    engine: RealEngine,
    project: Project,
}

impl Real {
    fn get(&self, path: &str) -> Value {
        send(CLIENT.get(format!("{}{path}", self.engine.url)))
            .unwrap()
            .1
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let (status, reply) =
            send(CLIENT.post(format!("{}{path}", self.engine.url)).json(body)).unwrap();
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    fn begin(&self, graph: &str, mut run: Value) -> String {
        let thread = text(&self.post("/threads", &json!({}))["thread_id"]).to_owned();
        run["assistant_id"] = graph.into();
        run["input"] = match graph.starts_with("hitl") {
            true => json!({"messages": [{"role": "user", "content": "go"}]}),
            false => json!({"topic": "x"}),
        };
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
    fn resume(&self, run: &Value, value: &Value) {
        let body = json!({"assistant_id": run["workflow"], "command": {"resume": value}});
        self.post(&format!("/threads/{}/runs/wait", run_id(run)), &body);
    }

    fn done(&self, run: &Value) -> Vec<String> {
        let markers = self.engine.data.path().join("markers").join(run_id(run));
        let mut lines: Vec<_> = std::fs::read_to_string(markers)
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect();
        lines.sort();
        lines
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
        Some(r#""yes""#)
    }

    fn assert_rejected(&self, run: &Value) {
        assert_eq!(self.done(run), [""; 0]);
    }
}

#[test]
#[ignore = "starts a real LangGraph JS server; run scripts/test-engines"]
fn real_langgraph_js_conforms_and_runs_only_what_was_approved() {
    let ready = |engine: &RealEngine| {
        send(CLIENT.get(format!("{}/ok", engine.url))).is_ok_and(|reply| reply.0 == 200)
    };
    let engine = RealEngine::start("langgraph-js", &[], ready);
    let real = Real {
        project: project(&engine.url, ""),
        engine,
    };
    conformance::check(&real);
    tool_calls_are_decided_in_the_spelling_that_was_asked(&real);
    failed_answers_leave_a_way_on(&real);
    a_runs_settings_reach_its_answer_past_a_hundred_runs(&real);
    a_cancelled_thread_is_idle_for_every_client(&real);
    a_critique_reaches_the_model_once(&real);
}

fn tool_calls_are_decided_in_the_spelling_that_was_asked(real: &Real) {
    let edited = json!({"name": "send_email", "args": {"to": "me", "subject": "s"}});
    let sent = [r#"send_email {"to":"me","subject":"s"}"#];
    let run = real.waiting("hitl", json!({}));
    assert_eq!(run["gate"]["title"], "Run send_email and drop_table?");
    let decisions =
        |key: &str| json!({"decisions": [{"type": "edit", key: edited}, {"type": "approve"}]});
    real.project.refused(
        "INVALID_ANSWER",
        &[
            "answer",
            gate_id(&run),
            "--value",
            &decisions("edited_action").to_string(),
        ],
    );
    real.answer(&run, &decisions("editedAction"));
    assert_eq!(
        real.done(&run),
        [r#"drop_table {"table":"staging_orders"}"#, sent[0]]
    );
    let timeline = real.project.run(&["trace", run_id(&run)]).stdout;
    assert!(
        timeline.contains("asked") && !timeline.contains("__start__"),
        "{timeline}"
    );
    assert!(
        real.project
            .run(&["trace", "--all", run_id(&run)])
            .stdout
            .contains("__start__")
    );

    let run = real.waiting("hitl_per_call", json!({}));
    let gates = gates_of(&real.project, run_id(&run));
    let titled = |title: &str| gates.iter().find(|gate| gate["title"] == title).unwrap();
    real.project
        .json(&["reject", gate_id(titled("Run drop_table?"))]);
    let run = real.answer(
        titled("Run send_email?"),
        &json!({"type": "edit", "edited_action": edited}),
    );
    assert_eq!(
        (text(&run["status"]), real.done(&run)),
        ("completed", sent.map(String::from).into())
    );
}

fn failed_answers_leave_a_way_on(real: &Real) {
    let run = real.waiting("hitl", json!({}));
    real.resume(&run, &json!("yes"));
    assert_eq!(
        real.project.json(&["show", run_id(&run)])["attention"]["reason"],
        "stuck"
    );
    let reopened = real.project.json(&["retry", run_id(&run)]);
    assert_eq!(
        real.project.json(&["approve", gate_id(&reopened)])["status"],
        "completed"
    );
    assert_eq!(real.done(&run).len(), 2);

    let run = real.waiting("ask_typed", json!({}));
    real.resume(&run, &json!({"percent": 400}));
    let [gate] = gates_of(&real.project, run_id(&run)).try_into().unwrap();
    real.answer(&gate, &json!({"percent": 40}));
    assert_eq!(real.done(&run), [r#"rollout {"percent":40}"#]);
}

fn a_runs_settings_reach_its_answer_past_a_hundred_runs(real: &Real) {
    let (heard, calls) = std::sync::mpsc::channel();
    let listener = Fake::serve(axum::Router::new().fallback(async move || heard.send(()).unwrap()));
    let thread =
        run_id(&real.waiting("ask_text", json!({"context": {"region": "old"}}))).to_owned();
    let runs = format!("/threads/{thread}/runs");
    for _ in 0..100 {
        let queued = real.post(
            &runs,
            &json!({"assistant_id": "ask_text", "after_seconds": 3_600}),
        );
        send(CLIENT.post(format!(
            "{}{runs}/{}/cancel",
            real.engine.url,
            run_id(&queued)
        )))
        .unwrap();
    }
    let last = json!({
        "assistant_id": "ask_text", "input": {"topic": "y"}, "context": {"region": "eu"}, "webhook": listener.url,
        "config": {"tags": ["nightly"]}, "metadata": {"ticket": 7},
    });
    real.post(&format!("{runs}/wait"), &last);
    eventually("the webhook", || calls.try_recv().ok());
    let [gate] = gates_of(&real.project, &thread).try_into().unwrap();
    real.answer(&gate, &json!(true));
    eventually("the webhook to hear of the finish", || {
        calls.try_recv().ok()
    });
    let all = real.get(&format!("{runs}?limit=1000"));
    let answer = all
        .as_array()
        .unwrap()
        .iter()
        .find(|run| run["metadata"]["holdpoint"]["did"] == "answered")
        .unwrap();
    assert_eq!(
        [
            &answer["kwargs"]["context"],
            &answer["kwargs"]["config"]["tags"],
            &answer["metadata"]["ticket"]
        ],
        [&last["context"], &last["config"]["tags"], &json!(7)]
    );
}

fn a_cancelled_thread_is_idle_for_every_client(real: &Real) {
    let run = real.waiting("ask_text", json!({}));
    assert_eq!(
        real.project.json(&["cancel", run_id(&run)])["status"],
        "cancelled"
    );
    assert_eq!(
        real.get(&format!("/threads/{}", run_id(&run)))["status"],
        "idle"
    );
    assert_eq!(real.done(&run), [""; 0]);
}

fn a_critique_reaches_the_model_once(real: &Real) {
    let first = real.waiting("hitl", json!({}));
    let second = real
        .project
        .json(&["rerun", run_id(&first), "--critique", "too hasty"]);
    let third = real
        .project
        .json(&["rerun", run_id(&second), "--critique", "keep the table"]);
    let said = passages(&real.project.json(&["transcript", run_id(&third)])).join("\n");
    assert!(
        said.contains("keep the table") && !said.contains("too hasty"),
        "{said}"
    );
    assert_eq!(third["params"], first["params"]);
}
