//! One field of a form, the fields inside it, and the value that they make.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::checklist::Checklist;
use super::choice::Choice;
use super::editor::Editor;
use super::field_schema::FieldSchema;
use super::input::{InputType, SendAs, TextInput};
use super::invalid::InvalidEntry;
use super::option_search::{OptionSearch, labels_for, without_duplicates};
use super::setup::{Initial, Placement};
use crate::console::text::Line;
use crate::model::schema;

/// The index of a part of the form, and then an index into [`Field::all_children`] at each level.
pub type Path = Vec<usize>;

/// The options of [`Field::follow_up`].
const SEND_AS_OPTIONS: [(&str, SendAs); 2] = [("boolean", SendAs::Boolean), ("text", SendAs::Text)];

#[derive(Clone)]
pub struct Field {
    /// Its name in its object, if it is in one.
    pub key: String,
    pub label: String,
    pub description: Option<String>,
    pub required: bool,
    /// False while a condition in the schema rules it out. It is then neither shown nor sent.
    pub applies: bool,
    /// A group that may be left out has a checkbox, and this is its state.
    pub included: Option<bool>,
    /// What is sent while the field is empty. With `None` it is left out.
    pub when_empty: Option<Value>,
    pub default: Option<Value>,
    /// The schema marks it as a secret, or marks a group that it is in.
    pub secret: bool,
    pub edited: bool,
    pub schema: FieldSchema,
    pub kind: Kind,
    /// Shown under a text field, to ask whether a word such as `no` is a boolean or text.
    pub follow_up: Option<Box<Field>>,
    pub error: Option<String>,
    /// The lines that say how it differs from the proposal.
    pub changes: Vec<Line>,
}

#[derive(Clone)]
pub enum Kind {
    Text(TextInput),
    Checkbox(bool),
    /// The only value that the schema allows.
    Fixed(Value),
    ReadOnly(Option<Value>),
    /// Each option is a field. In a choice between plain values, they are all `Fixed`.
    Choice {
        choice: Choice,
        options: Vec<Field>,
    },
    Checklist(Checklist),
    Object(Object),
    /// An array of a fixed length.
    Tuple(Vec<Field>),
    /// An array that can grow. Its last child is always an `AddItem`.
    List(Vec<Field>),
    AddItem,
}

/// Its fields are made only when it is first shown, so a schema that refers to itself costs no more
/// than what the user opens.
#[derive(Clone)]
pub struct Object {
    /// A field that stops applying stays here, hidden, so that what was typed comes back with it.
    pub fields: Vec<Field>,
    pub initial: Initial,
    /// The properties of the initial value that the schema does not name.
    pub extra_keys: Vec<String>,
    /// What each of its fields inherits.
    pub child_placement: Placement,
}

impl Kind {
    /// If two options have the same label, all of them are numbered.
    pub fn choice(options: Vec<Field>, chosen: Option<usize>) -> Self {
        let distinct: HashSet<_> = options.iter().map(|option| &option.label).collect();
        let needs_numbers = distinct.len() < options.len();
        let mut labels = Vec::new();
        for (index, option) in options.iter().enumerate() {
            labels.push(if needs_numbers {
                format!("{} #{}", option.label, index + 1)
            } else {
                option.label.clone()
            });
        }
        let search = OptionSearch::new(labels, options.iter().map(Field::fixed_value));
        let choice = Choice { chosen, search };
        Self::Choice { choice, options }
    }

    pub fn choice_of_values(
        values: &[&Value],
        initial: Option<&Value>,
        schema: &FieldSchema,
    ) -> Self {
        let values = without_duplicates(values);
        let chosen = values.iter().position(|value| Some(value) == initial);
        let mut options = Vec::new();
        for (label, value) in labels_for(&values).into_iter().zip(values) {
            options.push(Field::new(
                &label,
                Self::Fixed(value),
                schema.unconstrained(),
            ));
        }
        Self::choice(options, chosen)
    }

    pub fn json_editor(value: Option<&Value>) -> Self {
        Self::Text(TextInput::new(InputType::Json, value))
    }

    pub fn is_group(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Tuple(_))
    }

    pub fn is_choice(&self) -> bool {
        matches!(self, Self::Choice { .. })
    }

    /// The value of its own type that has nothing in it, if that type has one.
    pub fn empty_value(&self) -> Option<Value> {
        match self {
            Self::Text(input) if input.input_type == InputType::Text => Some(json!("")),
            Self::Checklist(_) | Self::List(_) => Some(json!([])),
            _ => None,
        }
    }
}

