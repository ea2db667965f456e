use serde_json::{Value, json};

use super::{KEY, TRIAGE, assert_failed, assert_never_stored, one_gate, with_profile, with_script};
use crate::support::{Project, gate_id, text};

const ANSWER: &str = r#"{"submit_answer": {"risk": "low"}}"#;

/// Three profiles that each answer with their own name.
fn with_three(agent_gates: &str) -> Project {
    let (project, mut settings) = (Project::new(), format!("[agent_gates]\n{agent_gates}\n"));
    for name in ["by_step", "by_name", "by_default"] {
        settings += &format!("[agents.{name}]\nprovider = 'replay'\nscript = '{name}.jsonl'\n");
        project.write(
            &format!("{name}.jsonl"),
            json!({"submit_answer": name}).to_string(),
        );
    }
    project.write(
        "holdpoint.toml",
        format!("\u{feff}{}", settings.replace('\n', "\r\n")),
    );
    project
}

#[track_caller]
fn assert_left_to_a_person(run: &Value) {
    assert_eq!(
        [&run["status"], &run["agent"], &run["attention"]],
        [&json!("waiting"), &json!(null), &json!(null)]
    );
}

#[test]
fn a_gate_is_matched_by_step_then_name_then_default() {
    let rules = [
        "'one/judge' = 'by_step'",
        "critic = 'by_name'",
        "default = 'by_default'",
        "'two/judge' = 'by_step'",
    ];
    let run = |from: usize| with_three(&rules[from..].join("\n")).start(&one_gate("agent: critic"));
    assert_eq!(
        [0, 1, 2].map(|from| run(from)["output"].take()),
        ["by_step", "by_name", "by_default"]
    );
    assert_left_to_a_person(&run(3));
}

#[test]
fn profiles_answer_only_agent_gates_that_are_theirs_to_answer() {
    let project = with_script(ANSWER);
    project.write(
        "holdpoint.toml",
        project.read("holdpoint.toml") + "[roles]\nops = ['bob']\n",
    );
    let approval = "name: a\nsteps: [{id: judge, gate: approval}]";
    for workflow in [
        approval,
        &approval.replace("approval", "input"),
        &one_gate("policy: {roles: [ops]}"),
    ] {
        let run = project.start(workflow);
        assert_left_to_a_person(&run);
        project.refused(
            "NOT_OFFERED",
            &["ask-again", gate_id(&run), "--profile", "bot"],
        );
    }
    project.write("flow.yaml", TRIAGE);
    let run = project.json(&["run", "flow.yaml", "--no-agents"]);
    assert_left_to_a_person(&run);
    assert_eq!(
        project.json(&["ask-again", gate_id(&run)])["output"]["risk"],
        "low"
    );
}

#[test]
fn a_faulty_profile_fails_the_agent_and_is_listed_with_the_same_cause() {
    let http = "provider = 'openai'\nmodel = 'm'";
    for (settings, cause) in [
        (
            "provider = 'gemini'",
            "`gemini` is not one of anthropic, openai",
        ),
        ("model = 'm'", "missing field `provider`"),
        (
            "provider = 'replay'\nscirpt = 'a'",
            "unknown field `scirpt`",
        ),
        ("provider = 'replay'", "needs a `script`"),
        ("provider = 'replay'\nscript = 'gone.jsonl'", "gone.jsonl"),
        (
            "provider = 'replay'\ntokens_per_second = 0",
            "`tokens_per_second` must be at least 1",
        ),
        ("provider = 'anthropic'", "no `model`"),
        (
            "provider = 'anthropic'\nmodel = 'm'",
            "$ANTHROPIC_API_KEY is not set",
        ),
        (
            &format!("{http}\nbase_url = 'localhost:1'"),
            "starts with http://",
        ),
        (
            &format!("{http}\nmax_iterations = 'many'"),
            "max_iterations",
        ),
        (
            &format!("{http}\ninput_price = 3"),
            "both `input_price` and `output_price`",
        ),
        (
            &format!("{http}\ninput_price = nan\noutput_price = 1"),
            "a number of dollars",
        ),
    ] {
        let project = with_profile(settings);
        assert_failed(&project.start(TRIAGE), cause);
        let listed = &project.json(&["agents"])[0];
        assert!(
            listed["ready"] == false && text(&listed["reason"]).contains(cause),
            "{listed}"
        );
    }
}

#[test]
fn a_key_written_into_the_project_file_is_not_repeated() {
    let secret = KEY.replace('-', "_");
    for setting in [
        "api_key = 'SECRET'",
        "api_key_env = 'SECRET'",
        "base_url = 'http://me:SECRET@127.0.0.1:1'",
    ] {
        let project = with_profile(&format!(
            "provider = 'openai'\nmodel = 'm'\n{}",
            setting.replace("SECRET", &secret)
        ));
        assert_failed(&project.start(TRIAGE), "`api_key_env`");
        assert_never_stored(&project, &secret);
        assert!(!project.run(&["agents"]).stdout.contains(&secret));
    }
}

#[test]
fn an_undefined_profile_or_a_broken_file_is_not_passed_over() {
    let project = with_script(ANSWER);
    let sound = project.read("holdpoint.toml");
    project.write(
        "holdpoint.toml",
        sound.replace("default = 'bot'", "default = 'bto'"),
    );
    assert_failed(
        &project.start(TRIAGE),
        "no profile `bto` in holdpoint.toml; did you mean `bot`?",
    );
    let listed = project.json(&["agents"]);
    assert_eq!([&listed[0]["ready"], &listed[1]["ready"]], [true, false]);

    project.write("holdpoint.toml", &sound);
    let run =
        project.start(&TRIAGE.replace("echo $PPID > driver.pid", "echo '[oops' >> holdpoint.toml"));
    assert_failed(&run, "holdpoint.toml:7");
    project.refused("INVALID_CONFIG", &["agents"]);
    project.refused("INVALID_CONFIG", &["ask-again", gate_id(&run)]);
    project.write("holdpoint.toml", &sound);
    assert_eq!(
        project.json(&["ask-again", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn init_adds_a_starter_once_and_keeps_what_is_there() {
    let project = Project::new();
    assert!(project.run(&["agents"]).stdout.contains("--init"));
    project.write("holdpoint.toml", "[roles]\nops = ['bob']");
    project.refused("NOT_ALLOWED", &["--read-only", "agents", "--init"]);
    let listed = project.json(&["agents", "--init"]);
    assert_eq!(
        [&listed[0]["gates"], &listed[0]["ready"]],
        [&json!(["default"]), &json!(false)]
    );
    let written = project.read("holdpoint.toml");
    assert!(written.starts_with("[roles]\nops = ['bob']\n"));
    project.refused("NOT_ALLOWED", &["agents", "--init"]);
    assert_eq!(project.read("holdpoint.toml"), written);
    assert!(
        project
            .run(&["agents"])
            .stdout
            .contains("$ANTHROPIC_API_KEY is not set")
    );
    assert_eq!(
        project.with_env("ANTHROPIC_API_KEY", KEY).json(&["agents"])[0]["ready"],
        true
    );
}
