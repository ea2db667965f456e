use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{REVIEW, Team, done, refused, serve, to_gate};
use crate::support::{Project, eventually, gate_id, run_id, text};

const ON_PUSH: &str = "triggers: [{event: {source: github, type: push}}]";
/// No test runs into its next slot, short of being run on a leap day at midnight in Paris.
const LEAP_DAYS: &str =
    "triggers: [{cron: '0 0 29 2 *', timezone: Europe/Paris, params: {slot: '{{ slot }}'}}]";

fn count(team: &Team, rows: &str) -> i64 {
    team.database()
        .query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| {
            row.get(0)
        })
        .unwrap()
}

/// As if every server had been down since 1970.
fn rewind(team: &Team) {
    eventually("the schedule to be seen", || {
        (count(team, "triggers WHERE settled_at") == 1).then_some(())
    });
    team.database()
        .execute_batch("DELETE FROM handled_slots; UPDATE triggers SET settled_at = 0")
        .unwrap();
}

fn all_delivered(team: &Team) {
    eventually("every delivery", || {
        (count(team, "deliveries") == 0).then_some(())
    });
}

/// Spends the waits between tries, without waiting.
fn hurry(team: &Team) {
    eventually("the delivery to give up", || {
        team.database()
            .execute(
                "UPDATE deliveries SET next_at = 0 WHERE next_at IS NOT NULL",
                [],
            )
            .unwrap();
        (count(team, "deliveries WHERE next_at IS NOT NULL") == 0).then_some(())
    });
}

#[test]
fn a_faulty_trigger_is_shown_in_place() {
    let project = Project::new();
    let cases = [
        ("{cron: '0 9 * *'}", 12, "has 4 fields"),
        ("{cron: '0 0 9 * * *'}", 12, "has 6 fields"),
        ("{cron: '61 9 * * *'}", 12, "is not a schedule"),
        ("{cron: '0 9 30 2 *'}", 12, "never comes"),
        ("{cron: '0 9 * * *', timezone: Paris}", 35, "Europe/Paris"),
        (
            "{cron: '0 9 * * *', timezon: UTC}",
            25,
            "did you mean `timezone`",
        ),
        ("{event: {source: github}}", 13, "both a source and a type"),
        ("{event: {source: github, type: '*'}}", 36, "no wildcard"),
        (
            "{event: {source: a, type: b}, params: '{{ x'}",
            43,
            "template is broken",
        ),
        ("{params: {}}", 5, "needs `cron"),
    ];
    for (trigger, column, cause) in cases {
        project.write("flow.yaml", format!("{REVIEW}\ntriggers:\n  - {trigger}\n"));
        let problem =
            project.refused("INVALID_WORKFLOW", &["run", "flow.yaml"])["problems"][0].take();
        assert_eq!(
            (&problem["line"], &problem["column"]),
            (&json!(3), &json!(column)),
            "{problem}"
        );
        assert!(text(&problem["message"]).contains(cause), "{problem}");
    }
}

#[test]
fn after_downtime_two_servers_fire_only_the_latest_slot_once() {
    let team = Team::new();
    let _second = serve(&team.host, &["--listen", "0"]);
    team.host
        .write("workflows/leap.yaml", format!("{REVIEW}\n{LEAP_DAYS}"));
    let before = team.host.json(&["triggers"])[0].take();
    assert_eq!(
        (&before["on"], &before["last"]),
        (&json!("cron 0 0 29 2 * Europe/Paris"), &Value::Null)
    );
    rewind(&team);
    team.alice().listed("/gates", 1);
    all_delivered(&team);

    let runs = team.alice().listed("/runs", 1);
    let year: u32 = text(&before["next"])[..4].parse().unwrap();
    let slot = format!("{}-02-28T23:00:00Z", year - 4);
    assert_eq!(runs[0]["params"], json!({"slot": slot}));
    assert_eq!(
        runs[0]["trigger"],
        format!("cron 0 0 29 2 * Europe/Paris ({slot})")
    );
    assert_eq!(
        count(
            &team,
            "sqlite_sequence WHERE name = 'deliveries' AND seq = 1"
        ),
        1
    );
    let after = team.alice().get("/triggers")[0].take();
    assert_eq!(
        (&after["last_run"], &after["next"]),
        (&runs[0]["run_id"], &before["next"])
    );
    assert!(
        team.host
            .run(&["show", run_id(&runs[0])])
            .stdout
            .contains("cron 0 0 29 2 *")
    );
}

