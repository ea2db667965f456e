//! Opens the gate that a run has reached.

use serde_json::{Value, json};

use super::approvals;
use super::drive::Driver;
use super::progress::coded;
use crate::model::policy::Rules;
use crate::model::{
    Code, Due, DueAction, GateId, GateKind, Result, RunStatus, Summary, Time, limits, schema, text, time,
};
use crate::store::{Event, GateContent, GateRecord, new_id};
use crate::workflow::{GateStep, Target};

const TITLE_CELLS: usize = 500;
const SUMMARY_CELLS: usize = 70;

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
            approvals::gate_opens(run);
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
        self.progress.lay_out_copies(&self.run, &inputs)?;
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
        let sequel = workflow.then(self.run.at, approvals::returns_to(&self.run).map(Target::Step));
        let params = schema::without_secrets(workflow.params.as_ref(), &scope.values["params"]);
        let summary = Summary {
            params: shortened(&text::pairs(&params), SUMMARY_CELLS),
            runs_next: shortened(&text::list(&sequel.commands(true), "and"), SUMMARY_CELLS),
        };
        let gate = GateRecord {
            summary,
            step: whole.id.clone(),
            kind: step.kind,
            title: shortened(title.trim(), TITLE_CELLS),
            due: at.map(|at| Due { at, action, then: then.map(|then| workflow.name_of(then).into()) }),
            rules: step.policy.as_ref().map(|policy| Rules::new(policy, &workflow.roles, &self.run.authors)),
            ..GateRecord::default()
        };
        let paths = step.artifacts.iter().map(|path| self.progress.text(&self.run, path)).collect::<Result<_, _>>()?;
        Ok((gate, GateContent { inputs, absent, answer_schema, answer: Value::Null, then: Some(sequel) }, paths))
    }
}

/// Bounded in bytes too, since some characters take no room.
fn shortened(text: &str, cells: usize) -> String {
    let head = text::head(text, 8 * cells);
    let more = if head.len() < text.len() { "…" } else { "" };
    text::cut(&format!("{head}{more}"), cells).into_owned()
}

pub fn opened(gate: &GateRecord) -> Event {
    Event::new("gate_opened", &gate.title).with("gate_id", gate.id.0.as_str()).with("gate", gate.kind.word())
}
