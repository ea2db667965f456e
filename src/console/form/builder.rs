//! Makes fields from a JSON Schema. Whatever has no field of its own becomes a JSON editor.

use serde_json::{Value, json};

use super::checklist::Checklist;
use super::conditions::Property;
use super::field::{Field, Kind, Object};
use super::field_schema::{FieldSchema, Merged};
use super::infer::{self, Alternative};
use super::input::{InputType, TextInput};
use super::object::{self, MAX_ROUNDS};
use super::setup::{Initial, Placement};
use crate::model::schema::{Mark, resolve};

/// These limits stop a schema that refers to itself, or a value that is too large for a form.
const MAX_DEPTH: usize = 6;
const MAX_FIELDS: usize = 400;
const MAX_OPTIONS: usize = 20_000;

/// Counts what it has built, against the limits. Use a new one for each key press.
#[derive(Default)]
pub struct Builder {
    fields: usize,
    options: usize,
}

/// The field for a whole value. Until it is edited it must yield exactly `initial`, and if fields
/// cannot do that, the value is shown as JSON.
pub fn root_field(
    label: &str,
    schema: FieldSchema,
    required: bool,
    initial: Option<&Value>,
) -> Field {
    let placement = Placement {
        label: label.into(),
        required,
        ..Placement::default()
    };
    let start = match initial {
        Some(value) => Initial::given(Some(value.clone())),
        None => Initial::DEFAULTS,
    };
    let mut builder = Builder::default();
    let mut field = builder.field(schema, placement, start);
    builder.update_objects(&mut field);
    if initial.is_some() && field.valid_value().as_ref() != initial {
        return json_editor_for(&field, initial);
    }
    field
}

/// A JSON editor to take the place of `field`.
pub fn json_editor_for(field: &Field, value: Option<&Value>) -> Field {
    let mut editor = Field::new(&field.label, Kind::json_editor(value), field.schema.clone());
    editor.required = field.required;
    editor.secret = field.secret;
    editor
}

/// A new item for the end of a list.
pub fn new_list_item(list: &Field) -> Field {
    let placement = Placement {
        secret: list.secret,
        depth: 1,
        ..Placement::default()
    };
    // The list's last child is not an item, but the row that adds one.
    let index = list.children().count() - 1;
    Builder::default().list_item(&list.schema, &placement, index, Initial::DEFAULTS)
}

pub fn item_label(index: usize) -> String {
    format!("{}.", index + 1)
}

impl Builder {
    /// Any object in the new field has no fields of its own until [`Builder::update_objects`].
    fn field(&mut self, schema: FieldSchema, placement: Placement, mut initial: Initial) -> Field {
        let merged = schema.merged();
        let default = merged.get("default").cloned();
        if initial.use_defaults && initial.value.is_none() {
            initial.value.clone_from(&default);
        }
        // Null is shown as an empty field, which then stands for null.
        let starts_null = initial.value == Some(Value::Null);
        if starts_null {
            initial.value = None;
        }
        let secret = placement.secret || merged.is_marked(Mark::Secret);
        let child_placement = Placement {
            secret,
            depth: placement.depth + 1,
            ..Placement::default()
        };
        let kind = match schema.declared_sole_value() {
            Some(only) if placement.required => Kind::Fixed(only.clone()),
            _ => self
                .kind(&schema, &initial, &child_placement)
                .unwrap_or_else(|| Kind::json_editor(initial.value.as_ref())),
        };
        let label = match infer::title(&schema) {
            Some(title) if placement.depth > 0 => title,
            _ => &placement.label,
        };

        let mut field = Field::new(label, kind, schema.clone());
        field.description = merged.text("description").map(String::from);
        field.required = placement.required;
        field.default = default;
        field.secret = secret;
        field.when_empty = value_when_empty(&field, initial.value.as_ref(), starts_null);
        let may_be_left_out = !field.required || field.when_empty.is_some();
        if field.kind.is_group() && may_be_left_out {
            field.included = Some(initial.value.is_some());
        }
        if merged.is_marked(Mark::ReadOnly) {
            self.make_read_only(&mut field);
        }
        field
    }

