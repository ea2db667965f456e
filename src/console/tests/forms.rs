//! Each kind of field, and what a form sends.

use serde_json::{Value, json};

use super::harness::Console;
use crate::console::effect::{Effect, TerminalEffect};
use crate::console::event::Event;
use crate::model::*;

#[track_caller]
fn sent(console: &Console) -> Value {
    let votes = console.votes();
    assert_eq!(votes.len(), 1, "{}", console.screen());
    votes[0].value.clone().unwrap()
}

pub fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "required": required, "properties": properties})
}

/// The answer dialog in the smallest usual window.
pub fn answering(schema: Value) -> Console {
    let mut console = Console::answering(schema);
    console.resize(80, 24);
    console
}

/// The dialog on a gate that already has a value, as a second approver finds it.
pub fn reviewing(schema: Value, standing: Value) -> Console {
    let mut console = Console::with(&["one"]);
    console.change(|world| {
        world.gate("one").answer_schema = Some(schema);
        world.gate("one").answer = standing;
    });
    console.press("a");
    console
}

#[track_caller]
pub fn confirm(console: &mut Console) -> Value {
    console.press("ctrl-s");
    sent(console)
}

#[track_caller]
pub fn refuses(console: &mut Console, error: &str) {
    console.press("ctrl-s");
    assert_eq!(console.votes(), []);
    console.shows(error);
}

#[test]
fn each_kind_of_field_yields_its_value() {
    let mut schema = object(json!({
        "name": {"type": "string", "description": "Who gets it"},
        "count": {"type": "integer"},
        "urgent": {"type": "boolean"},
        "window": {"enum": ["now", "tonight"]},
        "tell": {"type": "array", "items": {"enum": ["mail", "sms", "chat"]}},
        "address": {"$ref": "#/$defs/address"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "note": {"type": ["string", "null"]},
        "body": {"type": "string", "format": "multiline"},
    }));
    schema["$defs"] = json!({"address": object(json!({"city": {"type": "string"}}))});
    schema["properties"]["extra"] =
        json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]});
    let mut console = Console::answering(schema);
    console.shows("Who gets it");
    console.press("é tab");
    console.write("123456789012345678901234567890");
    console.press("tab n tab left tab space right right space tab x");
    console.press("tab space a tab space b tab space c ctrl-x tab tab 1 enter 2 ctrl-s");
    let expected = r#"{"name": "é", "count": 123456789012345678901234567890, "urgent": false,
        "window": "tonight", "tell": ["mail", "chat"],
        "address": {"city": "x"}, "tags": ["a", "b"], "note": null, "body": "1\n2"}"#;
    assert_eq!(sent(&console), expected.parse::<Value>().unwrap());
}

#[test]
fn a_wrong_answer_is_named_beside_its_field_and_nothing_is_lost() {
    let mut console = Console::answering(object(
        json!({"who": {"type": "string"}, "percent": {"type": "integer", "maximum": 100}}),
    ));
    console.press("enter");
    console.shows("✗ is required");
    console.press("m e tab 2 x enter");
    console.shows("✗ must be a number");
    console.press("backspace 0 0 enter");
    console.shows("✗ 200 is greater than the maximum of 100");
    assert_eq!(console.votes(), []);
    console.press("backspace enter");
    assert_eq!(sent(&console), json!({"who": "me", "percent": 20}));
}

#[test]
fn a_required_choice_is_never_made_for_the_person() {
    let mut console = Console::answering(object(json!({"approved": {"type": "boolean"}})));
    console.press("enter");
    assert_eq!(console.votes(), []);
}

#[test]
fn defaults_are_a_draft_and_clearing_a_nullable_one_says_null() {
    let nullable = json!({"anyOf": [{"type": "string"}, {"type": "null"}], "default": "x"});
    let mut console = Console::answering(
        json!({"properties": {"text": {"type": "string", "default": "Hello"}, "cc": nullable}}),
    );
    console.press("! tab backspace enter");
    assert_eq!(sent(&console), json!({"text": "Hello!", "cc": null}));
}

#[test]
fn a_second_approver_signs_exactly_the_standing_value() {
    let schema = json!({"properties": {
        "a": {"type": "string", "default": "d"},
        "b": {"type": "array", "items": {"enum": [1, 2]}},
    }});
    for standing in [
        json!({}),
        json!({"a": ""}),
        json!({"b": [2, 1]}),
        json!({"a": "x", "other": {"deep": [1.50]}}),
    ] {
        let mut console = Console::with(&["one"]);
        console.change(|world| {
            (world.gate("one").answer_schema, world.gate("one").answer) =
                (Some(schema.clone()), standing.clone())
        });
        console.press("a ctrl-s");
        assert_eq!(sent(&console), standing);
    }
}

