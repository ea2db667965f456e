//! The stated limits, from both sides.

use serde_json::json;

use super::mentions;
use crate::support::{Project, gate_id, run_id};

const MIB: usize = 1 << 20;

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_value_may_be_4_mib_and_64_deep_and_no_more() {
    let project = Project::new();
    project.write("fits.json", json!("x".repeat(4 * MIB - 2)).to_string());
    project.write("big.json", json!("x".repeat(4 * MIB - 1)).to_string());
    let run = project.start("steps: [{id: g, gate: input, next: g}]");
    for value in ["@big.json", &nested(65), &nested(50_000)] {
        project.refused("TOO_LARGE", &["run", "flow.yaml", "--params", value]);
        project.refused("TOO_LARGE", &["answer", gate_id(&run), "--value", value]);
    }
    project.refused(
        "TOO_LARGE",
        &[
            "reject",
            gate_id(&run),
            "--comment",
            &"x".repeat((64 << 10) + 1),
        ],
    );
    let run = project.json(&["answer", gate_id(&run), "--value", &nested(64)]);
    assert_eq!(
        project.json(&["answer", gate_id(&run), "--value", "@fits.json"])["status"],
        "waiting"
    );
}

#[test]
fn a_step_that_makes_too_much_fails_its_run() {
    let project = Project::new();
    project.write("deep.json", nested(65));
    for step in [
        "pure: 'yes'",
        "pure: cat deep.json",
        "pure: head -c 4000000 /dev/zero",
        "pure: 'true', env: {A: \"{{ 'x' * 3000000 }}\", B: \"{{ 'x' * 3000000 }}\"}",
        "pure: 'true', with: \"{% for n in range(9999) %}{{ 'x' * 9999 }}{% endfor %}\"",
        "gate: approval, with: [\"{{ 'x' * 3000000 }}\", \"{{ 'x' * 3000000 }}\"]",
    ] {
        mentions(
            &project.start(&format!("steps: [{{id: a, {step}}}]"))["error"],
            "TOO_LARGE",
        );
    }
}

#[test]
fn only_the_end_of_a_long_log_is_kept() {
    let project = Project::new();
    let run = project.start("steps: [{id: a, pure: 'yes | head -c 12000000 >&2; echo last >&2'}]");
    let log = project
        .run(&["artifact", &format!("log-{}-1", run_id(&run))])
        .stdout;
    assert!(
        (2 * MIB..7 * MIB).contains(&log.len()) && log.ends_with("y\nlast\n"),
        "{}",
        log.len()
    );
}

#[test]
fn an_artifact_or_pin_past_256_mib_is_refused() {
    let project = Project::new();
    std::fs::File::create(project.path("huge"))
        .unwrap()
        .set_len(256 * MIB as u64 + 1)
        .unwrap();
    mentions(
        &project.start("steps: [{id: g, gate: approval, artifacts: huge}]")["error"],
        "TOO_LARGE",
    );
    project.refused("TOO_LARGE", &["ask", "This?", "--artifact", "huge"]);
    project.write("flow.yaml", "pins: huge\nsteps: [{id: g, gate: approval}]");
    project.refused("TOO_LARGE", &["run", "flow.yaml"]);
    assert_eq!(project.stored("artifacts"), [""; 0]);
}

#[test]
fn a_run_ends_at_100_000_steps() {
    let project = Project::new();
    let run = project
        .start("steps: [{id: g, gate: approval}, {id: spin, pure: echo >> log, next: spin}]");
    project
        .database()
        .execute(
            "UPDATE runs SET state = json_set(state, '$.steps_taken', 99996)",
            [],
        )
        .unwrap();
    mentions(
        &project.json(&["answer", gate_id(&run)])["error"],
        "TOO_LARGE",
    );
    assert_eq!(project.read("log"), "\n\n\n");
}

#[test]
fn a_workflow_file_that_is_too_large_or_expands_without_end_is_refused() {
    let project = Project::new();
    project.write("flow.yaml", "#".repeat(4 * MIB + 1));
    project.refused("TOO_LARGE", &["check", "flow.yaml"]);
    let aliases = (1..30).map(|n| format!("  - &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1));
    for output in [
        format!("\n  - &a0 x\n{}", aliases.collect::<String>()),
        nested(50_000),
    ] {
        project.write(
            "flow.yaml",
            format!("steps: [{{id: g, gate: approval}}]\noutput: {output}"),
        );
        project.refused("INVALID_WORKFLOW", &["check", "flow.yaml"]);
    }
}

#[test]
fn a_file_that_would_exhaust_the_memory_or_the_stack_is_refused_in_place() {
    let project = Project::new();
    let long_key = format!(
        "output:\n  ? {}\n  : [{}]",
        "k".repeat(100_000),
        "1,".repeat(20_000)
    );
    let long_sum = format!("output: '{{{{ 1{} }}}}'", "+1".repeat(20_000));
    let links = (0..2_000).map(|n| format!("d{n}: {{$ref: '#/$defs/d{}'}},", n + 1));
    let long_chain = format!(
        "params: {{$defs: {{{} d2000: {{}}}}}}",
        links.collect::<String>()
    );
    for part in [long_key, long_sum, long_chain] {
        project.write(
            "flow.yaml",
            format!("steps: [{{id: g, gate: approval}}]\n{part}"),
        );
        for command in ["check", "run"] {
            let refusal = project.refused("TOO_LARGE", &[command, "flow.yaml"]);
            assert!(refusal["problems"][0]["line"].as_u64() > Some(1));
        }
    }
}

#[test]
fn an_output_that_is_too_large_fails_its_own_run_and_no_listing() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        "steps: [{id: t, gate: timer, for: 1h}]\noutput: '{{ [0] * params.n }}'",
    );
    let run = project.json(&["run", "flow.yaml", "--params", r#"{"n": 100000000}"#]);
    project.oversleep();
    assert_eq!(project.json(&["gates"]), json!([]));
    mentions(&project.stopped(run_id(&run))["error"], "TOO_LARGE");
}
