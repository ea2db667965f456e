//! From a JSON Schema to fields. Whatever has no field of its own becomes a JSON editor.

use serde_json::{Value, json};

use super::choice::{Choice, Ticks};
use super::field::{Field, Kind};
use super::input::{Input, Typed};
use super::object::Object;
use super::rules::{Rules, Shape};
use crate::model::schema::{Mark, resolve};
use crate::model::text;

/// These bound a schema that refers to itself, or a value too large for a form.
const DEEPEST: usize = 6;
const MOST_FIELDS: usize = 400;
const MOST_OPTIONS: usize = 20_000;

/// Counts what one key has caused to be built.
#[derive(Default)]
pub struct Builder {
    fields: usize,
    options: usize,
}

/// What a field's place in the form decides about it.
#[derive(Clone, Default)]
pub struct Slot {
    pub label: String,
    pub required: bool,
    pub secret: bool,
    pub depth: usize,
}

/// What a field holds at first.
#[derive(Clone)]
pub struct Start {
    pub value: Option<Value>,
    /// Defaults fill a new value, but never change one that was given.
    pub use_defaults: bool,
}

impl Start {
    const DEFAULTS: Self = Self {
        value: None,
        use_defaults: true,
    };

    pub fn given(value: Option<Value>) -> Self {
        Self {
            value,
            use_defaults: false,
        }
    }

    /// The start of a property or an item.
    pub fn at(&self, index: impl serde_json::value::Index) -> Self {
        let value = self.value.as_ref().and_then(|value| value.get(index));
        Self {
            value: value.cloned(),
            use_defaults: self.use_defaults,
        }
    }
}

/// The form must yield exactly `initial` until it is edited; if it cannot, the value is shown as JSON.
pub fn whole(label: &str, rules: Rules, required: bool, initial: Option<&Value>) -> Field {
    let mut builder = Builder::default();
    let start = Start {
        value: initial.cloned(),
        use_defaults: initial.is_none(),
    };
    let mut field = builder.field(
        rules,
        Slot {
            label: label.into(),
            required,
            ..Slot::default()
        },
        start,
    );
    field.settle(&mut builder);
    if initial.is_none() || field.value().ok().flatten().as_ref() == initial {
        field
    } else {
        as_json(&field, initial)
    }
}

/// A JSON editor to take the place of `field`.
pub fn as_json(field: &Field, value: Option<&Value>) -> Field {
    let editor = Field::new(
        &field.label,
        Kind::Text(Input::new(Typed::Json, value)),
        field.rules.clone(),
    );
    Field {
        required: field.required,
        secret: field.secret,
        ..editor
    }
}

/// A new item for the end of a list.
pub fn item(list: &Field) -> Field {
    let inner = Slot {
        secret: list.secret,
        depth: 1,
        ..Slot::default()
    };
    Builder::default().item(
        &list.rules,
        &inner,
        list.children().count() - 1,
        Start::DEFAULTS,
    )
}

pub fn item_label(index: usize) -> String {
    format!("{}.", index + 1)
}

impl Builder {
    pub fn field(&mut self, rules: Rules, slot: Slot, mut start: Start) -> Field {
        let shape = rules.shape();
        let default = shape.get("default").cloned();
        if start.use_defaults && start.value.is_none() {
            start.value.clone_from(&default);
        }
        let starts_null = start.value.take_if(|value| value.is_null()).is_some();
        let secret = slot.secret || shape.is(Mark::Secret);
        let inner = Slot {
            secret,
            depth: slot.depth + 1,
            ..Slot::default()
        };
        // Only the schema that declares a field can fix it. A condition must not answer for the person.
        let declared = rules.shape_of(&Vec::from_iter(rules.schemas.first()));
        let kind = match declared.sole_value().filter(|_| slot.required) {
            Some(only) => Some(Kind::Fixed(only.clone())),
            None => self.kind(&rules, &start, &inner),
        };
        let kind =
            kind.unwrap_or_else(|| Kind::Text(Input::new(Typed::Json, start.value.as_ref())));

        let has_start = start.value.is_some();
        let empty = kind.empty_value();
        let takes_json = matches!(&kind, Kind::Text(input) if input.takes_json());
        // Clearing a field that had a value must say so, or its default would come back.
        let blank = if has_start && start.value == empty {
            empty
        } else if (starts_null && takes_json)
            || (rules.nullable() && (slot.required || has_start || starts_null))
        {
            Some(Value::Null)
        } else {
            empty.filter(|empty| {
                (has_start && default.is_some()) || (slot.required && empty.is_array())
            })
        };
        let is_group = matches!(kind, Kind::Object(_) | Kind::Tuple(_));
        let may_leave_out = !slot.required || blank.is_some();

        let mut field = Field {
            description: shape.text("description").map(String::from),
            required: slot.required,
            included: (is_group && may_leave_out).then_some(has_start),
            blank,
            default,
            secret,
            ..Field::new(
                title(&rules)
                    .filter(|_| slot.depth > 0)
                    .unwrap_or(&slot.label),
                kind,
                rules.clone(),
            )
        };
        if shape.is(Mark::ReadOnly) {
            self.lock(&mut field);
        }
        field
    }

