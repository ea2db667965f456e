use serde_json::{Value, json};

use super::scripted::Format::Openai;
use super::scripted::{HIGH, LOW, Model, Reply, delta};
use super::{KEY, TRIAGE, assert_failed, one_gate, said, with_profile};
use crate::support::run_id;

/// These deltas, then `stop` whether or not there was a call, and no usage.
fn stopped(deltas: impl IntoIterator<Item = Value>) -> Reply {
    let end = [
        json!({"choices": [{"finish_reason": "stop"}]}),
        json!("[DONE]"),
    ];
    Reply::events(deltas.into_iter().map(delta).chain(end))
}

fn call(id: &str, tool: &str, arguments: Value) -> Value {
    json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": tool, "arguments": arguments}}]})
}

#[test]
fn the_request_has_only_what_every_server_takes_and_the_profiles_extras() {
    let model = Model::serve(
        Openai,
        [
            Openai.reply("", &[("submit_answer", "{}")]),
            Openai.reply("", &[LOW]),
        ],
    );
    let run = model
        .project("extra = {max_completion_tokens = 500}")
        .start(TRIAGE);
    assert_eq!(run["output"]["risk"], "low");
    assert_eq!(
        run["agent"]["usage"],
        json!({"input_tokens": 200, "output_tokens": 40, "cost_usd": null})
    );
    let request = &model.requests()[1];
    assert_eq!(request.path, "/v1/chat/completions");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    let fields: Vec<_> = request.body.as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        [
            "model",
            "stream",
            "stream_options",
            "tools",
            "messages",
            "max_completion_tokens"
        ]
    );
    let messages = &request.body["messages"];
    assert_eq!(
        [
            &messages[2]["tool_calls"][0]["id"],
            &messages[3]["tool_call_id"]
        ],
        ["call2", "call2"]
    );
    assert_eq!(
        messages[3]["content"],
        "cannot accept the answer: risk: is required"
    );
}

#[test]
fn base_url_may_be_written_any_usual_way_and_gets_no_key_unless_one_is_named() {
    let model = Model::serve(Openai, [Openai.reply("", &[LOW])]);
    for (written, base) in [
        ("/", "/v1"),
        ("/v1/", "/v1"),
        ("/v1/chat/completions", "/v1"),
        ("/api/ai", "/api/ai"),
    ] {
        let settings = format!(
            "provider = 'OpenAI'\nmodel = 'm'\nbase_url = '{}{written}'",
            model.server.url
        );
        assert_eq!(
            with_profile(&settings)
                .with_env("OPENAI_API_KEY", KEY)
                .start(TRIAGE)["status"],
            "completed"
        );
        let request = model.requests().pop().unwrap();
        assert_eq!(request.path, format!("{base}/chat/completions"));
        assert_eq!(request.headers.get("authorization"), None);
    }
}

#[test]
fn a_call_is_known_by_its_deltas_even_with_an_object_for_arguments() {
    let reply = stopped([
        json!({"reasoning_content": "Hm."}),
        call("a", "submit_answer", json!({"risk": "high"})),
    ]);
    let model = Model::serve(Openai, [reply]);
    let project = model.project("");
    let run = project.start(TRIAGE);
    assert_eq!(run["output"]["risk"], "high");
    assert_eq!(said(&project, &run, "thinking"), ["Hm."]);
}

#[test]
fn a_signature_and_reasoning_go_back_as_they_came_and_only_if_they_came() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let misfit = || call("a", "submit_answer", "{}".into());
    let model = Model::serve(
        Openai,
        [
            stopped([
                json!({"reasoning_content": "Hm, "}),
                json!({"reasoning_content": "well."}),
                json!({"content": "Low."}),
            ]),
            stopped([json!({"reasoning_content": ""}), misfit()]),
            stopped([
                misfit(),
                json!({"tool_calls": [{"extra_content": signature}]}),
            ]),
            Openai.reply("", &[LOW]),
        ],
    );
    assert_eq!(model.project("").start(TRIAGE)["output"]["risk"], "low");
    let messages = &model.requests()[3].body["messages"];
    assert_eq!(messages[2]["reasoning_content"], "Hm, well.");
    assert_eq!(messages[4]["reasoning_content"], "");
    assert_eq!(messages[4]["tool_calls"][0].get("extra_content"), None);
    assert_eq!(messages[6].get("reasoning_content"), None);
    assert_eq!(messages[6]["tool_calls"][0]["extra_content"], signature);
}

