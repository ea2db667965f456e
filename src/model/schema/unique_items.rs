//! The keyword `uniqueItems`.
//!
//! The validator's own hashes a number as a float, so long numbers that differ only in their last
//! digits are all compared with each other.

use std::collections::{BTreeMap, HashSet};

use jsonschema::{Keyword, ValidationError};
use serde_json::{Number, Value};

use super::resolve;

pub struct UniqueItems {
    pub required: bool,
}

impl<'i> Keyword<'i> for UniqueItems {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom("has non-unique elements"))
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let mut seen = HashSet::new();
        let mut items = resolve::items(value).iter();
        !self.required || items.all(|item| seen.insert(canonical(item)))
    }
}

/// Text that is the same for any two values that JSON Schema counts as equal.
fn canonical(value: &Value) -> String {
    match value {
        Value::Number(number) => canonical_number(number),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(canonical).collect();
            format!("[{}]", items.join(","))
        }
        Value::Object(members) => {
            let sorted: BTreeMap<_, _> = members.iter().collect();
            let pair = |(key, member)| format!("{key:?}:{}", canonical(member));
            let pairs: Vec<_> = sorted.into_iter().map(pair).collect();
            format!("{{{}}}", pairs.join(","))
        }
        Value::Null | Value::Bool(_) | Value::String(_) => value.to_string(),
    }
}

/// `1.50` and `15e-1` both give `15e-1`.
fn canonical_number(number: &Number) -> String {
    let text = number.as_str();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let Ok(exponent) = exponent.parse::<i64>() else {
        return text.into();
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let sign = if whole.starts_with('-') { "-" } else { "" };
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches(['-', '0']);
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return "0".into();
    }
    let zeros = (digits.len() - significant.len()) as i128;
    let exponent = i128::from(exponent) + zeros - fraction.len() as i128;
    format!("{sign}{significant}e{exponent}")
}
