//! `holdpoint gates` against `swarmkit review list`: `cargo bench -- swarmkit [GATES]`. Needs GNU time.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::percentile;
use crate::support::net::{CLIENT, RealEngine, send};
use crate::support::{Project, eventually};

const ROUNDS: usize = 7;
const WORKFLOW: &str = "
name: release
steps:
  - id: review
    gate: approval
    title: 'Ship {{ params.version }}?'
    with: {version: '{{ params.version }}'}
    policy: {roles: [engineering, security], quorum: all, min_distinct_approvers: 2}
";

struct Contender {
    name: &'static str,
    command: Command,
    /// Its output has this at least once for each gate.
    mark: &'static str,
    times: Vec<Duration>,
}

pub fn run(args: &[String]) {
    let gates: usize = args
        .first()
        .map_or(1_000, |count| count.parse().expect("the number of gates"));
    let began = Instant::now();
    let engine = RealEngine::start("swarmkit", &[], |engine| {
        send(CLIENT.get(format!("{}/health", engine.url))).is_ok()
    });
    let local = std::thread::scope(|scope| {
        scope.spawn(|| seed_swarmkit(&engine.url, gates));
        seed_local(gates)
    });
    println!(
        "{gates} gates of two roles each, started and seeded in {:.0?}; {ROUNDS} rounds, taken in turn",
        began.elapsed()
    );

    let source = format!("swarmkit={},token_env=KEY", engine.url);
    let remote = Project::new()
        .with_flags(&["--source", &source])
        .with_env("KEY", "test-alice");
    let mut theirs = Command::new(engine.cache.join("venv/bin/swarmkit"));
    theirs
        .args(["review", "list", "."])
        .current_dir(engine.data.path().join("workspace"));
    let mut contenders = [
        ("swarmkit review list", theirs, "engineering"),
        (
            "holdpoint gates, on that server",
            remote.command(&["gates"]),
            " 0/2 ",
        ),
        (
            "holdpoint gates, on a local store",
            local.command(&["gates"]),
            " 0/2 ",
        ),
    ]
    .map(|(name, command, mark)| Contender {
        name,
        command,
        mark,
        times: Vec::new(),
    });

    // Measuring memory first also warms the caches.
    let peaks = contenders
        .each_ref()
        .map(|contender| peak_mib(&contender.command));
    for _ in 0..ROUNDS {
        for Contender {
            name,
            command,
            mark,
            times,
        } in &mut contenders
        {
            let began = Instant::now();
            let output = command.output().unwrap();
            times.push(began.elapsed());
            let listed = String::from_utf8_lossy(&output.stdout)
                .matches(*mark)
                .count();
            assert!(
                output.status.success() && listed >= gates,
                "{name} listed {listed}: {output:?}"
            );
        }
    }
    let baseline = percentile(&contenders[0].times, 50);
    for (Contender { name, times, .. }, peak) in contenders.iter().zip(peaks) {
        let (median, slowest) = (percentile(times, 50), percentile(times, 100));
        println!(
            "{name:34} median {median:7.1} ms, slowest {slowest:7.1} ms, {:6.1}x, peak {peak:5.1} MiB",
            baseline / median
        );
    }
    println!("targets: 10x and under 50 MiB on the server, 200x on a local store");
}

/// Real runs through the server, as fast as it takes them.
fn seed_swarmkit(url: &str, gates: usize) {
    for n in 0..gates {
        let start = || {
            CLIENT
                .post(format!("{url}/run/release"))
                .json(&json!({"input": format!("ship 1.{n}")}))
        };
        eventually("room for a job", || {
            (send(start().bearer_auth("test-alice")).unwrap().0 == 200).then_some(())
        });
    }
    eventually("every job to reach its gate", || {
        let (_, jobs) = send(CLIENT.get(format!("{url}/jobs")).bearer_auth("test-alice")).unwrap();
        jobs.as_array()?
            .iter()
            .all(|job| job["status"] == "deferred")
            .then_some(())
    });
}

fn seed_local(gates: usize) -> Project {
    let project = Project::new();
    project.write(
        "holdpoint.toml",
        "[roles]\nengineering = ['alice', 'bob']\nsecurity = ['bob', 'carol']\n",
    );
    project.write("flow.yaml", WORKFLOW);
    for n in 0..gates {
        project.json(&[
            "run",
            "flow.yaml",
            "--params",
            &json!({"version": format!("1.{n}")}).to_string(),
        ]);
    }
    project
}

/// Of a process that ends too soon to be looked at.
fn peak_mib(command: &Command) -> f64 {
    let mut timed = Command::new("time");
    timed
        .args(["-f", "%M"])
        .arg(command.get_program())
        .args(command.get_args());
    timed.current_dir(command.get_current_dir().unwrap());
    timed.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let stderr = String::from_utf8(timed.output().expect("GNU time").stderr).unwrap();
    stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0
}
