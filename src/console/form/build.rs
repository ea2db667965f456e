//! From a JSON Schema to fields. Whatever has no field of its own becomes a JSON editor.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::Editor;
use super::field::{Field, Kind, Typed};
use crate::model::text;

/// These bound a schema that refers to itself, or a value too large for a form.
const DEEPEST: usize = 6;
const MOST_FIELDS: usize = 400;

struct Builder<'a> {
    root: &'a Value,
    /// Defaults fill a new value, but never change one that was given.
    use_defaults: bool,
    fields: usize,
}

/// The form must yield exactly `initial` until it is edited; if it cannot, the value is shown as JSON.
pub fn whole(label: &str, schema: &Value, required: bool, initial: Option<&Value>) -> Field {
    let mut builder = Builder { root: schema, use_defaults: initial.is_none(), fields: 0 };
    let field = builder.field(label, schema, required, initial, 0);
    if initial.is_none() || field.value().ok().flatten().as_ref() == initial {
        field
    } else {
        as_json(label, required, initial)
    }
}

pub fn as_json(label: &str, required: bool, value: Option<&Value>) -> Field {
    Field { required, ..Field::new(label, json_editor(value)) }
}

pub fn item(number: usize, schemas: &(Value, Value)) -> Field {
    Builder { root: &schemas.1, use_defaults: true, fields: 0 }.field(&format!("{number}."), &schemas.0, true, None, 1)
}

fn json_editor(value: Option<&Value>) -> Kind {
    Kind::Text {
        editor: Editor::new(value.map(|value| format!("{value:#}")).unwrap_or_default()),
        typed: Typed::Json,
        multiline: true,
    }
}

