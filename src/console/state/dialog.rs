//! A dialog: what it names, what it asks, and the actions that confirming it amounts to.

use serde_json::{Value, json};

use super::briefing::{self, Section};
use crate::console::commands::Command;
use crate::console::event::{Deed, Shown, Target};
use crate::console::form::{Form, VALUE};
use crate::console::text::Line;
use crate::model::{
    Action, Decision, Gate, GateKind, GateRow, Refusal, Run, Verb, Verdict, Vote, limits, time,
};

const COMMENT: &str = "comment";
/// The second action that a dialog offers: re-run after rejecting, or cancel before re-running.
const ALSO: &str = "also";
const PROFILE: &str = "profile";
const BY: &str = "by";
pub const ANSWER: &str = "answer";
pub const SKIP: &str = "skip the wait";

/// Fixed when the dialog opens.
pub struct Subject {
    pub target: Target,
    pub title: String,
    /// In a list of many: its workflow, step and params.
    pub particulars: String,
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
    verb: &'static str,
    pub subjects: Vec<Subject>,
    /// It acts on marks, even if there is only one.
    pub bulk: bool,
    /// What stays in view while the rest scrolls.
    pub head: Vec<Section>,
    pub about: Vec<Line>,
    pub form: Form,
    /// The value that others had approved when it opened.
    pub proposal: Value,
    verdicts: Vec<Verdict>,
    pub stage: Stage,
    pub error: Option<Refusal>,
    /// The first row shown, once the user has scrolled away from the focus.
    pub scrolled: Option<usize>,
    /// Where the cursor goes once this is done.
    pub successor: Option<Target>,
}

