//! Flags that take JSON. One argument cannot carry more than about 128 KiB, so each also takes
//! `@FILE`, or `-` for stdin.

use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::files;
use crate::model::{Code, Refusal, Result, limits};

/// Reads the value of `flag`, if it was given. Text that is not JSON is refused with `code`.
pub fn json_argument(flag: &str, argument: Option<String>, code: Code) -> Result<Option<Value>> {
    let Some(argument) = argument else {
        return Ok(None);
    };
    let text = if let Some(file) = argument.strip_prefix('@') {
        files::read_text(Path::new(file))?
    } else if argument == "-" {
        // One byte past the limit is enough for the value to be refused as too large.
        let stdin = std::io::stdin().take(limits::VALUE_BYTES as u64 + 1);
        std::io::read_to_string(stdin).map_err(|error| Refusal::io("read stdin", &error))?
    } else {
        argument
    };
    limits::parse_value(flag, &text, code).map(Some)
}
