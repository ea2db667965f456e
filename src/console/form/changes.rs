//! Finds where a value differs from the proposal, which is what the form opened with.

use serde_json::Value;

use super::builder::root_field;
use super::change_lines::{self, MAX_LINES};
use super::field::Field;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::schema::{self, MASK, resolve};

#[derive(Clone)]
pub enum Proposal {
    /// Someone proposed the whole value, so anything that is added to it is a change too.
    Given(Value),
    /// The value that the schema's defaults made. Filling in a field with no default is no change.
    Defaults(Option<Value>),
}

impl Proposal {
    /// Puts each difference under its field, and returns the names of those fields.
    pub fn mark_changes(&self, root: &mut Field) -> Vec<String> {
        clear_changes(root);
        let Ok(new) = root.value() else {
            return Vec::new();
        };
        let old = self.value_to_compare(root, new.as_ref());
        let mut pointers = Vec::new();
        find_differences(old.as_ref(), new.as_ref(), "", &mut pointers);
        let old = MaskedValue::new(old, root);
        let new = MaskedValue::new(new, root);
        for pointer in &pointers {
            let (field, rest) = root.locate(pointer);
            if field.changes.len() > MAX_LINES {
                continue;
            }
            let name = schema::field_name(rest);
            field.changes.extend(change_lines::describe(
                &name,
                old.at(pointer),
                new.at(pointer),
            ));
            if field.changes.len() > MAX_LINES {
                field.changes.truncate(MAX_LINES);
                field
                    .changes
                    .push(Line::new("… and more changes than fit here", Tone::Warn));
            }
        }
        pointers
            .iter()
            .map(|pointer| schema::field_name(pointer))
            .collect()
    }

    fn value_to_compare(&self, root: &Field, current: Option<&Value>) -> Option<Value> {
        match self {
            Self::Given(value) => Some(value.clone()),
            // Defaults are found through fields, and the JSON view has none, so some are made for
            // it.
            Self::Defaults(at_opening) if root.is_json_editor() && current.is_some() => {
                let fields = root_field("", root.schema.clone(), root.required, current);
                with_defaults_restored(&fields, at_opening.as_ref())
            }
            Self::Defaults(at_opening) => with_defaults_restored(root, at_opening.as_ref()),
        }
    }
}

struct MaskedValue {
    real: Option<Value>,
    masked: Value,
}

impl MaskedValue {
    fn new(real: Option<Value>, root: &Field) -> Self {
        let masked = match &real {
            Some(value) => root.schema.masked(value),
            None => Value::Null,
        };
        Self { real, masked }
    }

    /// A part of the value that is safe to show, or `None` if the value has no such part.
    fn at(&self, pointer: &str) -> Option<Value> {
        self.real.as_ref()?.pointer(pointer)?;
        match self.masked.pointer(pointer) {
            Some(part) => Some(part.clone()),
            // It lies inside a group that is masked as a whole.
            None => Some(MASK.into()),
        }
    }
}

fn clear_changes(field: &mut Field) {
    field.changes.clear();
    for child in field.children_mut() {
        clear_changes(child);
    }
}

/// The field's current value, but with everything that had a default put back. `at_opening` is what
/// the field held when the form opened.
fn with_defaults_restored(field: &Field, at_opening: Option<&Value>) -> Option<Value> {
    if !field.applies {
        return at_opening.cloned();
    }
    if field.default.is_some() {
        // A field that appeared later, as those of a chosen alternative do, is compared with how it
        // would have opened.
        let as_new = || root_field("", field.schema.clone(), field.required, None).valid_value();
        return at_opening.cloned().or_else(as_new);
    }
    let is_open_group = field.kind.is_group() && !field.is_empty();
    if let Some(value) = at_opening
        && !is_open_group
        && !value.is_null()
        && Some(value) != field.kind.empty_value().as_ref()
    {
        return Some(value.clone());
    }
    if field.is_empty() || field.all_children().is_empty() || field.text_input().is_some() {
        return field.valid_value();
    }
    let parent_at_opening = if field.kind.is_choice() {
        None
    } else {
        at_opening
    };
    let mut values = Vec::new();
    for (index, child) in field.all_children().iter().enumerate() {
        let at_opening =
            parent_at_opening.and_then(|value| value.get(&child.key).or(value.get(index)));
        values.push((child, with_defaults_restored(child, at_opening)));
    }
    field.combine(values)
}

/// Adds the JSON Pointer of each innermost part that differs. A list of plain values is compared as
/// a whole.
fn find_differences(
    old: Option<&Value>,
    new: Option<&Value>,
    pointer: &str,
    found: &mut Vec<String>,
) {
    if old == new {
        return;
    }
    match (old, new) {
        (Some(old), Some(new)) if old.is_object() && new.is_object() => {
            let added = resolve::members(new).filter(|(key, _)| old.get(key).is_none());
            for (key, _) in resolve::members(old).chain(added) {
                let pointer = schema::pointer(pointer, key);
                find_differences(old.get(key), new.get(key), &pointer, found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new)))
            if old.len() == new.len() && new.iter().any(Value::is_object) =>
        {
            for index in 0..new.len() {
                let pointer = format!("{pointer}/{index}");
                find_differences(old.get(index), new.get(index), &pointer, found);
            }
        }
        _ => found.push(pointer.into()),
    }
}
