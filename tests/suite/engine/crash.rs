//! Sends SIGKILL to real drivers, deciders and tickers at random moments, then checks the guarantees.
//! Between the kills it also removes lock files, stops drivers, locks the store and jumps the clock.
//!
//! `HOLDPOINT_CRASH_KILLS` and `HOLDPOINT_CRASH_SEED` set how many and which. Drivers are found through `/proc`.
#![cfg(target_os = "linux")]

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getsid, kill_process};
use serde_json::{Value, json};

use super::{column, items};
use crate::support::{Project, eventually, gate_id, run_id, text};

const WORKFLOW: &str = "
concurrency: one
environment: {secrets: {TOKEN: {file: recover.sh}}}
steps:
  - {id: plan, pure: sh step.sh plan}
  - {id: plain, effect: sh step.sh plain}
  - {id: review, gate: approval, artifacts: [step.sh], policy: {quorum: 2}}
  - {id: inner, call: inner.yaml}
  - {id: repeatable, effect: sh step.sh repeatable, repeatable: true}
  - {id: confirm, gate: approval}
  - {id: report, pure: sh step.sh report}";
/// `flaky` fails each of its tries in a first run, and none in a run that continues that one.
const INNER: &str = "
steps:
  - {id: checked, effect: sh step.sh checked, recover: sh recover.sh checked}
  - {id: flaky, pure: test $ATTEMPT = 2, env: {ATTEMPT: '{{ run.attempt }}'}, tries: {max: 2, wait: 10ms}}
  - {id: soak, gate: timer, for: 10ms}";

/// Leaves its mark on the world half-way through, and prints the mark as its output.
const STEP: &str = r#"sleep 0.005; echo $$ >> "${HOLDPOINT_RUN_DIR##*/}.$1"; sleep 0.005; echo $$"#;
const RECOVER: &str = r#"mark=$(cat "${HOLDPOINT_RUN_DIR##*/}.$1")
if [ -n "$mark" ]; then echo "{\"happened\": true, \"output\": $mark}"; else echo '{"happened": false}'; fi"#;

struct Trial {
    project: Project,
    dice: u64,
    /// How long a command takes on this machine just now, so that kills land all through one.
    pace: Duration,
    commands: usize,
    /// The label of each command that reported success.
    acknowledged: Vec<String>,
    killed_commands: usize,
    killed_drivers: usize,
    /// How often each of [`FAULTS`] has been drawn.
    faults: [usize; FAULTS.len()],
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    RemovedLocks,
    StoppedDriver,
    BusyStore,
    JumpingClock,
}

const FAULTS: [Fault; 4] = [
    Fault::RemovedLocks,
    Fault::StoppedDriver,
    Fault::BusyStore,
    Fault::JumpingClock,
];

#[test]
fn crashes_lose_nothing_and_repeat_nothing() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().expect(name));
    let (kills, seed) = (
        setting("HOLDPOINT_CRASH_KILLS", 40),
        setting("HOLDPOINT_CRASH_SEED", 1),
    );
    let mut trial = Trial::new(seed as u64);
    while trial.killed_commands + trial.killed_drivers < kills || trial.faults.contains(&0) {
        trial.round();
    }
    let project = &trial.project;
    eventually("every run to rest", || {
        items(&project.json(&["runs", "--status", "running"]))
            .is_empty()
            .then_some(())
    });
    for run in items(&project.json(&["runs", "--status", "waiting"])) {
        let is_ambiguous = run["attention"]["reason"] == "ambiguous";
        assert!(
            run["gate"]["status"] == "pending"
                || is_ambiguous
                || lost_five_drivers(run)
                || is_paused(run),
            "{run}"
        );
    }
    trial.finish();
    let (project, audit) = (&trial.project, trial.project.audit(&[]));
    let runs = project.json(&["runs"]);
    for label in &trial.acknowledged {
        let records = items(&audit).iter().map(|line| &line["comment"]).chain(
            items(&runs)
                .iter()
                .filter(|run| run["attempt"] == 1)
                .map(|run| &run["correlation_id"]),
        );
        assert_eq!(
            records.filter(|record| *record == label).count(),
            1,
            "{label} was acknowledged"
        );
    }
    for run in items(&runs).iter().filter(|run| run["attempt"] == 1) {
        check_steps(project, run);
    }
    check_turns(project);
    assert_eq!(
        project
            .database()
            .query_row("PRAGMA integrity_check", [], |row| row.get(0)),
        Ok("ok".to_owned())
    );
    println!(
        "seed {seed}: killed {} drivers and {} commands over {} runs; {} acknowledged changes kept, {} ambiguous effects resolved",
        trial.killed_drivers,
        trial.killed_commands,
        items(&runs).len(),
        trial.acknowledged.len(),
        column(&audit, "kind")
            .iter()
            .filter(|kind| **kind == "resolved")
            .count(),
    );
    println!("other faults: {FAULTS:?} {:?}", trial.faults);
}

