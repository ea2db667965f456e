//! A key from the environment, and keeping it out of everything that is stored.

use super::Outcome;

const MASK: &str = "[key]";
/// Anything shorter is a placeholder such as `none`, which a model may well write by chance.
const SHORTEST_REAL_KEY: usize = 12;

pub struct Secret(String);

impl Secret {
    pub fn from_env(variable: &str) -> Outcome<Self> {
        let key = std::env::var(variable)
            .unwrap_or_default()
            .trim()
            .to_owned();
        if !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(Self(key));
        }
        let fault = if key.is_empty() {
            "is not set"
        } else {
            "holds more than a key"
        };
        // What does not look like a name may be the key itself, so it is not repeated.
        Err(
            match variable
                .bytes()
                .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
            {
                true => format!("there is no key: ${variable} {fault}"),
                false => format!(
                    "there is no key: the variable {fault}; `api_key_env` takes its name, never the key"
                ),
            },
        )
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// For a server's error. Call it before cutting the text, or half a key could be left.
    pub fn mask(&self, text: &str) -> String {
        text.replace(&self.0, MASK)
    }

    /// For a model's reply, where a gateway may put its error too.
    pub fn mask_in_reply(&self, text: String) -> String {
        if self.0.len() < SHORTEST_REAL_KEY {
            text
        } else {
            self.mask(&text)
        }
    }
}
