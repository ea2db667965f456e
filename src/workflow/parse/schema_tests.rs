//! The published schema must describe what the parser reads.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{command, document, environment, step_keys, yaml};

fn schema() -> Value {
    serde_json::from_str(crate::workflow::SCHEMA).unwrap()
}

#[test]
fn the_schema_has_exactly_the_keys_that_the_parser_knows() {
    let schema = schema();
    for (pointer, keys) in [
        ("", document::KEYS),
        ("/properties/environment", environment::KEYS),
        ("/properties/concurrency", document::CONCURRENCY_KEYS),
        ("/definitions/step", &step_keys::all()),
        ("/definitions/step/properties/tries", command::TRIES_KEYS),
    ] {
        let described = schema.pointer(pointer).unwrap()["properties"]
            .as_object()
            .unwrap();
        let described: BTreeSet<_> = described.keys().map(String::as_str).collect();
        assert_eq!(described, keys.iter().copied().collect(), "{pointer}");
    }
}

#[test]
fn every_example_fits_the_schema_and_a_mistake_does_not() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    let mut checked = 0;
    for path in examples.map(|entry| entry.unwrap().path()) {
        if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            let (value, _) = yaml::parse(&std::fs::read_to_string(&path).unwrap()).unwrap();
            let errors: Vec<_> = validator
                .iter_errors(&value)
                .map(|error| error.to_string())
                .collect();
            assert_eq!(errors, [""; 0], "{}", path.display());
            checked += 1;
        }
    }
    assert_eq!(checked, 5);
    for mistake in [
        "steps: []",
        "steps: [{id: a}]",
        "steps: [{id: a, pure: x, effect: y}]",
        "steps: [{id: a, gate: aproval}]",
        "steps: [{id: a, pure: x, retries: 3}]",
    ] {
        assert!(
            !validator.is_valid(&yaml::parse(mistake).unwrap().0),
            "{mistake}"
        );
    }
}
