//! Which properties an object has, given what has been entered in it so far.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::rules::{Rules, Shape, alternatives};
use crate::model::schema::resolve;

pub struct Member {
    pub key: String,
    pub schemas: Vec<Value>,
    pub required: bool,
}

/// A schema that applies to the object, or that may.
#[derive(Clone)]
struct Branch<'a> {
    schema: &'a Value,
    /// The properties that made it apply. It must not narrow them, or the person could not change back.
    triggers: Vec<&'a str>,
    /// False for one of several alternatives that all still fit.
    certain: bool,
}

/// A property whose value tells alternatives apart.
struct Tag<'a> {
    key: &'a str,
    options: Vec<&'a Value>,
    required: bool,
}

struct Layout<'a> {
    rules: &'a Rules,
    value: &'a Value,
    branches: Vec<Branch<'a>>,
    tags: Vec<Tag<'a>>,
}

/// The properties to show for `value`. `extras` are further ones that it was given, which the schema does not name.
pub fn members(rules: &Rules, value: &Value, extras: &[String]) -> Vec<Member> {
    let always = rules.shape().parts.into_iter().map(|schema| Branch {
        schema,
        triggers: Vec::new(),
        certain: true,
    });
    let mut layout = Layout {
        rules,
        value,
        branches: always.collect(),
        tags: Vec::new(),
    };
    let mut next = 0;
    while let Some(branch) = layout.branches.get(next).cloned() {
        layout.follow_conditions(&branch);
        for choices in alternatives(branch.schema).filter(|choices| choices.len() > 1) {
            layout.follow_alternatives(&branch, &choices);
        }
        next += 1;
    }
    let mut keys = layout.declared();
    keys.extend(layout.tags.iter().map(|tag| tag.key));
    keys.extend(
        layout
            .branches
            .iter()
            .flat_map(|branch| required(branch.schema)),
    );
    keys.extend(extras.iter().map(String::as_str));
    let mut seen = HashSet::new();
    keys.into_iter()
        .filter(|key| seen.insert(*key))
        .filter_map(|key| layout.member(key))
        .collect()
}

impl<'a> Layout<'a> {
    fn follow_conditions(&mut self, parent: &Branch<'a>) {
        let schema = parent.schema;
        if let Some(condition) = schema.get("if") {
            let tested = resolve::expand_branches(self.rules.root(), &[condition]);
            let mut triggers = resolve::property_names(&tested);
            triggers.extend(tested.iter().flat_map(|schema| required(schema)));
            let outcome = if self.rules.fits(condition, self.value) {
                "then"
            } else {
                "else"
            };
            if let Some(branch) = schema.get(outcome) {
                self.add(parent, branch, &triggers, true);
            }
        }
        for keyword in ["dependencies", "dependentSchemas", "dependentRequired"] {
            for (key, branch) in resolve::members(&schema[keyword]) {
                if self.value.get(key).is_some() {
                    self.add(parent, branch, &[key], true);
                }
            }
        }
    }

    fn follow_alternatives(&mut self, parent: &Branch<'a>, choices: &[&'a Value]) {
        let shapes: Vec<_> = choices
            .iter()
            .map(|choice| self.rules.shape_of(&[choice]))
            .collect();
        let mut deciding = self.declared();
        if let Some(tag) = self.tag(&shapes) {
            let key = tag.key;
            deciding = vec![key];
            self.tags.push(tag);
            if self.value.get(key).is_none() {
                return;
            }
        }
        let allows = |shape: &Shape, key: &str| {
            let entered = self.value.get(key);
            entered.is_none_or(|entered| {
                shape
                    .property(key)
                    .iter()
                    .all(|schema| self.rules.fits(schema, entered))
            })
        };
        let still_fits = |index: &usize| deciding.iter().all(|key| allows(&shapes[*index], key));
        let fitting: Vec<_> = (0..choices.len()).filter(still_fits).collect();
        for index in &fitting {
            self.add(parent, choices[*index], &deciding, fitting.len() == 1);
        }
    }

    /// The first property for which every alternative lists values, and not all the same ones.
    fn tag(&self, shapes: &[Shape<'a>]) -> Option<Tag<'a>> {
        let mut candidates = self
            .declared()
            .into_iter()
            .chain(shapes.first()?.property_names());
        candidates.find_map(|key| {
            let each: Vec<_> = shapes
                .iter()
                .map(|shape| self.rules.shape_of(&shape.property(key)).options())
                .collect();
            let tells_apart =
                !each.iter().any(Vec::is_empty) && each.iter().any(|options| *options != each[0]);
            let requires = |shape: &Shape| {
                shape
                    .parts
                    .iter()
                    .any(|schema| required(schema).any(|name| name == key))
            };
            tells_apart.then(|| Tag {
                key,
                options: each.concat(),
                required: shapes.iter().all(requires),
            })
        })
    }

    fn add(&mut self, parent: &Branch<'a>, schema: &'a Value, triggers: &[&'a str], certain: bool) {
        for schema in self.rules.shape_of(&[schema]).parts {
            // A schema that refers to itself is added once.
            if !self
                .branches
                .iter()
                .any(|branch| std::ptr::eq(branch.schema, schema))
            {
                let triggers = [&parent.triggers, triggers].concat();
                self.branches.push(Branch {
                    schema,
                    triggers,
                    certain: certain && parent.certain,
                });
            }
        }
    }

    fn declared(&self) -> Vec<&'a str> {
        let schemas: Vec<_> = self.branches.iter().map(|branch| branch.schema).collect();
        resolve::property_names(&schemas)
    }

    /// `None` if the schema forbids it.
    fn member(&self, key: &str) -> Option<Member> {
        let mut certain = Vec::new();
        let mut possible = Vec::new();
        for branch in self
            .branches
            .iter()
            .filter(|branch| !branch.triggers.contains(&key))
        {
            if branch.certain {
                certain.push(branch.schema);
            } else {
                possible.extend(branch.schema["properties"].get(key));
            }
        }
        possible.dedup();
        let tag = self.tags.iter().find(|tag| tag.key == key);
        let is_declared = certain
            .iter()
            .any(|schema| schema["properties"].get(key).is_some());
        let mut schemas = Vec::new();
        if is_declared || (possible.is_empty() && tag.is_none()) {
            schemas.extend(resolve::of_property(&certain, key).into_iter().cloned());
        } else if tag.is_none() {
            schemas.push(json!({"anyOf": possible}));
        }
        schemas.extend(tag.map(|tag| json!({"enum": tag.options})));
        if schemas.contains(&false.into()) || certain.iter().any(|schema| forbids(schema, key)) {
            return None;
        }
        let requires =
            |branch: &Branch| branch.certain && required(branch.schema).any(|name| name == key);
        let required = self.branches.iter().any(requires) || tag.is_some_and(|tag| tag.required);
        Some(Member {
            key: key.into(),
            schemas,
            required,
        })
    }
}

/// The names that a schema requires. A dependency may be just the list of them.
fn required(schema: &Value) -> impl Iterator<Item = &str> {
    resolve::items(schema.get("required").unwrap_or(schema))
        .iter()
        .filter_map(Value::as_str)
}

fn forbids(schema: &Value, key: &str) -> bool {
    let present = json!({"required": [key]});
    schema["not"] == present || resolve::items(&schema["not"]["anyOf"]).contains(&present)
}
