//! The runs of holdpoint's own workers, as far as their memos tell. `worker/` has the rest.

use serde::{Deserialize, Serialize};

use super::api::Info;
use super::view::View;
use crate::model::{GateRecord, RunId, RunRecord, RunStatus};
#[cfg(feature = "temporal-sdk")]
use {
    super::{Description, Reader},
    crate::engine::view,
    crate::model::{Actor, Reason, Run, Verb, Who},
};

/// The options of a source that only those runs use.
pub const OPTIONS: [&str; 2] = ["task_queue", "shared"];
pub const RUN_TYPE: &str = "holdpoint-run";
pub const GROUP_TYPE: &str = "holdpoint-group";
pub const START_TYPE: &str = "holdpoint-start";
pub const SUMMARY_KEY: &str = "holdpoint_run";
#[cfg(feature = "temporal-sdk")]
pub const NO_LONGER_OPEN: &str = "its workflow in Temporal has closed; re-run it instead";

/// A run's records, cut short. It is in histories, so never change the JSON name of a field.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// The digest of all the rest, in the shared store.
    pub book: String,
    pub run: RunRecord,
    /// The pending gate.
    pub gate: Option<GateRecord>,
    /// The run that had its group's turn when it joined.
    pub behind: Option<RunId>,
}

/// Whether it only serves a run, and so is not listed as one. A start that is still open may be stuck.
pub fn is_plumbing(info: &Info) -> bool {
    match info.type_name() {
        GROUP_TYPE => true,
        START_TYPE => !info.is_open(),
        RUN_TYPE => info.status() == "CONTINUED_AS_NEW",
        _ => false,
    }
}

impl Summary {
    pub fn of(info: &Info) -> Option<Self> {
        let memo = (info.type_name() == RUN_TYPE).then(|| info.memo(SUMMARY_KEY))?;
        let summary: Self = serde_json::from_value(memo).ok()?;
        (summary.run.id.0 == info.execution.workflow_id).then_some(summary)
    }

    /// The run as it is, if Temporal has closed its workflow without its knowing.
    pub fn corrected(mut self, info: &Info) -> Self {
        if !info.is_open() {
            let how = info.status().to_lowercase().replace('_', " ");
            let status = if matches!(&*how, "terminated" | "canceled") {
                RunStatus::Cancelled
            } else {
                RunStatus::Failed
            };
            self.end_unrecorded(status, &format!("its workflow in Temporal ended as {how}"));
            self.run.undismissed = false;
        }
        self
    }

    /// Shows it as ended, unless it has, although its book does not say so.
    pub fn end_unrecorded(&mut self, status: RunStatus, why: &str) {
        let run = &mut self.run;
        run.error = Some(match run.status {
            RunStatus::Running => format!("{why}, and step {} may have run", run.step),
            RunStatus::Waiting => why.into(),
            _ => return,
        });
        (run.status, run.waits_turn, run.next_try) = (status, false, None);
        (run.attention, run.in_flight, run.agent) = (None, None, None);
        (run.gate, self.gate) = (None, None);
    }

    /// Corrects what the gate convention alone would say of the run.
    #[cfg(not(feature = "temporal-sdk"))]
    pub(super) fn show_in(self, view: &mut View, info: &Info) {
        let own = self.corrected(info).run;
        let why = "that takes a holdpoint with the feature temporal-sdk";
        for actions in [&mut view.run.actions]
            .into_iter()
            .chain(view.gates.iter_mut().map(|gate| &mut gate.actions))
        {
            *actions = actions.clone().withhold(crate::model::Verb::Rerun, why);
        }
        view.gates
            .iter_mut()
            .for_each(|gate| gate.workflow.clone_from(&own.workflow));
        let run = &mut view.run;
        if view.trouble.is_none() {
            (run.status, run.attention) = (own.status, own.attention);
        }
        (run.workflow, run.started_by, run.error, run.step) =
            (own.workflow, own.started_by, own.error, Some(own.step));
    }

    #[cfg(feature = "temporal-sdk")]
    pub(super) fn show_in(self, view: &mut View, info: &Info) {
        let mut run = self.show(view, info);
        view.gates = Vec::from_iter(run.gate.take().map(|gate| *gate));
        view.memo.gates.clear();
        view.run = run;
    }

    /// `plain` is the run as Temporal alone describes it.
    #[cfg(feature = "temporal-sdk")]
    fn show(self, plain: &View, info: &Info) -> Run {
        let Self {
            run: mut record,
            gate,
            behind,
            ..
        } = self.corrected(info);
        let mut notes = plain.run.notes.clone();
        match plain.run.attention.clone() {
            Some(stuck) if record.attention.is_some() || record.status.finished() => {
                notes.push(stuck.detail)
            }
            Some(stuck) => (record.status, record.attention) = (RunStatus::Waiting, Some(stuck)),
            None => {}
        }
        let mut run = view::run_at(&record, gate.as_ref(), &Who::new(plain.user, Actor::Person));
        let is_temporals =
            record.halt.is_none() && record.attention_reason() == Some(Reason::Stuck);
        if is_temporals {
            run.actions = run.actions.withhold(
                Verb::Retry,
                "Temporal tries again by itself, once a worker can",
            );
        }
        if !info.is_open() && record.status == RunStatus::Failed {
            run.actions = run.actions.without(&[Verb::Dismiss, Verb::Reassign]);
            if run.actions.has(Verb::Continue) {
                run.actions = run.actions.withhold(Verb::Continue, NO_LONGER_OPEN);
            }
        }
        if let Some(gate) = &mut run.gate {
            gate.actions = run.actions.clone();
        }
        // Nobody should wait for an agent that no worker will ask.
        run.agent
            .take_if(|agent| is_temporals && agent.is_working());
        Run {
            queued_behind: behind.filter(|_| record.waits_turn),
            notes,
            ..run
        }
    }
}

#[cfg(feature = "temporal-sdk")]
impl Reader {
    /// `summary` may be later or fuller than the one in the description.
    pub fn own_run(&self, description: &Description, summary: Summary) -> Run {
        let plain = View::by_convention(self, description, super::wait::Wait::No);
        summary.show(&plain, &description.info)
    }

    pub async fn has_gates_attribute(&self) -> crate::model::Result<bool> {
        super::lists::count_at_a_gate(self).await?;
        Ok(self.api.has_attribute(super::GATES_ATTRIBUTE))
    }
}
