//! Checks of the standard `format`s, which JSON Schema leaves optional.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::MOST_PROBLEMS;
use crate::model::Problem;

/// Each format, what to call it, and an example.
pub(super) const FORMATS: [(&str, &str, &str); 17] = [
    ("date", "a date", "2027-02-28"),
    ("date-time", "a date and time", "2027-02-28T14:30:00Z"),
    ("time", "a time with its offset", "14:30:00Z"),
    ("duration", "a duration", "P1DT12H"),
    ("email", "an email address", "name@example.com"),
    ("hostname", "a host name", "db.example.com"),
    ("ipv4", "an IPv4 address", "192.0.2.1"),
    ("ipv6", "an IPv6 address", "2001:db8::1"),
    ("uri", "a URI", "https://example.com/page"),
    ("uri-reference", "a URI or a relative one", "../page"),
    ("uri-template", "a URI template", "https://example.com/{id}"),
    ("iri", "an IRI", "https://example.com/café"),
    ("iri-reference", "an IRI or a relative one", "../café"),
    ("uuid", "a UUID", "123e4567-e89b-12d3-a456-426614174000"),
    ("json-pointer", "a JSON Pointer", "/items/0"),
    ("relative-json-pointer", "a relative JSON Pointer", "1/name"),
    ("regex", "a regular expression", "^v[0-9]+$"),
];

/// Each text in `value` that breaks its `format`. An unknown format checks nothing, and no message quotes the value.
pub fn format_problems(schema: &Value, value: &Value) -> Vec<Problem> {
    let Ok(validator) = jsonschema::options()
        .should_validate_formats(true)
        .build(schema)
    else {
        return Vec::new();
    };
    let mut problems: Vec<Problem> = Vec::new();
    for (at, wanted) in validator
        .iter_errors(value)
        .flat_map(|error| broken_formats(&error))
        .take(MOST_PROBLEMS)
    {
        match problems.iter_mut().find(|problem| problem.field == at) {
            Some(problem) if problem.message.contains(&wanted) => {}
            Some(problem) => problem.message += &format!(", or {wanted}"),
            None => problems.push(Problem::new(at, format!("must be {wanted}"))),
        }
    }
    problems
}

/// Where each format is broken and what it wants, or nothing if the error has another cause.
fn broken_formats(error: &ValidationError) -> Vec<(String, String)> {
    match error.kind() {
        Kind::Format { format } => {
            let known = FORMATS.iter().filter(|(name, ..)| name == format);
            let at = error.instance_path().as_str();
            known
                .map(|(_, noun, example)| (at.to_owned(), format!("{noun}, such as {example}")))
                .collect()
        }
        // An alternative counts only if formats are all that keep the value from fitting it.
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let mut broken = Vec::new();
            for alternative in context {
                let each: Vec<_> = alternative.iter().map(broken_formats).collect();
                if each.iter().all(|formats| !formats.is_empty()) {
                    broken.extend(each.concat());
                }
            }
            broken
        }
        _ => Vec::new(),
    }
}
