//! An object's fields, kept in step with the conditions of its schema.

use std::mem::{discriminant, swap};

use serde_json::{Map, Value};

use super::build::{Builder, Slot, Start};
use super::conditions::{self, Member};
use super::field::{Field, Kind};
use super::rules::Rules;
use crate::model::schema::resolve;

/// Conditions that depend on each other may never come to rest.
const MOST_ROUNDS: usize = 12;

/// Its fields are made when it is first shown, so a schema that refers to itself costs only what is opened.
#[derive(Clone)]
pub struct Object {
    /// A field that stops applying stays here, hidden, so that what was typed returns with it.
    pub fields: Vec<Field>,
    start: Start,
    /// The properties that it started with and that its schema does not name.
    extras: Vec<String>,
    /// What each field inherits.
    inner: Slot,
}

impl Object {
    pub fn new(rules: &Rules, start: Start, inner: Slot) -> Self {
        let mut extras = Vec::new();
        if let Some(value) = &start.value {
            let named = conditions::members(rules, value, &[]);
            let keys = resolve::members(value).map(|(key, _)| key.clone());
            extras.extend(keys.filter(|key| named.iter().all(|member| member.key != *key)));
        }
        Self {
            fields: Vec::new(),
            start,
            extras,
            inner,
        }
    }

    /// Shows the fields that apply now, and hides the rest. A new field's default may bring in further ones.
    fn settle(&mut self, rules: &Rules, builder: &mut Builder) {
        let opening = self.fields.is_empty();
        for _ in 0..MOST_ROUNDS {
            let members = self.members(rules);
            for field in &mut self.fields {
                field.applies = members.iter().any(|member| member.key == field.key);
            }
            let mut changed = false;
            for member in members {
                changed |= self.show(member, rules, opening, builder);
            }
            if !changed {
                return;
            }
        }
    }

    /// Works outward from the unconditional fields, so that a hidden field never keeps another in view.
    fn members(&self, rules: &Rules) -> Vec<Member> {
        let entered = |member: &Member| {
            let value = match self.fields.iter().find(|field| field.key == member.key) {
                Some(field) => field.value().ok()?,
                None => self.start.at(&member.key).value,
            };
            Some((member.key.clone(), value?))
        };
        let mut known = Value::from(Map::new());
        let mut members = Vec::new();
        for _ in 0..MOST_ROUNDS {
            members = conditions::members(rules, &known, &self.extras);
            let shown = members.iter().filter_map(entered).collect();
            if known == shown {
                break;
            }
            known = shown;
        }
        members
    }

    /// Makes the member's field, or makes it again if its rules have changed. True if it did either.
    fn show(
        &mut self,
        member: Member,
        rules: &Rules,
        opening: bool,
        builder: &mut Builder,
    ) -> bool {
        let old = self.fields.iter_mut().find(|field| field.key == member.key);
        if old.as_ref().is_some_and(|old| {
            old.rules.schemas == member.schemas && old.required == member.required
        }) {
            return false;
        }
        let rules = rules.inner(member.schemas);
        let slot = Slot {
            label: member.key.clone(),
            required: member.required,
            ..self.inner.clone()
        };
        let mut start = self.start.at(&member.key);
        // The given value has no say in a field that the person's own edit brings in.
        start.use_defaults |= !opening && old.is_none();
        let mut field = builder.field(rules.clone(), slot.clone(), start);
        field.key = member.key;
        let Some(old) = old else {
            field.settle(builder);
            self.fields.push(field);
            return true;
        };
        if !opening && old.edited {
            keep_entry(old, &mut field, |value| {
                builder.field(rules, slot, Start::given(value)).kind
            });
        }
        field.settle(builder);
        *old = field;
        true
    }
}

/// Carries what the person entered over to the field that takes its place.
fn keep_entry(old: &mut Field, new: &mut Field, holding: impl FnOnce(Option<Value>) -> Kind) {
    new.edited = true;
    new.secret |= old.secret;
    if new.included.is_some() {
        new.included = Some(old.included != Some(false));
    }
    let same_schemas = old.rules.schemas == new.rules.schemas;
    match (&mut old.kind, &mut new.kind) {
        (_, Kind::ReadOnly(_)) => {}
        (old, new) if same_schemas && discriminant(old) == discriminant(new) => swap(old, new),
        (Kind::Text(old), Kind::Text(new)) if old.typed == new.typed => swap(old, new),
        (Kind::Choice(old), Kind::Choice(new)) if old.search.labels == new.search.labels => {
            swap(old, new)
        }
        (Kind::Object(old), Kind::Object(new)) => swap(old, new),
        _ => new.kind = holding(old.value().ok().flatten()),
    }
}

impl Field {
    /// Brings every object that is shown in this field up to date.
    pub fn settle(&mut self, builder: &mut Builder) {
        for child in self.children_mut() {
            child.settle(builder);
        }
        if let Kind::Object(object) = &mut self.kind
            && self.included != Some(false)
        {
            object.settle(&self.rules, builder);
        }
    }
}
