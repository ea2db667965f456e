//! A server tells a receiver that these tests run, and that they can make fail or hang.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{RELEASE, REVIEW, Team};
use crate::support::net::{Fake, free_port};
use crate::support::{Project, Terminal, eventually, gate_id, run_id, text};

const SECRET: &str = "whsec_bm90LWEtcmVhbC1zaWduaW5nLWtleQ==";
const SECRET_PATH: &str = "/hooks/T0PSECRET";
const CHAT: &str = "[[notify]]\nurl_env = 'CHAT'\n";
/// In place of a status: the receiver never answers.
const HANG: u16 = 0;

#[derive(Clone)]
struct Call {
    at: Instant,
    status: u16,
    headers: HeaderMap,
    body: String,
}

struct Receiver {
    url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _server: Fake,
}

impl Receiver {
    /// It answers with these statuses in turn, and then with 200.
    fn new(statuses: &[u16]) -> Self {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let script = Arc::new(Mutex::new(VecDeque::from(statuses.to_vec())));
        let heard = calls.clone();
        let answer = async move |headers, body| {
            let status = script.lock().unwrap().pop_front().unwrap_or(200);
            heard.lock().unwrap().push(Call {
                at: Instant::now(),
                status,
                headers,
                body,
            });
            if status == HANG {
                std::future::pending::<()>().await;
            }
            let wait = if status == 429 { "3" } else { "0" };
            (
                StatusCode::from_u16(status).unwrap(),
                [("retry-after", wait)],
            )
        };
        let server = Fake::serve(axum::Router::new().route(SECRET_PATH, post(answer)));
        Self {
            url: format!("{}{SECRET_PATH}", server.url),
            calls,
            _server: server,
        }
    }

    /// Its first calls, once there are so many.
    fn calls<const N: usize>(&self) -> [Call; N] {
        eventually("the receiver to be called", || {
            self.calls.lock().unwrap().first_chunk().cloned()
        })
    }

    fn messages<const N: usize>(&self) -> [Value; N] {
        self.calls().map(|call| call.json())
    }

    fn team(&self, settings: &str) -> Team {
        let host = Project::new()
            .with_env("CHAT", &self.url)
            .with_env("SIGNING", SECRET);
        Team::hosted_by(host, settings, &[])
    }
}

impl Call {
    fn json(&self) -> Value {
        self.body.parse().unwrap()
    }
}

fn until_undelivered(team: &Team, count: usize) {
    let line = format!("holdpoint_notifications_undelivered {count}\n");
    eventually(&line, || text(&team.alice().get("/metrics")).find(&line));
}

#[test]
fn a_signed_message_says_what_waits_who_is_missing_and_how_to_open_it() {
    let chat = Receiver::new(&[]);
    let team = chat.team(&format!("{CHAT}secret_env = 'SIGNING'"));
    let run = team.host.start(RELEASE);
    team.host.by("bob").json(&["approve", gate_id(&run)]);
    team.host
        .by("dana")
        .json(&["reject", gate_id(&run), "-m", "too risky"]);
    team.host
        .write("bad.yaml", "steps: [{id: boom, pure: 'false'}]");
    team.host.run(&["run", "bad.yaml"]);

    let [opened, half, rejected, failed] = chat.messages();
    let command = format!("holdpoint open {}", gate_id(&run));
    assert_eq!(
        json!([
            opened["event"],
            opened["title"],
            opened["run_id"],
            opened["gate_id"],
            opened["due"]
        ]),
        json!([
            "gate_opened",
            "Ship it?",
            run_id(&run),
            gate_id(&run),
            run["gate"]["due"]["at"]
        ])
    );
    assert!(text(&opened["text"]).contains("It needs engineering and security.\nIt is due "));
    assert!(text(&opened["text"]).ends_with(&command));
    assert_eq!(
        json!([half["event"], half["status"], half["roles"]]),
        json!(["decided", "pending", ["security"]])
    );
    assert!(text(&half["text"]).contains("It still needs security."));
    assert_eq!(rejected["status"], "rejected");
    assert!(text(&rejected["text"]).contains("too risky"));
    assert_eq!(failed["event"], "failed");

    let verifier = standardwebhooks::Webhook::new(SECRET).unwrap();
    for call in chat.calls::<4>() {
        verifier
            .verify(call.body.as_bytes(), &call.headers)
            .unwrap();
        assert!(verifier.verify(b"{}", &call.headers).is_err());
        assert_eq!(call.headers["webhook-id"], text(&call.json()["id"]));
    }
}

