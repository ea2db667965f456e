//! The dialog in which a person confirms an action. Nothing reaches a source without one,
//! though handing a request back confirms its own.

mod header;
mod outcome;
mod subject;

use serde_json::Value;

pub use self::header::Section;
pub use self::subject::{MarkedGate, Stale, Subject};
use super::actions::{
    ActionSpec, COMMENT, Confirmed, Context, OfferedRule, ProjectForm, ProjectRequest, REJECT,
    Scope, Wording, offered_rules, with_rule_fields,
};
use super::effect::{DialogId, Submission, Task};
use super::form::{Form, VALUE};
use super::item::{RowId, SourceIndex, Target};
use super::text::Line;
use crate::model::{Decision, GateKind, Refusal, Verdict, limits};

pub enum Stage {
    Editing,
    /// Confirmed, and waiting for the source.
    Sending,
    /// It cannot be confirmed again. These lines say what happened.
    Finished(Vec<Line>),
}

pub enum Purpose {
    /// An action on each of the dialog's subjects.
    Act(&'static ActionSpec),
    /// A change to a source's project. Such a dialog has no subjects.
    Project(SourceIndex, Box<ProjectRequest>),
}

pub struct Dialog {
    pub id: DialogId,
    pub purpose: Purpose,
    wording: Wording,
    pub subjects: Vec<Subject>,
    /// It acts on the marked gates, even if only one is marked.
    pub bulk: bool,
    pub header: Vec<Section>,
    pub consequences: Vec<Line>,
    pub form: Form,
    /// The value that others had approved when the dialog opened.
    pub proposal: Value,
    /// The gate's rules for which answers count as an approval, and which as a rejection.
    verdicts: Vec<Verdict>,
    /// The standing rules that its form offers to add.
    rules: Vec<OfferedRule>,
    pub stage: Stage,
    pub error: Option<Refusal>,
    /// The first row shown, once the user has scrolled away from the focused field.
    pub scrolled_to: Option<usize>,
    /// Where the cursor goes once the action is done.
    pub next_row: Option<RowId>,
}

impl Dialog {
    /// For the run in the detail pane. `on_screen` has the gate shown there, if any.
    pub fn for_one(
        id: DialogId,
        action: &'static ActionSpec,
        source: SourceIndex,
        on_screen: Context,
    ) -> Self {
        let run = on_screen.run;
        let title = match on_screen.gate {
            Some(gate) => gate.title.clone(),
            None => run.headline(),
        };
        let gate = match action.scope {
            Scope::Gate | Scope::RunOrGate => on_screen.gate,
            Scope::Run => None,
        };
        let context = Context { gate, ..on_screen };
        let header = header::for_one(action, &title, &context);
        let subject = Subject {
            target: Target {
                source,
                run: run.run_id.clone(),
                gate: gate.map(|gate| gate.gate_id.clone()),
            },
            title,
            summary: String::new(),
            seen: action.revision.current(run, gate).cloned(),
            stale: None,
        };
        let mut dialog = Self::new(
            id,
            Purpose::Act(action),
            action.wording,
            vec![subject],
            header,
        );
        dialog.consequences = (action.consequences)(&context);
        dialog.form = (action.form)(&context);
        if let Some(gate) = gate {
            dialog.wording = action.wording_at(Some(gate.kind));
            dialog.proposal = gate.answer.clone();
            dialog.verdicts = gate.verdicts.clone();
            if action.is_approval() {
                dialog.rules = offered_rules(gate, context.now, context.zone);
                dialog.form = with_rule_fields(dialog.form, &dialog.rules);
            }
        }
        dialog
    }

    /// It has no subjects if all of `marked` had to be left out.
    pub fn for_marked(id: DialogId, action: &'static ActionSpec, marked: &[MarkedGate]) -> Self {
        // Approving a timer cuts its wait short, which nobody means by "approve all of these".
        let is_left_out =
            |marked: &MarkedGate| action.is_approval() && marked.gate.row.kind == GateKind::Timer;
        let subjects: Vec<_> = marked
            .iter()
            .filter(|marked| !is_left_out(marked))
            .map(|marked| Subject::of_marked(action, marked))
            .collect();
        let header = header::for_marked(subjects.len(), marked.len() - subjects.len());
        let mut dialog = Self::new(id, Purpose::Act(action), action.wording, subjects, header);
        dialog.bulk = true;
        dialog.form = Form::default().with_text(COMMENT, "comment", None);
        dialog
    }

