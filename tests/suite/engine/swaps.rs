//! Seeded random mixes of approvals, rejections, swapped scripts and repins.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::support::{Project, gate_id, run_id, text};

#[derive(Clone, Copy, Debug)]
enum Move {
    Approve,
    Reject,
    /// Writes a new script and repins it.
    Swap,
    /// Puts the script's first version back.
    Restore,
}

/// The script is a pin, an artifact of both gates, or both. Only a pin is watched past an effect, so only it gets `staging`.
fn workflow(is_pin: bool, is_artifact: bool, on_reject: &str) -> String {
    let artifacts = if is_artifact { "[x.sh]" } else { "[]" };
    let gate = |id| {
        format!(
            "{{id: {id}, gate: approval, policy: {{quorum: 1}}, artifacts: {artifacts}, on_reject: {on_reject}}}"
        )
    };
    let (pins, staging) = if is_pin {
        ("[x.sh]", "effect: sh x.sh staging")
    } else {
        ("[]", "pure: 'true'")
    };
    format!(
        "pins: {pins}
steps:
  - {{id: draft, pure: 'true'}}
  - {}
  - {}
  - {{id: staging, {staging}}}
  - {{id: soak, gate: timer, for: 1h}}
  - {{id: ship, effect: sh x.sh ship, next: completed}}
  - {{id: undo, effect: sh x.sh undo, next: rejected}}",
        gate("security"),
        gate("release")
    )
}

struct Walk {
    project: Project,
    run: Value,
    version: usize,
    /// The versions that each gate has approved.
    approved: HashMap<String, HashSet<usize>>,
    effects_seen: usize,
}

impl Walk {
    fn write(&mut self, version: usize) {
        self.version = version;
        self.project
            .write("x.sh", format!("echo $1 {version} >> log"));
    }

    fn make(&mut self, next: Move, new_version: usize) {
        let id = run_id(&self.run).to_owned();
        let held = !self.run["attention"].is_null();
        match next {
            Move::Approve | Move::Reject if held => drop(self.project.run(&["repin", &id])),
            Move::Approve => {
                if self.project.run(&["approve", gate_id(&self.run)]).status == 0
                    && self.run["step"] != "soak"
                {
                    self.approved
                        .entry(text(&self.run["step"]).into())
                        .or_default()
                        .insert(self.version);
                }
            }
            Move::Reject => drop(self.project.run(&["reject", gate_id(&self.run)])),
            Move::Swap | Move::Restore => {
                self.write(if matches!(next, Move::Swap) {
                    new_version
                } else {
                    0
                });
                let verb = if held && matches!(next, Move::Restore) {
                    "retry"
                } else {
                    "repin"
                };
                self.project.run(&[verb, &id]);
            }
        }
        self.run = self.project.stopped(&id);
    }

    fn has_ended(&self) -> bool {
        self.run["status"] != "waiting"
    }

    /// Returns the steps that have run, once each new one is known to have run an approved version.
    fn check_effects(&mut self, is_pin: bool) -> Vec<String> {
        let log = self.project.read("log");
        let effects: Vec<_> = log
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .collect();
        for (step, version) in &effects[self.effects_seen..] {
            // The artifact of a gate that said no at its first asking is nobody's to vouch for.
            if is_pin || *step != "undo" {
                let version = version.parse().unwrap();
                assert!(
                    self.approved
                        .values()
                        .all(|versions| versions.contains(&version)),
                    "{log}{:?}",
                    self.approved
                );
            }
            assert!(
                *step == "undo" || self.approved.len() == 2,
                "{step} ran after only {:?}",
                self.approved
            );
        }
        self.effects_seen = effects.len();
        effects.iter().map(|(step, _)| step.to_string()).collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_effect_runs_only_a_script_that_every_approving_gate_has_seen_and_the_run_can_always_end(
        (is_pin, is_artifact) in prop::sample::select(&[(true, false), (false, true), (true, true)][..]),
        on_reject in prop::sample::select(&["undo", "draft"][..]),
        moves in prop::collection::vec(prop_oneof![6 => Just(Move::Approve), 4 => Just(Move::Swap), 2 => Just(Move::Reject), 1 => Just(Move::Restore)], 6..16),
    ) {
        let mut walk = Walk { project: Project::new(), run: Value::Null, version: 0, approved: HashMap::new(), effects_seen: 0 };
        walk.write(0);
        walk.run = walk.project.start(&workflow(is_pin, is_artifact, on_reject));
        for (n, next) in moves.into_iter().chain([Move::Approve; 12]).enumerate() {
            if !walk.has_ended() {
                walk.make(next, n + 1);
                walk.check_effects(is_pin);
            }
        }
        prop_assert!(matches!(text(&walk.run["status"]), "completed" | "rejected"), "{}", walk.run);
        // Only a rejection that leads back to the draft may take a run through an effect twice.
        let effects = walk.check_effects(is_pin);
        prop_assert!(on_reject == "draft" || effects.iter().collect::<HashSet<_>>().len() == effects.len(), "{:?}", effects);
    }
}
