//! Invents a large history, for measuring with. No step is run, but what waits can be decided like any gate.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::Engine;
use super::decide::resolve;
use super::progress::end;
use crate::model::policy::{Roles, Rules};
use crate::model::{
    Actor, Code, Decision, Due, DueAction, GateId, GateKind, Refusal, Result, RunId, RunStatus,
    Time, Who,
};
use crate::store::{Event, GateContent, GateRecord, Part, Pin, RunRecord, Tx, new_id};
use crate::workflow::{self, Workflow};

const BATCH: usize = 20_000;
const DAY: u64 = 86_400_000;
const PEOPLE: [&str; 6] = ["alice", "bob", "carol", "dana", "erin", "farid"];
const SERVICES: [&str; 7] = [
    "checkout",
    "search",
    "billing",
    "gateway",
    "mobile-api",
    "ledger",
    "mailer",
];
const ARTIFACT: (&str, &str) = (
    "plan.diff",
    "--- a/deploy.toml\n+++ b/deploy.toml\n@@ -1,3 +1,3 @@\n [rollout]\n-replicas = 4\n+replicas = 6\n canary = true\n",
);

/// A workflow's name, how its gates' titles begin, and its gate.
const SORTS: [(&str, &str, &str); 5] = [
    (
        "release",
        "Ship",
        "approval, artifacts: [plan.diff], policy: {roles: [engineering, security]}",
    ),
    (
        "refund",
        "Refund",
        "input, answer: {type: object, properties: {amount: {type: number, minimum: 0}}}",
    ),
    ("access", "Grant access to", "approval"),
    ("triage", "Triage an alert from", "agent"),
    ("canary", "Soak", "timer, for: 7d"),
];

struct Filler<'a> {
    engine: &'a Engine,
    /// Each sort's workflow, with the digest it is frozen under.
    sorts: Vec<(Workflow, String)>,
    artifact: Pin,
    now: Time,
    runs: usize,
    gates: usize,
}

impl Engine {
    /// The newest `gates` of the `runs` wait. None is due for a week. Their files go in the store's `filled` folder.
    pub fn fill(&self, runs: usize, gates: usize, mut progress: impl FnMut(usize)) -> Result<()> {
        if self.store.exists() || gates > runs {
            let message = "filling needs a folder with no store in it, and no more gates than runs";
            return Err(Refusal::new(
                Code::NotAllowed,
                message,
                "Nothing was changed.",
            ));
        }
        let dir = self.store.folder("filled")?;
        let members = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let roles = Roles::from([
            ("engineering".into(), members(&PEOPLE[..3])),
            ("security".into(), members(&PEOPLE[3..])),
        ]);
        let mut sorts = Vec::new();
        for (name, verb, gate) in SORTS {
            let text = format!(
                "steps:\n  - {{id: plan, pure: cat, with: '{{{{ params }}}}'}}
  - {{id: review, title: '{verb} {{{{ params.service }}}}?', with: '{{{{ steps.plan }}}}', gate: {gate}}}
  - {{id: apply, effect: echo applied}}\n"
            );
            let workflow =
                workflow::load(&write(&dir, &format!("{name}.yaml"), &text)?, &roles, &[])?;
            sorts.push(
                self.store
                    .write(|tx| tx.freeze(&workflow))
                    .map(|digest| (workflow, digest))?,
            );
        }
        write(&dir, ARTIFACT.0, ARTIFACT.1)?;
        let copier = self.store.copier();
        let filler = Filler {
            engine: self,
            sorts,
            artifact: copier.pin(&dir, ARTIFACT.0)?,
            now: Time::now(),
            runs,
            gates,
        };
        for start in (0..runs).step_by(BATCH) {
            let batch = start..runs.min(start + BATCH);
            self.store.write_in_bulk(|tx| {
                // All the runs first: the full-text index is quick only while nothing else is written.
                let begun = batch
                    .clone()
                    .map(|n| filler.begin(tx, &dir, n))
                    .collect::<Result<Vec<_>>>()?;
                batch
                    .clone()
                    .zip(begun)
                    .try_for_each(|(n, (run, params))| filler.live(tx, n, run, params))
            })?;
            progress(batch.end);
        }
        Ok(())
    }
}

fn write(dir: &Path, name: &str, text: &str) -> Result<std::path::PathBuf> {
    let path = dir.join(name);
    std::fs::write(&path, text)
        .map_err(|error| Refusal::io(format_args!("write {}", path.display()), &error))?;
    Ok(path)
}

/// A number below `sides` that looks random, but is the same in every store for the same run and question.
fn roll(run: usize, question: u64, sides: usize) -> usize {
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(run as u64 + (question << 40))) >> 32) as usize % sides
}