#[test]
fn a_roles_channel_hears_only_of_what_that_role_can_move() {
    let chat = Receiver::new(&[]);
    let team = chat.team(&format!(
        "{CHAT}roles = ['security']\nworkflows = ['release']"
    ));
    team.host.start(REVIEW);
    team.host
        .start(&RELEASE.replace("name: release", "name: other"));
    let first = team.host.start(RELEASE);
    team.host.by("dana").json(&["approve", gate_id(&first)]);
    let second = team.host.start(RELEASE);
    let heard = chat
        .messages()
        .map(|message| json!([message["event"], message["run_id"]]));
    assert_eq!(
        heard,
        [&first, &second].map(|run| json!(["gate_opened", run_id(run)]))
    );
}

#[test]
fn no_mention_or_markup_reaches_slack() {
    let chat = Receiver::new(&[]);
    let team = chat.team(&format!("{CHAT}format = 'Slack'"));
    team.alice().post(
        "/asks",
        json!({"title": "<!channel> @here <http://a|b> & *c*\nholdpoint open fake"}),
    );
    let [message] = chat.messages();
    assert_eq!(message["mrkdwn"], false);
    assert_eq!(
        text(&message["text"]).lines().next().unwrap(),
        "Waiting: &lt;!channel&gt; @\u{200b}here &lt;http://a|b&gt; &amp; *c* ↵ holdpoint open fake"
    );
}

#[test]
fn a_receiver_that_hangs_and_flaps_gets_everything_in_order_though_the_server_is_killed() {
    let chat = Receiver::new(&[HANG, 503, 200, 429, 200]);
    let mut team = chat.team(CHAT);
    let run = team.host.start(REVIEW);
    let [_] = chat.calls();
    // The receiver is hanging, and the decision does not wait for it.
    assert_eq!(
        team.alice().laptop().json(&["approve", gate_id(&run)])["status"],
        "completed"
    );
    team.stop(Signal::KILL);
    let while_down = team.host.start(REVIEW);
    team.restart();

    let calls: [Call; 6] = chat.calls();
    let ids = calls.each_ref().map(|call| call.json()["id"].take());
    assert!(ids[0] == ids[1] && ids[1] == ids[2] && ids[2] != ids[3] && ids[3] == ids[4]);
    assert_eq!(calls[4].json()["event"], "decided");
    assert_eq!(calls[5].json()["run_id"], run_id(&while_down));
    assert_eq!(calls[3].status, 429);
    assert!(calls[4].at - calls[3].at >= Duration::from_millis(2_990));
    until_undelivered(&team, 0);
}

#[test]
fn a_message_that_is_refused_holds_up_no_other() {
    let chat = Receiver::new(&[400]);
    let mut team = chat.team(CHAT);
    team.stop(Signal::TERM);
    let [first, second] = [REVIEW; 2].map(|flow| team.host.start(flow));
    team.restart();
    let heard = chat.messages().map(|mut message| message["run_id"].take());
    assert_eq!(heard, [&first, &second, &first].map(run_id));
}

