//! `check`, and files as people save them.

use serde_json::json;

use super::{items, mentions};
use crate::support::{Project, text};

/// Each has one fault, at the `^`, and its message holds the text beside it.
const FAULTY: &[(&str, &str)] = &[
    (
        "^nmae: x\nsteps: [{id: a, pure: x}]",
        "did you mean `name`?",
    ),
    (
        "steps:\n  - id: a\n    gate: approval\n    ^timout: 1h",
        "did you mean `timeout`?",
    ),
    (
        "steps:\n  - {id: é日, pure: x, ^nxet: a}",
        "did you mean `next`?",
    ),
    ("steps:\n  - ^id: a", "no class"),
    (
        "steps:\n  - id: a\n    pure: x\n    ^effect: y",
        "both pure and effect",
    ),
    ("steps:\n  - ^pure: x", "needs an `id`"),
    (
        "steps:\n  - {id: a, pure: x}\n  - {id: ^a, pure: x}",
        "two steps",
    ),
    ("steps:\n  - {id: ^failed, pure: x}", "ends a run"),
    (
        "steps:\n  - {id: ship, pure: x, next: ^shpi}",
        "did you mean `ship`?",
    ),
    (
        "steps:\n  - {id: a, pure: x, route: x, routes: {x: ^b}}",
        "no step `b`",
    ),
    (
        "steps:\n  - {id: a, pure: x, route: x, routes: {^x: }}",
        "has no value",
    ),
    ("steps:\n  - {id: a, pure: x, ^route: x}", "go together"),
    (
        "steps:\n  - {id: a, pure: x, ^recover: y}",
        "it is for effect steps",
    ),
    ("steps:\n  - {id: a, ^pure: []}", "needs a command"),
    (
        "steps:\n  - {id: a, gate: ^aproval}",
        "did you mean `approval`?",
    ),
    ("steps:\n  - {id: a, gate: ^timer}", "exactly one of"),
    ("steps:\n  - {id: a, gate: timer, for: ^30}", "no unit"),
    (
        "steps:\n  - {id: a, gate: input, timeout: ^soon}",
        "not a duration",
    ),
    (
        "steps:\n  - {id: a, gate: timer, until: ^2027-01-31 17:00}",
        "no time zone",
    ),
    (
        "steps:\n  - {id: a, gate: input, answer: {properties: {x: {type: ^strng}}}}",
        "did you mean `string`?",
    ),
    (
        "steps:\n  - {id: a, gate: input, answer: ^{$ref: 'file:///no/such.json'}}",
        "not a valid JSON Schema",
    ),
    (
        "steps:\n  - {id: a, gate: input, answer: {items: {default: ^'{{ x'}}}",
        "template is broken",
    ),
    (
        "steps:\n  - {id: a, gate: input, title: ^'{{ params. }}'}",
        "template is broken",
    ),
    (
        "steps:\n  - {id: my-step, pure: x}\noutput: ^'got {{ steps.my-step.x }}'",
        "write steps['my-step']",
    ),
    (
        "steps:\n  - {id: a, gate: approval, policy: {roles: [ops, ^secruity]}}",
        "did you mean `security`?",
    ),
    (
        "steps:\n  - {id: a, gate: approval, policy: {quorum: ^0}}",
        "from 1 to 1000",
    ),
    (
        "steps:\n  - {id: a, gate: approval, policy: ^{roles: ops, quorum: 2}}",
        "can never be met",
    ),
    (
        "steps:\n  - id: a\n    gate: approval\n    ^policy:\n",
        "anyone could approve",
    ),
    (
        "steps:\n  - id: a\n    gate: approval\n    policy:\n      ^roles:\n",
        "has no value",
    ),
    ("steps:\n  - id: a\n    pure: x\n    ^pure: y", "duplicate"),
    (
        "name:^\u{a0}x\nsteps:\n  - {id: a, pure: x}",
        "no-break space",
    ),
    ("^", "needs `steps`"),
    (
        "shell: ^bash\nsteps: [{id: a, pure: x}]",
        "a program and its flags",
    ),
    (
        "steps:\n  - {id: a, gate: approval, ^shell: [sh, -c]}",
        "it is for pure and effect steps",
    ),
    (
        "steps:\n  - {id: plan, pure: x, with: {a: '{{ steps.^plann }}'}}",
        "did you mean `plan`?",
    ),
    (
        "steps:\n  - {id: plan, pure: x, env: {A: \"é {{ steps['^plann'].x | default(1) }}\"}}",
        "did you mean `plan`?",
    ),
    (
        "steps:\n  - {id: a, gate: approval, title: 'param {{ ^param.version }}'}",
        "did you mean `params`?",
    ),
    (
        "steps:\n  - {id: review, gate: approval, artifacts: ['{{ gates.^reveiw.by }}']}",
        "did you mean `review`?",
    ),
    (
        "steps:\n  - {id: a, pure: x, route: '{{ gates.^a.status }}', routes: {x: a}}",
        "no gate `a`",
    ),
    (
        "steps:\n  - {id: a, gate: input, timeout: '{{ steps.^b }}'}",
        "no step `b`",
    ),
    (
        "steps:\n  - {id: a, gate: timer, until: '{{ steps.^b }}'}",
        "no step `b`",
    ),
    (
        "steps:\n  - {id: a, gate: input, answer: {default: '{{ steps.^b }}'}}",
        "no step `b`",
    ),
    (
        "steps: [{id: a, pure: x}]\noutput: |\n  one\n  {% if steps.^b %}two{% endif %}\n",
        "no step `b`",
    ),
    (
        "steps: [{id: a, pure: x}]\ntriggers: [{cron: '@daily', params: {a: '{{ ^slto }}'}}]",
        "did you mean `slot`?",
    ),
];

