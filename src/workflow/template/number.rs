//! Numbers that keep their spelling.
//!
//! `1.10` may be a price or a version, and only the template knows which. So it prints as `1.10`, and becomes an
//! ordinary number wherever it is calculated with or compared.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{DynObject, Object, ObjectRepr};
use serde_json::Number;

/// A number that the engine would print in some other way.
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

pub fn from_json(number: &Number) -> Value {
    let text = number.as_str();
    let ordinary = match (number.as_i64(), number.as_i128()) {
        (Some(small), _) => Value::from(small),
        (None, Some(big)) => Value::from(big),
        // A number past the range of a float parses as infinity, which still compares rightly.
        (None, None) => Value::from(text.parse::<f64>().unwrap_or(f64::NAN)),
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

pub fn is_number(value: &Value) -> bool {
    value.is_number() || is_spelled(value)
}

/// The number to calculate with. Any other value is left as it is.
pub fn ordinary(value: &Value) -> Value {
    value
        .downcast_object_ref::<Spelled>()
        .map_or(value, |spelled| &spelled.number)
        .clone()
}

/// As [`ordinary`], and also for text such as `1e5`, which a step's output is left as in case it is a commit's id.
pub fn operand(value: &Value) -> Value {
    let with_exponent = value.as_str().filter(|text| text.contains(['e', 'E']));
    match with_exponent.and_then(|text| text.parse::<Number>().ok()) {
        Some(number) => ordinary(&from_json(&number)),
        None => ordinary(value),
    }
}

/// A number equals the text that spells it, so that `steps.version == '1.10'` means what it says.
pub fn same(a: &Value, b: &Value) -> bool {
    let spells = |text: &Value, number: &Value| {
        is_number(number) && text.as_str().is_some_and(|text| text == number.to_string())
    };
    let either_is_a_number = is_number(a) || is_number(b);
    spells(a, b) || spells(b, a) || (either_is_a_number && operand(a) == operand(b))
}

/// `value`, ready for `<` or `>` with `other`. The engine would put all text above all numbers.
pub fn for_ordering(value: &Value, other: &Value) -> Value {
    let text = value.as_str().filter(|_| is_number(other));
    text.and_then(|text| text.trim().parse::<f64>().ok())
        .map_or_else(|| ordinary(value), Value::from)
}

/// Gives every number the spelled form, since the engine sorts values of different forms by their form.
pub fn sortable(number: &Value) -> Value {
    Value::from_object(Spelled {
        text: number.to_string(),
        number: ordinary(number),
    })
}

/// Undoes [`sortable`].
pub fn simplest(number: &Value) -> Value {
    number
        .to_string()
        .parse()
        .map_or_else(|_| ordinary(number), |number| from_json(&number))
}
