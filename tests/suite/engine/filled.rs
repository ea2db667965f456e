//! Stores of many runs, made as the benchmarks make theirs.

use std::collections::HashSet;

use super::{column, items};
use crate::support::{Project, gate_id};

fn filled(runs: usize, gates: usize) -> Project {
    let project = Project::new();
    holdpoint::fill(&project.path(".holdpoint"), runs, gates, |_| {}).unwrap();
    project
}

#[test]
fn every_sort_of_filled_gate_can_be_decided() {
    let project = filled(50, 5);
    let gates = project.json(&["gates"]);
    assert_eq!(
        column(&gates, "kind")
            .into_iter()
            .collect::<HashSet<_>>()
            .len(),
        4
    );
    for gate in items(&gates) {
        if !gate["policy"].is_null() {
            assert_eq!(
                project.by("dana").json(&["approve", gate_id(gate)])["status"],
                "waiting"
            );
        }
        assert_eq!(
            project.json(&["approve", gate_id(gate)])["status"],
            "completed"
        );
    }
    assert!(holdpoint::fill(&project.path(".holdpoint"), 1, 1, |_| {}).is_err());
}

#[test]
fn listing_auditing_and_pruning_lose_nothing_between_pages() {
    let project = filled(1_200, 30);
    let tickets: Vec<_> = (1_000_000..1_001_200)
        .rev()
        .map(|n| format!("OPS-{n}"))
        .collect();
    for filter in ["", "ops-100", "op", "!nothing"] {
        assert_eq!(
            column(
                &project.json(&["runs", "--filter", filter]),
                "correlation_id"
            ),
            tickets,
            "{filter}"
        );
    }
    assert_eq!(
        column(&project.audit(&[]), "kind")
            .iter()
            .filter(|kind| **kind == "run_started")
            .count(),
        1_200
    );
    assert_eq!(
        project.json(&["prune", "--older-than", "0s"])["runs"],
        1_170
    );
    assert_eq!(
        column(
            &project.json(&["runs", "--filter", "ops-100"]),
            "correlation_id"
        ),
        tickets[..30]
    );
}
