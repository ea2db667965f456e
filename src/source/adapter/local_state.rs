//! Adds what only this machine knows to the gates and runs that an engine returns: the source's
//! name, answers that are not confirmed, and lineage that the engine has no place for.

use super::unconfirmed::{AnswerState, SentAnswers};
use crate::config::SourceSpec;
use crate::model::{Attention, Gate, Offers, Reason, Result, Run, RunId, RunStatus, Verb};
use crate::outside::contract::{Lineage, OutsideEngine, RepeatedAnswer, Rerun};
use crate::outside::ledger::{Entry, Ledger};

pub struct LocalState {
    /// The user's name for the source.
    pub source: String,
    engine_name: &'static str,
    /// Only for an engine where a repeated answer is unsafe.
    pub answers: Option<SentAnswers>,
    /// Only for an engine that cannot keep lineage.
    lineage: Option<Ledger>,
}

impl LocalState {
    pub fn new<E: OutsideEngine>(spec: &SourceSpec) -> Self {
        let answers = match E::REPEATED_ANSWER {
            RepeatedAnswer::Detected => None,
            RepeatedAnswer::Unsafe { run_of } => Some(SentAnswers::new(spec, run_of)),
        };
        Self {
            source: spec.name.clone(),
            engine_name: E::NAME,
            answers,
            lineage: (E::LINEAGE == Lineage::OnThisMachine).then(|| Ledger::new(spec)),
        }
    }

    pub fn apply_to_gates(&self, gates: Vec<Gate>) -> Vec<Gate> {
        let gates = gates.into_iter();
        gates.filter_map(|gate| self.apply_to_gate(gate)).collect()
    }

    /// `None` while an answer to it is on its way, since it then waits for nobody.
    pub fn apply_to_gate(&self, mut gate: Gate) -> Option<Gate> {
        gate.source.clone_from(&self.source);
        let Some(answers) = &self.answers else {
            return Some(gate);
        };
        match answers.state(&gate.run_id, &gate.gate_id) {
            Some(AnswerState::OnItsWay) => return None,
            Some(AnswerState::Unconfirmed) => {
                let why = "an earlier answer was never confirmed";
                gate.attention = Some(Attention::new(Reason::Stuck, self.unconfirmed_detail()));
                gate.actions = gate
                    .actions
                    .withhold(Verb::Answer, why)
                    .withhold(Verb::Reject, why)
                    .offer(Verb::Retry);
            }
            None => gate.actions = gate.actions.withhold(Verb::Retry, self.nothing_to_retry()),
        }
        Some(gate)
    }

    pub fn apply_to_run(&self, mut run: Run) -> Run {
        run.source.clone_from(&self.source);
        if let Some(ledger) = &self.lineage {
            let entry = ledger.get(&run.run_id);
            self.add_lineage(&mut run, entry);
        }
        let Some(gate) = run.gate.take() else {
            return run;
        };
        let Some(gate) = self.apply_to_gate(*gate) else {
            return resuming(run);
        };
        if self.answers.is_some() {
            run.attention.clone_from(&gate.attention);
            run.actions.clone_from(&gate.actions);
        }
        run.gate = Some(Box::new(gate));
        run
    }

    /// False if the ledger rules it out, which saves reading the run.
    pub fn may_be_child(&self, run: &RunId, parent: &RunId) -> bool {
        match &self.lineage {
            Some(ledger) => ledger.get(run).parent.as_ref() == Some(parent),
            None => true,
        }
    }

    /// Keeps the comment as the critique of a later re-run.
    pub fn record_rejection(&self, run: &RunId, comment: String) -> Result<()> {
        let Some(ledger) = &self.lineage else {
            return Ok(());
        };
        let mut entry = ledger.get(run);
        entry.rejection = Some(comment);
        ledger.put(run, &entry)
    }

    pub fn record_rerun(&self, child: &RunId, parent: Run, rerun: Rerun) -> Result<()> {
        let Some(ledger) = &self.lineage else {
            return Ok(());
        };
        let entry = Entry {
            critique: rerun.critique.or(ledger.get(&parent.run_id).rejection),
            params: Some(rerun.params.unwrap_or(parent.params.into_value())),
            earlier: parent.attempt,
            parent: Some(parent.run_id),
            rejection: None,
        };
        ledger.put(child, &entry)
    }

    pub fn unconfirmed_detail(&self) -> String {
        format!(
            "An answer was sent and never confirmed; {} may still be at work on it. \
             Once you know that it is not, retry opens the gate again.",
            self.engine_name
        )
    }

    pub fn nothing_to_retry(&self) -> String {
        let engine = self.engine_name;
        format!("{engine} keeps no answer to try again; answer the gate")
    }

    fn add_lineage(&self, run: &mut Run, entry: Entry) {
        if entry.parent.is_some() {
            run.notes.push(format!(
                "Only this machine knows its parent and critique: {} has no place for either.",
                self.engine_name
            ));
        }
        run.parent_job_id = entry.parent;
        run.attempt = entry.earlier.saturating_add(1);
        run.critique = entry.critique;
        if let Some(params) = entry.params {
            run.params = params.into();
        }
    }
}

/// The engine still shows the run at its gate, but it is at work on an answer.
fn resuming(run: Run) -> Run {
    let mut actions = Offers::default();
    for verb in [Verb::Cancel, Verb::Rerun] {
        if let Some(why) = run.actions.why_not(verb) {
            actions = actions.withhold(verb, why);
        } else if run.actions.has(verb) {
            actions = actions.offer(verb);
        }
    }
    Run {
        status: RunStatus::Running,
        title: run.workflow.clone(),
        step: None,
        attention: None,
        actions,
        ..run
    }
}
