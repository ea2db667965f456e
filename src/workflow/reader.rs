//! Takes typed values out of a parsed file, noting every problem instead of stopping at the first.

use serde_json::Value;

use super::template;
use super::yaml::Places;
use crate::model::{Problem, schema, text};

/// A place in the file, and what is there: null if nothing is.
#[derive(Clone)]
pub struct Field<'a> {
    pub at: String,
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn get(&self, key: &str) -> Self {
        Self {
            at: schema::pointer(&self.at, key),
            value: &self.value[key],
        }
    }

    pub fn given(&self) -> bool {
        !self.value.is_null()
    }

    /// Its items. One value alone counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value {
            Value::Null => Vec::new(),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(n, value)| Self {
                    at: format!("{}/{n}", self.at),
                    value,
                })
                .collect(),
            _ => vec![self.clone()],
        }
    }

    fn name(&self) -> &str {
        self.at
            .rsplit('/')
            .find(|part| part.parse::<usize>().is_err())
            .unwrap_or_default()
    }
}

pub struct Reader {
    pub places: Places,
    pub problems: Vec<Problem>,
    /// What is allowed, but is probably not what was meant.
    pub warnings: Vec<Problem>,
    /// Each name that a template reads, with the template's place.
    pub names: Vec<(String, Vec<String>)>,
    /// Step ids that a template cannot name after a dot.
    pub hyphenated: Vec<String>,
}

impl Reader {
    pub fn new(places: Places) -> Self {
        Self {
            places,
            problems: Vec::new(),
            warnings: Vec::new(),
            names: Vec::new(),
            hyphenated: Vec::new(),
        }
    }

    pub fn report(&mut self, problem: Problem) {
        self.problems.push(self.places.locate(problem));
    }

    pub fn fault(&mut self, field: &Field, message: impl Into<String>) {
        self.report(Problem::new(&field.at, message));
    }

    pub fn fault_key(&mut self, field: &Field, message: impl Into<String>) {
        self.problems
            .push(self.places.locate_key(Problem::new(&field.at, message)));
    }

    pub fn warn(&mut self, field: &Field, message: impl Into<String>) {
        self.warnings
            .push(self.places.locate_key(Problem::new(&field.at, message)));
    }

    /// The entries of a mapping.
    pub fn entries<'a>(&mut self, field: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
        if field.given() && !field.value.is_object() {
            self.fault(field, "expected a mapping of `key: value` here");
        }
        field
            .value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| (key.as_str(), field.get(key)))
            .collect()
    }

    /// Notes each key that is not in `known`.
    pub fn keys(&mut self, field: &Field, known: &[&str]) {
        for (key, entry) in self.entries(field) {
            if !known.contains(&key) {
                self.fault_key(
                    &entry,
                    format!("unknown key `{key}`; {}", text::suggest(key, known)),
                );
            }
        }
    }

    /// Notes each key with nothing after it, where taking that as absent would loosen a rule.
    pub fn no_blanks(&mut self, field: &Field) {
        for (key, _) in field
            .value
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_null())
        {
            self.fault_key(
                &field.get(key),
                format!("`{key}` has no value; give it one, or remove it"),
            );
        }
    }

    pub fn text(&mut self, field: &Field) -> Option<String> {
        if let Some(written) = self.places.respelled(&field.at) {
            return Some(written.into());
        }
        match field.value {
            Value::Null => None,
            Value::Array(_) | Value::Object(_) => {
                self.fault(
                    field,
                    format!(
                        "`{}` must be text; quote it if it starts with {{ or [",
                        field.name()
                    ),
                );
                None
            }
            scalar => Some(text::plain(scalar).into_owned()),
        }
    }

    pub fn texts(&mut self, field: &Field) -> Vec<String> {
        field
            .items()
            .iter()
            .filter_map(|item| self.text(item))
            .collect()
    }

    /// Text that `parse` accepts.
    pub fn parsed<T>(
        &mut self,
        field: &Field,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        parse(&self.text(field)?)
            .map_err(|why| self.fault(field, why))
            .ok()
    }

    pub fn flag(&mut self, field: &Field) -> bool {
        let flag = self.parsed(field, |word| match word.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("`{}` must be true or false", field.name())),
        });
        flag.unwrap_or(false)
    }

    pub fn schema(&mut self, field: &Field) -> Option<Value> {
        if let Some(problem) = field.given().then(|| schema::fault(field.value))? {
            let message = format!(
                "`{}` is not a valid JSON Schema: {}",
                field.name(),
                problem.message
            );
            self.report(Problem::new(
                format!("{}{}", field.at, problem.field),
                message,
            ));
        }
        Some(field.value.clone())
    }

    /// A schema in which each `default` may be a template.
    pub fn form(&mut self, field: &Field) -> Option<Value> {
        for at in template::default_places(field.value, "") {
            let value = field.value.pointer(&at).unwrap_or(&Value::Null);
            self.check_templates(&Field {
                at: format!("{}{at}", field.at),
                value,
            });
        }
        self.schema(field)
    }

    /// A value in which every string may be a template.
    pub fn templates(&mut self, field: &Field) -> Value {
        self.check_templates(field);
        field.value.clone()
    }

    pub fn template(&mut self, field: &Field) -> Option<String> {
        if field.value.is_string() {
            self.check_templates(field);
        }
        self.text(field)
    }

    fn check_templates(&mut self, field: &Field) {
        match field.value {
            Value::String(text) => {
                if let Some(why) = template::fault(text) {
                    self.fault(field, format!("this template is broken: {why}"));
                } else if let Some((group, id)) = template::subtraction(text, &self.hyphenated) {
                    self.fault(
                        field,
                        format!("`{group}.{id}` reads as a subtraction; write {group}['{id}']"),
                    );
                } else {
                    self.names.extend(
                        template::names(text)
                            .into_iter()
                            .map(|name| (field.at.clone(), name)),
                    );
                }
            }
            Value::Array(_) => field
                .items()
                .iter()
                .for_each(|item| self.check_templates(item)),
            Value::Object(map) => map
                .keys()
                .for_each(|key| self.check_templates(&field.get(key))),
            value => {
                if let Some(written) = self.places.respelled(&field.at) {
                    let message = format!(
                        "YAML reads `{written}` as {value}; quote it if it is meant as text"
                    );
                    self.warnings
                        .push(self.places.locate(Problem::new(&field.at, message)));
                }
            }
        }
    }
}
