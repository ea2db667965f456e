//! A server whose machine or callers misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Caller, Team, laptop, read_to_end, refused, to_gate};
use crate::support::{Background, Project, Terminal, eventually, gate_id, run_id, text};

#[test]
fn a_store_that_is_deleted_swapped_or_cut_short_takes_no_answer_and_is_unhealthy() {
    for damage in [
        "rm -rf .holdpoint",
        "cp -a .holdpoint new; mv .holdpoint old; mv new .holdpoint",
        "rm .holdpoint/store.sqlite-wal",
        ": > .holdpoint/store.sqlite",
        "truncate -s 8192 .holdpoint/store.sqlite",
    ] {
        let mut team = Team::new();
        let alice = team.alice();
        let gate = alice.gate_of("review");
        let log = format!(".holdpoint/logs/{}.log", run_id(&gate));
        eventually("the driver to end", || {
            team.host
                .read(&log)
                .contains("driver finished")
                .then_some(())
        });
        assert_eq!(alice.get("/health"), json!({"status": "ok"}));
        team.host.shell(damage);
        for request in [
            alice.getting("/health"),
            alice.posting(&to_gate(&gate, "reject"), &json!({})),
            alice.posting("/runs", &json!({"workflow": "review"})),
        ] {
            refused(request, 500, "STORE_ERROR");
        }
        team.stop(Signal::TERM);
        if damage.starts_with("rm -rf") {
            assert!(!team.host.path(".holdpoint").exists());
        }
    }
}

#[test]
fn a_vacuum_under_a_server_is_no_damage() {
    let team = Team::new();
    let database = team.database();
    let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
    let grow = "CREATE TABLE bulk AS SELECT zeroblob(999999)";
    database
        .execute_batch(&format!("{grow}; {checkpoint}"))
        .unwrap();
    let gate = team.alice().gate_of("review");
    database
        .execute_batch(&format!("DROP TABLE bulk; VACUUM; {checkpoint}"))
        .unwrap();
    assert_eq!(team.alice().get("/health"), json!({"status": "ok"}));
    assert_eq!(
        team.alice().post(&to_gate(&gate, "answer"), json!({}))["status"],
        "completed"
    );
}

