use serde_json::json;

use super::scripted::Format::Anthropic;
use super::scripted::{HIGH, LOW, Model, Part, Reply, block};
use super::{KEY, TRIAGE, assert_failed, passages, said};

#[test]
fn the_request_offers_two_tools_and_forces_nothing() {
    let model = Model::serve(Anthropic, [Anthropic.reply("Only a disk.", &[LOW])]);
    let project = model.project(
        "system = 'Be brief.'\ninput_price = 3\ncached_input_price = 0.5\noutput_price = 15",
    );
    let run = project.start(TRIAGE);
    assert_eq!(
        [
            &run["status"],
            &run["agent"]["status"],
            &run["output"]["risk"]
        ],
        ["completed", "answered", "low"]
    );
    assert_eq!(
        run["agent"]["usage"],
        json!({"input_tokens": 100, "output_tokens": 20, "cost_usd": 0.0005})
    );
    let kinds: Vec<_> = passages(&project, &run)
        .into_iter()
        .map(|passage| passage.0)
        .collect();
    assert_eq!(kinds, ["prompt", "text", "tool_call", "notice"]);
    assert_eq!(
        said(&project, &run, "tool_call"),
        [format!("{} {}", LOW.0, LOW.1)]
    );
    assert_eq!(
        said(&project, &run, "notice"),
        ["100 tokens in, 20 out, $0.0005"]
    );

    let request = &model.requests()[0];
    assert_eq!(request.path, "/v1/messages");
    assert_eq!(
        [
            &request.headers["x-api-key"],
            &request.headers["anthropic-version"]
        ],
        [KEY, "2026-10-21"]
    );
    let fields: Vec<_> = request.body.as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        [
            "model",
            "max_tokens",
            "stream",
            "system",
            "tools",
            "messages"
        ]
    );
    let tools = request.body["tools"].as_array().unwrap();
    assert_eq!(
        tools.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["submit_answer", "reject"]
    );
    assert_eq!(
        tools[0]["input_schema"]["properties"],
        json!({"risk": {"enum": ["low", "high"]}})
    );
    assert!(
        request.body["system"]
            .as_str()
            .unwrap()
            .ends_with("Be brief.")
    );
    assert!(
        request.body["messages"][0]["content"]
            .as_str()
            .unwrap()
            .contains("the disk is full")
    );
}

#[test]
fn thinking_goes_back_unchanged_with_the_tools_error() {
    let mut first = Anthropic.events("", &[("submit_answer", r#"{"risk": 3}"#)], "tool_use");
    let deltas = [
        json!({"type": "thinking_delta", "thinking": "Disks "}),
        json!({"type": "thinking_delta", "thinking": "fill up."}),
        json!({"type": "signature_delta", "signature": "c2ln"}),
    ];
    first.splice(
        1..1,
        block(0, json!({"type": "thinking", "thinking": ""}), deltas),
    );
    let model = Model::serve(
        Anthropic,
        [Reply::events(first), Anthropic.reply("", &[HIGH])],
    );
    let project = model.project("thinking = true");
    let run = project.start(TRIAGE);
    assert_eq!(run["output"]["risk"], "high");
    assert_eq!(
        run["agent"]["usage"],
        json!({"input_tokens": 200, "output_tokens": 40, "cost_usd": null})
    );
    assert_eq!(said(&project, &run, "thinking"), ["Disks fill up."]);

    let body = &model.requests()[1].body;
    assert_eq!(
        body["thinking"],
        json!({"type": "adaptive", "display": "summarized"})
    );
    let sent_back = json!([
        {"type": "thinking", "thinking": "Disks fill up.", "signature": "c2ln"},
        {"type": "tool_use", "id": "call2", "name": "submit_answer", "input": {"risk": 3}},
    ]);
    assert_eq!(body["messages"][1]["content"], sent_back);
    let error = &said(&project, &run, "tool_result")[0];
    let result = json!([{"type": "tool_result", "tool_use_id": "call2", "is_error": true, "content": error}]);
    assert_eq!(body["messages"][2]["content"], result);
}

#[test]
fn calls_that_the_server_disowns_are_discarded() {
    let disowned = Reply::events(Anthropic.events("", &[LOW], "schema_enforcement_failed"));
    let model = Model::serve(Anthropic, [disowned.clone(), Anthropic.reply("", &[HIGH])]);
    assert_eq!(model.project("").start(TRIAGE)["output"]["risk"], "high");
    assert!(
        !model.requests()[1].body["messages"]
            .to_string()
            .contains("tool_use")
    );
    let model = Model::serve(Anthropic, [disowned]);
    assert_failed(&model.project("").start(TRIAGE), "did not fit");
}

#[test]
fn pings_new_events_crlf_and_split_characters_change_nothing() {
    let mut events = Anthropic.events("Größe 日本", &[LOW], "tool_use");
    let citation =
        json!({"type": "content_block_delta", "index": 1, "delta": {"type": "citations_delta"}});
    events.splice(
        2..2,
        [
            json!({"type": "ping"}),
            json!({"type": "not_invented_yet"}),
            citation,
        ],
    );
    let stream: String = events
        .iter()
        .map(|event| format!(": alive\r\ndata: {event}\r\n\r\n"))
        .collect();
    let parts = stream
        .replace(r#","input":{}"#, "")
        .bytes()
        .map(|byte| Part::Bytes(vec![byte]))
        .collect();
    let model = Model::serve(
        Anthropic,
        [Reply {
            parts,
            ..Reply::events([])
        }],
    );
    let project = model.project("");
    let run = project.start(TRIAGE);
    assert_eq!(run["output"]["risk"], "low");
    assert_eq!(said(&project, &run, "text"), ["Größe 日本"]);
}
