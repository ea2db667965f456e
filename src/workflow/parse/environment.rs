//! Reads a workflow's `environment`.

use super::command::{check_variable_name, read_program};
use super::field::Field;
use super::reader::Reader;
use crate::workflow::environment::{Environment, SecretSource, Variable};
use crate::workflow::template;

pub const KEYS: &[&str] = &["keep", "set", "secrets"];
const SECRET_KEYS: &[&str] = &["command", "env", "file"];
const SECRET_WORDS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "KEY"];

/// `None` only if the file has no such key. With nothing after it, it declares no variable.
pub fn read(reader: &mut Reader, root: &Field) -> Option<Environment> {
    if !root.has_key("environment") {
        return None;
    }
    let field = root.get("environment");
    reader.check_keys(&field, KEYS);
    let mut environment = Environment::default();
    let mut declare = |reader: &mut Reader, at: &Field, name: &str, variable| {
        check_variable_name(reader, at, name);
        if environment.0.insert(name.to_owned(), variable).is_some() {
            reader.error_at_key(at, format!("`{name}` is declared twice; remove one"));
        }
    };
    for item in field.get("keep").items() {
        let name = reader.text(&item).unwrap_or_default();
        warn_if_secret(reader, &item, &name);
        declare(reader, &item, &name, Variable::Kept);
    }
    for (name, entry) in reader.mapping(&field.get("set")) {
        let value = reader.text(&entry).unwrap_or_default();
        if template::is_template(&value) {
            reader.error_at_value(
                &entry,
                "`set` takes no templates; use a step's `env` for one",
            );
        }
        declare(reader, &entry, name, Variable::Set(value));
    }
    for (name, entry) in reader.mapping(&field.get("secrets")) {
        if let Some(source) = read_secret(reader, &entry) {
            declare(reader, &entry, name, Variable::Secret(source));
        }
    }
    Some(environment)
}

fn warn_if_secret(reader: &mut Reader, field: &Field, name: &str) {
    if name
        .to_uppercase()
        .split('_')
        .any(|word| SECRET_WORDS.contains(&word))
    {
        let message = format!(
            "a kept variable is stored and shown; if `{name}` is a secret, put it under `secrets`"
        );
        reader.warn_at_key(field, message);
    }
}

fn read_secret(reader: &mut Reader, field: &Field) -> Option<SecretSource> {
    match field.entries().as_slice() {
        [("command", command)] => {
            return Some(SecretSource::Command(read_program(reader, command)));
        }
        [("env", name)] if name.has_value() => return reader.text(name).map(SecretSource::Env),
        [("file", path)] if path.has_value() => return reader.text(path).map(SecretSource::File),
        _ => {}
    }
    let keys = SECRET_KEYS.join(", ");
    let message = format!("a secret says where it is found, with exactly one of: {keys}");
    reader.error_at_key(field, message);
    None
}
