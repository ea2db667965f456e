//! `memory`: what large values cost, at a usual size and at ten times it. It needs GNU time.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::peak_mib;
use crate::server::serve;
use crate::support::net::{CLIENT, RUNTIME};
use crate::support::{Project, Terminal, eventually, gate_id, run_id, text};

/// About 1 MB, as 20,000 small objects.
fn rows() -> String {
    let row = |n| json!({"id": n, "name": format!("row number {n}"), "ok": true});
    json!((0..20_000).map(row).collect::<Vec<_>>()).to_string()
}

pub fn run() {
    for scale in [1, 10] {
        many_gates(40 * scale);
        many_steps(50 * scale);
    }
    for megabytes in [0.0, 0.26, 2.6] {
        waiting_run((megabytes * 1e6) as usize);
    }
}

fn project_with_rows(workflow: &str) -> Project {
    let project = Project::new();
    project.write("rows.json", rows());
    project.write("flow.yaml", workflow);
    project
}

fn many_gates(count: usize) {
    let project = project_with_rows(
        "steps:
  - {id: a, pure: cat rows.json}
  - {id: g, gate: approval, with: {rows: '{{ steps.a }}'}}",
    );
    for _ in 0..count {
        assert_eq!(project.run(&["run", "flow.yaml"]).status, 4);
    }
    println!("{count} gates of 1 MB");
    four_at_once(&project, "/gates?limit=1000");
    four_at_once(&project, "/runs");
}

fn many_steps(count: usize) {
    let steps = (0..count).map(|n| format!("  - {{id: s{n}, pure: cat rows.json}}\n"));
    let steps: String = steps.collect();
    let project = project_with_rows(&format!("steps:\n{steps}  - {{id: g, gate: approval}}"));
    let run = project.json(&["run", "flow.yaml"]);
    println!("one run of {count} steps that each print 1 MB");
    four_at_once(&project, &format!("/runs/{}/trace", run_id(&run)));

    let console = Terminal::open(&project, &[], 200, 50);
    console.shows("row number");
    let peak = peak_mib(console.child.process_id().unwrap());
    println!("  the console, showing its timeline: {peak:.0} MiB");
    drop(console);
    println!(
        "  approve: {:.0} MiB",
        peak_of(&project, &["approve", gate_id(&run)])
    );
}

fn four_at_once(project: &Project, path: &str) {
    let token = text(&project.json(&["token", "add", "dana"])["token"]).to_owned();
    let (server, url) = serve(project);
    let fetch = async || {
        let request = CLIENT.get(format!("{url}{path}")).bearer_auth(&token);
        let mut reply = request.send().await.unwrap().error_for_status().unwrap();
        let mut bytes = 0;
        while let Some(piece) = reply.chunk().await.unwrap() {
            bytes += piece.len();
        }
        bytes
    };
    let began = Instant::now();
    let (bytes, ..) = RUNTIME.block_on(async { tokio::join!(fetch(), fetch(), fetch(), fetch()) });
    println!(
        "  GET {path}, four at once, {} MB each: {:.0} MiB in {:.1?}",
        bytes / 1_000_000,
        peak_mib(server.0.as_ref().unwrap().id()),
        began.elapsed()
    );
}

/// The peak memory of a command, in MiB.
fn peak_of(project: &Project, args: &[&str]) -> f64 {
    let plain = project.command(args);
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["-f", "%M"]).arg(plain.get_program()).args(args);
    let ran = timed
        .current_dir(project.dir())
        .stdout(Stdio::null())
        .output()
        .unwrap();
    assert!(ran.status.success());
    String::from_utf8_lossy(&ran.stderr)
        .trim()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

/// The share of a core that `holdpoint run` takes while its step logs 20 lines a second.
fn waiting_run(params_bytes: usize) {
    const SPAN: Duration = Duration::from_secs(10);
    let project = Project::new();
    project.write(
        "params.json",
        json!({"numbers": vec![7; params_bytes / 2]}).to_string(),
    );
    project.write(
        "flow.yaml",
        "steps: [{id: a, pure: 'touch began; while [ -e flow.yaml ]; do echo x >&2; sleep 0.05; done'}]",
    );
    let waiting = project.spawn(&["run", "flow.yaml", "--params", "@params.json"]);
    eventually("the step", || project.path("began").exists().then_some(()));
    let pid = waiting.0.as_ref().unwrap().id();
    let before = cpu_time(pid);
    std::thread::sleep(SPAN);
    let share = (cpu_time(pid) - before).div_duration_f64(SPAN);
    let kilobytes = params_bytes / 1_000;
    println!(
        "a waiting `run` with {kilobytes} KB of params: {:.2}% of a core",
        share * 100.0
    );
}

/// In user and system mode together.
fn cpu_time(pid: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    let ticks: u64 = fields
        .skip(11)
        .take(2)
        .map(|field| field.parse::<u64>().unwrap())
        .sum();
    // Linux reports these in hundredths of a second.
    Duration::from_millis(ticks * 10)
}
