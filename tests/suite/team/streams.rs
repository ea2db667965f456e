use std::io::{Read, Write};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Events, Team, read_to_end, refused, to_gate};
use crate::support::{run_id, text};

/// Reads until an event names the run, and returns the id of that event.
fn hear_of(events: &mut Events, of: &Value) -> String {
    let named = |changes: &Value| {
        changes["runs"]
            .as_array()
            .is_some_and(|runs| runs.contains(&of["run_id"]))
    };
    events
        .find(|(.., changes)| named(changes))
        .expect("the stream ended")
        .1
}

/// The id that a stream has once it has caught up with the store.
fn caught_up(team: &Team) -> String {
    let last = "SELECT coalesce(max(seq), 0) || '.' FROM events";
    let last: String = team
        .database()
        .query_row(last, [], |row| row.get(0))
        .unwrap();
    team.alice()
        .events("/events", None)
        .find(|(_, id, _)| id.starts_with(&last))
        .unwrap()
        .1
}

#[test]
fn every_client_hears_of_a_decision_wherever_it_was_made() {
    let team = Team::new();
    let gate = team.alice().gate_of("review");
    let id = caught_up(&team);
    let mut clients: Vec<_> = (0..10)
        .map(|_| team.alice().events("/events", Some(&id)))
        .collect();
    team.host.json(&["approve", text(&gate["gate_id"])]);
    assert!(
        clients
            .iter_mut()
            .all(|events| hear_of(events, &gate) != id)
    );
}

#[test]
fn changes_resume_by_last_event_id_even_across_a_restart() {
    let mut team = Team::new();
    let alice = team.alice();
    let [_, missed] = [(); 2].map(|()| alice.gate_of("review"));
    let id = caught_up(&team);
    alice.post(&to_gate(&missed, "answer"), json!({}));
    let first = |id| alice.events("/events", id).next().unwrap().2["runs"].take();
    assert_eq!(first(Some(&id)), json!([missed["run_id"]]));

    team.stop(Signal::KILL);
    team.restart();
    assert_eq!(first(Some(&id)), json!([missed["run_id"]]));
    for unknown in [None, Some("nonsense"), Some("999999.0")] {
        assert_eq!(first(unknown), Value::Null, "{unknown:?}");
    }
}

#[test]
fn a_transcript_streams_live_and_resumes_without_gap_or_repeat() {
    let team = Team::new();
    team.host.write(
        "holdpoint.toml",
        "[agents.triage]\nprovider = 'replay'\nscript = 'say.jsonl'\n[agent_gates]\ndefault = 'triage'",
    );
    team.host.write(
        "say.jsonl",
        "{\"text\": \"one two three four\"}\n{\"submit_answer\": \"low\"}\n",
    );
    let steps = "[{id: hold, pure: 'until test -e go; do sleep 0.1; done', timeout: 2m}, {id: triage, gate: agent}]";
    team.host
        .write("workflows/triage.yaml", format!("steps: {steps}"));
    let alice = team.alice();
    let run = alice.post("/runs?detach=true", json!({"workflow": "triage"}));
    let path = format!("/runs/{}/transcript?follow=true", run_id(&run));
    let mut live = alice.events(&path, None);
    team.host.write("go", "");
    let first = live.next().unwrap();
    drop(live);

    let rest: Vec<_> = alice.events(&path, Some(&first.1)).collect();
    assert_eq!(rest.last().unwrap().0, "end");
    let chunks = |events: Vec<(String, String, Value)>| -> Vec<Value> {
        events
            .iter()
            .filter_map(|(.., batch)| batch["chunks"].as_array())
            .flatten()
            .cloned()
            .collect()
    };
    let whole = chunks(alice.events(&path, None).collect());
    assert!(
        whole
            .iter()
            .map(|chunk| text(&chunk["text"]))
            .collect::<String>()
            .contains("one two three four")
    );
    assert_eq!(chunks([vec![first], rest].concat()), whole);
    refused(alice.getting("/runs/nothing/transcript"), 404, "NOT_FOUND");
}

#[test]
fn revoking_a_token_ends_its_streams_and_no_others() {
    let team = Team::new();
    team.host.write(
        "workflows/slow.yaml",
        "steps: [{id: work, pure: 'until test -e go; do sleep 0.1; done', timeout: 2m}]",
    );
    let (alice, bob) = (team.alice(), team.member("bob", "read"));
    let run = alice.post("/runs?detach=true", json!({"workflow": "slow"}));
    let transcript = bob.events(
        &format!("/runs/{}/transcript?follow=true", run_id(&run)),
        None,
    );
    let (his, mut hers) = (bob.events("/events", None), alice.events("/events", None));

    team.host.json(&["token", "revoke", "bob"]);
    let later = alice.gate_of("review");
    assert!(
        !his.map(|(.., changes)| changes.to_string())
            .any(|changes| changes.contains(run_id(&later)))
    );
    assert_eq!(transcript.count(), 0);
    hear_of(&mut hers, &later);
    team.host.write("go", "");
    alice.run_when(run_id(&run), |run| run["status"] == "completed");
}

#[test]
fn a_vote_whose_token_is_revoked_while_it_arrives_is_not_counted() {
    let team = Team::new();
    let gate = team.alice().gate_of("review");
    let events = team.alice().events("/events", None);
    let mut socket = team.half_sent(&to_gate(&gate, "answer"));
    team.host.json(&["token", "revoke", "alice"]);
    events.for_each(drop);
    socket.write_all(b"{}").unwrap();
    assert!(read_to_end(socket).contains("401 Unauthorized"));
    assert_eq!(team.host.json(&["gates"])[0]["gate_id"], gate["gate_id"]);
}

#[test]
fn stalled_clients_hold_up_nobody() {
    let team = Team::new();
    let alice = team.alice();
    let params = json!({"text": "x".repeat(3 << 20)});
    for _ in 0..3 {
        alice.post("/runs", json!({"workflow": "review", "params": params}));
    }
    // More of them than the server builds lists at once, each owed more than its socket can hold.
    let stalled: Vec<_> = ["/runs", "/runs", "/runs", "/events"]
        .map(|path| team.raw(&format!("GET {path}"), "\r\n"))
        .into();
    stalled
        .iter()
        .for_each(|mut socket| socket.read_exact(&mut [0; 12]).unwrap());

    let gate = alice.listed("/gates", 3).remove(0);
    let mut events = alice.events("/events", Some(&caught_up(&team)));
    alice.post(&to_gate(&gate, "answer"), json!({}));
    hear_of(&mut events, &gate);
    assert_eq!(alice.get("/runs?brief=true").as_array().unwrap().len(), 3);
}
