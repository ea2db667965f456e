//! An assistant on a build machine, with a token that only asks.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{allow, reply, waiting};
use crate::support::{Project, eventually, gate_id, run_id, text};
use crate::team::rig::{Team, laptop, refused};

fn build_machine(team: &Team) -> Project {
    let project = Project::new();
    project.write("token", format!("{}\r\n", team.member("ci", "ask").token));
    let source = format!(
        "holdpoint={},token_file={}",
        team.url,
        project.path("token").display()
    );
    project.with_flags(&["--source", &source])
}

#[test]
fn it_is_answered_from_a_laptop_by_the_role_that_it_needs() {
    let mut team = Team::new();
    let machine = build_machine(&team);
    let alice = laptop(&team.url, &team.alice);
    let dana = laptop(&team.url, &team.member("dana", "decide").token);
    alice.json(&["rules", "add", "--allow", "--tool", "Write"]);
    machine.write(
        "transcript.jsonl",
        json!({"type": "user", "message": {"content": "Ship it."}}).to_string() + "\n",
    );
    let event = machine.request(
        "Write",
        json!({"file_path": machine.path("a"), "content": "new\n"}),
    );
    assert_eq!(reply(machine.hook(&["claude"], &event)), allow());

    let hook = machine.hook(&["claude", "--role", "security"], &event);
    let [gate] = waiting(&dana);
    assert!(
        dana.run(&["artifact", text(&gate["artifacts"][0]["ref"])])
            .stdout
            .ends_with("+new\n")
    );
    eventually("the conversation", || {
        dana.run(&["transcript", run_id(&gate)])
            .stdout
            .find("Ship it.")
    });
    for verb in ["approve", "hand-back"] {
        alice.refused("NOT_ALLOWED", &[verb, gate_id(&gate)]);
    }
    team.stop(Signal::KILL);
    team.restart();
    dana.json(&["approve", gate_id(&gate)]);
    assert_eq!(reply(hook), allow());
}

#[test]
fn it_withdraws_its_own_request() {
    let team = Team::new();
    let machine = build_machine(&team);
    let hook = machine.hook(&["codex"], machine.shell_request("make"));
    let [_] = waiting(&team.host);
    hook.signal(Signal::TERM);
    assert_eq!(reply(hook), Value::Null);
    let [] = waiting(&team.host);

    let script = machine.spawn(&["ask", "Deploy?"]);
    let [gate] = waiting(&team.host);
    team.host.json(&["approve", gate_id(&gate)]);
    assert_eq!(script.finish().status, 0);
}

#[test]
fn a_token_that_only_asks_can_do_nothing_else() {
    let team = Team::new();
    let (ci, alice) = (team.member("ci", "ask"), team.alice());
    let keyed = json!({"title": "Theirs", "key": "k"});
    let theirs = alice.post("/asks", keyed.clone());
    let mut changes = ci.events("/events", None);
    changes.next();
    alice.post("/asks", json!({"title": "Also theirs"}));
    let own = ci.post("/asks", json!({"title": "Own"}));
    assert_eq!(changes.next().unwrap().2["runs"], json!([run_id(&own)]));

    let open_to_any_token = [
        "get /health",
        "get /about",
        "get /events",
        "post /uploads",
        "post /asks",
    ];
    for (path, methods) in alice.get("/openapi.json")["paths"].as_object().unwrap() {
        let id = if path.starts_with("/gates") {
            gate_id(&theirs)
        } else {
            run_id(&theirs)
        };
        let filled = path.replace("{id}", id).replace("{ref}", "0");
        for method in methods.as_object().unwrap().keys() {
            let request = match method.as_str() {
                _ if open_to_any_token.contains(&format!("{method} {path}").as_str()) => continue,
                "get" => ci.getting(&filled),
                _ if path.ends_with("transcript") => ci.posting(&filled, &json!({"passages": []})),
                _ => ci.posting(&filled, &json!({})),
            };
            refused(request, 403, "NOT_ALLOWED");
        }
    }
    let same_key = ci.post("/asks", keyed.clone());
    assert_ne!(run_id(&same_key), run_id(&theirs));
    assert_eq!(run_id(&ci.post("/asks", keyed)), run_id(&same_key));
    refused(
        ci.posting(&format!("/gates/{}/answer", gate_id(&own)), &json!({})),
        403,
        "NOT_ALLOWED",
    );
    assert_eq!(ci.get(&format!("/gates/{}", gate_id(&own)))["title"], "Own");
    let rule = json!({"answer": "allow", "pattern": "ls"});
    refused(
        team.member("bot", "assistant").posting("/rules", &rule),
        403,
        "NOT_ALLOWED",
    );
}
