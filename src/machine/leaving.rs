//! Who expands a step's `route` and the workflow's `output`.
//!
//! A gate is closed by whoever decides it or ticks the clock. That may be a server, and it holds
//! the write lock. So it expands only templates that merely print a few values. Any other is left
//! to the run's driver, where even one that takes all the memory hurts only its own run.

use std::collections::BTreeSet;

use serde_json::Value;

use super::transition::Transition;
use crate::model::{Outcome, RunRecord, RunStatus};
use crate::workflow::{Target, Workflow, template};

/// Each result may be 4 MiB of text, and many times that once it is parsed.
const MOST_PRINTED_STEPS: usize = 4;

impl Transition<'_> {
    /// Whether leaving the step with this outcome may take a template that does more than print.
    pub fn computes_on_leaving(&self, outcome: Outcome) -> bool {
        let completed = Target::End(RunStatus::Completed);
        let route = self.route_after(outcome);
        // Inside a call, a route or an ending needs the results and the output of other files.
        if self.step().caller.is_some() {
            return route.is_some() || matches!(self.fixed_target(outcome), Target::End(_));
        }
        let may_complete = match route {
            Some(_) => self.step().routes.values().any(|to| *to == completed),
            None => self.fixed_target(outcome) == completed,
        };
        printed_steps(route).is_none() || may_complete && printed_by_output(self.workflow).is_none()
    }
}

/// The ids of the only steps whose results the machine reads when it is not driven: those that the
/// route or the output prints, and the gates whose answers may hold a secret.
pub fn results_read_on_leaving(workflow: &Workflow, run: &RunRecord) -> Vec<String> {
    let step = workflow.steps.get(run.step_index);
    let route = step.and_then(|step| step.route.as_deref());
    let printed = [printed_steps(route), printed_by_output(workflow)];
    let with_secrets = super::secrets::gates_with_secrets(workflow).map(|(id, _)| id.to_owned());
    let printed = printed.into_iter().flatten().flatten();
    printed.chain(with_secrets).collect()
}

fn printed_by_output(workflow: &Workflow) -> Option<BTreeSet<String>> {
    let mut templates = Vec::new();
    add_strings(&workflow.output, &mut templates);
    printed_steps(templates)
}

/// The ids of the steps whose results the templates print. `None` if they do more than print, do
/// not name each step, or name too many.
fn printed_steps<'a>(templates: impl IntoIterator<Item = &'a str>) -> Option<BTreeSet<String>> {
    let mut ids = BTreeSet::new();
    for text in templates {
        if !template::only_prints(text) {
            return None;
        }
        for path in template::variables(text) {
            if path[0] == "steps" {
                ids.insert(path.get(1)?.clone());
            }
        }
    }
    (ids.len() <= MOST_PRINTED_STEPS).then_some(ids)
}

fn add_strings<'a>(value: &'a Value, strings: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => strings.push(text),
        Value::Array(items) => items.iter().for_each(|item| add_strings(item, strings)),
        Value::Object(map) => map.values().for_each(|item| add_strings(item, strings)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
