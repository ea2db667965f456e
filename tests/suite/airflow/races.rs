//! A scripted Airflow with one run, for what the real one does only by chance, or only before 3.3.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::net::Fake;
use crate::support::{Project, gate_id, text};
use crate::swarmkit::assert_says;

#[derive(Default)]
struct World {
    gates: Vec<Value>,
    /// Each answer, with when it came.
    answers: Vec<(Value, Timestamp)>,
    sign_ins: usize,
    /// Tokens from sign-ins up to this one have expired.
    expired: usize,
    is_old: bool,
    /// Runs after each request.
    then: Option<fn(&mut World, &str)>,
    answer_status: Option<StatusCode>,
}

struct Server {
    project: Project,
    world: Arc<Mutex<World>>,
    _fake: Fake,
}

fn gate(number: usize) -> Value {
    json!({
        "subject": "Pay 100 EUR?", "options": ["Approve", "Reject"], "params": {}, "response_received": false,
        "created_at": "2026-01-01T00:00:00Z",
        "task_instance": {
            "id": format!("try-{number}"), "dag_id": "pay", "dag_run_id": "r1", "task_id": "review", "map_index": -1,
            "try_number": 1, "state": "deferred", "operator": "ApprovalOperator", "rendered_fields": {},
        },
    })
}

impl Server {
    fn new(edit: impl FnOnce(&mut World)) -> Self {
        let mut world = World {
            gates: vec![gate(0)],
            ..World::default()
        };
        edit(&mut world);
        let world = Arc::new(Mutex::new(world));
        let shared = world.clone();
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let mut world = shared.lock().unwrap();
            let reply = world.reply(&method, &uri, &headers, &body);
            if let Some(then) = world.then {
                then(&mut world, &format!("{method} {uri}"));
            }
            reply
        };
        let fake = Fake::serve(axum::Router::new().fallback(handle));
        let source = format!(
            "airflow={},user=ana,password_env=PASSWORD,settle=2s",
            fake.url
        );
        let project = Project::new()
            .with_flags(&["--detach", "--source", &source])
            .with_env("PASSWORD", "secret");
        Self {
            project,
            world,
            _fake: fake,
        }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn gate(&self) -> Value {
        self.project.json(&["gates"])[0].clone()
    }
}

