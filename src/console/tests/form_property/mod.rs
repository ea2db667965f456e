//! For any schema and any keys, what is sent is exactly what the screen showed.

mod reader;
mod schemas;

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use serde_json::Value;

use crate::console::form::{Form, VALUE};
use crate::console::keymap::parse_key;

#[derive(Clone, Debug)]
enum Step {
    Press(&'static str),
    Type(&'static str),
    Paste(String),
    /// Opens the form anew on the value that it holds, as a second approver would.
    Reopen,
}

fn step() -> impl Strategy<Value = Step> {
    let common = vec!["tab", "tab", "tab", "space", "right"];
    let rare = vec![
        "backtab",
        "left",
        "up",
        "down",
        "home",
        "backspace",
        "delete",
        "ctrl-u",
        "ctrl-x",
        "ctrl-r",
    ];
    let words = vec![
        "prod", "dev", "p", "no", "b", "t", "1", "1.10", "1e5", " ", "a b", "(null)", "null", "[1]",
    ];
    let pasted = vec![
        "prod\n".into(),
        "a \n\tb\n".into(),
        r#"{"a":1,"a":2}"#.into(),
        "x".repeat(5_000),
        "x\n".repeat(12),
    ];
    prop_oneof![
        10 => prop::sample::select(common).prop_map(Step::Press),
        5 => prop::sample::select(rare).prop_map(Step::Press),
        4 => prop::sample::select(words).prop_map(Step::Type),
        1 => prop::sample::select(pasted).prop_map(Step::Paste),
        1 => Just(Step::Reopen),
    ]
}

fn open(name: &str, schema: &Value, initial: Option<&Value>) -> Form {
    Form::default().with_required(VALUE, name, schema.clone(), initial)
}

#[test]
fn what_is_sent_is_exactly_what_the_screen_showed() {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let compared = Cell::new(0);
    let cases = (schemas::any_schema(), prop::collection::vec(step(), 1..30));
    let outcome = TestRunner::new(config).run(&cases, |((name, schema), steps)| {
        let mut form = open(&name, &schema, None);
        let mut proposal = form.value(VALUE);
        for step in steps {
            let lines = form.lines(true).lines;
            let screen = lines
                .iter()
                .map(|line| line.text() + "\n")
                .collect::<String>();
            prop_assert!(
                !screen.contains(schemas::SECRET),
                "a secret is in\n{screen}"
            );
            let unchanged = proposal.is_some() && form.value(VALUE) == proposal;
            prop_assert!(
                !(unchanged && screen.contains("changed:")),
                "nothing has changed in\n{screen}"
            );
            if form.clone().validate() {
                let sent = form.value(VALUE).unwrap();
                let shown = reader::read(&name, &lines);
                prop_assert!(
                    reader::agrees(&shown, &sent),
                    "sent {sent}, but read {shown} in\n{screen}"
                );
                compared.set(compared.get() + 1);
            }
            match step {
                Step::Press(key) => form.handle_key(parse_key(key).unwrap()),
                Step::Type(text) => {
                    for character in text.chars() {
                        form.handle_key(crossterm::event::KeyCode::Char(character).into());
                    }
                }
                Step::Paste(text) => form.paste(&text),
                Step::Reopen if form.validate() => {
                    proposal = form.value(VALUE);
                    form = open(&name, &schema, proposal.as_ref());
                }
                Step::Reopen => {}
            }
        }
        Ok(())
    });
    match outcome {
        Err(TestError::Fail(why, ((_, schema), steps))) => {
            panic!("{why}\nschema {schema}\nsteps {steps:?}")
        }
        other => other.unwrap(),
    }
    assert!(
        compared.get() > 1_000,
        "only {} screens could be sent",
        compared.get()
    );
}
