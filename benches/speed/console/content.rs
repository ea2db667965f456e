//! Huge artifacts, and transcripts as they stream.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::response::sse::{Event, Sse};
use serde_json::json;
use tokio::sync::mpsc;

use super::lists::there_and_back;
use super::pty::Pty;
use super::{filled, floor, heading, row, spread, times_the_floor};
use crate::peak_mib;
use crate::support::net::Fake;
use crate::support::{PATIENCE, Project, run_id};

const FIRST_WORDS: &str = "Here it begins";

fn floor_keys() -> Vec<Duration> {
    let mut bare = Pty::open(&floor::command(&filled(10_000, 1_000).1));
    bare.until(|screen| screen.contains('?'));
    bare.time_each(&there_and_back())
}

/// The console, inside the detail of the project's only gate.
fn at_gate(project: &Project) -> Pty {
    let mut console = Pty::open(&project.command(&[]));
    console.until(|screen| screen.contains("Overview"));
    console.press("\r");
    console.settle(200);
    console
}

pub fn artifacts() {
    heading("Artifacts");
    let bare = floor_keys();
    let lines = (0..).map(|n| {
        format!(
            "{{\"line\": {n}, \"level\": \"info\", \"text\": \"served in {} ms\"}}\n",
            n % 97
        )
    });
    let long = (0..).map(|n| format!("{{\"n\": {n}}}, "));
    for (what, pieces, bytes) in [
        (
            "100 MiB",
            Box::new(lines) as Box<dyn Iterator<Item = _>>,
            100 << 20,
        ),
        ("a 5 MB line", Box::new(long), 5_000_000),
    ] {
        let mut content = format!("\"{FIRST_WORDS}\" ");
        for piece in pieces {
            if content.len() >= bytes {
                break;
            }
            content.push_str(&piece);
        }
        let project = Project::new();
        project.write("big.json", content);
        project.start("steps: [{id: g, gate: approval, artifacts: [big.json]}]");
        // From the start, since a wide console checks and reads the artifact before any key asks for it.
        let open = |_| {
            let mut console = Pty::open(&project.command(&[]));
            console.until(|screen| screen.contains(FIRST_WORDS)) - console.started
        };
        let opens: Vec<_> = (0..7).map(open).collect();
        row(
            &format!("Start to first paint of {what}"),
            &spread(&opens),
            "",
            "100 ms",
        );
        let mut console = at_gate(&project);
        console.time("]", |screen| screen.contains(FIRST_WORDS));
        times_the_floor(
            &format!("Key to paint in {what}"),
            &console.time_each(&there_and_back()),
            &bare,
        );
        row(
            &format!("Peak memory with {what}"),
            &format!("{:.1} MiB", peak_mib(console.pid())),
            "",
            "",
        );
    }
}

/// A Chat Completions server that streams whatever it is handed, and a project whose agent gate is listening to it.
fn listening() -> (Project, Fake, mpsc::UnboundedSender<String>) {
    let (say, said) = mpsc::unbounded_channel::<String>();
    let said = Arc::new(Mutex::new(Some(said)));
    let reply = move || async move {
        let mut said = said.lock().unwrap().take().expect("one request");
        let event = |text| {
            Ok::<_, Infallible>(
                Event::default()
                    .data(json!({"choices": [{"delta": {"content": text}}]}).to_string()),
            )
        };
        Sse::new(futures_util::stream::poll_fn(move |context| {
            said.poll_recv(context).map(|text| text.map(event))
        }))
    };
    let server =
        Fake::serve(axum::Router::new().route("/v1/chat/completions", axum::routing::post(reply)));
    let project = Project::new();
    let profile = format!(
        "provider = 'openai'\nmodel = 'm'\nbase_url = '{}'",
        server.url
    );
    project.write(
        "holdpoint.toml",
        format!("[agents.bench]\n{profile}\n[agent_gates]\ndefault = 'bench'"),
    );
    project.write("flow.yaml", "steps: [{id: g, gate: agent}]");
    (project, server, say)
}

