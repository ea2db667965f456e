//! The keys that a step may have.
//!
//! To add one:
//!
//! 1. Add a row to [`KEYS`].
//! 2. Add a field to `Step`, `Command` or `GateStep` in `definition.rs`. Runs store these as JSON,
//!    so give it `#[serde(default)]`.
//! 3. Read it where that struct is built: in `steps.rs`, `command.rs` or `gate.rs`.
//! 4. Describe it in `workflow/schema.json`.

use super::field::Field;
use super::reader::Reader;
use crate::model::{GateKind, text};

/// The steps on which a key is allowed.
enum AllowedOn {
    AnyStep,
    /// Classes of command and kinds of gate, as the file spells them.
    Only(&'static [&'static str]),
}

use AllowedOn::{AnyStep, Only};

const COMMANDS: AllowedOn = Only(&["pure", "effect"]);
const GATES: AllowedOn = Only(GateKind::WORDS);

const KEYS: &[(&str, AllowedOn)] = &[
    ("id", AnyStep),
    ("description", AnyStep),
    ("pure", AnyStep),
    ("effect", AnyStep),
    ("gate", AnyStep),
    ("call", AnyStep),
    ("with", AnyStep),
    ("next", AnyStep),
    ("route", AnyStep),
    ("routes", AnyStep),
    ("on_failure", AnyStep),
    ("env", COMMANDS),
    ("shell", COMMANDS),
    ("tries", COMMANDS),
    ("grace", COMMANDS),
    (
        "timeout",
        Only(&["pure", "effect", "approval", "input", "agent"]),
    ),
    ("repeatable", Only(&["effect"])),
    ("recover", Only(&["effect"])),
    ("title", GATES),
    ("artifacts", GATES),
    ("answer", GATES),
    ("policy", GATES),
    (
        "on_reject",
        Only(&["approval", "input", "agent", "timer", "call"]),
    ),
    ("on_timeout", Only(&["approval", "input", "agent"])),
    ("for", Only(&["timer"])),
    ("until", Only(&["timer"])),
    ("agent", Only(&["agent"])),
];

pub fn all() -> Vec<&'static str> {
    KEYS.iter().map(|(key, _)| *key).collect()
}

/// Reports each key that no step may have.
pub fn check_known(reader: &mut Reader, step: &Field) {
    reader.check_keys(step, &all());
}

/// Reports each key that is meant for another type of step.
/// `step_type` is `pure`, `effect`, `call` or a kind of gate.
pub fn check_allowed(reader: &mut Reader, step: &Field, step_type: &str) {
    for (key, allowed_on) in KEYS {
        let field = step.get(key);
        if let Only(types) = allowed_on
            && field.has_value()
            && !types.contains(&step_type)
        {
            let types = text::list(types, "and");
            let message =
                format!("`{key}` has no meaning on this {step_type} step; it is for {types} steps");
            reader.error_at_key(&field, message);
        }
    }
}
