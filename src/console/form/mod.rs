//! Forms: a JSON Schema as fields to fill in. What is sent is exactly what the fields show.
//!
//! A form has named parts, such as an answer and a comment. Each part is a tree of fields. A *path*
//! names one field: the index of its part, and then the index of a child at each level.

mod builder;
mod change_lines;
mod changes;
mod checklist;
mod choice;
mod conditions;
mod display;
mod editor;
mod errors;
mod field;
mod field_schema;
mod infer;
mod input;
mod invalid;
mod json;
mod keys;
mod layout;
mod object;
mod option_search;
mod setup;

use serde_json::Value;

use self::builder::Builder;
use self::changes::Proposal;
pub use self::editor::Editor;
use self::field::{Field, Kind, Path};
use self::field_schema::FieldSchema;
use self::input::{InputType, TextInput};
pub use self::layout::FormLines;

/// The name of a form's main part. The JSON view and `$EDITOR` work on this part, and it is the one
/// that is compared with what was proposed.
pub const VALUE: &str = "value";

#[derive(Clone, Default)]
pub struct Form {
    parts: Vec<Part>,
    /// The field that was last given the focus. It may have gone since, so use [`Form::focused`].
    focus: Path,
    /// Why the last key did nothing.
    notice: Option<&'static str>,
    /// The user has typed or chosen something.
    pub edited: bool,
}

#[derive(Clone)]
struct Part {
    name: &'static str,
    field: Field,
    proposal: Option<Proposal>,
    /// The names of the fields that differ from the proposal.
    changed: Vec<String>,
}

impl Form {
    /// Adds a part with the fields that `schema` calls for. The schema `true` takes any JSON. If
    /// `initial` is given, the part starts with that, and not with the schema's defaults.
    pub fn with_required(
        self,
        name: &'static str,
        label: &str,
        schema: Value,
        initial: Option<&Value>,
    ) -> Self {
        let field = builder::root_field(label, FieldSchema::new(schema), true, initial);
        self.with_value(name, field, initial)
    }

    /// Like [`Form::with_required`], for a value that may be left out.
    pub fn with_optional(self, name: &'static str, label: &str, schema: Value) -> Self {
        let field = builder::root_field(label, FieldSchema::new(schema), false, None);
        self.with_value(name, field, None)
    }

    /// Adds a line of optional free text.
    pub fn with_text(self, name: &'static str, label: &str, initial: Option<&str>) -> Self {
        let initial = initial.map(Value::from);
        let input = TextInput::new(InputType::Comment, initial.as_ref());
        let field = Field::new(label, Kind::Text(input), FieldSchema::anything());
        self.with_part(name, field, None)
    }

    pub fn with_checkbox(self, name: &'static str, label: &str, checked: bool) -> Self {
        let field = Field::new(label, Kind::Checkbox(checked), FieldSchema::anything());
        self.with_part(name, field, None)
    }

    fn with_value(self, name: &'static str, field: Field, initial: Option<&Value>) -> Self {
        if name != VALUE {
            return self.with_part(name, field, None);
        }
        let proposal = match initial {
            Some(initial) => Proposal::Given(initial.clone()),
            None => Proposal::Defaults(field.valid_value()),
        };
        self.with_part(name, field, Some(proposal))
    }

    fn with_part(mut self, name: &'static str, field: Field, proposal: Option<Proposal>) -> Self {
        self.parts.push(Part {
            name,
            field,
            proposal,
            changed: Vec::new(),
        });
        self
    }

    /// `None` if there is no such part, or if it is left out or not valid.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.parts[self.part_index(name)?].field.valid_value()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.value(name)?.as_str().map(str::to_owned)
    }

    pub fn is_checked(&self, name: &str) -> bool {
        self.value(name) == Some(Value::Bool(true))
    }

    /// Puts each error beside its field, and the focus on the first. True if there are none.
    pub fn validate(&mut self) -> bool {
        for part in &mut self.parts {
            part.field.validate();
        }
        self.focus_first_error();
        !self.parts.iter().any(|part| part.field.has_error())
    }

    /// Shows an error that was found elsewhere. `pointer` is a JSON Pointer into the part's value.
    pub fn show_error(&mut self, name: &str, pointer: &str, message: &str) {
        if let Some(index) = self.part_index(name) {
            self.parts[index].field.show_error(pointer, message);
        }
        self.focus_first_error();
    }

    fn part_index(&self, name: &str) -> Option<usize> {
        self.parts.iter().position(|part| part.name == name)
    }

    fn focus_first_error(&mut self) {
        let mut paths = self.focusable_paths().into_iter();
        if let Some(first) = paths.find(|path| self.has_error_along(path)) {
            self.move_focus(first);
        }
    }

    /// Whether the field has an error of its own, or is in a group that has one.
    fn has_error_along(&self, path: &[usize]) -> bool {
        (1..=path.len())
            .filter_map(|depth| self.field(&path[..depth]))
            .any(|field| field.error.is_some())
    }

    /// Call this after every edit. It clears the errors that the edit may have mended, and works
    /// out again which fields apply and what differs from the proposal.
    fn after_edit(&mut self, path: &[usize]) {
        self.edited = true;
        for depth in 1..=path.len() {
            if let Some(field) = self.field_mut(&path[..depth]) {
                field.error = None;
                field.edited = true;
            }
        }
        let Some(part) = path.first().and_then(|index| self.parts.get_mut(*index)) else {
            return;
        };
        Builder::default().update_objects(&mut part.field);
        if let Some(proposal) = &part.proposal {
            part.changed = proposal.mark_changes(&mut part.field);
        }
    }

    /// Every field that can take the focus, from top to bottom.
    fn focusable_paths(&self) -> Vec<Path> {
        let mut paths = Vec::new();
        for (index, part) in self.parts.iter().enumerate() {
            part.field.collect_focusable(&[index], &mut paths);
        }
        paths
    }

    /// The field that was last given the focus or, if that has gone, the next one.
    fn focused(&self) -> Path {
        let paths = self.focusable_paths();
        let found = paths.iter().find(|path| **path >= self.focus);
        found.or(paths.last()).cloned().unwrap_or_default()
    }

    fn focused_field(&self) -> Option<&Field> {
        self.field(&self.focused())
    }

    fn move_focus(&mut self, path: Path) {
        if let Some(field) = self.field_mut(&self.focused())
            && let Kind::Choice { choice, .. } = &mut field.kind
        {
            choice.end_typing();
        }
        self.focus = path;
    }

    fn field(&self, path: &[usize]) -> Option<&Field> {
        let (part, rest) = path.split_first()?;
        let mut field = &self.parts.get(*part)?.field;
        for index in rest {
            field = field.all_children().get(*index)?;
        }
        Some(field)
    }

    fn field_mut(&mut self, path: &[usize]) -> Option<&mut Field> {
        let (part, rest) = path.split_first()?;
        let mut field = &mut self.parts.get_mut(*part)?.field;
        for index in rest {
            field = field.all_children_mut().get_mut(*index)?;
        }
        Some(field)
    }
}
