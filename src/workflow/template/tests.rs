use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{Scope, variables};
use crate::model::LazyValue;

fn scope(steps: &str) -> Scope {
    let steps: Value = serde_json::from_str(steps).unwrap();
    let mut scope = Scope::default();
    scope.add_group("steps");
    for (id, result) in steps.as_object().unwrap() {
        scope.set_member("steps", id, Some(LazyValue::as_text(result)));
    }
    scope
}

/// Ways to write `steps.v` that should all read the same.
const SPELLINGS: &[&str] = &[
    "{{ steps.v }}",
    "{{ steps['v'] }}",
    "{{- steps.v }}",
    "{{ steps.v ~ '' }}",
    "{{ steps.v | string }}",
    "{{ steps.v | default('x') }}",
    "{{ steps.nothing | default(steps.v) }}",
    "{{ steps.v if steps.v is defined else 'x' }}",
    "{{ steps.v | replace('\u{1}\u{2}', '') }}",
    "{{ '%s' | format(steps.v) }}",
    "{{ [steps.v] | join }}",
    "{{ [steps.v] | sort | first }}",
    "{{ [steps.v, steps.v] | max }}",
    "{{ [{'k': steps.v}] | map(attribute='k') | first }}",
    "{% set v = steps.v %}{{ v }}",
    "{% for v in [steps.v] %}{{ v }}{% endfor %}",
];

