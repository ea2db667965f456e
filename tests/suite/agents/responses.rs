//! The Responses API. `failures` has what it shares with the other formats.

use serde_json::{Value, json};

use super::scripted::Format::Responses;
use super::scripted::{HIGH, LOW, Model, Reply, item};
use super::{KEY, TRIAGE, assert_failed, assert_never_stored, said};

const ENCRYPTED: &str = "gAAAAB-encrypted";

fn reasoning(encrypted_content: Option<&str>) -> Value {
    let summary = [json!({"type": "summary_text", "text": "Disks fill."})];
    json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": encrypted_content})
}

fn after_reasoning(reasoning: Value, text: &str, calls: &[(&str, &str)]) -> Reply {
    let mut events = item(reasoning, "reasoning_summary_text", ["Disks ", "fill."]);
    events.extend(Responses.events(text, calls, "completed"));
    Reply::events(events)
}

#[test]
fn the_request_has_flat_tools_and_asks_for_nothing_to_be_stored() {
    let model = Model::serve(Responses, [Responses.reply("", &[LOW])]);
    let settings =
        "max_tokens = 500\ninput_price = 1000\ncached_input_price = 0\noutput_price = 2000";
    let run = model.project(settings).start(TRIAGE);
    assert_eq!(run["output"]["risk"], "low");
    assert_eq!(
        run["agent"]["usage"],
        json!({"input_tokens": 100, "output_tokens": 20, "cost_usd": 0.1})
    );
    let request = &model.requests()[0];
    assert_eq!(request.path, "/v1/responses");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    let body = &request.body;
    let fields: Vec<_> = body.as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        [
            "model",
            "stream",
            "store",
            "instructions",
            "tools",
            "input",
            "max_output_tokens"
        ]
    );
    assert_eq!(body["max_output_tokens"], 500);
    let tool = &body["tools"][0];
    assert_eq!([&body["store"], &tool["strict"]], [false, false]);
    assert_eq!(
        [&tool["type"], &tool["name"]],
        ["function", "submit_answer"]
    );
    assert_eq!(tool["parameters"]["required"], json!(["risk"]));
}

#[test]
fn a_correction_sends_back_the_encrypted_reasoning_with_the_call() {
    let misfit = after_reasoning(
        reasoning(Some(ENCRYPTED)),
        "Let me see.",
        &[("submit_answer", "{}")],
    );
    let model = Model::serve(Responses, [misfit, Responses.reply("", &[HIGH])]);
    let project = model.project("");
    let run = project.start(TRIAGE);
    assert_eq!(run["output"]["risk"], "high");
    let input = &model.requests()[1].body["input"];
    assert_eq!(input[1], reasoning(Some(ENCRYPTED)));
    assert_eq!(input[2]["content"][0]["text"], "Let me see.");
    assert_eq!(
        [&input[3]["type"], &input[3]["call_id"]],
        ["function_call", "call2"]
    );
    assert_eq!(
        input[4],
        json!({"type": "function_call_output", "call_id": "call2", "output": "cannot accept the answer: risk: is required"})
    );
    assert_eq!(said(&project, &run, "thinking"), ["Disks fill."]);
    assert_eq!(said(&project, &run, "text"), ["Let me see."]);
    assert_eq!(said(&project, &run, "tool_call")[0], "submit_answer {}");
    assert_never_stored(&project, ENCRYPTED);
}

#[test]
fn reasoning_that_the_server_would_refuse_is_not_sent_back() {
    let only_an_id = after_reasoning(reasoning(None), "", &[("submit_answer", "{}")]);
    let led_nowhere = after_reasoning(reasoning(Some(ENCRYPTED)), "", &[("submit_answer", "{")]);
    let model = Model::serve(
        Responses,
        [only_an_id, led_nowhere, Responses.reply("", &[LOW])],
    );
    assert_eq!(model.project("").start(TRIAGE)["output"]["risk"], "low");
    let input = &model.requests()[2].body["input"];
    let items = input.as_array().unwrap().iter();
    let kinds: Vec<_> = items
        .map(|item| item.get("type").unwrap_or(&item["role"]))
        .collect();
    assert_eq!(
        kinds,
        [
            "user",
            "function_call",
            "function_call_output",
            "message",
            "user"
        ]
    );
}

#[test]
fn a_call_that_is_only_in_the_last_event_counts() {
    let call = json!({"type": "function_call", "call_id": "a", "name": LOW.0, "arguments": LOW.1});
    let end = json!({"type": "response.completed", "response": {"output": [call]}});
    let model = Model::serve(Responses, [Reply::events([end])]);
    assert_eq!(model.project("").start(TRIAGE)["output"]["risk"], "low");
}

#[test]
fn a_refusal_is_shown_and_answers_nothing() {
    let refusal =
        json!({"type": "message", "content": [{"type": "refusal", "refusal": "I won't."}]});
    let mut events = item(refusal, "refusal", ["I ", "won't."]);
    events.extend(Responses.events("", &[LOW], "completed"));
    let model = Model::serve(Responses, [Reply::events(events)]);
    let project = model.project("");
    let run = project.start(TRIAGE);
    assert_failed(&run, "`refusal`");
    assert_eq!(said(&project, &run, "text"), ["I won't."]);
}

#[test]
fn a_failure_in_the_stream_is_retried_only_if_it_may_pass() {
    for (code, requests) in [("server_error", 2), ("invalid_prompt", 1)] {
        let error = json!({"code": code, "message": "it broke"});
        for event in [
            json!({"type": "response.failed", "response": {"error": error}}),
            json!({"type": "error", "code": code, "message": "it broke"}),
        ] {
            let model = Model::serve(Responses, [Reply::events([event])]);
            assert_failed(
                &model.project("max_retries = 1").start(TRIAGE),
                "part-way: it broke",
            );
            assert_eq!(model.requests().len(), requests, "{code}");
        }
    }
}
