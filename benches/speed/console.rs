//! The console on a pseudo-terminal, beside a floor: `cargo bench -- console [RUNS|gates|artifacts|tokens]…`.

mod content;
mod floor;
mod lists;
pub mod pty;

use std::path::Path;
use std::time::Duration;

use crate::percentile;
use crate::support::Project;

/// A filled store's first gate falls due after a week.
const KEEP_FOR: Duration = Duration::from_secs(4 * 86_400);

pub fn run(args: &[String]) {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    match args[..] {
        ["floor", store] => return floor::run(Path::new(store)),
        ["fill", store, runs, gates] => {
            return holdpoint::fill(
                Path::new(store),
                runs.parse().unwrap(),
                gates.parse().unwrap(),
                |_| {},
            )
            .unwrap();
        }
        _ => {}
    }
    println!(
        "Times are the median / the 95th percentile, on a terminal of {} by {}.",
        pty::COLUMNS,
        pty::ROWS
    );
    for part in if args.is_empty() {
        vec!["100000", "1000000", "gates", "artifacts", "tokens"]
    } else {
        args
    } {
        match (part, part.parse()) {
            (_, Ok(runs)) => lists::run(runs),
            ("gates", _) => lists::gates_command(),
            ("artifacts", _) => content::artifacts(),
            ("tokens", _) => content::tokens(),
            _ => eprintln!("`{part}` is not a number of runs, gates, artifacts or tokens"),
        }
    }
}

/// A project that uses a filled store, and that store's folder. It is kept under `target/` for the next time.
fn filled(runs: usize, gates: usize) -> (Project, String) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("filled-{runs}-{gates}"));
    let (store, done) = (folder.join(".holdpoint"), folder.join("done"));
    if !done.metadata().is_ok_and(|about| {
        about
            .modified()
            .unwrap()
            .elapsed()
            .is_ok_and(|age| age < KEEP_FOR)
    }) {
        eprintln!("Filling {} …", store.display());
        let _ = std::fs::remove_dir_all(&folder);
        // In another process: the memory it leaves in this one would slow every start that is timed.
        let mut fill = std::process::Command::new(std::env::current_exe().unwrap());
        assert!(
            fill.args(["console", "fill"])
                .arg(&store)
                .args([runs, gates].map(|n| n.to_string()))
                .status()
                .unwrap()
                .success()
        );
        std::fs::write(done, "").unwrap();
    }
    let store = store.display().to_string();
    (Project::new().with_env("HOLDPOINT_STORE", &store), store)
}

fn heading(title: &str) {
    println!("\n| {title} | holdpoint | Floor | Target |\n|---|---|---|---|");
}

fn row(measure: &str, ours: &str, floor: &str, target: &str) {
    println!("| {measure} | {ours} | {floor} | {target} |");
}

fn spread(samples: &[Duration]) -> String {
    format!(
        "{:.2} / {:.2} ms",
        percentile(samples, 50),
        percentile(samples, 95)
    )
}

fn times_the_floor(measure: &str, ours: &[Duration], floor: &[Duration]) {
    let ratio = percentile(ours, 50) / percentile(floor, 50);
    row(
        measure,
        &format!("{}, {ratio:.1} times the floor", spread(ours)),
        &spread(floor),
        "3 times the floor",
    );
}
