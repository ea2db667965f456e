//! Which key runs which command: the defaults, with the user's `[keys]` on top.

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::commands::{COMMANDS, Command};
use crate::config::OneOrMore;
use crate::model::{Code, Refusal, Result, text};

const NAMED_KEYS: &[(&str, KeyCode)] = &[
    ("space", KeyCode::Char(' ')),
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("backtab", KeyCode::BackTab),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
];

pub struct Keymap(Vec<Binding>);

struct Binding {
    key: KeyEvent,
    /// The key as it was written, which is how the footer and the help show it.
    spelling: String,
    command: Command,
}

impl Keymap {
    /// A command that is named in `overrides` gets only the keys given there. Any other command
    /// that had one of those keys loses it.
    pub fn new(overrides: &BTreeMap<String, OneOrMore>) -> Result<Self> {
        let mut defaults = default_bindings();
        let mut chosen: Vec<Binding> = Vec::new();
        for (name, keys) in overrides {
            let command = command_named(name)?;
            defaults.retain(|binding| binding.command != command);
            for spelling in keys.items() {
                let Some(key) = parse_key(spelling) else {
                    return Err(invalid(format!(
                        "`{spelling}` is not a key; write it like x, ctrl-x, enter or f5"
                    )));
                };
                if let Some(taken) = chosen.iter().find(|binding| binding.key == key) {
                    let other = taken.command.name();
                    let why = format!("`{spelling}` is given to both {other} and {name}");
                    return Err(invalid(why));
                }
                defaults.retain(|binding| binding.key != key);
                chosen.push(Binding {
                    key,
                    spelling: spelling.clone(),
                    command,
                });
            }
        }
        defaults.append(&mut chosen);
        Ok(Self(defaults))
    }

    pub fn command(&self, key: KeyEvent) -> Option<Command> {
        // Shift is already part of the character, as in `R`.
        let modifiers = key.modifiers - KeyModifiers::SHIFT;
        self.0
            .iter()
            .find(|binding| binding.key.code == key.code && binding.key.modifiers == modifiers)
            .map(|binding| binding.command)
    }

    pub fn keys(&self, command: Command) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |binding| binding.command == command)
            .map(|binding| binding.spelling.as_str())
    }

    /// What to tell the user to press: the command's first key, or its name in the palette.
    pub fn key(&self, command: Command) -> String {
        match self.keys(command).next() {
            Some(key) => key.to_owned(),
            None => format!(":{}", command.name()),
        }
    }
}

/// Reads a key such as `a`, `R`, `ctrl-d`, `alt-enter` or `f5`.
pub fn parse_key(text: &str) -> Option<KeyEvent> {
    if let Ok(character) = text.parse() {
        return Some(KeyCode::Char(character).into());
    }
    let text = text.to_lowercase();
    if let Some((prefix, rest)) = text.split_once(['-', '+']) {
        let modifier = match prefix {
            "ctrl" => Some(KeyModifiers::CONTROL),
            "alt" => Some(KeyModifiers::ALT),
            _ => None,
        };
        if let Some(modifier) = modifier {
            let key = parse_key(rest)?;
            return Some(KeyEvent::new(key.code, key.modifiers | modifier));
        }
    }
    if let Some((_, code)) = NAMED_KEYS.iter().find(|(name, _)| *name == text) {
        return Some((*code).into());
    }
    let number = text.strip_prefix('f')?.parse().ok()?;
    Some(KeyCode::F(number).into())
}

fn default_bindings() -> Vec<Binding> {
    let mut bindings = Vec::new();
    for spec in COMMANDS.iter() {
        for spelling in spec.keys.split(' ') {
            if let Some(key) = parse_key(spelling) {
                bindings.push(Binding {
                    key,
                    spelling: spelling.to_owned(),
                    command: spec.command,
                });
            }
        }
    }
    bindings
}

fn command_named(name: &str) -> Result<Command> {
    // Settings may still have the name that this view had in the first release.
    if name.eq_ignore_ascii_case("triggers") {
        return Ok(Command::Workflows);
    }
    let hyphenated = name.replace('_', "-");
    for spec in COMMANDS.iter() {
        if spec.name.eq_ignore_ascii_case(&hyphenated) {
            return Ok(spec.command);
        }
    }
    let names: Vec<_> = COMMANDS.iter().map(|spec| spec.name).collect();
    let suggestion = text::suggest(name, &names);
    Err(invalid(format!(
        "there is no command `{name}`; {suggestion}"
    )))
}

fn invalid(why: String) -> Refusal {
    Refusal::new(
        Code::InvalidConfig,
        format!("[keys] in config.toml: {why}"),
        "docs/keys.md names every command.",
    )
}
