//! One field of a form, and the value it holds.

use serde_json::{Map, Value, json};

use super::choice::{Choice, Ticks};
use super::input::{Input, Typed};
use super::object::Object;
use super::rules::Rules;
use crate::console::text::Line;
use crate::model::schema;

#[derive(Clone)]
pub struct Field {
    /// Its name in its object, if it is in one.
    pub key: String,
    pub label: String,
    pub description: Option<String>,
    pub required: bool,
    /// False while a condition rules it out. It is then neither shown nor sent.
    pub applies: bool,
    /// The box of a group that may be left out.
    pub included: Option<bool>,
    /// What it stands for while it is empty, if not "left out".
    pub blank: Option<Value>,
    pub default: Option<Value>,
    /// The schema marks it as a secret, or a group that it is in.
    pub secret: bool,
    pub edited: bool,
    pub rules: Rules,
    pub kind: Kind,
    pub error: Option<String>,
    /// How it differs from the proposal.
    pub changes: Vec<Line>,
}

#[derive(Clone)]
pub enum Kind {
    Text(Input),
    Tick(bool),
    /// The only value that the schema allows.
    Fixed(Value),
    ReadOnly(Option<Value>),
    Choice(Choice),
    Ticks(Ticks),
    Object(Object),
    Tuple(Vec<Field>),
    /// Its last child is the row that adds an item.
    List(Vec<Field>),
    Add,
}

impl Kind {
    /// The value that it can send with nothing in it.
    pub fn empty_value(&self) -> Option<Value> {
        match self {
            Self::Text(input) if input.typed == Typed::Text => Some(json!("")),
            Self::Ticks(_) | Self::List(_) => Some(json!([])),
            _ => None,
        }
    }
}

impl Field {
    pub fn new(label: &str, kind: Kind, rules: Rules) -> Self {
        Self {
            key: String::new(),
            label: label.into(),
            description: None,
            required: false,
            applies: true,
            included: None,
            blank: None,
            default: None,
            secret: false,
            edited: false,
            rules,
            kind,
            error: None,
            changes: Vec::new(),
        }
    }

    /// `None` is "left out". An error is text that is not what its field takes.
    pub fn value(&self) -> Result<Option<Value>, String> {
        if let Some(problem) = self.unmatched_text() {
            return Err(problem);
        }
        if self.is_empty() {
            return Ok(self.blank.clone());
        }
        match &self.kind {
            Kind::Text(input) => input.value(&self.rules).map(Some),
            Kind::Tick(on) => Ok(Some((*on).into())),
            Kind::Fixed(value) => Ok(Some(value.clone())),
            Kind::ReadOnly(value) => Ok(value.clone()),
            Kind::Ticks(ticks) => Ok(Some(ticks.value())),
            Kind::Choice(_) | Kind::Object(_) | Kind::Tuple(_) | Kind::List(_) | Kind::Add => {
                let values: Result<Vec<_>, String> = self
                    .children()
                    .map(|child| Ok((child, child.value()?)))
                    .collect();
                Ok(self.assemble(values?))
            }
        }
    }

    /// Its value, given one for each of its children.
    pub fn assemble(&self, values: Vec<(&Field, Option<Value>)>) -> Option<Value> {
        let mut values = values.into_iter();
        match self.kind {
            Kind::Object(_) => {
                let members = values.filter_map(|(field, value)| Some((field.key.clone(), value?)));
                Some(members.collect::<Map<_, _>>().into())
            }
            Kind::Tuple(_) => Some(values.map(|(_, value)| value.unwrap_or_default()).collect()),
            Kind::List(_) => Some(values.filter_map(|(_, value)| value).collect()),
            _ => values.next()?.1,
        }
    }

