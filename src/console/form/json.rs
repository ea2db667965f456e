//! Editing outside the fields: the JSON view, and `$EDITOR`. A secret goes to neither.

use serde_json::Value;

use super::field::{Field, Kind};
use super::input::{Input, Typed};
use super::{Editor, Form, VALUE, build};

impl Field {
    pub fn is_json_editor(&self) -> bool {
        matches!(&self.kind, Kind::Text(input) if input.typed == Typed::Json)
    }

    /// Its text may hold a secret.
    pub fn is_masked(&self) -> bool {
        self.secret || self.rules.may_hold_secrets()
    }

    /// Its text, if `$EDITOR` takes that by itself and not as part of the whole value.
    fn text_for_editor(&self) -> Option<&Input> {
        match &self.kind {
            Kind::Text(input) if input.typed != Typed::Number => Some(input),
            _ => None,
        }
    }
}

impl Form {
    /// The text for `$EDITOR`, and its file extension: the focused text, or else the whole value as JSON.
    pub fn for_editor(&self) -> Option<(String, &'static str)> {
        let focused = self.field(&self.focused())?;
        if let Some(input) = focused.text_for_editor() {
            let extension = if input.takes_json() { ".json" } else { ".md" };
            return (!focused.is_masked()).then(|| (input.editor.text.clone(), extension));
        }
        let whole = self
            .field(&[self.value_part()?])
            .filter(|field| !field.is_masked())?;
        let value = whole.value().ok()?;
        Some((
            value.map(|value| format!("{value:#}")).unwrap_or_default(),
            ".json",
        ))
    }

    /// Takes back what [`Form::for_editor`] gave out. Text that is not JSON is kept, for mending.
    pub fn take_edited(&mut self, edited: &str) {
        let Some((given, _)) = self.for_editor() else {
            return;
        };
        // Text that came back as it went keeps its own line endings.
        if edited == given {
            return;
        }
        let text = edited.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        // Editors end a file with a line break.
        let text = text
            .strip_suffix('\n')
            .filter(|_| !given.ends_with('\n'))
            .unwrap_or(&text);
        if self
            .field(&self.focused())
            .and_then(Field::text_for_editor)
            .is_some()
        {
            return self.replace_text(text);
        }
        self.toggle_json();
        self.replace_text(text);
        self.toggle_json();
    }

    pub(super) fn toggle_json(&mut self) {
        let Some(index) = self.value_part() else {
            return;
        };
        let whole = &mut self.parts[index].field;
        if whole.is_masked() && !whole.is_json_editor() {
            self.notice = Some("there is no JSON view, since it would show a secret");
            return;
        }
        let Ok(value) = whole.value() else {
            self.check();
            return;
        };
        if whole.is_json_editor() {
            let Some(fields) = as_fields(whole, value) else {
                self.notice = Some("this can be shown only as JSON");
                return;
            };
            *whole = fields;
        } else {
            *whole = build::as_json(whole, value.as_ref());
        }
        self.focus = vec![index];
        self.note_edit(&[index]);
    }

    fn value_part(&self) -> Option<usize> {
        self.parts.iter().position(|part| part.name == VALUE)
    }

    fn replace_text(&mut self, text: &str) {
        let path = self.focused();
        if let Some(Field {
            kind: Kind::Text(input),
            rules,
            ..
        }) = self.field_mut(&path)
        {
            input.edit(rules, |editor| *editor = Editor::new(text));
        }
        self.note_edit(&path);
    }
}

/// `None` if fields cannot hold the value. An emptied editor goes back to what it started with.
fn as_fields(editor: &Field, value: Option<Value>) -> Option<Field> {
    let Kind::Text(input) = &editor.kind else {
        return None;
    };
    let value = value.as_ref().or(input.original.as_ref());
    let fields = build::whole(&editor.label, editor.rules.clone(), editor.required, value);
    (!fields.is_json_editor()).then_some(fields)
}