const ANY_NUMBER: &str = r"-?(0|[1-9][0-9]{0,44})(\.[0-9]{1,24})?(e[+-][0-9]{1,4})?";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_number_reads_as_it_was_spelled(number in ANY_NUMBER) {
        let scope = scope(&format!(r#"{{"v": {number}}}"#));
        let only_for_numbers = ["{{ steps.v | tojson }}", "{{ steps.v | trim }}"];
        for spelling in SPELLINGS.iter().chain(&only_for_numbers) {
            prop_assert_eq!(&scope.expand_text(spelling).unwrap(), &number, "{}", spelling);
            let label = scope.expand_route(&format!("<{spelling}>")).unwrap();
            prop_assert_eq!(label, format!("<{number}>"), "{}", spelling);
        }
    }

    #[test]
    fn text_reads_as_it_was_written(text in r"\PC{0,12}|[{}%#\x22'\\ \n\t<&e0-9]{0,12}") {
        let scope = scope(&json!({"v": text}).to_string());
        for spelling in SPELLINGS {
            let title = scope.expand_title(&format!("<{spelling}>")).unwrap();
            prop_assert_eq!(title, format!("<{text}>"), "{}", spelling);
        }
    }
}

#[test]
fn a_spelled_number_is_still_a_number() {
    let scope = scope(
        r#"{"v": 1.10, "zero": 0.00, "all": [2.50, 1, 10.0, 1.5],
            "e": "1e3", "huge": 1e+999, "n": "010"}"#,
    );
    for (expression, expected) in [
        ("steps.v * 10", "11.0"),
        ("2 - steps.all[0]", "-0.5"),
        ("-steps.v", "-1.1"),
        (
            "[steps.v > 1, steps.v < 2, 1 < steps.v < 2, steps.huge > 1]",
            "[true,true,true,true]",
        ),
        (
            "[steps.v == 1.1, steps.v == '1.10', steps.v == '1.1', steps.v != 1.1]",
            "[true,true,false,false]",
        ),
        (
            "[steps.v in [1.1], steps.v in ['1.10'], steps.v in ['1.1'], 2.5 in steps.all]",
            "[true,true,false,true]",
        ),
        ("'yes' if steps.zero else 'no'", r#""no""#),
        (
            "[steps.v is number, steps.v is string, steps.v is gt(1), steps.v is eq(1.1)]",
            "[true,false,true,true]",
        ),
        (
            "[steps.v | int, steps.v | float, steps.v | round, steps.v | abs]",
            "[1,1.1,1.0,1.1]",
        ),
        (
            "[steps.all | sum, steps.all | min, steps.all | max]",
            "[15.0,1,10.0]",
        ),
        ("steps.all | sort(reverse=true)", "[10.0,2.50,1.5,1]"),
        ("steps.all | select('>', 2) | list", "[2.50,10.0]"),
        ("range(steps.all | min) | list", "[0]"),
        (
            "'%s is %.3f' | format(steps.v, steps.v)",
            r#""1.10 is 1.100""#,
        ),
        (
            "{'a': steps.all[:2], 'b': '<'} | tojson",
            r#""{\"a\": [2.50, 1], \"b\": \"\\u003c\"}""#,
        ),
        (
            "[steps.e + 1, steps.e > 2000, steps.e == 1000, steps.n > 20]",
            "[1001.0,false,true,false]",
        ),
        (
            "[steps.all[2][:2], steps.zero ~ none, {'1.10': 'x'}[steps.v]]",
            r#"["10","0.00","x"]"#,
        ),
        ("'0' * 3 ~ (steps.v > 1)", r#""000true""#),
    ] {
        let value = scope.expand_value(&json!(format!("{{{{ {expression} }}}}")));
        assert_eq!(
            value.map(|value| value.to_string()).as_deref(),
            Ok(expected),
            "{expression}"
        );
    }
    assert!(
        scope
            .expand_text("builds/{{ steps.huge * 2 }}")
            .unwrap_err()
            .contains("it comes to inf")
    );
}

/// Whatever is not text must come out as the engine itself has it for the same numbers.
#[test]
fn calculations_agree_with_the_engine_as_it_comes() {
    let spelled = scope(
        r#"{"v": 1.50, "two": 2.00, "all": [2.50, 1, 10, 1.5, 1.50],
            "rows": [{"c": 1.50}, {"c": 1.5}, {"c": 10}]}"#,
    );
    let ordinary = "{% set steps = {'v': 1.5, 'two': 2.0, 'all': [2.5, 1, 10, 1.5, 1.5], \
                    'rows': [{'c': 1.5}, {'c': 1.5}, {'c': 10}]} %}";
    for expression in [
        "steps.rows[0] == {'c': 1.5}",
        "[steps.v] == [1.5] and [steps.v] < [2] and [1.5] in [[steps.v]]",
        "steps.rows | groupby('c') | map(attribute='list') | map('length') | list",
        "steps.rows | selectattr('c', 'lt', 2) | list | length",
        "steps.rows | rejectattr('d') | list | length",
        "{1.5: 'x'}[steps.v]",
        "steps.all[steps.two]",
        "steps.all[1:steps.two]",
        "range(steps.two) | list",
        "steps.all | unique | list | length",
        "steps.all | batch(steps.two) | list | length",
        "steps.all | map('round') | sum",
        "1.239 | round(steps.two)",
        "steps.v ** steps.two // 1 % 5",
        "steps.two is even",
        "['9', 2, '10', 1] | sort",
        "[steps.nothing | trim != '', steps.nothing | lower == '', steps.nothing ~ '']",
        "steps.v not in [1, 2]",
        "'1.5' in {'1.5': 0} and 'b' in 'abc'",
    ] {
        let template = format!("<{{{{ ({expression}) | tojson }}}}>");
        let expected = minijinja::Environment::new()
            .render_str(&format!("{ordinary}{template}"), ())
            .unwrap();
        assert_eq!(spelled.expand_text(&template), Ok(expected), "{expression}");
    }
}

#[test]
fn a_route_may_not_test_or_compare_an_undefined_name() {
    let scope = scope(r#"{"plan": {"destroys": 4}}"#);
    for test in [
        "X",
        "not X",
        "X > 0",
        "X == 4",
        "X != 4",
        "0 < X < 9",
        "X in [1]",
        "1 in X",
        "X or false",
        "true and X",
        "X is none",
        "X is true",
        "X is gt(0)",
        "X is eq(4)",
        "X | int > 0",
        "X | bool",
        "X | lower == 'yes'",
        "X | list | length",
        "X ~ '' == '4'",
        "X.deeper",
        "1 in [X]",
        "X | tojson == '4'",
    ] {
        for name in ["steps.plan.destroy", "steps['plan']['destroy']"] {
            let test = test.replace('X', name);
            for route in [
                format!("{{{{ 'a' if {test} else 'b' }}}}"),
                format!("{{% if {test} %}}a{{% endif %}}"),
            ] {
                let error = scope.expand_route(&route).expect_err(&route);
                assert!(error.contains("uses `steps.plan.destroy"), "{error}");
            }
        }
    }
    for test in [
        "'delete' in rows | map(attribute='acton') | list",
        "rows | selectattr('acton') | list",
        "rows | rejectattr('acton') | list",
        "rows | selectattr('acton', 'eq', 'delete') | list",
        "rows | map(attribute='acton') | select | list",
        "rows | map(attribute='cuont') | sum > 0",
    ] {
        let route = format!(
            "{{% set rows = [{{'action': 'delete', 'count': 1}}] %}}\
             {{{{ 'a' if {test} else 'b' }}}}"
        );
        assert!(
            scope
                .expand_route(&route)
                .unwrap_err()
                .contains("undefined"),
            "{test}"
        );
        assert!(
            scope
                .expand_route(&route.replace("acton", "action").replace("cuont", "count"))
                .is_ok(),
            "{test}"
        );
    }
    assert!(
        scope
            .expand_route("{% for row in steps.plan.rows %}ask{% else %}go{% endfor %}")
            .is_err()
    );
}

#[test]
fn a_route_may_ask_whether_a_name_is_defined() {
    let scope = scope(r#"{"plan": {"destroys": 4}}"#);
    for route in [
        "{{ 'a' if steps.later.risk is defined else 'b' }}",
        "{{ 'b' if steps['later']['risk'] is undefined else 'a' }}",
        "{{ 'a' if steps.later.risk | default(0) > 0 else 'b' }}",
        "{{ 'a' if steps.later is defined and steps.later.risk > 0 else 'b' }}",
        "{{ steps.later.risk | lower | default('b') }}",
        "{{ 'b' if steps.plan.destroys else steps.later.risk }}",
        "{{ 'a' if false }}b",
    ] {
        assert_eq!(scope.expand_route(route).as_deref(), Ok("b"), "{route}");
    }
}

#[test]
fn outside_a_route_an_undefined_name_is_false_but_leaves_no_hole_in_text() {
    let scope = scope("{}");
    assert_eq!(
        scope
            .expand_text("{{ 'a' if steps.x else 'b' }}{{ '!' if steps.x }}")
            .as_deref(),
        Ok("b")
    );
    for template in [
        "{{ 'builds/' ~ steps.x }}",
        "{{ 'builds/%s' | format(steps.x) }}",
        "{{ ['builds', steps.x] | join('/') }}",
    ] {
        assert!(
            scope
                .expand_text(template)
                .unwrap_err()
                .contains("`steps.x`, which is undefined"),
            "{template}"
        );
    }
    assert_eq!(
        scope.expand_title("Ship {{ 'v' ~ steps.x }}?").as_deref(),
        Ok("Ship (absent)?")
    );
}

#[test]
fn names_are_found_in_either_spelling_and_a_templates_own_are_left_out() {
    let found = |text| {
        variables(text)
            .iter()
            .map(|name| name.join("/"))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        found("{{ steps['a-b'].c ~ gates.g[params.k] }}"),
        ["steps/a-b/c", "gates/g", "params/k"]
    );
    assert_eq!(
        found("{% for x in range(run.attempt) %}{{ x.y }}{{ loop.index }}{% endfor %}"),
        ["run/attempt"]
    );
    assert_eq!(found("{{ params.dry-run }}"), ["params/dry-run"]);
    assert_eq!(found("{{ steps.count-1 }}"), ["steps/count"]);
    assert!(found("steps.a {# steps.b #} {{ 'steps.c' }}").is_empty());
}

#[test]
fn whatever_would_exhaust_the_memory_or_the_stack_is_too_large() {
    let big = json!({"n": 100_000_000, "text": "x".repeat(3 << 20)});
    let scope = scope(&big.to_string());
    let looped = |start: &str, step: &str| {
        format!(
            "{{% set ns = namespace(v={start}) %}}{{% for _ in range(20000) %}}\
             {{% set ns.v = {step} %}}{{% endfor %}}{{{{ ns.v }}}}"
        )
    };
    for template in [
        json!("{{ [0] * steps.n }}"),
        json!("{{ [0] * 100000000 }}"),
        json!("{{ (['x' * 1000000] * 1000000) | join }}"),
        json!("{{ ([steps.text] * 1000000) | pprint }}"),
        json!("{{ range(100000000) | list }}"),
        json!(
            "{% set ns = namespace(v=[steps.text]) %}{% for _ in range(20) %}{% set ns.v = ns.v + ns.v %}{% endfor %}{{ ns.v | join }}"
        ),
        json!(
            "{% set ns = namespace(v=[steps.text]) %}{% for _ in range(20) %}{% set ns.v = ns.v | chain(ns.v) %}{% endfor %}{{ ns.v | join }}"
        ),
        json!("{{ ([steps.text] * 1000) ~ '' }}"),
        json!("{{ ([steps.text] * 1000) | join }}"),
        json!("{{ ([steps.text] * 1000) | tojson }}"),
        json!("{{ [steps.text] * 1000 }}"),
        json!("{{ steps.text }}{{ steps.text }}"),
        json!(vec!["{{ steps.text }}"; 200]),
        json!(looped("[]", "[ns.v]")),
        json!(looped("[]", "{'a': ns.v}")),
        json!(looped("[]", "dict(a=ns.v)")),
        json!(looped("[1]", "ns.v | batch(1)")),
        json!(looped("[]", "(ns.v, ns.v)")),
        json!(looped("[1]", "ns.v + ns.v")),
        json!(looped("'a'", "ns.v ~ ns.v")),
        json!(format!("{{{{ 1{} }}}}", "+1".repeat(20_000))),
        json!(format!("{{{{ {}1 }}}}", "not ".repeat(20_000))),
        json!(format!("{{{{ [{}1] }}}}", "-".repeat(20_000))),
        json!(format!("{{{{ [1]{} }}}}", "[0]".repeat(20_000))),
        json!(format!(
            "{{% if 1 %}}{}{{% endif %}}",
            "{% elif 1 %}".repeat(20_000)
        )),
    ] {
        let why = scope.expand_value(&template).map(drop).unwrap_err();
        assert!(why.contains("TOO_LARGE"), "{why}");
    }
}

#[test]
fn a_template_may_come_right_up_to_its_limits() {
    let scope = scope(r#"{"n": 1}"#);
    let constant = "{'a': [-1, true, none]}, ";
    let constants = format!("{{{{ [{}] | length }}}}", constant.repeat(20_000));
    let sum = format!("{{{{ steps.n{} }}}}", "+1".repeat(990));
    let branches = format!(
        "{{% if 0 %}}{}{{% else %}}x{{% endif %}}",
        "{% elif 0 %}".repeat(300)
    );
    let collected = "{% set ns = namespace(v=[]) %}{% for n in range(5000) %}\
                     {% set ns.v = ns.v + [{'n': n}] %}{% endfor %}{{ ns.v | length }}";
    let sliced = "{% set ns = namespace(v=[1]) %}{% for _ in range(20000) %}\
                  {% set ns.v = ns.v[0:] * 1 %}{% endfor %}{{ ns.v }}";
    let indexed = format!("{{{{ 'a'{} }}}}", "[0]".repeat(990));
    assert_eq!(scope.expand_value(&json!(indexed)), Ok(json!("a")));
    let templates = json!([constants, sum, branches, collected, sliced]);
    assert_eq!(
        scope.expand_value(&templates),
        Ok(json!([20_000, 991, "x", "5000", "[1]"]))
    );
}

#[test]
fn only_the_results_that_a_template_reads_are_parsed() {
    let mut scope = scope(r#"{"a": {"name": "x"}}"#);
    let large = LazyValue::as_text(&json!("x".repeat(9 << 20)));
    scope.set_member("steps", "large", Some(large));
    assert_eq!(
        scope.expand_text("v{{ steps.a.name | upper }}"),
        Ok("vX".into())
    );
    assert_eq!(scope.parsed_bytes(), r#"{"name":"x"}"#.len());
    assert_eq!(scope.expand_text("{{ steps.large[:2] }}"), Ok("xx".into()));
    scope.limit_memory();
    assert_eq!(scope.parsed_bytes(), 0);
    assert_eq!(
        scope.expand_text("{{ steps | list | join }}{{ steps.a.name }}"),
        Ok("alargex".into())
    );
}