impl Builder<'_> {
    fn field(&mut self, label: &str, schema: &Value, required: bool, given: Option<&Value>, depth: usize) -> Field {
        let (schema, nullable) = self.resolve(schema);
        let initial = given.or(schema.get("default").filter(|_| self.use_defaults));
        self.fields += 1;
        let shown = initial.filter(|value| !value.is_null());
        let kind = (depth < DEEPEST && self.fields < MOST_FIELDS).then(|| self.kind(&schema, shown, depth)).flatten();
        let is_empty = |value: &&Value| {
            **value == "" || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
        };
        // Clearing a nullable field that had a value must say null, or its default would come back.
        let blank =
            given.filter(is_empty).cloned().or((nullable && (required || initial.is_some())).then_some(Value::Null));
        let label = schema["title"].as_str().filter(|_| depth > 0 && !label.ends_with('.')).unwrap_or(label);
        let description = schema["description"].as_str().map(str::to_owned);
        Field { required, blank, description, ..Field::new(label, kind.unwrap_or_else(|| json_editor(shown))) }
    }

    /// Follows `$ref` and single-entry wrappers, and takes null out of the alternatives.
    fn resolve(&self, schema: &Value) -> (Value, bool) {
        let (mut own, mut nullable) = (schema.as_object().cloned().unwrap_or_default(), false);
        for _ in 0..DEEPEST {
            let mut inner = own.get("$ref").and_then(|to| self.root.pointer(to.as_str()?.strip_prefix('#')?)).cloned();
            own.retain(|keyword, _| keyword != "$ref" || inner.is_none());
            for keyword in ["allOf", "anyOf", "oneOf", "type", "enum"] {
                let Some(Value::Array(items)) = own.get_mut(keyword) else { continue };
                let count = items.len();
                items.retain(|item| {
                    !(item["type"] == "null" || (keyword == "type" && item == "null") || item.is_null())
                });
                nullable |= items.len() < count;
                match (keyword, items.clone().as_slice()) {
                    ("type", [only]) => own[keyword] = only.clone(),
                    ("allOf" | "anyOf" | "oneOf", [only]) if inner.is_none() => {
                        (inner, _) = (Some(only.clone()), own.shift_remove(keyword))
                    }
                    _ => {}
                }
            }
            let Some(Value::Object(inner)) = inner else { break };
            // The title of a shared definition names the type, not this field.
            let is_title = |keyword: &str| keyword == "title" && !inner.contains_key("properties");
            for (keyword, value) in inner.iter().filter(|(keyword, _)| !is_title(keyword)) {
                own.entry(keyword).or_insert_with(|| value.clone());
            }
        }
        (own.into(), nullable)
    }

    fn kind(&mut self, schema: &Value, initial: Option<&Value>, depth: usize) -> Option<Kind> {
        let typed = |typed, multiline| {
            let text = initial
                .map(|value| if typed == Typed::Text { text::plain(value).into_owned() } else { value.to_string() });
            Kind::Text { editor: Editor::new(text.unwrap_or_default()), typed, multiline }
        };
        if let Some(value) = schema.get("const") {
            return Some(Kind::Fixed(value.clone()));
        }
        if let Some(values) = schema["enum"].as_array() {
            return Some(choice(values.iter().map(|value| (text::plain(value).into_owned(), value.clone())), initial));
        }
        if let Some(alternatives) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            return self.alternatives(alternatives, initial, depth).filter(|_| schema.get("properties").is_none());
        }
        match schema["type"].as_str().or(schema.get("properties").map(|_| "object")) {
            _ if schema.get("allOf").is_some() => None,
            Some("boolean") => Some(choice([("yes".into(), true.into()), ("no".into(), false.into())], initial)),
            Some("integer" | "number") => Some(typed(Typed::Number, false)),
            Some("string") => {
                let long = matches!(schema["format"].as_str(), Some("multiline" | "textarea" | "markdown"))
                    || schema["maxLength"].as_u64() > Some(500);
                Some(typed(
                    Typed::Text,
                    long || initial.and_then(Value::as_str).is_some_and(|text| text.contains('\n')),
                ))
            }
            Some("object") => self.object(schema, initial, depth),
            Some("array") => self.array(schema, initial, depth),
            None if initial.is_none_or(|value| !value.is_object() && !value.is_array()) => {
                Some(typed(Typed::Any, false))
            }
            _ => None,
        }
    }

    fn alternatives(&mut self, schemas: &[Value], initial: Option<&Value>, depth: usize) -> Option<Kind> {
        let (mut options, mut chosen) = (Vec::new(), None);
        for (n, schema) in schemas.iter().enumerate() {
            let (resolved, _) = self.resolve(schema);
            let properties = resolved["properties"].as_object().into_iter().flatten();
            let tag = properties.filter_map(|(key, property)| Some((key, sole_value(property)?))).next();
            let fits = chosen.is_none()
                && initial.is_some_and(|value| {
                    tag.map_or_else(|| jsonschema::is_valid(&resolved, value), |(key, tag)| value[key] == *tag)
                });
            let name = [
                schema.get("title"),
                tag.map(|(_, tag)| tag),
                resolved.get("title"),
                sole_value(&resolved),
                resolved.get("type"),
            ];
            let name = name
                .into_iter()
                .flatten()
                .next()
                .map_or_else(|| format!("option {}", n + 1), |name| text::plain(name).into_owned());
            let option = self.field(&name, schema, true, initial.filter(|_| fits), depth + 1);
            options.push(Field { label: name, ..option });
            chosen = chosen.or(fits.then_some(n));
        }
        (!options.is_empty()).then_some(Kind::Choice { options, chosen })
    }

    fn object(&mut self, schema: &Value, initial: Option<&Value>, depth: usize) -> Option<Kind> {
        let closed = Map::new();
        let properties = schema["properties"]
            .as_object()
            .filter(|all| !all.is_empty())
            .or((schema["additionalProperties"] == false).then_some(&closed))?;
        let required =
            |key: &str| schema["required"].as_array().is_some_and(|keys| keys.iter().any(|other| other == key));
        let undeclared = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let undeclared =
            undeclared.chain(initial.and_then(Value::as_object).into_iter().flatten().map(|(key, _)| key.as_str()));
        let mut all = properties.clone();
        for key in undeclared {
            all.entry(key).or_insert(true.into());
        }
        let fields = all.iter().map(|(key, property)| {
            let mut field =
                self.field(key, property, required(key), initial.and_then(|value| value.get(key)), depth + 1);
            if let Some(only) = sole_value(property).filter(|_| required(key)) {
                field.kind = Kind::Fixed(only.clone());
            }
            Field { key: key.clone(), ..field }
        });
        Some(Kind::Object(fields.collect()))
    }

    fn array(&mut self, schema: &Value, initial: Option<&Value>, depth: usize) -> Option<Kind> {
        let given = initial.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        if let Some(schemas) = schema["prefixItems"].as_array() {
            let fields = schemas
                .iter()
                .enumerate()
                .map(|(n, item)| self.field(&format!("item {}", n + 1), item, true, given.get(n), depth + 1));
            return Some(Kind::Tuple(fields.collect()));
        }
        let items = schema.get("items").filter(|items| items.is_object() && given.len() < MOST_FIELDS)?;
        if let Some(values) = self.resolve(items).0["enum"].as_array().filter(|values| !values.is_empty()) {
            return Some(Kind::Many {
                options: values.iter().map(|value| (value.clone(), given.contains(value))).collect(),
                cursor: 0,
            });
        }
        let fields = given
            .iter()
            .enumerate()
            .map(|(n, value)| self.field(&format!("{}.", n + 1), items, true, Some(value), depth + 1));
        let mut fields: Vec<_> = fields.collect();
        fields.push(Field::new("", Kind::Add(Arc::new((items.clone(), self.root.clone())))));
        Some(Kind::List(fields))
    }
}

fn choice(values: impl IntoIterator<Item = (String, Value)>, initial: Option<&Value>) -> Kind {
    let values: Vec<_> = values.into_iter().collect();
    let chosen = values.iter().position(|(_, value)| Some(value) == initial);
    Kind::Choice {
        options: values.into_iter().map(|(label, value)| Field::new(&label, Kind::Fixed(value))).collect(),
        chosen,
    }
}

fn sole_value(schema: &Value) -> Option<&Value> {
    schema.get("const").or_else(|| schema["enum"].as_array().filter(|values| values.len() == 1)?.first())
}
