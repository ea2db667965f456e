//! How a value differs from the proposal, which is what the form opened with.

use std::time::Duration;

use serde_json::Value;
use similar::{DiffTag, TextDiff};
use unicode_width::UnicodeWidthStr;

use super::build;
use super::field::{Field, Kind};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::schema::{self, MASK, resolve};
use crate::model::text;

/// Old and new share a line if together they take no more cells than this.
const INLINE_CELLS: usize = 56;
const LINE_CELLS: usize = 110;
/// How much of a long line is shown before its first difference.
const LEAD_BYTES: usize = 20;
const MOST_LINES: usize = 8;
/// The difference is worked out after every key.
const DIFF_TIME: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub enum Proposal {
    /// The whole value was proposed, so anything added to it is a change too.
    Given(Value),
    /// The value that the defaults made. Filling in a field that had none changes nothing that was proposed.
    Defaults(Option<Value>),
}

impl Proposal {
    /// Puts each difference under its field. Returns the names of what differs.
    pub fn mark_changes(&self, root: &mut Field) -> Vec<String> {
        clear(root);
        let Ok(new) = root.value() else {
            return Vec::new();
        };
        let old = match self {
            Self::Given(value) => Some(value.clone()),
            // The JSON view has no fields, and the defaults are found through them.
            Self::Defaults(opened) if root.is_json_editor() && new.is_some() => proposed(
                &build::whole("", root.rules.clone(), root.required, new.as_ref()),
                opened.as_ref(),
            ),
            Self::Defaults(opened) => proposed(root, opened.as_ref()),
        };
        let mut pointers = Vec::new();
        find_differences(old.as_ref(), new.as_ref(), "", &mut pointers);
        let old = Side::new(old, root);
        let new = Side::new(new, root);
        for at in &pointers {
            let (field, rest) = root.locate(at);
            if field.changes.len() <= MOST_LINES {
                field
                    .changes
                    .extend(describe(&schema::field_name(rest), old.at(at), new.at(at)));
            }
            if field.changes.len() > MOST_LINES {
                field.changes.truncate(MOST_LINES);
                field
                    .changes
                    .push(Line::new("… and more changes than fit here", Tone::Warn));
            }
        }
        pointers.iter().map(|at| schema::field_name(at)).collect()
    }
}

/// The old or the new value.
struct Side {
    real: Option<Value>,
    masked: Value,
}

impl Side {
    fn new(real: Option<Value>, root: &Field) -> Self {
        Self {
            masked: real
                .as_ref()
                .map(|value| root.rules.masked(value))
                .unwrap_or_default(),
            real,
        }
    }

    /// A part of it that is safe to show, or `None` if that part is left out.
    fn at(&self, pointer: &str) -> Option<Value> {
        self.real.as_ref()?.pointer(pointer)?;
        Some(
            self.masked
                .pointer(pointer)
                .cloned()
                .unwrap_or_else(|| MASK.into()),
        )
    }
}

fn clear(field: &mut Field) {
    field.changes.clear();
    field.children_mut().for_each(clear);
}

/// The field's value, with whatever had a default put back. `opened` is what it held when the form opened.
fn proposed(field: &Field, opened: Option<&Value>) -> Option<Value> {
    if !field.applies {
        return opened.cloned();
    }
    let has_content =
        |value: &&Value| !value.is_null() && Some(*value) != field.kind.empty_value().as_ref();
    let is_group = matches!(field.kind, Kind::Object(_) | Kind::Tuple(_)) && !field.is_empty();
    let is_choice = matches!(field.kind, Kind::Choice(_));
    if field.default.is_some() {
        // A field that came later, as those of a chosen alternative do, is compared with how it would open.
        let fresh = || {
            build::whole("", field.rules.clone(), field.required, None)
                .value()
                .ok()?
        };
        return opened.cloned().or_else(fresh);
    }
    if let Some(opened) = opened.filter(has_content).filter(|_| !is_group) {
        return Some(opened.clone());
    }
    if field.is_empty() || field.slots().is_empty() || matches!(field.kind, Kind::Text(_)) {
        return field.value().ok()?;
    }
    let of_child = |(index, child)| {
        let child: &Field = child;
        let inner = opened
            .filter(|_| !is_choice)
            .and_then(|value| value.get(&child.key).or(value.get(index)));
        (child, proposed(child, inner))
    };
    field.assemble(field.slots().iter().enumerate().map(of_child).collect())
}

