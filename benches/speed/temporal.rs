//! `holdpoint gates` against `temporal workflow list`: `cargo bench -- temporal [GATES]`. Needs GNU time and curl.

#[path = "../../tests/suite/temporal/server.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
pub mod server;

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use self::server::RealTemporal;
use crate::percentile;
use crate::support::{Project, eventually};

const ROUNDS: usize = 11;
const SEED_BATCH: usize = 50;
const WAITING: &str = "ExecutionStatus='Running' AND HoldpointGates IS NOT NULL";

pub fn run(args: &[String]) {
    let gates: usize = args
        .first()
        .map_or(1_000, |count| count.parse().expect("the number of gates"));
    let began = Instant::now();
    let server = RealTemporal::start();
    seed(&server, gates);
    println!(
        "{gates} gates, started and seeded in {:.0?}; {ROUNDS} rounds, taken in turn",
        began.elapsed()
    );

    let project = Project::new().with_flags(&["--source", &format!("temporal={}", server.0.url)]);
    let theirs = |format: &str| {
        let mut list = Command::new(server.0.cache.join("cli/bin/temporal"));
        list.args([
            "workflow",
            "list",
            "--address",
            &server.grpc(),
            "--query",
            WAITING,
            "--output",
            format,
        ]);
        list.env("HOME", server.0.data.path());
        list
    };
    let mut contenders = vec![
        ("temporal workflow list", theirs("text")),
        ("holdpoint gates", project.command(&["gates"])),
        ("temporal workflow list -o json", theirs("json")),
        (
            "holdpoint gates --json",
            project.command(&["gates", "--json"]),
        ),
    ];
    let mut bare = Command::new("curl");
    let url = format!(
        "{}/api/v1/namespaces/default/workflows?noPayloadShorthand&pageSize={gates}",
        server.0.url
    );
    bare.args(["-sG", &url, "--data-urlencode", &format!("query={WAITING}")]);
    contenders.push(("the bare request", bare));
    let by_grpc =
        Project::new().with_flags(&["--source", &format!("temporal=grpc://{}", server.grpc())]);
    if cfg!(feature = "temporal-sdk") {
        contenders.push(("holdpoint gates, by gRPC", by_grpc.command(&["gates"])));
    }
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..=ROUNDS {
        contenders
            .iter()
            .zip(&mut samples)
            .for_each(|((_, command), samples)| samples.push(measure(command, gates)));
    }
    for ((name, _), samples) in contenders.iter().zip(&samples) {
        // The first round only warms the caches.
        let (times, peaks): (Vec<_>, Vec<f64>) = samples[1..].iter().copied().unzip();
        let [fastest, median, slowest] = [0, 50, 100].map(|percent| percentile(&times, percent));
        let peak = peaks.into_iter().fold(0.0, f64::max);
        println!(
            "{name:31} median {median:7.1} ms ({fastest:.0} to {slowest:.0}), peak {peak:5.1} MiB"
        );
    }
    println!("target: holdpoint twice as fast, and under 50 MiB");
}

/// Real runs at a 2-of-3 approval. The worker is stopped afterwards, since neither command needs it.
fn seed(server: &RealTemporal, gates: usize) {
    let _worker = server.worker();
    for n in 1..=gates {
        server.begin(
            &format!("release-{n}"),
            "Release",
            &[json!({"version": format!("1.{n}"), "author": "dee"})],
        );
        if n % SEED_BATCH == 0 || n == gates {
            eventually("the runs to reach their gates", || {
                server::waiting(&server.0).filter(|count| *count == n)
            });
        }
    }
}

/// The wall time and the peak memory in MiB of a command that must list every gate.
fn measure(command: &Command, gates: usize) -> (Duration, f64) {
    let mut timed = Command::new("time");
    timed
        .args(["-f", "%M"])
        .arg(command.get_program())
        .args(command.get_args());
    timed
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap());
    timed.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    timed.current_dir(command.get_current_dir().unwrap_or(&std::env::temp_dir()));
    let began = Instant::now();
    let output = timed.output().expect("GNU time");
    let elapsed = began.elapsed();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && stdout.matches("release-").count() >= gates,
        "{command:?}: {stderr}"
    );
    (
        elapsed,
        stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0,
    )
}
