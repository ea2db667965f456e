//! A field that is typed in, and the value that its text stands for.

use serde_json::{Number, Value};

use super::Editor;
use super::choice::Choice;
use super::field::{Field, Kind};
use super::rules::Rules;
use crate::model::{Code, Problem, limits, schema, text};

const AS_BOOLEAN: &str = "boolean";
const AS_TEXT: &str = "text";

#[derive(Clone, Copy, PartialEq)]
pub enum Typed {
    Text,
    /// Text that goes beside the value, not in it.
    Comment,
    Number,
    Json,
    /// JSON if it reads as JSON, and otherwise text.
    Any,
}

#[derive(Clone)]
pub struct Input {
    pub editor: Editor,
    pub typed: Typed,
    pub multiline: bool,
    /// Asks whether a word such as `no` is a boolean or text.
    pub question: Option<Box<Field>>,
    /// What it held at first, which its read-only parts must still hold.
    pub original: Option<Value>,
}

impl Input {
    pub fn new(typed: Typed, value: Option<&Value>) -> Self {
        let written = value.map(|value| match typed {
            Typed::Text | Typed::Comment => text::plain(value).into_owned(),
            Typed::Json => format!("{value:#}"),
            Typed::Number | Typed::Any => value.to_string(),
        });
        let editor = Editor::new(written.unwrap_or_default());
        let multiline =
            typed == Typed::Json || (typed == Typed::Text && editor.text.contains('\n'));
        Self {
            editor,
            typed,
            multiline,
            question: None,
            original: value.cloned(),
        }
    }

    pub fn takes_json(&self) -> bool {
        matches!(self.typed, Typed::Json | Typed::Any)
    }

    pub fn is_empty(&self) -> bool {
        match self.typed {
            Typed::Text | Typed::Comment => self.editor.text.is_empty(),
            Typed::Number | Typed::Json | Typed::Any => self.editor.text.trim().is_empty(),
        }
    }

    /// Changes the text. An answer about the old text says nothing about the new.
    pub fn edit<T>(&mut self, rules: &Rules, change: impl FnOnce(&mut Editor) -> T) -> T {
        let word_before = self.as_boolean();
        let result = change(&mut self.editor);
        if self.as_boolean() != word_before {
            self.question = self.as_boolean().map(|_| {
                let choice = Choice::of_values(&[&AS_BOOLEAN.into(), &AS_TEXT.into()], None, rules);
                Box::new(Field {
                    required: true,
                    ..Field::new("send as", Kind::Choice(choice), rules.inner(Vec::new()))
                })
            });
        }
        result
    }

    /// The boolean that an untyped word may have been meant as. Sent as text, `no` would count as true.
    pub fn as_boolean(&self) -> Option<bool> {
        let word = self.editor.text.trim();
        let is_among =
            |words: [&str; 5]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
        if self.typed != Typed::Any || word == "true" || word == "false" {
            None
        } else if is_among(["yes", "y", "true", "t", "on"]) {
            Some(true)
        } else {
            is_among(["no", "n", "false", "f", "off"]).then_some(false)
        }
    }

    pub fn value(&self, rules: &Rules) -> Result<Value, String> {
        let text = self.editor.text.as_str();
        let value = match self.typed {
            Typed::Text | Typed::Comment => return Ok(text.into()),
            Typed::Number => {
                let number = text.trim().trim_start_matches('+').parse::<Number>();
                return number
                    .map(Value::from)
                    .map_err(|_| "must be a number, such as 12 or 0.5".into());
            }
            Typed::Json => parse(text)?,
            Typed::Any => self.untyped_value()?,
        };
        self.check_read_only(&value, rules)?;
        Ok(value)
    }

    fn untyped_value(&self) -> Result<Value, String> {
        let text = self.editor.text.as_str();
        if let Some(question) = &self.question {
            let answer = question
                .value()?
                .ok_or("choose between a boolean and text")?;
            return Ok(if answer == AS_BOOLEAN {
                self.as_boolean().into()
            } else {
                text.into()
            });
        }
        // Text that opens like JSON was meant as JSON, so a slip in it must not be sent as a string.
        if text.trim_start().starts_with(['{', '[', '"']) {
            return parse(text);
        }
        // A number that would be spelt differently, such as the commit 12e4567, is text.
        let keeps_spelling = |value: &Value| {
            value
                .as_number()
                .is_none_or(|number| number.as_str() == text.trim())
        };
        Ok(parse(text)
            .ok()
            .filter(keeps_spelling)
            .unwrap_or_else(|| text.into()))
    }

    fn check_read_only(&self, value: &Value, rules: &Rules) -> Result<(), String> {
        let original = self.original.as_ref();
        let mut locked = rules.read_only(value);
        // The field itself is read-only and still open only because it has no value yet.
        locked.retain(|at| !at.is_empty());
        locked.extend(
            original
                .into_iter()
                .flat_map(|original| rules.read_only(original)),
        );
        let Some(at) = locked
            .iter()
            .find(|at| original.and_then(|value| value.pointer(at)) != value.pointer(at))
        else {
            return Ok(());
        };
        let quotable = original
            .map(|original| rules.masked(original))
            .unwrap_or_default();
        let advice = match quotable.pointer(at) {
            Some(before) => format!("put back {}", text::cut(&before.to_string(), 200)),
            None => "take it out".into(),
        };
        Err(schema::describe(&Problem::new(
            at,
            format!("is read-only; {advice}"),
        )))
    }
}

fn parse(text: &str) -> Result<Value, String> {
    limits::parse_value("this", text, Code::InvalidAnswer).map_err(|refusal| refusal.message)
}
