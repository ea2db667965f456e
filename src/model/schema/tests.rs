use serde_json::{Value, json};

use super::*;
use crate::model::{Code, Problem};

fn filled(schema: Value, mut value: Value) -> Value {
    fill_defaults(&schema, &mut value);
    value
}

#[test]
fn defaults_are_found_behind_refs_and_all_of() {
    let schema = json!({
        "allOf": [{"$ref": "#/$defs/base"}],
        "properties": {
            "replicas": {"$ref": "#/$defs/a%20count"},
            "spare": {"allOf": [{"minimum": 1}, {"$ref": "#count"}]},
            "own": {"$ref": "#count", "default": 9},
            "given": {"$ref": "#count"},
            "inner": {"$ref": "#/$defs/base"},
            "absent": {"$ref": "#/$defs/base"},
        },
        "$defs": {
            "a count": {"$anchor": "count", "default": 3},
            "base": {"properties": {"zone": {"default": "eu"}}},
        },
    });
    let expected = json!({
        "replicas": 3, "spare": 3, "own": 9, "given": 1, "inner": {"zone": "eu"}, "zone": "eu",
    });
    assert_eq!(filled(schema, json!({"given": 1, "inner": {}})), expected);
}

#[test]
fn defaults_of_a_recursive_schema_come_to_an_end() {
    let schema = json!({
        "default": {},
        "properties": {"next": {"$ref": "#"}, "loop": {"$ref": "#/$defs/loop"}},
        "$defs": {"loop": {"allOf": [{"$ref": "#/$defs/loop"}, {"$ref": "#/$defs/loop"}]}},
    });
    assert_eq!(
        filled(schema, json!({"next": {}})),
        json!({"next": {"next": {}}})
    );
}

#[test]
fn a_shared_default_never_makes_valid_params_invalid() {
    let schema = json!({
        "properties": {
            "low": {"$ref": "#/$defs/n", "maximum": 2},
            "paired": {"$ref": "#/$defs/n"},
            "fine": {"$ref": "#/$defs/n"},
        },
        "dependentRequired": {"paired": ["other"]},
        "$defs": {"n": {"default": 3}},
    });
    assert_eq!(filled(schema, json!({})), json!({"fine": 3}));
}

#[test]
fn each_format_refuses_with_an_example_that_it_accepts() {
    for (format, _, example) in formats::FORMATS {
        let schema = json!({"properties": {"x": {"format": format}}});
        let wrong = json!({"x": "x31/02 [{"});
        let found = format_problems(&schema, &wrong);
        assert!(
            matches!(&found[..], [one] if one.field == "/x" && one.message.ends_with(example)),
            "{format}"
        );
        assert_eq!(format_problems(&schema, &json!({"x": example})), []);
        assert_eq!(problems(&schema, &wrong), []);
    }
}

#[test]
fn only_known_formats_are_format_problems() {
    assert_eq!(
        format_problems(&json!({"format": "ticket", "minLength": 9}), &json!("x")),
        []
    );
    let other_kind = json!({"anyOf": [{"format": "date", "maxLength": 0}, {"type": "null"}]});
    assert_eq!(format_problems(&other_kind, &json!("x")), []);
}

