//! The life of an agent at a gate.

use super::host::Do::*;
use super::host::*;
use crate::machine::{Input, Next};
use crate::model::{Actor, AgentStatus, Decision, EventKind, Result, Vote, Who};

const TRIAGE: &str = "pins: [ship.sh]\nsteps: [{id: triage, gate: agent, timeout: 1h}]";

fn status(host: &Host) -> AgentStatus {
    host.run.agent.as_ref().unwrap().status
}

fn start_agent(host: &mut Host) {
    let input = Input::AgentStarted {
        provider: "replay",
        scripted: true,
    };
    host.send(input).unwrap();
}

fn stop_agent(host: &mut Host) {
    let files = &host.files();
    host.send(Input::AgentStopped {
        why: "no key",
        files,
    })
    .unwrap();
}

fn ask_again(host: &mut Host, hint: &str) -> Result<()> {
    host.send(Input::AskAgain {
        who: &person("olga"),
        gate: &host.latest_gate_id(),
        profile: Ok(profile("bigger")),
        hint: Some(hint.into()),
    })
}

#[test]
fn an_agent_is_asked_only_where_nobody_else_is_to_answer() {
    assert!(matches!(Host::start(TRIAGE).next, Next::AskAgent));
    let mut no_agents = Host::new(parse(TRIAGE));
    no_agents.run.no_agents = true;
    let mut by_assistant = Host::new(parse(TRIAGE));
    let who = &Who {
        assistant: Some("helper".into()),
        ..Who::new("carol", Actor::Assistant)
    };
    by_assistant.send(Input::Start { who }).unwrap();
    for host in [
        no_agents.started(),
        by_assistant,
        Host::start("steps: [{id: it, gate: agent, policy: {quorum: 1}}]"),
        Host::start("steps: [{id: it, gate: input}]"),
    ] {
        assert!(matches!(host.next, Next::Wait));
        assert_eq!(host.run.agent, None);
    }
}

#[test]
fn an_agent_answers_unless_a_person_or_the_clock_is_quicker() {
    let mut host = Host::start(TRIAGE);
    start_agent(&mut host);
    assert_eq!(
        host.texts(EventKind::AgentStarted),
        ["triage (scripted), answering"]
    );
    let agent = Who::new("triage", Actor::Agent);
    host.vote(&agent, Decision::Approve, Vote::default())
        .unwrap();
    assert_eq!(status(&host), AgentStatus::Answered);

    let mut host = Host::start(TRIAGE).after(&[Approve("bob")]);
    start_agent(&mut host);
    stop_agent(&mut host);
    assert_eq!(status(&host), AgentStatus::Stopped);

    let mut host = Host::start(TRIAGE);
    host.pass_time("1h");
    start_agent(&mut host);
    assert_eq!(status(&host), AgentStatus::Queued);
    stop_agent(&mut host);
    assert_eq!(host.path(), "triage => rejected");
}

#[test]
fn a_failed_agent_needs_attention_and_can_be_asked_again() {
    let mut host = Host::start(TRIAGE);
    let refusal = ask_again(&mut host, "").unwrap_err();
    assert_eq!(refusal.message, "an agent is still answering");
    host.run.agent.as_mut().unwrap().usage.input_tokens = 9;
    stop_agent(&mut host);
    assert_eq!(
        host.texts(EventKind::Attention),
        ["agent triage failed: no key"]
    );
    assert_eq!(host.offered(), "cancel rerun extend ask_again");
    ask_again(&mut host, "look at the log").unwrap();
    assert_eq!(host.path(), "triage => waiting");
    let agent = host.run.agent.clone().unwrap();
    assert_eq!((&*agent.profile, agent.usage.input_tokens), ("bigger", 9));
    assert_eq!(agent.hint.as_deref(), Some("look at the log"));

    stop_agent(&mut host);
    host.pass_time("1h");
    let refusal = ask_again(&mut host, "").unwrap_err();
    assert_eq!(refusal.message, "this gate's time has run out");

    let mut host = Host::start("steps: [{id: it, gate: input}]");
    let refusal = ask_again(&mut host, "").unwrap_err();
    assert_eq!(
        refusal.message,
        "a profile answers only agent gates with no policy"
    );
}

#[test]
fn an_agents_failure_outlasts_a_changed_file() {
    let mut host = Host::start(TRIAGE).after(&[Write("ship.sh", "new"), Wait("1s")]);
    stop_agent(&mut host);
    assert_eq!(host.path(), "triage => blocked");
    assert_eq!(
        host.texts(EventKind::AgentFailed),
        ["agent triage failed: no key"]
    );
    assert_eq!(ask_again(&mut host, "").unwrap_err().code.word(), "BLOCKED");
    assert_eq!(host.after(&[Repin]).path(), "triage => agent_failed");
}