    /// Nothing has been entered in it.
    pub fn is_empty(&self) -> bool {
        match &self.kind {
            Kind::Text(input) => input.is_empty(),
            Kind::Choice(choice) => choice.chosen.is_none(),
            Kind::Ticks(ticks) => ticks.ticked.is_empty(),
            Kind::Object(_) | Kind::Tuple(_) => self.included == Some(false),
            Kind::List(items) => items.len() == 1,
            Kind::Add => true,
            Kind::Tick(_) | Kind::Fixed(_) | Kind::ReadOnly(_) => false,
        }
    }

    /// What is wrong with text that was typed among options, and that has not picked one.
    pub fn unmatched_text(&self) -> Option<String> {
        match &self.kind {
            Kind::Choice(choice) => choice.problem(),
            Kind::Ticks(ticks) => ticks.problem(),
            _ => None,
        }
    }

    /// One of its values as JSON that is safe to show.
    pub fn quote(&self, value: &Value) -> String {
        if self.secret {
            schema::MASK.into()
        } else {
            self.rules.masked(value).to_string()
        }
    }

    /// The fields beneath it, hidden ones included. A path counts these. For a choice, it is the chosen option.
    pub fn slots(&self) -> &[Field] {
        match &self.kind {
            _ if self.included == Some(false) => &[],
            Kind::Object(Object { fields, .. }) | Kind::Tuple(fields) | Kind::List(fields) => {
                fields
            }
            Kind::Choice(Choice {
                options,
                chosen: Some(index),
                ..
            }) => &options[*index..=*index],
            Kind::Text(input) => input.question.as_deref().map_or(&[], std::slice::from_ref),
            _ => &[],
        }
    }

    pub fn slots_mut(&mut self) -> &mut [Field] {
        match &mut self.kind {
            _ if self.included == Some(false) => &mut [],
            Kind::Object(Object { fields, .. }) | Kind::Tuple(fields) | Kind::List(fields) => {
                fields
            }
            Kind::Choice(Choice {
                options,
                chosen: Some(index),
                ..
            }) => &mut options[*index..=*index],
            Kind::Text(input) => input
                .question
                .as_deref_mut()
                .map_or(&mut [], std::slice::from_mut),
            _ => &mut [],
        }
    }

    /// The fields shown beneath it.
    pub fn children(&self) -> impl Iterator<Item = &Field> {
        self.slots().iter().filter(|field| field.applies)
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Field> {
        self.slots_mut().iter_mut().filter(|field| field.applies)
    }

    /// Each shown child, with its path.
    pub fn children_at(&self, path: &[usize]) -> impl Iterator<Item = (&Field, Vec<usize>)> {
        let shown = self
            .slots()
            .iter()
            .enumerate()
            .filter(|(_, field)| field.applies);
        shown.map(move |(index, field)| (field, [path, &[index]].concat()))
    }

    /// Adds the path of each field in it that can take the focus.
    pub fn stops(&self, path: &[usize], out: &mut Vec<Vec<usize>>) {
        let takes_keys = matches!(
            self.kind,
            Kind::Text(_) | Kind::Tick(_) | Kind::Choice(_) | Kind::Ticks(_) | Kind::Add
        );
        if takes_keys || self.included.is_some() {
            out.push(path.to_vec());
        }
        for (child, path) in self.children_at(path) {
            child.stops(&path, out);
        }
    }

    /// The innermost shown field that a JSON Pointer reaches, and the rest of the pointer.
    pub fn locate<'a>(&mut self, pointer: &'a str) -> (&mut Field, &'a str) {
        let leads_into = |(index, child): (usize, &Field)| {
            let step = match (&self.kind, &child.kind) {
                (Kind::Text(_), _) | (_, Kind::Add) => return None,
                (Kind::Choice(_), _) => String::new(),
                (Kind::Object(_), _) => schema::pointer("", &child.key),
                _ => format!("/{index}"),
            };
            let rest = pointer
                .strip_prefix(&step)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            (child.applies && !pointer.is_empty()).then_some((index, rest))
        };
        match self.slots().iter().enumerate().find_map(leads_into) {
            Some((index, rest)) => self.slots_mut()[index].locate(rest),
            None => (self, pointer),
        }
    }
}
