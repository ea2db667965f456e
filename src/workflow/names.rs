//! Finds the names in templates that can never have a value.

use serde_json::Value;

use super::reader::Reader;
use super::{GateStep, Workflow, template};
use crate::model::schema::resolve;
use crate::model::{Problem, text};

const ROOTS: &[&str] = &["params", "steps", "gates", "critique", "run"];
const TRIGGER_ROOTS: &[&str] = &["event", "slot"];
const EVENT: &[&str] = &["source", "type", "key", "at", "data"];
const GATE: &[&str] = &["status", "by", "comment", "approvers", "artifacts"];
const RUN: &[&str] = &[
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

/// What one part of a name may be.
struct Choices<'a> {
    /// Completes "there is no …".
    noun: &'static str,
    known: Vec<&'a str>,
    /// Any other is certainly wrong, and not only likely to be.
    certain: bool,
}

/// Returns the names that are certainly wrong. Those that are only likely to be become warnings.
pub fn check(reader: &mut Reader, workflow: &Workflow) -> Vec<Problem> {
    let mut wrong = Vec::new();
    let mut names = std::mem::take(&mut reader.names);
    names.sort();
    names.dedup();
    for (at, name) in names {
        let name: Vec<_> = name.iter().map(String::as_str).collect();
        for (depth, word) in name.iter().enumerate() {
            let choices = if at.starts_with("/triggers") {
                in_trigger(&name[..depth])
            } else {
                in_run(workflow, &name[..depth])
            };
            let Some(Choices {
                noun,
                known,
                certain,
            }) = choices
            else {
                break;
            };
            if !known.contains(word) {
                let message = format!(
                    "`{}`: there is no {noun} `{word}`; {}",
                    name.join("."),
                    text::suggest(word, &known)
                );
                let problem = reader.places.locate_word(Problem::new(&at, message), word);
                if certain {
                    wrong.push(problem)
                } else {
                    reader.warnings.push(problem)
                }
                break;
            }
        }
    }
    wrong
}

/// What may follow `path`. `None` if anything may.
fn in_run<'a>(workflow: &'a Workflow, path: &[&str]) -> Option<Choices<'a>> {
    let steps = || workflow.steps.iter();
    let (noun, known, certain) = match path {
        [] => ("name", ROOTS.to_vec(), true),
        ["steps"] => ("step", steps().map(|step| step.id.as_str()).collect(), true),
        ["gates"] => (
            "gate",
            steps()
                .filter(|step| step.gate().is_some())
                .map(|step| step.id.as_str())
                .collect(),
            true,
        ),
        ["gates", _] => ("field of a gate", GATE.to_vec(), false),
        ["gates", id, "artifacts"] => (
            "artifact",
            artifact_names(steps().find(|step| step.id == *id)?.gate()?)?,
            false,
        ),
        ["run"] => ("field of a run", RUN.to_vec(), false),
        ["params"] => (
            "listed param",
            listed_params(workflow.params.as_ref()?)?,
            false,
        ),
        _ => return None,
    };
    Some(Choices {
        noun,
        known,
        certain,
    })
}

fn in_trigger(path: &[&str]) -> Option<Choices<'static>> {
    match path {
        [] => Some(Choices {
            noun: "name",
            known: TRIGGER_ROOTS.to_vec(),
            certain: true,
        }),
        ["event"] => Some(Choices {
            noun: "field of an event",
            known: EVENT.to_vec(),
            certain: false,
        }),
        _ => None,
    }
}

/// `None` if one of them is only known once the gate opens.
fn artifact_names(gate: &GateStep) -> Option<Vec<&str>> {
    let names = gate
        .artifacts
        .iter()
        .map(|path| match path.split_once("}}/") {
            Some((folder, name)) if folder.trim_start_matches("{{").trim() == "run.dir" => name,
            _ => path,
        });
    names
        .map(|name| (!template::is_template(name)).then_some(name))
        .collect()
}

/// `None` if the schema lists none, or says what other params may be.
fn listed_params(schema: &Value) -> Option<Vec<&str>> {
    let parts = resolve::expand_branches(schema, &[schema]);
    let invites_more = |part: &&Value| {
        let keywords = [
            "additionalProperties",
            "unevaluatedProperties",
            "patternProperties",
        ];
        keywords
            .iter()
            .any(|keyword| part.get(keyword).is_some_and(|rule| *rule != false))
    };
    let mut listed = resolve::property_names(&parts);
    for required in parts
        .iter()
        .flat_map(|part| resolve::items(&part["required"]))
        .filter_map(Value::as_str)
    {
        if !listed.contains(&required) {
            listed.push(required);
        }
    }
    (!listed.is_empty() && !parts.iter().any(invites_more)).then_some(listed)
}