/// As [`FAULTY`], for what is only warned of.
const DOUBTFUL: &[(&str, &str)] = &[
    (
        "params: {required: [version]}\nsteps: [{id: a, gate: input, title: '{{ params.^verison }}'}]",
        "did you mean `version`?",
    ),
    (
        "steps: [{id: a, gate: input, title: '{{ run.^folder }}'}]",
        "no field of a run",
    ),
    (
        "steps: [{id: a, gate: input, artifacts: ['{{ run.dir }}/plan']}]\noutput: '{{ gates.a.artifacts.^plna }}'",
        "`plan`?",
    ),
    (
        "steps:\n  - id: release\n    ^effect: |\n      cp a b\n      touch c\n",
        "step `release` has several lines",
    ),
    (
        "steps: [{id: a, pure: x, with: {commit: ^1234e56}}]",
        "quote it",
    ),
];

const SOUND: &[&str] = &[
    "steps: [{id: a, pure: x, with: ['{{ params.anything }}', '{{ steps.a.x.y }}', '{{ steps[params.k] }}', 3.10]}]",
    "params: {properties: {a: {}}, additionalProperties: true}\nsteps: [{id: a, pure: x, with: '{{ params.b }}'}]",
    "params: {allOf: [{properties: {dry-run: {}}}]}\nsteps: [{id: a, pure: x, with: '{{ params.dry-run }}'}]",
    "steps: [{id: a, pure: x, with: '{% for row in steps.a %}{% set n = loop.index %}{{ row }}{{ n }}{% endfor %}'}]",
    "steps: [{id: a, pure: \"set -eu\\na\\nb\"}, {id: b, pure: \"# c\\na &&\\nb \\\\\\n c\\n\"}]",
    "shell: [sh, -ec]\nsteps: [{id: a, pure: \"a\\nb\"}]",
];

