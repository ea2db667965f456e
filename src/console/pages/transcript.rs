//! Turns a transcript's chunks into lines as they arrive, rendering each finished part only once.

use crate::console::text::{Line, lines, markdown};
use crate::console::theme::Tone;
use crate::model::{Batch, ChunkKind, text};

/// Text with no paragraph break is settled anyway once there is this much of it.
const MOST_UNSETTLED: usize = 4 << 10;
/// How many of the latest style codes are read again after a cut, so that their style carries on.
const CODES_CARRIED: usize = 8;

/// What the screen should add. `tail` replaces the tail before it.
#[derive(Debug, Default)]
pub struct Growth {
    pub restart: bool,
    pub settled: Vec<Line>,
    pub tail: Vec<Line>,
}

#[derive(Debug, Default)]
pub struct Feed {
    /// The last chunk taken.
    pub after: u64,
    passage: Option<(u64, ChunkKind)>,
    unsettled: String,
    /// Part of this passage has been settled, label and all.
    begun: bool,
    /// The unsettled text starts by repeating a code block's opening line, which is already on the screen.
    repeats_fence: bool,
}

impl Feed {
    pub fn take(&mut self, batch: Batch) -> Growth {
        if batch.restart {
            *self = Self::default();
        }
        let mut growth = Growth {
            restart: batch.restart,
            ..Growth::default()
        };
        for chunk in batch.chunks {
            if self
                .passage
                .is_some_and(|passage| passage != (chunk.block, chunk.kind))
            {
                growth.settled.extend(self.render(&self.unsettled));
                growth.settled.push(Line::default());
                *self = Self::default();
            }
            (self.passage, self.after) = (Some((chunk.block, chunk.kind)), chunk.seq);
            self.unsettled.push_str(&chunk.text);
            if self.unsettled.len() > MOST_UNSETTLED {
                self.settle(&mut growth.settled);
            }
        }
        growth.tail = self.render(&self.unsettled);
        growth
    }

    /// Cuts at the last paragraph break, else the last line break, else before a code that may be incomplete.
    fn settle(&mut self, out: &mut Vec<Line>) {
        let whole = std::mem::take(&mut self.unsettled);
        let cuts = [
            whole.rfind("\n\n").map(|at| at + 2),
            whole.rfind('\n').map(|at| at + 1),
            whole.rfind('\x1b'),
        ];
        let cut = cuts
            .into_iter()
            .flatten()
            .find(|at| whole.len() - at < MOST_UNSETTLED / 2);
        let (done, rest) = whole.split_at(cut.unwrap_or(whole.len()));
        out.extend(self.render(done));
        self.begun = true;

        let is_markdown = self
            .passage
            .is_some_and(|(_, kind)| kind == ChunkKind::Text);
        let fence = if is_markdown {
            markdown::open_fence(done)
        } else {
            None
        };
        self.repeats_fence = fence.is_some();
        self.unsettled
            .extend(fence.map(|fence| format!("{fence}\n")));
        let codes: Vec<_> = text::style_codes(done).map(|code| code.as_str()).collect();
        self.unsettled.extend(
            codes[codes.len().saturating_sub(CODES_CARRIED)..]
                .iter()
                .copied(),
        );
        self.unsettled.push_str(rest);
    }

    fn render(&self, text: &str) -> Vec<Line> {
        let Some((_, kind)) = self.passage else {
            return Vec::new();
        };
        let (label, label_tone, tone) = match kind {
            ChunkKind::Text => {
                return markdown::render(text)
                    .into_iter()
                    .skip(self.repeats_fence.into())
                    .collect();
            }
            ChunkKind::Prompt => ("prompt   ", Tone::Label, Tone::Muted),
            ChunkKind::Thinking => ("thinking ", Tone::Muted, Tone::Comment),
            ChunkKind::ToolCall => ("call     ", Tone::Agent, Tone::Code),
            ChunkKind::ToolResult => ("result   ", Tone::Agent, Tone::Text),
            ChunkKind::Notice => ("• ", Tone::Warn, Tone::Warn),
        };
        let label = Line::new(label, label_tone);
        let mut out: Vec<_> = lines(&Line::default().pad(label.width()), text, tone).collect();
        if let Some(first) = out.first_mut().filter(|_| !self.begun) {
            *first = first.clone().overwrite_start(label);
        }
        out
    }
}
