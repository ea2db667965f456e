//! YAML as a JSON value, plus where each part of it stands in the file.

use std::collections::HashMap;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::{Location, Spanned};

use crate::model::{Problem, schema};

/// Line and column by JSON Pointer.
#[derive(Default)]
pub struct Places {
    source: String,
    /// Numbers that JSON cannot spell as the file does, such as `0x1F` and `1e3`.
    respelled: HashMap<String, String>,
    values: HashMap<String, Location>,
    keys: HashMap<String, Location>,
}

pub fn parse(text: &str) -> Result<(Value, Places), Problem> {
    let text = text.trim_start_matches('\u{feff}');
    // `no` and `on` are words, and `007` is not seven.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        with_snippet: false,
    };
    let root: Spanned<Node> =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let message = message
                .rsplit_once(" at line ")
                .map_or(message.as_str(), |(cause, _)| cause);
            let problem = at(
                Problem::new("", format!("this is not valid YAML: {message}")),
                error.location().as_ref(),
            );
            no_break_space(text, problem.line.unwrap_or(1)).unwrap_or(problem)
        })?;
    let mut places = Places {
        source: text.into(),
        ..Places::default()
    };
    Ok((places.record(root, String::new()), places))
}

impl Places {
    /// Points at the field's value, or at the nearest thing around it that is in the file.
    pub fn locate(&self, problem: Problem) -> Problem {
        let mut field = problem.field.as_str();
        while !self.values.contains_key(field) && !field.is_empty() {
            field = field.rsplit_once('/').map_or("", |(parent, _)| parent);
        }
        let place = self.values.get(field);
        at(problem, place)
    }

    pub fn locate_key(&self, problem: Problem) -> Problem {
        match self.keys.get(&problem.field) {
            Some(place) => at(problem, Some(place)),
            None => self.locate(problem),
        }
    }

    /// Points at `word` inside the field's text.
    pub fn locate_word(&self, problem: Problem, word: &str) -> Problem {
        let Some(range) = self.values.get(&problem.field).and_then(bytes) else {
            return self.locate(problem);
        };
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let stands_alone = |at: &usize| {
            !self.source[..*at].ends_with(is_name)
                && !self.source[at + word.len()..].starts_with(is_name)
        };
        let written = self.source.get(range.clone()).unwrap_or_default();
        // Words before the first tag are only text.
        let tag = written.find('{').unwrap_or(0);
        let found = written[tag..]
            .match_indices(word)
            .map(|(at, _)| range.start + tag + at)
            .find(stands_alone);
        let Some(before) = found.map(|at| &self.source[..at]) else {
            return self.locate(problem);
        };
        let column = before
            .rsplit('\n')
            .next()
            .unwrap_or_default()
            .chars()
            .count()
            + 1;
        Problem {
            line: Some(before.matches('\n').count() as u64 + 1),
            column: Some(column as u64),
            ..problem
        }
    }

    /// How the file spells the number at `pointer`, if its value does not.
    pub fn respelled(&self, pointer: &str) -> Option<&str> {
        self.respelled.get(pointer).map(String::as_str)
    }

    /// The parser hands over a float, in which `3.10` has lost its zero.
    fn as_written(&mut self, number: Value, place: &Location, pointer: &str) -> Value {
        let Some(written) = bytes(place).and_then(|range| self.source.get(range)) else {
            return number;
        };
        match written.parse::<Number>() {
            Ok(exact) if exact.as_str() == written => exact.into(),
            // Too large for a float, as the commit `12e4567` is.
            _ if number.is_null() => written.into(),
            _ => {
                self.respelled.insert(pointer.into(), written.into());
                number
            }
        }
    }

    fn record(&mut self, node: Spanned<Node>, pointer: String) -> Value {
        let value = match node.value {
            Node::Scalar(value) => value,
            Node::Number(number) => self.as_written(number, &node.defined, &pointer),
            Node::List(items) => items
                .into_iter()
                .enumerate()
                .map(|(n, item)| self.record(item, format!("{pointer}/{n}")))
                .collect(),
            Node::Map(pairs) => Value::Object(
                pairs
                    .into_iter()
                    .map(|(key, item)| {
                        let inner = schema::pointer(&pointer, &key.value);
                        self.keys.insert(inner.clone(), key.referenced);
                        (key.value, self.record(item, inner))
                    })
                    .collect(),
            ),
        };
        self.values.insert(pointer, node.referenced);
        value
    }
}

/// Text copied from a web page breaks at or before `last_line` in a way that nobody can see.
fn no_break_space(text: &str, last_line: u64) -> Option<Problem> {
    text.lines().zip(1..=last_line).find_map(|(line, number)| {
        let (before, _) = line.split_once('\u{a0}')?;
        (before.ends_with(':') || matches!(before.trim(), "" | "-")).then(|| Problem {
            line: Some(number),
            column: Some(before.chars().count() as u64 + 1),
            ..Problem::new("", "this is a no-break space, which YAML does not take for a space; type an ordinary one")
        })
    })
}

fn bytes(place: &Location) -> Option<Range<usize>> {
    let start = place.span().byte_offset()? as usize;
    Some(start..start + place.span().byte_len()? as usize)
}

fn at(problem: Problem, place: Option<&Location>) -> Problem {
    let (line, column) = place.map_or((1, 1), |place| (place.line().max(1), place.column().max(1)));
    Problem {
        line: Some(line),
        column: Some(column),
        ..problem
    }
}

enum Node {
    Scalar(Value),
    Number(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($node:ident => $($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::$node(value.into()))
        })+
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(Scalar => visit_bool: bool, visit_str: &str);
    scalars!(Number => visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Node::Number(Number::from_i128(value).into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(Node::Number(Number::from_u128(value).into()))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Map)
    }
}