    /// A required field with nothing in it stays open, since the form could otherwise never be
    /// sent.
    fn make_read_only(&mut self, field: &mut Field) {
        self.update_objects(field);
        let value = field.valid_value();
        if value.is_some() || !field.required {
            field.kind = Kind::ReadOnly(value);
            field.included = None;
        }
    }

    /// `None` if only a JSON editor will do. `children` is the placement for any fields inside.
    fn kind(
        &mut self,
        schema: &FieldSchema,
        initial: &Initial,
        children: &Placement,
    ) -> Option<Kind> {
        self.fields += 1;
        if children.depth > MAX_DEPTH || self.fields > MAX_FIELDS || self.options > MAX_OPTIONS {
            return None;
        }
        let merged = schema.merged();
        let value = initial.value.as_ref();
        let mut options = merged.options();
        options.retain(|option| !option.is_null());
        if !options.is_empty() {
            self.options += options.len();
            return Some(Kind::choice_of_values(&options, value, schema));
        }
        // An object with properties of its own shows those, and treats its alternatives as
        // conditions.
        if merged.property_names().is_empty()
            && let Some(alternatives) = merged.alternatives()
            && infer::needs_choosing(schema, &alternatives)
        {
            return Some(self.choice_of_alternatives(schema, &alternatives, initial, children));
        }
        let is_scalar = value.is_none_or(|value| !value.is_object() && !value.is_array());
        match infer::type_name(&merged) {
            Some("boolean") => {
                let options = [&Value::Bool(true), &Value::Bool(false)];
                Some(Kind::choice_of_values(&options, value, schema))
            }
            Some("integer" | "number") => {
                Some(Kind::Text(TextInput::new(InputType::Number, value)))
            }
            Some("string") => {
                let mut input = TextInput::new(InputType::Text, value);
                input.multiline |= infer::is_multiline(&merged);
                Some(Kind::Text(input))
            }
            Some("object") if suits_fields(&merged, value) => Some(Kind::Object(Object::new(
                schema,
                initial.clone(),
                children.clone(),
            ))),
            Some("array") => self.array(schema, initial, children),
            None if is_scalar => Some(Kind::Text(TextInput::new(InputType::Any, value))),
            _ => None,
        }
    }

    /// The first alternative that describes the initial value is chosen, and holds that value.
    fn choice_of_alternatives(
        &mut self,
        schema: &FieldSchema,
        alternatives: &[&Value],
        initial: &Initial,
        children: &Placement,
    ) -> Kind {
        self.options += alternatives.len();
        let shared = infer::shared_by_alternatives(&schema.merged());
        let mut options = Vec::new();
        let mut chosen = None;
        for (index, subschema) in alternatives.iter().copied().enumerate() {
            let alternative = Alternative::new(schema, subschema);
            let mut own_initial = Initial::DEFAULTS;
            if chosen.is_none()
                && let Some(value) = &initial.value
                && alternative.describes(value)
            {
                chosen = Some(index);
                own_initial = initial.clone();
            }
            let mut subschemas = vec![subschema.clone()];
            subschemas.extend(shared.clone());
            // The tag is what says which alternative was chosen, so it is always sent.
            if let Some(tag) = alternative.tags.first() {
                subschemas.push(json!({"required": [tag.key]}));
            }
            let own_schema = schema.with_subschemas(subschemas);
            let mut option = self.field(own_schema, children.required(), own_initial);
            option.label = alternative
                .label()
                .unwrap_or_else(|| format!("option {}", index + 1));
            options.push(option);
        }
        Kind::choice(options, chosen)
    }

    fn array(
        &mut self,
        schema: &FieldSchema,
        initial: &Initial,
        children: &Placement,
    ) -> Option<Kind> {
        let merged = schema.merged();
        let initial_items = initial.value.as_ref().map_or(&[][..], resolve::items);
        let tuple_length = merged.tuple_length();
        if tuple_length.max(initial_items.len()) > MAX_FIELDS {
            return None;
        }
        let mut items = Vec::new();
        if tuple_length > 0 {
            for index in 0..tuple_length {
                let mut placement = children.required();
                placement.label = format!("item {}", index + 1);
                items.push(self.field(schema.of_item(index), placement, initial.child(index)));
            }
            return Some(Kind::Tuple(items));
        }
        if !merged.get("items").is_some_and(Value::is_object) {
            return None;
        }
        let item_schema = schema.of_item(0);
        let options = item_schema.merged().options();
        if !options.is_empty() {
            self.options += options.len();
            return Some(Kind::Checklist(Checklist::new(&options, initial_items)));
        }
        for index in 0..initial_items.len() {
            items.push(self.list_item(schema, children, index, initial.child(index)));
        }
        items.push(Field::new("", Kind::AddItem, schema.unconstrained()));
        Some(Kind::List(items))
    }

