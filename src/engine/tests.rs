//! The engine in one process, on a real store, with a clock that the test sets.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::Engine;
use crate::model::{
    Action, Actor, Ask, AuditQuery, PermissionRequest, RuleTerms, RunId, RunStatus, Start, Time,
    Who,
};
use crate::store::Store;

const WEEK: i64 = 7 * 86_400_000;

/// Does the work of the driver that the engine would have started.
fn drive(engine: &Engine, id: &RunId) -> RunStatus {
    let lock = engine.store.open_lock(&id.0).unwrap();
    lock.0.lock().unwrap();
    engine.drive(id, &lock).unwrap();
    engine.read_run(id).unwrap().0.status
}

/// An engine that starts no drivers, and the time that it reads.
fn engine_with_clock() -> (tempfile::TempDir, Engine, Arc<AtomicI64>) {
    let project = tempfile::tempdir().unwrap();
    let millis = Arc::new(AtomicI64::new(0));
    let read = millis.clone();
    let clock = Box::new(move || Time(read.load(Ordering::SeqCst)));
    let store = Store::with_clock(project.path().join(".holdpoint"), false, clock);
    let mut engine = Engine::new(store).unwrap();
    engine.program = "/usr/bin/true".into();
    (project, engine, millis)
}

#[test]
fn a_schedule_outlives_any_jump_of_the_clock_and_fires_no_slot_twice() {
    const MINUTE: i64 = 60_000;
    const YEAR: i64 = 365 * 1_440;
    let (project, engine, millis) = engine_with_clock();
    let workflow = "triggers: [{cron: '* * * * *'}]\nsteps: [{id: g, gate: approval}]";
    std::fs::write(project.path().join("often.yaml"), workflow).unwrap();
    let catalog = engine.catalog().unwrap();
    for (minute, fires, warns) in [
        (100, false, false),
        (101, true, false),
        (YEAR, true, false),
        (YEAR + 1, true, false),
        (105, true, true),
        (106, true, false),
        // Set back over slots that have fired.
        (105, false, true),
        (106, false, false),
        (107, true, false),
        // Set back to before the schedule was first seen.
        (50, false, true),
        (51, true, false),
        // A small correction after a time of rest brings back none of the slots that were let go.
        (80, true, false),
        (79, false, true),
        (80, false, false),
    ] {
        millis.store(minute * MINUTE + 1, Ordering::SeqCst);
        let warnings = engine.queue_slots(&catalog).unwrap();
        engine.queue_slots(&catalog).unwrap();
        let seen = (engine.deliver_next().unwrap(), !warnings.is_empty());
        assert_eq!(seen, (fires, warns), "minute {minute}");
    }
}

#[test]
fn a_run_for_which_no_driver_can_start_says_so_until_it_is_retried() {
    let (project, mut engine, _) = engine_with_clock();
    engine.program = project.path().into();
    let start = Start {
        file: project.path().join("one.yaml"),
        dir: project.path().into(),
        ..Start::default()
    };
    std::fs::write(&start.file, "steps: [{id: a, pure: 'true'}]").unwrap();
    let who = Who::new("carol", Actor::Person);
    let id = engine.start(&who, start).unwrap();
    // A tick may find the run locked by a process that another test is just starting.
    let attention = (0..10_000).find_map(|_| {
        let _ = engine.tick();
        engine.read_run(&id).unwrap().0.attention
    });
    let attention = attention.unwrap();
    assert!(attention.detail.contains("as a driver: Permission denied"));

    let retry = Action::Retry {
        run: id.clone(),
        comment: None,
    };
    engine.act(&who, retry).unwrap();
    assert_eq!(drive(&engine, &id), RunStatus::Completed);
}

#[test]
fn every_time_comes_from_the_injected_clock() {
    let (project, engine, millis) = engine_with_clock();
    let file = project.path().join("soak.yaml");
    let steps = "steps: [{id: soak, gate: timer, for: 7d}, {id: ship, effect: echo shipped}]";
    std::fs::write(&file, steps).unwrap();
    let start = Start {
        file,
        dir: project.path().into(),
        ..Start::default()
    };
    let who = Who::new("carol", Actor::Person);
    let id = engine.start(&who, start).unwrap();
    assert_eq!(drive(&engine, &id), RunStatus::Waiting);
    assert_eq!(engine.next_due().unwrap(), Some(Time(WEEK)));

    millis.store(WEEK - 1, Ordering::SeqCst);
    assert_eq!(engine.tick().unwrap().moved, []);
    millis.store(WEEK, Ordering::SeqCst);
    assert_eq!(engine.tick().unwrap().moved, std::slice::from_ref(&id));
    assert_eq!(drive(&engine, &id), RunStatus::Completed);

    let trace = engine.store.read(|tx| tx.trace(&tx.run(&id)?, 0, 99));
    let times: Vec<_> = trace.unwrap().iter().map(|entry| entry.at).collect();
    assert_eq!(
        times,
        [0, 0, WEEK, WEEK, WEEK, WEEK].map(|at| Some(Time(at)))
    );

    let dry_run = super::PruneOptions {
        age: std::time::Duration::from_hours(24),
        dry_run: true,
        keep_audit: false,
        rebuild: false,
    };
    assert_eq!(engine.prune(&who, dry_run, |_| {}).unwrap().runs, 0);
    millis.store(2 * WEEK, Ordering::SeqCst);
    assert_eq!(engine.prune(&who, dry_run, |_| {}).unwrap().runs, 1);
}

fn request(engine: &Engine, command: &str) -> RunId {
    let request = PermissionRequest {
        tool: "Bash".into(),
        ..PermissionRequest::default()
    };
    let ask = Ask {
        title: command.into(),
        with: Some(serde_json::json!({"command": command})),
        request: Some(request),
        ..Ask::default()
    };
    engine.ask(&Who::new("ana", Actor::Assistant), ask).unwrap()
}

#[test]
fn rules_expire_and_old_requests_are_pruned_but_stay_in_the_audit() {
    let (_project, engine, millis) = engine_with_clock();
    let ana = Who::new("ana", Actor::Person);
    let terms = RuleTerms {
        pattern: Some("make".into()),
        until: Some(Time(WEEK)),
        ..RuleTerms::default()
    };
    engine.add_rule(&ana, terms).unwrap();
    let old = request(&engine, "make old");
    let waiting = request(&engine, "ls");
    let ask = Ask {
        title: "Not a request".into(),
        ..Ask::default()
    };
    let other = engine.ask(&ana, ask).unwrap();
    engine.cancel(&ana, other.clone(), None, None).unwrap();
    millis.store(WEEK - 1, Ordering::SeqCst);
    let recent = request(&engine, "make recent");
    millis.store(WEEK, Ordering::SeqCst);
    let late = request(&engine, "make late");

    let status = |id| engine.read_run(id).ok().map(|(run, _)| run.status);
    engine.tick().unwrap();
    assert_eq!(status(&old), Some(RunStatus::Completed));
    millis.store(WEEK * 3 / 2, Ordering::SeqCst);
    engine.tick().unwrap();
    let expected = [
        None,
        Some(RunStatus::Waiting),
        Some(RunStatus::Cancelled),
        Some(RunStatus::Completed),
        Some(RunStatus::Waiting),
    ];
    assert_eq!(
        [&old, &waiting, &other, &recent, &late].map(status),
        expected
    );
    let audit = engine
        .store
        .read(|tx| tx.audit(&AuditQuery::default()))
        .unwrap();
    assert!(
        audit
            .iter()
            .any(|line| line["run_id"] == old.0 && line["actor"] == "rule")
    );
}
