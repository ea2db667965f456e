//! Adds or changes a profile in the project file, and keeps the rest of that file as it is written.

use std::path::Path;

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::profiles::Profiles;
use crate::files;
use crate::model::{Code, ProfileEdit, Refusal, Result};

/// Writes nothing unless the profile can then be read.
pub fn save_profile(project_file: &Path, edit: &ProfileEdit) -> Result<()> {
    check_edit(&Profiles::load(project_file)?, edit)?;
    files::edit_toml(project_file, |document| {
        set_profile(document, edit)?;
        set_gates(document, edit)?;
        let profiles: Profiles = files::parse_toml(&document.to_string(), "holdpoint.toml")?;
        profiles.get(&edit.name).map(drop)
    })
}

fn check_edit(profiles: &Profiles, edit: &ProfileEdit) -> Result<()> {
    let name = &edit.name;
    if edit.is_new && profiles.names().any(|taken| taken == name) {
        return Err(invalid(format!("there is already a profile called {name}")));
    }
    // Many keys would pass for a name in lower case. The message must not quote what was typed.
    let is_name_part = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    if let Some(variable) = edit.settings.get("api_key_env")
        && profiles.editable_settings(name).get("api_key_env") != Some(variable)
        && !variable
            .as_str()
            .is_some_and(|text| text.chars().all(is_name_part))
    {
        return Err(invalid(
            "api_key_env takes the name of a variable, such as MY_API_KEY, and never the key"
                .into(),
        ));
    }
    Ok(())
}

fn set_profile(document: &mut DocumentMut, edit: &ProfileEdit) -> Result<()> {
    let agents = table_in(document.as_table_mut(), "agents")?;
    let profile = table_in(agents, &edit.name)?;
    for key in ProfileEdit::SETTINGS {
        match edit.settings.get(key) {
            Some(Value::String(text)) => set(profile, key, text.into()),
            Some(Value::Number(number)) => {
                set(profile, key, number.as_f64().unwrap_or_default().into())
            }
            _ => drop(profile.remove(key)),
        }
    }
    Ok(())
}

fn set_gates(document: &mut DocumentMut, edit: &ProfileEdit) -> Result<()> {
    let gates = table_in(document.as_table_mut(), "agent_gates")?;
    let was_its = gates
        .iter()
        .filter(|(_, profile)| profile.as_str() == Some(&edit.name));
    let was_its: Vec<_> = was_its.map(|(gate, _)| gate.to_owned()).collect();
    for gate in was_its.iter().filter(|gate| !edit.gates.contains(gate)) {
        gates.remove(gate);
    }
    for gate in &edit.gates {
        set(gates, gate, edit.name.as_str().into());
    }
    Ok(())
}

/// A table that has to be made gets a heading only once it has a value of its own.
fn table_in<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    let table = parent
        .entry(key)
        .or_insert(Item::Table(empty))
        .as_table_like_mut();
    table.ok_or_else(|| invalid(format!("`{key}` in holdpoint.toml is not a table")))
}

/// Keeps the comments around the value, and its spelling if it has not changed.
fn set(table: &mut dyn TableLike, key: &str, mut new: toml_edit::Value) {
    let Some(old) = table.get_mut(key).and_then(Item::as_value_mut) else {
        table.insert(key, Item::Value(new));
        return;
    };
    let number = |value: &toml_edit::Value| {
        value
            .as_float()
            .or(value.as_integer().map(|whole| whole as f64))
    };
    if old.as_str() != new.as_str() || number(old) != number(&new) {
        *new.decor_mut() = old.decor().clone();
        *old = new;
    }
}

fn invalid(message: String) -> Refusal {
    Refusal::new(
        Code::InvalidConfig,
        message,
        "Nothing was changed. Correct it and try again.",
    )
}
