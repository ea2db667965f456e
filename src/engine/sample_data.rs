//! Invents a large history for the benchmarks. No step is run, but a gate that waits can be decided
//! like any other.
//!
//! It writes records directly, since taking a million runs through the machine would be slow.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::handle::Engine;
use crate::machine::add_decision;
use crate::model::policy::{Roles, Rules};
use crate::model::{
    Actor, Code, Decision, Due, DueAction, Event, Failure, GateContent, GateId, GateKind,
    GateRecord, Pin, Refusal, Result, RunId, RunRecord, RunStatus, StepClass, Time, ValueKey, Who,
};
use crate::store::{Tx, new_id};
use crate::workflow::{self, Workflow};

/// How many runs go into one transaction.
const BATCH: usize = 20_000;
const DAY_MILLIS: u64 = 86_400_000;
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
const ARTIFACT_NAME: &str = "plan.diff";
const ARTIFACT_TEXT: &str = "--- a/deploy.toml\n+++ b/deploy.toml\n@@ -1,3 +1,3 @@\n [rollout]\n-replicas = 4\n+replicas = 6\n canary = true\n";

/// Each sample workflow's name, the words that its titles begin with, and its gate as YAML.
const SAMPLES: [(&str, &str, &str); 5] = [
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

struct SampleWorkflow {
    workflow: Workflow,
    /// The digest that it is frozen under.
    definition: String,
    verb: &'static str,
}

struct Generator {
    workflows: Vec<SampleWorkflow>,
    dir: PathBuf,
    artifact: Pin,
    now: Time,
    runs: usize,
    gates: usize,
}

/// One invented run while its history is written.
struct SampleRun {
    /// Its place among all the runs, from the oldest.
    number: usize,
    record: RunRecord,
    params: Value,
}

impl Engine {
    /// The newest `gates` of the `runs` wait. None is due for a week. Their files go in the store's
    /// `filled` folder.
    pub fn fill_with_samples(
        &self,
        runs: usize,
        gates: usize,
        mut progress: impl FnMut(usize),
    ) -> Result<()> {
        if self.store.exists() || gates > runs {
            let message = "filling needs a folder with no store in it, and no more gates than runs";
            let hint = "Nothing was changed.";
            return Err(Refusal::new(Code::NotAllowed, message, hint));
        }
        let dir = self.store.folder("filled")?;
        let workflows = self.write_sample_workflows(&dir)?;
        write(&dir, ARTIFACT_NAME, ARTIFACT_TEXT)?;
        let copier = self.store.copier();
        let generator = Generator {
            workflows,
            artifact: copier.pin(&dir, ARTIFACT_NAME)?,
            dir,
            now: self.now(),
            runs,
            gates,
        };
        for start in (0..runs).step_by(BATCH) {
            let end = runs.min(start + BATCH);
            self.store.write_in_bulk(|tx| {
                // All the runs first: the full-text index is quick only while nothing else is
                // written.
                let mut batch = Vec::new();
                for number in start..end {
                    batch.push(generator.insert_run(tx, number)?);
                }
                for mut run in batch {
                    generator.write_history(tx, &mut run)?;
                    tx.save_run(&run.record)?;
                }
                Ok(())
            })?;
            progress(end);
        }
        Ok(())
    }

    fn write_sample_workflows(&self, dir: &Path) -> Result<Vec<SampleWorkflow>> {
        let members = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let roles = Roles::from([
            ("engineering".into(), members(&PEOPLE[..3])),
            ("security".into(), members(&PEOPLE[3..])),
        ]);
        let mut workflows = Vec::new();
        for (name, verb, gate) in SAMPLES {
            let text = format!(
                "steps:\n  - {{id: plan, pure: cat, with: '{{{{ params }}}}'}}
  - {{id: review, title: '{verb} {{{{ params.service }}}}?', with: '{{{{ steps.plan }}}}', gate: {gate}}}
  - {{id: apply, effect: echo applied}}\n"
            );
            let file = write(dir, &format!("{name}.yaml"), &text)?;
            let workflow = workflow::load(&file, &roles, &[])?;
            workflows.push(SampleWorkflow {
                definition: self.store.write(|tx| tx.freeze(&workflow))?,
                workflow,
                verb,
            });
        }
        Ok(workflows)
    }
}

fn write(dir: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = dir.join(name);
    std::fs::write(&path, text)
        .map_err(|error| Refusal::io(format_args!("write {}", path.display()), &error))?;
    Ok(path)
}

/// A number below `sides` that looks random, but is the same in every store for the same run and
/// question.
fn roll(run: usize, question: u64, sides: usize) -> usize {
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(run as u64 + (question << 40))) >> 32) as usize % sides
}