    /// A required field with nothing in it stays open, since the form could otherwise never be sent.
    fn lock(&mut self, field: &mut Field) {
        field.settle(self);
        let value = field.value().ok().flatten();
        if value.is_some() || !field.required {
            field.kind = Kind::ReadOnly(value);
            field.included = None;
        }
    }

    fn kind(&mut self, rules: &Rules, start: &Start, inner: &Slot) -> Option<Kind> {
        self.fields += 1;
        if inner.depth > DEEPEST || self.fields > MOST_FIELDS || self.options > MOST_OPTIONS {
            return None;
        }
        let shape = rules.shape();
        let initial = start.value.as_ref();
        let mut options = shape.options();
        options.retain(|option| !option.is_null());
        if !options.is_empty() {
            self.options += options.len();
            return Some(Kind::Choice(Choice::of_values(&options, initial, rules)));
        }
        let properties = shape.property_names().len();
        if let Some(alternatives) = shape
            .alternatives()
            .filter(|all| properties == 0 && worth_choosing(rules, all))
        {
            return Some(self.alternatives(rules, &alternatives, start, inner));
        }
        match shape.type_name().or_else(|| implied_type(&shape)) {
            Some("boolean") => Some(Kind::Choice(Choice::of_values(
                &[&true.into(), &false.into()],
                initial,
                rules,
            ))),
            Some("integer" | "number") => Some(Kind::Text(Input::new(Typed::Number, initial))),
            Some("string") => {
                let mut input = Input::new(Typed::Text, initial);
                input.multiline |= matches!(
                    shape.text("format"),
                    Some("multiline" | "textarea" | "markdown")
                );
                input.multiline |= shape.get("maxLength").and_then(Value::as_u64) > Some(500);
                Some(Kind::Text(input))
            }
            Some("object") => {
                let closed = shape
                    .get("additionalProperties")
                    .is_some_and(|others| others == false);
                let given = initial
                    .and_then(Value::as_object)
                    .map_or(0, |object| object.len());
                let suits_fields =
                    (properties > 0 || closed) && properties.max(given) <= MOST_FIELDS;
                suits_fields.then(|| Kind::Object(Object::new(rules, start.clone(), inner.clone())))
            }
            Some("array") => self.array(rules, start, inner),
            None if initial.is_none_or(|value| !value.is_object() && !value.is_array()) => {
                Some(Kind::Text(Input::new(Typed::Any, initial)))
            }
            _ => None,
        }
    }

    fn alternatives(
        &mut self,
        rules: &Rules,
        schemas: &[&Value],
        start: &Start,
        inner: &Slot,
    ) -> Kind {
        self.options += schemas.len();
        let shared = shared_rules(&rules.shape());
        let mut options = Vec::new();
        let mut chosen = None;
        for (index, schema) in schemas.iter().enumerate() {
            let shape = rules.shape_of(&[schema]);
            let sole_value_of =
                |key| Some((key, rules.shape_of(&shape.property(key)).sole_value()?));
            let tags: Vec<_> = shape
                .property_names()
                .into_iter()
                .filter_map(sole_value_of)
                .collect();
            let fits = |value: &Value| match shape.sole_value() {
                Some(only) => value == only,
                None if tags.is_empty() => rules.fits(schema, value),
                None => tags.iter().all(|(key, tag)| value[key] == **tag),
            };
            let mut own_start = Start::DEFAULTS;
            if chosen.is_none() && start.value.as_ref().is_some_and(fits) {
                chosen = Some(index);
                own_start = start.clone();
            }
            let mut own = vec![(*schema).clone()];
            own.extend(shared.iter().cloned());
            // The tag is what says which alternative was chosen, so it is always sent.
            own.extend(tags.first().map(|(key, _)| json!({"required": [key]})));
            let mut option = self.field(
                rules.inner(own),
                Slot {
                    required: true,
                    ..inner.clone()
                },
                own_start,
            );
            let tag = tags.first().map(|(_, tag)| *tag);
            let names = [
                schema.get("title"),
                tag,
                shape.get("title"),
                shape.sole_value(),
                shape.get("type"),
            ];
            let name = names
                .into_iter()
                .flatten()
                .next()
                .map(|name| text::plain(name).into_owned());
            option.label = name.unwrap_or_else(|| format!("option {}", index + 1));
            options.push(option);
        }
        Kind::Choice(Choice::new(options, chosen))
    }

