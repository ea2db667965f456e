//! Checks of the standard `format`s, which JSON Schema leaves optional.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::bounds::affordable_errors;
use super::validate::{MAX_PROBLEMS, validator_with};
use crate::model::Problem;

/// Each format's name, what to call it in a message, and an example.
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

/// A field that does not have the format that it should.
#[derive(Clone)]
struct Mismatch {
    field: String,
    /// Such as "a date, such as 2027-02-28".
    expected: String,
}

/// Reports each string in `value` that does not have its `format`. An unknown format is not
/// checked. No message quotes the value.
pub fn format_problems(schema: &Value, value: &Value) -> Vec<Problem> {
    let options = jsonschema::options().should_validate_formats(true);
    let Ok(validator) = validator_with(options, schema) else {
        return Vec::new();
    };
    let Some(errors) = affordable_errors(&validator, schema, value) else {
        return Vec::new();
    };
    let mismatches: Vec<_> = errors
        .flat_map(|error| mismatches_in(&error))
        .take(MAX_PROBLEMS)
        .collect();
    // A field with several alternatives gets one problem, which lists them all.
    let mut problems: Vec<Problem> = Vec::new();
    for Mismatch { field, .. } in &mismatches {
        if !problems.iter().any(|problem| problem.field == *field) {
            let expected = expected_at(field, &mismatches).join(", or ");
            problems.push(Problem::new(field, format!("must be {expected}")));
        }
    }
    problems
}

/// Each format that would do for `field`, once.
fn expected_at<'a>(field: &str, mismatches: &'a [Mismatch]) -> Vec<&'a str> {
    let mut expected = Vec::new();
    for mismatch in mismatches {
        if mismatch.field == field && !expected.contains(&mismatch.expected.as_str()) {
            expected.push(mismatch.expected.as_str());
        }
    }
    expected
}

/// Empty if the error has some cause other than a format.
fn mismatches_in(error: &ValidationError) -> Vec<Mismatch> {
    match error.kind() {
        Kind::Format { format } => {
            let Some((_, noun, example)) = FORMATS.iter().find(|(name, ..)| name == format) else {
                return Vec::new();
            };
            vec![Mismatch {
                field: error.instance_path().as_str().to_owned(),
                expected: format!("{noun}, such as {example}"),
            }]
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let mut mismatches = Vec::new();
            for errors in context {
                // An alternative counts only if all of its errors are about formats.
                let by_error: Vec<_> = errors.iter().map(mismatches_in).collect();
                if by_error.iter().all(|found| !found.is_empty()) {
                    mismatches.extend(by_error.concat());
                }
            }
            mismatches
        }
        _ => Vec::new(),
    }
}
