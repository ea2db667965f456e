//! A dialog: what it names, what it asks, and the actions that confirming it amounts to.

use serde_json::{Value, json};

use crate::console::commands::Command;
use crate::console::event::{Deed, Shown, Target};
use crate::console::form::{Form, VALUE};
use crate::console::pages::overview;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Action, Gate, GateKind, GateRow, Reason, Refusal, Run, Verb, Vote, limits, text, time};

const COMMENT: &str = "comment";
/// The second action that a dialog offers: re-run after rejecting, or cancel before re-running.
const ALSO: &str = "also";
const PROFILE: &str = "profile";
const BY: &str = "by";

/// Fixed when the dialog opens.
pub struct Subject {
    pub target: Target,
    pub title: String,
    /// The revision that was on the screen.
    pub seen: Option<String>,
    /// Why it can no longer be acted on.
    pub stale: Option<String>,
}

pub enum Stage {
    Open,
    Sending,
    /// There is only this left to read.
    Over(Vec<Line>),
}

pub struct Dialog {
    pub number: u64,
    pub command: Command,
    /// The verb, as the title and the confirming key say it.
    pub verb: &'static str,
    pub subjects: Vec<Subject>,
    /// It acts on marks, even if there is only one.
    pub bulk: bool,
    pub about: Vec<Line>,
    pub form: Form,
    pub stage: Stage,
    pub error: Option<Refusal>,
    /// The first row shown, once the user has scrolled away from the focus.
    pub scrolled: Option<usize>,
    /// Where the cursor goes once this is done.
    pub successor: Option<Target>,
}

pub fn verb(command: Command, gate: Option<GateKind>) -> &'static str {
    match (command, gate) {
        (Command::Approve, Some(GateKind::Input | GateKind::Agent)) => "answer",
        (Command::Approve, Some(GateKind::Timer)) => "wake now",
        (Command::Retry, _) => "try again",
        (Command::Happened, _) => "it happened",
        (Command::DidNot, _) => "it did not",
        (Command::AskAgain, _) => "ask again",
        (other, _) => other.spec().name,
    }
}

impl Dialog {
    pub fn for_one(number: u64, command: Command, source: usize, shown: &Shown, me: &str) -> Self {
        let run = &shown.run;
        // A re-run is about the run, whatever became of its gate.
        let gate = shown.gate.as_ref().filter(|_| command != Command::Rerun);
        let seen = match command {
            Command::Approve | Command::Reject => gate.map(|gate| gate.revision.clone()),
            Command::Repin | Command::Happened | Command::DidNot => {
                run.attention.as_ref().map(|attention| attention.revision.clone())
            }
            _ => None,
        };
        let title = [gate.map(|gate| &gate.title), Some(&run.title), Some(&run.workflow)]
            .into_iter()
            .flatten()
            .find(|title| !title.is_empty());
        let target = Target { source, run: run.run_id.clone(), gate: gate.map(|gate| gate.gate_id.clone()) };
        let id = gate.map_or_else(|| format!("run {}", run.run_id), |gate| format!("gate {}", gate.gate_id));
        let mut about = vec![Line::new(format!("{}, {id}, on {} as {me}", run.workflow, run.source), Tone::Muted)];
        about.extend(consequences(command, run, gate));
        Self {
            verb: verb(command, gate.map(|gate| gate.kind)),
            about,
            form: form(command, run, gate),
            ..Self::new(
                number,
                command,
                vec![Subject { target, title: title.cloned().unwrap_or_default(), seen, stale: None }],
            )
        }
    }

