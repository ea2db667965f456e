//! Works out which properties an object has, given what has been entered in it so far. It follows
//! `if`, the dependency keywords, `oneOf` and `anyOf`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::field_schema::{FieldSchema, Merged, alternatives};
use crate::model::schema::resolve;

pub struct Property {
    pub key: String,
    pub subschemas: Vec<Value>,
    pub required: bool,
}

/// A subschema that applies to the object, or that still may.
#[derive(Clone)]
struct Branch<'a> {
    schema: &'a Value,
    /// The properties whose values made it apply. It must not narrow their fields, or the user
    /// could never change them back.
    triggers: Vec<&'a str>,
    /// False for one of several alternatives that all still fit.
    certain: bool,
}

/// A property whose value tells the alternatives of a `oneOf` or `anyOf` apart.
struct Discriminator<'a> {
    key: &'a str,
    options: Vec<&'a Value>,
    required: bool,
}

/// Collects the branches that apply to `value`.
struct Evaluation<'a> {
    schema: &'a FieldSchema,
    value: &'a Value,
    branches: Vec<Branch<'a>>,
    discriminators: Vec<Discriminator<'a>>,
}

/// The properties to show for `value`, in order. `extra_keys` are shown too, though the schema does
/// not name them.
pub fn properties(schema: &FieldSchema, value: &Value, extra_keys: &[String]) -> Vec<Property> {
    let evaluation = Evaluation::run(schema, value);
    let mut keys = evaluation.declared_keys();
    keys.extend(
        evaluation
            .discriminators
            .iter()
            .map(|discriminator| discriminator.key),
    );
    for branch in &evaluation.branches {
        keys.extend(required_keys(branch.schema));
    }
    keys.extend(extra_keys.iter().map(String::as_str));
    let mut seen = HashSet::new();
    keys.retain(|key| seen.insert(*key));
    keys.into_iter()
        .filter_map(|key| evaluation.property(key))
        .collect()
}

impl<'a> Evaluation<'a> {
    fn run(schema: &'a FieldSchema, value: &'a Value) -> Self {
        let unconditional = schema.merged().parts.into_iter().map(|schema| Branch {
            schema,
            triggers: Vec::new(),
            certain: true,
        });
        let mut evaluation = Self {
            schema,
            value,
            branches: unconditional.collect(),
            discriminators: Vec::new(),
        };
        // Following a branch can add more of them to the end of the list.
        let mut next = 0;
        while let Some(branch) = evaluation.branches.get(next).cloned() {
            evaluation.follow_if(&branch);
            evaluation.follow_dependencies(&branch);
            for choices in alternatives(branch.schema) {
                if choices.len() > 1 {
                    evaluation.follow_alternatives(&branch, &choices);
                }
            }
            next += 1;
        }
        evaluation
    }

    fn follow_if(&mut self, parent: &Branch<'a>) {
        let Some(condition) = parent.schema.get("if") else {
            return;
        };
        let tested = resolve::expand_branches(self.schema.root(), &[condition]);
        let mut triggers = resolve::property_names(&tested);
        triggers.extend(tested.iter().flat_map(|schema| required_keys(schema)));
        let holds = self.schema.accepts(condition, self.value);
        if let Some(outcome) = parent.schema.get(if holds { "then" } else { "else" }) {
            self.add_branch(parent, outcome, &triggers, true);
        }
    }

    fn follow_dependencies(&mut self, parent: &Branch<'a>) {
        for keyword in ["dependencies", "dependentSchemas", "dependentRequired"] {
            for (key, dependent) in resolve::members(&parent.schema[keyword]) {
                if self.value.get(key).is_some() {
                    self.add_branch(parent, dependent, &[key], true);
                }
            }
        }
    }