#[test]
fn an_event_starts_one_run_for_each_trigger_that_matches() {
    let team = Team::new();
    let triggers = "[{event: {source: GitHub, type: push}, params: {tag: '{{ event.data.tag }}', key: '{{ event.key }}'}}, \
                    {event: {source: github, type: push}}, {event: {source: github, type: release}}]";
    team.host.write(
        "workflows/build.yaml",
        format!("{REVIEW}\ntriggers: {triggers}"),
    );
    let ci = team.member("ci", "start");
    let data = json!({"tag": "{{ 7 * 7 }}; $(true)"});
    let emitted = ci.laptop().json(&[
        "emit",
        "github",
        "PUSH",
        "--key",
        "a1",
        "--data",
        &data.to_string(),
    ]);
    assert_eq!(
        emitted,
        json!({"duplicate": false, "workflows": ["build", "build"], "warnings": []})
    );

    let runs = ci.listed("/runs", 2);
    assert_eq!(
        [&runs[1]["params"], &runs[0]["params"]],
        [&json!({"tag": data["tag"], "key": "a1"}), &data]
    );
    assert_eq!(
        (&runs[0]["trigger"], &runs[0]["started_by"]),
        (&json!("event github push (a1)"), &json!("ci"))
    );
    all_delivered(&team);
    let fired: Vec<_> = ci
        .listed("/triggers", 3)
        .iter()
        .map(|trigger| trigger["last"].is_string())
        .collect();
    assert_eq!(fired, [true, true, false]);
}

#[test]
fn events_are_de_duplicated_by_source_and_key() {
    let team = Team::new();
    let _second = serve(&team.host, &["--listen", "0"]);
    team.host
        .write("workflows/build.yaml", format!("{REVIEW}\n{ON_PUSH}"));
    let alice = team.alice();
    let emit = |source, key: Option<&str>| {
        alice.posting(
            "/events",
            &json!({"source": source, "type": "push", "key": key}),
        )
    };
    let requests = [
        (emit("github", Some("a")), false),
        (emit("github", Some("a")), true),
        (emit("gitlab", Some("a")), false),
        (emit("github", None), false),
        (emit("github", None).header("Idempotency-Key", "k"), false),
        (emit("github", None).header("Idempotency-Key", "k"), true),
    ];
    for (n, (request, duplicate)) in requests.into_iter().enumerate() {
        assert_eq!(done(request)["duplicate"], duplicate, "request {n}");
    }
    assert_eq!(
        team.host.json(&["emit", "github", "push", "--key", "a"])["duplicate"],
        true
    );
    refused(emit("github", Some("")), 422, "INVALID_PARAMS");
    refused(emit("", None), 422, "INVALID_PARAMS");
    all_delivered(&team);
    assert_eq!(count(&team, "runs"), 3);
}

#[test]
fn an_event_is_matched_when_published_and_waits_for_a_server() {
    let mut team = Team::new();
    team.stop(Signal::TERM);
    team.host
        .write("workflows/then.yaml", format!("{REVIEW}\n{ON_PUSH}"));
    team.host.json(&["emit", "github", "push"]);
    team.host.write("workflows/then.yaml", REVIEW);
    team.host
        .write("workflows/now.yaml", format!("{REVIEW}\n{ON_PUSH}"));
    assert_eq!(team.host.json(&["runs"]), json!([]));
    team.restart();
    all_delivered(&team);
    assert_eq!(team.alice().listed("/runs", 1)[0]["workflow"], "then");
}

#[test]
fn whoever_emits_an_event_is_the_author_of_its_run() {
    let team = Team::new();
    let steps =
        "[{id: review, gate: approval, policy: {roles: [engineering], exclude_author: true}}]";
    team.host
        .write("workflows/build.yaml", format!("steps: {steps}\n{ON_PUSH}"));
    let alice = team.alice();
    alice.post("/events", json!({"source": "github", "type": "push"}));
    let answer = alice.posting(
        &to_gate(&alice.listed("/gates", 1)[0], "answer"),
        &json!({}),
    );
    assert!(refused(answer, 403, "NOT_ALLOWED").contains("author"));
}

