//! `server [GATES]`: the inbox for 100 clients, how many decisions the server takes and how soon each
//! reaches them, its memory, and what survives SIGKILL.

mod floor;

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use reqwest::{Client, RequestBuilder};
use rustix::process::Signal;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sse_stream::SseByteStream;

use crate::support::net::{CLIENT, RUNTIME, send};
use crate::support::{Background, PATIENCE, Project, eventually, gate_id, run_id, text};
use crate::{peak_mib, percentile};

const CLIENTS: usize = 100;
const DECISIONS: usize = 200;
const WRITERS: usize = 8;
/// With no news for this long, the last decision's run has ended.
const QUIET: Duration = Duration::from_millis(100);
/// Stands for a run in a report of the whole inbox.
const EVERYTHING: &str = "";

#[derive(Clone)]
struct Caller {
    client: Client,
    url: String,
    token: String,
}

/// A client heard that this run changed, and then had read its row again.
struct Report {
    client: usize,
    run: String,
    heard: Instant,
    reread: Instant,
}

pub fn run(args: &[String]) {
    let count: usize = args
        .first()
        .map_or(10_000, |count| count.parse().expect("GATES is a number"));
    assert!(count >= 50, "give at least 50 gates");
    let project = Project::new();
    holdpoint::fill(&project.path(".holdpoint"), count, count, |_| {}).unwrap();
    let (server, url) = serve(&project);
    let decider = Caller::new(&project, &url, "dana");
    // One approval settles each of these, and its run then goes on to an effect.
    let all = decider.get("/gates");
    let mut gates: Vec<_> = all
        .as_array()
        .unwrap()
        .iter()
        .filter(|gate| gate["workflow"] == "access")
        .collect();

    let batch = (2 * DECISIONS).min(gates.len() / 4);
    let floor = floor::Floor::serve(&project, &decider.get("/inbox").to_string());
    let [in_turn, at_once] = [1, WRITERS].map(|writers| floor.decisions_a_second(batch, writers));
    let alone = decisions_a_second(&project, &decider, &gates.split_off(gates.len() - batch));
    println!("{WRITERS} writers: {alone:.0} decisions and effects a second");
    for (how, rate) in [
        ("one at a time", in_turn),
        ("from as many writers", at_once),
    ] {
        println!(
            "  {:.1} times the floor {how}, which does {rate:.0}",
            rate / alone
        );
    }

    let (reports, inbox) = mpsc::channel();
    let callers: Vec<_> = (0..CLIENTS)
        .map(|n| Caller::new(&project, &url, &format!("user{n}")))
        .collect();
    let [ours, bare] = [&url, &floor.0.url].map(|url| {
        let samples: Vec<_> = (0..5).map(|_| fetch_inbox_at_once(&callers, url)).collect();
        percentile(&samples, 50)
    });
    println!(
        "{CLIENTS} clients fetch {count} gates in {ours:.0} ms, {:.1} times a static file's {bare:.0} ms",
        ours / bare
    );
    let began = Instant::now();
    let clients = callers
        .into_iter()
        .zip(0..)
        .map(|(caller, n)| RUNTIME.spawn(follow(n, caller, reports.clone())));
    let clients: Vec<_> = clients.collect();
    from_everyone(&inbox, EVERYTHING);
    println!(
        "{count} waiting gates; {CLIENTS} clients that connect at once have the inbox in {:.2?}",
        began.elapsed()
    );

    let (mut heard, mut reread, mut stalled) = (Vec::new(), Vec::new(), Vec::new());
    for (n, gate) in gates.drain(..DECISIONS.min(gates.len() / 2)).enumerate() {
        // More of them now and then, since the server drops each in time.
        if n % 25 == 0 {
            stalled.extend(["/events", "/gates"].map(|path| decider.stalled(path)));
        }
        while inbox.recv_timeout(QUIET).is_ok() {}
        let sent = Instant::now();
        assert_eq!(send(decider.approving(gate)).unwrap().0, 200);
        let all = from_everyone(&inbox, run_id(gate));
        heard.extend(all.iter().map(|report| report.heard - sent).max());
        reread.extend(all.iter().map(|report| report.reread - sent).max());
    }
    println!(
        "{} decisions in turn, beside stalled clients; from sending each until the last client",
        heard.len()
    );
    show("has heard of it", &heard);
    show("has read the row again", &reread);
    let heard_by_all =
        decisions_a_second(&project, &decider, &gates.split_off(gates.len() - batch));
    println!(
        "{WRITERS} writers and {CLIENTS} listeners: {heard_by_all:.0} a second, {:.0}% of the rate alone",
        100.0 * heard_by_all / alone
    );
    println!(
        "server's peak memory: {:.1} MiB",
        peak_mib(server.0.as_ref().unwrap().id())
    );

    survive_sigkill(
        &project,
        server,
        &decider,
        &gates[..gates.len().min(2 * DECISIONS)],
    );
    clients.iter().for_each(|client| client.abort());
}

/// The bytes are not parsed, since that would be most of the time on both sides.
fn fetch_inbox_at_once(callers: &[Caller], url: &str) -> Duration {
    let began = Instant::now();
    let fetches = callers.iter().map(|caller| {
        let request = Caller {
            url: url.into(),
            ..caller.clone()
        }
        .getting("/inbox");
        RUNTIME.spawn(async {
            let mut reply = request.send().await.unwrap().error_for_status().unwrap();
            while reply.chunk().await.unwrap().is_some() {}
        })
    });
    RUNTIME
        .block_on(futures_util::future::try_join_all(fetches))
        .unwrap();
    began.elapsed()
}