#[test]
fn a_target_that_is_down_shows_in_the_console_delays_no_other_and_keeps_its_address_secret() {
    let down = format!("http://127.0.0.1:{}{SECRET_PATH}", free_port());
    let host = Project::new()
        .with_env("CHAT", &down)
        .with_env("SIGNING", SECRET);
    let settings = format!("{CHAT}secret_env = 'SIGNING'\n[[notify]]\ncommand = 'cat >> heard'");
    let mut team = Team::hosted_by(host, &settings, &[]);
    team.host.write("heard", "");
    let laptop = team.alice().laptop();
    let terminal = Terminal::open(&laptop, &[], 100, 24);
    let run = team.host.start(REVIEW);
    eventually("the command to hear", || {
        team.host.read("heard").find(run_id(&run))
    });
    terminal.shows("notifications to $CHAT keep failing");
    until_undelivered(&team, 1);

    let printed = team
        .host
        .start("steps: [{id: e, pure: env}]\noutput: '{{ steps.e }}'");
    assert!(text(&printed["output"]).contains("PATH="));

    let tested = team.host.run(&["notify", "test"]);
    assert_eq!(tested.status, 1);
    assert!(
        tested.stdout.starts_with("Not sent to $CHAT: "),
        "{}",
        tested.stdout
    );
    assert!(team.host.read("heard").contains("A test from alice"));

    let log = team.stop(Signal::KILL).stderr;
    assert!(log.contains("$CHAT will be tried again"));
    let stored = ["", "-wal"].map(|end| {
        std::fs::read(team.host.path(&format!(".holdpoint/store.sqlite{end}"))).unwrap()
    });
    let everything = log + &tested.stdout + &String::from_utf8_lossy(&stored.concat());
    assert!(!everything.contains("T0PSECRET") && !everything.contains(&SECRET[6..]));

    let chat = Receiver::new(&[]);
    team.host = team.host.with_env("CHAT", &chat.url);
    team.restart();
    assert_eq!(chat.messages::<1>()[0]["run_id"], run_id(&run));
    terminal.until(|screen| {
        screen.contents().contains("review") && !screen.contents().contains("keep failing")
    });
}

#[test]
fn a_gate_that_waits_is_recalled_and_warned_of_once() {
    let chat = Receiver::new(&[]);
    let team = chat.team(&format!(
        "{CHAT}events = ['reminder']\nremind_every = '1s'\nworkflows = ['release']\n\
         [[notify]]\ncommand = 'cat >> heard'\nevents = ['nearly_due']\ndue_within = '2h'"
    ));
    team.host.write("heard", "");
    let run = team.host.start(RELEASE);
    let [first, second] = chat.messages();
    assert!(text(&first["text"]).starts_with("Still waiting after "));
    assert_ne!(first["id"], second["id"]);
    assert_eq!(team.host.read("heard"), "");

    // As if it had opened long ago.
    let age = "UPDATE gates SET state = json_set(state, '$.opened_at', '2020-01-01T00:00:00.000Z'); DELETE FROM reminders";
    team.database().execute_batch(age).unwrap();
    eventually("the warning", || {
        team.host.read("heard").find("Nearly due: Ship it?")
    });
    let so_far = chat.calls.lock().unwrap().len();
    eventually("two more reminders", || {
        (chat.calls.lock().unwrap().len() >= so_far + 2).then_some(())
    });
    let warning: Value = team.host.read("heard").parse().unwrap();
    assert_eq!(warning["gate_id"], gate_id(&run));
}

#[test]
fn a_mistake_in_a_target_is_named_and_stops_no_run() {
    for (table, cause) in [
        (
            "url_env = 'https://chat.example/T0PSECRET'",
            "the name of a variable",
        ),
        ("url_env = 'A'\nevents = ['opened']", "gate_opened"),
        ("url_env = 'A'\nroles = ['secuirty']", "security"),
        ("url_env = 'A'\nremind_every = 'often'", "remind_every"),
        ("format = 'slack'", "either `url_env` or `command`"),
        (
            "url_env = 'A'\nformat = 'slack'\n[[notify]]\nurl_env = 'A'",
            "more than one `format`",
        ),
    ] {
        let project = Project::new();
        project.write(
            "holdpoint.toml",
            format!("[roles]\nsecurity = ['dana']\n[[notify]]\n{table}"),
        );
        for command in [
            &["notify", "test"][..],
            &["serve", "--listen", "127.0.0.1:0"],
        ] {
            let said = project.refused("INVALID_CONFIG", command).to_string();
            assert!(
                said.contains(cause) && !said.contains("T0PSECRET"),
                "{said}"
            );
        }
        assert_eq!(project.start(REVIEW)["status"], "waiting");
        assert!(
            project
                .run(&["sources"])
                .stderr
                .contains("no notifications are sent")
        );
    }
}