#[test]
fn a_local_ask_whose_store_is_deleted_stops_waiting() {
    let project = Project::new();
    let mut ask = project.spawn(&["ask", "Go?"]);
    let stderr = ask.0.as_mut().unwrap().stderr.take().unwrap();
    let mut said = BufReader::new(stderr).lines().map(Result::unwrap);
    assert!(said.next().unwrap().starts_with("Waiting"));
    project.shell("mv .holdpoint gone");
    assert!(said.any(|line| line.contains("STORE_ERROR")));
    assert_eq!(ask.finish().status, 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_whose_program_has_been_moved_still_starts_drivers() {
    let project = Project::new();
    project.write("flow.yaml", "steps: [{id: ship, effect: echo shipped}]");
    let token = text(&project.json(&["token", "add", "alice"])["token"]).to_owned();
    let program = env!("CARGO_BIN_EXE_holdpoint");
    project.shell(&format!("mkdir v1; cp '{program}' v1/"));
    let mut server = Command::new(project.path("v1/holdpoint"));
    server
        .args(["--json", "serve", "--listen", "127.0.0.1:0"])
        .current_dir(project.dir());
    let mut server = Background(server.stdout(Stdio::piped()).spawn().ok());
    let stdout = server.0.as_mut().unwrap().stdout.take().unwrap();
    let said: Value = BufReader::new(stdout)
        .lines()
        .next()
        .unwrap()
        .unwrap()
        .parse()
        .unwrap();
    let url = text(&said["url"]).into();
    project.shell("mv v1 v1.old");
    let alice = Caller { url, token };
    let run = alice.post("/runs", json!({"workflow": "flow"}));
    alice.run_when(run_id(&run), |run| run["status"] == "completed");
}

#[test]
fn uploads_past_the_limit_are_turned_away_and_answers_still_get_through() {
    let team = Team::new();
    let alice = team.alice();
    let gate = alice.gate_of("review");
    let mut stalled: Vec<_> = (0..64).map(|_| team.half_sent("/uploads")).collect();
    let why = refused(alice.posting("/uploads", &json!(1)), 503, "UNREACHABLE");
    assert!(why.contains("64 uploads"), "{why}");
    assert_eq!(
        alice.post(&to_gate(&gate, "answer"), json!({}))["status"],
        "completed"
    );

    // Our own client waits for room.
    let laptop = alice.laptop();
    laptop.write("plan", "the plan");
    let _ask = laptop.spawn(&["ask", "This?", "--artifact", "plan"]);
    let mut first = stalled.remove(0);
    first.write_all(b"ok").unwrap();
    assert!(read_to_end(first).contains("200 OK"));
    assert_eq!(alice.listed("/gates", 1)[0]["artifacts"][0]["size"], 8);
}

#[test]
fn a_schema_that_would_overflow_the_stack_is_refused_and_the_deepest_allowed_is_safe() {
    let team = Team::new();
    let alice = team.alice();
    let question = |links: usize| {
        let link = |n| {
            (
                format!("d{n}"),
                json!({"anyOf": [{"$ref": format!("#/$defs/d{}", n + 1)}]}),
            )
        };
        let mut defs: serde_json::Map<_, _> = (0..links).map(link).collect();
        let last = json!({"type": "array", "items": {"$ref": "#/$defs/d0"}});
        defs.insert(format!("d{links}"), last);
        json!({"title": "This?", "answer": {"$ref": "#/$defs/d0", "$defs": defs}})
    };
    refused(alice.posting("/asks", &question(20_000)), 413, "TOO_LARGE");
    alice.post("/asks", question(49));
    let answer = to_gate(&alice.listed("/gates", 1)[0], "answer");
    let deep = |inside| format!("{}{inside}{}", "[".repeat(63), "]".repeat(63)).parse::<Value>();
    refused(
        alice.posting(&answer, &json!({"value": deep("1").unwrap()})),
        422,
        "INVALID_ANSWER",
    );
    assert_eq!(
        alice.post(&answer, json!({"value": deep("").unwrap()}))["status"],
        "completed"
    );
}

#[test]
fn large_lists_are_whole_unless_the_caller_takes_short_pages() {
    let team = Team::new();
    let alice = team.alice();
    let steps = (0..5).map(|n| format!("{{id: s{n}, pure: cat big}}"));
    let steps = steps.collect::<Vec<_>>().join(",");
    team.host.write("big", "x".repeat(1 << 20));
    let gate = "{id: g, gate: approval, with: {text: '{{ steps.s0 }}'}}";
    team.host
        .write("big.yaml", format!("steps: [{steps}, {gate}]"));
    let gates = [(); 3].map(|()| alice.gate_of("big"));
    let trace = format!("/runs/{}/trace", run_id(&gates[0]));

    assert_eq!(alice.get("/gates"), json!(gates));
    let laptop = alice.laptop();
    for (path, command, whole, short) in [
        ("/runs", &["runs"][..], 3, 2),
        (&trace, &["trace", run_id(&gates[0])], 12, 5),
    ] {
        let length = |list: Value| list.as_array().unwrap().len();
        assert_eq!(length(alice.get(path)), whole);
        let request = alice.getting(path).header("Holdpoint-Short-Pages", "true");
        assert_eq!(length(super::rig::done(request)), short);
        assert_eq!(length(laptop.json(command)), whole);
    }
}

#[test]
fn a_burst_of_events_takes_turns_at_16_drivers() {
    let team = Team::new();
    team.host.write(
        "flow.yaml",
        "triggers: [{event: {source: ci, type: tag}}]
steps:
  - id: a
    pure: echo >> began; until [ -e go ] || [ ! -e flow.yaml ]; do sleep 0.1; done",
    );
    let alice = team.alice();
    for _ in 0..20 {
        alice.post("/events", json!({"source": "ci", "type": "tag"}));
    }
    alice.listed("/runs", 20);
    eventually("16 steps", || {
        (team.host.read("began").len() >= 16).then_some(())
    });
    let runs = alice.listed("/runs", 20);
    assert_eq!(runs.iter().filter(|run| run["queued"] == true).count(), 4);
    team.host.write("go", "");
    alice.listed("/runs?status=completed", 20);
}

#[test]
fn a_cancel_that_names_another_runs_gate_cancels_neither() {
    let team = Team::new();
    let alice = team.alice();
    let [one, other] = [(); 2].map(|()| alice.gate_of("review"));
    let cancel = format!("/runs/{}/cancel", run_id(&one));
    refused(
        alice.posting(&cancel, &json!({"gate": gate_id(&other)})),
        409,
        "STALE_GATE",
    );
    assert_eq!(alice.get("/gates"), json!([one, other]));
}

#[test]
fn an_assistant_can_cancel_its_own_runs_and_no_others() {
    let team = Team::new();
    let helper = team.member("alice", "assistant");
    let ask = helper.laptop();
    let ask = ask.spawn(&["ask", "May I?"]);
    team.alice().listed("/gates", 1);
    ask.signal(Signal::INT);
    assert_eq!(ask.finish().status, 3);
    assert_eq!(team.alice().get("/gates"), json!([]));

    let own = format!("/runs/{}/cancel", run_id(&helper.gate_of("review")));
    assert_eq!(helper.post(&own, json!({}))["status"], "cancelled");

    let question = json!({"title": "Mine?"});
    for run in [
        team.alice().gate_of("review"),
        team.alice().post("/asks", question.clone()),
        team.member("bob", "assistant").post("/asks", question),
    ] {
        let cancel = format!("/runs/{}/cancel", run_id(&run));
        refused(helper.posting(&cancel, &json!({})), 403, "NOT_ALLOWED");
    }
}

#[test]
fn an_ask_gives_up_on_a_silent_server_when_its_own_time_is_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let refusal = laptop(&url, "token").refused("UNREACHABLE", &["ask", "Go?", "--timeout", "1s"]);
    assert_eq!(
        refusal["message"],
        "the time is up, and prod does not answer"
    );
}

#[test]
fn a_console_whose_token_is_revoked_keeps_saying_so_and_offers_no_decision() {
    let team = Team::new();
    team.alice().gate_of("review");
    let laptop = team.member("bob", "decide").laptop();
    let console = Terminal::open(&laptop, &[], 80, 24);
    console.shows("a approve");
    team.host.json(&["token", "revoke", "bob"]);
    console.shows("prod down");
    // The footer has its keys back once the message has faded.
    console.shows("? help");
    let screen = console.screen().contents();
    assert!(
        screen.contains("revoked") && !screen.contains("a approve"),
        "{screen}"
    );
}

#[test]
fn a_socks_proxy_is_used_and_is_named_when_it_fails() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap();
    let laptop = laptop("http://gates.invalid", "token")
        .with_env("ALL_PROXY", &format!("socks5h://me:hunter2@{address}"));
    let gates = laptop.spawn(&["--json", "gates"]);
    let mut version = [0];
    proxy.accept().unwrap().0.read_exact(&mut version).unwrap();
    assert_eq!(version, [5]);
    let said = gates.finish().stdout;
    assert!(
        said.contains(&format!("through the proxy socks5h://{address}")),
        "{said}"
    );
    assert!(!said.contains("hunter2"));
}

#[test]
fn a_filter_that_names_another_source_asks_this_one_nothing() {
    let nobody = format!("http://127.0.0.1:{}", crate::support::net::free_port());
    let laptop = laptop(&nobody, "token");
    assert_eq!(
        laptop.json(&["runs", "--filter", "source:local"]),
        json!([])
    );
    laptop.refused("UNREACHABLE", &["runs", "--filter", "source:prod"]);
}
