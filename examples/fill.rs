//! Makes a large store to measure with: `cargo run --release --example fill -- STORE RUNS GATES`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Makes a store with a year of invented history, and gates that can be decided.
#[derive(Parser)]
struct Args {
    /// A folder with no store in it yet
    store: PathBuf,
    runs: usize,
    /// How many of the runs wait at a gate
    gates: usize,
}

fn main() -> ExitCode {
    let Args { store, runs, gates } = Args::parse();
    match holdpoint::fill(&store, runs, gates, |done| {
        eprintln!("{done} of {runs} runs")
    }) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
