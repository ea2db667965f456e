//! A JSON value that is parsed only if someone looks inside it.
//!
//! Parsed JSON takes about 14 times the memory of its text, and most large values are only passed
//! on: from the store to a reply, or from a reply to the terminal.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Reads as a [`Value`], and is cheap to clone. The default is null.
#[derive(Clone, Default)]
pub struct LazyValue {
    text: Option<Arc<RawValue>>,
    parsed: OnceLock<Arc<Value>>,
}

impl LazyValue {
    /// Keeps only the text of `value`.
    pub fn as_text(value: &Value) -> Self {
        match to_raw_value(value) {
            Ok(text) => Self::unparsed(text),
            Err(_) => value.clone().into(),
        }
    }

    fn unparsed(text: Box<RawValue>) -> Self {
        Self {
            text: Some(text.into()),
            parsed: OnceLock::new(),
        }
    }

    /// The length of its text. One that was made from a [`Value`] has none.
    pub fn text_bytes(&self) -> usize {
        self.text.as_ref().map_or(0, |text| text.get().len())
    }

    pub fn is_parsed(&self) -> bool {
        self.parsed.get().is_some()
    }

    /// Frees the parsed form, if that can be made again.
    pub fn forget_parsed(&mut self) {
        if self.text.is_some() {
            self.parsed.take();
        }
    }

    pub fn into_value(mut self) -> Value {
        match self.parsed.take() {
            Some(parsed) => Arc::unwrap_or_clone(parsed),
            None => self.parse(),
        }
    }

    fn parse(&self) -> Value {
        let Some(text) = &self.text else {
            return Value::Null;
        };
        // It may nest too deeply for the parser. It is then shown as text, and never hidden.
        serde_json::from_str(text.get()).unwrap_or_else(|_| text.get().into())
    }
}

impl Deref for LazyValue {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.parsed.get_or_init(|| self.parse().into())
    }
}

impl From<Value> for LazyValue {
    fn from(value: Value) -> Self {
        Self {
            text: None,
            parsed: Arc::new(value).into(),
        }
    }
}

impl PartialEq for LazyValue {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl PartialEq<Value> for LazyValue {
    fn eq(&self, other: &Value) -> bool {
        **self == *other
    }
}

impl fmt::Debug for LazyValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for LazyValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

impl Serialize for LazyValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.text {
            Some(text) => text.serialize(serializer),
            None => self.parsed.get().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for LazyValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let lazy = Self::unparsed(Box::deserialize(deserializer)?);
        let text = lazy.text.as_ref().map_or("", |text| text.get());
        // Our JSON output is one line, so text that is laid out on several cannot be passed on.
        if memchr::memchr3(b'\n', b'\r', b'\t', text.as_bytes()).is_some() {
            return Ok(lazy.into_value().into());
        }
        Ok(lazy)
    }
}

impl JsonSchema for LazyValue {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Value::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Value::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_is_passed_on_without_being_parsed() {
        let text = r#"{"b":1.10,"a":[null]}"#;
        let lazy: LazyValue = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&lazy).unwrap(), text);
        assert!(!lazy.is_parsed());
        assert_eq!(lazy["a"], json!([null]));
    }

    #[test]
    fn several_lines_become_one_and_what_cannot_be_parsed_is_shown_as_text() {
        let lazy: LazyValue = serde_json::from_str("[\r\n\t1\n]").unwrap();
        assert_eq!(serde_json::to_string(&lazy).unwrap(), "[1]");
        let deep = "[".repeat(200) + &"]".repeat(200);
        let lazy: LazyValue = serde_json::from_str(&deep).unwrap();
        assert_eq!(lazy, json!(deep));
    }
}