    pub fn for_marks<'a>(
        number: u64,
        command: Command,
        rows: impl Iterator<Item = (usize, &'a GateRow, &'a String)>,
    ) -> Self {
        let subjects = rows.map(|(source, row, seen)| Subject {
            target: Target { source, run: row.run_id.clone(), gate: Some(row.gate_id.clone()) },
            title: row.title.clone(),
            seen: Some(seen.clone()),
            stale: None,
        });
        Self {
            bulk: true,
            form: Form::default().with_text(COMMENT, "comment", None),
            ..Self::new(number, command, subjects.collect())
        }
    }

    fn new(number: u64, command: Command, subjects: Vec<Subject>) -> Self {
        let (verb, about, form) = (verb(command, None), Vec::new(), Form::default());
        Self {
            number,
            command,
            verb,
            subjects,
            bulk: false,
            about,
            form,
            stage: Stage::Open,
            error: None,
            scrolled: None,
            successor: None,
        }
    }

    /// Its one subject, unless it acts on marks.
    pub fn only(&self) -> Option<&Subject> {
        self.subjects.first().filter(|_| !self.bulk)
    }

    pub fn can_confirm(&self) -> bool {
        matches!(self.stage, Stage::Open) && self.subjects.iter().any(|subject| subject.stale.is_none())
    }

    pub fn paste(&mut self, pasted: &str) {
        if pasted.len() > limits::VALUE_BYTES {
            self.error = Some(limits::too_large("the pasted text", "4 MiB"));
        } else if self.can_confirm() {
            self.form.paste(pasted);
        }
    }

    /// One deed for each subject, or `None` with the faults marked in the form.
    pub fn deeds(&mut self) -> Option<Vec<(usize, Deed)>> {
        if !self.form.check() {
            return None;
        }
        let by = self.form.text(BY).map(|by| time::parse_duration(&by)).transpose();
        let by = by.map_err(|why| self.form.blame(BY, "", &why)).ok()?.unwrap_or_default();
        let deed = |subject: &Subject| {
            let Target { source, run, gate } = subject.target.clone();
            let (value, comment, seen) = (self.form.value(VALUE), self.form.text(COMMENT), subject.seen.clone());
            let vote = || Vote {
                gate: gate.clone().unwrap_or_default(),
                value: value.clone(),
                comment: comment.clone(),
                seen: seen.clone(),
            };
            let rerun = |params| Action::Rerun { run: run.clone(), params, critique: comment.clone() };
            let deed = match self.command {
                Command::Approve if self.bulk => Deed::Unread(Action::Answer(vote())),
                Command::Approve => Deed::One(Action::Answer(vote())),
                Command::Reject if self.form.ticked(ALSO) => Deed::Both(Action::Reject(vote()), rerun(None)),
                Command::Reject => Deed::One(Action::Reject(vote())),
                // The new attempt first: if it is refused, the old one is still there.
                Command::Rerun if self.form.ticked(ALSO) => Deed::Both(
                    rerun(value),
                    Action::Cancel { run, gate: None, comment: Some("replaced by a re-run".into()) },
                ),
                Command::Rerun => Deed::One(rerun(value)),
                Command::Cancel => Deed::One(Action::Cancel { run, gate, comment }),
                Command::Repin => Deed::One(Action::Repin { run, seen, comment }),
                Command::Extend => Deed::One(Action::Extend { gate: gate.unwrap_or_default(), by, comment }),
                Command::Happened => Deed::One(Action::Resolve { run, happened: true, output: value, seen, comment }),
                Command::DidNot => Deed::One(Action::Resolve { run, happened: false, output: None, seen, comment }),
                Command::AskAgain => Deed::One(Action::AskAgain {
                    gate: gate.unwrap_or_default(),
                    profile: self.form.text(PROFILE),
                    hint: comment,
                }),
                _ => Deed::One(Action::Retry { run, comment }),
            };
            (source, deed)
        };
        Some(self.subjects.iter().map(deed).collect())
    }
}

