//! Editing outside the fields: in the JSON view, or in `$EDITOR`. A secret goes to neither.

use serde_json::Value;

use super::builder::{json_editor_for, root_field};
use super::editor::Editor;
use super::field::Field;
use super::input::{InputType, TextInput};
use super::{Form, VALUE};

/// What to open in `$EDITOR`.
pub struct EditorFile {
    pub text: String,
    pub extension: &'static str,
}

impl Form {
    /// The focused field's text or, if that is no text field, the whole value as JSON.
    pub fn editor_file(&self) -> Option<EditorFile> {
        let focused = self.focused_field()?;
        if let Some(input) = text_edited_alone(focused) {
            if focused.is_masked() {
                return None;
            }
            return Some(EditorFile {
                text: input.editor.text.clone(),
                extension: if input.takes_json() { ".json" } else { ".md" },
            });
        }
        let root = &self.parts[self.part_index(VALUE)?].field;
        if root.is_masked() {
            return None;
        }
        let text = match root.value().ok()? {
            Some(value) => format!("{value:#}"),
            None => String::new(),
        };
        Some(EditorFile {
            text,
            extension: ".json",
        })
    }

    /// Takes back what [`Form::editor_file`] gave out. If that should be JSON and is not, it stays
    /// in the JSON view, where it can be mended.
    pub fn apply_edited_text(&mut self, edited: &str) {
        let Some(EditorFile { text: original, .. }) = self.editor_file() else {
            return;
        };
        // Text that comes back unchanged keeps its own line endings.
        if edited == original {
            return;
        }
        let mut text = edited.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        // Editors add a line break to the end of a file.
        if text.ends_with('\n') && !original.ends_with('\n') {
            text.pop();
        }
        if self.focused_field().and_then(text_edited_alone).is_some() {
            self.replace_focused_text(text);
        } else {
            self.toggle_json_view();
            self.replace_focused_text(text);
            self.toggle_json_view();
        }
    }

    /// Switches the main value between fields and JSON. If it cannot, the form says why.
    pub(super) fn toggle_json_view(&mut self) {
        let Some(index) = self.part_index(VALUE) else {
            return;
        };
        let root = &mut self.parts[index].field;
        if root.is_masked() && !root.is_json_editor() {
            self.notice = Some("there is no JSON view, since it would show a secret");
            return;
        }
        let Ok(value) = root.value() else {
            self.validate();
            return;
        };
        if !root.is_json_editor() {
            *root = json_editor_for(root, value.as_ref());
        } else if let Some(fields) = fields_for(root, value) {
            *root = fields;
        } else {
            self.notice = Some("this can be shown only as JSON");
            return;
        }
        self.focus = vec![index];
        self.after_edit(&[index]);
    }

    fn replace_focused_text(&mut self, text: String) {
        let path = self.focused();
        if let Some(field) = self.field_mut(&path) {
            field.edit_text(|editor| *editor = Editor::new(text));
        }
        self.after_edit(&path);
    }
}

/// The field's text, if `$EDITOR` gets that by itself and not as part of the whole value.
fn text_edited_alone(field: &Field) -> Option<&TextInput> {
    field
        .text_input()
        .filter(|input| input.input_type != InputType::Number)
}

/// Fields to take the place of a JSON editor, or `None` if fields cannot hold the value. An editor
/// that was emptied goes back to what it started with.
fn fields_for(editor: &Field, value: Option<Value>) -> Option<Field> {
    let original = editor.text_input()?.original.as_ref();
    let value = value.as_ref().or(original);
    let fields = root_field(&editor.label, editor.schema.clone(), editor.required, value);
    (!fields.is_json_editor()).then_some(fields)
}
