//! YAML as a JSON value, plus where each part of it stands in the file.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::{Location, Spanned};

use crate::model::{Problem, schema};

/// Line and column by JSON Pointer.
#[derive(Default)]
pub struct Places {
    values: HashMap<String, Location>,
    keys: HashMap<String, Location>,
}

pub fn parse(text: &str) -> Result<(Value, Places), Problem> {
    // `no` and `on` are words, and `007` is not seven.
    let options =
        serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, with_snippet: false };
    let root: Spanned<Node> = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        let problem = at(Problem::new("", format!("this is not valid YAML: {message}")), error.location().as_ref());
        no_break_space(text, problem.line.unwrap_or(1)).unwrap_or(problem)
    })?;
    let mut places = Places::default();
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
        let place = self.keys.get(&problem.field);
        at(problem, place)
    }

    fn record(&mut self, node: Spanned<Node>, pointer: String) -> Value {
        let value = match node.value {
            Node::Scalar(value) => value,
            Node::List(items) => {
                items.into_iter().enumerate().map(|(n, item)| self.record(item, format!("{pointer}/{n}"))).collect()
            }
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
    text.trim_start_matches('\u{feff}').lines().zip(1..=last_line).find_map(|(line, number)| {
        let (before, _) = line.split_once('\u{a0}')?;
        (before.ends_with(':') || matches!(before.trim(), "" | "-")).then(|| Problem {
            line: Some(number),
            column: Some(before.chars().count() as u64 + 1),
            ..Problem::new("", "this is a no-break space, which YAML does not take for a space; type an ordinary one")
        })
    })
}

fn at(problem: Problem, place: Option<&Location>) -> Problem {
    let (line, column) = place.map_or((1, 1), |place| (place.line().max(1), place.column().max(1)));
    Problem { line: Some(line), column: Some(column), ..problem }
}

enum Node {
    Scalar(Value),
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
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        })+
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Node::Scalar(Number::from_i128(value).into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(Node::Scalar(Number::from_u128(value).into()))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
