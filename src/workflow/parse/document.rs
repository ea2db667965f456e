//! Reads the top level of a workflow file.

use super::field::Field;
use super::reader::Reader;
use super::{environment, shell, steps, triggers, variables, yaml};
use crate::model::policy::Roles;
use crate::model::{Problem, limits};
use crate::workflow::definition::{Concurrency, Workflow};

pub const KEYS: &[&str] = &[
    "name",
    "description",
    "params",
    "pins",
    "shell",
    "environment",
    "concurrency",
    "triggers",
    "steps",
    "output",
];

pub const CONCURRENCY_KEYS: &[&str] = &["group", "supersede"];
/// Of each kind, for one `call`. Checking the called file itself shows the rest.
const MOST_CALLED_PROBLEMS: usize = 10;

/// A workflow, and everything that is wrong with its file.
#[derive(Default)]
pub struct Report {
    /// Must not be run if there are `errors`.
    pub workflow: Workflow,
    pub(in crate::workflow) errors: Vec<Problem>,
    /// Template variables that cannot exist. They fail `check`, but `run` only warns of them.
    pub(in crate::workflow) unknown_variables: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// A warning that only `check` gives, since it would be the same at every run.
    pub(in crate::workflow) advice: Option<Problem>,
    pub description: Option<String>,
}

/// Reads the file that a `call` names. The error says why it cannot be called at all.
pub type ReadCalled<'a> = &'a mut dyn FnMut(&str) -> Result<Report, Problem>;

impl Report {
    fn unreadable(error: Problem) -> Self {
        Self {
            errors: vec![error],
            ..Self::default()
        }
    }
}

pub fn workflow(
    text: &str,
    default_name: &str,
    roles: &Roles,
    authors: &[String],
    read_called: ReadCalled,
) -> Report {
    let (value, source_map) = match yaml::parse(text) {
        Ok(parsed) => parsed,
        Err(problem) => return Report::unreadable(problem),
    };
    if let Err(refusal) = limits::check_value("this workflow", &value) {
        return Report::unreadable(source_map.locate(Problem::new("", refusal.message)));
    }
    let root = Field::root(&value);
    let mut reader = Reader::new(source_map);
    reader.check_keys(&root, KEYS);
    let shell = shell::read(&mut reader, &root.get("shell"));
    let name = reader.text(&root.get("name"));
    let mut workflow = Workflow {
        name: name.unwrap_or_else(|| default_name.into()),
        params: reader.schema(&root.get("params")),
        pins: reader.text_list(&root.get("pins")),
        steps: steps::read(&mut reader, &root.get("steps"), shell.as_deref()),
        output: reader.value_with_templates(&root.get("output")),
        roles: roles.clone(),
        environment: environment::read(&mut reader, &root),
        concurrency: read_concurrency(&mut reader, &root.get("concurrency")),
        ..Workflow::default()
    };
    // They are only checked here. A server reads them through `Header`.
    triggers::read(&mut reader, &root.get("triggers"));
    for problem in workflow.policy_problems(authors) {
        reader.add_error(problem);
    }
    let mut unknown_variables = variables::check(&mut reader, &workflow);

    let step_fields = root.get("steps").items();
    let mut called = Vec::new();
    for (step, field) in workflow.steps.iter().zip(&step_fields) {
        if let Some(callee) = step.callee() {
            let report = read_call(&mut reader, &field.get("call"), &callee.file, read_called);
            unknown_variables.extend(report.unknown_variables);
            called.push(report.workflow);
        }
    }
    let mut advice = None;
    if reader.errors.is_empty() {
        workflow.add_called(called);
        advice = advise_environment(&reader, &workflow, &step_fields);
    }
    Report {
        workflow,
        errors: reader.errors,
        unknown_variables,
        warnings: reader.warnings,
        advice,
        description: root.get("description").value.as_str().map(str::to_owned),
    }
}

/// `concurrency: NAME` is short for `concurrency: {group: NAME}`.
fn read_concurrency(reader: &mut Reader, field: &Field) -> Option<Concurrency> {
    let mut group = field.clone();
    if field.value.is_object() {
        reader.check_keys(field, CONCURRENCY_KEYS);
        group = field.get("group");
        if !group.has_value() {
            reader.error_at_key(
                field,
                "`concurrency` needs a `group`: a name that its runs share",
            );
        }
    }
    Some(Concurrency {
        group: reader.template(&group)?,
        supersede: reader.boolean(&field.get("supersede")),
    })
}

/// Reports the called file's problems at the `call`, each with its own place in its message.
fn read_call(reader: &mut Reader, field: &Field, file: &str, read_called: ReadCalled) -> Report {
    let mut report = match read_called(file) {
        Ok(report) => report,
        Err(problem) => {
            reader.add_error(Problem {
                field: field.pointer.clone(),
                ..problem
            });
            return Report::default();
        }
    };
    if report.workflow.concurrency.is_some() {
        reader.warn_at_key(
            field,
            format!("the `concurrency` of {file} does not apply when it is called"),
        );
    }
    let at_call = |problems: Vec<Problem>| -> Vec<Problem> {
        let moved = problems
            .into_iter()
            .take(MOST_CALLED_PROBLEMS)
            .map(|problem| Problem {
                is_too_large: problem.is_too_large,
                ..Problem::new(&field.pointer, problem.with_position(file))
            });
        moved
            .map(|problem| reader.source_map.locate(problem))
            .collect()
    };
    let errors = at_call(std::mem::take(&mut report.errors));
    let warnings = at_call(std::mem::take(&mut report.warnings));
    report.unknown_variables = at_call(report.unknown_variables);
    reader.errors.extend(errors);
    reader.warnings.extend(warnings);
    report
}

fn advise_environment(reader: &Reader, workflow: &Workflow, steps: &[Field]) -> Option<Problem> {
    let effect = workflow.effect_in_approvers_environment()?;
    let own_id = effect.id.split('/').next();
    let mut own_steps = workflow.steps.iter().filter(|step| step.caller.is_none());
    let index = own_steps.position(|step| Some(step.id.as_str()) == own_id)?;
    let message = format!(
        "effect `{}` will get the variables of whoever decides the gate before it; \
         declare its own with `environment:`, or none with `environment: {{}}`",
        effect.id
    );
    Some(
        reader
            .source_map
            .locate(Problem::new(steps[index].get("id").pointer, message)),
    )
}