impl World {
    fn reply(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &str) -> Response {
        let query = uri.query().unwrap_or_default();
        if uri.path() == "/auth/token" {
            self.sign_ins += 1;
            let token = format!(
                "{}.{}.x",
                self.sign_ins,
                BASE64_URL_SAFE_NO_PAD.encode(r#"{"sub": "ana"}"#)
            );
            return Json(json!({"access_token": token})).into_response();
        }
        let token = headers["authorization"]
            .to_str()
            .unwrap()
            .trim_start_matches("Bearer ");
        if token.split('.').next().unwrap().parse::<usize>().unwrap() <= self.expired {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        if self.is_old && query.contains("awaiting_input") {
            return StatusCode::UNPROCESSABLE_ENTITY.into_response();
        }
        let parts: Vec<_> = uri.path().split('/').skip(3).collect();
        let reply = match (method.as_str(), &parts[..]) {
            ("GET", ["dags", _, "dagRuns", _, "hitlDetails"]) => {
                let offset = query.rsplit("offset=").next().unwrap().parse().unwrap();
                json!({"hitl_details": Vec::from_iter(self.gates.iter().skip(offset).take(100)), "total_entries": self.gates.len()})
            }
            ("GET", ["dags", "pay", "dagRuns", "r1"]) => {
                json!({"dag_id": "pay", "dag_run_id": "r1", "state": "running"})
            }
            ("GET", ["dags", "pay", "details"]) => {
                json!({"params": {"version": {"value": "1.0", "schema": {}}}})
            }
            ("GET", [.., "review", "-1"]) => {
                json!({"id": "try-0", "rendered_fields": {"subject": "Pay 200 EUR?"}})
            }
            ("GET", [.., "hitlDetails"]) => self.gates[0].clone(),
            ("PATCH", [.., "hitlDetails"]) => {
                let answer: Value = serde_json::from_str(body).unwrap();
                self.answer("ana", &answer);
                self.answers.push((answer, Timestamp::now()));
                return (
                    self.answer_status.unwrap_or(StatusCode::OK),
                    Json(json!({"responded_by": {"id": "ana"}})),
                )
                    .into_response();
            }
            ("GET", _) => json!({"total_entries": 0}),
            _ => return StatusCode::FORBIDDEN.into_response(),
        };
        Json(reply).into_response()
    }

    fn answer(&mut self, by: &str, answer: &Value) {
        let gate = self.gates[0].as_object_mut().unwrap();
        gate.extend(answer.as_object().unwrap().clone());
        gate.extend([
            ("response_received".into(), true.into()),
            ("responded_by_user".into(), json!({"id": by, "name": by})),
        ]);
    }
}

#[test]
fn trap_1_before_3_3_the_current_question_is_read_from_the_task() {
    let server = Server::new(|world| {
        world.is_old = true;
        world.gates[0]["task_instance"]["try_number"] = 2.into();
    });
    assert_eq!(server.gate()["title"], "Pay 200 EUR?");

    // The task has moved on to another try, so nothing says what this one asks.
    server.world().gates[0]["task_instance"]["id"] = "another".into();
    let gate = server.gate();
    assert!(!gate.to_string().contains("EUR"), "{gate}");
    server
        .project
        .refused("NOT_OFFERED", &["approve", gate_id(&gate)]);
}

#[test]
fn trap_2_a_string_has_to_have_its_format() {
    let server = Server::new(|world| {
        world.gates[0]["params"] =
            json!({"on": {"value": "2027-01-01", "schema": {"type": "string", "format": "date"}}});
    });
    let gate = server.gate();
    assert_says(
        &server.project.refused(
            "INVALID_ANSWER",
            &["approve", gate_id(&gate), "--value", r#"{"on": "friday"}"#],
        ),
        "must be a date",
    );
    server.project.json(&["approve", gate_id(&gate)]);
    assert_eq!(
        server.world().answers[0].0,
        json!({"chosen_options": ["Approve"], "params_input": {"on": "2027-01-01"}})
    );
}

#[test]
fn trap_3_an_answer_is_held_until_the_gate_has_settled() {
    let opened = Timestamp::now();
    let server = Server::new(|world| world.gates[0]["created_at"] = json!(opened));
    server.project.json(&["approve", gate_id(&server.gate())]);
    assert!(server.world().answers[0].1.duration_since(opened).as_secs() >= 2);
}

#[test]
fn trap_4_an_answer_that_another_replaced_is_reported_as_not_applied() {
    let server = Server::new(|world| {
        world.then = Some(|world, request| {
            if request.starts_with("PATCH") {
                world.answer("bo", &json!({"chosen_options": ["Reject"]}));
            }
        });
    });
    assert_says(
        &server
            .project
            .refused("STALE_GATE", &["approve", gate_id(&server.gate())]),
        "rejected by bo",
    );
}

#[test]
fn trap_6_a_try_that_begins_while_an_answer_is_held_does_not_get_it() {
    let server = Server::new(|world| {
        world.then = Some(|world, request| {
            if request.contains("version") {
                world.gates[0] = gate(1);
            }
        });
    });
    server
        .project
        .refused("STALE_GATE", &["approve", gate_id(&server.gate())]);
    assert_eq!(server.world().answers, []);
}

#[test]
fn trap_7_a_cleared_task_has_no_gate_and_no_decision() {
    let server = Server::new(|_| {});
    let gate = server.gate();
    server.world().gates[0]["task_instance"]["state"] = Value::Null;
    assert_eq!(server.gate(), Value::Null);
    server
        .project
        .refused("STALE_GATE", &["approve", gate_id(&gate)]);
    server
        .world()
        .answer("bo", &json!({"chosen_options": ["Approve"]}));
    assert_eq!(
        server.project.json(&["show", "pay@r1"])["decisions"],
        json!([])
    );
}

#[test]
fn a_lost_reply_is_settled_by_reading_back_and_a_lost_comment_is_told() {
    let server = Server::new(|world| world.answer_status = Some(StatusCode::BAD_GATEWAY));
    let run = server
        .project
        .json(&["approve", gate_id(&server.gate()), "--comment", "fine"]);
    assert!(
        text(&run["notes"][0]).contains("its comment was not saved"),
        "{run}"
    );
    assert_eq!(server.world().answers.len(), 1);
}

#[test]
fn no_gate_is_missed_when_pages_shift_and_the_token_expires() {
    let server = Server::new(|world| {
        world.gates = (0..250).map(gate).collect();
        world.then = Some(|world, request| {
            if request.contains("offset=0") && world.gates.len() == 250 {
                world.gates.remove(0);
                world.expired = world.sign_ins;
            }
        });
    });
    let listed = server.project.json(&["gates"]).as_array().unwrap().len();
    assert_eq!((listed, server.world().sign_ins), (250, 2));
}

#[test]
fn before_3_3_the_dags_own_params_are_no_form_and_go_back_as_they_are() {
    let server = Server::new(|world| {
        world.gates[0]["params"] = json!({"version": {"value": "2.0", "schema": {}}})
    });
    let gate = server.gate();
    server.project.refused(
        "INVALID_ANSWER",
        &[
            "approve",
            gate_id(&gate),
            "--value",
            r#"{"version": "9.9"}"#,
        ],
    );
    server.project.json(&["approve", gate_id(&gate)]);
    assert_eq!(
        server.world().answers[0].0["params_input"],
        json!({"version": "2.0"})
    );
}

#[test]
fn choosing_reject_is_never_shown_as_an_approval_nor_a_note_as_its_comment() {
    for (operator, answer, comment) in [
        ("TeamApproval", &["reject"][..], Value::Null),
        (
            "HITLOperator",
            &["answer", "--value", r#""Reject""#],
            json!("chose Reject"),
        ),
    ] {
        let server = Server::new(|world| {
            world.gates[0]["task_instance"]["operator"] = operator.into();
            world.gates[0]["task_instance"]["note"] =
                "Comment on the answer of 2026-01-01T00:00:09Z: ship it".into();
        });
        let decided = &server
            .project
            .json(&[answer, &[gate_id(&server.gate())]].concat())["decisions"][0];
        assert_eq!(
            [&decided["decision"], &decided["comment"]],
            [&json!("reject"), &comment]
        );
    }
}
