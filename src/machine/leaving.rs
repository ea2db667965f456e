//! Who expands a step's `route` and the workflow's `output`.
//!
//! A gate is closed by whoever decides it or ticks the clock. That may be a server, and it holds
//! the write lock. So it expands only templates that merely print values. Any other is left to the
//! run's driver, where even one that takes all the memory hurts only its own run.

use serde_json::Value;

use super::transition::Transition;
use crate::model::{Outcome, RunRecord, RunStatus};
use crate::workflow::{Target, Workflow, template};

impl Transition<'_> {
    /// Whether leaving the step with this outcome may take a template that does more than print.
    pub fn computes_on_leaving(&self, outcome: Outcome) -> bool {
        let completed = Target::End(RunStatus::Completed);
        let route = self.route_after(outcome);
        let may_complete = match route {
            Some(_) => self.step().routes.values().any(|to| *to == completed),
            None => self.fixed_target(outcome) == completed,
        };
        let mut templates = Vec::from_iter(route);
        if may_complete {
            add_strings(&self.workflow.output, &mut templates);
        }
        templates.iter().any(|text| printed_steps(text).is_none())
    }
}

/// The ids of the only steps whose results the machine reads when it is not driven: those that the
/// route or the output prints, and the gates whose answers may hold a secret.
pub fn results_read_on_leaving(workflow: &Workflow, run: &RunRecord) -> Vec<String> {
    let step = workflow.steps.get(run.step_index);
    let mut templates = Vec::from_iter(step.and_then(|step| step.route.as_deref()));
    add_strings(&workflow.output, &mut templates);
    let printed = templates.into_iter().filter_map(printed_steps).flatten();
    let with_secrets = super::secrets::gates_with_secrets(workflow).map(|(id, _)| id.to_owned());
    printed.chain(with_secrets).collect()
}

/// The ids of the steps whose results a template prints. `None` if it does more than print, or if
/// it does not name each step.
fn printed_steps(text: &str) -> Option<Vec<String>> {
    if !template::only_prints(text) {
        return None;
    }
    let mut ids = Vec::new();
    for path in template::variables(text) {
        if path[0] == "steps" {
            ids.push(path.get(1)?.clone());
        }
    }
    Some(ids)
}

fn add_strings<'a>(value: &'a Value, strings: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => strings.push(text),
        Value::Array(items) => items.iter().for_each(|item| add_strings(item, strings)),
        Value::Object(map) => map.values().for_each(|item| add_strings(item, strings)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
