//! Keeps an object's fields in step with the conditions of its schema.

use std::mem::{discriminant, swap};

use serde_json::{Map, Value};

use super::conditions::{self, Property};
use super::field::{Field, Kind, Object};
use super::field_schema::FieldSchema;
use super::setup::{Initial, Placement};
use crate::model::schema::resolve;

/// Conditions that depend on each other may never come to rest, so they get this many tries.
pub const MAX_ROUNDS: usize = 12;

impl Object {
    pub fn new(schema: &FieldSchema, initial: Initial, child_placement: Placement) -> Self {
        let mut extra_keys = Vec::new();
        if let Some(value) = &initial.value {
            let named = conditions::properties(schema, value, &[]);
            for (key, _) in resolve::members(value) {
                if !named.iter().any(|property| property.key == *key) {
                    extra_keys.push(key.clone());
                }
            }
        }
        Self {
            fields: Vec::new(),
            initial,
            extra_keys,
            child_placement,
        }
    }

    /// Starts from the unconditional properties and adds what their values call for, round by
    /// round. That way the value of a hidden field can never keep another field in view.
    pub fn applicable_properties(&self, schema: &FieldSchema) -> Vec<Property> {
        let mut known = Value::Object(Map::new());
        let mut properties = Vec::new();
        for _ in 0..MAX_ROUNDS {
            properties = conditions::properties(schema, &known, &self.extra_keys);
            let entered = self.entered_values(&properties);
            if entered == known {
                break;
            }
            known = entered;
        }
        properties
    }

    /// Whether the property has a field that was made for the rules which apply to it now.
    pub fn has_current_field(&self, property: &Property) -> bool {
        self.field(&property.key).is_some_and(|field| {
            field.schema.subschemas == property.subschemas && field.required == property.required
        })
    }

    fn field(&self, key: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.key == key)
    }

    fn entered_values(&self, properties: &[Property]) -> Value {
        let mut values = Map::new();
        for Property { key, .. } in properties {
            let value = match self.field(key) {
                Some(field) => field.valid_value(),
                None => self.initial.child(key).value,
            };
            if let Some(value) = value {
                values.insert(key.clone(), value);
            }
        }
        values.into()
    }
}

/// Moves what the user entered in `old` to the field that replaces it. If the two are too different
/// for that, `rebuild` makes the new field's kind again round the old value.
pub fn carry_over_entry(
    old: &mut Field,
    new: &mut Field,
    rebuild: impl FnOnce(Option<Value>) -> Kind,
) {
    new.edited = true;
    new.secret |= old.secret;
    if new.included.is_some() {
        new.included = Some(!old.is_excluded());
    }
    if matches!(new.kind, Kind::ReadOnly(_)) {
        return;
    }
    if takes_the_same_entry(old, new) {
        swap(&mut old.kind, &mut new.kind);
        swap(&mut old.follow_up, &mut new.follow_up);
    } else {
        new.kind = rebuild(old.valid_value());
    }
}

fn takes_the_same_entry(old: &Field, new: &Field) -> bool {
    let same_kind = discriminant(&old.kind) == discriminant(&new.kind);
    if same_kind && old.schema.subschemas == new.schema.subschemas {
        return true;
    }
    match (&old.kind, &new.kind) {
        (Kind::Text(old), Kind::Text(new)) => old.input_type == new.input_type,
        (Kind::Choice { choice: old, .. }, Kind::Choice { choice: new, .. }) => {
            old.search.labels == new.search.labels
        }
        (Kind::Object(_), Kind::Object(_)) => true,
        _ => false,
    }
}
