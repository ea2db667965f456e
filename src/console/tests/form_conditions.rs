//! Fields that come and go with what is entered.

use serde_json::{Value, json};

use super::forms::{answering, confirm, refuses, reviewing};

fn needing(name: &str) -> Value {
    json!({"required": [name], "properties": {name: {"type": "string"}}})
}

/// Each way to say that `when: later` needs an `at`.
fn later_needs_a_time() -> Vec<Value> {
    let is = |when| json!({"required": ["when"], "properties": {"when": {"const": when}}});
    let later = json!({"allOf": [is("later"), needing("at")]});
    let conditions = [
        json!({"if": is("later"), "then": needing("at")}),
        json!({"if": {"not": is("later")}, "else": needing("at")}),
        json!({
            "allOf": [{"if": {"$ref": "#/$defs/later"}, "then": needing("at")}],
            "$defs": {"later": is("later")},
        }),
        json!({"oneOf": [is("now"), later]}),
        json!({"anyOf": [is("now"), later]}),
        json!({"dependencies": {"when": {"oneOf": [is("now"), later]}}}),
        json!({"dependentSchemas": {"when": {"if": is("later"), "then": needing("at")}}}),
    ];
    let with_choice = |mut schema: Value| {
        schema["properties"] = json!({"when": {"enum": ["now", "later"]}});
        schema
    };
    conditions.into_iter().map(with_choice).collect()
}

#[test]
fn a_field_is_shown_once_it_applies() {
    for schema in later_needs_a_time() {
        let mut console = answering(schema);
        console.lacks(" at*");
        console.write("later");
        console.shows(" at*");
        refuses(&mut console, "✗ is required");
        console.write("noon");
        assert_eq!(
            confirm(&mut console),
            json!({"when": "later", "at": "noon"})
        );
    }
}

#[test]
fn a_field_that_no_longer_applies_is_neither_shown_nor_sent() {
    for schema in later_needs_a_time() {
        let mut console = answering(schema);
        console.press("l tab 9 p m backtab left right");
        console.shows("9pm");
        console.press("left");
        console.lacks("9pm");
        assert_eq!(confirm(&mut console), json!({"when": "now"}));
    }
}

#[test]
fn a_given_value_opens_with_its_conditional_fields() {
    for schema in later_needs_a_time() {
        let mut console = reviewing(schema, json!({"when": "later", "at": "noon"}));
        console.shows("at*       noon");
        console.press("n");
        console.shows(r#"at changed: "noon" → (left out)"#);
        assert_eq!(confirm(&mut console), json!({"when": "now"}));
    }
}

#[test]
fn filling_one_field_brings_in_those_that_depend_on_it() {
    let owner = [
        ("dependencies", needing("owner")),
        ("dependencies", json!(["owner"])),
        ("dependentSchemas", needing("owner")),
        ("dependentRequired", json!(["owner"])),
    ];
    for (keyword, dependency) in owner {
        let mut console = answering(
            json!({"properties": {"ticket": {"type": "string"}}, keyword: {"ticket": dependency}}),
        );
        console.lacks("owner");
        console.press("T - 1 tab m e");
        assert_eq!(
            confirm(&mut console),
            json!({"ticket": "T-1", "owner": "me"})
        );
    }
}

#[test]
fn a_hidden_field_keeps_no_other_in_view() {
    let text = json!({"type": "string"});
    let mut console = answering(json!({"properties": {"a": text}, "dependentSchemas": {
        "a": {"properties": {"b": text}},
        "b": {"properties": {"c": {"type": "string", "default": "deep"}}},
    }}));
    console.press("1 tab 2");
    console.shows("deep");
    console.press("backtab backspace");
    assert_eq!(confirm(&mut console), json!({}));
}

#[test]
fn a_condition_can_narrow_forbid_or_demand_but_never_answers() {
    let schema = json!({
        "properties": {
            "env": {"enum": ["dev", "prod"]},
            "size": {"enum": ["s", "l"]},
            "debug": {"type": "boolean", "default": true},
            "sure": {"type": "boolean"},
        },
        "if": {"required": ["env"], "properties": {"env": {"const": "prod"}}},
        "then": {
            "required": ["sure"],
            "properties": {"size": {"enum": ["l"]}, "debug": false, "sure": {"const": true}},
        },
    });
    let mut console = answering(schema);
    console.press("tab l backtab p");
    console.lacks("○\u{a0}s");
    refuses(&mut console, "✗ is required");
    console.press("y");
    assert_eq!(
        confirm(&mut console),
        json!({"env": "prod", "size": "l", "sure": true})
    );
}

#[test]
fn an_error_inside_an_alternative_is_beside_its_field() {
    let some = json!({
        "required": ["count"],
        "properties": {"kind": {"const": "some"}, "count": {"type": "integer", "minimum": 1}},
    });
    let schema = json!({
        "properties": {"kind": {"enum": ["all", "some"]}},
        "oneOf": [{"properties": {"kind": {"const": "all"}}}, some],
    });
    let mut console = answering(schema);
    console.press("s tab 0");
    refuses(&mut console, "✗ 0 is less than the minimum of 1");
    console.press("backspace 2");
    assert_eq!(confirm(&mut console), json!({"kind": "some", "count": 2}));
}

#[test]
fn alternatives_that_nothing_tells_apart_show_all_their_fields() {
    let mut console = answering(
        json!({"properties": {"name": {}}, "oneOf": [needing("email"), needing("phone")]}),
    );
    refuses(&mut console, "email: is required; or phone: is required");
    console.press("tab tab 5");
    assert_eq!(confirm(&mut console), json!({"phone": "5"}));
}