#[test]
fn each_fault_is_pointed_at_however_the_file_was_saved() {
    let project = Project::new();
    project.write(
        "holdpoint.toml",
        "[roles]\nops = ['ann']\nsecurity = ['bob']",
    );
    let mut wrong = Vec::new();
    let cases = [("problems", FAULTY), ("warnings", DOUBTFUL)];
    for (list, (marked, message)) in cases
        .iter()
        .flat_map(|(list, cases)| cases.iter().map(move |case| (list, case)))
    {
        let before = &marked[..marked.find('^').unwrap()];
        let place = json!([
            before.split('\n').count(),
            before.rsplit('\n').next().unwrap().chars().count() + 1
        ]);
        let clean = marked.replace('^', "");
        for saved in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean] {
            project.write("flow.yaml", &saved);
            let ran = project.run(&["--json", "check", "flow.yaml"]);
            assert_eq!(ran.status, i32::from(*list == "problems"), "{saved:?}");
            let found = ran.json()[list].take();
            let as_expected = matches!(items(&found), [only]
                if json!([only["line"], only["column"]]) == place && text(&only["message"]).contains(message));
            wrong.extend(
                (!as_expected).then(|| format!("{saved:?}: expected {place}, found {found}")),
            );
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn names_that_may_exist_and_commands_that_stop_get_no_warning() {
    let project = Project::new();
    for workflow in SOUND {
        project.write("flow.yaml", workflow);
        assert_eq!(
            project.json(&["check", "flow.yaml"]),
            json!({"problems": [], "warnings": []}),
            "{workflow}"
        );
    }
}

#[test]
fn run_warns_of_a_wrong_name_and_of_lines_that_go_on_and_a_shell_stops_them() {
    let project = Project::new();
    let steps = "steps: [{id: release, effect: \"false | tee log\\ntouch announced\", with: '{{ steps.nope }}'}]";
    project.write(
        "flow.yaml",
        format!("shell: [bash, -euo, pipefail, -c]\n{steps}"),
    );
    assert_eq!(project.json(&["run", "flow.yaml"])["status"], "failed");
    assert!(!project.path("announced").exists());
    project.write("flow.yaml", steps);
    let ran = project.run(&["run", "flow.yaml"]);
    assert_eq!((ran.status, project.path("announced").exists()), (0, true));
    for warning in [
        "warning: flow.yaml:1:23: step `release`",
        "`shell: [bash",
        "there is no step `nope`",
    ] {
        assert!(ran.stderr.contains(warning), "{}", ran.stderr);
    }
    let own = "shell: [sh, -c]\nsteps: [{id: a, pure: 'echo $0', shell: [bash, -c]}]\noutput: '{{ steps.a }}'";
    assert_eq!(project.start(own)["output"], "bash");
}

#[test]
fn every_problem_is_shown_in_place_and_run_refuses_the_file() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        "steps:\n  - id: a\n    effect: touch ran\n    nxet: b\n    timeout: 5\n",
    );
    let ran = project.run(&["check", "flow.yaml"]);
    assert_eq!(ran.status, 1);
    let first = "flow.yaml:4:5: unknown key `nxet`; did you mean `next`?\n    4 |     nxet: b\n      |     ^\nflow.yaml:5:14: ";
    assert!(ran.stderr.starts_with(first), "{}", ran.stderr);
    mentions(
        &project.refused("INVALID_WORKFLOW", &["run", "flow.yaml"])["message"],
        "flow.yaml:5:14",
    );
    assert!(!project.path("ran").exists() && !project.path(".holdpoint").exists());
}

#[test]
fn files_saved_on_windows_run_as_clean_ones() {
    let project = Project::new();
    let windows = |text: &str| format!("\u{feff}\r\n{}\r\n\r\n", text.replace('\n', "\r\n"));
    project.write(
        "holdpoint.toml",
        windows("[roles]\n\n\"sécurité\" = ['Zoë']"),
    );
    let run = project.start(&windows(
        "steps:\n\n  - id: 計画\n    pure: |\n      echo one\n      echo two\n  - id: my-gate\n    gate: Approval
    with: {said: \"{{ steps['計画'] }}\"}\n    timeout: 2 Hours\n    policy: {roles: sécurité, quorum: ALL}",
    ));
    assert_eq!(
        (&run["gate"]["inputs"], &run["gate"]["outstanding"]),
        (&json!({"said": "one\ntwo"}), &json!(["sécurité"]))
    );
    assert_eq!(
        project
            .by("ZOË")
            .json(&["answer", text(&run["gate"]["gate_id"])])["status"],
        "completed"
    );
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let project = Project::new();
    project.write("flow.yaml", b"\xff\xfes\0t\0");
    mentions(
        &project.refused("IO_ERROR", &["check", "flow.yaml"])["hint"],
        "UTF-8",
    );
    project.write("flow.yaml", super::ONE_GATE);
    project.write("holdpoint.toml", "\n[role]\nops = ['ann']");
    mentions(
        &project.refused("INVALID_CONFIG", &["run", "flow.yaml"])["message"],
        "holdpoint.toml:2",
    );
}
