//! Limits on what a template may be and build.
//!
//! minijinja's fuel bounds its time and what it allocates at once. It does not bound how deeply it
//! recurses, nor the size of a list that is repeated or shared until something walks through it.

use minijinja::machinery::{self, Token};
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

use super::stock;
use crate::model::limits;

/// Each name or operator in a tag may take the compiler one call deeper.
const MOST_TOKENS: usize = 1_000;
/// An `elif` does too, for the rest of its template, and takes more stack.
const TOKENS_PER_ELIF: usize = 3;
/// Room for a template to wrap a value that is already as deep as a value may be.
const DEEPEST: usize = 2 * limits::VALUE_DEPTH;
const PARTS_PER_FUEL: usize = 4;
const BYTES_PER_FUEL: usize = 64;

/// No other error of this kind can arise, since templates are written to a string.
const TOO_LARGE: ErrorKind = ErrorKind::WriteFailure;

pub fn too_large(what: &str, limit: &str) -> Error {
    Error::new(TOO_LARGE, limits::too_large(what, limit).message)
}

pub fn result_too_large() -> Error {
    too_large("the result", "4 MiB")
}

/// The limit that `error` is about, if it or any of its causes is about one.
pub fn describe_limit(error: &Error) -> Option<&str> {
    match error.kind() {
        TOO_LARGE => error.detail(),
        ErrorKind::OutOfFuel => Some("it is past the limit of work and memory for one template"),
        _ => describe_limit(std::error::Error::source(error)?.downcast_ref()?),
    }
}

/// Refuses text that would overflow the compiler's stack. A list of constants may be of any length.
pub fn check_source(source: &str, is_expression: bool) -> Result<(), Error> {
    let mut for_elifs = 0;
    let mut in_tag = 0;
    let mut begins_item = false;
    // The parser reports a syntax error, when it gets that far.
    let tokens = machinery::tokenize(source, is_expression, Default::default());
    for (token, _) in tokens.map_while(Result::ok) {
        match token {
            Token::VariableStart | Token::BlockStart => in_tag = 0,
            Token::Ident("elif") => for_elifs += TOKENS_PER_ELIF,
            Token::Str(_) | Token::String(_) | Token::Comma | Token::Colon => {}
            Token::Int(_) | Token::Int128(_) | Token::Float(_) => {}
            Token::Ident("true" | "false" | "none" | "True" | "False" | "None") => {}
            Token::BracketClose | Token::BraceClose => {}
            // The parser limits how deeply lists and maps nest.
            Token::BracketOpen | Token::BraceOpen | Token::Minus if begins_item => {}
            _ => in_tag += 1,
        }
        begins_item = matches!(token, Token::Comma | Token::Colon | Token::BracketOpen);
        if for_elifs + in_tag > MOST_TOKENS {
            return Err(too_large(
                "this template",
                "1,000 names and operators in a tag",
            ));
        }
    }
    Ok(())
}

/// Passes on a value if it can safely be walked through, and charges for the walk.
pub fn checked(state: &State, value: Value) -> Result<Value, Error> {
    walk(state, &value, DEEPEST, &mut 0)?;
    Ok(value)
}

fn walk(state: &State, value: &Value, depth: usize, parts: &mut usize) -> Result<(), Error> {
    *parts += 1;
    let text_bytes = value.as_str().map_or(0, str::len);
    let fuel = text_bytes / BYTES_PER_FUEL + usize::from(parts.is_multiple_of(PARTS_PER_FUEL));
    state.consume_fuel(fuel as u64)?;
    let is_map = value.kind() == ValueKind::Map;
    if !is_map && !is_list(value) {
        return Ok(());
    }
    let Some(depth) = depth.checked_sub(1) else {
        return Err(too_large("a value that it builds", "128 levels of nesting"));
    };
    for item in value.try_iter()? {
        walk(state, &item, depth, parts)?;
        if is_map {
            walk(state, &value.get_item(&item)?, depth, parts)?;
        }
    }
    Ok(())
}

/// Turns a lazy list into a real one. A slice of a slice of a slice would otherwise take longer, and
/// more stack, each time.
pub fn collected(state: &State, value: Value) -> Result<Value, Error> {
    if value.kind() != ValueKind::Iterable {
        return Ok(value);
    }
    let mut items = Vec::new();
    for item in value.try_iter()? {
        items.push(item);
        state.consume_fuel(items.len().is_multiple_of(PARTS_PER_FUEL).into())?;
    }
    Ok(items.into())
}

/// Refuses to join or repeat lists if the result would have more items than a template may visit.
pub fn check_list_arithmetic(state: &State, left: &Value, right: &Value) -> Result<(), Error> {
    let length = |value: &Value| value.len().filter(|_| is_list(value));
    let items = match (length(left), length(right)) {
        (Some(first), Some(second)) => {
            // The result shares its items, however large they are. Paying for the shorter list
            // stops one from doubling for free, and keeps adding an item cheap.
            let shorter = if first < second { left } else { right };
            walk(state, shorter, DEEPEST, &mut 0)?;
            first.saturating_add(second)
        }
        (Some(items), None) => items.saturating_mul(right.as_usize().unwrap_or(0)),
        (None, Some(items)) => items.saturating_mul(left.as_usize().unwrap_or(0)),
        (None, None) => 0,
    };
    if items as u64 > stock::FUEL {
        return Err(too_large("a list that it builds", "2,000,000 items"));
    }
    Ok(())
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}
