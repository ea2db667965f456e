//! Lenient reading of an engine's JSON: a value of the wrong type counts as missing.

use serde_json::Value;

use crate::model::Time;

pub trait Lenient {
    /// Empty unless it is a string.
    fn text(&self) -> &str;

    fn string(&self) -> Option<String>;

    /// Empty unless it is an array.
    fn items(&self) -> &[Value];

    /// An array's items, or else the value alone.
    fn one_or_many(&self) -> &[Value];

    fn time(&self) -> Option<Time>;

    fn count(&self) -> Option<u32>;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn string(&self) -> Option<String> {
        self.as_str().map(String::from)
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn one_or_many(&self) -> &[Value] {
        self.as_array()
            .map_or(std::slice::from_ref(self), Vec::as_slice)
    }

    fn time(&self) -> Option<Time> {
        self.as_str()?.parse().ok()
    }

    fn count(&self) -> Option<u32> {
        self.as_u64()?.try_into().ok()
    }
}
