//! JSON Schema checks, with errors that name the field.

mod defaults;
mod formats;
mod marks;
pub mod resolve;
#[cfg(test)]
mod tests;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

pub use self::defaults::fill_defaults;
pub use self::formats::format_problems;
pub use self::marks::{MASK, Mark, masked, secrets};
use super::{Code, Problem, Refusal, Result, text};

const MOST_PROBLEMS: usize = 20;

/// Why `schema` is not a usable JSON Schema. A remote `$ref` is never fetched.
pub fn fault(schema: &Value) -> Option<Problem> {
    let error = jsonschema::validator_for(schema).err()?;
    let message = match error.instance_path().as_str() {
        at if at.ends_with("/type") && error.instance().is_string() => {
            let types = [
                "array", "boolean", "integer", "null", "number", "object", "string",
            ];
            let given = text::plain(error.instance());
            format!("`{given}` is not a type; {}", text::suggest(&given, &types))
        }
        _ => text::cut(&error.to_string(), 200).into_owned(),
    };
    Some(Problem::new(error.instance_path().as_str(), message))
}

/// Each way that `value` does not fit. No message quotes a secret.
pub fn problems(schema: &Value, value: &Value) -> Vec<Problem> {
    find_problems(schema, value, |error, quotable| {
        vec![problem(error, quotable)]
    })
}

/// As [`problems`], but where the value was plainly meant for one alternative, what is wrong inside that one.
pub fn field_problems(schema: &Value, value: &Value) -> Vec<Problem> {
    find_problems(schema, value, innermost_problems)
}

fn find_problems(
    schema: &Value,
    value: &Value,
    explain: fn(&ValidationError, &Value) -> Vec<Problem>,
) -> Vec<Problem> {
    let validator = match jsonschema::validator_for(schema) {
        Ok(validator) => validator,
        Err(error) => {
            return vec![Problem::new(
                "",
                format!("its schema cannot be used: {error}"),
            )];
        }
    };
    if validator.is_valid(value) {
        return Vec::new();
    }
    let quotable = masked(schema, &[schema], value);
    validator
        .iter_errors(value)
        .flat_map(|error| explain(&error, &quotable))
        .take(MOST_PROBLEMS)
        .collect()
}

/// `quotable` is the whole value, with its secrets masked.
fn problem(error: &ValidationError, quotable: &Value) -> Problem {
    let at = error.instance_path().as_str();
    match error.kind() {
        Kind::Required { property } => {
            Problem::new(pointer(at, &text::plain(property)), "is required")
        }
        Kind::Enum { options } => {
            let options: Vec<_> = options
                .as_array()
                .into_iter()
                .flatten()
                .map(Value::to_string)
                .collect();
            Problem::new(
                at,
                format!("must be {}", text::cut(&text::list(&options, "or"), 200)),
            )
        }
        _ => {
            let quoted = quotable
                .pointer(at)
                .map_or_else(|| MASK.to_owned(), Value::to_string);
            let shown = text::cut(&quoted, 40).into_owned();
            Problem::new(at, text::cut(&error.masked_with(shown).to_string(), 200))
        }
    }
}

fn innermost_problems(error: &ValidationError, quotable: &Value) -> Vec<Problem> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else {
        return vec![problem(error, quotable)];
    };
    let at = error.instance_path().as_str();
    let rules_out = |inner: &ValidationError| match inner.kind() {
        Kind::Constant { .. } | Kind::Enum { .. } => true,
        Kind::Type { .. } => inner.instance_path().as_str() == at,
        _ => false,
    };
    let plausible = context
        .iter()
        .filter(|errors| !errors.iter().any(rules_out));
    let mut each: Vec<Vec<_>> = plausible
        .map(|errors| {
            errors
                .iter()
                .flat_map(|inner| innermost_problems(inner, quotable))
                .collect()
        })
        .collect();
    match each.len() {
        0 => vec![problem(error, quotable)],
        1 => each.remove(0),
        _ => {
            let firsts: Vec<_> = each
                .iter()
                .filter_map(|problems| problems.first())
                .map(describe)
                .collect();
            vec![Problem::new(
                at,
                text::cut(&format!("mend one of these: {}", firsts.join("; or ")), 300),
            )]
        }
    }
}

/// Refuses a misfit with `code`, naming each field. `what` is "the answer" or "the params".
pub fn check(schema: &Value, value: &Value, code: Code, what: &str) -> Result<()> {
    let problems = problems(schema, value);
    if problems.is_empty() {
        return Ok(());
    }
    let faults: Vec<_> = problems.iter().map(describe).collect();
    let message = format!("cannot accept {what}: {}", faults.join("; "));
    Err(Refusal::new(
        code,
        message,
        "Nothing was recorded. Correct it and try again.",
    )
    .with_problems(problems))
}

pub fn describe(problem: &Problem) -> String {
    if problem.field.starts_with('/') {
        format!("{}: {}", field_name(&problem.field), problem.message)
    } else {
        problem.message.clone()
    }
}

/// `value` as it may be shown or exported.
pub fn without_secrets(schema: Option<&Value>, value: &Value) -> Value {
    schema
        .filter(|_| !value.is_null())
        .map_or_else(|| value.clone(), |schema| masked(schema, &[schema], value))
}

/// A JSON Pointer as a person would write it: `/db/host` is `db.host`.
pub fn field_name(pointer: &str) -> String {
    let path = pointer.strip_prefix('/').unwrap_or(pointer);
    path.replace('/', ".").replace("~1", "/").replace("~0", "~")
}

/// The JSON Pointer to `key` inside `parent`.
pub fn pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}
