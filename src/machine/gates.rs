//! Opens the gate that a run has reached.

use serde_json::{Value, json};

use super::contract::{Change, CopyFailure, GateDraft, GateFacts, NeededCopy};
use super::transition::Transition;
use super::values::{as_run_error, check_size, check_total};
use super::{approvals, preview};
use crate::model::policy::Rules;
use crate::model::{
    Due, DueAction, Event, GateContent, GateKind, GateRecord, Result, RunStatus, Summary, Then,
    permissions, schema, text, time,
};
use crate::workflow::{GateStep, Step, Target};

const TITLE_CELLS: usize = 500;
const SUMMARY_CELLS: usize = 70;

impl Transition<'_> {
    /// Expands the gate's templates.
    pub fn draft_gate(&self, gate: &GateStep) -> Result<(GateDraft, Vec<NeededCopy>), String> {
        let step = self.step();
        let mut then = preview::then(self.workflow, self.run.step_index, self.after_visit());
        then.environment = preview::environment(self.workflow, &then, &self.values.kept);
        let mut content = self.gate_content(gate)?;
        let rules = |policy| Rules::new(policy, &self.workflow.roles, &self.run.authors);
        let mut record = GateRecord {
            step: step.id.clone(),
            kind: gate.kind,
            due: self.due(gate)?,
            title: self.title(gate)?,
            summary: self.summary(&then),
            rules: gate.policy.as_ref().map(rules),
            ..GateRecord::default()
        };
        content.then = Some(then);

        let mut copies = self.copies_named_in(&content.inputs, None);
        let mut artifacts = Vec::new();
        let mut bytes = 0;
        for template in &gate.artifacts {
            let path = self.values.scope.expand_text(template)?;
            bytes += path.len();
            check_total("`artifacts`", bytes)?;
            copies.extend(self.copies_named_in(&path, None));
            artifacts.push(path);
        }

        let mut earlier_gate = None;
        if let Some(earlier) = approvals::of_this_gate(&self.run) {
            content.repinned.clone_from(&earlier.repinned);
            record.summary.repinned = earlier.is_void();
            if self.run.returns_to.is_some() {
                earlier_gate = Some(earlier.gate.clone());
                artifacts.clear();
            }
        }
        let draft = GateDraft {
            takes_agent: permissions::takes_agent(&self.run, &record),
            record,
            content,
            artifacts,
            earlier_gate,
        };
        Ok((draft, copies))
    }

    fn gate_content(&self, gate: &GateStep) -> Result<GateContent, String> {
        let scope = &self.values.scope;
        let mut absent = Vec::new();
        let inputs = match scope.expand_inputs(&self.step().with, &mut absent)? {
            None | Some(Value::Null) => json!({}),
            Some(inputs) => inputs,
        };
        let mut answer_schema = gate.answer.clone();
        if let Some(schema) = &mut answer_schema {
            scope.expand_defaults(schema)?;
        }
        check_size("its input", &inputs)?;
        check_size("its form", answer_schema.as_ref().unwrap_or(&Value::Null))?;
        Ok(GateContent {
            inputs: inputs.into(),
            absent,
            answer_schema,
            ..GateContent::default()
        })
    }

    fn due(&self, gate: &GateStep) -> Result<Option<Due>, String> {
        let scope = &self.values.scope;
        let at = match (&gate.after, &gate.until) {
            (Some(after), _) => self
                .now
                .plus(time::parse_duration(&scope.expand_text(after)?)?),
            (None, Some(until)) => scope.expand_text(until)?.parse()?,
            (None, None) => return Ok(None),
        };
        let step = self.step();
        let (action, target) = match gate.kind {
            // Where a route leads is not known until the timer wakes.
            GateKind::Timer => (DueAction::Wake, step.route.is_none().then_some(step.next)),
            _ => (DueAction::Timeout, Some(gate.on_timeout)),
        };
        let target = target.and_then(|target| self.workflow.resolve(step, target).ok());
        let then = target.map(|target| self.workflow.name_of(target).into());
        let at = if self.run.fast && action == DueAction::Wake {
            self.now
        } else {
            at
        };
        Ok(Some(Due { at, action, then }))
    }

    fn title(&self, gate: &GateStep) -> Result<String, String> {
        let title = match &gate.title {
            Some(template) => self.values.scope.expand_title(template)?,
            None => format!("{}: {}", self.workflow.name, self.step().id),
        };
        Ok(shortened(title.trim(), TITLE_CELLS))
    }

    fn summary(&self, then: &Then) -> Summary {
        // Inside a call these are the call's params, which are what tells staging from production.
        let params = self.values.scope.get(&["params"]).unwrap_or_default();
        let schema = match self.workflow.caller_of(self.step()).and_then(Step::callee) {
            Some(callee) => &callee.params,
            None => &self.workflow.params,
        };
        let mut params = schema::without_secrets(schema.as_ref(), params);
        if self.step().caller.is_some() {
            // Only the caller may know that one of them is a secret.
            params = self.values.masked(&params);
        }
        let commands = text::list(&then.commands(true), "and");
        Summary {
            params: shortened(&text::pairs(&params), SUMMARY_CELLS),
            runs_next: shortened(&commands, SUMMARY_CELLS),
            repinned: false,
        }
    }

    /// Where an approval leads, if the run is only visiting this gate.
    fn after_visit(&self) -> Option<Target> {
        let returns_to = self.run.returns_to?;
        let next_visit = approvals::to_visit_before(self.workflow, &self.run, returns_to);
        Some(Target::Step(next_visit.unwrap_or(returns_to)))
    }

    pub fn open_gate(
        &mut self,
        draft: GateDraft,
        facts: Result<GateFacts, CopyFailure>,
    ) -> Result<()> {
        self.check_running()?;
        let facts = match facts {
            Ok(facts) => facts,
            Err(failure) => {
                let path = failure.name.unwrap_or_default();
                let why = as_run_error(&failure.refusal);
                self.fail_step(format!("cannot copy artifact `{path}`: {why}"), None);
                return Ok(());
            }
        };
        let mut content = draft.content;
        let mut gate = GateRecord {
            id: facts.id,
            opened_at: self.now,
            artifacts: facts.artifacts,
            ..draft.record
        };
        match facts.earlier_gate {
            Some(earlier) => self.show_as_before(*earlier, &mut gate, &mut content),
            None => approvals::gate_opens(&mut self.run),
        }
        self.run.status = RunStatus::Waiting;
        self.run.gate = Some(gate.id.clone());
        // Continuing from an earlier failure would be a way round this gate's decision.
        self.run.resume = None;
        if let Some(profile) = facts.profile {
            self.queue_agent(profile, None);
        }
        self.record(Event::GateOpened {
            title: gate.title.clone(),
            gate_id: gate.id.clone(),
            gate: gate.kind,
        });
        self.gate = Some(gate.clone());
        self.content = content.clone();
        let opened = Change::NewGate(Box::new(gate), Box::new(content));
        self.changes.push(opened);
        if self.run.fast
            && let Some(timer) = self
                .gate
                .clone()
                .filter(|gate| gate.kind == GateKind::Timer)
        {
            self.expire(timer);
        }
        Ok(())
    }

    /// Steps have used the earlier answer and files. So a visit shows those again, and asks only
    /// for a yes or no.
    fn show_as_before(
        &self,
        (earlier, earlier_content): (GateRecord, GateContent),
        gate: &mut GateRecord,
        content: &mut GateContent,
    ) {
        if let Some(approval) = approvals::of_this_gate(&self.run) {
            for approved in &approval.artifacts {
                let repinned = approval.pinned.iter().find(|pin| pin.path == approved.path);
                gate.artifacts.push(repinned.unwrap_or(approved).clone());
            }
        }
        gate.kind = GateKind::Approval;
        // `on_timeout` was written for the first time of asking, and could lead through an effect
        // again.
        gate.due = None;
        gate.title = earlier.title;
        content.inputs = earlier_content.inputs;
        content.absent = earlier_content.absent;
        content.answer_schema = None;
    }
}

/// Bounded in bytes too, since some characters take no room on a screen.
fn shortened(text: &str, cells: usize) -> String {
    let head = text::head(text, 8 * cells);
    let more = if head.len() < text.len() { "…" } else { "" };
    text::truncate(&format!("{head}{more}"), cells).into_owned()
}
