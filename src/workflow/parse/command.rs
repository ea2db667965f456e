//! Reads the keys of a `pure` or `effect` step.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::field::Field;
use super::reader::Reader;
use super::shell;
use crate::model::{StepClass, time};
use crate::workflow::definition::{Command, Program, Tries};

pub const TRIES_KEYS: &[&str] = &["max", "wait", "backoff"];
const MOST_TRIES: u32 = 1_000;
const USUAL_WAIT: Duration = Duration::from_secs(1);

/// `class` is `None` for a step that names no class, which the caller reports.
pub fn read(
    reader: &mut Reader,
    step: &Field,
    id: &str,
    class: Option<StepClass>,
    default_shell: Option<&[String]>,
) -> Command {
    let env = read_env(reader, &step.get("env"));
    let program_field = class.map(|class| step.get(class.word()));
    let program = match &program_field {
        Some(field) => read_program(reader, field),
        None => Program::Argv(Vec::new()),
    };
    let own_shell = shell::read(reader, &step.get("shell"));
    let shell = own_shell.or_else(|| default_shell.map(Vec::from));
    if shell.is_none()
        && let Some(field) = &program_field
        && let Program::Shell(script) = &program
    {
        shell::warn_if_failures_are_ignored(reader, field, id, script);
    }
    let recover = step.get("recover");
    let effect = class == Some(StepClass::Effect);
    let repeatable = reader.boolean(&step.get("repeatable"));
    let tries = read_tries(reader, &step.get("tries"));
    if tries.is_some() && effect && !repeatable {
        let message = "`tries` could make this effect happen twice; add `repeatable: true` if that does no harm";
        reader.error_at_key(&step.get("tries"), message);
    }
    Command {
        program,
        shell,
        effect,
        env,
        timeout: reader.parse_with(&step.get("timeout"), time::parse_duration),
        repeatable,
        tries,
        grace: reader.parse_with(&step.get("grace"), time::parse_duration),
        recover: recover.has_value().then(|| read_program(reader, &recover)),
    }
}

/// `tries: 3` is short for `tries: {max: 3}`.
fn read_tries(reader: &mut Reader, field: &Field) -> Option<Tries> {
    let mut max = field.clone();
    if field.value.is_object() {
        reader.check_keys(field, TRIES_KEYS);
        max = field.get("max");
        if !max.has_value() {
            reader.error_at_key(field, "`tries` needs `max`: how many times to try in all");
        }
    }
    let max = reader.parse_with(&max, |text| {
        let max = text
            .parse()
            .ok()
            .filter(|max| (1..=MOST_TRIES).contains(max));
        max.ok_or_else(|| "the number of tries must be a whole number from 1 to 1,000".into())
    });
    let wait = reader.parse_with(&field.get("wait"), time::parse_duration);
    let backoff = reader.parse_with(&field.get("backoff"), |text| {
        let backoff = text
            .parse()
            .ok()
            .filter(|backoff| (1.0..=100.0).contains(backoff));
        backoff.ok_or_else(|| "`backoff` must be a number from 1 to 100".into())
    });
    Some(Tries {
        max: max?,
        wait: wait.unwrap_or(USUAL_WAIT),
        backoff: backoff.unwrap_or(1.0),
    })
}

fn read_env(reader: &mut Reader, field: &Field) -> BTreeMap<String, Value> {
    let mut env = BTreeMap::new();
    for (name, entry) in reader.mapping(field) {
        check_variable_name(reader, &entry, name);
        // A variable is text, so a number keeps the spelling that it has in the file.
        let value = match reader.source_map.original_spelling(&entry.pointer) {
            Some(spelling) => Value::from(spelling),
            None => reader.value_with_templates(&entry),
        };
        env.insert(name.to_owned(), value);
    }
    env
}

pub fn check_variable_name(reader: &mut Reader, field: &Field, name: &str) {
    if name.is_empty() || name.contains(['=', '\0']) {
        reader.error_at_key(field, format!("`{name}` cannot be the name of a variable"));
    }
}

pub fn read_program(reader: &mut Reader, field: &Field) -> Program {
    let words = reader.text_list(field);
    let is_blank = words.first().is_none_or(|word| word.trim().is_empty());
    // `text_list` has already reported a mapping.
    if is_blank && !field.value.is_object() {
        let message = "this needs a command: text for `sh -c`, or a list of arguments";
        reader.error_at_key(field, message);
    }
    if field.value.is_array() {
        Program::Argv(words)
    } else {
        Program::Shell(words.concat())
    }
}
