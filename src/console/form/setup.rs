//! What a new field is made from, besides its schema.

use serde_json::Value;

/// What follows from where a field is in the form.
#[derive(Clone, Default)]
pub struct Placement {
    pub label: String,
    pub required: bool,
    /// It is inside a group that is a secret.
    pub secret: bool,
    pub depth: usize,
}

impl Placement {
    pub fn required(&self) -> Self {
        Self {
            required: true,
            ..self.clone()
        }
    }
}

/// What a field holds at first.
#[derive(Clone)]
pub struct Initial {
    pub value: Option<Value>,
    /// Defaults fill in a new value. They never add to one that was given.
    pub use_defaults: bool,
}

impl Initial {
    pub const DEFAULTS: Self = Self {
        value: None,
        use_defaults: true,
    };

    pub fn given(value: Option<Value>) -> Self {
        Self {
            value,
            use_defaults: false,
        }
    }

    /// What one of its properties or items holds at first.
    pub fn child(&self, index: impl serde_json::value::Index) -> Self {
        let value = self.value.as_ref().and_then(|value| value.get(index));
        Self {
            value: value.cloned(),
            use_defaults: self.use_defaults,
        }
    }
}
