//! What spans runs or takes time: groups, agents, failures, roles and schedules.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Team, ended, held};
use crate::support::net::{CLIENT, send};
use crate::support::{Terminal, eventually, gate_id, run_id, text};

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_runs_of_a_group_move_one_at_a_time_in_the_order_in_which_they_started() {
    let team = Team::new();
    let note = r#"'echo "$HOLDPOINT_RUN_ID" >> "$WORLD/order"'"#;
    team.write(
        "queue.yaml",
        format!(
            "{{concurrency: deploy, steps: [{{id: a, effect: {note}}}, {{id: b, effect: {note}}}]}}"
        ),
    );
    // There is no worker yet to keep the order.
    let ids =
        [(); 5].map(|()| run_id(&team.me.json(&["--detach", "run", "queue.yaml"])).to_owned());
    let _workers = [1, 2].map(|number| team.worker(number));
    ended(&team.me, &ids[4]);
    assert_eq!(
        team.world().read("order"),
        String::from_iter(ids.iter().map(|id| format!("{id}\n{id}\n")))
    );

    let waits = "{concurrency: deploy, steps: [{id: review, gate: approval}]}";
    let [first, second, third] = [(); 3].map(|()| team.start("waits", waits));
    let is_at_gate = |run: &Value| run["gate"].is_object();
    team.me.run_when(run_id(&first), is_at_gate);
    team.me.run_when(run_id(&third), |run| {
        run["queued_behind"] == first["run_id"]
    });
    team.me.json(&["cancel", run_id(&first)]);
    team.me.run_when(run_id(&second), is_at_gate);
    team.me.run_when(run_id(&third), |run| {
        run["queued_behind"] == second["run_id"]
    });
    // One that is terminated cannot say that it has left.
    team.server.post(run_id(&second), "/terminate", &json!({}));
    let fourth = team.start("waits", waits);
    team.me.run_when(run_id(&third), is_at_gate);

    let newest = team.start("newest", "{concurrency: {group: deploy, supersede: true}, steps: [{id: soak, gate: timer, for: 1h}]}");
    for older in [&third, &fourth] {
        let older = team.me.json(&["show", run_id(older)]);
        assert_eq!(
            (&older["status"], &older["superseded_by"]),
            (&json!("cancelled"), &newest["run_id"])
        );
    }
    team.me.run_when(run_id(&newest), is_at_gate);
    // A run at a timer is in the middle of its work.
    assert_eq!(
        team.me.json(&["run", "newest.yaml"])["queued_behind"],
        newest["run_id"]
    );
    eventually("the runs alone to be listed", || {
        (team.me.json(&["runs"]).as_array().unwrap().len() == 11).then_some(())
    });
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_an_agent_streams_fails_is_asked_again_and_gives_way_to_a_person() {
    let team = Team::new();
    let profile = |name: &str, speed| {
        format!(
            "[agents.{name}]\nprovider = 'replay'\nscript = '{name}.jsonl'\ntokens_per_second = {speed}\n"
        )
    };
    team.write(
        "holdpoint.toml",
        profile("slow", 5)
            + &profile("quick", 1000)
            + &profile("absent", 5)
            + "[agent_gates]\nslow = 'slow'\nabsent = 'absent'\n",
    );
    team.write(
        "slow.jsonl",
        json!({"text": "word ".repeat(5_000)}).to_string(),
    );
    team.write("quick.jsonl", r#"{"submit_answer": {"risk": "low"}}"#);
    let flow = |agent: &str| {
        format!(
            "{{steps: [{{id: triage, gate: agent, agent: {agent}, timeout: 1h, answer: {{type: object}}}}], output: '{{{{ steps.triage }}}}'}}"
        )
    };
    let _worker = team.worker(1);

    team.write("slow.yaml", flow("slow"));
    let id = run_id(&team.me.json(&["--detach", "run", "slow.yaml"])).to_owned();
    eventually("its words", || {
        team.me
            .run(&["transcript", &id])
            .stdout
            .contains("word word")
            .then_some(())
    });
    let run = team.me.json(&["show", &id]);
    assert_eq!(
        team.me
            .json(&["--detach", "extend", gate_id(&run), "--by", "1h"])["agent"]["status"],
        "answering"
    );
    let run = team
        .me
        .by("bob")
        .json(&["approve", gate_id(&run), "--value", r#"{"risk": "high"}"#]);
    assert_eq!(
        (&run["output"], &run["agent"]["status"]),
        (&json!({"risk": "high"}), &json!("stopped"))
    );
    eventually("it to stop", || {
        team.me
            .run(&["transcript", &id])
            .stdout
            .contains("Stopped")
            .then_some(())
    });

    let run = team.start("absent", &flow("absent"));
    let run = held(&team.me, run_id(&run), "agent_failed");
    let run = team
        .me
        .json(&["ask-again", gate_id(&run), "--profile", "quick"]);
    assert_eq!(
        (&run["output"], &run["decisions"][0]["by"]),
        (&json!({"risk": "low"}), &json!("quick"))
    );
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_a_run_keeps_its_file_and_roles_and_a_failure_is_continued_once() {
    let team = Team::new();
    let _worker = team.worker(1);
    let flow = r#"
steps:
  - {id: review, gate: approval, policy: {roles: [ops]}}
  - {id: ship, effect: 'test -e "$WORLD/mended" && echo "$HOLDPOINT_OPERATION_KEY" >> "$WORLD/shipped"'}"#;
    let run = team.start("ship", flow);
    let id = run_id(&run);
    team.write("ship.yaml", "steps: [{id: other, pure: 'true'}]");
    team.write("holdpoint.toml", "[roles]\nops = ['erin']\n");
    team.me
        .by("erin")
        .refused("NOT_ALLOWED", &["approve", gate_id(&run)]);
    team.me.json(&["reassign", id]);
    team.me
        .by("bob")
        .refused("NOT_ALLOWED", &["approve", gate_id(&run)]);
    assert_eq!(
        team.me.by("erin").json(&["approve", gate_id(&run)])["status"],
        "failed"
    );
    let late = team
        .me
        .by("erin")
        .refused("STALE_GATE", &["reject", gate_id(&run)]);
    assert_eq!(late["message"], "this gate was already approved by erin");
    eventually("it to be listed", || {
        team.me
            .run(&["runs", "--status", "failed"])
            .stdout
            .contains(id)
            .then_some(())
    });

    team.world().write("mended", "");
    let racers = [(); 3].map(|()| team.me.spawn(&["rerun", id, "--from-failure"]));
    let mut statuses = racers.map(|racer| racer.finish().status);
    statuses.sort();
    assert_eq!(
        (statuses, team.world().read("shipped")),
        ([0, 1, 1], format!("{id}-ship-2\n"))
    );
    // From the top, it is the workers' file as it is now.
    let fresh = team.me.json(&["rerun", id]);
    assert_eq!(
        (&fresh["status"], &fresh["step"]),
        (&json!("completed"), &json!("other"))
    );

    let failed = team.start("fails", "steps: [{id: a, pure: 'false'}]");
    assert_eq!(
        team.me
            .json(&["dismiss", run_id(&failed)])
            .get("undismissed"),
        None
    );
    team.me.json(&["rerun", run_id(&failed)]);
    team.me
        .refused("NOT_OFFERED", &["rerun", run_id(&failed), "--from-failure"]);
    let status = || {
        team.get(&format!("workflows/{}", run_id(&failed)))["workflowExecutionInfo"]["status"]
            .take()
    };
    eventually("its workflow to close", || {
        (status() == "WORKFLOW_EXECUTION_STATUS_FAILED").then_some(())
    });
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_the_console_shows_a_gate_with_its_artifact_and_approves_it() {
    let team = Team::new();
    let _worker = team.worker(1);
    let mut console = Terminal::open(&team.me.by("bob"), &[], 140, 40);
    let run = team.start("ship", r#"
steps:
  - {id: plan, pure: 'echo "three new pods" > "$HOLDPOINT_RUN_DIR/plan.txt"'}
  - {id: review, gate: approval, title: "Ship it?", artifacts: ["{{ run.dir }}/plan.txt"], policy: {roles: [ops]}}
  - {id: ship, effect: echo shipped}"#);
    console.shows("Names are claims");
    console.shows("plan.txt");
    console.press("a");
    console.shows("a worker's user");
    console.press("\r");
    let run = ended(&team.me, run_id(&run));
    assert_eq!(
        (text(&run["status"]), text(&run["decisions"][0]["by"])),
        ("completed", "bob")
    );
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_a_cron_trigger_is_a_schedule_that_fires_only_its_latest_slot() {
    let team = Team::new();
    let flow = |crons: &[&str]| {
        let triggers = Vec::from_iter(crons.iter().map(|cron| json!({"cron": cron, "timezone": "Europe/Paris", "params": {"slot": "{{ slot }}"}})));
        json!({"triggers": triggers, "steps": [{"id": "review", "gate": "approval", "title": "{{ params.slot }}"}]}).to_string()
    };
    // Hourly, and furthest from now, so that no slot comes by itself during the test.
    let now = jiff::Timestamp::now();
    let minute = (now.as_second() / 60 + 30) % 60;
    let hourly = format!("{minute} * * * *");
    team.write("nightly.yaml", flow(&[&hourly, "30 2 15 * sun"]));
    let _workers = [1, 2].map(|number| team.worker(number));
    let listed = |count| move |triggers: &Value| triggers.as_array().unwrap().len() == count;
    eventually("the schedules", || {
        Some(team.me.json(&["triggers"])).filter(listed(2))
    });

    let schedules = team.get("schedules")["schedules"].take();
    let path = |is_hourly: bool| {
        let has_all_hours = |entry: &&Value| {
            (entry["info"]["spec"]["structuredCalendar"][0]["hour"]
                .as_array()
                .unwrap()
                .len()
                == 24)
                == is_hourly
        };
        format!(
            "schedules/{}",
            text(
                &schedules
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(has_all_hours)
                    .unwrap()["scheduleId"]
            )
        )
    };
    // Temporal alone would want both the 15th and a Sunday, and would miss the night when 02:30 is skipped.
    let year = now.to_zoned_datetime(jiff::tz::TimeZone::UTC).year() + 1;
    let times = team
        .get(&format!(
            "{}/matching-times?startTime={year}-03-01T00:00:00Z&endTime={year}-04-01T00:00:00Z",
            path(false)
        ))
        .to_string();
    let last_sunday = jiff::civil::date(year, 3, 1)
        .nth_weekday_of_month(-1, jiff::civil::Weekday::Sunday)
        .unwrap();
    assert!(
        times.contains(&format!("{year}-03-15T01:30:00Z"))
            && times.contains(&format!("{last_sunday}T01:00:00Z")),
        "{times}"
    );

    let url = format!(
        "{}/api/v1/namespaces/default/{}/patch",
        team.server.0.url,
        path(true)
    );
    let miss_hours = |from, to| {
        let missed = json!({"startTime": now - Duration::from_hours(from), "endTime": now - Duration::from_hours(to)});
        let request = CLIENT
            .post(&url)
            .json(&json!({"patch": {"backfillRequest": [missed]}}));
        assert_eq!(send(request).unwrap().0, 200);
    };
    miss_hours(3, 0);
    let closed_starts = || {
        team.get(
            "workflow-count?query=WorkflowType='holdpoint-start' AND ExecutionStatus='Completed'",
        )["count"]
            .take()
    };
    eventually("all three slots", || (closed_starts() == "3").then_some(()));
    let gates = eventually("the run", || {
        Some(team.me.json(&["gates"])).filter(listed(1))
    });
    let slot = jiff::Timestamp::from_second((now.as_second() / 60 - 30) * 60).unwrap();
    assert_eq!(text(&gates[0]["title"]), slot.to_string());
    let runs = team.me.json(&["runs"]);
    assert!(listed(1)(&runs), "{runs}");
    assert_eq!(
        text(&runs[0]["trigger"]),
        format!("cron {hourly} Europe/Paris ({slot})")
    );

    // Even if the file is broken, the slots that have been overtaken are not tried for ever.
    team.write("nightly.yaml", "steps: [");
    miss_hours(5, 3);
    eventually("two more slots", || (closed_starts() == "5").then_some(()));

    team.write("nightly.yaml", flow(&[&hourly]));
    eventually("one to be deleted", || {
        Some(team.me.json(&["triggers"])).filter(listed(1))
    });
}