#[test]
fn formats_are_checked_inside_alternatives() {
    let schema = json!({"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}, {"type": "null"}]});
    let message =
        "must be an IPv4 address, such as 192.0.2.1, or an IPv6 address, such as 2001:db8::1";
    assert_eq!(
        format_problems(&schema, &json!("x")),
        [Problem::new("", message)]
    );
    assert_eq!(format_problems(&schema, &json!("::1")), []);
}

#[test]
fn secrets_are_found_wherever_the_schema_marks_them() {
    let secret = json!({"$ref": "#/$defs/secret"});
    let holder = json!({"properties": {"a": secret}});
    let pair = json!({"a": "x", "b": "y"});
    let cases = [
        (secret.clone(), pair.clone(), vec![""]),
        (
            json!({"properties": {"a/b": {"writeOnly": true}, "absent": secret}}),
            json!({"a/b": [1]}),
            vec!["/a~1b"],
        ),
        (json!({"allOf": [holder]}), pair.clone(), vec!["/a"]),
        (
            json!({"oneOf": [{"type": "null"}, holder]}),
            pair.clone(),
            vec!["/a"],
        ),
        (
            json!({"if": {"required": ["b"]}, "then": holder}),
            pair.clone(),
            vec!["/a"],
        ),
        (
            json!({"dependentSchemas": {"b": holder}}),
            pair.clone(),
            vec!["/a"],
        ),
        (
            json!({"dependencies": {"a": ["b"], "b": holder}}),
            pair.clone(),
            vec!["/a"],
        ),
        (
            json!({"properties": {"a": {}}, "additionalProperties": secret}),
            pair.clone(),
            vec!["/b"],
        ),
        (
            json!({"patternProperties": {"^a\\w*": secret}}),
            pair.clone(),
            vec!["/a"],
        ),
        (
            json!({"items": holder}),
            json!([pair, {}, pair]),
            vec!["/0/a", "/2/a"],
        ),
        (
            json!({"prefixItems": [{}], "items": secret}),
            json!([1, 2]),
            vec!["/1"],
        ),
        (
            json!({"properties": {"a": secret, "in": {"$ref": "#"}}}),
            json!({"in": {"in": pair}}),
            vec!["/in/in/a"],
        ),
        (
            json!({"properties": {"a": {"writeOnly": false}}}),
            pair.clone(),
            vec![],
        ),
    ];
    for (mut schema, value, expected) in cases {
        schema["$defs"] = json!({"secret": {"format": "password"}});
        assert_eq!(secrets(&schema, &value), expected, "{schema}");
    }
}

#[test]
fn no_problem_quotes_a_secret() {
    let secret = json!({"format": "password"});
    let cases = [
        (
            json!({"format": "password", "minLength": 9}),
            json!("abc123"),
        ),
        (
            json!({"properties": {"a": secret}, "minProperties": 2}),
            json!({"a": "abc123"}),
        ),
        (
            json!({"writeOnly": true, "items": {"type": "integer"}}),
            json!(["abc123"]),
        ),
        (
            json!({"writeOnly": true, "unevaluatedItems": false}),
            json!(["abc123"]),
        ),
        (
            json!({"oneOf": [{"properties": {"a": secret}, "required": ["b"]}, false]}),
            json!({"a": "abc123"}),
        ),
    ];
    for (schema, value) in cases {
        let refusal = check(&schema, &value, Code::InvalidAnswer, "the answer").unwrap_err();
        assert!(!format!("{refusal:?}").contains("abc123"), "{refusal:?}");
    }
    let beside = json!({"properties": {"a": secret, "n": {"maximum": 1}}});
    let found = problems(&beside, &json!({"a": "abc123", "n": 2}));
    assert_eq!(
        found,
        [Problem::new("/n", "2 is greater than the maximum of 1")]
    );
}

#[test]
fn unique_items_go_by_value_and_keep_every_digit() {
    let unique = json!({"uniqueItems": true});
    let is_unique = |text: &str| problems(&unique, &text.parse().unwrap()).is_empty();
    for same in [
        "[1, 1.0]",
        "[150, 1.5e2]",
        "[0.015, 15e-3]",
        "[0, -0.0]",
        r#"[{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}]"#,
    ] {
        assert!(!is_unique(same), "{same}");
    }
    for different in [r#"[1, "1", true, -1, 10, 0.1, [1], {"1": 1}]"#, "7"] {
        assert!(is_unique(different), "{different}");
    }
    // As floats these are all one number.
    let long: Vec<_> = (0..50_000).map(|n| format!("1{n:030}")).collect();
    assert!(is_unique(&format!("[{}]", long.join(","))));
    assert_eq!(problems(&json!({"uniqueItems": false}), &json!([1, 1])), []);
}

#[test]
fn a_chain_of_references_may_have_100_links_in_any_order() {
    let chain = |links: usize, reversed: bool, keyword: &str, prefix: &str| {
        let link =
            |n: usize| json!({keyword: format!("d{n}"), "$ref": format!("{prefix}d{}", n + 1)});
        let mut defs: Vec<_> = (0..links).map(|n| (format!("d{n}"), link(n))).collect();
        defs.push((format!("d{links}"), json!({keyword: format!("d{links}")})));
        if reversed {
            defs.reverse();
        }
        json!({"$defs": serde_json::Map::from_iter(defs)})
    };
    for (keyword, prefix) in [("title", "#/$defs/"), ("$anchor", "#"), ("$id", "./")] {
        for reversed in [false, true] {
            assert_eq!(check_bounds(&chain(100, reversed, keyword, prefix)), Ok(()));
            let refusal = check_bounds(&chain(101, reversed, keyword, prefix)).unwrap_err();
            assert_eq!(refusal.code, Code::TooLarge);
        }
    }
}

#[test]
fn faults_that_would_take_too_long_to_list_are_still_refused() {
    let many_wrong = json!(vec![0; 200_000]);
    let strings = json!({"items": {"type": "string"}});
    let fields: Vec<_> = problems(&strings, &many_wrong);
    assert_eq!((fields.len(), &*fields[0].field), (1, "/0"));
    let dates = json!({"items": {"format": "date"}});
    assert_eq!(format_problems(&dates, &json!(vec!["x"; 200_000])).len(), 1);

    let list = json!({"type": "array", "items": {"$ref": "#"}});
    let deep = format!("{}1{}", "[".repeat(60), "]".repeat(60));
    for (schema, value) in [
        (json!({"anyOf": [list, list]}), deep.parse().unwrap()),
        (json!({"anyOf": [strings, {"type": "null"}]}), many_wrong),
    ] {
        assert!(
            problems(&schema, &value)[0]
                .message
                .contains("too large or deep")
        );
    }
}
