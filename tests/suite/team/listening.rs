use std::io::Write;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::rig::{REVIEW, Team, laptop, read_to_end, serve, to_gate};
use crate::support::{Project, eventually, gate_id, run_id, text};

#[test]
fn it_binds_loopback_unless_told_otherwise() {
    let project = Project::new();
    assert!(
        project
            .run(&["serve", "--help"])
            .stdout
            .contains("127.0.0.1:7411")
    );
    for port in ["0", ":0"] {
        let (_server, url) = serve(&project, &["--listen", port]);
        assert!(
            url.starts_with("http://127.0.0.1:") && !url.ends_with(":0"),
            "{url}"
        );
    }
}

#[test]
fn plain_http_beyond_loopback_needs_its_flag() {
    let project = Project::new();
    // Addresses kept for documentation, which no machine has, so nothing could be bound even if the rule failed.
    for address in ["192.0.2.1:0", "[2001:db8::1]:0"] {
        let error = project.refused("NOT_ALLOWED", &["serve", "--listen", address]);
        assert!(text(&error["hint"]).contains("--allow-plain-http"));
    }
    assert!(!project.path(".holdpoint").exists());
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let team = Team::new();
    assert!(
        text(
            &team
                .host
                .refused("IO_ERROR", &["serve", "--listen", team.address()])["hint"]
        )
        .contains("--listen")
    );
    team.host
        .refused("INVALID_CONFIG", &["serve", "--listen", "127.0.0.1"]);
    team.host
        .refused("NOT_ALLOWED", &["--read-only", "serve", "--listen", "0"]);
}

#[test]
fn it_speaks_tls_to_a_client_that_trusts_its_certificate() {
    let host = Project::new();
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    host.write(
        "cert.pem",
        format!("\u{feff}{}", ours.cert.pem().replace('\n', "\r\n")),
    );
    host.write("key.pem", ours.signing_key.serialize_pem());
    host.write("trusted.pem", ours.cert.pem());
    host.write("other.pem", other.cert.pem());
    host.write("other-key.pem", other.signing_key.serialize_pem());
    host.write("review.yaml", REVIEW);
    for (certificate, key) in [
        ("key.pem", "key.pem"),
        ("cert.pem", "cert.pem"),
        ("cert.pem", "other-key.pem"),
    ] {
        host.refused(
            "INVALID_CONFIG",
            &[
                "serve",
                "--listen",
                "0",
                "--tls-cert",
                certificate,
                "--tls-key",
                key,
            ],
        );
    }

    let token = host.json(&["token", "add", "bob"]);
    let (_server, url) = serve(
        &host,
        &[
            "--listen",
            "0",
            "--tls-cert",
            "cert.pem",
            "--tls-key",
            "key.pem",
        ],
    );
    let trusting = |url, file| {
        laptop(url, text(&token["token"]))
            .with_env("SSL_CERT_FILE", host.path(file).to_str().unwrap())
    };
    assert!(url.starts_with("https://"));
    let bob = trusting(&url, "trusted.pem");
    assert_eq!(
        bob.json(&["approve", gate_id(&bob.json(&["run", "review"]))])["status"],
        "completed"
    );
    assert!(
        text(&trusting(&url, "other.pem").refused("UNREACHABLE", &["gates"])["message"])
            .contains("certificate")
    );
    trusting(&url.replace("https", "http"), "trusted.pem").refused("UNREACHABLE", &["gates"]);
}

#[test]
fn it_keeps_the_clock() {
    let team = Team::new();
    team.host.write(
        "workflows/soak.yaml",
        "steps: [{id: soak, gate: timer, for: 1s}, {id: then, effect: touch woke}]",
    );
    team.alice().post("/runs", json!({"workflow": "soak"}));
    eventually("the timer to wake", || {
        team.host.path("woke").exists().then_some(())
    });
}

#[test]
fn it_recovers_at_start_a_run_whose_driver_died() {
    let mut team = Team::new();
    let step = "test -e driver || { echo $PPID > driver; exec sleep 600; }";
    team.host.write(
        "workflows/slow.yaml",
        format!("steps: [{{id: work, pure: '{step}'}}]"),
    );
    let run = team
        .alice()
        .post("/runs?detach=true", json!({"workflow": "slow"}));
    let driver = eventually("the step to start", || {
        team.host.read("driver").trim().parse().ok()
    });
    team.stop(Signal::KILL);
    kill_process(Pid::from_raw(driver).unwrap(), Signal::KILL).unwrap();
    team.restart();
    team.alice()
        .run_when(run_id(&run), |run| run["status"] == "completed");
}

#[test]
fn stopping_ends_streams_and_finishes_requests_under_way() {
    let mut team = Team::new();
    let gate = team.alice().gate_of("review");
    let events = team.alice().events("/events", None);
    let mut socket = team.half_sent(&to_gate(&gate, "answer"));

    let finishing = std::thread::spawn(move || {
        events.for_each(drop);
        socket.write_all(b"{}").unwrap();
        read_to_end(socket)
    });
    assert_eq!(team.stop(Signal::TERM).status, 0);
    assert!(finishing.join().unwrap().contains("200 OK"));
    assert_eq!(
        team.host.json(&["gate", gate_id(&gate)])["status"],
        "approved"
    );
}
