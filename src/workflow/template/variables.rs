//! The variables of a scope. Each is parsed, and converted for minijinja, only when it is first read.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object};
use serde_json::Value;

use super::json;
use crate::model::LazyValue;

/// Variables by name, in the order in which they were first set.
#[derive(Clone, Debug, Default)]
pub struct Group(pub IndexMap<String, Variable>);

#[derive(Clone, Debug)]
pub enum Variable {
    Value {
        json: LazyValue,
        converted: OnceLock<minijinja::Value>,
    },
    /// Such as `steps`, whose members are read one at a time.
    Group(Arc<Group>),
}

impl From<LazyValue> for Variable {
    fn from(json: LazyValue) -> Self {
        let converted = OnceLock::new();
        Self::Value { json, converted }
    }
}

impl Group {
    /// `None` if there is nothing at `path`, or if that names a whole group.
    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        let (name, rest) = path.split_first()?;
        match self.0.get(*name)? {
            Variable::Value { json, .. } => {
                rest.iter().try_fold(&**json, |value, key| value.get(key))
            }
            Variable::Group(group) => group.get(rest),
        }
    }

    /// The length, as text, of the values that have been parsed.
    pub fn parsed_bytes(&self) -> usize {
        let bytes = |variable: &Variable| match variable {
            Variable::Value { json, .. } if json.is_parsed() => json.text_bytes(),
            Variable::Value { .. } => 0,
            Variable::Group(group) => group.parsed_bytes(),
        };
        self.0.values().map(bytes).sum()
    }

    pub fn forget_parsed(&mut self) {
        for variable in self.0.values_mut() {
            match variable {
                Variable::Value { json, converted } => {
                    json.forget_parsed();
                    converted.take();
                }
                Variable::Group(group) => Arc::make_mut(group).forget_parsed(),
            }
        }
    }
}

impl Object for Group {
    fn get_value(self: &Arc<Self>, name: &minijinja::Value) -> Option<minijinja::Value> {
        Some(match self.0.get(name.as_str()?)? {
            Variable::Value { json, converted } => {
                converted.get_or_init(|| json::from_json(json)).clone()
            }
            Variable::Group(group) => minijinja::Value::from_dyn_object(group.clone()),
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.keys().map(minijinja::Value::from).collect())
    }
}
