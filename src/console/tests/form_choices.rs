//! Choosing and ticking, by arrow and by name.

use serde_json::json;

use super::forms::{answering, confirm, refuses};
use crate::console::event::Event;

#[test]
fn typing_or_pasting_a_name_chooses_that_option() {
    let many: Vec<_> = (1..=40).map(|n| format!("node-{n}")).collect();
    let titled = json!({"oneOf": [{"const": 1, "title": "Low"}, {"const": 2, "title": "High"}]});
    let cases = [
        (
            json!({"enum": ["dev", "staging", "prod"]}),
            "prod",
            "● prod",
            json!("prod"),
        ),
        (
            json!({"enum": ["prod-eu", "prod"]}),
            "prod",
            "● prod",
            json!("prod"),
        ),
        (
            json!({"enum": ["prod", "prod-eu"]}),
            "prod-e",
            "● prod-eu",
            json!("prod-eu"),
        ),
        (
            json!({"enum": ["roll", "roll on", "roll back"]}),
            "Roll Back",
            "● roll back",
            json!("roll back"),
        ),
        (
            json!({"enum": ["PROD", "prod"]}),
            "prod",
            "● prod",
            json!("prod"),
        ),
        (
            json!({"enum": many}),
            "node-37",
            "● node-37",
            json!("node-37"),
        ),
        (json!({"type": "boolean"}), "no", "● no", json!(false)),
        (
            json!({"type": "boolean", "default": true}),
            "false",
            "● no",
            json!(false),
        ),
        (json!({"enum": ["1", 1]}), "1", r#"○ "1"  ● 1"#, json!(1)),
        (
            json!({"enum": ["1", 1]}),
            r#""1""#,
            r#"● "1"  ○ 1"#,
            json!("1"),
        ),
        (titled, "high", "sends the number 2", json!(2)),
    ];
    for (schema, name, shown, value) in cases {
        let mut typed = answering(schema.clone());
        typed.write(name);
        let mut pasted = answering(schema);
        pasted.send(Event::Paste(format!("{name}\n")));
        for mut console in [typed, pasted] {
            let screen = console.screen().replace('\u{a0}', " ");
            assert!(screen.contains(shown), "no {shown} in\n{screen}");
            assert_eq!(confirm(&mut console), value);
        }
    }
}

#[test]
fn text_that_names_no_single_option_chooses_none_and_is_not_sent() {
    let schema =
        json!({"properties": {"to": {"enum": ["dev", "prod-eu", "prod-us"], "default": "dev"}}});
    for (typed, warning) in [
        ("devel", "no option starts with `devel`"),
        ("prod", "could be prod-eu or prod-us"),
    ] {
        let mut console = answering(schema.clone());
        console.write(typed);
        console.shows(warning);
        console.lacks("●");
        console.press("tab");
        refuses(&mut console, warning);
        console.press("delete d");
        assert_eq!(confirm(&mut console), json!({"to": "dev"}));
    }
}

#[test]
fn coming_back_to_a_choice_starts_a_new_name() {
    let mut console = answering(json!({"type": "boolean"}));
    console.press("y tab backtab n");
    assert_eq!(confirm(&mut console), false);
}

#[test]
fn a_typed_name_is_ticked_by_space_and_never_dropped() {
    let mut console =
        answering(json!({"type": "array", "items": {"enum": ["roll", "roll back", "watch"]}}));
    console.write("roll back");
    refuses(&mut console, "press space to tick roll back");
    console.write(" nothing ");
    refuses(&mut console, "no option starts with `nothing `");
    console.press("delete w space");
    assert_eq!(confirm(&mut console), json!(["roll back", "watch"]));
}

#[test]
fn ticks_out_of_sight_are_named() {
    let mut console = answering(
        json!({"type": "array", "items": {"enum": Vec::from_iter(1..=14)}, "default": [14]}),
    );
    console.shows("sends the list [14]");
    assert_eq!(confirm(&mut console), json!([14]));
}

#[test]
fn ticks_keep_the_order_of_their_default() {
    let schema = json!({
        "type": "array",
        "items": {"enum": ["prod", "staging", "dev"]},
        "default": ["dev", "staging"],
    });
    let mut console = answering(schema);
    console.shows(r#"sends the list ["dev","staging"]"#);
    console.press("space");
    assert_eq!(confirm(&mut console), json!(["dev", "staging", "prod"]));
}