fn is_paused(run: &Value) -> bool {
    run["queued_behind"].is_string() || run["next_try"].is_object()
}

/// The runs took their steps one run at a time, in the order in which they started.
fn check_turns(project: &Project) {
    let sql = "SELECT count(*) FROM (SELECT run, lag(run) OVER (ORDER BY seq) AS before FROM events
               WHERE kind LIKE 'step_%' OR kind = 'decision') WHERE run < before";
    assert_eq!(
        project.database().query_row(sql, [], |row| row.get(0)),
        Ok(0)
    );
}

/// The only way in which a run may get stuck here: they were all killed as they started.
fn lost_five_drivers(run: &Value) -> bool {
    let detail = run["attention"]["detail"].as_str();
    detail.is_some_and(|detail| detail.contains("died 5 times"))
}

/// Each step was committed once, by the last process that ran it, and only the safe ones ran twice.
fn check_steps(project: &Project, first: &Value) {
    let id = run_id(first);
    let traces = [id, text(&first["continued_by"])].map(|id| project.json(&["trace", id]));
    let trace = Value::from_iter(traces.iter().flat_map(items).cloned());
    for (step, may_repeat) in [
        ("plan", true),
        ("plain", false),
        ("checked", false),
        ("repeatable", true),
        ("report", true),
    ] {
        let marks: Vec<_> = project
            .read(&format!("{id}.{step}"))
            .lines()
            .map(str::to_owned)
            .collect();
        let results = items(&trace)
            .iter()
            .filter(|entry| text(&entry["step"]).trim_start_matches("inner/") == step)
            .filter_map(|entry| entry["data"].get("output"));
        assert_eq!(
            results.map(Value::to_string).collect::<Vec<_>>(),
            [marks.last().unwrap().as_str()],
            "{step}: {trace}"
        );
        assert!(may_repeat || marks.len() == 1, "{step} ran twice: {trace}");
    }
    let decided: Vec<_> = items(&trace)
        .iter()
        .filter(|entry| entry["kind"] == "decision")
        .map(|entry| &entry["step"])
        .collect();
    assert_eq!(
        json!(decided),
        json!(["review", "review", "inner/soak", "confirm"]),
        "{trace}"
    );
}

impl Trial {
    fn new(seed: u64) -> Self {
        let project = Project::new().with_flags(&["--detach"]);
        for (name, content) in [
            ("flow.yaml", WORKFLOW),
            ("inner.yaml", INNER),
            ("step.sh", STEP),
            ("recover.sh", RECOVER),
        ] {
            project.write(name, content);
        }
        let pace = Duration::from_millis(20);
        Self {
            project,
            dice: seed,
            pace,
            commands: 0,
            acknowledged: Vec::new(),
            killed_commands: 0,
            killed_drivers: 0,
            faults: [0; _],
        }
    }

