//! What both HTTP providers do when a model or its server goes wrong.

use serde_json::json;

use super::scripted::{FORMATS, Format, HIGH, LOW, Model, Part, Reply, delta};
use super::{KEY, TRIAGE, assert_failed, assert_never_stored, one_gate, said, with_profile};
use crate::support::gate_id;

/// Asserts that these replies fail the agent with `cause`, after so many requests.
#[track_caller]
fn fails(settings: &str, replies: impl Fn(Format) -> Vec<Reply>, cause: &str, requests: usize) {
    for format in FORMATS {
        let model = Model::serve(format, replies(format));
        assert_failed(&model.project(settings).start(TRIAGE), cause);
        assert_eq!(model.requests().len(), requests, "{format:?}");
    }
}

fn busy(status: u16) -> Reply {
    Reply::error(status, "busy now").header("retry-after-ms", "1")
}

#[test]
fn prose_gets_one_reminder_and_then_the_gate_waits_for_a_person() {
    fails(
        "",
        |format| vec![format.reply("It looks low to me.", &[])],
        "no tool call",
        2,
    );
    fails(
        "max_iterations = 1",
        |format| vec![format.reply("Low.", &[])],
        "no tool call",
        1,
    );
    for format in FORMATS {
        let model = Model::serve(
            format,
            [format.reply("Low.", &[]), format.reply("", &[LOW])],
        );
        assert_eq!(
            model.project("").start(TRIAGE)["output"],
            json!({"risk": "low"})
        );
        let second = model.requests()[1].history().clone();
        assert!(second.to_string().contains("Low."), "{second}");
        assert!(
            second.as_array().unwrap().last().unwrap()["content"]
                .as_str()
                .unwrap()
                .contains("one tool call")
        );
    }
}