impl Generator {
    fn sample(&self, number: usize) -> &SampleWorkflow {
        &self.workflows[number % self.workflows.len()]
    }

    fn insert_run(&self, tx: &Tx, number: usize) -> Result<SampleRun> {
        let sample = self.sample(number);
        let name = &sample.workflow.name;
        let service = SERVICES[roll(number, 1, SERVICES.len())];
        let starter = PEOPLE[roll(number, 2, PEOPLE.len())];
        let major = roll(number, 3, 9) + 1;
        let version = format!("{major}.{}.{}", roll(number, 4, 40), roll(number, 5, 20));
        let changes = roll(number, 6, 90) + 1;
        let params = json!({"service": service, "version": version, "changes": changes});
        // The runs are spread evenly over the past year.
        let age = 365 * DAY_MILLIS * (self.runs - number) as u64 / self.runs as u64;
        let mut record = RunRecord {
            id: RunId(new_id()?),
            workflow: name.clone(),
            title: format!("{} {service} {version}?", sample.verb),
            definition: sample.definition.clone(),
            file: Some(self.dir.join(format!("{name}.yaml"))),
            dir: self.dir.clone(),
            started_by: starter.into(),
            authors: vec![starter.into()],
            attempt: 1,
            started_at: Time(self.now.0 - age as i64),
            step: "plan".into(),
            correlation_id: Some(format!("OPS-{}", 1_000_000 + number)),
            ..RunRecord::default()
        };
        tx.insert_run(&mut record, &params)?;
        Ok(SampleRun {
            number,
            record,
            params,
        })
    }

    /// Takes the run to its gate, and an old one on to its end.
    fn write_history(&self, tx: &Tx, run: &mut SampleRun) -> Result<()> {
        let starter = Who::new(&run.record.started_by, Actor::Person);
        let started = Event::RunStarted {
            other_authors: Vec::new(),
            starter: starter.name.clone(),
            parent_job_id: None,
        };
        run.log(tx, started, Some(&starter))?;
        run.take_step(tx, StepClass::Pure, "cat", run.params.clone())?;
        let mut gate = self.open_gate(tx, run)?;
        if run.number >= self.runs - self.gates {
            run.record.status = RunStatus::Waiting;
            run.record.gate = Some(gate.id);
            return Ok(());
        }
        if roll(run.number, 7, 10) == 0 {
            run.record.rejection = Some("not this week".into());
            run.vote(tx, &mut gate, Decision::Reject)?;
            return run.end(tx, RunStatus::Rejected);
        }
        run.vote(tx, &mut gate, Decision::Approve)?;
        run.record.step_index = 2;
        run.record.step = "apply".into();
        run.record.steps_taken = 2;
        if roll(run.number, 10, 30) == 0 {
            return run.fail(tx);
        }
        run.take_step(tx, StepClass::Effect, "echo applied", "applied".into())?;
        run.end(tx, RunStatus::Completed)
    }

