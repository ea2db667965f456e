use std::io::Write;

use serde_json::{Value, json};

use super::rig::{REVIEW, Team, done, read_to_end, refused, to_gate, to_run};
use crate::support::net::RUNTIME;
use crate::support::{gate_id, run_id, text};

#[test]
fn the_contracts_routes_give_the_command_lines_json() {
    let team = Team::new();
    let (alice, gate) = (team.alice(), team.alice().gate_of("review"));
    assert_eq!(alice.get("/gates"), team.host.json(&["gates"]));
    assert_eq!(alice.get("/runs"), team.host.json(&["runs"]));
    assert_eq!(
        alice.get(&format!("/gates/{}", gate_id(&gate))),
        team.host.json(&["gate", gate_id(&gate)])
    );

    let rejected = alice.post(&to_gate(&gate, "reject"), json!({"comment": "needs tests"}));
    assert_eq!(rejected, team.host.json(&["show", run_id(&gate)]));
    refused(
        alice.posting(&to_gate(&gate, "answer"), &json!({})),
        409,
        "STALE_GATE",
    );
    let again = alice.post(&to_run(&gate, "rerun"), json!({}));
    assert_eq!(
        (&again["parent_job_id"], &again["critique"]),
        (&gate["run_id"], &json!("needs tests"))
    );
    assert_eq!(
        done(
            alice
                .posting(&to_run(&again, "cancel"), &json!({}))
                .body("")
        )["status"],
        "cancelled"
    );
}

#[test]
fn replies_fit_the_openapi_document() {
    let team = Team::new();
    team.host.write(
        "workflows/nightly.yaml",
        format!("{REVIEW}\ntriggers: [{{cron: '0 0 29 2 *'}}]"),
    );
    let (alice, gate) = (team.alice(), team.alice().gate_of("review"));
    let (document, mut checked) = (alice.get("/openapi.json"), 0);
    for (path, methods) in document["paths"].as_object().unwrap() {
        let mut schema =
            methods["get"]["responses"]["200"]["content"]["application/json"]["schema"].clone();
        if schema.is_object() {
            schema["components"] = document["components"].clone();
            let path = path.replace(
                "{id}",
                if path.starts_with("/gates") {
                    gate_id(&gate)
                } else {
                    run_id(&gate)
                },
            );
            let reply = alice.get(&if path.starts_with("/ids") {
                format!("{path}?prefix=")
            } else {
                path.clone()
            });
            assert!(
                jsonschema::is_valid(&schema, &reply) && !jsonschema::is_valid(&schema, &json!(7)),
                "{path}"
            );
            checked += 1;
        }
    }
    assert_eq!(checked, 19);
    let answer = document["paths"]["/gates/{id}/answer"]["post"].to_string();
    assert!(
        [
            "Idempotency-Key",
            "schemas/Ballot",
            r#"{"token":["decide"]}"#
        ]
        .iter()
        .all(|part| answer.contains(part))
    );

    let manual = include_str!("../../../docs/http.md");
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            assert!(
                manual.contains(&format!("`{} {path}`", method.to_uppercase())),
                "docs/http.md lacks {method} {path}"
            );
        }
    }
}

#[test]
fn only_the_projects_own_workflows_start_and_only_by_name() {
    let team = Team::new();
    let alice = team.alice();
    team.host.write("elsewhere/other.yaml", REVIEW);
    team.host
        .write("compose.yml", "services: {db: {image: postgres}}");
    let whole = team
        .host
        .path("workflows/review.yaml")
        .display()
        .to_string();
    for name in [
        "other",
        "elsewhere/other.yaml",
        "../elsewhere/other",
        "workflows/review.yaml",
        &whole,
        "compose",
        "",
    ] {
        assert!(
            refused(
                alice.posting("/runs", &json!({"workflow": name})),
                404,
                "NOT_FOUND"
            )
            .contains("review")
        );
    }
    for extra in ["file", "dir", "steps", "trigger"] {
        refused(
            alice.posting("/runs", &json!({"workflow": "review", extra: "x"})),
            422,
            "INVALID_PARAMS",
        );
    }
    assert_eq!(alice.get("/runs"), json!([]));
}

#[test]
fn workflows_are_found_and_edited_without_a_restart() {
    let team = Team::new();
    let alice = team.alice();
    team.host.write(
        "Ship.YML",
        "\u{feff}name: release\r\nsteps: [{id: review, gate: approval, title: first}]\r\n",
    );
    team.host.write(
        "workflows/ops/where.yaml",
        "steps: [{id: here, pure: [cat, holdpoint.toml]}, {id: see, gate: input}]",
    );
    assert_eq!(
        alice.get("/workflows"),
        json!(["release", "review", "where"])
    );
    assert_eq!(alice.gate_of("release")["title"], "first");
    assert_eq!(alice.gate_of("where")["step"], "see");

    team.host.write(
        "Ship.YML",
        "name: release\nsteps: [{id: review, gate: approval, title: later}]",
    );
    assert_eq!(alice.gate_of("release")["title"], "later");
    let start = || alice.posting("/runs", &json!({"workflow": "release"}));
    team.host.write(
        "Ship.YML",
        "name: release\nsteps: [{id: review, gate: aproval}]",
    );
    assert!(refused(start(), 422, "INVALID_WORKFLOW").contains("Ship.YML:2:"));
    team.host
        .write("Ship.YML", "name: release\nsteps: [{id: review");
    assert!(refused(start(), 404, "NOT_FOUND").contains("Ship.YML:2: this is not valid YAML"));
    team.host
        .write("Ship.YML", format!("name: release\n{REVIEW}"));
    team.host.write("workflows/release.yaml", REVIEW);
    assert!(
        refused(start(), 422, "INVALID_WORKFLOW").contains("Ship.YML and workflows/release.yaml")
    );
}

