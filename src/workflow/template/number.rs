//! Numbers that keep their spelling.
//!
//! `1.10` may be a price or a version, and only the template knows which. minijinja would print it
//! as `1.1`. So it is held as a *spelled* number, which prints as `1.10`, and is turned into an
//! *ordinary* number wherever it is calculated with or compared.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{DynObject, Object, ObjectRepr};
use serde_json::Number;

/// A number that minijinja would print differently from how it was written.
struct Spelled {
    text: String,
    number: Value,
}

impl fmt::Debug for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Object for Spelled {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.number.is_true()
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.number.cmp(&other.downcast_ref::<Self>()?.number))
    }
}

/// An ordinary number if that prints the same as `number`, and otherwise a spelled one.
pub fn from_json(number: &Number) -> Value {
    let text = number.as_str();
    let ordinary = if let Some(small) = number.as_i64() {
        Value::from(small)
    } else if let Some(big) = number.as_i128() {
        Value::from(big)
    } else {
        // A number too large for a float parses as infinity, which still compares correctly.
        Value::from(text.parse::<f64>().unwrap_or(f64::NAN))
    };
    if ordinary.to_string() == text {
        return ordinary;
    }
    Value::from_object(Spelled {
        text: text.into(),
        number: ordinary,
    })
}

pub fn is_spelled(value: &Value) -> bool {
    value.downcast_object_ref::<Spelled>().is_some()
}

/// True for both ordinary and spelled numbers.
pub fn is_number(value: &Value) -> bool {
    value.is_number() || is_spelled(value)
}

/// Turns a spelled number into an ordinary one. Any other value is returned unchanged.
pub fn ordinary(value: &Value) -> Value {
    match value.downcast_object_ref::<Spelled>() {
        Some(spelled) => spelled.number.clone(),
        None => value.clone(),
    }
}

/// Like [`ordinary`], but also converts text such as `1e5`. A step's output of that shape is kept
/// as text, because it may be a commit id.
pub fn for_arithmetic(value: &Value) -> Value {
    if let Some(text) = value.as_str()
        && text.contains(['e', 'E'])
        && let Ok(number) = text.parse::<Number>()
    {
        return ordinary(&from_json(&number));
    }
    ordinary(value)
}

/// Prepares `value` for `<` or `>` with `other`. Numeric text is converted if `other` is a number,
/// since minijinja would put all text above all numbers.
pub fn for_ordering(value: &Value, other: &Value) -> Value {
    if is_number(other)
        && let Some(text) = value.as_str()
        && let Ok(number) = text.trim().parse::<f64>()
    {
        return Value::from(number);
    }
    ordinary(value)
}

/// Whether both are the same number. A number also equals the text that spells it, so that
/// `steps.version == '1.10'` works.
pub fn same_number(a: &Value, b: &Value) -> bool {
    if !is_number(a) && !is_number(b) {
        return false;
    }
    let spells =
        |text: &Value, number: &Value| text.as_str().is_some_and(|text| text == number.to_string());
    spells(a, b) || spells(b, a) || for_arithmetic(a) == for_arithmetic(b)
}

/// Makes any number a spelled one. Needed before sorting a mix of the two, since minijinja sorts
/// by type before it sorts by value.
pub fn to_sortable(number: &Value) -> Value {
    Value::from_object(Spelled {
        text: number.to_string(),
        number: ordinary(number),
    })
}

/// Undoes [`to_sortable`].
pub fn from_sortable(number: &Value) -> Value {
    match number.to_string().parse() {
        Ok(parsed) => from_json(&parsed),
        Err(_) => ordinary(number),
    }
}
