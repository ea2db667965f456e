//! A source that is down, and one that goes down while an answer is on its way.

use serde_json::json;

use super::changes::{EMPTY_INBOX, assert_shown_until_answered};
use super::proxy::{Mode, Proxy};
use super::rig::{NetworkRig, finish, listed, waiting, with_value};
use crate::support::{Terminal, gate_id};

/// The source must have no waiting gate to begin with.
pub fn check_outages(rig: &impl NetworkRig) {
    a_console_says_that_it_is_down_and_catches_up(rig);
    every_command_says_that_it_is_down(rig);
    an_answer_whose_reply_was_lost_is_unconfirmed_and_counts_once(rig);
    an_answer_that_was_lost_is_unconfirmed_and_can_be_given_again(rig);
}

fn proxy<R: NetworkRig>(rig: &R, mode: Mode) -> Proxy {
    Proxy::start(rig.url(), R::ANSWER_REQUEST, mode)
}

/// Either it was sent once, or every repeat was the same request, for the server to recognise.
fn assert_not_sent_twice<R: NetworkRig>(_: &R, proxy: &Proxy) {
    let mut answers = proxy.state().answers.clone();
    if R::TAKES_REPEATS {
        assert!(answers.len() > 1, "{answers:?}");
        answers.dedup();
    }
    assert_eq!(answers.len(), 1, "{answers:?}");
}

fn a_console_says_that_it_is_down_and_catches_up(rig: &impl NetworkRig) {
    let proxy = proxy(rig, Mode::Down);
    let project = rig.project_at(proxy.url());
    let console = Terminal::open(&project, &[], 160, 30);
    console.shows("down");
    assert!(!console.screen().contents().contains(EMPTY_INBOX));
    let (run, gate) = waiting(rig);
    proxy.state().mode = Mode::Working;
    assert_shown_until_answered(rig, &console, &run, &gate);
}

fn every_command_says_that_it_is_down(rig: &impl NetworkRig) {
    let (run, gate) = waiting(rig);
    // Bound and not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let project = rig.project_at(&format!("http://{}", socket.local_addr().unwrap()));

    let answer = with_value("answer", &gate, rig.answer());
    let commands: [&[&str]; 7] = [
        &["gates"],
        &["runs"],
        &["gate", gate_id(&gate)],
        &["show", &run],
        &["trace", &run],
        &["rerun", &run],
        &answer,
    ];
    for command in commands {
        project.refused("UNREACHABLE", command);
    }
    let checked = project.run(&["--json", "sources"]);
    assert_eq!(checked.status, 1);
    assert_eq!(checked.json()[0]["ok"], false);

    // Beside a source that works, a list is printed and the command still fails.
    let both = project.with_flags(&["--source", "local"]);
    let partial = both.run(&["--json", "gates"]);
    assert_eq!(partial.status, 1);
    assert!(
        partial.stderr.contains("cannot reach"),
        "{}",
        partial.stderr
    );
    assert_eq!(partial.json(), json!([]));

    finish(rig, &run, &gate);
}

fn an_answer_whose_reply_was_lost_is_unconfirmed_and_counts_once(rig: &impl NetworkRig) {
    let (run, gate) = waiting(rig);
    let proxy = proxy(rig, Mode::LosesReply);
    let project = rig.project_at(proxy.url());
    let answer = with_value("answer", &gate, rig.answer());
    project.refused("UNCONFIRMED", &answer);
    assert_not_sent_twice(rig, &proxy);

    proxy.state().mode = Mode::Working;
    let after = project.run_when(&run, |run| run["status"] == "completed");
    assert_eq!(after["attention"], json!(null));
    project.refused("STALE_GATE", &answer);
}

fn an_answer_that_was_lost_is_unconfirmed_and_can_be_given_again<R: NetworkRig>(rig: &R) {
    let (run, gate) = waiting(rig);
    let proxy = proxy(rig, Mode::LosesAnswer);
    let project = rig.project_at(proxy.url());
    let answer = with_value("answer", &gate, rig.answer());
    project.refused("UNCONFIRMED", &answer);
    assert_not_sent_twice(rig, &proxy);
    assert_eq!(listed(rig, &run).as_ref(), Some(&gate));

    proxy.state().mode = Mode::Working;
    if R::NEEDS_RETRY_AFTER_A_LOST_ANSWER {
        project.refused("UNCONFIRMED", &answer);
        assert_not_sent_twice(rig, &proxy);
        project.json(&["retry", &run]);
    }
    project.json(&answer);
    project.run_when(&run, |run| run["status"] == "completed");
}
