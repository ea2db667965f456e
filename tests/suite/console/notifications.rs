use serde_json::Value;

use super::{APPROVAL, with_a_gate};
use crate::support::{Project, Terminal, eventually, gate_id};

#[test]
fn the_command_hears_of_each_gate_once_however_many_consoles_are_open() {
    let project = Project::new();
    project.write_config(
        "config.toml",
        "[notify]\nbell = true\ndesktop = true\ncommand = 'cat >> heard'",
    );
    let consoles = [
        with_a_gate(&project),
        Terminal::open(&project, &[], 80, 24),
        Terminal::open(&project, &[], 80, 24),
    ];
    let mut expected = Vec::new();
    // Until every console has rung, since one that was still starting takes a gate for an old one.
    while expected.len() < 2
        || !consoles.iter().all(|console| {
            console
                .output()
                .contains("\x1b]9;Waiting for you: Ship it?")
        })
    {
        expected.push(gate_id(&project.start(APPROVAL)).to_owned());
        consoles
            .iter()
            .for_each(|console| console.shows(&format!("Inbox {}", expected.len() + 1)));
    }
    eventually("the last event", || {
        project
            .read("heard")
            .contains(expected.last().unwrap())
            .then_some(())
    });
    let heard: Vec<Value> = project
        .read("heard")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    for event in &heard {
        assert_eq!(
            (event["event"].as_str(), event["title"].as_str()),
            (Some("new_gate"), Some("Ship it?"))
        );
        assert_eq!(
            heard
                .iter()
                .filter(|other| other["gate_id"] == event["gate_id"])
                .count(),
            1
        );
        assert!(expected.iter().any(|id| event["gate_id"] == *id));
    }
    assert!(
        consoles[0]
            .output()
            .contains(&format!("({}) holdpoint", expected.len() + 1))
    );
}

#[test]
fn a_slow_or_failing_notifier_never_delays_a_gate() {
    let project = Project::new();
    project.write_config(
        "config.toml",
        "[notify]\ncommand = 'echo > began; until [ -e go ] || [ ! -e flow.yaml ]; do sleep 0.05; done; exit 9'",
    );
    let mut terminal = with_a_gate(&project);
    eventually("the notifier", || {
        (!project.start(APPROVAL).is_null() && project.path("began").exists()).then_some(())
    });
    terminal.press("a\r");
    eventually("the step", || {
        (project.read("log") == "shipped\n").then_some(())
    });
    project.write("go", "");
    terminal.shows("the notify command failed: exit status: 9");
}
