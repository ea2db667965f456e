//! The difference between what is about to be sent and what was proposed.

use serde_json::json;

use super::forms::{answering, confirm, object, reviewing};
use crate::console::event::Event;

#[test]
fn a_changed_default_shows_old_and_new_until_it_is_put_back() {
    let mut console = answering(json!({"properties": {
        "why": {"type": "string"},
        "amount": {"type": "number", "default": 40},
    }}));
    console.press("x tab");
    console.lacks("changed");
    console.press("0");
    console.shows("changed: 40 → 400");
    console.press("ctrl-r");
    console.shows("amount changed: 40 → 400");
    console.press("ctrl-r tab backspace");
    console.lacks("changed");
}

#[test]
fn anything_added_to_a_given_value_is_a_change() {
    let mut console = reviewing(
        json!({"properties": {"note": {"type": "string"}}}),
        json!({}),
    );
    console.press("tab h i");
    console.lacks("changed");
    console.press("tab x");
    console.shows(r#"changed: (left out) → "x""#);
}

#[test]
fn edited_arguments_of_a_tool_call_are_compared_with_those_proposed() {
    let args = json!({"to": "ops", "cc": "me"});
    let mut action =
        object(json!({"name": {"const": "mail"}, "args": {"type": "object", "default": args}}));
    action["default"] = json!({"name": "mail", "args": args});
    let edit = object(json!({"type": {"const": "edit"}, "edited_action": action}));
    let approve = object(json!({"type": {"const": "approve"}}));
    let mut console = answering(object(
        json!({"decisions": {"prefixItems": [{"oneOf": [approve, edit]}]}}),
    ));
    console.press("e tab");
    console.lacks("changed");
    console.send(Event::Edited(Ok(r#"{"to": "all"}"#.into())));
    for _view in ["fields", "JSON", "fields again"] {
        console.shows(r#""ops" → "all""#);
        console.shows(r#""me" → (left out)"#);
        console.press("ctrl-r");
        console.press(if console.screen().contains("edited_action*") {
            "tab"
        } else {
            "end"
        });
    }
    assert_eq!(
        confirm(&mut console)["decisions"][0]["edited_action"]["args"],
        json!({"to": "all"})
    );
}

#[test]
fn long_text_shows_only_where_it_differs() {
    let lines: String = (1..=40).map(|n| format!("line {n}\n")).collect();
    let mut console = answering(json!({"type": "string", "default": lines}));
    console.send(Event::Edited(Ok(lines.replace("line 7\n", "line seven\n"))));
    console.shows("- line 7");
    console.shows("+ line seven");
    console.lacks("line 8");

    let mut console =
        answering(json!({"type": "string", "default": format!("{}pay 40", "word ".repeat(60))}));
    console.press("0");
    console.shows("- …ord word word pay 40 ");
    console.shows("+ …ord word word pay 400");
}

#[test]
fn a_form_that_scrolls_ends_by_naming_its_changes() {
    let fields = (0..30).map(|n| (format!("p{n}"), json!({"type": "integer", "default": 1})));
    let mut console = answering(object(fields.collect()));
    console.press("0 backtab");
    console.lacks("1 → 10");
    console.shows("Changed from the proposal: p0");
}
