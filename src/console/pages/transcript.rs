//! Turns a transcript's chunks into lines as they arrive. Only the end of the text is rendered
//! again for each batch, so a long transcript costs no more to follow than a short one.

use crate::console::text::{Line, markdown, output_lines};
use crate::console::theme::Tone;
use crate::model::{Batch, ChunkKind, text};

/// Once the tail is longer than this, most of it is rendered for good.
const MAX_TAIL_BYTES: usize = 4 << 10;
/// How many of the latest style codes are repeated after a cut, so that their style carries on.
const CODES_CARRIED: usize = 8;

/// What the screen should change.
#[derive(Debug, Default)]
pub struct TranscriptUpdate {
    /// Clear what is there first.
    pub restart: bool,
    /// Lines to add, which will not change again.
    pub finished: Vec<Line>,
    /// Lines that replace the tail of the update before.
    pub tail: Vec<Line>,
}

#[derive(Debug, Default)]
pub struct TranscriptRenderer {
    /// The number of the last chunk that was pushed.
    pub last_seq: u64,
    passage: Option<Passage>,
    /// The text of the passage that has not been rendered for good.
    tail: String,
    /// The start of the passage has been rendered for good, and its label with it.
    label_shown: bool,
    /// The tail starts with a copy of a code block's opening line, which must not be shown twice.
    repeats_fence: bool,
}

/// A run of chunks that are shown together, such as one message or one tool call.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Passage {
    block: u64,
    kind: ChunkKind,
}

impl TranscriptRenderer {
    pub fn push(&mut self, batch: Batch) -> TranscriptUpdate {
        if batch.restart {
            *self = Self::default();
        }
        let mut finished = Vec::new();
        for chunk in batch.chunks {
            let passage = Passage {
                block: chunk.block,
                kind: chunk.kind,
            };
            if self.passage.is_some_and(|current| current != passage) {
                finished.extend(self.render(&self.tail));
                finished.push(Line::default());
                *self = Self::default();
            }
            self.passage = Some(passage);
            self.last_seq = chunk.seq;
            self.tail.push_str(&chunk.text);
            if self.tail.len() > MAX_TAIL_BYTES {
                finished.extend(self.shorten_tail(passage.kind));
            }
        }
        TranscriptUpdate {
            restart: batch.restart,
            finished,
            tail: self.render(&self.tail),
        }
    }

    /// Cuts off the start of the tail, and returns its lines.
    fn shorten_tail(&mut self, kind: ChunkKind) -> Vec<Line> {
        let whole = std::mem::take(&mut self.tail);
        let (done, rest) = whole.split_at(place_to_cut(&whole));
        let lines = self.render(done);
        self.label_shown = true;

        // The new tail is rendered by itself, so it must reopen what is still open at the cut.
        self.repeats_fence = false;
        if kind == ChunkKind::Text
            && let Some(fence) = markdown::open_fence(done)
        {
            self.repeats_fence = true;
            self.tail = format!("{fence}\n");
        }
        let codes: Vec<_> = text::style_codes(done).collect();
        for code in &codes[codes.len().saturating_sub(CODES_CARRIED)..] {
            self.tail.push_str(code.as_str());
        }
        self.tail.push_str(rest);
        lines
    }

    fn render(&self, text: &str) -> Vec<Line> {
        let Some(passage) = self.passage else {
            return Vec::new();
        };
        let labelled = |label, label_tone, text_tone| {
            self.render_labelled(Line::new(label, label_tone), text, text_tone)
        };
        match passage.kind {
            ChunkKind::Text => {
                let repeated_lines = usize::from(self.repeats_fence);
                markdown::render(text)
                    .into_iter()
                    .skip(repeated_lines)
                    .collect()
            }
            ChunkKind::Prompt => labelled("prompt   ", Tone::Label, Tone::Muted),
            ChunkKind::Thinking => labelled("thinking ", Tone::Muted, Tone::Comment),
            ChunkKind::ToolCall => labelled("call     ", Tone::Agent, Tone::Code),
            ChunkKind::ToolResult => labelled("result   ", Tone::Agent, Tone::Text),
            ChunkKind::Notice => labelled("• ", Tone::Warn, Tone::Warn),
        }
    }

    fn render_labelled(&self, label: Line, text: &str, tone: Tone) -> Vec<Line> {
        let mut lines: Vec<_> = output_lines(&Line::indent(label.width()), text, tone).collect();
        if !self.label_shown
            && let Some(first) = lines.first_mut()
        {
            first.overwrite_start(label);
        }
        lines
    }
}

/// The best place near the end: after a paragraph, after a line, or before an escape code that may
/// be incomplete.
fn place_to_cut(text: &str) -> usize {
    let candidates = [
        text.rfind("\n\n").map(|at| at + 2),
        text.rfind('\n').map(|at| at + 1),
        text.rfind('\x1b'),
    ];
    let is_near_end = |at: &usize| text.len() - at < MAX_TAIL_BYTES / 2;
    candidates
        .into_iter()
        .flatten()
        .find(is_near_end)
        .unwrap_or(text.len())
}
