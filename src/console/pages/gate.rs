//! The facts about a gate that both the Overview tab and the dialogs show.

use unicode_width::UnicodeWidthStr;

use crate::console::text::Line;
use crate::console::text::tree::{MAX_KEY_WIDTH, is_nothing, tree};
use crate::console::theme::Tone;
use crate::model::{Gate, Repinned, StepClass, ThenLine, text};

/// The gate's inputs, followed by the names of those that had no value.
pub fn inputs(gate: &Gate, indent: usize, max_lines: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    if !is_nothing(&gate.inputs) {
        lines = tree(&gate.inputs, indent, max_lines);
    }
    // Line the absent inputs up with the simple values in the tree.
    let mut key_width = 0;
    for (key, value) in gate.inputs.as_object().into_iter().flatten() {
        if !value.is_object() && !value.is_array() {
            key_width = key.width().clamp(key_width, MAX_KEY_WIDTH);
        }
    }
    for name in &gate.absent {
        let label = Line::indent(indent)
            .with(name, Tone::Label)
            .pad(indent + key_width);
        lines.push(label.with("  absent: it had no value", Tone::Warn));
    }
    lines
}

/// One line for each artifact: its name, digest and size.
pub fn artifacts(gate: &Gate, indent: usize) -> Vec<Line> {
    let name_widths = gate.artifacts.iter().map(|artifact| artifact.name.width());
    let name_width = name_widths.max().unwrap_or(0);
    let mut lines = Vec::new();
    for artifact in &gate.artifacts {
        let mut line = Line::indent(indent)
            .with(&artifact.name, Tone::Label)
            .pad(indent + name_width);
        if let Some(digest) = &artifact.digest {
            line.push(&format!("  sha256 {}", text::head(digest, 12)), Tone::Muted);
        }
        if let Some(size) = artifact.size {
            line.push(&format!("  {}", text::size(size)), Tone::Muted);
        }
        lines.push(line);
    }
    lines
}

/// What runs after an approval, or after a rejection. Empty if the gate's engine does not say.
pub fn next_steps(gate: &Gate, approved: bool) -> Vec<Line> {
    let Some(then) = &gate.then else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    for entry in then.lines(approved) {
        lines.push(match entry {
            ThenLine::Command(next) => {
                let is_effect = next.class == StepClass::Effect;
                let class_tone = if is_effect { Tone::Warn } else { Tone::Muted };
                Line::new(&next.step, Tone::Strong)
                    .with(format!(" ({}): ", next.class), class_tone)
                    .with(&next.command, Tone::Code)
            }
            ThenLine::Remark(remark) => Line::new(remark, Tone::Text),
        });
    }
    lines
}

pub fn repin_warning(repinned: &Repinned) -> Line {
    Line::new(format!("{}.", repinned.describe()), Tone::Warn)
}