    fn open_gate(&self, tx: &Tx, run: &mut SampleRun) -> Result<GateRecord> {
        let workflow = &self.sample(run.number).workflow;
        let mut gate = GateRecord {
            id: GateId(new_id()?),
            step: "review".into(),
            title: run.record.title.clone(),
            opened_at: run.record.started_at,
            ..GateRecord::default()
        };
        let mut content = GateContent {
            inputs: run.params.clone().into(),
            ..GateContent::default()
        };
        if let Some(step) = workflow.steps[1].gate() {
            let rules = |policy| Rules::new(policy, &workflow.roles, &run.record.authors);
            gate.kind = step.kind;
            gate.rules = step.policy.as_ref().map(rules);
            gate.artifacts = vec![self.artifact.clone(); step.artifacts.len()];
            content.answer_schema.clone_from(&step.answer);
        }
        gate.due = self.due(run.number, gate.kind);
        run.record.step_index = 1;
        run.record.step.clone_from(&gate.step);
        tx.insert_gate(&run.record, &gate, &content)?;
        tx.keep_copies(&run.record, &gate.artifacts)?;
        let opened = Event::GateOpened {
            title: gate.title.clone(),
            gate_id: gate.id.clone(),
            gate: gate.kind,
        };
        run.log(tx, opened, None)?;
        Ok(gate)
    }

    /// Every timer has a due time, and so do two in three of the other gates.
    fn due(&self, number: usize, kind: GateKind) -> Option<Due> {
        let (action, then) = match kind {
            GateKind::Timer => (DueAction::Wake, "apply"),
            _ if roll(number, 12, 3) > 0 => (DueAction::Timeout, "rejected"),
            _ => return None,
        };
        let extra_minutes = roll(number, 11, 80 * 1_440) as u64;
        let wait = Duration::from_millis(7 * DAY_MILLIS + extra_minutes * 60_000);
        Some(Due {
            at: self.now.plus(wait),
            action,
            then: Some(then.into()),
        })
    }
}

impl SampleRun {
    /// Everything in a sample run happens at the moment when it starts.
    fn log(&mut self, tx: &Tx, event: Event, by: Option<&Who>) -> Result<()> {
        let logged = self.record.log(event, by, self.record.started_at);
        tx.insert_event(Some(&self.record), &logged).map(drop)
    }

    fn take_step(&mut self, tx: &Tx, class: StepClass, command: &str, output: Value) -> Result<()> {
        let started = Event::StepStarted {
            command: command.into(),
            class,
            input: json!({}),
            operation_key: None,
            log_ref: format!("log-{}-{}", self.record.id, self.record.trace_count),
        };
        self.log(tx, started, None)?;
        let key = ValueKey::Step(self.record.step.clone());
        tx.set_value(&self.record, &key, &output)?;
        self.record.steps_taken += 1;
        let recovered = false;
        self.log(tx, Event::StepFinished { recovered, output }, None)
    }

    /// One engineer votes, and then someone from security if the gate still waits.
    fn vote(&mut self, tx: &Tx, gate: &mut GateRecord, decision: Decision) -> Result<()> {
        let mut voters = vec![PEOPLE[roll(self.number, 8, 3)]];
        if decision == Decision::Approve && gate.rules.is_some() {
            voters.push(PEOPLE[3 + roll(self.number, 9, 3)]);
        }
        for name in voters {
            let run = &self.record;
            let who = Who::new(name, Actor::Person);
            let comment = run.rejection.clone();
            let made = add_decision(run, gate, &who, decision, comment, run.started_at);
            self.log(tx, Event::Decision(Box::new(made)), Some(&who))?;
        }
        tx.save_gate(gate)
    }

    fn fail(&mut self, tx: &Tx) -> Result<()> {
        let why = "exited with status 1".to_owned();
        let exit_status = Some(1);
        self.record.error = Some(format!("step apply {why}"));
        self.record.failure = Some(Failure {
            step: "apply".into(),
            exit_status,
            log: String::new(),
        });
        self.record.steps_taken += 1;
        self.log(tx, Event::StepFailed { why, exit_status }, None)?;
        self.end(tx, RunStatus::Failed)
    }

    fn end(&mut self, tx: &Tx, status: RunStatus) -> Result<()> {
        self.record.status = status;
        let error = self.record.error.clone();
        self.log(tx, Event::RunEnded { status, error }, None)
    }
}
