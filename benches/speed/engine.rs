//! What the engine adds to each step, beside a shell loop of the same commands, and how a long queue
//! drains.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::{Project, gate_id, run_id};

const STEPS: usize = 10_100;
const QUEUED: usize = 1_000;
/// How many steps each figure is the mean of.
const WINDOW: usize = 100;

pub fn run() {
    steps();
    queue();
}

fn steps() {
    let project = Project::new();
    let step = |n| format!("- {{id: s{n}, pure: [/bin/true]}}\n");
    let steps: String = (0..STEPS).map(step).collect();
    let run = project.start(&format!("steps:\n{steps}"));
    assert_eq!(run["status"], "completed");

    let shell = shell_loop();
    let commit = durable_commit(&project);
    let target = 2.0 * commit + 2.0;
    println!(
        "a step in a shell loop: {shell:.2} ms; a durable commit: {commit:.2} ms; target overhead: {target:.2} ms"
    );
    let database = rusqlite::Connection::open(project.path(".holdpoint/store.sqlite")).unwrap();
    let started = |step: usize| -> f64 {
        let sql = "SELECT at * 1.0 FROM events WHERE kind = 'step_started' AND step = ?";
        database
            .query_row(sql, [format!("s{step}")], |row| row.get(0))
            .unwrap()
    };
    for (first, count) in [(10, WINDOW), (STEPS - WINDOW - 1, WINDOW), (0, STEPS - 1)] {
        let each = (started(first + count) - started(first)) / count as f64;
        println!(
            "{count} steps from step {first}: {each:.2} ms each, {:.2} ms of overhead",
            each - shell
        );
    }
}

/// Milliseconds for each command.
fn shell_loop() -> f64 {
    let began = Instant::now();
    let script = "i=0; while [ $i -lt 2000 ]; do /bin/true; i=$((i + 1)); done";
    assert!(
        Command::new("/bin/sh")
            .args(["-c", script])
            .status()
            .unwrap()
            .success()
    );
    millis(began.elapsed()) / 2_000.0
}

/// Milliseconds for one flushed commit of one row, on the store's disk.
fn durable_commit(project: &Project) -> f64 {
    let database = rusqlite::Connection::open(project.path("floor.sqlite")).unwrap();
    database
        .execute_batch("PRAGMA journal_mode = wal; PRAGMA synchronous = full; CREATE TABLE t (n)")
        .unwrap();
    let began = Instant::now();
    for _ in 0..1_000 {
        database.execute("INSERT INTO t VALUES (1)", []).unwrap();
    }
    millis(began.elapsed()) / 1_000.0
}

fn queue() {
    let project = Project::new();
    let first = project.start("concurrency: one\nsteps: [{id: hold, gate: approval}]");
    project.write(
        "flow.yaml",
        "concurrency: one\nsteps: [{id: work, effect: echo $HOLDPOINT_RUN_ID >> order}]",
    );
    let start = |_| run_id(&project.json(&["run", "flow.yaml"])).to_owned();
    let ids: Vec<_> = (0..QUEUED).map(start).collect();
    println!(
        "{QUEUED} queued runs have {} processes",
        processes_of(&project)
    );

    let began = Instant::now();
    project.json(&["approve", gate_id(&first)]);
    let mut most = 0;
    while project.read("order").lines().count() < QUEUED {
        most = most.max(processes_of(&project));
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(
        project.read("order").lines().eq(&ids),
        "they ran out of order"
    );
    println!(
        "they drained in order in {:.1?}, with at most {most} drivers and no clock",
        began.elapsed()
    );
}

fn processes_of(project: &Project) -> usize {
    let store = project.path(".holdpoint").display().to_string();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let commands = processes
        .filter_map(|process| std::fs::read_to_string(process.path().join("cmdline")).ok());
    commands.filter(|command| command.contains(&store)).count()
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
