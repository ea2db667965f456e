use rustix::process::{Pid, Signal, kill_process_group};

use super::{APPROVAL, assert_restored, with_a_gate};
use crate::support::{Project, Terminal, eventually, gate_id, run_id};

#[test]
fn a_run_started_elsewhere_appears_and_finishes_when_approved() {
    let project = Project::new();
    let mut terminal = Terminal::open(&project.by("bob"), &[], 80, 24);
    terminal.shows("holdpoint run release.yaml");
    assert!(!project.path(".holdpoint").exists());
    let run = project.start(APPROVAL);
    terminal.shows("looks small");
    terminal.press("a");
    terminal.shows("enter approve");
    terminal.press("fine\r");
    terminal.shows("Nothing is waiting.");
    terminal.press("2");
    terminal.shows("Completed");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), 0);
    assert_restored(&terminal);
    assert_eq!(project.read("log"), "shipped\n");
    let vote = &project.json(&["gate", gate_id(&run)])["resolutions"][0];
    assert_eq!(
        (vote["by"].as_str(), vote["comment"].as_str()),
        (Some("bob"), Some("fine"))
    );
}

#[test]
fn an_open_dialog_names_who_decided_first() {
    let project = Project::new();
    let mut terminal = with_a_gate(&project);
    let first = project.json(&["gates"])[0].clone();
    let second = project.start(APPROVAL);
    terminal.press("a");
    terminal.shows("enter approve");
    project.by("bob").json(&["reject", gate_id(&first)]);
    terminal.shows("already rejected by bob. Nothing was sent");
    terminal.press("\r\r\x03q");
    assert_eq!(terminal.exit_status(), 0);
    assert_eq!(
        project.json(&["show", run_id(&second)])["status"],
        "waiting"
    );
}

#[test]
fn the_console_keeps_the_clock_and_shows_a_live_log() {
    let project = Project::new();
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    terminal.shows("Nothing is waiting.");
    terminal.press("2\t]]]");
    project.start(
        "steps: [{id: nap, gate: timer, for: 1s}, {id: work, pure: 'echo half $((20+22)) >&2; until [ -e go ] || [ ! -e flow.yaml ]; do sleep 0.05; done'}]",
    );
    terminal.shows("│ half 42");
    project.write("go", "");
    terminal.shows("■ completed");
}

#[test]
fn killing_the_console_does_not_disturb_a_run_that_it_resumed() {
    let project = Project::new();
    let run = project.start("steps: [{id: ok, gate: approval}, {id: ship, effect: 'echo > began; until [ -e go ] || [ ! -e flow.yaml ]; do sleep 0.05; done; echo done'}]");
    let mut terminal = Terminal::open(&project, &[], 80, 24);
    terminal.shows("a approve");
    terminal.press("a\r");
    eventually("the step to begin", || {
        project.path("began").exists().then_some(())
    });
    kill_process_group(
        Pid::from_raw(terminal.child.process_id().unwrap() as i32).unwrap(),
        Signal::KILL,
    )
    .unwrap();
    terminal.exit_status();
    drop(terminal);
    project.write("go", "");
    assert_eq!(
        project.run_when(run_id(&run), |run| run["status"] != "running")["status"],
        "completed"
    );
}

#[test]
fn a_source_that_never_answers_delays_nothing() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new();
    project.write_config(
        "config.toml",
        &format!(
            "[sources.slow]\nkind = 'wf'\nurl = 'http://{}'",
            silent.local_addr().unwrap()
        ),
    );
    let mut terminal = with_a_gate(&project);
    terminal.shows("slow connecting");
    terminal.press("a\r");
    terminal.shows("Approved");
    drop(silent);
    terminal.shows("slow down");
}

#[test]
fn the_demo_has_real_runs_in_every_state_and_leaves_nothing_behind() {
    let project = Project::new();
    std::fs::create_dir(project.path("tmp")).unwrap();
    let project = project
        .with_env("TMPDIR", project.path("tmp").to_str().unwrap())
        .with_env("HOLDPOINT_STORE", "mine");
    let mut terminal = Terminal::open(&project, &["demo"], 120, 40);
    for text in [
        "Ship 1.4.0?",
        "approved by bob",
        "Refund order 1042",
        "Canary soak",
        "Attention 3",
    ] {
        terminal.shows(text);
    }
    terminal.press("3");
    terminal.shows("+traffic=100");
    terminal.press("j");
    terminal.shows("waiting for the bank to reply");
    terminal.press("d\r");
    terminal.shows("Attention 2");
    // The count can change before the dialog has closed, and a dialog takes no view key.
    terminal.shows("The run is ");
    terminal.press("j");
    terminal.shows("the load balancer refused");
    terminal.press("C");
    terminal.shows("Nobody is asked again");
    terminal.press("\r");
    terminal.shows("inherited");
    terminal.shows("ends completed ✓");
    terminal.press("m4/incident\r");
    terminal.shows("monitoring");
    terminal.press("2/4411\r]]");
    terminal.shows("What the numbers say");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), 0);
    assert!(!project.path("mine").exists() && !project.path(".holdpoint").exists());
    assert_eq!(std::fs::read_dir(project.path("tmp")).unwrap().count(), 0);
}

#[test]
fn with_no_terminal_it_says_what_to_use() {
    let ran = Project::new().run(&[]);
    assert_eq!(ran.status, 2);
    assert!(
        ran.stderr.contains("holdpoint gates --json"),
        "{}",
        ran.stderr
    );
}
