//! Everything that the command line prints goes through here, so that no text from outside can send
//! control codes to the terminal.

use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::model::{Refusal, text};

/// The status that a shell reports for a process ended by SIGPIPE.
const BROKEN_PIPE_STATUS: i32 = 141;

/// Writes bytes to stdout as they are. If the reader has gone away, the program ends quietly.
pub fn raw(bytes: &[u8]) {
    let mut out = std::io::stdout().lock();
    let Err(error) = out.write_all(bytes).and_then(|()| out.flush()) else {
        return;
    };
    if error.kind() == ErrorKind::BrokenPipe {
        // Never 0, or `ask` would look approved.
        std::process::exit(BROKEN_PIPE_STATUS);
    }
    note(&format!("error: cannot write the output: {error}"));
    std::process::exit(1);
}

/// A line of the command's result, on stdout.
pub fn line(text: &str) {
    raw(format!("{}\n", text::clean(text)).as_bytes());
}

/// A remark for the person, on stderr.
pub fn note(text: &str) {
    // There is nowhere left to report a failure.
    let _ = writeln!(std::io::stderr(), "{}", text::clean(text));
}

/// A warning on stderr, folded onto one line.
pub fn warn(text: &str) {
    note(&format!("warning: {}", text::one_line(text)));
}

/// A refusal with its hint, on stderr.
pub fn error(refusal: &Refusal) {
    let Refusal {
        message,
        code,
        hint,
        ..
    } = refusal;
    note(&format!("error: {message} [{code}]\n hint: {hint}"));
}

/// One line of JSON. Control characters that JSON itself allows are escaped as well.
pub fn json(value: &impl Serialize) {
    raw(json_line(value).as_bytes());
}

/// The same, but a reader that has gone away does not change the exit status.
pub fn json_unless_gone(value: &impl Serialize) {
    let _ = std::io::stdout().write_all(json_line(value).as_bytes());
}

fn json_line(value: &impl Serialize) -> String {
    let mut line = serde_json::to_string(value).unwrap_or_default();
    // A quick test first: the only ASCII control that serde_json leaves unescaped is DEL.
    let may_have_controls = !line.is_ascii() || line.contains('\x7f');
    if may_have_controls && line.contains(text::is_unsafe) {
        line = escape_controls(&line);
    }
    line + "\n"
}

fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if text::is_unsafe(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
