//! `[sources.NAME.waits.TYPE]`: how the waits of a workflow that knows nothing of holdpoint become gates.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use toml_edit::{Item, Table};

use crate::config::{self, SourceSpec};
use crate::model::{Code, Decision, HandlerKind, Refusal, Result, schema, text};
use crate::workflow::template::{self, Scope};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    /// A query whose result is the gate's inputs. Null means that the run is not waiting.
    pub pending: Option<String>,
    pub title: Option<String>,
    pub answer: Option<Value>,
    pub approve: Message,
    pub reject: Option<Message>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    signal: Option<String>,
    update: Option<String>,
    #[serde(default)]
    pub args: Vec<Value>,
}

/// Each workflow type's mapping.
pub fn read_all(spec: &SourceSpec) -> Result<BTreeMap<String, Mapping>> {
    let text = spec.options.get("waits").map_or("{}", String::as_str);
    let tables: BTreeMap<String, Value> = serde_json::from_str(text).map_err(|_| {
        spec.invalid("`waits` must be a table in config.toml for each workflow type")
    })?;
    let read = |(name, table): (String, Value)| match Mapping::read(table) {
        Ok(mapping) => Ok((name, mapping)),
        Err(why) => Err(invalid(&spec.name, &name, &why)),
    };
    tables.into_iter().map(read).collect()
}

pub fn invalid(source: &str, workflow: &str, why: &str) -> Refusal {
    let hint = format!("Correct [sources.{source}.waits.{workflow}] in config.toml.");
    Refusal::new(
        Code::InvalidConfig,
        format!("source {source}: waits.{workflow}: {why}"),
        hint,
    )
}

/// Adds a mapping to `config.toml`.
pub fn save(spec: &SourceSpec, workflow: &str, table: &Value) -> Result<Mapping> {
    let refused = |why: String| Refusal::new(Code::InvalidConfig, why, "Nothing was saved.");
    let mapping = Mapping::read(table.clone()).map_err(refused)?;
    let saved = config::Config::load()?.sources.remove(&spec.name);
    if !saved.is_some_and(|saved| {
        SourceSpec::new(&spec.name, saved).is_ok_and(|saved| saved.url == spec.url)
    }) {
        let why = format!(
            "{} is not in config.toml; save it first with `holdpoint sources add`",
            spec.name
        );
        return Err(refused(why));
    }
    let Some(toml_edit::Value::InlineTable(inline)) = as_toml(table) else {
        return Err(refused(r#"TOML has no null or number of that size; write it as a template, such as "{{ none }}""#.into()));
    };
    config::edit(|document| {
        let mut waits = Table::new();
        waits.set_implicit(true);
        let source = &mut document["sources"][&spec.name];
        let waits = source["waits"].or_insert(Item::Table(waits));
        waits[workflow] = Item::Table(inline.into_table());
        Ok(())
    })?;
    Ok(mapping)
}

fn as_toml(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        Value::Array(items) => items.iter().map(as_toml).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| Some((key, as_toml(field)?)))
            .collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().parse().ok(),
    }
}

impl Mapping {
    fn read(table: Value) -> Result<Self, String> {
        let mapping: Self = serde_json::from_value(table).map_err(|error| error.to_string())?;
        if let Some(problem) = mapping.answer.as_ref().and_then(schema::schema_error) {
            return Err(format!("answer: {}", schema::describe(&problem)));
        }
        check_templates(&mapping.title.clone().into(), &["pending", "params"])?;
        for message in mapping.messages() {
            if message.signal.is_some() == message.update.is_some() {
                return Err("`approve` and `reject` each take either `signal` or `update`".into());
            }
            check_templates(
                &message.args.clone().into(),
                &["pending", "params", "by", "comment", "value"],
            )?;
        }
        Ok(mapping)
    }

    /// Which way a message in a run's history decided, if it fits just one of the two.
    pub fn decision_in(&self, name: &str, args: &[Value]) -> Option<Decision> {
        let fits = |message: &Message| {
            message.handler().1 == name
                && is_filled_from(&message.args.clone().into(), &args.into())
        };
        match (fits(&self.approve), self.reject.as_ref().is_some_and(fits)) {
            (true, false) => Some(Decision::Approve),
            (false, true) => Some(Decision::Reject),
            _ => None,
        }
    }

    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        std::iter::once(&self.approve).chain(&self.reject)
    }
}

impl Message {
    pub fn handler(&self) -> (HandlerKind, &str) {
        match &self.update {
            Some(update) => (HandlerKind::Update, update),
            None => (
                HandlerKind::Signal,
                self.signal.as_deref().unwrap_or_default(),
            ),
        }
    }

    /// A gap is refused, since a signal that lacks something can leave the run stuck for good.
    pub fn filled(&self, variables: Value) -> Result<Vec<Value>> {
        let mut absent = Vec::new();
        let filled =
            Scope::new(variables, false).expand_inputs(&self.args.clone().into(), &mut absent);
        let why = match filled {
            Ok(Some(Value::Array(args))) if absent.is_empty() => return Ok(args),
            Ok(_) => format!("there is no value for args{}", text::list(&absent, "and")),
            Err(why) => why,
        };
        let hint = "Nothing was sent. Give that value, or correct the mapping in config.toml.";
        Err(Refusal::new(
            Code::InvalidAnswer,
            format!("cannot send {}: {why}", self.handler().1),
            hint,
        ))
    }
}

fn check_templates(value: &Value, known: &[&str]) -> Result<(), String> {
    match value {
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| check_templates(item, known)),
        Value::Object(fields) => fields
            .values()
            .try_for_each(|field| check_templates(field, known)),
        Value::String(text) => {
            if let Some(problem) = template::syntax_error(text) {
                return Err(problem.message);
            }
            let mut names = template::variables(text)
                .into_iter()
                .filter_map(|path| path.into_iter().next());
            let unknown = names.find(|name| !known.contains(&name.as_str()));
            unknown.map_or(Ok(()), |name| {
                Err(format!(
                    "there is no `{name}` here; {}",
                    text::suggest(&name, known)
                ))
            })
        }
        _ => Ok(()),
    }
}

/// Whether `value` agrees with every part of `pattern` that is not a template.
fn is_filled_from(pattern: &Value, value: &Value) -> bool {
    match pattern {
        Value::Array(items) => (0..)
            .zip(items)
            .all(|(place, item)| is_filled_from(item, &value[place])),
        Value::Object(fields) => fields
            .iter()
            .all(|(key, field)| is_filled_from(field, &value[key])),
        Value::String(text) if template::is_template(text) => true,
        _ => pattern == value,
    }
}
