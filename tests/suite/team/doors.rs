//! The console and `mcp`, with a server as their source.

use rustix::process::Signal;
use serde_json::json;

use super::rig::{REVIEW, Team, to_gate};
use crate::agents::client::Client;
use crate::support::{Terminal, gate_id, run_id};

#[test]
fn the_console_follows_a_server_through_a_restart_and_decides_on_it() {
    let mut team = Team::new();
    let titled = |title| format!("steps: [{{id: review, gate: approval, title: {title}}}]");
    team.host.write("workflows/first.yaml", titled("Ship one?"));
    team.host
        .write("workflows/second.yaml", titled("Ship two?"));
    team.host.write(
        "workflows/leap.yaml",
        format!("{REVIEW}\ntriggers: [{{cron: '0 0 29 2 *'}}]"),
    );
    let (alice, laptop) = (team.alice(), team.member("bob", "decide").laptop());
    let first = alice.gate_of("first");
    let mut console = Terminal::open(&laptop, &[], 140, 30);
    console.shows("Ship one?");
    alice.post(&to_gate(&first, "answer"), json!({}));
    console.until(|screen| {
        screen.contents().contains("approved by alice") || !screen.contents().contains("Ship one?")
    });

    team.stop(Signal::KILL);
    team.restart();
    let second = alice.gate_of("second");
    console.shows("Ship two?");
    console.press("G");
    console.shows(gate_id(&second));
    console.press("a");
    console.shows("enter approve");
    console.press("\r");
    alice.run_when(run_id(&second), |run| run["status"] == "completed");
    assert_eq!(
        alice.get(&format!("/gates/{}", gate_id(&second)))["distinct_approvers"],
        json!(["bob"])
    );
    console.press("4/leap\r");
    console.shows("cron 0 0 29 2 * UTC");
}

#[test]
fn mcp_cannot_approve_even_with_a_persons_token() {
    let team = Team::new();
    let laptop = team.alice().laptop();
    let mut helper = Client::start(&laptop, "my helper");
    let run = helper.call("start_run", json!({"file": "review"}));
    let gate = team.alice().listed("/gates", 1).remove(0);
    assert_eq!(
        (&gate["run_id"], &gate["assistant"]),
        (&run["run_id"], &json!("my helper"))
    );
    helper.refused(
        "NOT_ALLOWED",
        "answer_gate",
        json!({"gate_id": gate["gate_id"], "answer": null}),
    );
    assert_eq!(
        laptop.json(&["approve", gate_id(&gate)])["status"],
        "completed"
    );
}