    /// A number below `sides`.
    fn roll(&mut self, sides: usize) -> usize {
        self.dice = self
            .dice
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.dice >> 33) as usize % sides
    }

    fn pause(&mut self, paces: f64) {
        std::thread::sleep(self.pace.mul_f64(paces * self.roll(1_000) as f64 / 1e3));
    }

    /// Starts one command, and then tries to kill either it or a driver.
    fn round(&mut self) {
        let mut open = self.open_runs();
        let has_room = open.len() < 2;
        open.retain(|run| run["status"] != "running" && run["queued_behind"].is_null());
        let (args, label) = match open.as_slice() {
            _ if has_room => self.labelled(&["run", "flow.yaml", "--correlation-id"]),
            [] => (vec!["tick".into()], None),
            _ if self.roll(4) == 0 => (vec!["tick".into()], None),
            runs => {
                let run = &runs[self.roll(runs.len())];
                self.next_move(run)
            }
        };
        let began = Instant::now();
        let mut command = self
            .project
            .command(&args.iter().map(String::as_str).collect::<Vec<_>>())
            .spawn()
            .unwrap();
        let spared = self.roll(3) > 0;
        if !spared {
            self.pause(1.2);
            command.kill().unwrap();
        }
        let ended = command.wait_with_output().unwrap();
        match ended.status.signal() {
            Some(_) => self.killed_commands += 1,
            None => {
                assert!(
                    ended.status.success(),
                    "{args:?}: {}",
                    String::from_utf8_lossy(&ended.stderr)
                );
                self.acknowledged.extend(label);
            }
        }
        if spared {
            self.pace = (self.pace * 3 + began.elapsed()) / 4;
            self.pause(4.0);
            if self.roll(3) == 0 {
                let fault = self.roll(FAULTS.len());
                self.faults[fault] += usize::from(self.cause(FAULTS[fault]));
            } else {
                self.killed_drivers += usize::from(self.signal_a_driver(Signal::KILL).is_some());
            }
        }
    }

    /// The runs that have yet to end, or to be continued.
    fn open_runs(&self) -> Vec<Value> {
        let runs = self.project.json(&["--read-only", "runs", "--limit", "20"]);
        let is_open = |run: &&Value| run["status"] != "completed" && run["continued_by"].is_null();
        items(&runs).iter().filter(is_open).cloned().collect()
    }

    fn signal_a_driver(&mut self, signal: Signal) -> Option<Pid> {
        let drivers = self.drivers();
        let driver = *drivers.get(self.roll(drivers.len().max(1)))?;
        kill_process(driver, signal).ok().map(|()| driver)
    }

    /// Returns false if there was nothing to do it to.
    fn cause(&mut self, fault: Fault) -> bool {
        let project = self.project.clone();
        if project.stored("locks").is_empty() {
            return false;
        }
        match fault {
            Fault::RemovedLocks => {
                project.shell("rm -f .holdpoint/locks/*");
                project.json(&["tick"]);
            }
            Fault::StoppedDriver => {
                let Some(driver) = self.signal_a_driver(Signal::STOP) else {
                    return false;
                };
                // A tick continues it, unless it had yet to claim its run.
                let tick = project.spawn(&["tick"]);
                self.pause(8.0);
                let _ = kill_process(driver, Signal::CONT);
                assert_eq!(tick.finish().status, 0);
            }
            Fault::BusyStore => {
                let database = project.database();
                database.execute_batch("BEGIN IMMEDIATE").unwrap();
                self.pause(8.0);
            }
            // The test cannot set the machine's clock, so it moves the due times the other way.
            Fault::JumpingClock => {
                let sql = "UPDATE gates SET due_at = unixepoch(?1) * 1000, state = json_set(state, '$.due.at', ?1)
                           WHERE pending AND state -> 'due' IS NOT NULL";
                for due in ["2200-01-01T00:00:00Z", "1990-01-01T00:00:00Z"] {
                    project.database().execute(sql, [due]).unwrap();
                    project.json(&["tick"]);
                }
            }
        }
        true
    }

    /// What an honest person would do for a waiting run.
    fn next_move(&mut self, run: &Value) -> (Vec<String>, Option<String>) {
        let id = run_id(run);
        if let Some(step) = run["attention"]["effect"]["step"].as_str() {
            let first = run["parent_job_id"].as_str().unwrap_or(id);
            let step = step.trim_start_matches("inner/");
            return match self.project.read(&format!("{first}.{step}")).trim() {
                "" => self.labelled(&["resolve", id, "--not-happened", "--comment"]),
                mark => {
                    self.labelled(&["resolve", id, "--happened", "--output", mark, "--comment"])
                }
            };
        }
        if lost_five_drivers(run) {
            return self.labelled(&["retry", id, "--comment"]);
        }
        if run["status"] == "failed" {
            return (
                ["rerun", id, "--from-failure"].map(String::from).into(),
                None,
            );
        }
        if run["gate"]["kind"] == "timer" || is_paused(run) {
            return (vec!["tick".into()], None);
        }
        let name = format!("person{}", self.commands);
        self.labelled(&["approve", gate_id(run), "--as", &name, "--comment"])
    }

    fn labelled(&mut self, args: &[&str]) -> (Vec<String>, Option<String>) {
        self.commands += 1;
        let label = format!("command {}", self.commands);
        (
            args.iter()
                .map(|arg| (*arg).to_owned())
                .chain([label.clone()])
                .collect(),
            Some(label),
        )
    }

    /// The live drivers of this trial's own store.
    fn drivers(&self) -> Vec<Pid> {
        let store = self
            .project
            .dir()
            .canonicalize()
            .unwrap()
            .join(".holdpoint");
        let arguments = format!("\0--store\0{}\0drive\0", store.display());
        let ours = |pid: &i32| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|line| line.contains(&arguments))
        };
        let pids = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        // A driver leads a session. Its children look just like it until they have started their own program.
        pids.filter(ours)
            .filter_map(Pid::from_raw)
            .filter(|pid| getsid(Some(*pid)) == Ok(*pid))
            .collect()
    }

    /// With no more kills, every run can be brought to its end.
    fn finish(&mut self) {
        eventually("every run to complete", || {
            self.project.json(&["tick"]);
            let unfinished = self.open_runs();
            for run in unfinished.iter().filter(|run| run["status"] != "running") {
                let (args, label) = self.next_move(run);
                self.project
                    .json(&args.iter().map(String::as_str).collect::<Vec<_>>());
                self.acknowledged.extend(label);
            }
            unfinished.is_empty().then_some(())
        });
    }
}
