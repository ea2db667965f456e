//! The Workflows and Agents views, and the map.

use serde_json::json;

use crate::support::{Project, Terminal, run_id};

const SHIP: &str = "
description: Ships a version
params: {type: object, required: [version], properties: {version: {type: string}}}
environment: {}
steps:
  - {id: plan, pure: echo planned}
  - {id: review, gate: agent, on_reject: plan}
  - {id: ship, effect: 'true'}";

#[test]
fn a_run_is_started_from_its_workflow_and_followed_on_its_map() {
    let project = Project::new();
    project.write("ship.yaml", SHIP);
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    terminal.shows("4 Workflows");
    terminal.press("4");
    for row in [
        "╭─▸○ plan",
        "│  ◇ review",
        "╰──┤ if rejected → plan",
        "╰ → ends completed",
    ] {
        terminal.shows(row);
    }
    terminal.press("+");
    terminal.shows("let profiles answer");
    terminal.press("1.4\r");
    for row in [
        "✓ plan",
        "planned",
        "● review",
        "○ ship",
        "1 of 3 steps done",
    ] {
        terminal.shows(row);
    }
    assert_eq!(
        project.json(&["runs"])[0]["params"],
        json!({"version": "1.4"})
    );

    terminal.press("4D");
    terminal.shows("no trigger can then start it");
    terminal.press("freeze\r");
    terminal.shows("Disabled by alice: \"freeze\"");
    terminal.press("+");
    terminal.shows("this workflow is disabled");
    project.refused(
        "NOT_ALLOWED",
        &["run", "ship.yaml", "--params", r#"{"version": "2"}"#],
    );
}

#[test]
fn a_long_map_opens_where_the_run_is() {
    let project = Project::new();
    let step = |n| {
        if n == 150 {
            "{id: wait, gate: approval}".into()
        } else {
            format!("{{id: s{n}, pure: 'true', on_failure: s1}}")
        }
    };
    let steps: Vec<String> = (1..=200).map(step).collect();
    project.start(&format!("steps: [{}]", steps.join(", ")));
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    terminal.shows("a approve");
    terminal.press("m");
    for row in ["✓ s149", "● wait", "○ s151", "149 of 200 steps done"] {
        terminal.shows(row);
    }
}

#[test]
fn a_failure_stays_in_attention_until_it_is_dismissed() {
    let project = Project::new();
    let run = project.start("steps: [{id: a, pure: 'echo no route >&2; exit 1'}]");
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    terminal.shows("Attention 1");
    terminal.press("3");
    terminal.shows("│ no route");
    terminal.shows("C continue from here  R re-run");
    terminal.press("Xknown\r");
    terminal.until(|screen| !screen.contents().contains("Attention 1"));
    assert_eq!(
        project.json(&["show", run_id(&run)])["undismissed"],
        json!(null)
    );
}

#[test]
fn editing_a_profile_keeps_the_comments_and_takes_no_key() {
    let project = Project::new();
    let before = "# Ours.\n[agents.triage] # cheap\nprovider = 'openai'\nmodel = \"small\" # for now\nmax_retries = 5\n";
    project.write("holdpoint.toml", before);
    let mut terminal = Terminal::open(&project, &[], 100, 40);
    terminal.press("5");
    terminal.shows("OPENAI_API_KEY");
    terminal.press("E");
    terminal.shows("keeps its comments");
    terminal.press("\ter\t\tsk-abc\r");
    terminal.shows("and never the key");
    assert_eq!(project.read("holdpoint.toml"), before);
    terminal.press("\x7f\x7f\x7f\x7f\x7f\x7fMY_KEY\r");
    terminal.shows("Saved the profile triage");
    let after = before.replace("small", "smaller") + "api_key_env = \"MY_KEY\"\n";
    assert_eq!(project.read("holdpoint.toml"), after);
}