#[test]
fn a_failed_delivery_is_tried_again_later() {
    let team = Team::new();
    team.host.write(
        "workflows/build.yaml",
        format!("pins: [ship.sh]\n{REVIEW}\n{ON_PUSH}"),
    );
    let began = jiff::Timestamp::now().as_millisecond();
    team.host.json(&["emit", "github", "push"]);
    let postponed = format!("deliveries WHERE tries >= 2 AND next_at >= {began} + 3000");
    eventually("two tries, a second and then two apart", || {
        (count(&team, &postponed) == 1).then_some(())
    });
    team.host.write("ship.sh", "");
    assert_eq!(team.alice().listed("/gates", 1)[0]["workflow"], "build");
}

#[test]
fn a_delivery_that_keeps_failing_waits_in_attention_to_be_retried_or_cancelled() {
    let team = Team::new();
    team.host.write(
        "workflows/build.yaml",
        format!("steps: [{{id: review, gate: aproval}}]\n{ON_PUSH}"),
    );
    let remote = team.alice().laptop();
    (0..2).for_each(|n| {
        drop(remote.json(&[
            "emit",
            "github",
            "push",
            "--data",
            &format!("{{\"n\": {n}}}"),
        ]))
    });
    hurry(&team);

    let stuck = remote.json(&["runs", "--attention"]);
    let (run, other) = (&stuck[0], &stuck[1]);
    assert_eq!(run["attention"]["reason"], "stuck");
    assert!(text(&run["attention"]["detail"]).contains("aproval"));
    assert_eq!(
        ["retry", "cancel", "rerun"].map(|verb| run["actions"][verb]["offered"] == true),
        [true, true, false]
    );
    assert!(
        remote
            .run(&["show", run_id(run)])
            .stdout
            .contains("event github push")
    );
    remote.refused("INVALID_WORKFLOW", &["retry", run_id(run)]);

    team.host
        .write("workflows/build.yaml", format!("{REVIEW}\n{ON_PUSH}"));
    let retried = remote.json(&["retry", run_id(run)]);
    assert_eq!(
        (&retried["run_id"], &retried["params"]),
        (&run["run_id"], &run["params"])
    );
    assert_eq!(
        remote.json(&["approve", gate_id(&retried)])["status"],
        "completed"
    );
    assert_eq!(
        remote.json(&["cancel", run_id(other)])["status"],
        "cancelled"
    );
    [run, other]
        .iter()
        .for_each(|run| drop(remote.refused("NOT_OFFERED", &["retry", run_id(run)])));
    assert_eq!(
        (remote.json(&["runs", "--attention"]), count(&team, "runs")),
        (json!([]), 2)
    );
}

#[test]
fn a_broken_schedule_keeps_only_its_latest_slot_in_attention() {
    let team = Team::new();
    team.host.write(
        "workflows/leap.yaml",
        format!("params: {{required: [version]}}\n{REVIEW}\n{LEAP_DAYS}"),
    );
    for slots in 1..=2 {
        rewind(&team);
        eventually("the slot", || {
            (count(&team, "deliveries") == slots).then_some(())
        });
        hurry(&team);
    }
    let runs = team.alice().listed("/runs", 2);
    assert!(text(&runs[0]["attention"]["detail"]).contains("version: is required"));
    assert_eq!(runs[1]["status"], "cancelled");

    let corrected = LEAP_DAYS.replace("slot:", "version:");
    team.host.write(
        "workflows/leap.yaml",
        format!("params: {{required: [version]}}\n{REVIEW}\n{corrected}"),
    );
    assert_eq!(
        team.host.json(&["retry", run_id(&runs[0])])["params"]["version"],
        runs[0]["params"]["slot"]
    );
}

#[test]
fn a_file_whose_triggers_cannot_be_read_is_named_and_spoils_no_other() {
    let project = Project::new();
    project.write("workflows/good.yaml", format!("{REVIEW}\n{ON_PUSH}"));
    project.write(
        "workflows/bad.yaml",
        format!("{REVIEW}\ntriggers: [{{cron: daily}}]"),
    );
    let emitted = project.json(&["emit", "github", "push"]);
    assert_eq!(emitted["workflows"], json!(["good"]));
    assert!(text(&emitted["warnings"][0]).starts_with("workflows/bad.yaml:2: "));
    assert!(
        project
            .run(&["triggers"])
            .stdout
            .contains("unreadable: workflows/bad.yaml:2")
    );
    project.refused("NOT_ALLOWED", &["--read-only", "emit", "github", "push"]);
}