    /// `place` says on which source, and as whom.
    pub fn for_project(
        id: DialogId,
        source: SourceIndex,
        place: String,
        form: ProjectForm,
    ) -> Self {
        let header = header::for_project(&form.title, place);
        let purpose = Purpose::Project(source, Box::new(form.request));
        Self {
            consequences: form.consequences,
            form: form.form,
            ..Self::new(id, purpose, form.wording, Vec::new(), header)
        }
    }

    pub fn action(&self) -> Option<&'static ActionSpec> {
        match self.purpose {
            Purpose::Act(action) => Some(action),
            Purpose::Project(..) => None,
        }
    }

    fn is_approval(&self) -> bool {
        self.action().is_some_and(ActionSpec::is_approval)
    }

    fn new(
        id: DialogId,
        purpose: Purpose,
        wording: Wording,
        subjects: Vec<Subject>,
        header: Vec<Section>,
    ) -> Self {
        Self {
            id,
            purpose,
            wording,
            subjects,
            bulk: false,
            header,
            consequences: Vec::new(),
            form: Form::default(),
            proposal: Value::Null,
            verdicts: Vec::new(),
            rules: Vec::new(),
            stage: Stage::Editing,
            error: None,
            scrolled_to: None,
            next_row: None,
        }
    }

    /// The words for what confirming would do now. They follow the form, because at some gates an
    /// answer can itself be a rejection.
    pub fn wording(&self) -> Wording {
        if !self.is_approval() || self.verdicts.is_empty() {
            return self.wording;
        }
        let answer = self.form.value(VALUE).unwrap_or_default();
        match Verdict::decision_in(&self.verdicts, &answer) {
            Some(Decision::Approve) => self.wording,
            Some(_) => REJECT.wording,
            None => Wording::ANSWER,
        }
    }

    /// `None` for a dialog that acts on the marked gates.
    pub fn single_subject(&self) -> Option<&Subject> {
        if self.bulk {
            None
        } else {
            self.subjects.first()
        }
    }

    pub fn can_confirm(&self) -> bool {
        let has_live_subject = self.subjects.iter().any(|subject| subject.stale.is_none());
        matches!(self.stage, Stage::Editing) && (has_live_subject || self.action().is_none())
    }

    pub fn paste(&mut self, pasted: &str) {
        if pasted.len() > limits::VALUE_BYTES {
            self.error = Some(limits::too_large("the pasted text", "4 MiB"));
        } else if self.can_confirm() {
            self.form.paste(pasted);
        }
    }

    /// Returns what to send. If the form has errors, it shows them beside their fields and returns
    /// `None`.
    pub fn confirm(&mut self) -> Option<Task> {
        self.error = None;
        self.scrolled_to = None;
        if !self.form.validate() {
            return None;
        }
        let action = match &self.purpose {
            Purpose::Act(action) => *action,
            Purpose::Project(source, request) => {
                self.stage = Stage::Sending;
                let request = request.clone().filled_from(&self.form);
                return Some(Task::ChangeProject(self.id, *source, request));
            }
        };
        let mut submissions = Vec::new();
        for subject in &self.subjects {
            let Target { source, run, gate } = subject.target.clone();
            let confirmed = Confirmed {
                form: &self.form,
                run,
                gate,
                seen: subject.seen.clone(),
                bulk: self.bulk,
                rules: &self.rules,
            };
            match (action.request)(confirmed) {
                Ok(request) => submissions.push(Submission { source, request }),
                Err(invalid) => {
                    self.form.show_error(invalid.part, "", &invalid.message);
                    return None;
                }
            }
        }
        self.stage = Stage::Sending;
        Some(Task::Submit(self.id, submissions))
    }
}