/// Counts until the last of their effects has been recorded.
fn decisions_a_second(project: &Project, decider: &Caller, gates: &[&Value]) -> f64 {
    let database = rusqlite::Connection::open(project.path(".holdpoint/store.sqlite")).unwrap();
    let count = |status: &str| -> i64 {
        database
            .query_row(
                "SELECT count(*) FROM runs WHERE status = ?",
                [status],
                |row| row.get(0),
            )
            .unwrap()
    };
    eventually("earlier runs to end", || {
        (count("running") == 0).then_some(())
    });
    let (completed, began) = (count("completed"), Instant::now());
    std::thread::scope(|scope| {
        for share in gates.chunks(gates.len().div_ceil(WRITERS)) {
            scope.spawn(move || {
                for gate in share {
                    assert_eq!(send(decider.approving(gate)).unwrap().0, 200);
                }
            });
        }
    });
    eventually("the effects", || {
        (count("completed") == completed + gates.len() as i64).then_some(())
    });
    gates.len() as f64 / began.elapsed().as_secs_f64()
}

/// Each client's first report of this run.
fn from_everyone(inbox: &Receiver<Report>, run: &str) -> Vec<Report> {
    let mut seen = HashSet::new();
    let arriving = std::iter::repeat_with(|| inbox.recv_timeout(PATIENCE).unwrap());
    arriving
        .filter(|report| report.run == run && seen.insert(report.client))
        .take(CLIENTS)
        .collect()
}

pub fn serve(project: &Project) -> (Background, String) {
    let mut server = project.spawn(&["--json", "serve", "--listen", "127.0.0.1:0"]);
    let said = BufReader::new(server.0.as_mut().unwrap().stdout.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    (
        server,
        text(&serde_json::from_str::<Value>(&said).unwrap()["url"]).into(),
    )
}

/// Does what a console does: reads the whole inbox, then the row of each run that changes, and Attention if that
/// may have changed.
/// It ends when the server does.
async fn follow(client: usize, caller: Caller, reports: Sender<Report>) -> reqwest::Result<()> {
    let read = async |path: &str| caller.getting(path).send().await?.error_for_status();
    let mut events = SseByteStream::new(read("/events").await?.bytes_stream());
    while let Some(Ok(event)) = events.next().await {
        let heard = Instant::now();
        let changes: Value = serde_json::from_str(&event.data.unwrap()).unwrap();
        let runs: Vec<_> = changes["runs"]
            .as_array()
            .map_or(vec![EVERYTHING], |runs| runs.iter().map(text).collect());
        let path = if changes["runs"].is_null() {
            "/inbox".into()
        } else {
            format!("/inbox?runs={}", runs.join(","))
        };
        read(&path).await?.json::<IgnoredAny>().await?;
        for run in runs {
            drop(reports.send(Report {
                client,
                run: run.into(),
                heard,
                reread: Instant::now(),
            }));
        }
        if changes["attention_unchanged"] != true {
            read("/runs?attention=true&brief=true&limit=150")
                .await?
                .bytes()
                .await?;
        }
    }
    Ok(())
}

fn survive_sigkill(project: &Project, server: Background, decider: &Caller, gates: &[&Value]) {
    let (acknowledge, acknowledgements) = mpsc::channel();
    let mut acknowledged = Vec::<&Value>::new();
    std::thread::scope(|scope| {
        for share in gates.chunks(gates.len().div_ceil(WRITERS)) {
            let acknowledge = acknowledge.clone();
            let approved = share
                .iter()
                .take_while(|gate| send(decider.approving(gate)).is_ok_and(|reply| reply.0 == 200));
            scope.spawn(move || approved.for_each(|gate| acknowledge.send(gate).unwrap()));
        }
        acknowledged
            .extend((0..gates.len() / 2).map(|_| acknowledgements.recv_timeout(PATIENCE).unwrap()));
        server.signal(Signal::KILL);
    });
    acknowledged.extend(acknowledgements.try_iter());
    let (_server, url) = serve(project);
    let reader = Caller {
        url,
        ..decider.clone()
    };
    let lost = acknowledged
        .iter()
        .filter(|gate| reader.get(&format!("/gates/{}", gate_id(gate)))["status"] != "approved");
    println!(
        "after SIGKILL: {} of {} acknowledged decisions lost",
        lost.count(),
        acknowledged.len()
    );
}

fn show(what: &str, samples: &[Duration]) {
    let [median, p95, worst] = [50, 95, 100].map(|percent| percentile(samples, percent));
    println!("  {what}: median {median:.1} ms, p95 {p95:.1} ms, worst {worst:.1} ms");
}

impl Caller {
    /// With connections of its own, which it keeps alive.
    fn new(project: &Project, url: &str, name: &str) -> Self {
        // Making the shared client also sets up TLS for this one.
        std::sync::LazyLock::force(&CLIENT);
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        Self {
            client,
            url: url.into(),
            token: text(&project.json(&["token", "add", name])["token"]).into(),
        }
    }

    fn getting(&self, path: &str) -> RequestBuilder {
        self.client
            .get(format!("{}{path}", self.url))
            .bearer_auth(&self.token)
    }

    fn get(&self, path: &str) -> Value {
        send(self.getting(path)).unwrap().1
    }

    /// A connection whose reply has begun and is never read.
    fn stalled(&self, path: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        write!(
            socket,
            "GET {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {}\r\n\r\n",
            self.token
        )
        .unwrap();
        socket.peek(&mut [0]).unwrap();
        socket
    }

    /// As the `holdpoint` source sends it.
    fn approving(&self, gate: &Value) -> RequestBuilder {
        let request = self.client.post(format!(
            "{}/gates/{}/answer?detach=true",
            self.url,
            gate_id(gate)
        ));
        request
            .bearer_auth(&self.token)
            .header("Idempotency-Key", gate_id(gate))
            .json(&json!({"seen": gate["revision"]}))
    }
}
