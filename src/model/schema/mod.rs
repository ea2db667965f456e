//! JSON Schema checks, with errors that name the field.

mod defaults;
mod formats;
mod marks;
pub mod resolve;
#[cfg(test)]
mod tests;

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
            let types = ["array", "boolean", "integer", "null", "number", "object", "string"];
            let given = text::plain(error.instance());
            format!("`{given}` is not a type; {}", text::suggest(&given, &types))
        }
        _ => text::cut(&error.to_string(), 200).into_owned(),
    };
    Some(Problem::new(error.instance_path().as_str(), message))
}

/// Each way that `value` does not fit. No message quotes a secret.
pub fn problems(schema: &Value, value: &Value) -> Vec<Problem> {
    let validator = match jsonschema::validator_for(schema) {
        Ok(validator) => validator,
        Err(error) => return vec![Problem::new("", format!("its schema cannot be used: {error}"))],
    };
    if validator.is_valid(value) {
        return Vec::new();
    }
    let quotable = masked(schema, &[schema], value);
    let problems = validator.iter_errors(value).take(MOST_PROBLEMS).map(|error| {
        let at = error.instance_path().as_str();
        match error.kind() {
            Kind::Required { property } => Problem::new(pointer(at, &text::plain(property)), "is required"),
            Kind::Enum { options } => {
                let options: Vec<_> = options.as_array().into_iter().flatten().map(Value::to_string).collect();
                Problem::new(at, format!("must be {}", text::cut(&text::list(&options, "or"), 200)))
            }
            _ => {
                let quoted = quotable.pointer(at).map_or_else(|| MASK.to_owned(), Value::to_string);
                let shown = text::cut(&quoted, 40).into_owned();
                Problem::new(at, text::cut(&error.masked_with(shown).to_string(), 200))
            }
        }
    });
    problems.collect()
}

/// Refuses a misfit with `code`, naming each field. `what` is "the answer" or "the params".
pub fn check(schema: &Value, value: &Value, code: Code, what: &str) -> Result<()> {
    let problems = problems(schema, value);
    if problems.is_empty() {
        return Ok(());
    }
    let faults: Vec<_> = problems.iter().map(describe).collect();
    let message = format!("cannot accept {what}: {}", faults.join("; "));
    Err(Refusal::new(code, message, "Nothing was recorded. Correct it and try again.").with_problems(problems))
}

pub fn describe(problem: &Problem) -> String {
    match problem.field.strip_prefix('/') {
        Some(field) => {
            format!("{}: {}", field.replace('/', ".").replace("~1", "/").replace("~0", "~"), problem.message)
        }
        None => problem.message.clone(),
    }
}

/// `value` as it may be shown or exported.
pub fn without_secrets(schema: Option<&Value>, value: &Value) -> Value {
    schema.filter(|_| !value.is_null()).map_or_else(|| value.clone(), |schema| masked(schema, &[schema], value))
}

/// The JSON Pointer to `key` inside `parent`.
pub fn pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}
