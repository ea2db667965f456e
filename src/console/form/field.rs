//! One field of a form, and the value it holds.

use std::sync::Arc;

use serde_json::{Map, Number, Value};

use super::Editor;
use crate::model::{Code, Problem, limits, schema};

#[derive(Clone)]
pub struct Field {
    /// Its name in its object, if it is in one.
    pub key: String,
    pub label: String,
    pub description: Option<String>,
    pub required: bool,
    /// What it stands for while it is empty, if not "left out".
    pub blank: Option<Value>,
    pub kind: Kind,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Typed {
    Text,
    Number,
    Json,
    /// JSON if it reads as JSON, and otherwise text.
    Any,
}

#[derive(Clone)]
pub enum Kind {
    Text {
        editor: Editor,
        typed: Typed,
        multiline: bool,
    },
    Tick(bool),
    /// Set by the schema, so not shown.
    Fixed(Value),
    /// One of several: each option is a field, which is fixed for a plain choice.
    Choice {
        options: Vec<Field>,
        chosen: Option<usize>,
    },
    Many {
        options: Vec<(Value, bool)>,
        cursor: usize,
    },
    Object(Vec<Field>),
    Tuple(Vec<Field>),
    /// Its last child is the row that adds an item.
    List(Vec<Field>),
    /// Holds the new item's schema, and the schema that its `$ref`s start from.
    Add(Arc<(Value, Value)>),
}

impl Field {
    pub fn new(label: &str, kind: Kind) -> Self {
        Self {
            key: String::new(),
            label: label.into(),
            description: None,
            required: false,
            blank: None,
            kind,
            error: None,
        }
    }

    /// `None` is "left out". An error is text that is not what its field takes.
    pub fn value(&self) -> Result<Option<Value>, String> {
        let all = |fields: &[Field]| fields.iter().map(Field::value).collect::<Result<Vec<_>, _>>();
        let value = match &self.kind {
            Kind::Text { editor, typed, .. } => read(&editor.text, *typed)?,
            Kind::Tick(on) => Some((*on).into()),
            Kind::Fixed(value) => Some(value.clone()),
            Kind::Choice { options, chosen } => chosen.map(|n| options[n].value()).transpose()?.flatten(),
            Kind::Many { options, .. } => {
                Some(options.iter().filter(|(_, on)| *on).map(|(value, _)| value.clone()).collect())
            }
            Kind::Object(fields) => {
                let members =
                    fields.iter().zip(all(fields)?).filter_map(|(field, value)| Some((field.key.clone(), value?)));
                Some(members.collect::<Map<_, _>>().into())
            }
            Kind::Tuple(fields) => Some(all(fields)?.into_iter().map(Option::unwrap_or_default).collect()),
            Kind::List(fields) => Some(all(fields)?.into_iter().flatten().collect()),
            Kind::Add(_) => None,
        };
        let left_empty = self.is_empty() && (!self.required || self.blank.is_some());
        Ok(value.filter(|_| !left_empty).or_else(|| self.blank.clone()))
    }

    /// Nothing has been entered in it.
    fn is_empty(&self) -> bool {
        match &self.kind {
            Kind::Text { editor, .. } => editor.text.is_empty(),
            Kind::Choice { chosen, .. } => chosen.is_none(),
            Kind::Many { options, .. } => options.iter().all(|(_, on)| !on),
            Kind::Object(fields) | Kind::Tuple(fields) | Kind::List(fields) => {
                fields.iter().all(|field| matches!(field.kind, Kind::Fixed(_)) || field.is_empty())
            }
            Kind::Add(_) => true,
            Kind::Tick(_) | Kind::Fixed(_) => false,
        }
    }

    /// The fields shown beneath it. For a choice, that is the chosen option.
    pub fn children(&self) -> &[Field] {
        match &self.kind {
            Kind::Object(fields) | Kind::Tuple(fields) | Kind::List(fields) => fields,
            Kind::Choice { options, chosen: Some(n) } => &options[*n..=*n],
            _ => &[],
        }
    }

    pub fn children_mut(&mut self) -> &mut [Field] {
        match &mut self.kind {
            Kind::Object(fields) | Kind::Tuple(fields) | Kind::List(fields) => fields,
            Kind::Choice { options, chosen: Some(n) } => &mut options[*n..=*n],
            _ => &mut [],
        }
    }

    pub fn stops(&self, path: &[usize], out: &mut Vec<Vec<usize>>) {
        if !matches!(self.kind, Kind::Fixed(_) | Kind::Object(_) | Kind::Tuple(_) | Kind::List(_)) {
            out.push(path.to_vec());
        }
        self.children().iter().enumerate().for_each(|(n, child)| child.stops(&[path, &[n]].concat(), out));
    }

    /// Clears old errors, and marks what can be told without the schema.
    pub fn mark_typing_errors(&mut self) {
        self.error =
            if let Kind::Text { editor, typed, .. } = &self.kind { read(&editor.text, *typed).err() } else { None };
        let in_use = self.required && self.blank.is_none() || !self.is_empty();
        let is_list = matches!(self.kind, Kind::List(_));
        for child in self.children_mut() {
            child.mark_typing_errors();
            if in_use && child.required && child.value() == Ok(None) {
                child.error =
                    Some(if is_list { "is empty; fill it in, or remove it with ctrl-x" } else { "is required" }.into());
            }
        }
    }

    /// Gives the error to the innermost field that `pointer` reaches, unless it has a plainer one already.
    pub fn blame(&mut self, pointer: &str, message: &str) {
        let is_choice = matches!(self.kind, Kind::Choice { .. });
        let explained = self.has_error() && !matches!(self.kind, Kind::Text { typed: Typed::Json, .. });
        let by_key = matches!(self.kind, Kind::Object(_));
        let inner = self.children_mut().iter_mut().enumerate().find_map(|(n, child)| {
            let own = if is_choice {
                String::new()
            } else {
                schema::pointer("", &if by_key { child.key.clone() } else { n.to_string() })
            };
            let rest = pointer.strip_prefix(&own).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            let passed_over = matches!(child.kind, Kind::Fixed(_) | Kind::Add(_)) || (is_choice && rest.is_empty());
            (!passed_over).then_some((child, rest))
        });
        match inner {
            Some((child, rest)) => child.blame(rest, message),
            None if explained => {}
            None => {
                let said = schema::describe(&Problem::new(pointer, message));
                self.error = Some(self.error.take().map_or(said.clone(), |earlier| format!("{earlier}; {said}")));
            }
        }
    }

    fn has_error(&self) -> bool {
        self.error.is_some() || self.children().iter().any(Field::has_error)
    }
}

fn read(text: &str, typed: Typed) -> Result<Option<Value>, String> {
    let json = || limits::parse_value("this", text, Code::InvalidAnswer).map_err(|refusal| refusal.message);
    match typed {
        Typed::Text => Ok(Some(text).filter(|text| !text.is_empty()).map(Value::from)),
        _ if text.trim().is_empty() => Ok(None),
        Typed::Number => match text.trim().trim_start_matches('+').parse::<Number>() {
            Ok(number) => Ok(Some(number.into())),
            Err(_) => Err("must be a number, such as 12 or 0.5".into()),
        },
        // Text that opens like JSON was meant as JSON, so a slip in it must not be sent as a string.
        Typed::Any if !text.trim_start().starts_with(['{', '[', '"']) => {
            Ok(Some(json().unwrap_or_else(|_| text.into())))
        }
        Typed::Any | Typed::Json => json().map(Some),
    }
}
