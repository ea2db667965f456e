//! Finds template variables that can never have a value, such as a misspelt step id.

use serde_json::Value;

use super::reader::{Reader, VariableUse};
use crate::model::schema::resolve;
use crate::model::{Problem, text};
use crate::workflow::definition::{GateStep, Workflow};
use crate::workflow::template;

const RUN_VARIABLES: &[&str] = &["params", "steps", "gates", "critique", "run"];
const TRIGGER_VARIABLES: &[&str] = &["event", "slot"];
const EVENT_FIELDS: &[&str] = &["source", "type", "key", "at", "data"];
const GATE_FIELDS: &[&str] = &["status", "by", "comment", "approvers", "artifacts"];
const RUN_FIELDS: &[&str] = &[
    "id",
    "run_id",
    "workflow",
    "dir",
    "attempt",
    "started_by",
    "parent_job_id",
    "correlation_id",
    "error",
];

#[derive(Clone, Copy)]
enum Severity {
    /// Any other name is certainly wrong.
    Error,
    /// Any other name is only likely to be wrong.
    Warning,
}

/// The names that one segment of a variable's path may have.
struct KnownNames<'a> {
    /// What they are, for the message "there is no step `x`".
    noun: &'static str,
    names: Vec<&'a str>,
    severity: Severity,
}

impl<'a> KnownNames<'a> {
    fn new(noun: &'static str, names: &[&'a str], severity: Severity) -> Self {
        Self {
            noun,
            names: names.to_vec(),
            severity,
        }
    }
}

/// Checks every variable that the reader has collected. Returns those that are certainly wrong,
/// and adds those that are only likely to be to the reader's warnings.
pub fn check(reader: &mut Reader, workflow: &Workflow) -> Vec<Problem> {
    let mut uses = std::mem::take(&mut reader.variable_uses);
    uses.sort();
    uses.dedup();
    let mut errors = Vec::new();
    for variable in &uses {
        let Some((segment, known)) = first_unknown_segment(workflow, variable) else {
            continue;
        };
        let path = variable.path.join(".");
        let noun = known.noun;
        let suggestion = text::suggest(segment, &known.names);
        let message = format!("`{path}`: there is no {noun} `{segment}`; {suggestion}");
        let problem = Problem::new(&variable.pointer, message);
        let problem = reader.source_map.locate_word(problem, segment);
        match known.severity {
            Severity::Error => errors.push(problem),
            Severity::Warning => reader.warnings.push(problem),
        }
    }
    errors
}

/// The first wrong segment of the variable's path, and what it could have been.
fn first_unknown_segment<'a>(
    workflow: &'a Workflow,
    variable: &'a VariableUse,
) -> Option<(&'a str, KnownNames<'a>)> {
    let path: Vec<_> = variable.path.iter().map(String::as_str).collect();
    for (depth, segment) in path.iter().enumerate() {
        let parent = &path[..depth];
        let known = if variable.pointer.starts_with("/triggers") {
            names_in_trigger(parent)?
        } else if variable.pointer.starts_with("/concurrency") && parent.is_empty() {
            KnownNames::new("name", &["params"], Severity::Error)
        } else {
            names_in_run(workflow, parent)?
        };
        if !known.names.contains(segment) {
            return Some((segment, known));
        }
    }
    None
}

/// The names that may follow `parent` in a step or the output. `None` if any name may.
fn names_in_run<'a>(workflow: &'a Workflow, parent: &[&str]) -> Option<KnownNames<'a>> {
    let mut steps = workflow.steps.iter();
    Some(match parent {
        [] => KnownNames::new("name", RUN_VARIABLES, Severity::Error),
        ["steps"] => {
            let ids: Vec<_> = steps.map(|step| step.id.as_str()).collect();
            KnownNames::new("step", &ids, Severity::Error)
        }
        ["gates"] => {
            let gates = steps.filter(|step| step.gate().is_some());
            let ids: Vec<_> = gates.map(|step| step.id.as_str()).collect();
            KnownNames::new("gate", &ids, Severity::Error)
        }
        ["gates", _] => KnownNames::new("field of a gate", GATE_FIELDS, Severity::Warning),
        ["gates", id, "artifacts"] => {
            let gate = steps.find(|step| step.id == *id)?.gate()?;
            KnownNames::new("artifact", &artifact_names(gate)?, Severity::Warning)
        }
        ["run"] => KnownNames::new("field of a run", RUN_FIELDS, Severity::Warning),
        ["params"] => {
            let params = listed_params(workflow.params.as_ref()?)?;
            KnownNames::new("listed param", &params, Severity::Warning)
        }
        _ => return None,
    })
}

/// The names that may follow `parent` in a trigger's `params`. `None` if any name may.
fn names_in_trigger(parent: &[&str]) -> Option<KnownNames<'static>> {
    Some(match parent {
        [] => KnownNames::new("name", TRIGGER_VARIABLES, Severity::Error),
        ["event"] => KnownNames::new("field of an event", EVENT_FIELDS, Severity::Warning),
        _ => return None,
    })
}

/// `None` if any of the names is a template, and so is only known once the gate opens.
fn artifact_names(gate: &GateStep) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    for path in &gate.artifacts {
        // `{{ run.dir }}/plan.diff` is called `plan.diff`.
        let name = match path.split_once("}}/") {
            Some((folder, name)) if folder.trim_start_matches("{{").trim() == "run.dir" => name,
            _ => path,
        };
        if template::is_template(name) {
            return None;
        }
        names.push(name);
    }
    Some(names)
}

/// The params that the schema names. `None` if it names none, or says that there may be others.
fn listed_params(schema: &Value) -> Option<Vec<&str>> {
    let subschemas = resolve::expand_branches(schema, &[schema]);
    if subschemas.iter().copied().any(describes_other_properties) {
        return None;
    }
    let mut listed = resolve::property_names(&subschemas);
    let required = subschemas
        .iter()
        .flat_map(|subschema| resolve::items(&subschema["required"]))
        .filter_map(Value::as_str);
    for name in required {
        if !listed.contains(&name) {
            listed.push(name);
        }
    }
    (!listed.is_empty()).then_some(listed)
}

fn describes_other_properties(schema: &Value) -> bool {
    [
        "additionalProperties",
        "unevaluatedProperties",
        "patternProperties",
    ]
    .iter()
    .filter_map(|keyword| schema.get(keyword))
    .any(|rule| *rule != false)
}