/// Adds the JSON Pointer of each innermost part that differs. A list of plain values is compared whole.
fn find_differences(old: Option<&Value>, new: Option<&Value>, at: &str, found: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Some(old @ Value::Object(_)), Some(new @ Value::Object(_))) => {
            let added = resolve::members(new).filter(|(key, _)| old.get(key).is_none());
            for (key, _) in resolve::members(old).chain(added) {
                find_differences(old.get(key), new.get(key), &schema::pointer(at, key), found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new)))
            if old.len() == new.len() && new.iter().any(Value::is_object) =>
        {
            for index in 0..new.len() {
                find_differences(
                    old.get(index),
                    new.get(index),
                    &format!("{at}/{index}"),
                    found,
                );
            }
        }
        _ => found.push(at.into()),
    }
}

fn describe(name: &str, old: Option<Value>, new: Option<Value>) -> Vec<Line> {
    let heading = Line::new(format!("{name} changed:").trim_start(), Tone::Warn);
    let briefly = |value: &Option<Value>| {
        value
            .as_ref()
            .map_or_else(|| "(left out)".into(), Value::to_string)
    };
    let before = briefly(&old);
    let after = briefly(&new);
    if before.width() + after.width() <= INLINE_CELLS {
        let line = heading
            .with(" ", Tone::Text)
            .hang()
            .with(before, Tone::Removed);
        return vec![line.with(" → ", Tone::Muted).with(after, Tone::Added)];
    }
    let both_text = [&old, &new]
        .iter()
        .all(|value| value.as_ref().is_some_and(Value::is_string));
    let in_full = |value: Option<Value>| match value {
        Some(Value::String(text)) if both_text => text + "\n",
        Some(other) => format!("{other:#}\n"),
        None => "(left out)\n".into(),
    };
    let mut lines = vec![heading];
    lines.extend(changed_lines(&in_full(old), &in_full(new)));
    lines
}

/// Only the lines that differ, since the field above shows the rest.
fn changed_lines(old: &str, new: &str) -> Vec<Line> {
    let old: Vec<_> = old.split_terminator('\n').collect();
    let new: Vec<_> = new.split_terminator('\n').collect();
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_slices(&old, &new);
    let mut lines = Vec::new();
    for change in diff
        .ops()
        .iter()
        .filter(|change| change.tag() != DiffTag::Equal)
        .take(MOST_LINES)
    {
        let removed = &old[change.old_range()];
        let added = &new[change.new_range()];
        // Half each, so that a long removal leaves room to show what replaced it.
        for (sign, tone, own, other) in [
            ("- ", Tone::Removed, removed, added),
            ("+ ", Tone::Added, added, removed),
        ] {
            let room = if own.len() + other.len() < MOST_LINES {
                own.len()
            } else {
                MOST_LINES / 2 - 2
            };
            for (index, line) in own.iter().enumerate().take(room) {
                lines.push(
                    Line::new(sign, tone)
                        .hang()
                        .with(excerpt(line, other.get(index).unwrap_or(&"")), tone),
                );
            }
            if own.len() > room {
                lines.push(Line::new(
                    format!("{sign}… {}", text::count(own.len() - room, "more line")),
                    tone,
                ));
            }
        }
    }
    lines
}

/// A line, or if it is long, the part from just before where it differs from `other`.
fn excerpt(line: &str, other: &str) -> String {
    if line.len().max(other.len()) <= LINE_CELLS {
        return line.into();
    }
    let same = line
        .bytes()
        .zip(other.bytes())
        .take_while(|(own, other)| own == other)
        .count();
    let start = line.floor_char_boundary(same.saturating_sub(LEAD_BYTES));
    let dots = if start > 0 { "…" } else { "" };
    format!("{dots}{}", text::cut(&line[start..], LINE_CELLS))
}
