//! What must hold of the fake and of the real server alike.

use serde_json::{Value, json};

use super::{Faked, Server, assert_says};
use crate::conformance;
use crate::support::{Project, eventually, gate_id, run_id, text};

macro_rules! scenarios {
    ($(fn $name:ident($server:ident) $body:block)+) => {
        $(fn $name($server: &Server) $body)+

        pub fn all(server: &Server) {
            $(println!("{}", stringify!($name)); $name(server);)+
        }

        mod on_the_fake {
            $(#[test] fn $name() { super::$name(&super::Faked::new()); })+
        }
    };
}

fn signer(server: &Server, gate: &str, role: &str) -> Value {
    server.get(&format!("/review/mpa-{gate}-0-{role}"))["resolved_by"].take()
}

fn kinds(trace: &Value) -> Vec<&str> {
    trace
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| text(&entry["kind"]))
        .collect()
}

scenarios! {
    fn it_conforms(server) {
        conformance::check(server);
    }

    fn sources_tells_the_version_and_who_i_am(server) {
        let checked = &server.user("bob").json(&["sources"])[0];
        assert_eq!((text(&checked["version"]), text(&checked["user"])), ("1.265.0", "bob"));
    }

    fn two_roles_make_one_row_that_stays_until_both_sign(server) {
        let (run, gate) = server.release();
        assert_eq!(server.rows(&run).len(), 1);
        assert_says(&server.user("carol").json(&["approve", &gate, "-m", "fine"])["gate"]["resolutions"], "fine");
        let (row, shown) = (&server.rows(&run)[0], server.alice.json(&["gate", &gate]));
        for gate in [row, &shown] {
            assert_eq!(gate["progress"], json!({"have": 1, "need": 2}));
            assert_eq!(gate["outstanding"], json!(["engineering (release:sign)"]));
            assert_eq!(gate["signoffs"][0]["waiting_for"], json!(["alice", "bob"]));
            assert_eq!(gate["policy"]["min_distinct_approvers"], 2);
        }
        assert_eq!(shown["inputs"]["input"], "ship 4.2");
        assert_eq!(server.alice.run(&["artifact", text(&shown["artifacts"][0]["ref"])]).stdout, "mock response");
        server.user("carol").refused("ALREADY_VOTED", &["approve", &gate]);
        assert_eq!(server.alice.json(&["approve", &gate])["status"], "completed");
    }

    fn a_key_without_the_role_or_the_scope_is_told_why(server) {
        let run = server.launch("note", "hello");
        server.job_when(&run, "deferred");
        let gate = format!("{run}:writer");
        for (name, why) in [("bob", "bob is not in editor"), ("viewer", "can only read")] {
            assert_says(&server.user(name).json(&["gate", &gate])["actions"]["answer"]["why"], why);
            assert_says(&server.user(name).refused("NOT_ALLOWED", &["approve", &gate]), why);
        }
        server.user("viewer").refused("NOT_ALLOWED", &["rerun", &run]);
    }

    fn exclude_author_is_said_to_be_unapplied(server) {
        let (run, gate) = server.release();
        assert_says(&server.rows(&run)[0]["notes"], "does not apply exclude_author");
        assert_says(&server.alice.json(&["gate", &gate])["notes"], "does not apply exclude_author");
    }

    fn a_value_never_sends_a_role_item_to_the_answer_route(server) {
        let (_, gate) = server.release();
        server.alice.refused("INVALID_ANSWER", &["answer", &gate, "--value", r#""yes""#]);
        assert_eq!(server.get(&format!("/review/mpa-{gate}-0-engineering"))["status"], "pending");
    }

    fn the_last_write_would_win_so_no_vote_is_overwritten(server) {
        let (_, gate) = server.release();
        server.user("bob").json(&["approve", &gate, "--value", r#"{"role": "engineering"}"#]);
        server.alice.refused("NOT_ALLOWED", &["reject", &gate]);
        server.user("bob").refused("ALREADY_VOTED", &["approve", &gate]);
        server.user("carol").json(&["approve", &gate]);
        server.alice.refused("STALE_GATE", &["reject", &gate]);
        assert_eq!([signer(server, &gate, "engineering"), signer(server, &gate, "security")], ["bob", "carol"]);
    }

    fn a_late_rejection_does_not_make_an_approved_run_read_rejected(server) {
        let (run, gate) = server.release();
        server.vote("alice", &gate, "engineering", "approve");
        server.vote("carol", &gate, "security", "approve");
        server.job_when(&run, "completed");
        server.vote("bob", &gate, "security", "reject");
        server.job_when(&run, "completed");
        assert_eq!(server.alice.json(&["show", &run])["status"], "completed");
        assert_says(&server.alice.json(&["runs", "--status", "completed"]), &run);
    }

    fn a_gate_with_no_pending_item_is_listed_and_can_be_freed(server) {
        let (run, gate) = server.release();
        server.vote("bob", &gate, "engineering", "approve");
        server.vote("bob", &gate, "security", "approve");
        assert_says(&server.rows(&run)[0]["notes"], "2 different people");
        assert_eq!(server.user("carol").json(&["approve", &gate])["status"], "completed");
        assert_eq!([signer(server, &gate, "engineering"), signer(server, &gate, "security")], ["bob", "carol"]);
    }

    fn requested_changes_keep_the_gate_listed_until_their_author_lifts_them(server) {
        let (run, gate) = server.release();
        server.vote("alice", &gate, "engineering", "changes-requested");
        assert_says(&server.rows(&run)[0]["notes"], "alice asked for changes");
        // A resume would end it as a rejection.
        server.alice.refused("NOT_OFFERED", &["resume", &run]);
        assert_eq!(server.user("bob").json(&["approve", &gate])["status"], "waiting");
        assert_eq!(server.alice.json(&["approve", &gate])["status"], "completed");
    }

    fn a_rejected_run_reads_rejected_and_its_dead_items_are_left_out(server) {
        let (id, gate) = server.release();
        let run = server.user("carol").json(&["reject", &gate, "-m", "no"]);
        assert_eq!((text(&run["status"]), &run["error"]), ("rejected", &Value::Null));
        assert!(server.rows(&id).is_empty());
        assert_says(&server.alice.json(&["runs", "--status", "rejected"]), &id);
        assert_says(&server.alice.refused("STALE_GATE", &["approve", &gate]), "rejected by carol");
    }

    fn a_rerun_carries_parent_correlation_labels_and_only_the_latest_critique(server) {
        let (first, gate) = server.release();
        server.alice.json(&["approve", &gate, "-m", "fine by me"]);
        server.user("carol").json(&["reject", &gate, "-m", "add a rollback"]);
        let second = server.alice.json(&["rerun", &first]);
        assert_eq!((text(&second["critique"]), text(&second["correlation_id"])), ("add a rollback", "T-1"));
        let third = server.alice.json(&["rerun", run_id(&second), "--critique", "shorter"]);
        let id = run_id(&third);
        assert_eq!(server.get(&format!("/jobs/{id}"))["input"], "ship 4.2\n\nCritique of the previous attempt:\nshorter");
        assert_eq!(server.get(&format!("/events?run_id={id}"))["events"][0]["labels"]["team"], "pay");

        let elsewhere: Project = Server::at(&server.url, "").alice;
        let seen = elsewhere.json(&["show", id]);
        assert_eq!((&seen["parent_job_id"], &seen["attempt"]), (&second["run_id"], &json!(3)));
        assert_eq!(seen["params"], json!({"input": "ship 4.2"}));
        server.alice.refused("INVALID_PARAMS", &["rerun", id, "--params", r#"{"version": 5}"#]);
    }

    fn the_transcript_of_a_waiting_run_ends_although_its_stream_does_not(server) {
        let (run, _) = server.release();
        for args in [&["transcript", &run][..], &["transcript", &run, "--follow"]] {
            let told = server.alice.run(args).stdout;
            assert!(told.contains("[drafter] thinking... (mock)") && told.contains("Deferred:"), "{told}");
        }
    }

    fn usage_of_a_gated_run_comes_from_its_trace(server) {
        let usage = server.alice.json(&["show", &server.release().0])["agent"]["usage"].take();
        assert_eq!([&usage["input_tokens"], &usage["output_tokens"]], [10, 5]);
    }

    fn the_trace_has_votes_that_name_no_run_and_marks_refused_ones(server) {
        let ((run, gate), (_, other)) = (server.release(), server.release());
        server.vote("carol", &gate, "engineering", "approve");
        server.vote("bob", &other, "engineering", "approve");
        server.vote("alice", &gate, "engineering", "approve");
        let trace = server.alice.json(&["trace", &run]);
        assert!(kinds(&trace).ends_with(&["gate_opened", "refused", "decision"]), "{trace}");
        assert_says(&trace, "approve by alice for engineering");
        assert_eq!(server.alice.json(&["show", &run])["trace_count"], kinds(&trace).len());
    }

    fn a_question_is_matched_to_its_run(server) {
        let ((east, _), (west, gate)) = (server.question("east"), server.question("the west"));
        assert_eq!((text(&gate["kind"]), text(&gate["title"])), ("input", "Which region for the west?"));
        assert_eq!(server.rows(&west)[0]["revision"], gate["revision"]);
        let run = server.alice.json(&["answer", gate_id(&gate), "--value", r#""south""#]);
        assert_eq!((run_id(&run), text(&run["output"])), (west.as_str(), "answer was south"));
        server.alice.refused("STALE_GATE", &["answer", gate_id(&gate), "--value", r#""north""#]);
        server.alice.json(&["reject", gate_id(&server.rows(&east)[0])]);
    }

    fn two_runs_with_one_question_share_a_new_gate_that_says_so(server) {
        let ((first, shown), (second, shared)) = (server.question("both"), server.question("both"));
        server.alice.refused("STALE_GATE", &["answer", gate_id(&shown), "--value", r#""south""#]);
        assert_says(&shared["notes"], &format!("{first} and {second}"));
        server.alice.json(&["answer", gate_id(&shared), "--value", r#""south""#]);
        assert_eq!(server.job_when(&second, "completed")["output"], "answer was south");
    }

    fn digits_and_comments_are_never_reinterpreted_as_an_answer(server) {
        let (_, gate) = server.question("digits");
        let id = gate_id(&gate);
        for digits in [r#""1""#, r#""01""#, r#""١""#] {
            assert_says(&server.alice.refused("INVALID_ANSWER", &["answer", id, "--value", digits]), "number of an option");
        }
        server.alice.refused("INVALID_ANSWER", &["answer", id, "--value", r#""north""#, "-m", "or south"]);
        server.alice.refused("INVALID_ANSWER", &["reject", id, "-m", "north is wrong"]);
        assert_eq!(server.alice.json(&["answer", id, "--value", r#""42""#])["output"], "answer was 42");
    }

    fn a_stop_is_not_offered_where_it_would_do_nothing(server) {
        let (run, gate) = server.question("stop");
        assert_says(&server.alice.refused("NOT_OFFERED", &["cancel", &run]), "does not interrupt a question");
        server.alice.json(&["reject", gate_id(&gate)]);
    }

    fn a_stopped_run_reads_cancelled_and_resumes(server) {
        // A stop is only a request, and may come too late.
        let stopped = eventually("a stop to land", || {
            let run = server.alice.run(&["--json", "cancel", &server.launch("relay", "go")]).json();
            (run["status"] == "cancelled").then_some(run)
        });
        assert_eq!(server.alice.json(&["resume", run_id(&stopped)])["status"], "completed");
    }

    fn a_prefix_is_never_left_to_the_server_to_match(server) {
        let (run, gate) = server.release();
        for prefix in ["mpa", "input", &format!("mpa-{run}")] {
            server.alice.refused("NOT_FOUND", &["approve", prefix]);
        }
        assert_eq!(gate_id(&server.alice.json(&["gate", &run[..8]])), gate);
        assert_eq!(run_id(&server.alice.json(&["show", &run[..8]])), run);
    }
}
