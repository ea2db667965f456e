//! Text and numbers keep every character, from a step or a person to a title, an input and a variable.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::mentions;
use crate::support::{Project, gate_id, text};

const SPELLINGS: [&str; 6] = [
    "{{ NAME }}",
    "{{ NAME | default('none') }}",
    "{{ '' ~ NAME }}",
    "{{ NAME | string }}",
    "{{ [NAME] | join }}",
    "{% set v = NAME %}{{ v }}",
];

/// What reached the gate's title and input and the effect's variables, each inside other text and alone.
fn carried(printed: &str, typed: &str, name: &str, spelling: &str) -> Vec<String> {
    let project = Project::new();
    project.write("printed", format!("{printed}\n"));
    let alone = spelling.replace("NAME", name);
    let inside = format!("<{alone}>");
    let workflow = json!({"steps": [
        {"id": "my-step", "pure": "cat printed"},
        {"id": "typed", "gate": "input"},
        {"id": "review", "gate": "approval", "title": inside, "with": {"inside": inside, "alone": alone}},
        {"id": "use", "effect": "printf %s \"$A\" > a; printf %s \"$B\" > b", "env": {"A": inside, "B": alone}},
    ]});
    project.write("flow.yaml", workflow.to_string());
    let run = project.json(&[
        "run",
        "flow.yaml",
        "--params",
        &format!("{{\"v\": {typed}}}"),
    ]);
    let gate = project.json(&["answer", gate_id(&run), "--value", typed])["gate"].take();
    assert_eq!(
        project.json(&["approve", gate_id(&gate)])["status"],
        "completed"
    );
    let input = &gate["inputs"]["alone"];
    let input = input
        .as_str()
        .map_or_else(|| input.to_string(), str::to_owned);
    let inside = [
        text(&gate["title"]),
        text(&gate["inputs"]["inside"]),
        &project.read("a"),
    ]
    .map(str::to_owned);
    inside
        .into_iter()
        .chain([input, project.read("b")].map(|alone| format!("<{alone}>")))
        .collect()
}

const NUMBER: &str = r"-?(0|[1-9][0-9]{0,44})(\.[0-9]{0,20}0)?";

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_a_step_prints_arrives_whole(
        printed in prop_oneof![NUMBER, "[0-9]{1,4}[eE][+-]?[0-9]{1,4}", "[0-9a-f]{7}", "0[0-9.]{1,4}", "true|false", r"[a-zé]\PC{0,12}"],
        spelling in prop::sample::select(&SPELLINGS[..]),
    ) {
        prop_assert_eq!(carried(&printed, "0", "steps['my-step']", spelling), vec![format!("<{printed}>"); 5]);
    }

    #[test]
    fn what_a_person_types_arrives_whole(
        typed in prop_oneof![NUMBER.prop_map(|number| number.parse::<Value>().unwrap()), r"\PC{0,12}|[0-9e.]{1,7}".prop_map(Value::from)],
        name in prop::sample::select(&["params.v", "params['v']", "steps.typed"][..]),
        spelling in prop::sample::select(&SPELLINGS[..]),
    ) {
        let shown = typed.as_str().map_or_else(|| typed.to_string(), str::to_owned);
        prop_assert_eq!(carried("", &typed.to_string(), name, spelling), vec![format!("<{shown}>"); 5]);
    }
}

#[test]
fn versions_and_commits_stay_as_printed_or_written_and_a_count_is_a_number() {
    let project = Project::new();
    let run = project.start(
        r#"steps:
          - {id: version, pure: [echo, 1.10]}
          - {id: commit, pure: [echo, 12e3456]}
          - {id: count, pure: echo 3}
          - id: review
            gate: approval
            title: "Ship {{ steps.version }} at {{ steps.commit }}?"
            with: {commit: "{{ steps.commit }}", python: &python 3.10, more: "{{ steps.count + 1 }}"}
          - id: ship
            effect: echo "$TAG $DIR $PYTHON $A $B $C $D" > shipped
            env: {TAG: "v{{ steps.version }}", DIR: "builds/{{ steps.commit }}", PYTHON: *python, A: 0x1F, B: 1e3, C: +.5, D: 12e4567}"#,
    );
    assert_eq!(run["gate"]["title"], "Ship 1.10 at 12e3456?");
    assert_eq!(
        run["gate"]["inputs"].to_string(),
        r#"{"commit":"12e3456","python":3.10,"more":4}"#
    );
    project.json(&["approve", gate_id(&run)]);
    assert_eq!(
        project.read("shipped"),
        "v1.10 builds/12e3456 3.10 0x1F 1e3 +.5 12e4567\n"
    );
}

#[test]
fn a_misspelt_name_in_a_route_fails_the_run_instead_of_skipping_the_approval() {
    let project = Project::new();
    let run = project.start(
        r#"steps:
          - id: plan
            pure: "echo '{\"destroys\": 4}'"
            route: "{{ 'ask' if steps.plan.destroy else 'go' }}"
            routes: {ask: review, go: apply}
          - {id: review, gate: approval}
          - {id: apply, effect: touch applied}"#,
    );
    assert_eq!(run["status"], "failed");
    mentions(&run["error"], "`steps.plan.destroy`, which is undefined");
    assert!(!project.path("applied").exists());
}

#[test]
fn a_params_default_is_found_behind_a_ref() {
    let run = Project::new().start(
        "params: {properties: {n: {$ref: '#/$defs/n'}}, $defs: {n: {default: 3}}}
steps: [{id: a, pure: echo $N, env: {N: '{{ params.n }}'}}]\noutput: '{{ steps.a }}'",
    );
    assert_eq!(run["output"], 3);
}
