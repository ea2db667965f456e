//! Makes the ids of runs and gates.

use crate::model::{Code, Refusal, Result};

pub const ID_LENGTH: usize = 12;
const ID_LETTERS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// 60 random bits, in letters that are hard to misread. Random, so that a short prefix is unique.
pub fn new_id() -> Result<String> {
    let bits = getrandom::u64().map_err(|error| {
        Refusal::new(
            Code::IoError,
            format!("the system gave no random bytes: {error}"),
            "Try again.",
        )
    })?;
    Ok((0..ID_LENGTH)
        .map(|n| char::from(ID_LETTERS[(bits >> (5 * n)) as usize & 31]))
        .collect())
}

pub fn is_id(name: &str) -> bool {
    name.len() == ID_LENGTH && name.bytes().all(|byte| ID_LETTERS.contains(&byte))
}
