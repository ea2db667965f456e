//! Lists that are cut short, or read a page at a time, lose nothing and repeat nothing.

use serde_json::Value;

use super::rig::{Rig, column, finish, waiting};
use crate::support::{Project, eventually, text};

/// More than the 500 that the command line asks a source for at once.
pub const LONG_LIST: usize = 520;

pub fn limits_and_offsets_cut_the_same_lists(rig: &impl Rig) {
    let project = rig.project();
    let started = [(); 3].map(|()| waiting(rig));

    let gates = column(project, &["gates"], "gate_id");
    assert_eq!(gates.len(), 3);
    let first_two = column(project, &["gates", "--limit", "2"], "gate_id");
    assert_eq!(first_two, gates[..2]);

    let waiting_runs = ["runs", "--status", "waiting"];
    let runs = eventually("the runs to be listed", || {
        let runs = column(project, &waiting_runs, "run_id");
        let is_listed = |(run, _): &(String, Value)| runs.iter().any(|listed| listed == run);
        started.iter().all(is_listed).then_some(runs)
    });
    let limited = [&waiting_runs[..], &["--limit", "2"]].concat();
    assert_eq!(column(project, &limited, "run_id"), runs[..2]);

    for (run, gate) in &started {
        finish(rig, run, gate);
    }
    a_trace_can_be_read_from_any_entry(project, &started[0].0);
}

fn a_trace_can_be_read_from_any_entry(project: &Project, run: &str) {
    let whole = project.json(&["trace", run]);
    let whole = whole.as_array().unwrap();
    assert!(whole.len() >= 2, "{whole:?}");
    for start in [0, 1, whole.len() - 1] {
        let from = start.to_string();
        let page = project.json(&["trace", run, "--start", &from, "--limit", "1"]);
        assert_eq!(page.as_array().unwrap()[..], whole[start..=start]);
    }
    let past_the_end = project.json(&["trace", run, "--start", "1000"]);
    assert!(past_the_end.as_array().unwrap().is_empty());
}

/// The source must have no runs to begin with.
pub fn check_a_long_list(rig: &impl Rig) {
    let mut started: Vec<_> = (0..LONG_LIST).map(|_| rig.start()).collect();
    started.sort();
    assert_eq!(every_waiting_run(rig.project()), started);
}

/// Reads the runs in each way that lists them, and returns their ids, sorted, once all agree.
pub fn every_waiting_run(project: &Project) -> Vec<String> {
    let sorted_ids = |args: &[&str]| {
        let ids = column(project, args, "run_id");
        let mut ids: Vec<_> = ids.iter().map(|id| text(id).to_owned()).collect();
        ids.sort();
        ids
    };
    let ids = sorted_ids(&["runs"]);
    assert!(ids.is_sorted_by(|a, b| a < b), "a run is listed twice");
    assert_eq!(sorted_ids(&["runs", "--status", "waiting"]), ids);
    assert_eq!(sorted_ids(&["gates"]), ids);
    // One of these is on a later page, after a page where the filter matches nothing.
    for id in [&ids[0], &ids[ids.len() - 1]] {
        let matches = sorted_ids(&["runs", "--filter", id, "--limit", "100"]);
        assert_eq!(matches, std::slice::from_ref(id));
    }
    ids
}
