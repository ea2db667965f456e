//! Permission requests, beside `sh -c true`: answered by a rule, answered at the console, and waiting.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::console::pty::{Pty, busy};
use crate::percentile;
use crate::support::{Background, Project, eventually};

const SAMPLES: usize = 300;
const WAITING: usize = 50;
const IDLE: Duration = Duration::from_secs(30);

pub fn run() {
    let project = Project::new();
    project.json(&["rules", "add", "--allow", "cargo test", "--folder", "."]);
    println!("| Measure | Median / 95th percentile | Target |\n|---|---|---|");
    by_rule(&project, "with no console open");
    let mut console = Pty::open(&project.command(&[]));
    console.until(|screen| screen.contains("Nothing is waiting"));
    by_rule(&project, "with a console open");
    by_person(&project, &mut console);
    drop(console);
    waiting(&project);
}

fn row(measure: &str, samples: &[Duration], target: &str) {
    let [median, high] = [50, 95].map(|percent| percentile(samples, percent));
    println!("| {measure} | {median:.1} / {high:.1} ms | {target} |");
}

fn assert_allowed(hook: Background) {
    assert!(hook.finish().stdout.contains("allow"));
}

fn by_rule(project: &Project, when: &str) {
    let event = project.shell_request("cargo test --lib");
    let (mut floor, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        let began = Instant::now();
        Command::new("/bin/sh")
            .args(["-c", "true"])
            .output()
            .unwrap();
        floor.push(began.elapsed());
        let began = Instant::now();
        assert_allowed(project.hook(&["codex"], &event));
        ours.push(began.elapsed());
    }
    row("`sh -c true`", &floor, "");
    row(
        &format!("A request answered by a rule, {when}"),
        &ours,
        "15 ms more",
    );
}

fn by_person(project: &Project, console: &mut Pty) {
    let (mut to_screen, mut to_exit) = (Vec::new(), Vec::new());
    for number in 0..SAMPLES {
        console.settle(25);
        let command = format!("make target-{number}");
        let began = Instant::now();
        let hook = project.hook(&["codex"], project.shell_request(&command));
        let shown = console.until(|screen| screen.contains(&format!("$ {command}")));
        to_screen.push(shown - began);
        console.time("a", |screen| screen.contains("enter approve"));
        let pressed = console.press("\r");
        assert_allowed(hook);
        to_exit.push(pressed.elapsed());
    }
    row(
        "Request to screen, with its command highlighted",
        &to_screen,
        "50 ms at the 95th",
    );
    row("Key to hook exit", &to_exit, "50 ms at the 95th");
}

fn waiting(project: &Project) {
    project.write("transcript.jsonl", "{}\n");
    let hooks: Vec<_> = (0..WAITING)
        .map(|_| project.hook(&["claude"], project.shell_request("make")))
        .collect();
    eventually("all to wait", || {
        (project.json(&["gates"]).as_array()?.len() == WAITING).then_some(())
    });
    // Their idle threads end after 10 seconds, and would take their times with them.
    std::thread::sleep(Duration::from_secs(12));
    let used = || -> Duration {
        hooks
            .iter()
            .map(|hook| busy(hook.0.as_ref().unwrap().id()))
            .sum()
    };
    let before = used();
    std::thread::sleep(IDLE);
    let percent = 100.0 * (used() - before).as_secs_f64() / IDLE.as_secs_f64();
    println!("| {WAITING} waiting hooks | {percent:.2}% of a core | 1% |");
}
