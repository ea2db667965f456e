//! Parses YAML into a JSON value, and a map of where each part of it is in the file.

use serde_json::Value;
use serde_saphyr::Spanned;

use super::source_map::{SourceMap, with_location};
use super::yaml_node::Node;
use crate::model::Problem;

pub fn parse(text: &str) -> Result<(Value, SourceMap), Problem> {
    let text = text.trim_start_matches('\u{feff}');
    // Keep `no` and `on` as words, and `007` as text.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        with_snippet: false,
    };
    let root: Spanned<Node> = serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| syntax_error(text, &error))?;
    SourceMap::build(text, root)
}

fn syntax_error(text: &str, error: &serde_saphyr::Error) -> Problem {
    let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // The position has its own fields in a `Problem`.
    let cause = match rendered.rsplit_once(" at line ") {
        Some((cause, _position)) => cause,
        None => &rendered,
    };
    let problem = Problem::new("", format!("this is not valid YAML: {cause}"));
    let problem = with_location(problem, error.location().as_ref());
    find_no_break_space(text, problem.line.unwrap_or(1)).unwrap_or(problem)
}

/// Looks up to `last_line` for a no-break space where YAML needs a real one. Text copied from a
/// web page often has them, and the parser's own error would not help anyone to see it.
fn find_no_break_space(text: &str, last_line: u64) -> Option<Problem> {
    let message =
        "this is a no-break space, which YAML does not take for a space; type an ordinary one";
    for (line, number) in text.lines().zip(1..=last_line) {
        let Some((before, _)) = line.split_once('\u{a0}') else {
            continue;
        };
        let is_indentation = matches!(before.trim(), "" | "-");
        if is_indentation || before.ends_with(':') {
            return Some(Problem {
                line: Some(number),
                column: Some(before.chars().count() as u64 + 1),
                ..Problem::new("", message)
            });
        }
    }
    None
}
