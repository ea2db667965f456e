//! The console and `mcp`, with a server as their source.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{REVIEW, Team, to_gate};
use crate::support::{Background, Terminal, gate_id, run_id, text};

#[test]
fn the_console_follows_a_server_through_a_restart_and_decides_on_it() {
    let mut team = Team::new();
    let titled = |title| format!("steps: [{{id: review, gate: approval, title: {title}}}]");
    team.host.write("workflows/first.yaml", titled("Ship one?"));
    team.host.write("workflows/second.yaml", titled("Ship two?"));
    team.host.write("workflows/leap.yaml", format!("{REVIEW}\ntriggers: [{{cron: '0 0 29 2 *'}}]"));
    let (alice, laptop) = (team.alice(), team.member("bob", "decide").laptop());
    let first = alice.gate_of("first");
    let mut console = Terminal::open(&laptop, &[], 140, 30);
    console.shows("Ship one?");
    alice.post(&to_gate(&first, "answer"), json!({}));
    console.until(|screen| screen.contents().contains("approved by alice") || !screen.contents().contains("Ship one?"));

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
    assert_eq!(alice.get(&format!("/gates/{}", gate_id(&second)))["distinct_approvers"], json!(["bob"]));
    console.press("4");
    console.shows("cron 0 0 29 2 * UTC");
}

#[test]
fn mcp_cannot_approve_even_with_a_persons_token() {
    let team = Team::new();
    let laptop = team.alice().laptop();
    let mut mcp = Background(Some(laptop.command(&["mcp"]).stdin(Stdio::piped()).spawn().unwrap()));
    let child = mcp.0.as_mut().unwrap();
    let (mut input, mut replies) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let client = json!({"name": "my helper", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})).unwrap();
    replies.next().unwrap().unwrap();
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
    let mut call = |name: &str, arguments: Value| -> Value {
        let params = json!({"name": name, "arguments": arguments});
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": params})).unwrap();
        let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
        serde_json::from_str(text(&reply["result"]["content"][0]["text"])).unwrap()
    };

    let run = call("start_run", json!({"file": "review"}));
    let gate = team.alice().listed("/gates", 1).remove(0);
    assert_eq!((&gate["run_id"], &gate["assistant"]), (&run["run_id"], &json!("my helper")));
    assert_eq!(
        call("answer_gate", json!({"gate_id": gate["gate_id"], "answer": null}))["error"]["code"],
        "NOT_ALLOWED"
    );
    assert_eq!(laptop.json(&["approve", gate_id(&gate)])["status"], "completed");
}
