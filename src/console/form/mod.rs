//! Forms: a JSON Schema as fields to fill in. What is sent is exactly what the fields show.

mod build;
mod changes;
mod choice;
mod conditions;
mod editor;
mod errors;
mod field;
mod input;
mod json;
mod keys;
mod layout;
mod object;
mod rules;
mod show;

use serde_json::Value;

use self::build::Builder;
use self::changes::Proposal;
pub use self::editor::Editor;
use self::field::{Field, Kind};
use self::input::{Input, Typed};
use self::rules::Rules;

/// The name of the part that the JSON view and `$EDITOR` take whole, and that is compared with the proposal.
pub const VALUE: &str = "value";

#[derive(Clone, Default)]
pub struct Form {
    parts: Vec<Part>,
    /// A path: the index of a part, then of a child at each level. See [`Form::focused`].
    focus: Vec<usize>,
    /// Why the last key did nothing.
    notice: Option<&'static str>,
    /// Something has been typed or chosen, so it is worth keeping.
    pub touched: bool,
}

/// One value that the form yields.
#[derive(Clone)]
struct Part {
    name: &'static str,
    field: Field,
    proposal: Option<Proposal>,
    /// The names of what differs from the proposal.
    changed: Vec<String>,
}

impl Form {
    /// Adds a value. `schema` true is any JSON; `initial` replaces the schema's defaults.
    pub fn with(
        self,
        name: &'static str,
        label: &str,
        schema: Value,
        required: bool,
        initial: Option<&Value>,
    ) -> Self {
        let field = build::whole(label, Rules::new(schema), required, initial);
        let proposal = match initial {
            Some(initial) => Proposal::Given(initial.clone()),
            None => Proposal::Defaults(field.value().ok().flatten()),
        };
        self.with_part(name, field, (name == VALUE).then_some(proposal))
    }

    pub fn with_text(self, name: &'static str, label: &str, initial: Option<&str>) -> Self {
        let input = Input::new(Typed::Comment, initial.map(Value::from).as_ref());
        self.with_part(
            name,
            Field::new(label, Kind::Text(input), Rules::new(true.into())),
            None,
        )
    }

    pub fn with_tick(self, name: &'static str, label: &str, on: bool) -> Self {
        self.with_part(
            name,
            Field::new(label, Kind::Tick(on), Rules::new(true.into())),
            None,
        )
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

    pub fn value(&self, name: &str) -> Option<Value> {
        self.parts
            .iter()
            .find(|part| part.name == name)?
            .field
            .value()
            .ok()?
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.value(name)?.as_str().map(str::to_owned)
    }

    pub fn ticked(&self, name: &str) -> bool {
        self.value(name).is_some_and(|value| value == true)
    }

    /// Puts each error beside its field, and the focus on the first. True if there are none.
    pub fn check(&mut self) -> bool {
        for part in &mut self.parts {
            part.field.mark_errors();
        }
        self.focus_on_error();
        !self.parts.iter().any(|part| part.field.has_error())
    }

    /// Shows an error that was found elsewhere. `pointer` is relative to the part.
    pub fn blame(&mut self, name: &str, pointer: &str, message: &str) {
        self.parts
            .iter_mut()
            .filter(|part| part.name == name)
            .for_each(|part| part.field.blame(pointer, message));
        self.focus_on_error();
    }

    fn focus_on_error(&mut self) {
        let faulty = |path: &Vec<usize>| {
            (1..=path.len()).any(|depth| {
                self.field(&path[..depth])
                    .is_some_and(|field| field.error.is_some())
            })
        };
        if let Some(first) = self.stops().into_iter().find(faulty) {
            self.move_focus(first);
        }
    }

    /// Follows an edit at `path`. It answers the errors there, and may change which fields apply.
    fn note_edit(&mut self, path: &[usize]) {
        self.touched = true;
        for depth in 1..=path.len() {
            if let Some(field) = self.field_mut(&path[..depth]) {
                field.error = None;
                field.edited = true;
            }
        }
        let Some(part) = path.first().and_then(|index| self.parts.get_mut(*index)) else {
            return;
        };
        part.field.settle(&mut Builder::default());
        if let Some(proposal) = &part.proposal {
            part.changed = proposal.mark_changes(&mut part.field);
        }
    }

    /// The path of each field that can take the focus, top to bottom.
    fn stops(&self) -> Vec<Vec<usize>> {
        let mut stops = Vec::new();
        self.parts
            .iter()
            .enumerate()
            .for_each(|(n, part)| part.field.stops(&[n], &mut stops));
        stops
    }

    /// The field that was last given the focus, or the next one if that has gone.
    fn focused(&self) -> Vec<usize> {
        let stops = self.stops();
        stops
            .iter()
            .find(|stop| **stop >= self.focus)
            .or(stops.last())
            .cloned()
            .unwrap_or_default()
    }

    fn move_focus(&mut self, path: Vec<usize>) {
        if let Some(Kind::Choice(choice)) =
            self.field_mut(&self.focused()).map(|field| &mut field.kind)
        {
            choice.end_typing();
        }
        self.focus = path;
    }

    fn field(&self, path: &[usize]) -> Option<&Field> {
        let (first, rest) = path.split_first()?;
        rest.iter()
            .try_fold(&self.parts.get(*first)?.field, |field, n| {
                field.slots().get(*n)
            })
    }

    fn field_mut(&mut self, path: &[usize]) -> Option<&mut Field> {
        let (first, rest) = path.split_first()?;
        rest.iter()
            .try_fold(&mut self.parts.get_mut(*first)?.field, |field, n| {
                field.slots_mut().get_mut(*n)
            })
    }
}