impl Field {
    pub fn new(label: &str, kind: Kind, schema: FieldSchema) -> Self {
        Self {
            key: String::new(),
            label: label.into(),
            description: None,
            required: false,
            applies: true,
            included: None,
            when_empty: None,
            default: None,
            secret: false,
            edited: false,
            schema,
            kind,
            follow_up: None,
            error: None,
            changes: Vec::new(),
        }
    }

    pub fn text_input(&self) -> Option<&TextInput> {
        match &self.kind {
            Kind::Text(input) => Some(input),
            _ => None,
        }
    }

    pub fn fixed_value(&self) -> Option<&Value> {
        match &self.kind {
            Kind::Fixed(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_json_editor(&self) -> bool {
        self.text_input()
            .is_some_and(|input| input.input_type == InputType::Json)
    }

    /// Whether its text may hold a secret, and so must not be shown.
    pub fn is_masked(&self) -> bool {
        self.secret || self.schema.may_hold_secrets()
    }

    /// One of its values, as JSON that is safe to show.
    pub fn quote(&self, value: &Value) -> String {
        if self.secret {
            return schema::MASK.into();
        }
        self.schema.masked(value).to_string()
    }

    /// `Ok(None)` means that it is left out.
    pub fn value(&self) -> Result<Option<Value>, InvalidEntry> {
        if let Some(problem) = self.option_search_problem() {
            return Err(problem);
        }
        if self.is_empty() {
            return Ok(self.when_empty.clone());
        }
        match &self.kind {
            Kind::Text(input) => Ok(Some(input.value(&self.schema, self.send_as()?)?)),
            Kind::Checkbox(checked) => Ok(Some(Value::Bool(*checked))),
            Kind::Fixed(value) => Ok(Some(value.clone())),
            Kind::ReadOnly(value) => Ok(value.clone()),
            Kind::Checklist(checklist) => Ok(Some(checklist.value())),
            Kind::Choice { .. }
            | Kind::Object(_)
            | Kind::Tuple(_)
            | Kind::List(_)
            | Kind::AddItem => {
                let mut values = Vec::new();
                for child in self.children() {
                    values.push((child, child.value()?));
                }
                Ok(self.combine(values))
            }
        }
    }

    /// `None` if it is left out, or if what was typed is not valid.
    pub fn valid_value(&self) -> Option<Value> {
        self.value().unwrap_or(None)
    }

    /// Makes its value from the values of its children.
    pub fn combine(&self, values: Vec<(&Field, Option<Value>)>) -> Option<Value> {
        let mut values = values.into_iter();
        match self.kind {
            Kind::Object(_) => {
                let members = values.filter_map(|(field, value)| Some((field.key.clone(), value?)));
                Some(members.collect::<Map<_, _>>().into())
            }
            // A tuple keeps its positions, so what is left out becomes null.
            Kind::Tuple(_) => Some(values.map(|(_, value)| value.unwrap_or_default()).collect()),
            Kind::List(_) => Some(values.filter_map(|(_, value)| value).collect()),
            // A choice has one child: the chosen option.
            _ => {
                let (_, value) = values.next()?;
                value
            }
        }
    }

    /// Whether nothing has been entered in it.
    pub fn is_empty(&self) -> bool {
        match &self.kind {
            Kind::Text(input) => input.is_empty(),
            Kind::Choice { choice, .. } => choice.chosen.is_none(),
            Kind::Checklist(checklist) => checklist.checked.is_empty(),
            Kind::Object(_) | Kind::Tuple(_) => self.is_excluded(),
            Kind::List(items) => items.len() == 1,
            Kind::AddItem => true,
            Kind::Checkbox(_) | Kind::Fixed(_) | Kind::ReadOnly(_) => false,
        }
    }

    /// Whether it is a group whose checkbox is off.
    pub fn is_excluded(&self) -> bool {
        self.included == Some(false)
    }

    /// What is wrong with text that was typed to find an option, and that has not picked one.
    pub fn option_search_problem(&self) -> Option<InvalidEntry> {
        match &self.kind {
            Kind::Choice { choice, .. } => choice.search.problem(),
            Kind::Checklist(checklist) => checklist.problem(),
            _ => None,
        }
    }

    /// Changes the text of a text field. `None` if it is another kind of field.
    pub fn edit_text<T>(&mut self, change: impl FnOnce(&mut Editor) -> T) -> Option<T> {
        let Kind::Text(input) = &mut self.kind else {
            return None;
        };
        let before = input.possible_boolean();
        let result = change(&mut input.editor);
        let after = input.possible_boolean();
        // An answer about the old word says nothing about the new one.
        if after != before {
            self.follow_up = after.map(|_| Box::new(self.send_as_question()));
        }
        Some(result)
    }

    fn send_as_question(&self) -> Field {
        let labels = SEND_AS_OPTIONS.map(|(label, _)| Value::from(label));
        let kind = Kind::choice_of_values(&labels.each_ref(), None, &self.schema);
        let mut question = Field::new("send as", kind, self.schema.unconstrained());
        question.required = true;
        question
    }

    /// The answer to the follow-up question, or `Ok(None)` if there is no such question.
    fn send_as(&self) -> Result<Option<SendAs>, InvalidEntry> {
        let question = self.follow_up.as_ref().map(|question| &question.kind);
        let Some(Kind::Choice { choice, .. }) = question else {
            return Ok(None);
        };
        if let Some(problem) = choice.search.problem() {
            return Err(problem);
        }
        let chosen = choice.chosen.ok_or(InvalidEntry::BooleanOrText)?;
        let (_, send_as) = SEND_AS_OPTIONS[chosen];
        Ok(Some(send_as))
    }

    /// The fields under it, including those that a condition hides. A choice has only its chosen
    /// option.
    pub fn all_children(&self) -> &[Field] {
        if self.is_excluded() {
            return &[];
        }
        match &self.kind {
            Kind::Object(object) => &object.fields,
            Kind::Tuple(fields) | Kind::List(fields) => fields,
            Kind::Choice { choice, options } => match choice.chosen {
                Some(index) => &options[index..=index],
                None => &[],
            },
            _ => self.follow_up.as_deref().map_or(&[], std::slice::from_ref),
        }
    }

    pub fn all_children_mut(&mut self) -> &mut [Field] {
        if self.is_excluded() {
            return &mut [];
        }
        match &mut self.kind {
            Kind::Object(object) => &mut object.fields,
            Kind::Tuple(fields) | Kind::List(fields) => fields,
            Kind::Choice { choice, options } => match choice.chosen {
                Some(index) => &mut options[index..=index],
                None => &mut [],
            },
            _ => self
                .follow_up
                .as_deref_mut()
                .map_or(&mut [], std::slice::from_mut),
        }
    }

    /// The fields that are shown under it.
    pub fn children(&self) -> impl Iterator<Item = &Field> {
        self.all_children().iter().filter(|field| field.applies)
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Field> {
        self.all_children_mut()
            .iter_mut()
            .filter(|field| field.applies)
    }

    pub fn has_children(&self) -> bool {
        self.children().next().is_some()
    }

    /// Each child that is shown, with its path. `path` is this field's own.
    pub fn children_with_paths(&self, path: &[usize]) -> impl Iterator<Item = (&Field, Path)> {
        self.all_children()
            .iter()
            .enumerate()
            .filter(|(_, field)| field.applies)
            .map(move |(index, field)| (field, [path, &[index]].concat()))
    }

    /// Adds the path of each field that can take the focus, from this one down.
    pub fn collect_focusable(&self, path: &[usize], out: &mut Vec<Path>) {
        let takes_keys = match self.kind {
            Kind::Text(_)
            | Kind::Checkbox(_)
            | Kind::Choice { .. }
            | Kind::Checklist(_)
            | Kind::AddItem => true,
            Kind::Fixed(_)
            | Kind::ReadOnly(_)
            | Kind::Object(_)
            | Kind::Tuple(_)
            | Kind::List(_) => false,
        };
        if takes_keys || self.included.is_some() {
            out.push(path.to_vec());
        }
        for (child, path) in self.children_with_paths(path) {
            child.collect_focusable(&path, out);
        }
    }

    /// Follows a JSON Pointer as far as there are fields on screen for it. Returns the last of
    /// those, and the rest of the pointer.
    pub fn locate<'a>(&mut self, pointer: &'a str) -> (&mut Field, &'a str) {
        match self.child_on_the_way(pointer) {
            Some((index, rest)) => self.all_children_mut()[index].locate(rest),
            None => (self, pointer),
        }
    }

    fn child_on_the_way<'a>(&self, pointer: &'a str) -> Option<(usize, &'a str)> {
        // A text field's follow-up question is no part of its value.
        if pointer.is_empty() || self.text_input().is_some() {
            return None;
        }
        for (index, child) in self.all_children().iter().enumerate() {
            if !child.applies || matches!(child.kind, Kind::AddItem) {
                continue;
            }
            let step = match &self.kind {
                Kind::Choice { .. } => String::new(),
                Kind::Object(_) => schema::pointer("", &child.key),
                _ => format!("/{index}"),
            };
            if let Some(rest) = pointer.strip_prefix(&step)
                && (rest.is_empty() || rest.starts_with('/'))
            {
                return Some((index, rest));
            }
        }
        None
    }
}