#[test]
fn an_artifact_is_served_by_reference_as_inert_bytes() {
    let team = Team::new();
    let page = b"<script>alert(1)</script>\xff\x00";
    team.host.write("page.html", page);
    team.host.write(
        "workflows/page.yaml",
        "steps: [{id: review, gate: approval, artifacts: [page.html]}]",
    );
    let (alice, gate) = (team.alice(), team.alice().gate_of("page"));
    let request = alice.getting(&format!(
        "/artifacts/{}",
        text(&gate["artifacts"][0]["ref"])
    ));
    let response = RUNTIME.block_on(async { request.send().await }).unwrap();
    let headers = [
        "content-type",
        "content-disposition",
        "x-content-type-options",
    ]
    .map(|name| &response.headers()[name]);
    assert_eq!(
        headers,
        ["application/octet-stream", "attachment", "nosniff"]
    );
    assert_eq!(RUNTIME.block_on(response.bytes()).unwrap(), page[..]);
    for name in ["page.html", "..%2Fstore.sqlite", "%ff"] {
        refused(
            alice.getting(&format!("/artifacts/{name}")),
            404,
            "NOT_FOUND",
        );
    }
}

#[test]
fn a_bad_request_is_refused_with_its_cause_and_changes_nothing() {
    let team = Team::new();
    let (alice, gate) = (team.alice(), team.alice().gate_of("review"));
    let sending = |body: String| {
        alice
            .posting(&to_gate(&gate, "answer"), &Value::Null)
            .body(body)
    };
    for (body, cause) in [
        ("{", "EOF"),
        ("[]", "object"),
        (r#"{"sen": "0"}"#, "`sen`"),
        (r#"{"comment": 7}"#, "string"),
    ] {
        assert!(
            refused(sending(body.into()), 422, "INVALID_PARAMS").contains(cause),
            "{body}"
        );
    }
    refused(
        sending(format!(r#"{{"value": {}"#, "[".repeat(100_000))),
        413,
        "TOO_LARGE",
    );
    refused(
        sending(json!({"comment": "x".repeat(70_000)}).to_string()),
        413,
        "TOO_LARGE",
    );
    refused(sending(r#"{"seen": "41"}"#.into()), 409, "STALE_GATE");
    refused(alice.getting("/runs?limit=-1"), 422, "INVALID_PARAMS");
    refused(alice.getting(&to_gate(&gate, "answer")), 405, "NOT_FOUND");
    refused(alice.getting("/gates/nothing"), 404, "NOT_FOUND");
    assert_eq!(
        done(sending("\u{feff}{}\r\n".into()))["status"],
        "completed"
    );
}

#[test]
fn an_oversized_body_is_refused_whether_or_not_it_is_announced() {
    let team = Team::new();
    for (path, length) in [("/runs", 6 << 20), ("/uploads", 257 << 20)] {
        let reply = read_to_end(team.raw(
            &format!("POST {path}"),
            &format!("Content-Length: {length}\r\n\r\n"),
        ));
        assert!(
            reply.starts_with("HTTP/1.1 413") && reply.contains("TOO_LARGE"),
            "{reply}"
        );
    }
    let mut socket = team.raw("POST /runs", "Transfer-Encoding: chunked\r\n\r\n500001\r\n");
    socket.write_all(&vec![b' '; 0x50_0001]).unwrap();
    assert!(read_to_end(socket).starts_with("HTTP/1.1 413"));
}

#[test]
fn a_request_that_never_ends_is_cut_off() {
    let team = Team::new();
    let (head, body) = (
        team.raw("GET /gates", ""),
        team.raw("POST /runs", "Content-Length: 9\r\n\r\n{"),
    );
    assert_eq!(team.alice().gate_of("review")["status"], "pending");
    assert!(!read_to_end(head).contains("200 OK"));
    assert!(read_to_end(body).contains("did not arrive"));
}

#[test]
fn runs_come_in_filtered_pages() {
    let team = Team::new();
    let alice = team.alice();
    let ids = ["T-1", "T-2", "T-1", "T-1"].map(|ticket| {
        alice.post(
            "/runs",
            json!({"workflow": "review", "correlation_id": ticket}),
        )["run_id"]
            .take()
    });
    let (mut found, mut pages, mut after) = (Vec::new(), 0, Some(String::new()));
    while let Some(from) = after {
        let request = alice.getting(&format!("/runs?limit=2&filter=correlation:T-1{from}"));
        let response = RUNTIME.block_on(async { request.send().await }).unwrap();
        after = response
            .headers()
            .get("holdpoint-next")
            .map(|next| format!("&after={}", next.to_str().unwrap()));
        found.extend(
            RUNTIME
                .block_on(response.json::<Vec<Value>>())
                .unwrap()
                .iter()
                .map(|run| run["run_id"].clone()),
        );
        pages += 1;
    }
    assert_eq!(
        (found, pages),
        ([3, 2, 0].map(|n| ids[n].clone()).to_vec(), 2)
    );

    alice.listed("/gates", 4);
    let inbox = alice.get(&format!("/inbox?runs={},gone", text(&ids[1])));
    assert_eq!(
        (&inbox["total"], inbox["rows"].as_array().unwrap().len()),
        (&json!(4), 1)
    );
    assert_eq!(inbox["rows"][0]["run_id"], ids[1]);
}
