//! The engine in one process, on a real store, with a clock that the test sets.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::Engine;
use crate::model::{Actor, RunId, RunStatus, Start, Time, Who};
use crate::store::Store;

const WEEK: i64 = 7 * 86_400_000;

/// Does the work of the driver that the engine would have started.
fn drive(engine: &Engine, id: &RunId) -> RunStatus {
    let lock = engine.store.open_lock(&id.0).unwrap();
    lock.0.lock().unwrap();
    engine.drive(id, &lock).unwrap();
    engine.read_run(id).unwrap().0.status
}

#[test]
fn every_time_comes_from_the_injected_clock() {
    let project = tempfile::tempdir().unwrap();
    let millis = Arc::new(AtomicI64::new(0));
    let read = millis.clone();
    let clock = Box::new(move || Time(read.load(Ordering::SeqCst)));
    let store = Store::with_clock(project.path().join(".holdpoint"), false, clock);
    let mut engine = Engine::new(store).unwrap();
    engine.program = "true".into();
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

    let day = std::time::Duration::from_secs(86_400);
    assert_eq!(engine.prune(&who, day, true, |_| {}).unwrap().runs, 0);
    millis.store(2 * WEEK, Ordering::SeqCst);
    assert_eq!(engine.prune(&who, day, true, |_| {}).unwrap().runs, 1);
}
