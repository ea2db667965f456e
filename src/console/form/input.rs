//! A field that is typed in, and the value that its text stands for.

use serde_json::{Number, Value};

use super::editor::Editor;
use super::field_schema::FieldSchema;
use super::invalid::InvalidEntry;
use crate::model::{Code, limits, text};

const TRUE_WORDS: [&str; 5] = ["yes", "y", "true", "t", "on"];
const FALSE_WORDS: [&str; 5] = ["no", "n", "false", "f", "off"];

#[derive(Clone, Copy, PartialEq)]
pub enum InputType {
    Text,
    /// Text that is sent beside the value, and not in it.
    Comment,
    Number,
    Json,
    /// The schema gives no type, so it is JSON if it reads as JSON, and otherwise text.
    Any,
}

/// What the user has said about a word such as `no` in a field of type [`InputType::Any`].
#[derive(Clone, Copy)]
pub enum SendAs {
    Boolean,
    Text,
}

#[derive(Clone)]
pub struct TextInput {
    pub editor: Editor,
    pub input_type: InputType,
    pub multiline: bool,
    /// What it held at first. Its read-only parts must still hold the same.
    pub original: Option<Value>,
}

impl TextInput {
    pub fn new(input_type: InputType, value: Option<&Value>) -> Self {
        let text = match (value, input_type) {
            (None, _) => String::new(),
            (Some(value), InputType::Text | InputType::Comment) => text::plain(value).into_owned(),
            (Some(value), InputType::Json) => format!("{value:#}"),
            (Some(value), InputType::Number | InputType::Any) => value.to_string(),
        };
        let multiline = match input_type {
            InputType::Json => true,
            InputType::Text => text.contains('\n'),
            InputType::Comment | InputType::Number | InputType::Any => false,
        };
        Self {
            editor: Editor::new(text),
            input_type,
            multiline,
            original: value.cloned(),
        }
    }

    pub fn takes_json(&self) -> bool {
        matches!(self.input_type, InputType::Json | InputType::Any)
    }

    pub fn is_empty(&self) -> bool {
        let text = &self.editor.text;
        match self.input_type {
            InputType::Text | InputType::Comment => text.is_empty(),
            InputType::Number | InputType::Json | InputType::Any => text.trim().is_empty(),
        }
    }

    /// The boolean that the text may have been meant as, if it is a word such as `no`. That matters
    /// because a workflow would treat the text `no` as true.
    pub fn possible_boolean(&self) -> Option<bool> {
        let word = self.editor.text.trim();
        // These two are JSON, so there is no doubt about them.
        if self.input_type != InputType::Any || word == "true" || word == "false" {
            return None;
        }
        let is_word = |known: &&str| known.eq_ignore_ascii_case(word);
        if TRUE_WORDS.iter().any(is_word) {
            Some(true)
        } else if FALSE_WORDS.iter().any(is_word) {
            Some(false)
        } else {
            None
        }
    }

    pub fn value(
        &self,
        schema: &FieldSchema,
        send_as: Option<SendAs>,
    ) -> Result<Value, InvalidEntry> {
        let text = self.editor.text.as_str();
        let value = match (self.input_type, send_as) {
            (InputType::Text | InputType::Comment, _) => return Ok(text.into()),
            (InputType::Number, _) => return parse_number(text),
            (InputType::Json, _) => parse_json(text)?,
            (InputType::Any, None) => json_or_text(text)?,
            (InputType::Any, Some(SendAs::Boolean)) => self.possible_boolean().into(),
            (InputType::Any, Some(SendAs::Text)) => text.into(),
        };
        self.check_read_only_parts(&value, schema)?;
        Ok(value)
    }

    fn check_read_only_parts(
        &self,
        value: &Value,
        schema: &FieldSchema,
    ) -> Result<(), InvalidEntry> {
        let original = self.original.as_ref();
        let mut pointers = schema.read_only_pointers(value);
        // If the field as a whole is read-only, it is open only because it has no value yet.
        pointers.retain(|pointer| !pointer.is_empty());
        if let Some(original) = original {
            pointers.extend(schema.read_only_pointers(original));
        }
        for pointer in pointers {
            let before = original.and_then(|original| original.pointer(&pointer));
            if before != value.pointer(&pointer) {
                let masked = original.map(|original| schema.masked(original));
                let original = masked.unwrap_or_default().pointer(&pointer).cloned();
                return Err(InvalidEntry::ReadOnlyChanged { pointer, original });
            }
        }
        Ok(())
    }
}

fn parse_number(text: &str) -> Result<Value, InvalidEntry> {
    match text.trim().trim_start_matches('+').parse::<Number>() {
        Ok(number) => Ok(number.into()),
        Err(_) => Err(InvalidEntry::NotANumber),
    }
}

fn parse_json(text: &str) -> Result<Value, InvalidEntry> {
    limits::parse_value("this", text, Code::InvalidAnswer)
        .map_err(|refusal| InvalidEntry::NotJson(refusal.message))
}

fn json_or_text(text: &str) -> Result<Value, InvalidEntry> {
    // Text that opens like JSON was meant as JSON, so a slip in it must not be sent as a string.
    if text.trim_start().starts_with(['{', '[', '"']) {
        return parse_json(text);
    }
    match parse_json(text) {
        // A number that would be spelt differently, such as the commit 12e4567, is text.
        Ok(Value::Number(number)) if number.as_str() != text.trim() => Ok(text.into()),
        Ok(value) => Ok(value),
        Err(_) => Ok(text.into()),
    }
}