fn form(command: Command, run: &Run, gate: Option<&Gate>) -> Form {
    let form = Form::default();
    let given = |value: &'_ Value| Some(value.clone()).filter(|value| !value.is_null());
    match (command, gate) {
        (Command::Approve, Some(gate)) => {
            let form = match &gate.answer_schema {
                Some(schema) => form.with(VALUE, "answer", schema.clone(), true, given(&gate.answer).as_ref()),
                None if gate.takes_value() && gate.kind != GateKind::Timer => {
                    form.with(VALUE, "answer", true.into(), true, given(&gate.answer).as_ref())
                }
                None => form,
            };
            form.with_text(COMMENT, "comment", None)
        }
        (Command::Reject, Some(gate)) => {
            let form = gate
                .reject_schema
                .iter()
                .fold(form, |form, schema| form.with(VALUE, "value", schema.clone(), true, None));
            let form = form.with_text(COMMENT, "why", None);
            if run.actions.has(Verb::Rerun) {
                form.with_tick(ALSO, "and re-run, with this as the critique", false)
            } else {
                form
            }
        }
        (Command::Rerun, _) => {
            let form = match (&run.params_schema, &run.params) {
                (None, params) if *params == json!({}) => form,
                (schema, params) => form.with(
                    VALUE,
                    "params",
                    schema.clone().unwrap_or(json!({"type": "object"})),
                    true,
                    given(params).as_ref(),
                ),
            };
            let form = form.with_text(COMMENT, "critique", None);
            if run.actions.has(Verb::Cancel) { form.with_tick(ALSO, "and cancel this attempt", true) } else { form }
        }
        (Command::Extend, _) => {
            form.with(BY, "by", json!({"type": "string", "default": "1h"}), true, None).with_text(COMMENT, "why", None)
        }
        (Command::Happened, _) => {
            form.with(VALUE, "its output", true.into(), false, None).with_text(COMMENT, "how you know", None)
        }
        (Command::DidNot, _) => form.with_text(COMMENT, "how you know", None),
        (Command::AskAgain, _) => form.with_text(COMMENT, "hint", None).with_text(
            PROFILE,
            "profile",
            run.agent.as_ref().map(|agent| agent.profile.as_str()),
        ),
        _ => form.with_text(COMMENT, "why", None),
    }
}

/// What a person should have read before confirming.
fn consequences(command: Command, run: &Run, gate: Option<&Gate>) -> Vec<Line> {
    let warn = |text: String| Line::new(text, Tone::Warn);
    let effect = run.attention.as_ref().and_then(|attention| attention.effect.as_ref());
    let mut out = Vec::new();
    match (command, gate) {
        (Command::Approve, Some(gate)) => {
            out.extend(overview::inputs(gate, 8).into_iter().chain(overview::artifacts(gate)));
            if !gate.answer.is_null() && !gate.distinct_approvers.is_empty() {
                out.push(warn(format!(
                    "{} approved the value below. Changing it voids that.",
                    text::list(&gate.distinct_approvers, "and")
                )));
            }
            out.extend(
                gate.agent
                    .iter()
                    .filter(|agent| agent.at_work())
                    .map(|_| warn("An agent is still answering; yours wins and stops it.".into())),
            );
            out.extend(gate.notes.iter().cloned().map(warn));
        }
        (Command::Cancel, None) if !run.stopped() => {
            out.push(warn("The step that is running will be stopped. An effect may already have happened.".into()))
        }
        (Command::Cancel, _) => out.push(Line::new("The run ends here, and no later step starts.", Tone::Text)),
        (Command::Repin, _) => {
            let names: Vec<_> =
                run.attention.iter().flat_map(|attention| &attention.pins).map(|pin| &pin.path).collect();
            out.push(Line::new(
                format!("The run will use {} as it is now. Any votes become void.", text::list(&names, "and")),
                Tone::Text,
            ));
            if run.attention.as_ref().is_some_and(|attention| attention.reason == Reason::Skipped) {
                out.push(warn(
                    "It is overdue, so the clock will then act at once. Extend it first to keep it open.".into(),
                ));
            }
        }
        (Command::Happened, _) => out.extend(
            effect.map(|effect| Line::new(format!("The run goes on as if {} had finished.", effect.step), Tone::Text)),
        ),
        (Command::DidNot, _) => out.extend(effect.map(|effect| warn(format!("This runs it now: {}", effect.command)))),
        (Command::Retry, _) => {
            out.extend(run.attention.iter().map(|attention| Line::new(&attention.detail, Tone::Text)))
        }
        _ => {}
    }
    if matches!(command, Command::Rerun | Command::Reject) && !run.effects.is_empty() {
        out.push(warn("A re-run may repeat these effects:".into()));
        out.extend(run.effects.iter().map(|effect| Line::new(format!("  {}", effect.describe()), Tone::Text)));
    }
    out
}
