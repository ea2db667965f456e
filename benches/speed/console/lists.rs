//! Starting, moving, filtering and idling over a filled store.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::pty::Pty;
use super::{filled, floor, heading, row, spread, times_the_floor};
use crate::peak_mib;
use crate::support::{Project, run_id, text};

const GATES: usize = 10_000;
const IDLE: Duration = Duration::from_secs(20);
const BACKSPACE: &str = "\x7f";
const ESCAPE: &str = "\x1b";

/// Every filled title ends so, and nothing else on the screen does.
fn has_rows(screen: &str) -> bool {
    screen
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_digit() && pair[1] == b'?')
        .count()
        >= 20
}

/// Down past the edge of the screen, and back.
pub fn there_and_back() -> String {
    "j".repeat(60) + &"k".repeat(60)
}

pub fn run(runs: usize) {
    let (project, store) = filled(runs, GATES.min(runs));
    heading(&format!("{runs} runs, {} gates", GATES.min(runs)));
    let commands = [project.command(&[]), floor::command(&store)];
    let mut starts = [Vec::new(), Vec::new()];
    for _ in 0..21 {
        for (command, samples) in commands.iter().zip(&mut starts) {
            let mut pty = Pty::open(command);
            samples.push(pty.until(has_rows) - pty.started);
        }
    }
    times_the_floor("Start to first frame with rows", &starts[0], &starts[1]);

    let [ours, bare] = commands.each_ref().map(|command| {
        let mut pty = Pty::of_size(command, 140, 40);
        pty.until(has_rows);
        pty.settle(1_500);
        pty.time_each_to_the_end(&there_and_back())
    });
    times_the_floor("Key to its finished frame, at 140 by 40", &ours, &bare);

    let mut both = commands.each_ref().map(Pty::open);
    for pty in &mut both {
        pty.until(has_rows);
        pty.settle(1_500);
    }
    let [ours, bare] = both.each_mut().map(|pty| pty.time_each(&there_and_back()));
    times_the_floor("Key to paint, inbox", &ours, &bare);
    let [ours, floor] = both.each_mut().map(|pty| commits(&project, pty));
    row(
        "Commit to screen, from before its disk flush",
        &spread(&ours),
        &spread(&floor),
        "25 ms at the 95th",
    );
    let typed = filter_keys(&mut both[0]);
    row(
        "Filter keystroke, inbox",
        &spread(&typed),
        &spread(&bare),
        "16 ms",
    );
    let [ours, floor] = both
        .each_ref()
        .map(|pty| format!("{:.1} MiB", peak_mib(pty.pid())));
    row("Peak memory, inbox", &ours, &floor, "40 MiB");
    let [ours, floor] = idle(&mut both);
    row(
        &format!("Idle for {} s", IDLE.as_secs()),
        &ours,
        &floor,
        "0.5% of a core; no bytes unless something changed",
    );

    let [console, _] = &mut both;
    console.press("\r");
    times_the_floor(
        "Key to paint, the detail's tabs",
        &console.time_each(&"]".repeat(40)),
        &bare,
    );
    console.press(ESCAPE);
    times_the_floor(
        "Key to paint, changing view",
        &console.time_each(&"231".repeat(20)),
        &bare,
    );
    console.press("2");
    times_the_floor(
        "Key to paint, runs",
        &console.time_each(&there_and_back()),
        &bare,
    );
    let (ours, floor) = searches(console, &store);
    row(
        "Text search of all runs, for one of the oldest",
        &spread(&ours),
        &spread(&floor),
        "200 ms",
    );
    // The last matches no run and no index can tell, so it reads them all.
    for filter in [
        "ship checkout 3.1",
        "by:release",
        "返金",
        "status:failed refund",
        "mine kind:input",
        "!by:",
    ] {
        let samples = repeat(5, || {
            drop(project.json(&["runs", "--limit", "100", "--filter", filter]))
        });
        row(
            &format!("`runs --filter '{filter}'`, whole command"),
            &spread(&samples),
            "",
            "200 ms",
        );
    }
    row(
        "`tick`, whole command",
        &spread(&repeat(11, || drop(project.json(&["tick"])))),
        "",
        "",
    );
    for (filter, is_cold) in [("!by:", false), ("qz", false), ("!by:", true), ("qz", true)] {
        let cache = if is_cold { "cold" } else { "warm" };
        let measure =
            format!("Search for `{filter}`, {cache}, to its result or a note of progress");
        let samples = (0..7).map(|_| {
            if is_cold {
                drop_from_page_cache(&store);
            }
            slow_search(console, filter)
        });
        row(&measure, &spread(&Vec::from_iter(samples)), "", "200 ms");
    }
}