impl Filler<'_> {
    fn begin(&self, tx: &Tx, dir: &Path, n: usize) -> Result<(RunRecord, Value)> {
        let ((workflow, definition), (_, verb, _)) =
            (&self.sorts[n % SORTS.len()], SORTS[n % SORTS.len()]);
        let (service, by) = (
            SERVICES[roll(n, 1, SERVICES.len())],
            PEOPLE[roll(n, 2, PEOPLE.len())],
        );
        let version = format!(
            "{}.{}.{}",
            roll(n, 3, 9) + 1,
            roll(n, 4, 40),
            roll(n, 5, 20)
        );
        let params = json!({"service": service, "version": version, "changes": roll(n, 6, 90) + 1});
        let mut run = RunRecord {
            id: RunId(new_id()?),
            workflow: workflow.name.clone(),
            title: format!("{verb} {service} {version}?"),
            definition: definition.clone(),
            file: Some(dir.join(format!("{}.yaml", workflow.name))),
            dir: dir.into(),
            started_by: by.into(),
            authors: vec![by.into()],
            attempt: 1,
            started_at: Time(
                self.now.0 - (365 * DAY * (self.runs - n) as u64 / self.runs as u64) as i64,
            ),
            step: "plan".into(),
            correlation_id: Some(format!("OPS-{}", 1_000_000 + n)),
            ..RunRecord::default()
        };
        tx.insert_run(&mut run, &params).map(|()| (run, params))
    }

    /// Takes the run to its gate, and an old one on to its end.
    fn live(&self, tx: &Tx, n: usize, mut run: RunRecord, params: Value) -> Result<()> {
        let (tx, run, workflow) = (
            &tx.at(run.started_at),
            &mut run,
            &self.sorts[n % SORTS.len()].0,
        );
        let starter = Who::new(&run.started_by, Actor::Person);
        tx.append(
            run,
            Event::new("run_started", format!("started by {}", starter.name)).by(&starter),
        )?;
        step(tx, run, "pure", "cat", &params)?;
        let (mut gate, content) = self.gate(workflow, run, n, params)?;
        (run.at, run.step) = (1, gate.step.clone());
        tx.insert_gate(run, &gate, &content)?;
        tx.keep_copies(run, &gate.artifacts)?;
        tx.append(run, super::open::opened(&gate))?;
        if n >= self.runs - self.gates {
            (run.status, run.gate) = (RunStatus::Waiting, Some(gate.id.clone()));
            return tx.save_run(run);
        }
        let approved = roll(n, 7, 10) > 0;
        let (decision, comment) = if approved {
            (Decision::Approve, None)
        } else {
            (Decision::Reject, Some("not this week".into()))
        };
        let voters = [PEOPLE[roll(n, 8, 3)], PEOPLE[3 + roll(n, 9, 3)]];
        for voter in &voters[..if approved && gate.rules.is_some() {
            2
        } else {
            1
        }] {
            resolve(
                tx,
                run,
                &mut gate,
                &Who::new(*voter, Actor::Person),
                decision,
                comment.clone(),
                &Value::Null,
            )?;
        }
        if !approved {
            run.rejection = comment;
            return end(tx, run, RunStatus::Rejected);
        }
        (run.at, run.step, run.steps_taken) = (2, "apply".into(), 2);
        if roll(n, 10, 30) == 0 {
            return self.engine.progress(tx, run)?.fail_step(
                tx,
                run,
                "exited with status 1",
                Some(1),
            );
        }
        step(tx, run, "effect", "echo applied", &"applied".into())?;
        end(tx, run, RunStatus::Completed)
    }

    fn gate(
        &self,
        workflow: &Workflow,
        run: &RunRecord,
        n: usize,
        inputs: Value,
    ) -> Result<(GateRecord, GateContent)> {
        let step = workflow.steps[1].gate();
        let kind = step.map(|step| step.kind).unwrap_or_default();
        let at = self.now.plus(Duration::from_millis(
            7 * DAY + roll(n, 11, 80 * 1_440) as u64 * 60_000,
        ));
        let due = match kind {
            GateKind::Timer => Some(Due {
                at,
                action: DueAction::Wake,
                then: Some("apply".into()),
            }),
            _ => (roll(n, 12, 3) > 0).then(|| Due {
                at,
                action: DueAction::Timeout,
                then: Some("rejected".into()),
            }),
        };
        let gate = GateRecord {
            id: GateId(new_id()?),
            step: "review".into(),
            kind,
            title: run.title.clone(),
            opened_at: run.started_at,
            due,
            rules: step
                .and_then(|step| step.policy.as_ref())
                .map(|policy| Rules::new(policy, &workflow.roles, &run.authors)),
            artifacts: step
                .iter()
                .flat_map(|step| &step.artifacts)
                .map(|_| self.artifact.clone())
                .collect(),
            ..GateRecord::default()
        };
        Ok((
            gate,
            GateContent {
                inputs,
                answer_schema: step.and_then(|step| step.answer.clone()),
                ..GateContent::default()
            },
        ))
    }
}

fn step(tx: &Tx, run: &mut RunRecord, class: &str, command: &str, output: &Value) -> Result<()> {
    tx.append(
        run,
        Event::new("step_started", command).with("class", class),
    )?;
    tx.append(
        run,
        Event::new("step_finished", "finished").with("output", output.clone()),
    )?;
    run.steps_taken += 1;
    tx.set_value(run, Part::Step(&run.step), output)
}