    fn follow_alternatives(&mut self, parent: &Branch<'a>, choices: &[&'a Value]) {
        let merged: Vec<_> = choices
            .iter()
            .map(|choice| self.schema.merge(&[choice]))
            .collect();
        let mut deciding_keys = self.declared_keys();
        if let Some(discriminator) = self.find_discriminator(&merged) {
            let key = discriminator.key;
            deciding_keys = vec![key];
            self.discriminators.push(discriminator);
            // No alternative is shown until the user has picked one.
            if self.value.get(key).is_none() {
                return;
            }
        }
        let mut fitting = Vec::new();
        for (choice, merged) in choices.iter().zip(&merged) {
            if deciding_keys
                .iter()
                .all(|key| self.allows_entry(merged, key))
            {
                fitting.push(*choice);
            }
        }
        let certain = fitting.len() == 1;
        for choice in fitting {
            self.add_branch(parent, choice, &deciding_keys, certain);
        }
    }

    /// Whether an alternative allows what has been entered for `key`. An empty field rules none
    /// out.
    fn allows_entry(&self, alternative: &Merged, key: &str) -> bool {
        let Some(entered) = self.value.get(key) else {
            return true;
        };
        let subschemas = alternative.property(key);
        subschemas
            .iter()
            .all(|subschema| self.schema.accepts(subschema, entered))
    }

    /// The first property for which every alternative lists values, and not all the same ones.
    fn find_discriminator(&self, alternatives: &[Merged<'a>]) -> Option<Discriminator<'a>> {
        let mut candidates = self.declared_keys();
        candidates.extend(alternatives.first()?.property_names());
        for key in candidates {
            let options_in =
                |merged: &Merged<'a>| self.schema.merge(&merged.property(key)).options();
            let lists: Vec<_> = alternatives.iter().map(options_in).collect();
            let all_list_values = !lists.iter().any(Vec::is_empty);
            let some_differ = lists.iter().any(|list| *list != lists[0]);
            if all_list_values && some_differ {
                let requires_it =
                    |merged: &Merged| merged.parts.iter().any(|part| requires(part, key));
                return Some(Discriminator {
                    key,
                    options: lists.concat(),
                    required: alternatives.iter().all(requires_it),
                });
            }
        }
        None
    }

    fn add_branch(
        &mut self,
        parent: &Branch<'a>,
        schema: &'a Value,
        triggers: &[&'a str],
        certain: bool,
    ) {
        for schema in self.schema.merge(&[schema]).parts {
            // A schema that refers to itself is added only once.
            let is_known = self
                .branches
                .iter()
                .any(|branch| std::ptr::eq(branch.schema, schema));
            if !is_known {
                self.branches.push(Branch {
                    schema,
                    triggers: [&parent.triggers, triggers].concat(),
                    certain: certain && parent.certain,
                });
            }
        }
    }

    fn declared_keys(&self) -> Vec<&'a str> {
        let schemas: Vec<_> = self.branches.iter().map(|branch| branch.schema).collect();
        resolve::property_names(&schemas)
    }

    /// `None` if the schema forbids the property.
    fn property(&self, key: &str) -> Option<Property> {
        // The object schemas that are sure to apply, and what the other branches say of the
        // property.
        let mut certain = Vec::new();
        let mut possible = Vec::new();
        for branch in &self.branches {
            if branch.triggers.contains(&key) {
                continue;
            }
            if branch.certain {
                certain.push(branch.schema);
            } else {
                possible.extend(branch.schema["properties"].get(key));
            }
        }
        possible.dedup();

        let discriminator = self.discriminators.iter().find(|it| it.key == key);
        let is_declared = certain
            .iter()
            .any(|schema| schema["properties"].get(key).is_some());
        let mut subschemas = Vec::new();
        if is_declared || (possible.is_empty() && discriminator.is_none()) {
            subschemas.extend(resolve::of_property(&certain, key).into_iter().cloned());
        } else if discriminator.is_none() {
            subschemas.push(json!({"anyOf": possible}));
        }
        let mut required = self
            .branches
            .iter()
            .any(|it| it.certain && requires(it.schema, key));
        if let Some(discriminator) = discriminator {
            subschemas.push(json!({"enum": discriminator.options}));
            required |= discriminator.required;
        }

        let allows_no_value = subschemas.contains(&Value::Bool(false));
        if allows_no_value || certain.iter().any(|schema| forbids(schema, key)) {
            return None;
        }
        Some(Property {
            key: key.into(),
            subschemas,
            required,
        })
    }
}

/// In place of a schema, a dependency may be just the list of the names that it requires.
fn required_keys(schema: &Value) -> impl Iterator<Item = &str> {
    let list = schema.get("required").unwrap_or(schema);
    resolve::items(list).iter().filter_map(Value::as_str)
}

fn requires(schema: &Value, key: &str) -> bool {
    required_keys(schema).any(|name| name == key)
}

/// Recognises `not: {required: [KEY]}`, by itself or as one of a `not: {anyOf: …}`.
fn forbids(schema: &Value, key: &str) -> bool {
    let is_present = json!({"required": [key]});
    schema["not"] == is_present || resolve::items(&schema["not"]["anyOf"]).contains(&is_present)
}
