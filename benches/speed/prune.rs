//! `prune`: the space that it gives back, and how long it keeps a decision waiting.

use std::time::Instant;

use crate::percentile;
use crate::support::{Project, gate_id};

pub fn run() {
    let project = Project::new();
    holdpoint::fill(&project.path(".holdpoint"), 200_000, 10_000, |_| {}).unwrap();
    let mib = || {
        project
            .path(".holdpoint/store.sqlite")
            .metadata()
            .unwrap()
            .len()
            >> 20
    };
    let gates = project.json(&["gates", "--filter", "workflow:access"]);
    let mut decisions = gates.as_array().unwrap().iter().map(|gate| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let began = Instant::now();
        project.json(&["approve", gate_id(gate), "--detach"]);
        began.elapsed()
    });
    let at_rest: Vec<_> = decisions.by_ref().take(50).collect();

    let (before, began) = (mib(), Instant::now());
    let mut prune = project.spawn(&["prune", "--older-than", "1h"]);
    let process = prune.0.as_mut().unwrap();
    let meanwhile: Vec<_> = decisions
        .take_while(|_| process.try_wait().unwrap().is_none())
        .collect();
    assert_eq!(prune.finish().status, 0);
    println!(
        "{before} MiB became {} MiB in {:.0?}",
        mib(),
        began.elapsed()
    );
    for (when, samples) in [("at rest", at_rest), ("meanwhile", meanwhile)] {
        let [median, p95, worst] = [50, 95, 100].map(|percent| percentile(&samples, percent));
        println!("`approve` {when}: median {median:.0} ms, p95 {p95:.0} ms, worst {worst:.0} ms");
    }
}
