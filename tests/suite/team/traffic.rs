//! Tokens that expire, limits on the rate of requests, and metrics.

use serde_json::{Value, json};

use super::rig::{Caller, RELEASE, REVIEW, Team, refused};
use crate::support::net::{RUNTIME, send};
use crate::support::{Project, eventually, gate_id, text};

/// The `Retry-After` of the first 429.
fn until_limited(caller: &Caller) -> u64 {
    let replies = (0..2_000)
        .map(|_| RUNTIME.block_on(async { caller.getting("/about").send().await.unwrap() }));
    let limited = replies
        .into_iter()
        .find(|reply| reply.status() == 429)
        .unwrap();
    limited.headers()["retry-after"]
        .to_str()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn an_expired_token_is_refused_its_stream_ends_and_the_list_shows_when_each_was_used() {
    let team = Team::new();
    let added = team
        .host
        .json(&["token", "add", "temp", "--expires", "90d"]);
    let temp = Caller {
        token: text(&added["token"]).into(),
        ..team.alice()
    };
    let listed = || -> Value { team.host.json(&["token", "list"])[1].take() };
    assert_eq!(
        json!([listed()["expires_at"], listed()["last_used_at"]]),
        json!([text(&added["expires_at"]), null])
    );
    let mut changes = temp.events("/events", None);
    assert!(changes.next().is_some());
    eventually("its use to be noted", || {
        listed()["last_used_at"].as_str().map(drop)
    });

    team.database()
        .execute_batch("UPDATE tokens SET expires_at = expires_at - 90 * 86400000")
        .unwrap();
    assert!(refused(temp.getting("/gates"), 401, "NOT_ALLOWED").contains("expired"));
    assert_eq!(changes.next(), None);
    assert_eq!(team.alice().get("/gates"), json!([]));
}

#[test]
fn a_token_that_calls_too_fast_is_told_to_wait_and_our_own_client_does() {
    let team = Team::hosted_by(Project::new(), "", &["--rate-limit", "2"]);
    let run = team.host.start(REVIEW);
    assert_eq!(until_limited(&team.alice()), 1);
    assert_eq!(team.member("bob", "decide").get("/about")["user"], "bob");
    assert_eq!(
        team.alice().laptop().json(&["approve", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn failed_sign_ins_are_limited_and_lock_out_no_good_token() {
    let team = Team::new();
    let stranger = Caller {
        token: "wrong".into(),
        ..team.alice()
    };
    assert_eq!(send(stranger.getting("/about")).unwrap().0, 401);
    assert!(until_limited(&stranger) >= 1);
    assert_eq!(team.alice().get("/about")["user"], "alice");
}

#[test]
fn metrics_count_what_waits_what_is_stuck_and_how_long_decisions_took() {
    let team = Team::new();
    let [decided, half_signed, _, _] = [
        REVIEW,
        RELEASE,
        REVIEW,
        "steps: [{id: t, gate: timer, for: 1h}]",
    ]
    .map(|flow| team.host.start(flow));
    let age = "UPDATE gates SET state = json_set(state, '$.opened_at', strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-10 minutes'))";
    team.database().execute_batch(age).unwrap();
    for run in [decided, half_signed] {
        team.host.json(&["approve", gate_id(&run)]);
    }
    team.host
        .write("bad.yaml", "steps: [{id: boom, pure: 'false'}]");
    team.host.run(&["run", "bad.yaml"]);

    let metrics = team.member("prometheus", "read").get("/metrics");
    let value = |name: &str| -> f64 {
        let prefix = format!("holdpoint_{name} ");
        text(&metrics)
            .lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .unwrap()
            .parse()
            .unwrap()
    };
    for (name, expected) in [
        ("gates_waiting", 2.0),
        ("runs_in_attention", 1.0),
        ("notifications_undelivered", 0.0),
        ("time_to_decision_seconds_bucket{le=\"300\"}", 0.0),
        ("time_to_decision_seconds_bucket{le=\"900\"}", 1.0),
        ("time_to_decision_seconds_bucket{le=\"+Inf\"}", 1.0),
        ("time_to_decision_seconds_count", 1.0),
    ] {
        assert_eq!(value(name), expected, "{name}");
    }
    for name in ["oldest_gate_age_seconds", "time_to_decision_seconds_sum"] {
        assert!((599.0..900.0).contains(&value(name)), "{name}");
    }
}
