//! holdpoint's worker against a plain Python one: `cargo bench --features temporal-sdk -- workers [WAITING]`.

#[path = "../../tests/suite/temporal/workers/rig.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod rig;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::rig::{Team, held};
use crate::support::{Background, eventually, gate_id, run_id, text};
use crate::temporal::server::{encode, waiting};
use crate::{peak_mib, percentile};

const STEPS: usize = 100;
const ROUNDS: usize = 5;
const SEED_BATCH: usize = 20;

pub fn run(args: &[String]) {
    let runs: usize = args
        .first()
        .map_or(1_000, |count| count.parse().expect("the number of runs"));
    let team = Team::new();
    let (ours, theirs) = (team.worker(1), team.server.python("steps.py", &[]));
    let start_plain = |id: &str, count: usize, waits: bool| {
        team.server.begin_on(
            "plain",
            id,
            "Steps",
            json!([encode(&json!(count)), encode(&json!(waits))]),
        )
    };

    team.write(
        "waits.yaml",
        "steps: [{id: plan, pure: echo 1}, {id: review, gate: approval}]",
    );
    for n in 1..=runs {
        team.me.json(&["--detach", "run", "waits.yaml"]);
        start_plain(&format!("waits-{n}"), 1, true);
        if n % SEED_BATCH == 0 || n == runs {
            eventually("the runs to wait", || {
                waiting(&team.server.0).filter(|count| *count == n)
            });
            eventually("the plain runs to wait", || {
                (info(&team, &format!("waits-{n}"))["historyLength"] == "10").then_some(())
            });
        }
    }
    let peak = |worker: &Background| peak_mib(worker.0.as_ref().unwrap().id());
    let (our_peak, their_peak) = (peak(&ours), peak(&theirs));
    println!(
        "{runs} runs waiting on each: holdpoint {our_peak:.0} MiB, Python {their_peak:.0} MiB, ratio {:.2} (target 0.5)",
        our_peak / their_peak
    );

    for class in ["pure", "effect"] {
        let steps = (0..STEPS).map(|n| json!({"id": format!("s{n}"), class: "echo 1"}));
        team.write(
            &format!("{class}.yaml"),
            json!({"steps": Value::from_iter(steps)}).to_string(),
        );
    }
    let mut samples = [const { Vec::new() }; 3];
    let mut last = String::new();
    let before = [&ours, &theirs].map(cpu_millis);
    for round in 0..ROUNDS {
        let plain = format!("steps-{round}");
        start_plain(&plain, STEPS, false);
        samples[0].push(time_of_a_step(&team, &plain));
        for (file, samples) in ["pure.yaml", "effect.yaml"].iter().zip(&mut samples[1..]) {
            last = run_id(&team.me.json(&["--detach", "run", file])).into();
            samples.push(time_of_a_step(&team, &last));
        }
    }
    for (name, samples) in ["Python activity", "holdpoint pure step", "holdpoint effect"]
        .iter()
        .zip(&samples)
    {
        report(name, samples);
    }
    let each = |worker, before: f64, steps: usize| (cpu_millis(worker) - before) / steps as f64;
    let [our_cpu, their_cpu] = [
        each(&ours, before[0], 2 * ROUNDS * STEPS),
        each(&theirs, before[1], ROUNDS * STEPS),
    ];
    println!(
        "CPU for each step, with its processes: holdpoint {our_cpu:.1} ms, Python {their_cpu:.1} ms"
    );
    let stored: u64 = team
        .shared()
        .join(&last)
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    let history: u64 = text(&info(&team, &last)["historySizeBytes"])
        .parse()
        .unwrap();
    println!(
        "each effect adds {} KiB to the shared store, and {} KiB to the history",
        (stored / STEPS as u64) >> 10,
        (history / STEPS as u64) >> 10
    );

    let timed = |words: &[&str]| {
        let began = Instant::now();
        let printed = team.me.json(words);
        (began.elapsed(), printed)
    };
    let (listings, gates): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| timed(&["gates"])).unzip();
    report("holdpoint gates --json", &listings);
    let approve = |gate| timed(&["--detach", "approve", gate_id(gate)]).0;
    report(
        "holdpoint approve",
        &Vec::from_iter(gates[0].as_array().unwrap().iter().take(21).map(approve)),
    );

    team.write(
        "hangs.yaml",
        "steps: [{id: pay, effect: 'echo begun >&2; sleep 600'}]",
    );
    let id = run_id(&team.me.json(&["--detach", "run", "hangs.yaml"])).to_owned();
    eventually("its step", || {
        team.me
            .run(&["logs", &id])
            .stdout
            .contains("begun")
            .then_some(())
    });
    let _survivor = team.worker(2);
    drop(ours);
    let killed = Instant::now();
    held(&team.me, &id, "ambiguous");
    println!(
        "an effect is ambiguous {:.1?} after its worker is killed (target 30 s)",
        killed.elapsed()
    );
}

/// Of the worker, and of the processes that it has waited for.
fn cpu_millis(worker: &Background) -> f64 {
    let stat =
        std::fs::read_to_string(format!("/proc/{}/stat", worker.0.as_ref().unwrap().id())).unwrap();
    let ticks = stat
        .split(' ')
        .skip(13)
        .take(4)
        .map(|ticks| ticks.parse::<f64>().unwrap());
    ticks.sum::<f64>() * 10.0
}

fn info(team: &Team, workflow: &str) -> Value {
    team.get(&format!("workflows/{workflow}"))["workflowExecutionInfo"].take()
}

/// From the workflow's start to its end, by the server's clock.
fn time_of_a_step(team: &Team, workflow: &str) -> Duration {
    let only_close =
        "waitNewEvent=true&historyEventFilterType=HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT";
    let info = eventually("the run to end", || {
        team.get(&format!("workflows/{workflow}/history?{only_close}"));
        Some(info(team, workflow))
            .filter(|info| info["status"] == "WORKFLOW_EXECUTION_STATUS_COMPLETED")
    });
    let [start, end] = ["startTime", "closeTime"]
        .map(|name| text(&info[name]).parse::<jiff::Timestamp>().unwrap());
    end.duration_since(start).unsigned_abs() / STEPS as u32
}

fn report(name: &str, samples: &[Duration]) {
    let [fastest, median, slowest] = [0, 50, 100].map(|percent| percentile(samples, percent));
    println!("{name:24} median {median:7.1} ms ({fastest:.1} to {slowest:.1})");
}
