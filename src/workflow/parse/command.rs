//! Reads the keys of a `pure` or `effect` step.

use std::collections::BTreeMap;

use serde_json::Value;

use super::field::Field;
use super::reader::Reader;
use super::shell;
use crate::model::{StepClass, time};
use crate::workflow::definition::{Command, Program};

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
    Command {
        program,
        shell,
        effect: class == Some(StepClass::Effect),
        env,
        timeout: reader.parse_with(&step.get("timeout"), time::parse_duration),
        repeatable: reader.boolean(&step.get("repeatable")),
        recover: recover.has_value().then(|| read_program(reader, &recover)),
    }
}

fn read_env(reader: &mut Reader, field: &Field) -> BTreeMap<String, Value> {
    let mut env = BTreeMap::new();
    for (name, entry) in reader.mapping(field) {
        if name.is_empty() || name.contains(['=', '\0']) {
            reader.error_at_key(&entry, format!("`{name}` cannot be the name of a variable"));
        }
        // A variable is text, so a number keeps the spelling that it has in the file.
        let value = match reader.source_map.original_spelling(&entry.pointer) {
            Some(spelling) => Value::from(spelling),
            None => reader.value_with_templates(&entry),
        };
        env.insert(name.to_owned(), value);
    }
    env
}

fn read_program(reader: &mut Reader, field: &Field) -> Program {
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
