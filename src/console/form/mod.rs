//! Forms: a JSON Schema as fields to fill in.

mod build;
mod editor;
mod field;
mod keys;
mod show;

use serde_json::{Value, json};

pub use self::editor::Editor;
use self::field::{Field, Kind};
use crate::model::schema;

/// The name of the part that the JSON view and `$EDITOR` take whole.
pub const VALUE: &str = "value";

#[derive(Clone, Default)]
pub struct Form {
    parts: Vec<Part>,
    /// An index into [`Form::stops`].
    focus: usize,
    /// Something has been typed or chosen, so it is worth keeping.
    pub touched: bool,
}

/// One value that the form yields.
#[derive(Clone)]
struct Part {
    name: &'static str,
    schema: Value,
    field: Field,
}

impl Form {
    /// Adds a value. `schema` true is any JSON; `initial` replaces the schema's defaults.
    pub fn with(
        mut self,
        name: &'static str,
        label: &str,
        schema: Value,
        required: bool,
        initial: Option<&Value>,
    ) -> Self {
        let field = build::whole(label, &schema, required, initial);
        self.parts.push(Part { name, schema, field });
        self
    }

    pub fn with_text(self, name: &'static str, label: &str, initial: Option<&str>) -> Self {
        let mut form = self.with(name, label, json!({"type": "string"}), false, None);
        if let Some(Kind::Text { editor, .. }) = form.parts.last_mut().map(|part| &mut part.field.kind) {
            *editor = Editor::new(initial.unwrap_or_default());
        }
        form
    }

    pub fn with_tick(mut self, name: &'static str, label: &str, on: bool) -> Self {
        self.parts.push(Part { name, schema: true.into(), field: Field::new(label, Kind::Tick(on)) });
        self
    }

    pub fn value(&self, name: &str) -> Option<Value> {
        self.parts.iter().find(|part| part.name == name)?.field.value().ok()?
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.value(name)?.as_str().map(str::to_owned)
    }

    pub fn ticked(&self, name: &str) -> bool {
        self.value(name).is_some_and(|value| value == true)
    }

    /// Puts each error beside its field, and the focus on the first. True if there are none.
    pub fn check(&mut self) -> bool {
        for Part { schema, field, .. } in &mut self.parts {
            field.mark_typing_errors();
            match field.value() {
                Ok(Some(value)) => schema::problems(schema, &value)
                    .iter()
                    .for_each(|problem| field.blame(&problem.field, &problem.message)),
                Ok(None) if field.required => field.blame("", "is required"),
                _ => {}
            }
        }
        !self.focus_on_error()
    }

    /// Shows an error that was found elsewhere. `pointer` is relative to the part.
    pub fn blame(&mut self, name: &str, pointer: &str, message: &str) {
        self.parts.iter_mut().filter(|part| part.name == name).for_each(|part| part.field.blame(pointer, message));
        self.focus_on_error();
    }

    fn focus_on_error(&mut self) -> bool {
        let faulty = |path: &Vec<usize>| {
            (1..=path.len()).any(|depth| self.field(&path[..depth]).is_some_and(|field| field.error.is_some()))
        };
        let first = self.stops().iter().position(faulty);
        self.focus = first.unwrap_or(self.focus);
        first.is_some() || self.parts.iter().any(|part| part.field.error.is_some())
    }

    /// The path of each field that can take the focus, top to bottom.
    fn stops(&self) -> Vec<Vec<usize>> {
        let mut stops = Vec::new();
        self.parts.iter().enumerate().for_each(|(n, part)| part.field.stops(&[n], &mut stops));
        stops
    }

    fn focused(&self) -> Vec<usize> {
        self.stops().into_iter().nth(self.focus).unwrap_or_default()
    }

    fn field(&self, path: &[usize]) -> Option<&Field> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(&self.parts.get(*first)?.field, |field, n| field.children().get(*n))
    }

    fn field_mut(&mut self, path: &[usize]) -> Option<&mut Field> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(&mut self.parts.get_mut(*first)?.field, |field, n| field.children_mut().get_mut(*n))
    }
}