#[test]
fn other_servers_get_the_limit_as_max_tokens() {
    let model = Model::serve(Openai, [Openai.reply("", &[LOW])]);
    model.project("max_tokens = 500").start(TRIAGE);
    let body = &model.requests()[0].body;
    assert_eq!(body["max_tokens"], 500);
    assert_eq!(body.get("max_completion_tokens"), None);
}

#[test]
fn either_a_reason_or_done_after_a_whole_call_ends_a_reply() {
    let whole_call = delta(call("a", LOW.0, LOW.1.into()));
    let no_done = Openai.reply("", &[LOW]).without_last(1);
    let no_reason = Reply::events([whole_call, json!("[DONE]")]);
    for (reply, tokens) in [(no_done, 100), (no_reason, 0)] {
        let run = Model::serve(Openai, [reply]).project("").start(TRIAGE);
        assert_eq!(run["output"]["risk"], "low");
        assert_eq!(run["agent"]["usage"]["input_tokens"], tokens);
    }
    let at_the_limit = Reply::events(Openai.events("", &[LOW], "length")).without_last(1);
    assert_failed(
        &Model::serve(Openai, [at_the_limit])
            .project("")
            .start(TRIAGE),
        "token limit",
    );
}

#[test]
fn two_calls_that_share_an_index_are_still_two() {
    for (id, second) in [("b", HIGH), ("a", ("reject", r#"{"reason": "no"}"#))] {
        let reply = stopped([
            call("a", LOW.0, LOW.1.into()),
            call(id, second.0, second.1.into()),
        ]);
        assert_failed(
            &Model::serve(Openai, [reply]).project("").start(TRIAGE),
            "together",
        );
    }
}

#[test]
fn a_refusal_is_shown_and_answers_nothing() {
    let model = Model::serve(
        Openai,
        [stopped([
            json!({"refusal": "I won't."}),
            call("a", LOW.0, LOW.1.into()),
        ])],
    );
    let project = model.project("");
    let run = project.start(TRIAGE);
    assert_failed(&run, "`refusal`");
    assert_eq!(said(&project, &run, "text"), ["I won't."]);
}

#[test]
fn a_rejection_rejects_the_run_with_its_reason() {
    let model = Model::serve(
        Openai,
        [Openai.reply("", &[("reject", r#"{"reason": "no logs"}"#)])],
    );
    let project = model.project("");
    let run = project.start(TRIAGE);
    assert_eq!(run["status"], "rejected");
    assert_eq!(
        project.json(&["rerun", run_id(&run)])["critique"],
        "no logs"
    );
}

#[test]
fn an_answer_that_is_not_a_plain_object_travels_under_value() {
    let cases = [
        ("answer: {type: integer}", "123456789012345678901234567890"),
        (
            "answer: {type: object, anyOf: [{required: [a]}, {required: [b]}]}",
            r#"{"b":1}"#,
        ),
        (
            "answer: {type: array, items: {$ref: '#/$defs/size'}, $defs: {size: {enum: [s, m]}}}",
            r#"["m"]"#,
        ),
        ("title: anything", r#""yes""#),
    ];
    for (fields, answer) in cases {
        let arguments = format!(r#"{{"value":{answer}}}"#);
        let model = Model::serve(Openai, [Openai.reply("", &[("submit_answer", &arguments)])]);
        assert_eq!(
            model.project("").start(&one_gate(fields))["output"].to_string(),
            answer
        );
        let offered = &model.requests()[0].body["tools"][0]["function"]["parameters"];
        assert_eq!(
            [&offered["type"], &offered["required"][0]],
            ["object", "value"]
        );
        assert!(
            jsonschema::is_valid(offered, &serde_json::from_str(&arguments).unwrap()),
            "{offered}"
        );
    }
}

#[test]
fn a_models_escapes_never_reach_the_terminal() {
    let hostile = "\u{1b}]52;c;aGk=\u{7}\u{1b}[2J\u{9b}1m";
    let model = Model::serve(
        Openai,
        [Openai.reply(hostile, &[]), Reply::error(400, hostile)],
    );
    let project = model.project("");
    let run = project.start(TRIAGE);
    for command in ["transcript", "show", "trace"] {
        let printed = project.run(&[command, run_id(&run)]).stdout;
        assert!(
            printed.contains("␛]52") && !printed.contains(['\u{1b}', '\u{7}', '\u{9b}']),
            "{printed:?}"
        );
    }
}
