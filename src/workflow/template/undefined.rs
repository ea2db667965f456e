//! How templates treat a variable that has no value.

use minijinja::{Error, ErrorKind, State, UndefinedBehavior, Value};

use super::stock;

/// What happens when a template tests or compares a missing variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Undefined {
    /// It counts as false.
    Lenient,
    /// It is an error, unless `is defined` or `default` asks about it. Routes are strict.
    Strict,
}

impl Undefined {
    pub fn behavior(self) -> UndefinedBehavior {
        match self {
            Self::Lenient => UndefinedBehavior::Chainable,
            Self::Strict => UndefinedBehavior::Strict,
        }
    }
}

pub fn is_strict(state: &State) -> bool {
    state.undefined_behavior() == UndefinedBehavior::Strict
}

/// Whether `value` comes from a variable that does not exist.
///
/// `'x' if false` is undefined too, but on purpose, and prints as nothing. minijinja shows the
/// difference only by whether its strict mode will print the value.
pub fn is_missing(value: &Value) -> bool {
    if !value.is_undefined() {
        return false;
    }
    let args = std::slice::from_ref(value);
    let printed = stock::STRICT.empty_state().apply_filter("string", args);
    printed.is_err()
}

/// Fails if `value` is missing and the template is strict.
pub fn check_defined(state: &State, value: &Value) -> Result<(), Error> {
    if is_strict(state) && is_missing(value) {
        return Err(Error::from(ErrorKind::UndefinedError));
    }
    Ok(())
}
