//! The engine's side of the machine's contract: load a run's state, advance it, and store the
//! result.

use super::handle::Engine;
use crate::machine::{
    self, Advanced, Change, CopyFailure, Input, NeededCopy, Next, State, Values, Work,
};
use crate::model::{Result, RunRecord, RunStatus, Time, ValueKey};
use crate::store::Tx;
use crate::workflow::Workflow;

impl Engine {
    /// All that the machine needs to know about the run. With `only_steps`, the results of other
    /// steps are left unread.
    pub(super) fn load_state(
        &self,
        tx: &Tx,
        workflow: &Workflow,
        run: RunRecord,
        only_steps: Option<&[String]>,
    ) -> Result<State> {
        let params = tx.value(&run, &ValueKey::Params)?;
        let scratch = self.store.scratch(run.scratch_owner());
        let results = tx.results(&run, only_steps)?;
        let values = Values::new(workflow, &run, scratch, params, results);
        let content = run.gate.as_ref().map(|gate| tx.gate_content(gate));
        Ok(State {
            gate: tx.pending_gate(&run)?,
            content: content.transpose()?.unwrap_or_default(),
            run,
            values,
            log: String::new(),
        })
    }

    /// Gives one fact to a stored run, and stores the result in the same transaction.
    pub(super) fn apply(&self, tx: &Tx, run: RunRecord, input: Input) -> Result<Advanced> {
        let workflow: Workflow = tx.definition(&run)?;
        let steps = machine::results_read_on_leaving(&workflow, &run);
        let state = self.load_state(tx, &workflow, run, Some(&steps))?;
        let mut advanced = self.advance(&workflow, state, input, tx.now)?;
        self.save(tx, &mut advanced)?;
        Ok(advanced)
    }

    /// Like [`Engine::apply`], for inputs such as a cancel or a halt. Those must work even if the
    /// run's workflow or values are damaged, so neither is read.
    pub(super) fn apply_without_workflow(
        &self,
        tx: &Tx,
        run: RunRecord,
        input: Input,
    ) -> Result<RunRecord> {
        let state = State {
            gate: tx.pending_gate(&run)?,
            run,
            ..State::default()
        };
        let mut advanced = self.advance(&Workflow::default(), state, input, tx.now)?;
        self.save(tx, &mut advanced)?;
        Ok(advanced.state.run)
    }

    /// Calls the machine. If the run's output needs copies, they are written at once: the run has
    /// left its last step by then, and must be stored as ended.
    pub(super) fn advance(
        &self,
        workflow: &Workflow,
        state: State,
        input: Input,
        now: Time,
    ) -> Result<Advanced> {
        let mut first = machine::advance(workflow, state, input, now)?;
        let Next::WriteCopies {
            copies,
            work: work @ Work::Output(_),
        } = first.next
        else {
            return Ok(first);
        };
        let result = self.write_copies(&first.state.run, copies);
        let written = Input::CopiesWritten { work, result };
        let last = machine::advance(workflow, first.state, written, now)?;
        first.events.extend(last.events);
        first.changes.extend(last.changes);
        Ok(Advanced {
            state: last.state,
            next: last.next,
            ..first
        })
    }

    pub(super) fn write_copies(
        &self,
        run: &RunRecord,
        copies: Vec<NeededCopy>,
    ) -> Result<(), CopyFailure> {
        for copy in copies {
            if let Err(refusal) = self
                .store
                .write_approved_copy(run.scratch_owner(), &copy.pin)
            {
                let name = copy.variable;
                return Err(CopyFailure { name, refusal });
            }
        }
        Ok(())
    }

    /// Stores the run with its events and changes. This is the only place where a run's position is
    /// written.
    pub(super) fn save(&self, tx: &Tx, advanced: &mut Advanced) -> Result<()> {
        if advanced.events.is_empty() {
            return Ok(());
        }
        let run = &mut advanced.state.run;
        for change in &advanced.changes {
            match change {
                Change::Value(key, Some(value)) => tx.set_value(run, key, value)?,
                Change::Value(key, None) => tx.unset_value(run, key)?,
                Change::NewGate(gate, content) => {
                    tx.insert_gate(run, gate, content)?;
                    tx.keep_copies(run, &gate.artifacts)?;
                    tx.add_title(run, &gate.title)?;
                }
                Change::Gate(gate) => {
                    tx.save_gate(gate)?;
                    if gate.was_decided_by_a_person() {
                        tx.note_decision_time(gate.opened_at)?;
                    }
                }
                Change::GateContent(id, content) => tx.save_gate_content(id, content)?,
                Change::Passed(step) => tx.note_passed(run, step)?,
            }
        }
        for event in &advanced.events {
            tx.insert_event(Some(run), event)?;
        }
        if run.status.finished() {
            tx.remove_lease(run)?;
        }
        if !run.needs_driver() {
            run.driver = None;
            run.queued = false;
        }
        tx.save_run(run)?;
        self.queue_notifications(tx, advanced)?;
        if advanced.state.run.status != RunStatus::Running {
            self.reassign_if_put_off(tx, &mut advanced.state.run)?;
        }
        Ok(())
    }
}