    fn array(&mut self, rules: &Rules, start: &Start, inner: &Slot) -> Option<Kind> {
        let shape = rules.shape();
        let given = start.value.as_ref().map_or(&[][..], resolve::items);
        let fixed_length = shape
            .parts
            .iter()
            .map(|schema| resolve::prefix_items(schema).len())
            .max()
            .unwrap_or(0);
        if fixed_length.max(given.len()) > MOST_FIELDS {
            return None;
        }
        if fixed_length > 0 {
            let field = |index| {
                let slot = Slot {
                    label: format!("item {}", index + 1),
                    required: true,
                    ..inner.clone()
                };
                self.field(item_rules(rules, index), slot, start.at(index))
            };
            return Some(Kind::Tuple((0..fixed_length).map(field).collect()));
        }
        shape.get("items").filter(|items| items.is_object())?;
        let each = item_rules(rules, 0);
        let options = each.shape().options();
        if !options.is_empty() {
            self.options += options.len();
            return Some(Kind::Ticks(Ticks::new(&options, given)));
        }
        let mut items: Vec<_> = (0..given.len())
            .map(|index| self.item(rules, inner, index, start.at(index)))
            .collect();
        items.push(Field::new("", Kind::Add, rules.inner(Vec::new())));
        Some(Kind::List(items))
    }

    fn item(&mut self, list: &Rules, inner: &Slot, index: usize, start: Start) -> Field {
        let field = self.field(
            item_rules(list, index),
            Slot {
                required: true,
                ..inner.clone()
            },
            start,
        );
        Field {
            label: item_label(index),
            ..field
        }
    }
}

fn item_rules(list: &Rules, index: usize) -> Rules {
    list.inner(
        resolve::of_item(&list.shape().parts, index)
            .into_iter()
            .cloned()
            .collect(),
    )
}

/// The title of a shared definition names the type and not this field, unless it is an object's.
fn title(rules: &Rules) -> Option<&str> {
    let own = rules
        .schemas
        .iter()
        .find_map(|schema| schema["title"].as_str());
    let shape = rules.shape();
    own.or(shape
        .text("title")
        .filter(|_| shape.get("properties").is_some()))
}

fn implied_type(shape: &Shape) -> Option<&'static str> {
    let implied = [
        ("properties", "object"),
        ("items", "array"),
        ("prefixItems", "array"),
    ];
    let found = implied
        .into_iter()
        .find(|(keyword, _)| shape.get(keyword).is_some());
    found.map(|(_, name)| name)
}

/// Alternatives that only limit a text or a number, such as two formats, need no choosing between.
fn worth_choosing(rules: &Rules, alternatives: &[&Value]) -> bool {
    let is_typed_in = matches!(
        rules.shape().type_name(),
        Some("string" | "integer" | "number")
    );
    !is_typed_in
        || alternatives
            .iter()
            .any(|schema| !rules.shape_of(&[schema]).options().is_empty())
}

/// What stands beside a `oneOf` or `anyOf` and decides the field of each alternative.
fn shared_rules(shape: &Shape) -> Option<Value> {
    let keywords = ["type", "items", "required"];
    let shared: Vec<_> = keywords
        .into_iter()
        .filter_map(|keyword| Some((keyword, shape.get(keyword)?.clone())))
        .collect();
    (!shared.is_empty()).then(|| shared.into_iter().collect())
}
