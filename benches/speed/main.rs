//! Benchmarks of the real binary: `cargo bench -- NAME [ARG]…`.

mod airflow;
mod console;
mod engine;
mod hooks;
mod memory;
mod prune;
mod server;
#[allow(unused, reason = "shared with the tests, which use all of it")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod swarmkit;
mod temporal;
#[cfg(feature = "temporal-sdk")]
mod workers;

use std::time::Duration;

fn main() {
    let args: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    match args.split_first().map(|(name, rest)| (name.as_str(), rest)) {
        None => console::run(&[]),
        Some(("airflow", rest)) => airflow::run(rest),
        Some(("console", rest)) => console::run(rest),
        Some(("engine", _)) => engine::run(),
        Some(("hooks", _)) => hooks::run(),
        Some(("memory", _)) => memory::run(),
        Some(("prune", _)) => prune::run(),
        Some(("server", rest)) => server::run(rest),
        Some(("swarmkit", rest)) => swarmkit::run(rest),
        Some(("temporal", rest)) => temporal::run(rest),
        #[cfg(feature = "temporal-sdk")]
        Some(("workers", rest)) => workers::run(rest),
        Some((other, _)) => eprintln!(
            "no benchmark is called {other}; choose airflow, console, engine, hooks, memory, prune, server, swarmkit, temporal or (with the feature temporal-sdk) workers"
        ),
    }
}

/// In milliseconds.
fn percentile(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1].as_secs_f64() * 1e3
}

/// A live process's peak resident memory.
fn peak_mib(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}