#[test]
fn tool_calls_are_reviewed_one_by_one() {
    let decision = |name: &str, more: Value| {
        let mut properties = json!({"type": {"const": name}});
        properties
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        object(properties)
    };
    let edit = decision("edit", json!({"to": {"type": "string", "default": "ops"}}));
    let call =
        |title: &str| json!({"title": title, "oneOf": [decision("approve", json!({})), edit]});
    let mut console = Console::answering(
        json!({"type": "array", "prefixItems": [call("send_email"), call("drop_table")]}),
    );
    console.shows("drop_table*");
    console.press("e tab 2 enter");
    assert_eq!(console.votes(), []);
    console.press("a enter");
    assert_eq!(
        sent(&console),
        json!([{"type": "edit", "to": "ops2"}, {"type": "approve"}])
    );
}

#[test]
fn what_a_form_cannot_express_is_validated_json() {
    let mut console =
        Console::answering(json!({"type": "object", "additionalProperties": {"type": "integer"}}));
    console.write(r#"{"a": "x""#);
    console.press("ctrl-s");
    console.shows("is not JSON");
    console.press("} ctrl-s");
    console.shows(r#"a: "x" is not of type "integer""#);
    console.press("left backspace backspace backspace 1 ctrl-s");
    assert_eq!(sent(&console), json!({"a": 1}));
}

#[test]
fn a_schema_that_refers_to_itself_still_makes_a_form() {
    let mut console = Console::answering(json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "a": {"$ref": "#"}, "b": {"$ref": "#"}},
    }));
    console.press("x enter");
    assert_eq!(sent(&console), json!({"name": "x"}));
}

#[test]
fn a_gate_with_no_schema_takes_text_or_json_but_not_broken_json() {
    for (typed, value) in [
        ("north", Some(json!("north"))),
        ("[1]", Some(json!([1]))),
        ("{\"a\": 1", None),
        ("", None),
    ] {
        let mut console = Console::with(&["one"]);
        console.change(|world| world.gate("one").kind = GateKind::Input);
        console.press("a");
        console.write(typed);
        console.press("enter");
        assert_eq!(
            console.votes().pop().and_then(|vote| vote.value),
            value,
            "{typed}"
        );
    }
}

#[test]
fn the_editor_gets_the_value_and_a_failed_or_broken_edit_loses_nothing() {
    let mut console = Console::answering(object(json!({"n": {"type": "integer"}})));
    console.press("4 ctrl-e");
    assert!(matches!(
        console.noted.last(),
        Some(Effect::Terminal(TerminalEffect::Edit(text, ".json"))) if text.contains("\"n\": 4")
    ));
    console.send(Event::Edited(Err(Refusal::new(
        Code::IoError,
        "vi failed",
        "",
    ))));
    console.shows("n*        4");
    console.send(Event::Edited(Ok("\u{feff}{\"n\": 5\r\n".into())));
    console.press("} ctrl-r");
    console.shows("n*        5");
    console.press("enter");
    assert_eq!(sent(&console), json!({"n": 5}));
}

#[test]
fn text_that_comes_back_from_the_editor_unchanged_is_unchanged() {
    let mut console = answering(json!({"type": "string", "default": "a\r\nb\n"}));
    console.send(Event::Edited(Ok("a\r\nb\n".into())));
    assert_eq!(confirm(&mut console), "a\r\nb\n");
}

#[test]
fn schemas_that_branch_without_end_still_open() {
    let every = |count: usize| {
        Value::from_iter((0..count).map(|n| (format!("p{n}"), json!({"$ref": "#"}))))
    };
    let pair = json!({"type": "array", "prefixItems": [{"$ref": "#"}, {"$ref": "#"}]});
    let schemas = [
        object(every(30)),
        json!({"properties": every(5_000)}),
        json!({"anyOf": vec![pair; 30]}),
        json!({
            "properties": {"a": {}},
            "if": true,
            "then": {"$ref": "#"},
            "allOf": [{"$ref": "#"}],
        }),
    ];
    for schema in schemas {
        let mut console = answering(schema);
        console.press("right tab x");
        console.shows("esc leave");
    }
}