#[test]
fn an_answer_that_never_fits_is_never_recorded() {
    let misfit =
        |format: Format| vec![format.reply("", &[("submit_answer", r#"{"risk": "medium"}"#)])];
    fails(
        "max_iterations = 3",
        misfit,
        r#"risk: must be "low" or "high""#,
        3,
    );
    fails(
        "max_iterations = 2",
        |format| vec![format.reply("", &[("shell", "{}")])],
        "no tool `shell`",
        2,
    );
    fails(
        "max_iterations = 1",
        |format| vec![format.reply("", &[("reject", "{}")])],
        "needs a `reason`",
        1,
    );
}

#[test]
fn two_calls_in_one_reply_are_no_answer() {
    let both = |format: Format| vec![format.reply("", &[LOW, ("reject", r#"{"reason": "no"}"#)])];
    fails("", both, "submit_answer and reject together", 1);
    fails(
        "",
        |format| vec![format.reply("", &[LOW, HIGH])],
        "together",
        1,
    );
}

#[test]
fn a_whole_call_counts_only_after_a_clean_stop() {
    let stopping = |reasons: [&'static str; 3]| {
        move |format: Format| {
            vec![Reply::events(format.events(
                "",
                &[LOW],
                reasons[format as usize],
            ))]
        }
    };
    fails(
        "",
        stopping(["max_tokens", "length", "max_output_tokens"]),
        "token limit",
        1,
    );
    fails(
        "",
        stopping(["refusal", "content_filter", "content_filter"]),
        "it stopped with",
        1,
    );
    fails("", stopping(["a_new_reason"; 3]), "`a_new_reason`", 1);
    for missing in 0..3 {
        fails(
            "max_retries = 0",
            |format| vec![format.reply("", &[LOW]).cut(format).without_last(missing)],
            "cut short",
            1,
        );
    }
    let no_reason = |format: Format| {
        let events = format
            .events("", &[("submit_answer", "{")], "gone")
            .into_iter();
        vec![Reply::events(
            events.filter(|event| !event.to_string().contains("gone")),
        )]
    };
    fails("max_retries = 0", no_reason, "cut short", 1);
}

#[test]
fn half_written_arguments_are_not_sent_back() {
    for format in FORMATS {
        let broken = format.reply("", &[("submit_answer", r#"{"risk": "half-writ"#)]);
        let model = Model::serve(format, [broken, format.reply("", &[HIGH])]);
        assert_eq!(model.project("").start(TRIAGE)["output"]["risk"], "high");
        let history = model.requests()[1].history().to_string();
        assert!(
            history.contains("is not JSON")
                && !history.contains("half-writ")
                && !history.contains("call2")
        );
    }
}

#[test]
fn a_reply_that_fails_after_its_200_is_retried_with_nothing_carried_over() {
    for format in FORMATS {
        let mut overloaded = format.events("", &[LOW], "");
        overloaded.truncate(overloaded.len() - 3);
        overloaded.push(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}));
        let cut = format.reply("", &[LOW]).cut(format);
        let model = Model::serve(
            format,
            [Reply::events(overloaded), cut, format.reply("", &[HIGH])],
        );
        let project = model.project("");
        let run = project.start(TRIAGE);
        assert_eq!(run["output"]["risk"], "high");
        let notices = said(&project, &run, "notice");
        assert!(
            notices[0].starts_with("Retry 1 of 2") && notices[0].ends_with("Overloaded"),
            "{notices:?}"
        );
        assert!(
            notices[1].starts_with("Retry 2 of 2") && notices[1].ends_with("cut short"),
            "{notices:?}"
        );
        assert_eq!(said(&project, &run, "tool_call").len(), 3);
        assert_eq!(model.requests()[0].body, model.requests()[2].body);
    }
}

#[test]
fn only_passing_errors_are_retried_and_only_so_often() {
    for status in [408, 409, 429, 500, 529] {
        fails(
            "",
            |_| vec![busy(status)],
            &format!("answered {status}: busy now (tried 3 times)"),
            3,
        );
    }
    fails("", |_| vec![busy(400)], "answered 400: busy now", 1);
    fails(
        "",
        |_| vec![busy(500).header("x-should-retry", "false")],
        "answered 500",
        1,
    );
    fails(
        "max_retries = 1",
        |_| vec![busy(400).header("x-should-retry", "true")],
        "tried 2 times",
        2,
    );
    fails(
        "max_retries = 1",
        |_| vec![Reply::error(529, "no header")],
        "tried 2 times",
        2,
    );
    let no_credit =
        json!({"error": {"type": "insufficient_quota", "message": "top up"}}).to_string();
    fails(
        "",
        |_| {
            vec![Reply {
                parts: vec![Part::Bytes(no_credit.clone().into())],
                ..busy(429)
            }]
        },
        "top up",
        1,
    );
}

#[test]
fn no_retry_waits_past_the_gates_due_time_or_the_profiles_timeout() {
    for after in ["7200", "Fri, 31 Dec 2100 23:59:59 GMT", "1e18"] {
        fails(
            "",
            |_| vec![Reply::error(429, "later").header("retry-after", after)],
            "no time to wait",
            1,
        );
    }
    let model = Model::serve(
        Format::Openai,
        [Reply::error(429, "later").header("retry-after", "1200")],
    );
    assert_failed(
        &model.project("").start(&one_gate("timeout: 10m")),
        "no time to wait 20m",
    );
}

#[test]
fn a_stalled_or_endless_reply_is_given_up() {
    for format in FORMATS {
        let model = Model::serve(format, [format.reply("", &[LOW]).held()]);
        assert_failed(
            &model.project("stall_timeout = '300ms'").start(TRIAGE),
            "stalled",
        );
        assert_failed(
            &model.project("timeout = '300ms'").start(TRIAGE),
            "within its `timeout`",
        );
    }
}

#[test]
fn the_first_token_has_a_time_limit_of_its_own() {
    // A server says that it has started, and then nothing while the model reasons.
    let thinking = |format: Format| {
        let started = match format {
            Format::Anthropic => json!({"type": "ping"}),
            Format::Openai => delta(json!({"role": "assistant", "content": ""})),
            Format::Responses => json!({"type": "response.created", "response": {}}),
        };
        let mut reply = Reply::events([started]);
        reply.parts.push(Part::Hold);
        vec![reply]
    };
    let both = "stall_timeout = '1ms'\nfirst_token_timeout = '300ms'";
    fails(both, thinking, "`first_token_timeout` of 300ms", 1);
    fails(
        "stall_timeout = '300ms'",
        thinking,
        "`stall_timeout` of 300ms",
        1,
    );

    let begun = |format: Format| vec![format.reply("", &[LOW]).held()];
    let both = "stall_timeout = '300ms'\nfirst_token_timeout = '1h'";
    fails(both, begun, "`stall_timeout` of 300ms", 1);
}

#[test]
fn an_error_inside_a_list_is_shown_by_its_message() {
    let body =
        json!([{"error": {"code": 400, "message": "no such model", "status": "INVALID_ARGUMENT"}}]);
    let reply = Reply {
        parts: vec![Part::Bytes(body.to_string().into())],
        ..busy(400)
    };
    fails(
        "",
        |_| vec![reply.clone()],
        "answered 400: no such model",
        1,
    );
}

#[test]
fn a_reply_past_the_limit_is_dropped() {
    let endless = Reply {
        parts: vec![Part::Bytes(vec![b'x'; 1 << 20]); 65],
        ..Reply::events([])
    };
    let model = Model::serve(Format::Openai, [endless]);
    assert_failed(&model.project("").start(TRIAGE), "past 64 MiB");
}

#[test]
fn a_wrong_address_is_named() {
    let page = Reply {
        headers: vec![("content-type", "text/html".into())],
        ..Reply::events([])
    };
    fails("", |_| vec![page.clone()], "check `base_url`", 1);
    fails(
        "",
        |_| vec![Reply::error(307, "").header("location", "/elsewhere")],
        "redirect is not followed",
        1,
    );
    fails(
        "max_retries = 0",
        |_| vec![Reply::events([json!("[1, 2")])],
        "not a JSON object",
        1,
    );
    // Bound and not listening, so that no other test's server can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    let project = with_profile(&format!(
        "provider = 'openai'\nmodel = 'm'\nmax_retries = 0\nbase_url = '{url}'"
    ));
    assert_failed(&project.start(TRIAGE), &format!("cannot reach {url}"));
}

#[test]
fn with_no_key_nothing_is_sent_and_a_person_can_still_answer() {
    let model = Model::serve(Format::Anthropic, [Format::Anthropic.reply("", &[LOW])]);
    let project = model.project("").with_env("BOT_KEY", " ");
    let run = project.start(TRIAGE);
    assert_failed(&run, "$BOT_KEY is not set");
    assert!(model.requests().is_empty());
    let run = project.json(&["answer", gate_id(&run), "--value", HIGH.1]);
    assert_eq!(
        [&run["status"], &run["attention"]],
        [&json!("completed"), &json!(null)]
    );
}

#[test]
fn a_key_that_the_server_echoes_is_never_stored() {
    for format in FORMATS {
        let echo = format!("bad key {KEY}");
        let at_the_cut = Reply::error(401, &format!("{} {KEY}", "x".repeat(360)));
        let in_stream = Reply::events([json!({"type": "error", "error": {"message": echo}})]);
        let as_text = format.reply(&format!("{echo}{}", " ".repeat(40)), &[]);
        let model = Model::serve(
            format,
            [Reply::error(500, &echo), in_stream, as_text, at_the_cut],
        );
        let project = model.project("");
        let run = project.start(TRIAGE);
        assert_failed(&run, "answered 401");
        assert!(said(&project, &run, "notice")[0].ends_with("bad key [key]"));
        assert_never_stored(&project, &KEY[..10]);
    }
}

#[test]
fn a_model_never_decides_on_inputs_that_it_did_not_see() {
    let long = one_gate(&format!("with: {{log: {}}}", "word ".repeat(2_000)));
    for format in FORMATS {
        let model = Model::serve(format, [format.reply("", &[LOW])]);
        assert_failed(
            &model.project("max_input_bytes = 5000").start(&long),
            "past its `max_input_bytes`",
        );
        assert!(model.requests().is_empty());
        assert_failed(
            &model.project("").start(&long),
            "the server read 100 tokens",
        );
    }
}
