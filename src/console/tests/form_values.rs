//! Values that could be sent unseen or misread: fixed, empty, untyped, read-only and secret ones.

use serde_json::{Value, json};

use super::forms::{answering, confirm, object, refuses, reviewing};
use crate::console::effect::{Effect, TerminalEffect};
use crate::console::event::Event;

#[test]
fn a_fixed_value_is_shown_and_an_optional_one_is_a_choice() {
    let mut console = answering(object(
        json!({"force": {"const": true}, "env": {"enum": ["prod"]}}),
    ));
    console.shows("force     true  (fixed)");
    console.shows(r#"env       "prod"  (fixed)"#);
    assert_eq!(confirm(&mut console), json!({"force": true, "env": "prod"}));

    let optional = json!({"properties": {"force": {"const": true}}});
    assert_eq!(confirm(&mut answering(optional.clone())), json!({}));
    let mut console = answering(optional);
    console.press("space");
    assert_eq!(confirm(&mut console), json!({"force": true}));
}

#[test]
fn an_optional_object_is_left_out_until_it_is_ticked() {
    let purge = json!({"properties": {"days": {"default": 30}}});
    let undo = json!({
        "required": ["to"],
        "properties": {"to": {"type": "string"}, "wipe": {"default": true}},
    });
    let ship = object(json!({"to": object(json!({"city": {"type": "string"}}))}));
    let cases = [
        (purge, "space", json!({"days": 30})),
        (undo, "space tab x", json!({"to": "x", "wipe": true})),
        (ship, "space tab x", json!({"to": {"city": "x"}})),
    ];
    for (group, keys, included) in cases {
        let schema = json!({"properties": {"group": group}});
        let mut console = answering(schema.clone());
        console.shows("[ ] (left out)");
        assert_eq!(confirm(&mut console), json!({}));
        let mut console = answering(schema);
        console.press(keys);
        assert_eq!(confirm(&mut console), json!({"group": included}));
    }
}

#[test]
fn a_cleared_default_says_what_goes_in_its_place() {
    let cases = [
        (
            json!({"type": "string", "default": "rc"}),
            "backspace backspace",
            "(empty text)",
            json!({"x": ""}),
        ),
        (
            json!({"items": {"enum": [1]}, "default": [1]}),
            "space",
            "(empty list)",
            json!({"x": []}),
        ),
        (
            json!({"items": {"type": "string"}, "default": ["a"]}),
            "ctrl-x",
            "(empty list)",
            json!({"x": []}),
        ),
        (
            json!({"type": ["integer", "null"], "default": 3}),
            "backspace",
            "(null)",
            json!({"x": null}),
        ),
        (
            json!({"type": "integer", "default": 3}),
            "backspace",
            "(left out; its default is 3)",
            json!({}),
        ),
        (
            json!({"type": "boolean", "default": true}),
            "backspace",
            "(left out; its default is true)",
            json!({}),
        ),
    ];
    for (property, keys, shown, value) in cases {
        let proposed = json!({"x": property["default"]});
        let schema = json!({"properties": {"x": property}});
        for mut console in [answering(schema.clone()), reviewing(schema, proposed)] {
            console.press(keys);
            console.shows(shown);
            assert_eq!(confirm(&mut console), value);
        }
    }
}

#[test]
fn an_empty_or_shared_default_is_sent_untouched() {
    let empty = json!({"type": "string", "default": ""});
    let shared = json!({
        "allOf": [{"$ref": "#/$defs/n"}, {"minimum": 1}],
        "$defs": {"n": {"type": "integer", "default": 3}},
    });
    let cases = [
        (empty.clone(), "(empty text)", json!("")),
        (
            object(json!({"x": empty})),
            "(empty text)",
            json!({"x": ""}),
        ),
        (shared, "answer*   3", json!(3)),
    ];
    for (schema, shown, value) in cases {
        let mut console = answering(schema);
        console.shows(shown);
        assert_eq!(confirm(&mut console), value);
    }
}

#[test]
fn a_broken_format_is_refused_with_an_example() {
    let date = json!({"type": "string", "format": "date"});
    for schema in [
        date.clone(),
        object(json!({"on": {"anyOf": [date, {"type": "null"}]}})),
    ] {
        let mut console = answering(schema);
        console.write("31/02/2027");
        refuses(&mut console, "✗ must be a date, such as 2027-02-28");
        console.press("ctrl-u");
        console.write("2027-02-01");
        assert!(confirm(&mut console).to_string().contains("2027-02-01"));
    }
}

#[test]
fn an_untyped_value_is_shown_with_its_type() {
    let cases = [
        ("north", r#"the text "north""#),
        (r#""no""#, r#"the text "no""#),
        ("false", "the boolean false"),
        ("1.10", "the number 1.10"),
        ("12e4567", r#"the text "12e4567""#),
        ("007", r#"the text "007""#),
        ("[1, 2]", "the list [1,2]"),
    ];
    for (typed, said) in cases {
        let mut console = answering(json!({}));
        console.write(typed);
        console.shows(&format!("sends {said}"));
        assert_eq!(
            Some(confirm(&mut console).to_string().as_str()),
            said.rsplit(' ').next()
        );
    }
}

#[test]
fn an_untyped_yes_or_no_must_be_called_a_boolean_or_text() {
    for (word, boolean) in [
        ("no", false),
        ("N", false),
        ("False", false),
        ("off", false),
        ("y", true),
        ("YES ", true),
    ] {
        for (key, value) in [("b", Value::from(boolean)), ("t", Value::from(word))] {
            let mut console = answering(json!({}));
            console.write(word);
            refuses(
                &mut console,
                &format!(r#"is this the boolean {boolean}, or the text "{word}"?"#),
            );
            console.press(key);
            console.shows(&format!(" {value} "));
            assert_eq!(confirm(&mut console), value);
        }
    }
}

#[test]
fn what_is_hard_to_see_is_spelt_out() {
    let cases = [
        (json!({"type": "string"}), " a\tb ".to_owned(), "␣a␉b␣"),
        (
            json!({"type": "number"}),
            "1e5".into(),
            "sends the number 1e+5",
        ),
        (
            json!({"type": "object"}),
            r#"{"a": 1, "a": 2}"#.into(),
            r#"sends the object {"a":2}"#,
        ),
        (
            json!({"type": "string"}),
            "x".repeat(5_000),
            "too long to show whole: 4.9 KiB",
        ),
        (
            json!({"type": "string"}),
            "x\n".repeat(11),
            "too long to show whole: 22 B",
        ),
    ];
    for (schema, pasted, shown) in cases {
        let mut console = answering(schema);
        console.send(Event::Paste(pasted));
        console.shows(shown);
    }
}

#[test]
fn a_read_only_value_is_shown_and_cannot_be_changed_by_any_route() {
    let account = json!({"type": "string", "readOnly": true, "default": "A-100"});
    let inherited =
        json!({"readOnly": true, "required": ["id"], "properties": {"id": {"default": "A-100"}}});
    let cases = [
        (account.clone(), json!("A-100")),
        (object(json!({"id": account})), json!({"id": "A-100"})),
        (inherited, json!({"id": "A-100"})),
    ];
    for (property, held) in cases {
        let schema = object(json!({"n": {"type": "integer", "default": 1}, "account": property}));
        let value = json!({"n": 1, "account": held});
        let mut console = answering(schema.clone());
        console.shows("(read-only)");
        console.press("tab 9");
        assert_eq!(confirm(&mut console), value);

        for keys in ["end", "ctrl-r"] {
            let mut console = answering(schema.clone());
            console.press(keys);
            console.send(Event::Edited(Ok(value.to_string().replace("A-100", "A-9"))));
            console.press("ctrl-r");
            refuses(&mut console, "is read-only; put back");
            console.send(Event::Edited(Ok(
                json!({"n": 2, "account": held}).to_string()
            )));
            assert_eq!(confirm(&mut console)["n"], 2);
        }
    }
}

#[test]
fn a_form_with_a_secret_says_why_it_has_no_json_view() {
    let mut console = answering(object(
        json!({"key": {"type": "string", "format": "password"}}),
    ));
    console.press("a ctrl-r");
    console.shows("there is no JSON view");
    console.press("tab");
    console.lacks("there is no JSON view");
}

#[test]
fn a_secret_is_sent_but_never_shown() {
    let password = json!({"type": "string", "format": "password", "minLength": 7});
    let cases = [
        (password.clone(), json!("abc123")),
        (json!({"writeOnly": true, "minLength": 7}), json!("abc123")),
        (object(json!({"key": password})), json!({"key": "abc123"})),
        (
            json!({"writeOnly": true, "properties": {"key": {"type": "string", "minLength": 7}}}),
            json!({"key": "abc123"}),
        ),
        (json!({"items": password}), json!(["abc123"])),
        (
            json!({"type": "object", "additionalProperties": password}),
            json!({"key": "abc123"}),
        ),
    ];
    for (schema, value) in cases {
        let mut console = reviewing(schema, value.clone());
        for keys in ["ctrl-s", "ctrl-r", "ctrl-e"] {
            console.press(keys);
            console.shows("••••••");
            console.lacks("abc");
        }
        assert!(
            !console
                .noted
                .iter()
                .any(|effect| matches!(effect, Effect::Terminal(TerminalEffect::Edit(..))))
        );
        console.press("ctrl-w ctrl-w ctrl-w ctrl-w");
        let longer = value.to_string().replace("abc123", "abc1234");
        let in_json = console.screen().contains("(JSON)") || console.screen().contains("as JSON");
        console.write(if in_json { &longer } else { "abc1234" });
        console.shows("changed:");
        console.lacks("abc");
        assert_eq!(confirm(&mut console).to_string(), longer);
    }
}
