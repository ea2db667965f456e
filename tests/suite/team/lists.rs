//! The shared inbox, searches in steps, and what a change says of Attention.

use serde_json::{Value, json};

use super::rig::{Caller, RELEASE, REVIEW, Team};
use crate::support::net::RUNTIME;
use crate::support::{Project, gate_id, run_id};

fn filled(runs: usize, gates: usize) -> Team {
    let host = Project::new();
    holdpoint::fill(&host.path(".holdpoint"), runs, gates, |_| {}).unwrap();
    Team::hosted_by(host, "", &[])
}

/// `/gates` is read from the store each time, so it is what the shared rows must agree with.
#[track_caller]
fn check_inbox(caller: &Caller) {
    let (gates, inbox) = (caller.get("/gates"), caller.get("/inbox"));
    let of_gate = |gate: &Value| {
        let mine = gate["actions"]["answer"]["offered"] == true;
        json!([
            gate["gate_id"],
            gate["title"],
            gate["revision"],
            gate["due"],
            mine
        ])
    };
    let of_row = |row: &Value| {
        json!([
            row["gate_id"],
            row["title"],
            row["revision"],
            row["due"],
            row["mine"]
        ])
    };
    let (gates, rows) = (gates.as_array().unwrap(), inbox["rows"].as_array().unwrap());
    assert_eq!(
        Vec::from_iter(rows.iter().map(of_row)),
        Vec::from_iter(gates.iter().map(of_gate))
    );
    assert_eq!(inbox["total"], gates.len());
    assert_eq!(caller.get("/inbox?first=2")["rows"], json!(rows[..2]));
    let one = caller.get(&format!("/inbox?runs={},unknown", run_id(&rows[1])));
    assert_eq!(one, json!({"rows": [rows[1]], "total": gates.len()}));
}

#[test]
fn each_caller_gets_their_own_view_of_the_shared_inbox_at_once_after_every_change() {
    let team = filled(200, 200);
    let callers = [
        team.alice(),
        team.member("dana", "decide"),
        team.member("bob", "read"),
        team.member("bot", "assistant"),
    ];
    let check = || callers.iter().for_each(check_inbox);
    check();
    let run = team
        .host
        .start(&RELEASE.replace("Ship it?", r#"'a,"mine":false'"#));
    check();
    for change in [
        &["approve", gate_id(&run)][..],
        &["extend", gate_id(&run), "--by", "30d"],
        &["cancel", run_id(&run)],
        &["prune", "--older-than", "0s"],
    ] {
        team.host.json(change);
        check();
    }
}

#[test]
fn a_search_in_steps_finds_what_one_search_does() {
    let team = filled(3_000, 0);
    for filter in ["!by:", "ledger !refund !ship 7"] {
        let path = format!("/runs?brief=true&limit=1000&filter={filter}");
        let mut found = Vec::new();
        let mut after = Some(String::new());
        while let Some(query) = after {
            let request = team.alice().getting(&format!("{path}{query}"));
            let request = request
                .header("Holdpoint-Short-Pages", "true")
                .header("Holdpoint-In-Steps", "true");
            let reply = RUNTIME.block_on(async { request.send().await }).unwrap();
            after = reply
                .headers()
                .get("holdpoint-next")
                .map(|next| format!("&after={}", next.to_str().unwrap()));
            found.extend(RUNTIME.block_on(reply.json::<Vec<Value>>()).unwrap());
        }
        assert_eq!(found.is_empty(), !filter.starts_with("ledger"), "{filter}");
        assert_eq!(json!(found), team.alice().get(&path), "{filter}");
    }
}

#[test]
fn a_change_says_that_attention_is_as_it_was_only_when_it_is() {
    let team = Team::new();
    let is_unchanged_by = |change: &dyn Fn() -> Value| {
        let mut changes = team.alice().events("/events", None);
        changes.next();
        change();
        let marker = team.alice().post("/asks", json!({"title": "Marker"}));
        let mut unchanged = true;
        for (_, _, change) in changes {
            unchanged &= change["attention_unchanged"] == true;
            if change["runs"]
                .as_array()
                .unwrap()
                .contains(&marker["run_id"])
            {
                break;
            }
        }
        unchanged
    };
    let (host, plain) = (&team.host, team.host.start(REVIEW));
    assert!(is_unchanged_by(&|| host.json(&["approve", gate_id(&plain)])));
    host.write("plan", "old");
    let pinned = host.start("steps: [{id: g, gate: approval, artifacts: [plan]}]");
    assert!(!is_unchanged_by(&|| {
        host.write("plan", "new");
        host.refused("BLOCKED", &["approve", gate_id(&pinned)])
    }));
    assert!(!is_unchanged_by(&|| host.json(&["cancel", run_id(&pinned)])));
}