    fn list_item(
        &mut self,
        list: &FieldSchema,
        placement: &Placement,
        index: usize,
        initial: Initial,
    ) -> Field {
        let mut field = self.field(list.of_item(index), placement.required(), initial);
        field.label = item_label(index);
        field
    }

    /// Gives each object that is shown, in `field` or under it, the fields that its schema calls
    /// for with what has been entered so far.
    pub fn update_objects(&mut self, field: &mut Field) {
        for child in field.children_mut() {
            self.update_objects(child);
        }
        if !field.is_excluded()
            && let Kind::Object(object) = &mut field.kind
        {
            self.update_object(object, &field.schema);
        }
    }

    /// A new field's default may bring in further fields, so this repeats until nothing changes.
    fn update_object(&mut self, object: &mut Object, schema: &FieldSchema) {
        let is_first_showing = object.fields.is_empty();
        for _ in 0..MAX_ROUNDS {
            let properties = object.applicable_properties(schema);
            for field in &mut object.fields {
                field.applies = properties.iter().any(|property| property.key == field.key);
            }
            let mut changed = false;
            for property in properties {
                if !object.has_current_field(&property) {
                    self.build_property(object, property, schema, is_first_showing);
                    changed = true;
                }
            }
            if !changed {
                return;
            }
        }
    }

    /// Adds a field for the property, or replaces one that was made for other rules.
    fn build_property(
        &mut self,
        object: &mut Object,
        property: Property,
        object_schema: &FieldSchema,
        is_first_showing: bool,
    ) {
        let old = object
            .fields
            .iter_mut()
            .find(|field| field.key == property.key);
        let schema = object_schema.with_subschemas(property.subschemas);
        let placement = Placement {
            label: property.key.clone(),
            required: property.required,
            ..object.child_placement.clone()
        };
        let mut initial = object.initial.child(&property.key);
        // A field that the user's own edit brings in is new, even in a value that was given.
        if !is_first_showing && old.is_none() {
            initial.use_defaults = true;
        }
        let mut field = self.field(schema.clone(), placement.clone(), initial);
        field.key = property.key;
        let Some(old) = old else {
            self.update_objects(&mut field);
            object.fields.push(field);
            return;
        };
        if !is_first_showing && old.edited {
            let rebuild = |value| self.field(schema, placement, Initial::given(value)).kind;
            object::carry_over_entry(old, &mut field, rebuild);
        }
        self.update_objects(&mut field);
        *old = field;
    }
}

/// An object that names no properties and allows any is better typed as JSON.
fn suits_fields(merged: &Merged, initial: Option<&Value>) -> bool {
    let declared = merged.property_names().len();
    let is_closed = merged.get("additionalProperties") == Some(&Value::Bool(false));
    let given = initial
        .and_then(Value::as_object)
        .map_or(0, |object| object.len());
    (declared > 0 || is_closed) && declared.max(given) <= MAX_FIELDS
}

/// What the field should send while it is empty. `None` leaves it out.
fn value_when_empty(field: &Field, initial: Option<&Value>, starts_null: bool) -> Option<Value> {
    let empty = field.kind.empty_value();
    // A field that opens empty must send what it opened with.
    if initial.is_some() && initial == empty.as_ref() {
        return empty;
    }
    if starts_null && field.text_input().is_some_and(TextInput::takes_json) {
        return Some(Value::Null);
    }
    let must_send_something = field.required || initial.is_some() || starts_null;
    if must_send_something && field.schema.is_nullable() {
        return Some(Value::Null);
    }
    let empty = empty?;
    // If a cleared field were left out, its default would come back.
    let default_would_return = initial.is_some() && field.default.is_some();
    let is_required_list = field.required && empty.is_array();
    (default_would_return || is_required_list).then_some(empty)
}
