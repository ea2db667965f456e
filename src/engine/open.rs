//! Opens the gate that a run has reached.

use serde_json::{Value, json};

use super::drive::Driver;
use super::progress::coded;
use crate::model::policy::Rules;
use crate::model::{Code, Due, DueAction, GateId, GateKind, Result, RunStatus, Time, limits, text, time};
use crate::store::{Event, GateContent, GateRecord, new_id};
use crate::workflow::GateStep;

const TITLE_CELLS: usize = 500;

impl Driver<'_> {
    pub fn open_gate(&mut self, step: &GateStep) -> Result<()> {
        let (mut gate, content, paths) = match self.describe_gate(step) {
            Ok(described) => described,
            Err(why) => return self.fail(&format!("cannot open its gate: {why}"), None),
        };
        let copier = self.engine.store.copier();
        for path in paths {
            match copier.pin(&self.run.dir, &path) {
                Ok(pin) => gate.artifacts.push(pin),
                Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
                Err(refusal) => return self.fail(&format!("cannot copy artifact `{path}`: {}", coded(&refusal)), None),
            }
        }
        gate.id = GateId(new_id()?);
        let agent = self.engine.agent_for(&self.run, self.progress.step(&self.run));
        self.commit(|tx, run, _| {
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

    /// The gate with its templates expanded, and the paths of its artifacts.
    fn describe_gate(&self, step: &GateStep) -> Result<(GateRecord, GateContent, Vec<String>), String> {
        let (workflow, scope) = (&self.progress.workflow, &self.progress.scope);
        let whole = self.progress.step(&self.run);
        let mut absent = Vec::new();
        let inputs =
            scope.inputs(&whole.with, "", &mut absent)?.filter(|inputs| !inputs.is_null()).unwrap_or_else(|| json!({}));
        let mut answer_schema = step.answer.clone();
        answer_schema.iter_mut().try_for_each(|schema| scope.defaults(schema))?;
        for (what, value) in [("its input", Some(&inputs)), ("its form", answer_schema.as_ref())] {
            limits::check_value(what, value.unwrap_or(&Value::Null)).map_err(|refusal| coded(&refusal))?;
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
        let title = step
            .title
            .as_ref()
            .map_or_else(|| Ok(format!("{}: {}", workflow.name, whole.id)), |title| scope.title(title))?;
        let gate = GateRecord {
            step: whole.id.clone(),
            kind: step.kind,
            title: text::cut(text::head(title.trim(), 8 * TITLE_CELLS), TITLE_CELLS).into_owned(),
            due: at.map(|at| Due { at, action, then: then.map(|then| workflow.name_of(then).into()) }),
            rules: step.policy.as_ref().map(|policy| Rules::new(policy, &workflow.roles, &self.run.authors)),
            ..GateRecord::default()
        };
        let paths = step.artifacts.iter().map(|path| scope.text(path)).collect::<Result<_, _>>()?;
        Ok((gate, GateContent { inputs, absent, answer_schema, answer: Value::Null }, paths))
    }
}

pub fn opened(gate: &GateRecord) -> Event {
    Event::new("gate_opened", &gate.title).with("gate_id", gate.id.0.as_str()).with("gate", gate.kind.word())
}
