//! Validates a value against its schema, with messages that name the field and never quote a
//! secret.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, ValidationOptions, Validator};
use serde_json::Value;

use super::bounds::{affordable_errors, check_bounds};
use super::marks::{MASK, masked};
use super::pointer::{field_name, pointer};
use super::resolve;
use super::unique_items::UniqueItems;
use crate::model::{Code, Problem, Refusal, Result, text};

pub(super) const MAX_PROBLEMS: usize = 20;
const TYPES: &[&str] = &[
    "array", "boolean", "integer", "null", "number", "object", "string",
];

/// The error is a message for a person.
pub(super) fn validator(schema: &Value) -> Result<Validator, String> {
    validator_with(jsonschema::options(), schema)
}

pub(super) fn validator_with(
    options: ValidationOptions,
    schema: &Value,
) -> Result<Validator, String> {
    check_bounds(schema).map_err(|refusal| refusal.message)?;
    let options = options.with_keyword("uniqueItems", |_, setting, _| {
        let required = *setting == true;
        Ok(Box::new(UniqueItems { required }))
    });
    options.build(schema).map_err(|error| error.to_string())
}

/// Why `schema` is not a usable JSON Schema, if it is not. A remote `$ref` is never fetched.
pub fn schema_error(schema: &Value) -> Option<Problem> {
    let error = jsonschema::validator_for(schema).err()?;
    let field = error.instance_path().as_str();
    let message = if field.ends_with("/type") && error.instance().is_string() {
        let given = text::plain(error.instance());
        format!("`{given}` is not a type; {}", text::suggest(&given, TYPES))
    } else {
        text::truncate(&error.to_string(), 200).into_owned()
    };
    Some(Problem::new(field, message))
}

/// Refuses with `code` unless `value` is valid. `what` is "the answer" or "the params".
pub fn check(schema: &Value, value: &Value, code: Code, what: &str) -> Result<()> {
    refuse_for(problems(schema, value), code, what)
}

/// Like [`check`], for an engine that also holds each string to its `format`.
pub fn check_with_formats(schema: &Value, value: &Value, code: Code, what: &str) -> Result<()> {
    check(schema, value, code, what)?;
    refuse_for(super::format_problems(schema, value), code, what)
}

fn refuse_for(problems: Vec<Problem>, code: Code, what: &str) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }
    let descriptions: Vec<_> = problems.iter().map(describe).collect();
    let message = format!("cannot accept {what}: {}", descriptions.join("; "));
    let hint = "Nothing was recorded. Correct it and try again.";
    Err(Refusal::new(code, message, hint).with_problems(problems))
}

/// "db.host: is required".
pub fn describe(problem: &Problem) -> String {
    if problem.field.starts_with('/') {
        format!("{}: {}", field_name(&problem.field), problem.message)
    } else {
        problem.message.clone()
    }
}

/// Each way in which `value` is invalid.
pub fn problems(schema: &Value, value: &Value) -> Vec<Problem> {
    find_problems(schema, value, |error, masked_value| {
        vec![to_problem(error, masked_value)]
    })
}

/// Like [`problems`], but looks inside `anyOf` and `oneOf`. If the value was clearly meant for one
/// alternative, it reports that one's fields, so that a form can mark them.
pub fn field_problems(schema: &Value, value: &Value) -> Vec<Problem> {
    find_problems(schema, value, innermost_problems)
}

/// `explain` is given each error, and the whole value with its secrets masked.
fn find_problems(
    schema: &Value,
    value: &Value,
    explain: fn(&ValidationError, &Value) -> Vec<Problem>,
) -> Vec<Problem> {
    let validator = match validator(schema) {
        Ok(validator) => validator,
        Err(error) => {
            let message = format!("its schema cannot be used: {error}");
            return vec![Problem::new("", message)];
        }
    };
    if validator.is_valid(value) {
        return Vec::new();
    }
    let Some(errors) = affordable_errors(&validator, schema, value) else {
        let message = "it does not fit the schema, and is too large or deep to say where";
        return vec![Problem::new("", message)];
    };
    let masked_value = masked(schema, &[schema], value);
    errors
        .flat_map(|error| explain(&error, &masked_value))
        .take(MAX_PROBLEMS)
        .collect()
}

fn to_problem(error: &ValidationError, masked_value: &Value) -> Problem {
    let field = error.instance_path().as_str();
    match error.kind() {
        Kind::Required { property } => {
            Problem::new(pointer(field, &text::plain(property)), "is required")
        }
        Kind::Enum { options } => {
            let options: Vec<_> = resolve::items(options)
                .iter()
                .map(Value::to_string)
                .collect();
            let options = text::list(&options, "or");
            Problem::new(field, format!("must be {}", text::truncate(&options, 200)))
        }
        _ => {
            let quoted = match masked_value.pointer(field) {
                Some(value) => value.to_string(),
                // The field is inside a secret that was masked as a whole.
                None => MASK.to_owned(),
            };
            let quoted = text::truncate(&quoted, 40).into_owned();
            let message = error.masked_with(quoted).to_string();
            Problem::new(field, text::truncate(&message, 200))
        }
    }
}

fn innermost_problems(error: &ValidationError, masked_value: &Value) -> Vec<Problem> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else {
        return vec![to_problem(error, masked_value)];
    };
    let field = error.instance_path().as_str();
    // The problems of each alternative that the value could have been meant for.
    let mut plausible: Vec<Vec<Problem>> = Vec::new();
    for errors in context {
        if errors
            .iter()
            .any(|error| rules_out_alternative(error, field))
        {
            continue;
        }
        let explain = |error| innermost_problems(error, masked_value);
        plausible.push(errors.iter().flat_map(explain).collect());
    }
    match plausible.len() {
        0 => vec![to_problem(error, masked_value)],
        1 => plausible.remove(0),
        _ => {
            let first_of_each: Vec<_> = plausible
                .iter()
                .filter_map(|problems| problems.first())
                .map(describe)
                .collect();
            let message = format!("mend one of these: {}", first_of_each.join("; or "));
            vec![Problem::new(field, text::truncate(&message, 300))]
        }
    }
}

/// Whether the error shows that the value at `field` was meant for some other alternative: it has
/// the wrong type, or the wrong value in a field that tells alternatives apart.
fn rules_out_alternative(error: &ValidationError, field: &str) -> bool {
    match error.kind() {
        Kind::Constant { .. } | Kind::Enum { .. } => true,
        Kind::Type { .. } => error.instance_path().as_str() == field,
        _ => false,
    }
}
