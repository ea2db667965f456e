//! Opens the gate that a run has reached.

use serde_json::{Value, json};

use super::approvals;
use super::drive::Driver;
use super::progress::coded;
use crate::model::policy::Rules;
use crate::model::{
    Code, Due, DueAction, GateId, GateKind, Result, RunStatus, Summary, Time, limits, schema, text,
    time,
};
use crate::store::{Approval, Event, GateContent, GateRecord, Pin, new_id};
use crate::workflow::{GateStep, Target};

const TITLE_CELLS: usize = 500;
const SUMMARY_CELLS: usize = 70;

impl Driver<'_> {
    pub fn open_gate(&mut self, step: &GateStep) -> Result<()> {
        let (mut gate, mut content, mut paths) = match self.describe_gate(step) {
            Ok(described) => described,
            Err(why) => return self.fail(&format!("cannot open its gate: {why}"), None),
        };
        if let Some(earlier) = approvals::of_this_gate(&self.run) {
            content.repinned.clone_from(&earlier.repinned);
            gate.summary.repinned = earlier.is_void();
            if self.run.returns_to.is_some() {
                self.show_as_before(earlier, &mut gate, &mut content)?;
                paths.clear();
            }
        }
        let copier = self.engine.store.copier();
        for path in paths {
            match copier.pin(&self.run.dir, &path) {
                Ok(pin) => gate.artifacts.push(pin),
                Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
                Err(refusal) => {
                    return self.fail(
                        &format!("cannot copy artifact `{path}`: {}", coded(&refusal)),
                        None,
                    );
                }
            }
        }
        gate.id = GateId(new_id()?);
        let agent = self
            .engine
            .agent_for(&self.run, self.progress.step(&self.run));
        self.commit(|tx, run, _| {
            if run.returns_to.is_none() {
                approvals::gate_opens(run);
            }
            gate.opened_at = tx.now;
            tx.insert_gate(run, &gate, &content)?;
            tx.keep_copies(run, &gate.artifacts)?;
            tx.title_run(run, &gate.title)?;
            (run.status, run.gate) = (RunStatus::Waiting, Some(gate.id.clone()));
            if agent.is_some() {
                (run.agent, run.agent_gate) = (agent, Some(gate.id.clone()));
            }
            tx.record(run, opened(&gate))
        })
    }

    /// Steps have used the gate's answer and files, so a visit shows those again, and asks only about what was repinned.
    fn show_as_before(
        &self,
        earlier: &Approval,
        gate: &mut GateRecord,
        content: &mut GateContent,
    ) -> Result<()> {
        let (before, shown) = self
            .engine
            .store
            .read(|tx| Ok((tx.gate(&earlier.gate)?.0, tx.gate_content(&earlier.gate)?)))?;
        let as_pinned_now = |old: &Pin| {
            earlier
                .pinned
                .iter()
                .find(|pin| pin.path == old.path)
                .unwrap_or(old)
                .clone()
        };
        gate.kind = GateKind::Approval;
        // `on_timeout` was written for the first time of asking, and could lead through an effect again.
        gate.due = None;
        gate.title = before.title;
        gate.artifacts = earlier.artifacts.iter().map(as_pinned_now).collect();
        content.inputs = shown.inputs;
        content.absent = shown.absent;
        content.answer_schema = None;
        Ok(())
    }

    /// Where an approval leads, if the run is only visiting this gate.
    fn after_visit(&self) -> Option<Target> {
        let returns_to = self.run.returns_to?;
        let is_effect = self.progress.workflow.steps[returns_to].kind.is_effect();
        let next_visit = approvals::to_visit_before(&self.run, returns_to, is_effect);
        Some(Target::Step(
            next_visit.map_or(returns_to, |approval| approval.at),
        ))
    }

    /// The gate with its templates expanded, and the paths of its artifacts.
    fn describe_gate(
        &self,
        step: &GateStep,
    ) -> Result<(GateRecord, GateContent, Vec<String>), String> {
        let (workflow, scope) = (&self.progress.workflow, &self.progress.scope);
        let whole = self.progress.step(&self.run);
        let mut absent = Vec::new();
        let inputs = scope
            .inputs(&whole.with, "", &mut absent)?
            .filter(|inputs| !inputs.is_null())
            .unwrap_or_else(|| json!({}));
        self.progress.lay_out_copies(&self.run, &inputs)?;
        let mut answer_schema = step.answer.clone();
        answer_schema
            .iter_mut()
            .try_for_each(|schema| scope.defaults(schema))?;
        for (what, value) in [
            ("its input", Some(&inputs)),
            ("its form", answer_schema.as_ref()),
        ] {
            limits::check_value(what, value.unwrap_or(&Value::Null))
                .map_err(|refusal| coded(&refusal))?;
        }
        let at: Option<Time> = match (&step.after, &step.until) {
            (Some(after), _) => Some(Time::now().plus(time::parse_duration(&scope.text(after)?)?)),
            (None, Some(until)) => Some(scope.text(until)?.parse()?),
            (None, None) => None,
        };
        let (action, then) = match step.kind {
            GateKind::Timer => (DueAction::Wake, whole.route.is_none().then_some(whole.next)),
            _ => (DueAction::Timeout, Some(step.on_timeout)),
        };
        let title = step.title.as_ref().map_or_else(
            || Ok(format!("{}: {}", workflow.name, whole.id)),
            |title| scope.title(title),
        )?;
        let sequel = workflow.then(self.run.at, self.after_visit());
        let params = schema::without_secrets(workflow.params.as_ref(), &scope.values["params"]);
        let summary = Summary {
            params: shortened(&text::pairs(&params), SUMMARY_CELLS),
            runs_next: shortened(&text::list(&sequel.commands(true), "and"), SUMMARY_CELLS),
            repinned: false,
        };
        let gate = GateRecord {
            summary,
            step: whole.id.clone(),
            kind: step.kind,
            title: shortened(title.trim(), TITLE_CELLS),
            due: at.map(|at| Due {
                at,
                action,
                then: then.map(|then| workflow.name_of(then).into()),
            }),
            rules: step
                .policy
                .as_ref()
                .map(|policy| Rules::new(policy, &workflow.roles, &self.run.authors)),
            ..GateRecord::default()
        };
        let paths = step
            .artifacts
            .iter()
            .map(|path| self.progress.text(&self.run, path))
            .collect::<Result<_, _>>()?;
        Ok((
            gate,
            GateContent {
                inputs,
                absent,
                answer_schema,
                then: Some(sequel),
                ..GateContent::default()
            },
            paths,
        ))
    }
}

/// Bounded in bytes too, since some characters take no room.
fn shortened(text: &str, cells: usize) -> String {
    let head = text::head(text, 8 * cells);
    let more = if head.len() < text.len() { "…" } else { "" };
    text::cut(&format!("{head}{more}"), cells).into_owned()
}

pub fn opened(gate: &GateRecord) -> Event {
    Event::new("gate_opened", &gate.title)
        .with("gate_id", gate.id.0.as_str())
        .with("gate", gate.kind.word())
}
