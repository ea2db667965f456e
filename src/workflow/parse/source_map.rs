//! Where each key and value is in a YAML file, so that a problem can be given a line and column.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Number, Value};
use serde_saphyr::{Location, Spanned};

use super::yaml_node::Node;
use crate::model::{Problem, limits, schema};

/// Every value is kept under its whole path, so a long key counts once for each value below it.
const ALL_PATHS_BYTES: usize = 32 << 20;

/// Each map is keyed by JSON Pointer.
#[derive(Default)]
pub struct SourceMap {
    source: String,
    values: HashMap<String, Location>,
    keys: HashMap<String, Location>,
    /// Numbers that JSON cannot spell as the file does, such as `0x1F` and `1e3`.
    original_spellings: HashMap<String, String>,
    path_bytes: usize,
}

impl SourceMap {
    /// Splits the tree that was parsed from `source` into plain JSON and its positions.
    pub fn build(source: &str, root: Spanned<Node>) -> Result<(Value, Self), Problem> {
        let mut source_map = Self {
            source: source.into(),
            ..Self::default()
        };
        let value = source_map.record(root, String::new())?;
        Ok((value, source_map))
    }

    /// Points the problem at its field's value. If that is not in the file, at its nearest parent.
    pub fn locate(&self, problem: Problem) -> Problem {
        let mut pointer = problem.field.as_str();
        while !self.values.contains_key(pointer) && !pointer.is_empty() {
            pointer = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        }
        let location = self.values.get(pointer);
        with_location(problem, location)
    }

    /// Points the problem at its field's key.
    pub fn locate_key(&self, problem: Problem) -> Problem {
        match self.keys.get(&problem.field) {
            Some(location) => with_location(problem, Some(location)),
            None => self.locate(problem),
        }
    }

    /// Points the problem at `word`, inside the template that its field holds.
    pub fn locate_word(&self, problem: Problem, word: &str) -> Problem {
        let Some(offset) = self.find_word(&problem.field, word) else {
            return self.locate(problem);
        };
        let before = &self.source[..offset];
        let start_of_line = before.rsplit('\n').next().unwrap_or_default();
        Problem {
            line: Some(before.matches('\n').count() as u64 + 1),
            column: Some(start_of_line.chars().count() as u64 + 1),
            ..problem
        }
    }

    /// How the file spells the number at `pointer`, if its JSON value is spelled differently.
    pub fn original_spelling(&self, pointer: &str) -> Option<&str> {
        self.original_spellings.get(pointer).map(String::as_str)
    }

    /// The byte offset in the file at which the value at `pointer` has `word` as a whole word.
    fn find_word(&self, pointer: &str, word: &str) -> Option<usize> {
        let range = byte_range(self.values.get(pointer)?)?;
        let written = self.source.get(range.clone()).unwrap_or_default();
        // Words before the first tag are plain text, not variables.
        let first_tag = written.find('{').unwrap_or(0);
        let is_name_char = |c: char| c.is_alphanumeric() || c == '_';
        let is_whole_word = |offset: &usize| {
            let before = &self.source[..*offset];
            let after = &self.source[offset + word.len()..];
            !before.ends_with(is_name_char) && !after.starts_with(is_name_char)
        };
        written[first_tag..]
            .match_indices(word)
            .map(|(index, _)| range.start + first_tag + index)
            .find(is_whole_word)
    }

    /// Converts `node` to JSON, and records where it and everything inside it is.
    fn record(&mut self, node: Spanned<Node>, pointer: String) -> Result<Value, Problem> {
        self.path_bytes += pointer.len();
        if self.path_bytes > ALL_PATHS_BYTES {
            let what = "the length of this file's keys, counted once for each value below them,";
            let problem = Problem::too_large("", limits::too_large(what, "32 MiB"));
            return Err(with_location(problem, Some(&node.referenced)));
        }
        let value = match node.value {
            Node::Scalar(value) => value,
            Node::Number(number) => self.record_number(number, &node.defined, &pointer),
            Node::List(items) => {
                let mut array = Vec::new();
                for (index, item) in items.into_iter().enumerate() {
                    array.push(self.record(item, format!("{pointer}/{index}"))?);
                }
                Value::Array(array)
            }
            Node::Map(entries) => {
                let mut object = Map::new();
                for (key, item) in entries {
                    let item_pointer = schema::pointer(&pointer, &key.value);
                    self.keys.insert(item_pointer.clone(), key.referenced);
                    object.insert(key.value, self.record(item, item_pointer)?);
                }
                Value::Object(object)
            }
        };
        self.values.insert(pointer, node.referenced);
        Ok(value)
    }

    /// Reads a number again from the file, since in the parser's float `3.10` has lost its zero.
    fn record_number(&mut self, parsed: Value, location: &Location, pointer: &str) -> Value {
        let Some(written) = byte_range(location).and_then(|range| self.source.get(range)) else {
            return parsed;
        };
        if let Ok(exact) = written.parse::<Number>()
            && exact.as_str() == written
        {
            return exact.into();
        }
        // It was too large for a float, so it is more likely text, such as the commit `12e4567`.
        if parsed.is_null() {
            return written.into();
        }
        self.original_spellings
            .insert(pointer.into(), written.into());
        parsed
    }
}

/// With no location, the problem points at the start of the file.
pub fn with_location(problem: Problem, location: Option<&Location>) -> Problem {
    Problem {
        line: Some(location.map_or(1, |location| location.line().max(1))),
        column: Some(location.map_or(1, |location| location.column().max(1))),
        ..problem
    }
}

fn byte_range(location: &Location) -> Option<Range<usize>> {
    let start = location.span().byte_offset()? as usize;
    let length = location.span().byte_len()? as usize;
    Some(start..start + length)
}