pub fn verb(command: Command, gate: Option<GateKind>) -> &'static str {
    match (command, gate) {
        (Command::Approve, Some(GateKind::Input | GateKind::Agent)) => ANSWER,
        (Command::Approve, Some(GateKind::Timer)) => SKIP,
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
            Command::Repin | Command::Happened | Command::DidNot => run
                .attention
                .as_ref()
                .map(|attention| attention.revision.clone()),
            _ => None,
        };
        let title = shown
            .gate
            .as_ref()
            .map_or_else(|| run.headline(), |gate| gate.title.clone());
        let target = Target {
            source,
            run: run.run_id.clone(),
            gate: gate.map(|gate| gate.gate_id.clone()),
        };
        Self {
            verb: verb(command, gate.map(|gate| gate.kind)),
            head: briefing::head(command, &title, run, gate, me),
            about: briefing::consequences(command, run, gate, me),
            form: form(command, run, gate),
            proposal: gate.map(|gate| gate.answer.clone()).unwrap_or_default(),
            verdicts: gate.map(|gate| gate.verdicts.clone()).unwrap_or_default(),
            ..Self::new(
                number,
                command,
                vec![Subject {
                    target,
                    title,
                    particulars: String::new(),
                    seen,
                    stale: None,
                }],
            )
        }
    }

    /// `rows` are the marked gates, each with its source and the revision that it had when it was marked.
    pub fn for_marks(
        number: u64,
        command: Command,
        mut rows: Vec<(usize, &GateRow, &String)>,
    ) -> Self {
        // Approving a timer would cut its wait short, which nobody means by "approve all of these".
        let timers = rows
            .extract_if(.., |(_, row, _)| {
                command == Command::Approve && row.kind == GateKind::Timer
            })
            .count();
        let subjects = rows.iter().map(|(source, row, seen)| Subject {
            target: Target {
                source: *source,
                run: row.run_id.clone(),
                gate: Some(row.gate_id.clone()),
            },
            title: row.title.clone(),
            particulars: briefing::particulars(command, row),
            seen: Some((*seen).clone()),
            stale: None,
        });
        Self {
            bulk: true,
            head: briefing::head_of_many(rows.len(), timers),
            form: Form::default().with_text(COMMENT, "comment", None),
            ..Self::new(number, command, subjects.collect())
        }
    }

    /// What confirming would do now, and the word for it. An answer can itself be a rejection.
    pub fn intent(&self) -> (Command, &'static str) {
        if self.command != Command::Approve || self.verdicts.is_empty() {
            return (self.command, self.verb);
        }
        match Verdict::of_all(&self.verdicts, &self.form.value(VALUE).unwrap_or_default()) {
            Some(Decision::Approve) => (Command::Approve, self.verb),
            Some(_) => (Command::Reject, verb(Command::Reject, None)),
            None => (Command::Approve, ANSWER),
        }
    }

    fn new(number: u64, command: Command, subjects: Vec<Subject>) -> Self {
        Self {
            number,
            command,
            verb: verb(command, None),
            subjects,
            bulk: false,
            head: Vec::new(),
            about: Vec::new(),
            form: Form::default(),
            proposal: Value::Null,
            verdicts: Vec::new(),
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
        matches!(self.stage, Stage::Open)
            && self.subjects.iter().any(|subject| subject.stale.is_none())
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
        let by = self
            .form
            .text(BY)
            .map(|by| time::parse_duration(&by))
            .transpose();
        let by = by
            .map_err(|why| self.form.blame(BY, "", &why))
            .ok()?
            .unwrap_or_default();
        let deed = |subject: &Subject| {
            let Target { source, run, gate } = subject.target.clone();
            let (value, comment, seen) = (
                self.form.value(VALUE),
                self.form.text(COMMENT),
                subject.seen.clone(),
            );
            let vote = || Vote {
                gate: gate.clone().unwrap_or_default(),
                value: value.clone(),
                comment: comment.clone(),
                seen: seen.clone(),
            };
            let rerun = |params| Action::Rerun {
                run: run.clone(),
                params,
                critique: comment.clone(),
            };
            let deed = match self.command {
                Command::Approve if self.bulk => Deed::Unread(Action::Answer(vote())),
                Command::Approve => Deed::One(Action::Answer(vote())),
                Command::Reject if self.form.ticked(ALSO) => {
                    Deed::Both(Action::Reject(vote()), rerun(None))
                }
                Command::Reject => Deed::One(Action::Reject(vote())),
                // The new attempt first: if it is refused, the old one is still there.
                Command::Rerun if self.form.ticked(ALSO) => Deed::Both(
                    rerun(value),
                    Action::Cancel {
                        run,
                        gate: None,
                        comment: Some("replaced by a re-run".into()),
                    },
                ),
                Command::Rerun => Deed::One(rerun(value)),
                Command::Cancel => Deed::One(Action::Cancel { run, gate, comment }),
                Command::Repin => Deed::One(Action::Repin { run, seen, comment }),
                Command::Extend => Deed::One(Action::Extend {
                    gate: gate.unwrap_or_default(),
                    by,
                    comment,
                }),
                Command::Happened => Deed::One(Action::Resolve {
                    run,
                    happened: true,
                    output: value,
                    seen,
                    comment,
                }),
                Command::DidNot => Deed::One(Action::Resolve {
                    run,
                    happened: false,
                    output: None,
                    seen,
                    comment,
                }),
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
                Some(schema) => form.with(
                    VALUE,
                    "answer",
                    schema.clone(),
                    true,
                    given(&gate.answer).as_ref(),
                ),
                None if gate.takes_value() && gate.kind != GateKind::Timer => form.with(
                    VALUE,
                    "answer",
                    true.into(),
                    true,
                    given(&gate.answer).as_ref(),
                ),
                None => form,
            };
            form.with_text(COMMENT, "comment", None)
        }
        (Command::Reject, Some(gate)) => {
            let form = gate.reject_schema.iter().fold(form, |form, schema| {
                form.with(VALUE, "value", schema.clone(), true, None)
            });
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
            if run.actions.has(Verb::Cancel) {
                form.with_tick(ALSO, "and cancel this attempt", true)
            } else {
                form
            }
        }
        (Command::Extend, _) => form
            .with(
                BY,
                "by",
                json!({"type": "string", "default": "1h"}),
                true,
                None,
            )
            .with_text(COMMENT, "why", None),
        (Command::Happened, _) => form
            .with(VALUE, "its output", true.into(), false, None)
            .with_text(COMMENT, "how you know", None),
        (Command::DidNot, _) => form.with_text(COMMENT, "how you know", None),
        (Command::AskAgain, _) => form.with_text(COMMENT, "hint", None).with_text(
            PROFILE,
            "profile",
            run.agent.as_ref().map(|agent| agent.profile.as_str()),
        ),
        _ => form.with_text(COMMENT, "why", None),
    }
}
