//! Reads a workflow's `steps`, and the keys that every step may have.

use std::collections::BTreeMap;

use serde_json::Value;

use super::field::Field;
use super::reader::Reader;
use super::targets::Targets;
use super::{command, gate, step_keys};
use crate::model::{RunStatus, StepClass, text};
use crate::workflow::definition::{Callee, Step, StepKind, Target};

const CALL_ID_BYTES: usize = 100;

/// What a step is. Each class has a key of its own, and a step must have exactly one of them.
#[derive(Clone, Copy)]
enum Class {
    Command(StepClass),
    Gate,
    Call,
}

impl Class {
    const ALL: [Self; 4] = [
        Self::Command(StepClass::Pure),
        Self::Command(StepClass::Effect),
        Self::Gate,
        Self::Call,
    ];

    fn key(self) -> &'static str {
        match self {
            Self::Command(class) => class.word(),
            Self::Gate => "gate",
            Self::Call => "call",
        }
    }
}

struct StepReader<'a> {
    reader: &'a mut Reader,
    targets: Targets,
    default_shell: Option<&'a [String]>,
}

/// `default_shell` is the workflow's `shell`, for steps that have none of their own.
pub fn read(reader: &mut Reader, field: &Field, default_shell: Option<&[String]>) -> Vec<Step> {
    let fields = field.items();
    if !field.value.is_array() || fields.is_empty() {
        let message =
            "a workflow needs `steps`: a list of at least one, each starting `- id: NAME`";
        reader.error_at_value(field, message);
        return Vec::new();
    }

    // The ids come first, since a step may lead to a later one.
    let mut targets = Targets::new();
    let mut ids = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        ids.push(targets.declare_step(reader, field, index));
    }
    reader.hyphenated_ids = ids.iter().filter(|id| id.contains('-')).cloned().collect();

    let mut step_reader = StepReader {
        reader,
        targets,
        default_shell,
    };
    let mut steps = Vec::new();
    for (index, id) in ids.into_iter().enumerate() {
        let default_next = if index + 1 < fields.len() {
            Target::Step(index + 1)
        } else {
            Target::End(RunStatus::Completed)
        };
        steps.push(step_reader.read_step(&fields[index], id, default_next));
    }
    steps
}

impl StepReader<'_> {
    fn read_step(&mut self, step: &Field, id: String, default_next: Target) -> Step {
        step_keys::check_known(self.reader, step);
        let kind = self.read_kind(step, &id);
        self.check_routing(step);
        let with = self.reader.value_with_templates(&step.get("with"));
        let next = self.targets.read(self.reader, &step.get("next"));
        let on_failure = self.targets.read(self.reader, &step.get("on_failure"));
        let route = self.reader.template(&step.get("route"));
        let routes = self.read_routes(&step.get("routes"));
        Step {
            id,
            kind,
            with,
            next: next.unwrap_or(default_next),
            on_failure: on_failure.unwrap_or(Target::End(RunStatus::Failed)),
            route,
            routes,
            caller: None,
        }
    }

    fn read_kind(&mut self, step: &Field, id: &str) -> StepKind {
        let classes: Vec<_> = Class::ALL
            .into_iter()
            .filter(|class| step.has_key(class.key()))
            .collect();
        // With no class or several, read the step anyway, to find its other problems.
        let kind = match classes.last() {
            Some(Class::Gate) => {
                StepKind::Gate(Box::new(gate::read(self.reader, step, &self.targets)))
            }
            Some(Class::Call) => StepKind::Call(Box::new(self.read_call(step, id))),
            Some(Class::Command(class)) => self.read_command(step, id, Some(*class)),
            None => self.read_command(step, id, None),
        };
        match classes.as_slice() {
            [] => {
                let message = format!(
                    "step `{id}` has no class; give it one of `pure`, `effect`, `gate` or `call`"
                );
                self.reader.error_at_value(step, message);
            }
            [_] => {
                let step_type = match &kind {
                    StepKind::Command(command) => command.class().word(),
                    StepKind::Gate(gate) => gate.kind.word(),
                    StepKind::Call(_) => Class::Call.key(),
                };
                step_keys::check_allowed(self.reader, step, step_type);
            }
            [.., last] => {
                let keys: Vec<_> = classes.iter().map(|class| class.key()).collect();
                let keys = text::list(&keys, "and");
                let message = format!("step `{id}` is both {keys}; a step has exactly one class");
                self.reader.error_at_key(&step.get(last.key()), message);
            }
        }
        kind
    }

    fn read_command(&mut self, step: &Field, id: &str, class: Option<StepClass>) -> StepKind {
        let command = command::read(self.reader, step, id, class, self.default_shell);
        StepKind::Command(command)
    }

    /// The rest of it comes from the called file, once that has been read.
    fn read_call(&mut self, step: &Field, id: &str) -> Callee {
        if id.len() > CALL_ID_BYTES {
            let message =
                "a call's id is part of each called step's, so it may have at most 100 bytes";
            self.reader.error_at_value(&step.get("id"), message);
        }
        let on_reject = self.targets.read(self.reader, &step.get("on_reject"));
        Callee {
            file: self.reader.text(&step.get("call")).unwrap_or_default(),
            name: String::new(),
            params: None,
            output: Value::Null,
            environment: None,
            on_reject: on_reject.unwrap_or(Target::End(RunStatus::Rejected)),
        }
    }

    /// A step may have `next`, or else both `route` and `routes`.
    fn check_routing(&mut self, step: &Field) {
        let route = step.get("route");
        let routes = step.get("routes");
        let next = step.get("next");
        if route.has_value() != routes.has_value() {
            let present = if route.has_value() { &route } else { &routes };
            let message = "`route` and `routes` go together; add the other";
            self.reader.error_at_key(present, message);
        } else if route.has_value() && next.has_value() {
            let message = "`route` chooses the next step, so `next` would never be used";
            self.reader.error_at_key(&next, message);
        }
    }

    fn read_routes(&mut self, field: &Field) -> BTreeMap<String, Target> {
        self.reader.check_no_blank_values(field);
        let mut routes = BTreeMap::new();
        for (label, entry) in self.reader.mapping(field) {
            if let Some(target) = self.targets.read(self.reader, &entry) {
                routes.insert(label.to_owned(), target);
            }
        }
        routes
    }
}