pub fn tokens() {
    heading("Transcripts");
    let bare = floor_keys();
    let (project, _server, say) = listening();
    let run = project.json(&["run", "flow.yaml", "--detach"]);
    let mut console = at_gate(&project);
    console.press("]]");
    say.send(format!("{FIRST_WORDS}\n\n")).unwrap();
    console.until(|screen| screen.contains(FIRST_WORDS));
    let mut stream = Stream { say, next: 0 };
    for rate in [50, 1_000] {
        let samples = stream.follow(&mut console, rate);
        row(
            &format!("Token to screen, {rate} a second"),
            &spread(&samples),
            "",
            "50 ms at the 95th",
        );
    }
    times_the_floor(
        "Key to paint, 1,000 tokens a second",
        &stream.jump(&mut console),
        &bare,
    );

    for paragraph in 0..10_000 {
        let lines = (0..10).map(|line| {
            format!("- item {line} of list {paragraph} has **bold** words and `code`\n")
        });
        stream
            .say
            .send(lines.chain(["\n".into()]).collect())
            .unwrap();
    }
    stream.say.send("Caught up\n\n".into()).unwrap();
    console.until(|screen| screen.contains("Caught up"));
    let samples = stream.follow(&mut console, 1_000);
    row(
        "Token to screen, 1,000 a second at 100,000 lines",
        &spread(&samples),
        "",
        "50 ms at the 95th",
    );
    times_the_floor(
        "Key to paint, 1,000 tokens a second at 100,000 lines",
        &stream.jump(&mut console),
        &bare,
    );
    times_the_floor(
        "Key to paint at 100,000 lines, at rest",
        &console.time_each(&"k".repeat(60)),
        &bare,
    );
    row(
        "Peak memory at 100,000 lines",
        &format!("{:.1} MiB", peak_mib(console.pid())),
        "",
        "",
    );
    project.json(&["cancel", run_id(&run)]);
}

/// Numbered tokens, so that the screen tells how far it has got.
struct Stream {
    say: mpsc::UnboundedSender<String>,
    next: usize,
}

impl Stream {
    /// Sends tokens for five seconds while `meanwhile` runs, which is told the last one's number. Returns when each left.
    fn send<T>(&mut self, rate: u32, meanwhile: impl FnOnce(usize) -> T) -> (Vec<Instant>, T) {
        let (first, count, began, say) = (self.next, 5 * rate, Instant::now(), &self.say);
        self.next += count as usize;
        std::thread::scope(|scope| {
            let sender = scope.spawn(move || {
                let sent = (0..count).map(|n| {
                    std::thread::sleep(
                        (began + Duration::from_secs(1) * n / rate)
                            .saturating_duration_since(Instant::now()),
                    );
                    let (left, gap) = (Instant::now(), if n % 60 == 59 { "\n\n" } else { " " });
                    say.send(format!("§{}{gap}", first + n as usize)).unwrap();
                    left
                });
                sent.collect()
            });
            let result = meanwhile(first + count as usize - 1);
            (sender.join().unwrap(), result)
        })
    }

    /// For each token, from leaving the server to the first frame with it or a later one.
    fn follow(&mut self, console: &mut Pty, rate: u32) -> Vec<Duration> {
        let first = self.next;
        let (sent, shown) = self.send(rate, |last| {
            let mut shown = Vec::new();
            while first + shown.len() <= last {
                let at = console.frame(PATIENCE).expect("a frame");
                let screen = console.screen();
                let numbers = screen.split('§').skip(1).filter_map(|rest| {
                    rest.split(|c: char| !c.is_ascii_digit())
                        .next()?
                        .parse::<usize>()
                        .ok()
                });
                let reached = numbers
                    .max()
                    .map_or(0, |newest| (newest + 1).saturating_sub(first));
                shown.resize(reached.max(shown.len()), at);
            }
            shown
        });
        shown
            .iter()
            .zip(sent)
            .map(|(shown, sent)| shown.saturating_duration_since(sent))
            .collect()
    }

    /// Jumps between the two ends, since with frames arriving anyway a key must be told by what it does.
    fn jump(&mut self, console: &mut Pty) -> Vec<Duration> {
        let (_, samples) = self.send(1_000, |_| {
            let (began, mut samples) = (Instant::now(), Vec::new());
            while began.elapsed() < Duration::from_millis(4_500) {
                for (key, at_top) in [("g", true), ("G", false)] {
                    samples
                        .push(console.time(key, |screen| screen.contains(FIRST_WORDS) == at_top));
                    std::thread::sleep(Duration::from_millis(23));
                }
            }
            samples
        });
        console.settle(200);
        samples
    }
}
