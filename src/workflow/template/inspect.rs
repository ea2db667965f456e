//! What can be learnt from a template's text, without expanding it.

use super::bounds;
use super::compile::{Compiled, describe_error};
use crate::model::Problem;

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// Whether `text` does nothing but print variables, so that it costs no more than their size.
pub fn only_prints(text: &str) -> bool {
    if !is_template(text) || sole_path(text).is_some() {
        return true;
    }
    Compiled::template(text).is_ok_and(|compiled| compiled.only_prints())
}

/// Why `text` does not compile. `None` if it does, or if it is not a template.
pub fn syntax_error(text: &str) -> Option<Problem> {
    if !is_template(text) {
        return None;
    }
    let error = Compiled::template(text).err()?;
    Some(match bounds::describe_limit(&error) {
        Some(limit) => Problem {
            is_too_large: true,
            ..Problem::new("", limit)
        },
        None => {
            let cause = describe_error(&error);
            Problem::new("", format!("this template is broken: {cause}"))
        }
    })
}

/// The path of each variable that `text` reads, such as `["steps", "plan", "risk"]`.
/// A path stops at the first key that is computed.
pub fn variables(text: &str) -> Vec<Vec<String>> {
    if !is_template(text) {
        return Vec::new();
    }
    if let Some(path) = sole_path(text) {
        return vec![path.split('.').map(str::to_owned).collect()];
    }
    match Compiled::template(text) {
        Ok(compiled) => compiled.variables(),
        Err(_) => Vec::new(),
    }
}

/// The expression inside `text`, if `text` is one `{{ }}` and nothing else.
pub fn sole_expression(text: &str) -> Option<&str> {
    let inner = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    // In `{{- x }}` the sign controls white space, and is not part of the expression.
    if inner.contains("{{") || inner.starts_with(['-', '+']) {
        return None;
    }
    Some(inner)
}

/// The path in a template such as `{{ params.dry-run }}`, where a hyphen is part of the name.
fn sole_path(text: &str) -> Option<&str> {
    let path = sole_expression(text)?.trim();
    let is_path = path.starts_with(char::is_alphabetic)
        && path.contains('.')
        && path.chars().all(is_path_char);
    // `a.b-1` and `a.b-c.d` really are subtractions.
    let is_operand = |text: &str| text.starts_with(char::is_numeric) || text.contains('.');
    let is_subtraction = path.split('-').skip(1).any(is_operand);
    (is_path && !is_subtraction).then_some(path)
}

/// Finds one of `ids` written as in `steps.my-step`, which Jinja reads as `steps.my - step`.
/// Returns `steps` or `gates`, and the id.
pub fn find_hyphenated_id<'a>(text: &'a str, ids: &[String]) -> Option<(&'a str, &'a str)> {
    let mut paths = tags(text, "{{", "}}")
        .chain(tags(text, "{%", "%}"))
        .flat_map(|tag| tag.split(|c| !is_path_char(c)));
    paths.find_map(|path| {
        let mut segments = path.split('.');
        let root = segments.next()?;
        let name = segments.next()?;
        let is_listed = ids.iter().any(|id| id == name);
        (matches!(root, "steps" | "gates") && is_listed).then_some((root, name))
    })
}

/// Each part of `text` that runs from an `open` up to the next `close`.
fn tags<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.match_indices(open)
        .filter_map(move |(start, _)| text[start..].split(close).next())
}

fn is_path_char(c: char) -> bool {
    c.is_alphanumeric() || "_-.".contains(c)
}
