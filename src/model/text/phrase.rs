//! Puts values into words, for messages and lists.

use std::borrow::Cow;

use serde_json::Value;

use super::truncate::head;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const MAX_LISTED_CHOICES: usize = 24;

/// A string without its quotes, and any other value as JSON.
pub fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// An object as `version: 1.4.0, replicas: 3`. Null gives empty text.
pub fn pairs(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(map) => {
            let pair = |(key, item)| format!("{key}: {}", plain(item));
            map.iter().map(pair).collect::<Vec<_>>().join(", ")
        }
        other => plain(other).into_owned(),
    }
}

/// Capitalises the first word, unless it is a file name or an id, which must stay as spelled.
pub fn capitalise(text: &str) -> String {
    let first_word = text.split(' ').next().unwrap_or_default();
    let is_ordinary_word = first_word.chars().all(char::is_alphabetic);
    let mut rest = text.chars();
    match rest.next() {
        Some(first) if is_ordinary_word => first.to_uppercase().chain(rest).collect(),
        _ => text.into(),
    }
}

/// "1 gate", "2 gates".
pub fn count(n: usize, noun: &str) -> String {
    let plural = if n == 1 { "" } else { "s" };
    format!("{n} {noun}{plural}")
}

/// "a", "a or b", "a, b or c", where `conjunction` is "or".
pub fn list<S: AsRef<str>>(items: &[S], conjunction: &str) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.as_slice() {
        [] | [_] => items.concat(),
        [rest @ .., last] => format!("{} {conjunction} {last}", rest.join(", ")),
    }
}

/// "512 B", "1.5 KiB", "4.0 MiB".
pub fn size(bytes: u64) -> String {
    match bytes {
        0..KIB => format!("{bytes} B"),
        KIB..MIB => format!("{:.1} KiB", bytes as f64 / KIB as f64),
        _ => format!("{:.1} MiB", bytes as f64 / MIB as f64),
    }
}

/// Advice on a `word` that is not one of `choices`: "did you mean `x`?" if one is close to it, and
/// otherwise a list of them.
pub fn suggest<S: AsRef<str>>(word: &str, choices: &[S]) -> String {
    let word = head(word, 100).to_lowercase();
    let distance_to = |choice: &str| strsim::damerau_levenshtein(&word, &choice.to_lowercase());
    let nearest = choices
        .iter()
        .map(|choice| (distance_to(choice.as_ref()), choice.as_ref()))
        .min();
    let Some((distance, nearest)) = nearest else {
        return "none is defined".into();
    };
    if distance <= word.len().div_ceil(3) {
        return format!("did you mean `{nearest}`?");
    }
    let listed = &choices[..choices.len().min(MAX_LISTED_CHOICES)];
    format!("expected {}", list(listed, "or"))
}
