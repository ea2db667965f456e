//! API keys: reading one from the environment, and keeping it out of everything that is stored.

use super::error::SetupError;
use crate::model::text;

const MASK: &str = "[key]";
/// A shorter key is a placeholder such as `none`, which a model could also write by chance.
const SHORTEST_REAL_KEY: usize = 12;

/// It has no `Debug` or `Display`, so that it cannot be printed by accident.
pub struct Secret(String);

impl Secret {
    pub fn from_env(variable: &str) -> Result<Self, SetupError> {
        let value = std::env::var(variable).unwrap_or_default();
        let key = value.trim();
        let is_set = !key.is_empty();
        if is_set && key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(Self(key.into()));
        }
        // If it does not look like a variable's name, someone may have pasted the key itself.
        let is_name_char = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        let is_safe_to_show = variable.chars().all(is_name_char);
        Err(SetupError::NoKey {
            variable: is_safe_to_show.then(|| variable.into()),
            is_set,
        })
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

/// Makes an error from a server or a program fit to store: masks the keys, and shortens it.
pub fn quote_error(error: &str, keys: &[Secret]) -> String {
    // Mask before shortening, or half a key could be left.
    let mut masked = error.trim().to_owned();
    for key in keys {
        masked = masked.replace(&key.0, MASK);
    }
    text::truncate(text::head(&masked, 4_000), 400).into_owned()
}

/// Masks the keys in part of a model's reply, where a gateway may also put its own errors.
pub fn mask_in_reply(mut reply: String, keys: &[Secret]) -> String {
    for key in keys {
        if key.0.len() >= SHORTEST_REAL_KEY {
            reply = reply.replace(&key.0, MASK);
        }
    }
    reply
}