/// Opens gates that sort to the top. A gate's `opened_at` is read as its transaction begins, to the millisecond.
fn commits(project: &Project, pty: &mut Pty) -> Vec<Duration> {
    let (clock, instant) = (SystemTime::UNIX_EPOCH.elapsed().unwrap(), Instant::now());
    let samples = (0..40).map(|n| {
        let title = format!("Fresh {n} is here");
        project.write(
            "flow.yaml",
            format!("steps: [{{id: g, gate: approval, title: {title}, timeout: 10m}}]"),
        );
        pty.settle(50);
        let run = project.json(&["run", "flow.yaml", "--detach"]);
        let shown = clock + (pty.until(|screen| screen.contains(&title)) - instant);
        let gate = project.json(&["show", run_id(&run)])["gate"].take();
        project.json(&["cancel", run_id(&run)]);
        let opened: jiff::Timestamp = text(&gate["opened_at"]).parse().unwrap();
        shown - Duration::from_millis(opened.as_millisecond().cast_unsigned())
    });
    samples.collect()
}

fn filter_keys(console: &mut Pty) -> Vec<Duration> {
    console.press("/");
    let typed = ["ship checkout 3", "kind:input bill", "by:carol 12"]
        .map(|text| format!("{text}{}", BACKSPACE.repeat(text.len())));
    let samples = console.time_each(&typed.concat());
    console.press(ESCAPE);
    samples
}

fn idle(both: &mut [Pty; 2]) -> [String; 2] {
    // Long enough for spare threads to end, which would take their processor time out of the sum.
    std::thread::sleep(Duration::from_secs(12));
    both.iter_mut().for_each(|pty| pty.settle(100));
    let before = both.each_ref().map(|pty| (pty.busy(), pty.written));
    std::thread::sleep(IDLE);
    std::array::from_fn(|n| {
        let (pty, (busy, written)) = (&mut both[n], before[n]);
        let share = 100.0 * pty.busy().saturating_sub(busy).as_secs_f64() / IDLE.as_secs_f64();
        pty.settle(100);
        format!("{share:.2}% of a core; {} bytes", pty.written - written)
    })
}

/// From typing a ticket all at once to its run's title on the screen. The floor is the bare full-text query.
fn searches(console: &mut Pty, store: &str) -> (Vec<Duration>, Vec<Duration>) {
    let database = floor::database(Path::new(store));
    let samples = (0..15).map(|n| {
        let ticket = format!("ops-{}", 1_000_100 + 37 * n);
        let trigrams: Vec<_> = (3..=ticket.len())
            .map(|end| format!("\"{}\"", &ticket[end - 3..end]))
            .collect();
        let sql =
            "SELECT state ->> 'title' FROM run_words(?) CROSS JOIN runs ON seq = run_words.rowid
                   WHERE instr(runs.words, ?) ORDER BY run_words.rowid DESC";
        let began = Instant::now();
        let title: String = database
            .query_row(sql, [&trigrams.join(" AND "), &ticket], |row| row.get(0))
            .unwrap();
        let floor = began.elapsed();
        console.press("/");
        console.settle(200);
        let ours = console.time(&ticket, |screen| {
            screen.contains(&title) && !has_rows(screen)
        });
        console.press(ESCAPE);
        console.settle(200);
        (ours, floor)
    });
    samples.unzip()
}

/// The search is dropped as soon as it shows anything, so a next one would wait if it went on.
fn slow_search(console: &mut Pty, filter: &str) -> Duration {
    console.press("/");
    console.settle(100);
    let signs = ["Searching older runs", "Nothing matches", "1 of "];
    let took = console.time(filter, |screen| {
        screen.contains(&format!("Runs  /{filter}"))
            && signs.iter().any(|sign| screen.contains(sign))
    });
    console.time(ESCAPE, |screen| !screen.contains("Runs  /"));
    took
}

fn drop_from_page_cache(store: &str) {
    let file = format!("if={store}/store.sqlite");
    let dropped = std::process::Command::new("dd")
        .args([&file, "iflag=nocache", "count=0"])
        .output();
    assert!(dropped.unwrap().status.success());
}

fn repeat(times: usize, mut work: impl FnMut()) -> Vec<Duration> {
    let samples = (0..times).map(|_| {
        let began = Instant::now();
        work();
        began.elapsed()
    });
    samples.collect()
}

/// The floor is starting the program at all. `cargo bench -- swarmkit` times SwarmKit's own list.
pub fn gates_command() {
    let (project, _) = filled(10_000, 1_000);
    heading("1,000 gates");
    let time = |args: &[&str]| spread(&repeat(31, || assert_eq!(project.run(args).status, 0)));
    for args in [&["gates"][..], &["gates", "--json"]] {
        row(
            &format!("`{}`", args.join(" ")),
            &time(args),
            &time(&["--version"]),
            "200 times faster than SwarmKit's",
        );
    }
}
